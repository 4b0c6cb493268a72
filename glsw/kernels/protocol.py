"""What every Smith-Waterman kernel offers."""

from typing import Protocol

from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import Job
from glsw.host.scoring.profiles import Profiles
from glsw.host.scoring.scores import Scores, Thresholds

SCAN = "scan"  # the kind of the steps that score the database


class Resident(Protocol):
    """Pieces of the database, on the device."""

    def score(self, profiles: Profiles, thresholds: Thresholds, workspace: int) -> Job[Scores]:
        """It takes about `workspace` bytes of further memory."""

    def release(self) -> None: ...


class Kernel(Protocol):
    """Making one raises ShaderError unless it compiles and passes its self-test."""

    name: str
    ceiling: int  # a score this high is only a lower bound, and must be computed again

    def part_letters(self, workspace: int) -> int:
        """The largest part of a database to load at once."""

    def load(self, pieces: Pieces) -> Job[Resident]: ...

    def trim(self) -> None:
        """Give back any memory that is kept from one job to the next."""
