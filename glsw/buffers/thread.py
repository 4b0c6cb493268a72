"""The one thread that owns a context.

OpenGL answers any other thread with zeros, and no error. Sending all work here lets callers come
from any thread, and lets them read input and write results while the device computes.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from glsw.buffers.contexts import open_device
from glsw.buffers.device import Device
from glsw.errors import DeviceError
from glsw.threads import result_of

Result = TypeVar("Result")


class DeviceThread:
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
            raise DeviceError("OpenGL does not survive a fork. Open a Searcher in each process.")
        if self._closed:
            raise DeviceError("this Searcher is closed. Open another.")
        return self._executor.submit(function)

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
