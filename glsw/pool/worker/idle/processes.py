"""Our own processes, their priority, and the CPU time of all others."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from glsw.pool.worker.idle.probe import CpuSeconds

LOWEST_NICE = 19
# Windows' lowest class can starve a process until its heartbeats stop.
BELOW_NORMAL_PRIORITY_CLASS = 0x4000


def own_process_tree() -> set[int]:
    """The ids of this process and its descendants."""
    return {os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))}


def lower_priority(platform: str = sys.platform) -> None:
    """Let other programs go first, for good. Later threads and children inherit this."""
    process = psutil.Process()
    try:
        process.nice(BELOW_NORMAL_PRIORITY_CLASS if platform == "win32" else LOWEST_NICE)
        if platform == "linux":
            # Here each thread has a priority of its own.
            for thread in process.threads():
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(thread.id).nice(LOWEST_NICE)
    except psutil.AccessDenied:
        logging.getLogger("glsw").warning("The system refused to lower this process's priority.")


class _ProcessSeconds(NamedTuple):
    itself: float = 0.0
    ended_children: float = 0.0


class CpuProbe:
    """Counts the CPU time of the whole machine, less that of our own processes."""

    def __init__(self, own_pids: Callable[[], set[int]]) -> None:
        self._own_pids = own_pids
        self._previous: dict[psutil.Process, _ProcessSeconds] = {}
        self._own_seconds = 0.0

    def read(self) -> CpuSeconds:
        self._add_own_time(_process_seconds(self._own_pids()))
        times = psutil.cpu_times()._asdict()
        # The other fields repeat parts of these, or are time in which no program ran.
        busy = sum(times.get(field, 0.0) for field in ("user", "nice", "system"))
        free = sum(times.get(field, 0.0) for field in ("idle", "iowait", "steal", "irq", "softirq"))
        return CpuSeconds(others=busy - self._own_seconds, capacity=busy + free)

    def close(self) -> None:
        self._previous.clear()

    def _add_own_time(self, current: dict[psutil.Process, _ProcessSeconds]) -> None:
        inherited = 0.0
        for process, seconds in current.items():
            before = self._previous.pop(process, _ProcessSeconds())
            self._own_seconds += seconds.itself - before.itself
            inherited += seconds.ended_children - before.ended_children
        # A parent inherits the whole time of an ended child, part of which is counted already.
        counted = sum(sum(seconds) for seconds in self._previous.values())
        self._own_seconds += max(0.0, inherited - counted)
        self._previous = current


def _process_seconds(pids: set[int]) -> dict[psutil.Process, _ProcessSeconds]:
    """Keyed by Process, which tells a reused id from its earlier holder."""
    found = {}
    for pid in sorted(pids):
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process = psutil.Process(pid)
            times = process.cpu_times()
            found[process] = _ProcessSeconds(
                times.user + times.system, times.children_user + times.children_system
            )
    return found
