"""What every Smith-Waterman kernel offers."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import WAIT, Job
from glsw.host.scoring.profiles import Profiles
from glsw.host.scoring.scores import Scores, Thresholds
from glsw.host.sequences import Indices

SCAN, BOUND = "scan", "bound"  # the kinds of the steps that cover the database
Values = NDArray[np.integer[Any]]


class Table(Protocol):
    """A value for each profile and piece. It lasts until its kernel's next scan or load."""

    def above(self, thresholds: Thresholds) -> Job[Scores]:
        """Those that matter, and maybe others."""

    def whole(self) -> Job[Values]:
        """As [profile, piece]."""


@dataclass(frozen=True, eq=False)
class HostTable:
    values: Values  # [profile, slot]
    order: Indices | None = None  # the piece in each slot; any further slots hold zeros

    def above(self, thresholds: Thresholds) -> Job[Scores]:
        yield WAIT
        found = Scores.among(self.values, thresholds)
        return found if self.order is None else found._replace(subjects=self.order[found.subjects])

    def whole(self) -> Job[Values]:
        yield WAIT
        return self.values if self.order is None else self.values[:, np.argsort(self.order)]


class Resident(Protocol):
    """Pieces of the database, on the device."""

    def scan(self, profiles: Profiles, workspace: int, bounded: bool) -> Job[Table]:
        """Exact scores, or upper bounds on them. It takes about `workspace` further bytes."""

    def release(self) -> None: ...


class Bound(NamedTuple):
    """A kernel's cheaper scan, which is never below the true score."""

    ceiling: int  # a bound this high has overflowed, and says nothing
    gain: float  # how many times as fast as the exact scan it is
    rescoring_cost: float  # of a cell, in cells of the bound, until that has been measured
    least_cells: float  # a smaller scan would not win back the time to set it up
    pair_padding: int = 0  # a pair costs as much to rescore as if each side were this much longer


class Kernel(Protocol):
    """Making one raises ShaderError unless it compiles and passes its self-test."""

    name: str
    ceiling: int  # a score this high is only a lower bound, and must be computed again
    bound: Bound | None
    width: int  # pieces that it scans side by side; with fewer, some of it is idle

    def part_letters(self, workspace: int) -> int:
        """The largest part of a database to load at once."""

    def load(self, pieces: Pieces) -> Job[Resident]: ...

    def trim(self) -> None:
        """Give back any memory that is kept from one job to the next."""
