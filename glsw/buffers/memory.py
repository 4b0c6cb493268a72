"""Buffers and textures that are counted against the memory cap and released together."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.device import Device, opengl
from glsw.errors import DeviceError, DeviceMemoryError

if TYPE_CHECKING:
    import moderngl

Scalar = TypeVar("Scalar", bound=np.generic)

_NEAREST = 0x2600
_LARGEST_READ_DIRECTLY = 1 << 20
_SMALLEST_BUFFER = 16  # OpenGL cannot bind an empty one


class Arena:
    """Owns what it allocates, until it is closed or its `with` block ends."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._releases = ExitStack()

    def __enter__(self) -> "Arena":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._releases.close()

    def callback(self, release: Callable[..., object], *arguments: object) -> None:
        self._releases.callback(release, *arguments)

    def keep(self) -> Callable[[], None]:
        """Let what was allocated outlive the `with` block; the function returned releases it."""
        kept, self._releases = self._releases, ExitStack()
        return kept.close

    def buffer(self, size: int) -> "moderngl.Buffer":
        """Uninitialised bytes."""
        size = max(int(size), _SMALLEST_BUFFER)
        if self.device.has_compute and size > self.device.max_storage_bytes:
            raise DeviceMemoryError(f"{self.device.name} cannot hold a buffer of {size:,} bytes.")
        self._count(size)
        buffer = self.device.context.buffer(reserve=size)
        self.callback(buffer.release)
        self.device.check()
        return buffer

    def upload(self, array: NDArray[Any]) -> "moderngl.Buffer":
        buffer = self.buffer(-(-array.nbytes // 4) * 4)
        if array.size:
            buffer.write(np.ascontiguousarray(array).data)
        return buffer

    def zeros(self, size: int) -> "moderngl.Buffer":
        """Cleared on the device; needs OpenGL 4.3."""
        buffer = self.buffer(size)
        self.device.clear(buffer, buffer.size)
        return buffer

    def texture(
        self, size: tuple[int, int], components: int, dtype: str, data: NDArray[Any] | None = None
    ) -> "moderngl.Texture":
        # OpenGL accepts an oversized texture, and then reads zeros from it.
        if max(size) > self.device.max_texture_size:
            raise DeviceError(
                f"a sequence is too long for the textures of {self.device.name}. "
                "Use --kernel wavefront or --device cpu."
            )
        self._count(size[0] * size[1] * components * int(dtype[1]))
        content = None if data is None else np.ascontiguousarray(data).data
        texture = self.device.context.texture(size, components, content, dtype=dtype)
        self.callback(texture.release)
        texture.filter = (_NEAREST, _NEAREST)
        self.device.check()
        return texture

    def _count(self, size: int) -> None:
        device = self.device
        if device.memory_cap is not None and device.allocated_bytes + size > device.memory_cap:
            raise DeviceMemoryError(f"the cap of {device.memory_cap:,} bytes is too small.")
        device.allocated_bytes += size
        self.callback(self._uncount, size)

    def _uncount(self, size: int) -> None:
        self.device.allocated_bytes -= size


class Scratch:
    """One buffer that serves job after job, since allocating a large one is slow."""

    def __init__(self, arena: Arena) -> None:
        self._arena = Arena(arena.device)
        self._buffer: moderngl.Buffer | None = None
        arena.callback(self.trim)

    def buffer(self, size: int, zeroed: int = 0) -> "moderngl.Buffer":
        """At least `size` bytes, the first `zeroed` of them cleared. It may take binding 0."""
        if self._buffer is None or self._buffer.size < size:
            self.trim()
            device, roomy = self._arena.device, size + size // 4  # the next job may be a bit larger
            is_tight = device.memory_cap is not None or roomy > device.max_storage_bytes
            self._buffer = self._arena.buffer(size if is_tight else roomy)
            zeroed = max(zeroed, 4)  # its first use decides where it lives
        if zeroed:
            self._arena.device.clear(self._buffer, zeroed)
        return self._buffer

    def trim(self) -> None:
        self._arena.close()
        self._buffer = None


def read(
    device: Device, buffer: "moderngl.Buffer", dtype: type[Scalar], count: int, offset: int = 0
) -> NDArray[Scalar]:
    """`count` values, from byte `offset` on."""
    values = np.zeros(count, dtype)
    if buffer.size <= _LARGEST_READ_DIRECTLY:
        _read_into(device, buffer, values.view(np.uint8), offset)
        return values
    # Drivers move a buffer that is read out of video memory, all of it. So a small one is read.
    for start in range(0, values.nbytes, device.staging.size):
        part = values.view(np.uint8)[start : start + device.staging.size]
        device.context.copy_buffer(device.staging, buffer, len(part), offset + start)
        _read_into(device, device.staging, part, 0)
    return values


def _read_into(device: Device, buffer: "moderngl.Buffer", out: NDArray[Any], offset: int) -> None:
    gl = opengl("1_5")  # moderngl would map the buffer, and hold the GIL
    device.call(gl.glBindBuffer, gl.GL_ARRAY_BUFFER, buffer.glo)
    pointer = ctypes.c_void_p(out.ctypes.data)
    device.call(gl.glGetBufferSubData, gl.GL_ARRAY_BUFFER, offset, out.nbytes, pointer)
    device.check()


def bind_storage(*buffers: "moderngl.Buffer") -> None:
    """Bind to the shader's storage blocks 0, 1, 2 and so on."""
    for binding, buffer in enumerate(buffers):
        buffer.bind_to_storage_buffer(binding)
