"""Which kernel runs on a device."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from glsw.buffers.device import Device
from glsw.buffers.memory import Arena
from glsw.errors import DeviceError, ShaderError
from glsw.kernels.diagonal import DiagonalKernel
from glsw.kernels.protocol import Costs, Kernel
from glsw.kernels.tiled import TiledKernel
from glsw.kernels.wavefront import WavefrontKernel
from glsw.kernels.wavefront_shapes import variants_for

_log = logging.getLogger("glsw")


def kernel_names(device: Device) -> list[str]:
    """Those that the device can run, the fastest first."""
    if not device.has_compute:
        return ["tiled", "diagonal"]
    if device.is_software:  # it imitates a work group's barriers slowly
        return ["tiled", "wavefront", "diagonal"]
    return ["wavefront", "tiled", "diagonal"]


def open_kernel(arena: Arena, costs: Costs, name: str | Path, batch_size: int) -> Kernel:
    """The fastest that works, of those that `name` allows. A path is a shader for `diagonal`."""
    device = arena.device
    if isinstance(name, Path):
        return DiagonalKernel(arena, costs, batch_size, name)
    if name == "wavefront" and not device.has_compute:
        raise DeviceError(
            f"wavefront needs OpenGL 4.3, but {device.name} is {device.driver}. Use --kernel tiled."
        )
    makers: dict[str, list[Callable[[], Kernel]]] = {
        "diagonal": [partial(DiagonalKernel, arena, costs, batch_size)],
        "tiled": [partial(TiledKernel, arena, costs, batch_size)],
        "wavefront": [
            partial(WavefrontKernel, arena, costs, variant)
            for variant in variants_for(device, costs)
        ],
    }
    names = kernel_names(device) if name == "auto" else [name]
    *preferred, last = (maker for each in names for maker in makers[each])
    for maker in preferred:
        try:
            return maker()
        except ShaderError as error:
            _log.warning("%s; trying a slower kernel", error)
    try:
        return last()
    except ShaderError as error:
        raise ShaderError(f"{error}. Use another --kernel, or --device cpu.") from error
