"""Queries as kernels see them: a row of scores for each position, and gap costs.

A plain query's rows are those of a matrix, so a profile is kept as row numbers into one table. A
masked letter is just another row, and a position-specific matrix a table with more of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from glsw.host.alphabets import DNA, complement
from glsw.host.scoring import Scoring
from glsw.host.sequences import Bytes, Indices, gathered, offsets_of, spans

Rows = NDArray[np.unsignedinteger[Any]]

# Shaders see one alphabet size, so that protein and DNA share a compiled program.
LETTERS = 26
PADDING = LETTERS - 1  # fills out subjects, and never joins an alignment
PADDING_SCORE = -(1 << 28)
SCORE_LIMIT = 1 << 27  # leaves pairs.comp three bits of an int to note a row in
UNBOUNDED = 1 << 40
_CHUNK = 64


@dataclass(frozen=True, eq=False)
class Costs:
    """A scoring scheme as kernels read it."""

    table: NDArray[np.int32]  # [row, subject code]; the last row fills out queries
    gap_first: int
    gap_extend: int
    codes: Bytes  # from a subject's ASCII letter to its code
    minus_rows: int = 0  # how far down the table the minus strand's rows are
    plain: "Costs | None" = None  # the matrix's, if this table has a row for each position
    bonus: int = 0  # for a pair with the mark that stands at a sequence's ends

    @classmethod
    @lru_cache
    def of(cls, scoring: Scoring, mask_lowercase: bool = False) -> "Costs":
        size, rows, codes = (
            scoring.alphabet.size,
            scoring.table,
            scoring.alphabet.codes(mask_lowercase),
        )
        if scoring.alphabet == DNA:
            # The minus strand is searched with both letters complemented, which a matrix for
            # bisulphite reads, say, does not score alike.
            partners = DNA.encode(complement(np.frombuffer(DNA.letters.encode(), np.uint8)))
            if not np.array_equal(minus := rows[np.ix_(partners, partners)], rows):
                rows = np.vstack([rows, minus])
        table = np.full((max(LETTERS, len(rows) + 1), LETTERS), PADDING_SCORE, np.int32)
        table[: len(rows), :size] = rows
        return cls(table, scoring.gap_first, scoring.gap_extend, codes, len(rows) - size)

    @property
    def padding_row(self) -> int:
        return len(self.table) - 1

    def key(self) -> tuple[bytes, ...]:
        """Equal for equal costs."""
        values = self.table, self.gap_first, self.gap_extend, self.codes
        return tuple(np.asarray(value).tobytes() for value in values)

    def best_possible(self, rows: Rows, starts: Indices, counts: Indices) -> Indices:
        """For each of some ranges of `rows`, a score that no subject can beat."""
        bests = np.where(self.table == self.bonus, 0, self.table) if self.bonus else self.table
        totals = offsets_of(np.maximum(bests.max(axis=1), 0)[rows])
        return np.asarray(totals[starts + counts] - totals[starts] + 2 * self.bonus)

    def reach(self, lengths: Indices, spare: Indices) -> Indices:
        """The most letters that can align with `lengths` others, with `spare` to pay for gaps."""
        if self.gap_extend == 0:
            return np.full(len(lengths), UNBOUNDED)
        return np.asarray(lengths + np.maximum(spare, 0) // self.gap_extend)


@dataclass(frozen=True, eq=False)
class Profiles:
    """Several profiles, end to end."""

    costs: Costs
    rows: Rows
    offsets: Indices

    @classmethod
    def of(cls, costs: Costs, each: Sequence[Rows]) -> "Profiles":
        return cls(costs, np.concatenate(each), offsets_of(map(len, each)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, number: int) -> Rows:
        return self.rows[self.offsets[number] : self.offsets[number + 1]]

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    def part(self, first: int, end: int) -> "Profiles":
        offsets = self.offsets[first : end + 1]
        costs, rows = self.costs, self.rows[offsets[0] : offsets[-1]]
        if costs.plain is not None and end - first < len(self):  # the other rows need not travel
            costs = replace(costs, table=costs.table[np.append(rows, costs.padding_row)])
            rows = np.arange(len(rows), dtype=rows.dtype)
        return Profiles(costs, rows, offsets - offsets[0])

    def take(self, some: Indices) -> "Profiles":
        lengths = self.lengths[some]
        rows = gathered(self.rows, self.offsets[some], lengths)
        return Profiles(self.costs, rows, offsets_of(lengths))

    def reaches(self) -> Indices:
        """The most subject letters that each one's alignments with a positive score can span."""
        best = self.costs.best_possible(self.rows, self.offsets[:-1], self.lengths)
        return self.costs.reach(self.lengths, best - 1)

    def reach(self) -> int:
        return int(self.reaches().max())

    def against(self, numbers: Indices, letters: Bytes, starts: Indices, sizes: Indices) -> "Pairs":
        """Profile numbers[i] with the sizes[i] letters from starts[i]."""
        tops, heights = self.offsets[numbers], self.lengths[numbers]
        return Pairs(self.costs, self.rows, letters, tops, heights, starts, sizes)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Matrices to fill: each is a range of `rows` by a range of subjects' `letters`."""

    costs: Costs
    rows: Rows
    letters: Bytes  # ASCII
    tops: Indices
    heights: Indices
    lefts: Indices
    widths: Indices

    def __len__(self) -> int:
        return len(self.tops)

    def __getitem__(self, some: Indices | slice) -> "Pairs":
        columns = self.tops, self.heights, self.lefts, self.widths
        return Pairs(self.costs, self.rows, self.letters, *(each[some] for each in columns))

    def sides(self, number: int) -> tuple[Rows, Bytes]:
        """One pair's rows, and its subject's codes."""
        top, left = self.tops[number], self.lefts[number]
        letters = self.letters[left : left + self.widths[number]]
        return self.rows[top : top + self.heights[number]], self.costs.codes[letters]

    def best_possible(self) -> Indices:
        by_rows = self.costs.best_possible(self.rows, self.tops, self.heights)
        return np.minimum(by_rows, self.widths * max(0, int(self.costs.table.max())))

    def packed(self) -> "Pairs":
        """The same pairs with little else in their arrays, to be sent somewhere."""
        rows, tops = _packed(self.rows, self.tops, self.heights)
        letters, lefts = _packed(self.letters, self.lefts, self.widths)
        return replace(self, rows=rows, tops=tops, letters=letters, lefts=lefts)


def _packed(values: NDArray[Any], starts: Indices, counts: Indices) -> tuple[NDArray[Any], Indices]:
    first, end = int(starts.min()), int((starts + counts).max())
    if end - first <= counts.sum() + 2 * _CHUNK * len(counts):
        return np.asarray(values[first:end]), starts - first
    # Whole chunks are copied many times faster than single values. The last may start early.
    chunks = -(-counts // _CHUNK)
    early = np.maximum(starts + chunks * _CHUNK - len(values), 0)
    places = np.repeat(starts - early, chunks) + spans(0 * chunks, chunks) * _CHUNK
    copied = sliding_window_view(values, _CHUNK)[places]
    return copied.ravel(), offsets_of(chunks)[:-1] * _CHUNK + early
