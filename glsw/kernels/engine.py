"""A kernel, the device it runs on, and the scheduler that paces it."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from glsw.buffers.device import Device
from glsw.buffers.memory import Arena
from glsw.devices import budget_ms
from glsw.errors import DeviceError, DeviceMemoryError, ShaderError
from glsw.host.paths import Parts
from glsw.host.scheduling.scheduler import Job, Result, Scheduler
from glsw.host.scoring.profiles import Costs, Pairs
from glsw.host.scoring.scores import Tally
from glsw.host.sequences import Indices
from glsw.host.simd import native
from glsw.kernels.aligner import Aligner
from glsw.kernels.cpu.aligner import exact_scores
from glsw.kernels.cpu.kernel import CpuKernel
from glsw.kernels.diagonal import DiagonalKernel
from glsw.kernels.protocol import Bound, Kernel
from glsw.kernels.selftest import first_working, warn_of_fallback
from glsw.kernels.tiled import TiledKernel
from glsw.kernels.tuning import cached_rates, time_wavefront, tuned
from glsw.kernels.wavefront import WavefrontKernel
from glsw.kernels.wavefront_shapes import variants_for
from glsw.options import DeviceOptions
from glsw.threads import core_count

_ASSUMED_MEMORY = 1 << 30  # where the driver does not say, and for the CPU
_SHARE_OF_FREE_MEMORY = 0.75
_LEAST_WAVEFRONT_ROWS = 2048
_FIRST_WAVEFRONT_CELLS = 5e10
_RAREST_TRIALS = 32
SECONDS_WORTH_TUNING = 30  # of scanning; tuning compiles a dozen shaders, which takes seconds
_LATENCY_SECONDS = 0.1  # a smaller loss says little of a larger scan


def kernel_names(device: Device) -> list[str]:
    """Those that the device can run, the fastest first."""
    if not device.has_compute:
        return ["tiled", "diagonal"]
    if device.is_software:  # it imitates a work group's barriers slowly
        return ["tiled", "wavefront", "diagonal"]
    return ["wavefront", "tiled", "diagonal"]


def workspace_of(device: Device | None, options: DeviceOptions) -> int:
    """Half is for jobs to work in, and as much again for the parts of the database that stay."""
    if device is None:
        return _ASSUMED_MEMORY // 2
    free = int((device.free_bytes() or 0) * _SHARE_OF_FREE_MEMORY)
    return (options.gpu_memory or free or _ASSUMED_MEMORY) // 2


@dataclass
class BoundRecord:
    """What scans have shown of the bound."""

    pays: bool = False
    rescoring_cost: float | None = None
    seconds_saved: float = 0.0  # by recent scans
    scans_without: int = 0

    def note(self, bound: Bound, scanning: float, rescoring: float, share: float) -> None:
        """The seconds of a scan's two stages, and the share of its cells that was rescored."""
        self.seconds_saved = self.seconds_saved / 2 + scanning * (bound.gain - 1) - rescoring
        self.pays, self.scans_without = self.seconds_saved > -_LATENCY_SECONDS, 0
        if share:
            cost, assumed = (
                rescoring / max(scanning, 1e-6) / share,
                self.rescoring_cost or bound.rescoring_cost,
            )
            self.rescoring_cost = min(cost, assumed) if self.pays else cost

    def is_due_a_trial(self) -> bool:
        """Ever more rarely, while trials fail."""
        self.scans_without += 1
        return self.scans_without.bit_count() == 1 or self.scans_without % _RAREST_TRIALS == 0


