"""Gotoh's matrix, one row at a time.

Either sequence may run down the rows, so a gap is called vertical or horizontal here. Row 0 and
column 0 are the matrix's border: cell (i, j) pairs the letters i - 1 and j - 1.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.scheduling.scheduler import CancelledError
from glsw.host.sequences import Bytes

Scores = NDArray[np.signedinteger[Any]]

SHORTEST_DOUBLED_ROW = 8192
_LONGEST_DOUBLED_GAP = 128
_MOST_PROFILE_CELLS = 1 << 23


@dataclass(frozen=True, eq=False)
class Rules:
    table: NDArray[np.int32]  # by [row letter, column letter]
    gap_open: int
    gap_extend: int
    should_stop: Callable[[], bool]


class Row(NamedTuple):
    """All that the rows below depend on."""

    scores: Scores  # H
    vertical_gaps: Scores  # the best that ends in a vertical gap, or 0 if that is more

    def cut(self, start: int, stop: int) -> "Row":
        return Row(self.scores[start:stop].copy(), self.vertical_gaps[start:stop].copy())


def border(width: int) -> Row:
    zeros = np.broadcast_to(np.int32(0), width)
    return Row(zeros, zeros)


def sweep(rows: Bytes, columns: Sequence[Bytes], rules: Rules, top: Row) -> Iterator[Row]:
    """Each row below `top`, in buffers that the next row overwrites.

    The matrices of all `columns` lie side by side, each with its own border column.
    """
    ceiling = int(top.scores.max()) + best_possible_score(rows, rules.table) + 1
    largest_cost = rules.gap_open + rules.gap_extend + int(np.abs(rules.table).max())
    kind = np.min_scalar_type(-2 * ceiling - largest_cost)  # narrower is quicker
    substitutions = _profile(columns, rules.table.astype(kind), -ceiling)
    horizontal = _HorizontalGaps([len(sequence) + 1 for sequence in columns], ceiling, kind, rules)

    row = Row(top.scores.astype(kind), top.vertical_gaps.astype(kind))
    scores, vertical = row
    zeros, paired, opened = (np.zeros_like(scores) for _ in range(3))
    corners, inner_paired = scores[:-1], paired[1:]
    for letter in rows.tolist():
        if rules.should_stop():
            raise CancelledError
        np.subtract(scores, rules.gap_open, out=opened)
        np.maximum(vertical, opened, out=vertical)
        np.subtract(vertical, rules.gap_extend, out=vertical)
        np.maximum(vertical, zeros, out=vertical)
        np.add(corners, substitutions(letter), out=inner_paired)
        np.maximum(paired, vertical, out=scores)
        horizontal.apply(scores)
        yield row


class _HorizontalGaps:
    """Raises each cell of a row to the best gap from a cell on its left."""

    def __init__(self, widths: list[int], ceiling: int, kind: np.dtype[Any], rules: Rules) -> None:
        self._open, self._extend = rules.gap_open, rules.gap_extend
        self._may_double = len(widths) == 1 and widths[0] >= SHORTEST_DOUBLED_ROW
        self._gaps, self._longer = (np.empty(sum(widths), kind) for _ in range(2))
        # The slope steps up by more than any score at each border, so no gap crosses one.
        slope = self._extend * np.arange(sum(widths))
        slope += np.repeat(ceiling * np.arange(len(widths)), widths)
        fits = int(slope[-1]) + ceiling + self._open < 1 << 31
        self._slope = slope.astype(np.int32 if fits else np.int64)
        self._slope_and_open = self._slope + self._open
        self._sloped = np.empty_like(self._slope)

    def apply(self, scores: Scores) -> None:
        if self._may_double and self._extend:
            longest = (int(scores.max()) - self._open) // self._extend
            if longest < _LONGEST_DOUBLED_GAP:
                self._by_doubling(scores, longest)
                return
        self._by_running_maximum(scores)

    def _by_running_maximum(self, scores: Scores) -> None:
        """Once the slope is added, a gap's length makes no difference."""
        sloped = np.add(scores, self._slope, out=self._sloped)
        np.maximum.accumulate(sloped, out=sloped)
        np.subtract(sloped, self._slope_and_open, out=sloped)
        np.maximum(scores, sloped, out=scores)

    def _by_doubling(self, scores: Scores, longest: int) -> None:
        """Low scores pay only for short gaps, and a few vector passes beat one serial pass."""
        gaps = np.subtract(scores, self._open, out=self._gaps)
        shift = 1
        while shift <= longest:
            longer = np.subtract(gaps[:-shift], shift * self._extend, out=self._longer[shift:])
            np.maximum(gaps[shift:], longer, out=gaps[shift:])
            shift *= 2
        np.maximum(scores, gaps, out=scores)


def fill(rows: Bytes, columns: Sequence[Bytes], rules: Rules, top: Row) -> Scores:
    """H of `top` and of every row below it."""
    highest = int(top.scores.max()) + best_possible_score(rows, rules.table)
    shape = (len(rows) + 1, len(top.scores))
    matrix = np.empty(shape, np.min_scalar_type(-highest - 1))
    matrix[0] = top.scores
    for index, row in enumerate(sweep(rows, columns, rules, top), 1):
        matrix[index] = row.scores
    return matrix


def _profile(columns: Sequence[Bytes], table: Scores, at_border: int) -> Callable[[int], Scores]:
    """A row letter's score in each column after the first."""
    border_code = np.array([table.shape[1]], np.uint8)
    codes = np.concatenate([part for sequence in columns for part in (border_code, sequence)])[1:]
    bordered = np.pad(table, ((0, 0), (0, 1)), constant_values=at_border)

    @lru_cache(maxsize=_MOST_PROFILE_CELLS // len(codes))
    def substitutions(letter: int) -> Scores:
        scores: Scores = bordered[letter].take(codes)
        return scores

    return substitutions


def best_possible_score(query: Bytes, table: NDArray[np.int32]) -> int:
    return int(np.maximum(table.max(axis=1), 0)[query].sum(dtype=np.int64))
