"""The kernels that a test runs side by side."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from glsw.buffers.contexts import open_device
from glsw.buffers.device import Device
from glsw.devices import choose_device
from glsw.errors import OptionError
from glsw.host.scoring.profiles import Costs
from glsw.kernels.engine import Engine, kernel_names
from glsw.kernels.fragment import FragmentKernel
from glsw.options import DeviceOptions

# Cells that take a few seconds. They only size a test whose n is not given.
_GPU_CELLS = {"wavefront": 1e11, "tiled": 2e10, "diagonal": 2e9}
_SOFTWARE_CELLS = {"wavefront": 1e9, "tiled": 1e9, "diagonal": 1e8}
_CPU_CELLS = 2e9


@dataclass(frozen=True)
class TimedKernel:
    kernel: str | Path
    engine: Engine
    affordable_cells: float

    @property
    def name(self) -> str:
        return str(self.kernel) if isinstance(self.kernel, Path) else self.engine.kernel.name


@contextmanager
def open_kernels(
    kernels: Sequence[str | Path], costs: Costs, options: DeviceOptions, render_to_texture: bool
) -> Iterator[list[TimedKernel]]:
    with ExitStack() as stack:
        device = _device(kernels, options)
        if device:
            stack.callback(device.close)
        timed_kernels: dict[str, TimedKernel] = {}
        options = replace(options, render_to_texture=render_to_texture)
        for kernel in _spelled_out(kernels, device, render_to_texture):
            timed = _open(kernel, None if kernel == "cpu" else device, costs, options)
            stack.callback(timed.engine.close)
            timed_kernels.setdefault(timed.name, timed)
        engines = (timed.engine for timed in timed_kernels.values())
        if not (render_to_texture or any(isinstance(e.kernel, FragmentKernel) for e in engines)):
            raise OptionError("nortt needs a kernel that draws. Give fp=diagonal or fp=tiled.")
        yield list(timed_kernels.values())


def _device(kernels: Sequence[str | Path], options: DeviceOptions) -> Device | None:
    named = [kernel for kernel in kernels if kernel not in ("auto", "all", "cpu")]
    if options.device == "cpu" and named:
        raise OptionError(
            f"fp={named[0]} runs on OpenGL, not on --device cpu. Drop one of the two."
        )
    if set(kernels) == {"cpu"}:
        return None
    index = options.device if isinstance(options.device, int) else None
    options = replace(options, kernel=named[0]) if named else options
    return choose_device(options, partial(open_device, index))


def _spelled_out(
    kernels: Sequence[str | Path], device: Device | None, render_to_texture: bool
) -> list[str | Path]:
    if device is None:
        return ["cpu"]
    meanings: dict[str | Path, list[str]] = {
        "all": [*kernel_names(device), "cpu"],
        "auto": ["auto" if render_to_texture else "tiled"],
    }
    return list(dict.fromkeys(each for k in kernels for each in meanings.get(k) or (k,)))


def _open(
    kernel: str | Path, device: Device | None, costs: Costs, options: DeviceOptions
) -> TimedKernel:
    options = replace(options, kernel="auto" if kernel == "cpu" else kernel)
    engine = Engine(device, costs, options, may_change=False)
    cells = _CPU_CELLS
    if device := engine.device:
        cells = (_SOFTWARE_CELLS if device.is_software else _GPU_CELLS)[engine.kernel.name]
    return TimedKernel(kernel, engine, cells)
