"""Shaders that answer a numbered list of tasks, and the lists that they read.

One shader body serves as the compute shader `NAME.comp`, and as the fragment shader `NAME.frag`.
"""

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.device import Device, opengl
from glsw.buffers.framebuffers import FramebufferRing
from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram, FragmentProgram
from glsw.buffers.sources import Defines

if TYPE_CHECKING:
    import moderngl

_LONGEST_LINE = 8192
_ANSWER_BYTES = 16


def _line_shift(device: Device) -> int:
    return min(device.max_texture_size, _LONGEST_LINE).bit_length() - 1


def longest_list(device: Device) -> int:
    return device.max_texture_size << _line_shift(device)


def list_texture(arena: Arena, values: NDArray[Any]) -> "moderngl.Texture":
    """Item i, of one to four components, is at (i mod line, i div line)."""
    line = 1 << _line_shift(arena.device)
    full_lines, rest = divmod(len(values), line)
    components = values.shape[1] if values.ndim > 1 else 1
    size = line if full_lines else max(rest, 1), full_lines + (rest > 0 or not full_lines)
    texture = arena.texture(size, components, f"{values.dtype.kind}{values.itemsize}")
    values = np.ascontiguousarray(values)
    if full_lines:
        texture.write(values[: full_lines * line].data, (0, 0, line, full_lines))
    if rest:
        texture.write(values[full_lines * line :].data, (0, full_lines, rest, 1))
    return texture


class ListShader:
    """Each task gives four unsigned words; a task that was never run gives zeros."""

    def __init__(self, arena: Arena, name: str, defines: Defines, compute: bool) -> None:
        self._device = device = arena.device
        self.line = min(256, device.max_texture_size)  # tasks that go out together
        lines = min(1024, device.max_texture_size)
        self.capacity = self.line * lines
        self._answers = arena.buffer(self.capacity * _ANSWER_BYTES)
        defines = {**defines, "THREADS": self.line, "LINE_SHIFT": _line_shift(device)}
        self.program: ComputeProgram | FragmentProgram
        if compute:
            self.program = ComputeProgram(arena, f"{name}.comp", defines)
        else:
            self.program = FragmentProgram(arena, f"{name}.frag", defines)
            self._target = FramebufferRing(arena, (self.line, lines), 1, 1, "u4").target(0)

    def start(self, task_count: int) -> int:
        """Forget the last answers. Returns how many lines there are to run."""
        if isinstance(self.program, ComputeProgram):
            self._device.clear(self._answers, task_count * _ANSWER_BYTES)
            bind_storage(self._answers)
        else:
            self._target.use()
            gl = opengl("3_0")
            zeros = (ctypes.c_uint * 4)()
            self._device.call(gl.glClearBufferuiv, opengl("1_0").GL_COLOR, 0, zeros)
        return self._lines(task_count)

    def run(self, start: int, stop: int) -> None:
        if isinstance(self.program, ComputeProgram):
            self.program.run(start, stop)
        else:
            self.program.draw(self._target, (0, start, self.line, stop - start))

    def results(self, task_count: int) -> NDArray[np.uint32]:
        if isinstance(self.program, FragmentProgram):
            viewport = 0, 0, self.line, self._lines(task_count)
            self._target.read_into(self._answers, viewport, components=4, dtype="u4")
        return read(self._device, self._answers, np.uint32, 4 * task_count).reshape(-1, 4)

    def _lines(self, task_count: int) -> int:
        return -(-task_count // self.line)
