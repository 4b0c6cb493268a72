"""What a kernel tells the scheduler: work, in pieces, with no notion of time.

A job is a generator. It yields each `Step` in order, yields `WAIT` before it reads a result, and
returns its answer.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Final, TypeAlias, TypeVar

import numpy as np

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
