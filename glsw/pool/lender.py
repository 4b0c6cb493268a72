"""One device, lent to the pool whenever its owner is away. This knows nothing of Dask."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from glsw.pool.child import Settings, Signal
from glsw.pool.messages import (
    BUSY,
    FAILED,
    LENT,
    Card,
    Failed,
    Scored,
    Stopped,
    Task,
    Traced,
    Tracing,
)
from glsw.pool.supervisor import Child
from glsw.pool.worker.idle import IdleMonitor, IdleState

Reply = Scored | Traced | Stopped | Failed

_log = logging.getLogger("glsw")

_POLL_SECONDS = 0.003
_ALWAYS = IdleState(True, math.inf, "")
_PATIENCE_SECONDS = 6.0
_STARTING_PATIENCE_SECONDS = 120.0  # a driver may hold the GIL while it compiles
_MOST_FAILURES = 3  # in a row; then the device rests, so that it does not draw every task
_REST_SECONDS = 60.0


class Lender:
    """With no monitor, the device is always lent. The monitor is closed with the lender."""

    def __init__(self, settings: Settings, monitor: IdleMonitor | None = None) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._settings, self._monitor = settings, monitor
        self._card = Card(settings.name)
        self._owner = IdleState(False, 0.0, "") if monitor else _ALWAYS
        self._child: Child | None = None
        self._failures = 0
        self._retry_at = 0.0
        self._closed = threading.Event()
        self._using_child = threading.Lock()  # held from an order to its answer
        self._ordering = threading.Lock()  # so that no task slips in after a stop
        for target in (self._keep_child, self._watch_owner) if monitor else (self._keep_child,):
            threading.Thread(target=target, name="glsw-lender", daemon=True).start()

    def card(self) -> Card:
        card, owner = self._card, self._owner
        if card.state != LENT:
            return card
        state = LENT if owner.idle else BUSY
        return replace(card, state=state, reason=owner.reason, idle_seconds=owner.idle_seconds)

    def score(self, task: Task | Tracing, path: Path | None) -> Reply:
        """`path` is the shard of a Task."""
        with self._using_child:
            with self._ordering:
                child = self._child
                if child is None or not child.is_alive or self.card().state != LENT:
                    return Stopped()
                child.send((task, path))
            # Patience grows, in case the silence was only a slow compiler.
            answer: Reply = child.answer(_PATIENCE_SECONDS * 4**self._failures)
            if isinstance(answer, Scored):
                self._failures = 0
                done = self._card.tasks_done + 1
                self._card = replace(self._card, pace=(*answer.pace,), tasks_done=done)
            return self._fail(answer.reason) if isinstance(answer, Failed) else answer

    def fail(self, reason: str) -> Failed:
        """Count a failure that was not the child's, such as a full disk."""
        with self._using_child:
            return self._fail(reason)

    def close(self) -> None:
        with self._ordering:
            self._closed.set()
            if self._child is not None:
                self._child.close()
        if self._monitor:
            self._monitor.close()

    def _fail(self, reason: str, is_lasting: bool = False) -> Failed:
        self._failures += 1
        with self._ordering:
            child, self._child = self._child, None
        if child is not None:
            child.close()
        card = Card(self._card.name, tasks_done=self._card.tasks_done)
        if is_lasting or self._failures >= _MOST_FAILURES:
            card = replace(card, state=FAILED, reason=reason)
            self._failures, self._retry_at = 0, time.monotonic() + _REST_SECONDS
        if not self._closed.is_set() and card != self._card:
            plan = f"It gets no work for {_REST_SECONDS:g} s" if card.reason else "Restarting it"
            _log.warning("the device failed: %s. %s.", reason.rstrip("."), plan)
        self._card = card
        self.on_change()
        return Failed(f"{card.name}: {reason}")

    def _keep_child(self) -> None:
        while not self._closed.is_set():
            with self._using_child:
                if self._child is None and time.monotonic() >= self._retry_at:
                    self._start_child()
                elif self._child is not None and not self._child.is_alive:
                    self._fail(self._child.answer(_PATIENCE_SECONDS).reason)
            self._closed.wait(0.1)

    def _start_child(self) -> None:
        monitor = self._monitor
        with self._ordering:
            if self._closed.is_set():
                return
            self._child = Child(
                self._settings, monitor.note_own_change if monitor else lambda: None
            )
        with monitor.own_change() if monitor else nullcontext():
            answer = self._child.answer(_STARTING_PATIENCE_SECONDS)
        if isinstance(answer, Failed):
            self._fail(answer.reason, is_lasting=True)
            return
        self._card = replace(answer, state=LENT, tasks_done=self._card.tasks_done)
        _log.info("lending %s%s", answer.device, " while this machine is idle" if monitor else "")
        self.on_change()

    def _watch_owner(self) -> None:
        assert self._monitor is not None
        while not self._closed.wait(_POLL_SECONDS):
            was_idle = self._owner.idle
            self._owner = owner = self._monitor.poll()
            if owner.idle == was_idle:
                continue
            with self._ordering:
                if was_idle and self._child is not None:
                    self._child.send(Signal.STOP)
            self.on_change()
