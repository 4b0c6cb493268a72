"""Joins the rules into one answer that can be asked for every few milliseconds."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from glsw.pool.worker.idle.desktop import InputProbe
from glsw.pool.worker.idle.probes import (
    CpuProbe,
    CpuSeconds,
    Probe,
    VideoMemory,
    VideoMemoryProbe,
    own_process_tree,
)
from glsw.pool.worker.idle.rules import CpuWatch, IdleRules, InputWatch, VideoMemoryWatch, Watch

CLOSE_SECONDS = 1.0


@dataclass(frozen=True)
class IdleState:
    idle: bool
    idle_seconds: float
    """Time since any rule last saw the owner; 0 while busy."""
    reason: str
    """Why the machine is busy; empty while idle."""


@dataclass(frozen=True)
class Probes:
    """Replacements for this machine's own probes."""

    input: Probe[float | None] | None = None
    cpu: Probe[CpuSeconds] | None = None
    video_memory: Probe[VideoMemory | None] | None = None


class IdleMonitor:
    """Samples each rule on a thread of its own, so that no probe can hold up `poll`.

    The machine is busy until every rule has been measured, which takes a quarter of a second.
    With `threads=False` nothing is read until `sample` is called.
    """

    def __init__(
        self,
        rules: IdleRules,
        own_pids: Callable[[], set[int]] = own_process_tree,
        *,
        probes: Probes | None = None,
        clock: Callable[[], float] = time.monotonic,
        threads: bool = True,
    ) -> None:
        probes = probes or Probes()
        self._clock = clock
        self._started = clock()
        self._closed = threading.Event()
        self._watches: list[Watch[Any]] = []
        self._video: VideoMemoryWatch | None = None
        if rules.input_seconds is not None:
            keyboard = probes.input or InputProbe()
            self._watches.append(InputWatch(keyboard, rules.input_seconds, clock))
        if rules.cpu_percent is not None:
            cpu = probes.cpu or CpuProbe(own_pids)
            self._watches.append(CpuWatch(cpu, rules.cpu_percent, clock))
        if rules.video_memory_mb is not None:
            video = probes.video_memory or VideoMemoryProbe(own_pids)
            self._video = VideoMemoryWatch(video, rules.video_memory_mb, clock)
            self._watches.append(self._video)
        self._threads = [
            threading.Thread(target=self._keep_sampling, args=[watch], name="idle", daemon=True)
            for watch in (self._watches if threads else [])
        ]
        for thread in self._threads:
            thread.start()

    def poll(self) -> IdleState:
        """The latest state. Never blocks, and may be called from any thread."""
        if self._closed.is_set():
            return IdleState(False, 0.0, "the idle monitor is closed")
        quiet_since = -math.inf
        for watch in self._watches:
            verdict = watch.verdict()
            if verdict.objection:
                return IdleState(False, 0.0, verdict.objection)
            quiet_since = max(quiet_since, verdict.quiet_since)
        if quiet_since == -math.inf:
            quiet_since = self._started
        return IdleState(True, self._clock() - quiet_since, "")

    def sample(self) -> None:
        """Read every probe now. For a monitor without threads."""
        for watch in self._watches:
            watch.sample()

    def note_own_change(self) -> None:
        """Call just before we allocate or free video memory; it covers the next second.

        This matters only where the driver does not say which memory is ours. There, the owner's
        changes in that second are missed too.
        """
        if self._video:
            self._video.note_own_change()

    @contextmanager
    def own_change(self) -> Iterator[None]:
        """Like `note_own_change`, for the length of a block and a second more."""
        if self._video:
            self._video.note_own_change(opened=1)
        try:
            yield
        finally:
            if self._video:
                self._video.note_own_change(opened=-1)

    def close(self) -> None:
        """Stop sampling. A probe that is stuck is closed by its thread when it returns."""
        self._closed.set()
        for thread in self._threads:
            thread.join(CLOSE_SECONDS)
        if not self._threads:
            for watch in self._watches:
                watch.probe.close()

    def _keep_sampling(self, watch: Watch[Any]) -> None:
        with closing(watch.probe):
            watch.sample()
            while not self._closed.wait(watch.interval):
                watch.sample()
