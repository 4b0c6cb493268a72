"""`glsw devices --check`: every self-test and timing, as a report for other people to read."""

import os
import platform
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache, partial
from importlib import metadata

from glsw.buffers.device import Device
from glsw.buffers.memory import Arena
from glsw.devices import budget_ms
from glsw.errors import DeviceError
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import Costs
from glsw.host.sequences import SequenceSet
from glsw.kernels.aligner import Aligner
from glsw.kernels.collector import Collector
from glsw.kernels.cpu import aligner as cpu_aligner
from glsw.kernels.cpu.kernel import CpuKernel
from glsw.kernels.diagonal import DiagonalKernel
from glsw.kernels.engine import workspace_of
from glsw.kernels.tiled import TiledKernel
from glsw.kernels.tuning import time_wavefront, tuned
from glsw.kernels.wavefront import WavefrontKernel
from glsw.kernels.wavefront_shapes import Shape, Variant, variants_for
from glsw.mapping.gpu import GpuEngine
from glsw.mapping.options import MapOptions
from glsw.options import DeviceOptions
from glsw.phylo.backends import check_kernel
from glsw.version import __version__

Test = tuple[str, Callable[[], object]]

_PACKAGES = ("moderngl", "glcontext", "PyOpenGL", "glfw", "numpy", "numba")
_PATH = re.compile(r"""(?<![\w)])(?:[A-Za-z]:|~)?[\\/][^\s'"]+""")


class Report:
    """Each line goes out at once, so that a driver's crash leaves those before it."""

    def __init__(self) -> None:
        self._costs, self._options = Costs.of(Scoring()), DeviceOptions()
        self._passed = self._failed = 0

    def versions(self) -> None:
        print(f"glsw {__version__}, Python {platform.python_version()}, {platform.platform()}")
        found = []
        for name in _PACKAGES:
            with suppress(metadata.PackageNotFoundError):
                found.append(f"{name} {metadata.version(name)}")
        print(", ".join(found), flush=True)

    def device(self, device: Device) -> None:
        with Arena(device) as arena:
            self._run(_device_tests(arena, self._costs, self._options))
        if device.has_compute:
            try:
                self._time(device)
            except DeviceError as error:
                print(f"   not timed: {_anonymous(str(error))}")

    def cpu(self) -> None:
        self._run(_cpu_tests(self._costs))

    def end(self, failures: list[str]) -> None:
        for failure in failures:
            print(f"not opened: {_anonymous(failure)}")
        print(f"self-tests: {self._passed} passed, {self._failed} failed", flush=True)
        if self._failed:
            raise DeviceError(
                "a self-test failed. Update the GPU's driver, or report it with the lines above."
            )

    def _run(self, tests: Iterator[Test]) -> None:
        for name, test in tests:
            print(f"   {name + ': ':<60}", end="", flush=True)
            try:
                test()
            except Exception as error:  # noqa: BLE001 - whatever it is, it belongs in the report
                self._failed += 1
                print(f"FAILED: {type(error).__name__}: {_anonymous(str(error))}")
            else:
                self._passed += 1
                print("ok")

    def _time(self, device: Device) -> None:
        budget, workspace = budget_ms(self._options, device), workspace_of(device, self._options)
        rates = time_wavefront(device, budget, workspace, lambda: False)
        for name, rate in rates.items():
            print(f"   {f'wavefront, {name}: ':<60}{rate:,.2f} GCUPS")
        if rates:
            best = tuned(variants_for(device, self._costs), rates)[0]
            exact, bound = (best.shapes_for(bounded)[0].rows for bounded in (False, True))
            print(f"   first choice:  {best}; {exact} rows, and {bound} in the bound")


def _device_tests(arena: Arena, costs: Costs, options: DeviceOptions) -> Iterator[Test]:
    device = arena.device
    budget = budget_ms(options, device)

    @cache
    def wavefront(variant: Variant) -> WavefrontKernel:
        return WavefrontKernel(arena, costs, variant, budget)

    def test_wavefront(variant: Variant, shape: Shape, bounded: bool) -> None:
        wavefront(variant).prove(shape, bounded)

    def test_map(compute: bool) -> None:
        genome = SequenceSet.of([("", "ACGT")], "the self-test")
        with ThreadPoolExecutor(1) as threads:
            engine = GpuEngine(genome, MapOptions(), threads, device, budget, compute)
            with closing(engine):
                for index_reads in (False, True):
                    engine.tested_search(index_reads)

    def test_likelihood(kernel: str) -> None:
        for categories in (1, 4):
            check_kernel(device, kernel, categories, budget)

    yield "diagonal", partial(DiagonalKernel, arena, costs, options)
    yield "tiled", partial(TiledKernel, arena, costs, options)
    if device.has_compute:
        for variant in variants_for(device, costs):
            for bounded in (False, True):
                for shape in variant.on_offer(bounded):
                    name = f"{'bound' if bounded else 'wavefront'}, {variant}, {shape.rows} rows"
                    yield name, partial(test_wavefront, variant, shape, bounded)
        yield "collector", Collector(arena).tested_program
        yield "aligner", lambda: Aligner(arena, costs).tracer
    for kernel in ["fragment", "compute"] if device.has_compute else ["fragment"]:
        yield f"map, {kernel}", partial(test_map, kernel == "compute")
        yield f"phylo, {kernel}", partial(test_likelihood, kernel)


def _cpu_tests(costs: Costs) -> Iterator[Test]:
    yield "scan and bound", lambda: CpuKernel(costs).test_all()
    yield "aligner", cpu_aligner.test_all


def _anonymous(message: str) -> str:
    """The home folder goes first, as a user's name may have spaces."""
    if len(home := os.path.expanduser("~")) > 1:
        message = message.replace(home, "~")
    return _PATH.sub("<path>", " ".join(message.split()))
