"""The kernels that a test runs side by side."""

import logging
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from glsw.buffers.contexts import has_display, open_device
from glsw.buffers.device import Device
from glsw.errors import DeviceError, OptionError, ShaderError
from glsw.kernels.engine import Engine
from glsw.kernels.fragment import FragmentKernel
from glsw.kernels.protocol import Costs
from glsw.kernels.selection import kernel_names
from glsw.options import DeviceOptions

_log = logging.getLogger("glsw")

# Cells that take a few seconds. They only size a test whose n is not given.
_GPU_CELLS = {"wavefront": 1e11, "tiled": 2e10, "diagonal": 2e9}
_SOFTWARE_CELLS = {"wavefront": 1e9, "tiled": 1e9, "diagonal": 1e8}
_CPU_CELLS = 2e9


@dataclass(frozen=True)
class Contender:
    kernel: str | Path
    engine: Engine
    affordable_cells: float

    @property
    def name(self) -> str:
        return str(self.kernel) if isinstance(self.kernel, Path) else self.engine.kernel.name


@contextmanager
def open_contenders(
    kernels: Sequence[str | Path], costs: Costs, options: DeviceOptions, render_to_texture: bool
) -> Iterator[list[Contender]]:
    with ExitStack() as stack:
        device = _device(kernels, options)
        if device:
            stack.callback(device.close)
        contenders: dict[str, Contender] = {}
        for kernel in _spelled_out(kernels, device, render_to_texture):
            contender = _open(kernel, None if kernel == "cpu" else device, costs, options)
            stack.callback(contender.engine.close)
            contenders.setdefault(contender.name, contender)
        if not render_to_texture:
            _copy_each_pass(list(contenders.values()))
        yield list(contenders.values())


def _device(kernels: Sequence[str | Path], options: DeviceOptions) -> Device | None:
    named = [kernel for kernel in kernels if kernel not in ("auto", "all", "cpu")]
    if options.device == "cpu" and named:
        raise OptionError(
            f"fp={named[0]} runs on OpenGL, not on --device cpu. Drop one of the two."
        )
    if options.device == "cpu" or set(kernels) == {"cpu"}:
        return None
    try:
        return open_device(options.device if isinstance(options.device, int) else None)
    except DeviceError as error:
        if named or options.needs_opengl:
            raise
        _log.warning("testing only the CPU engine: %s", error)
        return None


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
) -> Contender:
    budget_ms = options.budget_ms(has_display() and device is not None)
    with blaming_uniforms(kernel):
        engine = Engine(device, costs, budget_ms, kernel)
    cells = _CPU_CELLS
    if device:
        cells = (_SOFTWARE_CELLS if device.is_software else _GPU_CELLS)[engine.kernel.name]
    return Contender(kernel, engine, cells)


@contextmanager
def blaming_uniforms(kernel: str | Path) -> Iterator[None]:
    """moderngl raises these when a user's shader gives a uniform another type or size."""
    try:
        yield
    except (struct.error, TypeError, AssertionError) as error:
        if not isinstance(kernel, Path):
            raise
        raise ShaderError(
            f"{kernel}: a uniform has the wrong type or size, or half of `earlier` is unused. "
            "Declare and use them as glsw/shaders/search/diagonal.frag does."
        ) from error


def _copy_each_pass(contenders: list[Contender]) -> None:
    kernels = [contender.engine.kernel for contender in contenders]
    drawing = [kernel for kernel in kernels if isinstance(kernel, FragmentKernel)]
    if not drawing:
        raise OptionError("nortt needs a kernel that draws. Give fp=diagonal or fp=tiled.")
    for kernel in drawing:
        kernel.render_to_texture = False
