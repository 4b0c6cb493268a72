"""What every Smith-Waterman kernel offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import Job
from glsw.host.scores import Found, Wanted
from glsw.host.scoring import Scoring
from glsw.host.sequences import Bytes

SCAN = "scan"  # the kind of the steps that score the database

# Shaders see one alphabet size, so that protein and DNA share a compiled program.
LETTERS = 26
PADDING = LETTERS - 1  # fills out queries and subjects, and never joins an alignment
PADDING_SCORE = -(1 << 28)


@dataclass(frozen=True, eq=False)
class Costs:
    """A scoring scheme as kernels read it."""

    table: NDArray[np.int32]  # [query code, subject code], LETTERS square
    gap_first: int
    gap_extend: int
    codes: Bytes  # from a subject's ASCII letter to its code

    @classmethod
    def of(cls, scoring: Scoring, mask_lowercase: bool = False) -> "Costs":
        size = scoring.alphabet.size
        table = np.full((LETTERS, LETTERS), PADDING_SCORE, np.int32)
        table[:size, :size] = scoring.table
        codes = scoring.alphabet.codes(mask_lowercase)
        return cls(table, scoring.gap_first, scoring.gap_extend, codes)


class Resident(Protocol):
    """Pieces of the database, on the device."""

    def score(
        self, queries: Sequence[Bytes], wanted: Sequence[Wanted], workspace: int
    ) -> Job[list[Found]]:
        """Score queries, given as codes, in about `workspace` bytes of further memory."""

    def release(self) -> None: ...


class Kernel(Protocol):
    name: str
    ceiling: int  # a score this high is only a lower bound, and must be computed again

    def part_letters(self, workspace: int) -> int:
        """The largest part of a database to load at once."""

    def load(self, pieces: Pieces) -> Job[Resident]: ...

    def trim(self) -> None:
        """Give back any memory that is kept from one job to the next."""
