"""Gotoh's recurrence, plainly, in NumPy: what kernels are tested against before they are used."""

from collections.abc import Iterator

import numpy as np

from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, PAIR, Path
from glsw.host.scoring.profiles import Costs, Rows
from glsw.host.sequences import Bytes, Indices


def best_scores(costs: Costs, rows: Rows, subjects: Bytes) -> Indices:
    """The optimal score against each line of a [subject, position] table of codes."""
    best = np.zeros(len(subjects), np.int64)
    for scores in _matrix_rows(costs, rows, subjects):
        np.maximum(best, scores.max(axis=1), out=best)
    return best


def best_alignment(costs: Costs, rows: Rows, subject: Bytes) -> tuple[int, Path]:
    """The score, and the path that `paths` describes. It keeps the whole matrix."""
    border = np.zeros((1, len(subject) + 1), np.int64)
    matrix = np.vstack([border, *_matrix_rows(costs, rows, subject[None])])
    column, row = divmod(int(matrix.T.argmax()), len(matrix))
    best = int(matrix[row, column])
    gap_costs = costs.gap_first + costs.gap_extend * np.arange(max(matrix.shape))
    moves: list[int] = []
    while score := matrix[row, column]:
        if score == matrix[row - 1, column - 1] + costs.table[rows[row - 1], subject[column - 1]]:
            move, length = PAIR, 1
        elif (opens := matrix[row, column - 1 :: -1] - gap_costs[:column] == score).any():
            move, length = GAP_IN_QUERY, int(opens.argmax()) + 1
        else:
            opens = matrix[row - 1 :: -1, column] - gap_costs[:row] == score
            move, length = GAP_IN_SUBJECT, int(opens.argmax()) + 1
        moves += [move] * length
        row -= length * (move != GAP_IN_QUERY)
        column -= length * (move != GAP_IN_SUBJECT)
    return best, Path(row, column, np.array(moves[::-1], np.uint8))


def _matrix_rows(costs: Costs, rows: Rows, subjects: Bytes) -> Iterator[Indices]:
    """H for each row in turn, as [subject, position] with a border of zeros on the left."""
    count, width = subjects.shape
    slope = costs.gap_extend * np.arange(width)
    above = np.zeros((count, width + 1), np.int64)
    gap_in_subject = np.zeros((count, width), np.int64)
    substitutions = {row: costs.table[row][subjects] for row in set(rows.tolist())}
    for row in rows.tolist():
        gap_in_subject = np.maximum(
            gap_in_subject - costs.gap_extend, above[:, 1:] - costs.gap_first
        )
        scores = np.zeros_like(above)
        scores[:, 1:] = np.maximum(
            np.maximum(above[:, :-1] + substitutions[row], 0), gap_in_subject
        )
        # Along a row, the best gap to each cell is a running maximum once the slope is added.
        gap_in_query = np.maximum.accumulate(scores[:, 1:] + slope, axis=1) - slope
        np.maximum(scores[:, 2:], gap_in_query[:, :-1] - costs.gap_first, out=scores[:, 2:])
        yield (above := scores)
