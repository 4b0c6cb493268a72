"""The thread, the device and the likelihood that an analysis runs on."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import closing
from typing import TypeVar

from glsw.buffers.device import Device
from glsw.buffers.memory import Arena
from glsw.devices import DeviceThread
from glsw.errors import DeviceError
from glsw.phylo.backends import is_small_for, open_likelihood
from glsw.phylo.likelihood import Likelihood
from glsw.phylo.options import Hardware
from glsw.phylo.patterns import Patterns

Result = TypeVar("Result")

_log = logging.getLogger("glsw")

_POLL_SECONDS = 0.1  # on Windows, Ctrl-C does not interrupt a wait


def with_likelihood(
    work: Callable[[Likelihood, threading.Event], Result],
    patterns: Patterns,
    categories: int,
    chains: int,
    hardware: Hardware,
) -> Result:
    """Run `work` on the thread that owns the context, so that no generation changes threads.

    Ctrl-C sets the event, and is raised once `work` has returned.
    """
    choice = hardware.device.device
    if not hardware.needs_opengl and choice == "auto" and is_small_for("compute", patterns):
        _log.info("using the CPU: the alignment is small")
        choice = "cpu"
    stop = threading.Event()

    def on_thread() -> Result:
        if device is None:
            return work(open_likelihood(None, patterns, categories, chains, hardware), stop)
        with Arena(device) as arena:
            return work(open_likelihood(arena, patterns, categories, chains, hardware), stop)

    with closing(DeviceThread(choice)) as thread:
        device = None if choice == "cpu" else _device(thread, hardware)
        try:
            future = thread.submit(on_thread)
            while not wait([future], _POLL_SECONDS).done:
                pass
        finally:
            stop.set()
        return future.result()


def _device(thread: DeviceThread, hardware: Hardware) -> Device | None:
    try:
        device = thread.device()
    except DeviceError as error:
        if hardware.needs_opengl:
            raise
        _log.info("using the CPU: %s", error)
        return None
    if device.is_software and not hardware.needs_opengl:
        _log.info("using the CPU: there is no GPU, only software OpenGL (%s)", device.name)
        return None
    return device
