"""The errors that glsw expects. Each message is one line: where, the cause and the cure."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class GlswError(Exception):
    """Base of every error that glsw raises on purpose."""


class InputError(GlswError, ValueError):
    """A file or a sequence cannot be used."""


class OptionError(GlswError, ValueError):
    """An option has a value, or options form a combination, that cannot work."""


class DeviceError(GlswError, RuntimeError):
    """OpenGL is missing, or the device failed."""


class DeviceMemoryError(DeviceError):
    """Video memory ran out; smaller parts may still fit."""


class ShaderError(DeviceError):
    """A shader did not compile, was wrong or left work undone; another kernel may still work."""


def is_closed_pipe(error: OSError) -> bool:
    if sys.platform == "win32" and error.errno == errno.EINVAL:  # its word for a closed pipe
        return not error.filename
    return isinstance(error, BrokenPipeError)


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Ctrl-C can catch a wait of `threading` without its lock, which then raises RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
