"""What every shader goes through before its first use on a device, and what follows a failure.

Drivers have faults, and OpenGL reports few of them. So each shader first does a small job whose
answer the CPU has worked out. Search, mapping and phylogenetics each bring their own jobs.
"""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from glsw.buffers.device import Device
from glsw.buffers.memory import Arena, read
from glsw.errors import ShaderError

Kernel = TypeVar("Kernel")

_log = logging.getLogger("glsw")


def self_test(
    what: str, where: str, run: Callable[[], ArrayLike], expected: ArrayLike, tolerance: float = 0
) -> None:
    """Raise ShaderError unless `run` finishes, and gives what is `expected`."""
    try:
        with np.errstate(invalid="ignore"):  # a wrong shader may return NaN or infinity
            found = np.asarray(run())
    except ShaderError as error:
        raise ShaderError(f"{what} fails its self-test: {error}") from error
    except (IndexError, ValueError) as error:  # the host choked on the shader's nonsense
        raise ShaderError(f"{what} gives wrong results on {where}") from error
    if found.shape != np.shape(expected):
        raise ShaderError(f"{what} gives wrong results on {where}")
    if (is_wrong := ~np.isclose(found, expected, 0, tolerance)).any():
        wrong, right = found[is_wrong][0], np.asarray(expected)[is_wrong][0]
        raise ShaderError(f"{what} gives wrong results on {where} ({wrong:,} for {right:,})")


def check_clearing(device: Device) -> None:
    """New memory is often zero already, which would hide a fault in clear.comp from other tests."""
    count = 10_000

    def run() -> ArrayLike:
        with Arena(device) as scratch:
            buffer = scratch.upload(np.ones(count + 1, np.uint32))
            device.clear(buffer, 4 * count)
            return read(device, buffer, np.uint32, count + 1)

    self_test("clear.comp", device.name, run, np.arange(count + 1) // count)


def first_working(makers: Sequence[Callable[[], Kernel]]) -> Kernel:
    """The first kernel that compiles and passes its self-test. List the CPU's last."""
    *preferred, last = makers
    for maker in preferred:
        try:
            return maker()
        except ShaderError as error:
            warn_of_fallback(error)
    return last()


def warn_of_fallback(error: ShaderError) -> None:
    _log.warning("%s; falling back to another kernel", error)
