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

from glsw.host.parts import best_possible_score
from glsw.host.scheduler import CancelledError
from glsw.host.sequences import Bytes

Scores = NDArray[np.signedinteger[Any]]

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
    widths = [len(sequence) + 1 for sequence in columns]
    ceiling = int(top.scores.max()) + best_possible_score(rows, rules.table) + 1
    # Along a row, the best gap to each cell is a running maximum once this slope is added.
    # The slope steps up by more than any score at each border, so no gap crosses one.
    ramp = rules.gap_extend * np.arange(sum(widths))
    ramp += np.repeat(ceiling * np.arange(len(widths)), widths)
    kind = np.int32 if int(ramp[-1]) + ceiling < 1 << 30 else np.int64
    slope = ramp.astype(kind)
    slope_and_open = slope + rules.gap_open
    substitutions = _profile(columns, rules.table.astype(kind), -ceiling)

    row = Row(top.scores.astype(kind), top.vertical_gaps.astype(kind))
    scores, vertical = row
    zeros, paired, work = (np.zeros_like(slope) for _ in range(3))
    corners, inner_paired = scores[:-1], paired[1:]
    gap_open, gap_extend = kind(rules.gap_open), kind(rules.gap_extend)
    for letter in rows.tolist():
        if rules.should_stop():
            raise CancelledError
        np.subtract(scores, gap_open, out=work)
        np.maximum(vertical, work, out=vertical)
        np.subtract(vertical, gap_extend, out=vertical)
        np.maximum(vertical, zeros, out=vertical)
        np.add(corners, substitutions(letter), out=inner_paired)
        np.maximum(paired, vertical, out=scores)
        np.add(scores, slope, out=work)
        np.maximum.accumulate(work, out=work)
        np.subtract(work, slope_and_open, out=work)
        np.maximum(scores, work, out=scores)
        yield row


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