class Engine:
    """With no device, the CPU does the work. It also does if every shader fails."""

    kernel: Kernel

    def __init__(
        self,
        device: Device | None,
        costs: Costs,
        options: DeviceOptions,
        may_change: bool = True,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        """Unless it `may_change`, a kernel that `options` name is the only one tried."""
        self.costs, self.options = costs, options
        self._arena = Arena(device) if device else None
        self._aligner: Aligner | None = None
        self.tally = Tally()
        if device:
            device.memory_cap = options.gpu_memory
        self.workspace = workspace_of(device, options)
        self.scheduler = Scheduler(
            device.finish if device else lambda: None, budget_ms(options, device)
        )
        self.scheduler.should_stop = should_stop  # the CPU kernel may have to be compiled
        self.scan_seconds = 0.0
        self._may_change = may_change
        self._rates = cached_rates(device) if device and device.has_compute else {}
        self._may_tune = may_change and not self._rates
        self._untried = self._makers()
        try:
            self._open_kernel()
        except BaseException:
            self.close()
            raise

    @property
    def device(self) -> Device | None:
        return self._arena.device if self._arena and self.kernel.name != "cpu" else None

    @property
    def device_name(self) -> str:
        return (
            self.device.name
            if self.device
            else f"CPU, {core_count()} core{'s' * (core_count() > 1)}"
        )

    @property
    def least_rows(self) -> int:
        """It is slower with fewer query rows at a time."""
        is_gpu = self.device is not None and not self.device.is_software
        return _LEAST_WAVEFRONT_ROWS if is_gpu and self.kernel.name == "wavefront" else 1

    @property
    def first_cells(self) -> float:
        """A scan that takes the slowest such device about a second, and shows its speed."""
        return _FIRST_WAVEFRONT_CELLS if self.least_rows > 1 else 0

    @property
    def setup_seconds(self) -> float:
        return self._arena.device.setup_seconds if self._arena else native.loading_seconds()

    def clock(self) -> float:
        """Seconds, which stand still while a kernel is made ready."""
        return time.perf_counter() - self.setup_seconds

    def take_tally(self) -> Tally:
        tally, self.tally = self.tally, Tally()
        return tally

    def fall_back(self, error: ShaderError) -> None:
        """Leave a kernel that has failed in the middle of a job."""
        if not self._untried:
            raise error
        warn_of_fallback(error)
        self.kernel.trim()
        self._open_kernel()

    def tune(self) -> bool:
        """Time `wavefront` if this GPU's driver is new. Whether that has changed the kernel."""
        device = self.device
        if not self._may_tune or not device or device.is_software:
            return False
        if self.kernel.name != "wavefront":
            return False
        self.trim()
        budget = budget_ms(self.options, device)
        with device.setting_up(), suppress(DeviceMemoryError):
            self._rates = cached_rates(device) or time_wavefront(
                device, budget, self.workspace, self._should_stop
            )
        self._may_tune = False
        usual = variants_for(device, self.costs)
        if tuned(usual, self._rates)[0] == usual[0]:
            return False
        self._untried = self._makers()
        with device.setting_up():
            self._open_kernel()
        return True

    def exact_scores(self, pairs: Pairs) -> Indices:
        """For pairs that reached the kernel's ceiling."""
        scores = self._align(lambda aligner: aligner.scores(pairs, self.workspace))
        return exact_scores(pairs, self._should_stop) if scores is None else scores

    def paths(self, pairs: Pairs) -> Parts:
        """The alignments that the device can make, for `Paths.placed`."""
        return self._align(lambda aligner: aligner.paths(pairs, self.workspace)) or []

    def trim(self) -> None:
        """Give back the memory that is kept from one job to the next."""
        self.kernel.trim()
        if self._aligner:
            self._aligner.memory.trim()

    def close(self) -> None:
        if self._arena is not None:
            self._arena.close()

    def _should_stop(self) -> bool:
        return self.scheduler.should_stop()  # which each search sets anew

    def _open_kernel(self) -> None:
        def take_next() -> Kernel:
            return self._untried.pop(0)()

        self.kernel = first_working([take_next] * len(self._untried))
        self.can_align = self.kernel.name == "wavefront"
        self.bound_record = BoundRecord()

    def _makers(self) -> list[Callable[[], Kernel]]:
        arena, costs, options = self._arena, self.costs, self.options
        cpu = partial(CpuKernel, costs, self._should_stop)
        if arena is None:
            return [cpu]
        device, asked = arena.device, options.kernel
        if isinstance(asked, Path):  # its user wants to see that shader run, or to hear why not
            return [partial(DiagonalKernel, arena, costs, options)]
        if asked == "wavefront" and not device.has_compute:
            raise DeviceError(
                f"wavefront needs OpenGL 4.3, but {device.name} is {device.driver}. "
                "Use --kernel tiled."
            )
        makers: dict[str, list[Callable[[], Kernel]]] = {
            "auto": [],
            "cpu": [cpu],
            "diagonal": [partial(DiagonalKernel, arena, costs, options)],
            "tiled": [partial(TiledKernel, arena, costs, options)],
            "wavefront": [
                partial(WavefrontKernel, arena, costs, variant, budget_ms(options, device))
                for variant in tuned(variants_for(device, costs), self._rates)
            ],
        }
        others = [*kernel_names(device), "cpu"] if self._may_change or asked == "auto" else []
        return [maker for name in dict.fromkeys([asked, *others]) for maker in makers[name]]

    def _align(self, job: Callable[[Aligner], Job[Result]]) -> Result | None:
        if self._arena is None or not self.can_align:
            return None
        try:
            with self._arena.device.setting_up():
                self._aligner = self._aligner or Aligner(self._arena, self.costs)
            return self.scheduler.run(job(self._aligner))
        except DeviceMemoryError:
            return None
        except ShaderError as error:
            warn_of_fallback(error)
            self.can_align = False
            return None
        finally:
            if self._aligner:
                self._aligner.memory.trim(self.workspace)
