"""A substitution matrix with its gap costs."""

import operator
import os
from dataclasses import dataclass

import numpy as np

from glsw.errors import OptionError
from glsw.host.alphabets import Alphabet
from glsw.host.scoring.matrices import MAX_SCORE, Matrix, Table, load_matrix, match_matrix

MAX_GAP_COST = 10_000


@dataclass(frozen=True, init=False, repr=False)
class Scoring:
    """How alignments score. As in BLAST, a gap of k letters costs gap_open + k * gap_extend.

    `matrix` is the name of a built-in matrix, in any case, or the path of a matrix file. A gap cost
    that is left out is BLAST's default for the matrix.
    """

    name: str
    alphabet: Alphabet
    gap_open: int
    gap_extend: int
    match: int | None  # None unless made by Scoring.dna
    mismatch: int | None
    _table_bytes: bytes  # unlike an array, hashable and read-only once pickled

    def __init__(
        self,
        matrix: str | os.PathLike[str] = "BLOSUM62",
        gap_open: int | None = None,
        gap_extend: int | None = None,
    ) -> None:
        if not isinstance(matrix, str | os.PathLike):
            raise OptionError(
                f"the matrix must be a name or a path, not {type(matrix).__name__}. "
                "Give one such as 'BLOSUM62', or write the matrix to a file."
            )
        self._fill(load_matrix(matrix), gap_open, gap_extend)

    @classmethod
    def dna(
        cls,
        match: int = 2,
        mismatch: int = -3,
        gap_open: int | None = None,
        gap_extend: int | None = None,
    ) -> "Scoring":
        """Nucleotide scores, by default blastn's: 2 and -3, with gap costs of 5 and 2."""
        match = _integer("match score", match, 1, MAX_SCORE)
        mismatch = _integer("mismatch score", mismatch, -MAX_SCORE, 0)
        scoring = cls.__new__(cls)
        scoring._fill(match_matrix(match, mismatch), gap_open, gap_extend, match, mismatch)
        return scoring

    def _fill(
        self,
        matrix: Matrix,
        gap_open: int | None,
        gap_extend: int | None,
        match: int | None = None,
        mismatch: int | None = None,
    ) -> None:
        default_open, default_extend = matrix.default_gap_costs
        gap_open = default_open if gap_open is None else gap_open
        gap_extend = default_extend if gap_extend is None else gap_extend
        vars(self).update(  # the class is frozen, so plain assignment would raise
            name=matrix.name,
            alphabet=matrix.alphabet,
            gap_open=_integer("gap open cost", gap_open, 0, MAX_GAP_COST),
            gap_extend=_integer("gap extend cost", gap_extend, 0, MAX_GAP_COST),
            match=match,
            mismatch=mismatch,
            _table_bytes=matrix.table.tobytes(),
        )

    @property
    def table(self) -> Table:
        """Read-only scores by [query code, subject code]. A file's may be asymmetric."""
        return np.frombuffer(self._table_bytes, np.int32).reshape(self.alphabet.size, -1)

    @property
    def gap_first(self) -> int:
        """The cost of a gap of one letter."""
        return self.gap_open + self.gap_extend

    def __str__(self) -> str:
        return f"{self.name}, gap open {self.gap_open}, extend {self.gap_extend}"

    def __repr__(self) -> str:
        gaps = f"gap_open={self.gap_open}, gap_extend={self.gap_extend}"
        if self.match is None:
            return f"Scoring({self.name!r}, {gaps})"
        return f"Scoring.dna(match={self.match}, mismatch={self.mismatch}, {gaps})"


class DoubledScoring(Scoring):
    """megablast's, whose gaps cost halves. Like it, statistics drop a score's odd half."""


def _integer(what: str, value: int, lowest: int, highest: int) -> int:
    is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
    if is_integer and lowest <= value <= highest:
        return operator.index(value)
    hint = f" Did you mean {-value}?" if is_integer and lowest <= -value <= highest else ""
    raise OptionError(
        f"the {what} must be an integer from {lowest:,} to {highest:,}, not {value!r}.{hint}"
    )
