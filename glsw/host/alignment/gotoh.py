"""Gotoh's recurrence in NumPy, for what is too small or too rare to need a device."""

import numpy as np
from numpy.typing import NDArray

from glsw.host.sequences import Bytes, Indices


def best_scores(
    query: Bytes, subjects: Bytes, table: NDArray[np.int32], gap_first: int, gap_extend: int
) -> Indices:
    """The optimal score against each row of a [subject, position] table of codes."""
    count, width = subjects.shape
    slope = gap_extend * np.arange(width)
    scores = np.zeros((count, width + 1), np.int64)
    gap_in_subject = np.zeros((count, width), np.int64)
    best = np.zeros(count, np.int64)
    profile = {letter: table[letter][subjects] for letter in set(query.tolist())}
    for letter in query.tolist():
        gap_in_subject = np.maximum(gap_in_subject - gap_extend, scores[:, 1:] - gap_first)
        row = np.maximum(np.maximum(scores[:, :-1] + profile[letter], 0), gap_in_subject)
        # Along a row, the best gap to each cell is a running maximum once the slope is added.
        gap_in_query = np.maximum.accumulate(row + slope, axis=1) - slope - gap_first
        np.maximum(row[:, 1:], gap_in_query[:, :-1], out=row[:, 1:])
        scores[:, 1:] = row
        np.maximum(best, row.max(axis=1), out=best)
    return best
