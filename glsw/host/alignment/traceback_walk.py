"""Walks from an alignment's last cell back to its first, through blocks of the matrix.

The walk needs only H: a gap's start is the nearest cell whose score, less the gap's cost, gives the
score at the gap's end. A block that is cut short on the left underrates some cells, but none on the
path, so every choice comes out as in the whole matrix.
"""

from dataclasses import dataclass, field

import numpy as np

from glsw.host.alignment.traceback_rows import Rules, Scores
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, PAIR, Path
from glsw.host.sequences import Bytes

_PAIRS_AT_ONCE = 256


@dataclass(eq=False)
class Walk:
    rows: Bytes
    columns: Bytes
    rules: Rules
    query_is_rows: bool
    row: int
    column: int
    score: int  # of the part of the alignment that is still to walk; 0 at its start
    _is_in_vertical_gap: bool = False  # one that began above the last block
    _moves: list[int] = field(default_factory=list)
    _counts: list[int] = field(default_factory=list)

    def cross(self, block: Scores, top_gaps: Scores, top: int, left: int) -> None:
        """Go on to the alignment's start, or to the first row of `block`.

        `block` holds H from cell (`top`, `left`) on, and `top_gaps` its first row's vertical gaps.
        """
        while self.score and self.row > top:
            behind = block[: self.row - top + 1, : self.column - left + 1]
            if not self._is_in_vertical_gap and self._take_pairs(behind):
                continue
            may_turn = self.query_is_rows and not self._is_in_vertical_gap
            if may_turn and self._take_horizontal_gap(behind[-1]):
                continue
            if not self._take_vertical_gap(behind[:, -1], int(top_gaps[self.column - left])):
                found = self._take_horizontal_gap(behind[-1])
                assert found, "every positive cell follows from a pair or a gap"

    def path(self) -> Path:
        moves = np.repeat(np.array(self._moves[::-1], np.uint8), self._counts[::-1])
        if self.query_is_rows:
            return Path(self.row, self.column, moves)
        return Path(self.column, self.row, moves)

    def _take_pairs(self, behind: Scores) -> bool:
        most = min(_PAIRS_AT_ONCE + 1, *behind.shape) - 1
        diagonal = behind[-most - 1 :, -most - 1 :].diagonal()
        gains = self.rules.table[
            self.rows[self.row - most : self.row], self.columns[self.column - most : self.column]
        ]
        (breaks,) = ((diagonal[1:] != diagonal[:-1] + gains) | (diagonal[1:] == 0)).nonzero()
        count = most - 1 - int(breaks[-1]) if len(breaks) else most
        if count:
            self._step(PAIR, count, count, int(diagonal[most - count]))
        return count > 0

    def _take_horizontal_gap(self, line: Scores) -> bool:
        if length := self._gap_length(line):
            move = GAP_IN_QUERY if self.query_is_rows else GAP_IN_SUBJECT
            self._step(move, 0, length, int(line[-1 - length]))
        return length > 0

    def _take_vertical_gap(self, line: Scores, top_gap: int) -> bool:
        move = GAP_IN_SUBJECT if self.query_is_rows else GAP_IN_QUERY
        if length := self._gap_length(line):
            self._step(move, length, 0, int(line[-1 - length]))
            self._is_in_vertical_gap = False
        elif top_gap - self.rules.gap_extend * (len(line) - 1) == self.score:
            length = len(line) - 1
            self._step(move, length, 0, top_gap)
            self._is_in_vertical_gap = True
        return length > 0

    def _gap_length(self, line: Scores) -> int:
        """Of the shortest gap along `line` that ends in its last cell with the score; else 0."""
        extensions = self.rules.gap_extend * np.arange(1, len(line))
        (starts,) = (line[-2::-1] == extensions + (self.score + self.rules.gap_open)).nonzero()
        return int(starts[0]) + 1 if len(starts) else 0

    def _step(self, move: int, up: int, back: int, score: int) -> None:
        self._moves.append(move)
        self._counts.append(max(up, back))
        self.row -= up
        self.column -= back
        self.score = score
