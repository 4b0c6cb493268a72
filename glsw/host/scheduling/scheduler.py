"""Cuts jobs into submissions that fit the frame budget.

A job is what a kernel tells the scheduler: work, in pieces, with no notion of time. It is a
generator that yields each `Step` in order, yields `WAIT` before it reads a result, and returns its
answer. Nothing is queued behind a submission, so whatever other programs have asked the GPU to draw
runs as soon as it ends.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Final, TypeAlias, TypeVar

import numpy as np

from glsw.host.scheduling.cost_model import CostModel
from glsw.host.sequences import Indices

Result = TypeVar("Result")


@dataclass(frozen=True)
class Step:
    """Work made of `units` independent units; `run(start, stop)` submits some of them."""

    kind: str  # steps of one kind cost the same per cell
    run: Callable[[int, int], None]
    units: int
    cells: int | Indices  # in each unit; or, for unequal units, the running total before each

    def cells_between(self, start: int, stop: int) -> int:
        if isinstance(self.cells, np.ndarray):
            return int(self.cells[stop] - self.cells[start])
        return (stop - start) * self.cells

    def reach(self, start: int, cells: float) -> int:
        """Where a run from `start` must stop so as to hold at most `cells`."""
        if isinstance(self.cells, np.ndarray):
            limit = int(self.cells[start] + cells)
            stop = int(np.searchsorted(self.cells, limit, side="right")) - 1
        else:
            stop = start + int(cells // self.cells)
        return max(start, min(stop, self.units))


WAIT: Final = None

Job: TypeAlias = Generator[Step | None, None, Result]


def unmetered(job: Job[Result]) -> Result:
    """Run a job that is known to be tiny, with no budget. Reading a result waits by itself."""
    with closing(job):
        while True:
            try:
                step = next(job)
            except StopIteration as end:
                result: Result = end.value
                return result
            if step is not None:
                step.run(0, step.units)


# The share of the budget to aim for: lower on a device whose times scatter.
_HIGHEST_AIM = 0.95
_LOWEST_AIM = 0.8


class CancelledError(Exception):
    """The job was stopped between two submissions."""


class Scheduler:
    def __init__(
        self,
        finish: Callable[[], None],
        budget_ms: float,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        """`finish` returns when the device has done all that was submitted."""
        self._finish = finish
        self._budget = budget_ms / 1000
        self._clock = clock
        self._models: defaultdict[str, CostModel] = defaultdict(CostModel)
        self.should_stop: Callable[[], bool] = lambda: False
        self.on_submission: Callable[[str, int, float], None] = lambda _kind, _cells, _ms: None
        self._kind = ""
        self._cells = self._calls = 0
        self._started = 0.0

    def run(self, job: Job[Result]) -> Result:
        self._cells = self._calls = 0
        with closing(job):
            while True:
                try:
                    step = next(job)
                except StopIteration as end:
                    self._end_submission()
                    result: Result = end.value
                    return result
                if step is None or step.kind != self._kind:
                    self._end_submission()
                if step is not None:
                    self._submit(step)

    def _submit(self, step: Step) -> None:
        self._kind = step.kind
        model = self._models[step.kind]
        start = 0
        while start < step.units:
            aim = self._budget * max(_LOWEST_AIM, _HIGHEST_AIM - 2 * model.scatter)
            stop = step.reach(start, model.room(aim, self._cells, self._calls))
            if self._calls == 0:
                if self.should_stop():
                    raise CancelledError
                stop = max(stop, start + 1)
                self._started = self._clock()
            elif stop == start or self._clock() - self._started > aim:
                self._end_submission()
                continue
            step.run(start, stop)
            self._cells += step.cells_between(start, stop)
            self._calls += 1
            start = stop
            if start < step.units:
                self._end_submission()

    def _end_submission(self) -> None:
        if self._calls == 0:
            return
        self._finish()
        seconds = self._clock() - self._started
        cells, calls = self._cells, self._calls
        self._cells = self._calls = 0
        self._models[self._kind].observe(cells, calls, seconds)
        self.on_submission(self._kind, cells, seconds * 1000)
