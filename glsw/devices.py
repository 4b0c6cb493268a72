"""Which device a command uses, and the one thread that may touch it."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from glsw.buffers.contexts import each_device, has_display, open_device
from glsw.buffers.device import Device
from glsw.errors import DeviceError
from glsw.options import DeviceOptions
from glsw.threads import result_of

Result = TypeVar("Result")

_log = logging.getLogger("glsw")


def choose_device(
    options: DeviceOptions,
    opened: Callable[[], Device],
    objection: Callable[[Device], str] = lambda _device: "",
) -> Device | None:
    """The rule behind every command's `--device`. None means the CPU.

    `opened` gives the OpenGL device, or raises DeviceError. Only `auto` may turn it down: when
    `objection` gives a reason why the CPU would finish this job sooner.
    """
    if options.device == "cpu":
        return None
    if options.needs_opengl:
        return opened()
    try:
        device = opened()
    except DeviceError as error:
        _log.info("using the CPU: %s", error)
        return None
    if reason := objection(device):
        _log.info("using the CPU: %s", reason)
        return None
    _log.info("using %s, %s", "software OpenGL" if device.is_software else "the GPU", device.name)
    return device


def budget_ms(options: DeviceOptions, device: Device | None) -> float:
    """The longest that one submission should take."""
    return options.budget_ms(has_display() and device is not None)


def gpu_numbers() -> list[int]:
    """As `glsw devices` counts them."""

    def find() -> list[int]:
        numbers = []
        for number, device in enumerate(each_device([])):
            numbers += [] if device.is_software else [number]
            device.close()
        return numbers

    with ThreadPoolExecutor(1) as thread:  # the caller's thread may have a context of its own
        return thread.submit(find).result()


class DeviceThread:
    """OpenGL answers any thread but its own with zeros, and no error.

    Sending all work here lets callers come from any thread, and lets them read input and write
    results while the device computes.
    """

    def __init__(self, choice: str | int) -> None:
        """Starts opening a device at once: number `choice`, none for "cpu", else the best."""
        self._executor = ThreadPoolExecutor(1, "glsw-device")
        self._process = os.getpid()
        self._closed = False
        self._opening: Future[Device] | None = None
        if choice != "cpu":
            index = None if isinstance(choice, str) else int(choice)
            self._opening = self._executor.submit(open_device, index)

    def device(self) -> Device:
        """Raises DeviceError if there is none. Other threads may only read its limits."""
        if self._opening is None:
            raise DeviceError("no OpenGL device was asked for.")
        return result_of(self._opening)

    def submit(self, function: Callable[[], Result]) -> "Future[Result]":
        if os.getpid() != self._process:
            raise DeviceError("a Searcher does not survive a fork. Open one in each process.")
        if self._closed:
            raise DeviceError("this Searcher is closed. Open another.")
        return self._executor.submit(copy_context().run, function)

    def close(self, first: Callable[[], None] = lambda: None) -> None:
        """Run `first` on the thread, close the device, and end the thread."""
        if self._closed or os.getpid() != self._process:
            return
        self._closed = True
        try:
            self._executor.submit(first)
            self._executor.submit(self._close_device)
        except RuntimeError:  # Python is exiting, and the system frees the device
            return
        self._executor.shutdown()

    def _close_device(self) -> None:
        if self._opening is not None and self._opening.exception() is None:
            self._opening.result().close()
