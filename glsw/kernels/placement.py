"""The `--device auto` rule: a real GPU if there is one, and else whichever is quicker."""

from typing import NamedTuple

from glsw.buffers.device import Device
from glsw.devices import DeviceThread
from glsw.errors import DeviceError
from glsw.options import DeviceOptions

MOST_SOFTWARE_CELLS = 10**9  # a few seconds of software OpenGL


class Placement(NamedTuple):
    device: Device | None  # None for the CPU engine
    notice: str = ""


def place(thread: DeviceThread, options: DeviceOptions, cells: int) -> Placement:
    if options.device == "cpu":
        return Placement(None)
    if options.needs_opengl:
        return Placement(thread.device())
    try:
        device = thread.device()
    except DeviceError as error:
        return Placement(None, f"using the CPU engine: {error}")
    if not device.is_software:
        return Placement(device, f"using the GPU, {device.name}")
    if cells > MOST_SOFTWARE_CELLS:
        reason = "there is no GPU, and this search is too large for software OpenGL"
        return Placement(None, f"using the CPU engine: {reason}")
    return Placement(device, "using software OpenGL: there is no GPU, and this search is small")
