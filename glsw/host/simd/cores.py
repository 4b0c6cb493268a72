"""Runs compiled code on every core, and stops it on request."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

from glsw.host.scheduling.scheduler import CancelledError
from glsw.host.sequences import Indices
from glsw.host.simd.records import STOP
from glsw.threads import core_count, core_turns

Item = TypeVar("Item")
Result = TypeVar("Result")

POLL_SECONDS = 0.05
_CELLS_WORTH_A_THREAD = 1 << 22  # about a millisecond


class Cores:
    """Threads for one job. Its methods raise CancelledError once `should_stop` returns true."""

    def __init__(self, should_stop: Callable[[], bool]) -> None:
        self.count, self._turns = core_count(), core_turns()
        self.should_stop = should_stop
        self._threads = ThreadPoolExecutor(self.count, "glsw-cpu")
        self._is_closed = False

    def __enter__(self) -> "Cores":
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)

    def share(self, work: Callable[[Indices], None], tasks: int, cells: int) -> None:
        """Each thread runs `work`, which claims tasks through its argument until none is left."""
        self._check()
        control = np.zeros(2, np.int64)

        def in_turn() -> None:
            with self._turns:
                work(control)

        if cells < 2 * _CELLS_WORTH_A_THREAD:
            in_turn()
            return
        threads = min(self.count, tasks, cells // _CELLS_WORTH_A_THREAD)
        try:
            self._results([self._threads.submit(in_turn) for _ in range(threads)])
        finally:
            control[STOP] = 1

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Side by side, for a function that may itself `share` work."""
        threads = ThreadPoolExecutor(self.count, "glsw-cpu")
        try:
            return self._results([threads.submit(function, item) for item in items])
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _results(self, futures: "list[Future[Result]]") -> list[Result]:
        for future in futures:
            while not wait([future], POLL_SECONDS).done:
                self._check()
            self._check()
        return [future.result() for future in futures]

    def _check(self) -> None:
        if self._is_closed or self.should_stop():
            raise CancelledError
