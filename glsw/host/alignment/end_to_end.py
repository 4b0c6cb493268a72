"""Global and semi-global alignments, made by the local aligners.

Each sequence gets a mark at both ends, and a pair with a mark earns a bonus above any loss.
So the best local alignment runs from mark to mark. In a global one, marks pair only with each
other. In a semi-global one they pair with any letter, and what lies outside is free.
"""

from dataclasses import replace

import numpy as np

from glsw.errors import InputError
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, Paths
from glsw.host.scoring.profiles import PADDING, PADDING_SCORE, SCORE_LIMIT, Pairs, Rows
from glsw.host.sequences import Indices, gathered, offsets_of

_MARK = 0  # no sequence has this byte
_LEAST_BONUS = 1 << 13  # pairs for which it is enough still fit 16 bits
_MOST_BONUS = SCORE_LIMIT // 4


def bonuses(pairs: Pairs) -> Indices:
    """Powers of 8 apart, so that pairs can be aligned together."""
    costs = pairs.costs
    loss = 2 * costs.gap_first + costs.gap_extend * (pairs.heights + pairs.widths)
    needed = np.maximum(pairs.best_possible() + loss, costs.table.max())
    if (needed >= _MOST_BONUS).any():
        raise InputError(
            "a pair is too long for an end-to-end alignment under these scores. "
            "Use --mode local, or smaller scores and gap costs."
        )
    steps = _LEAST_BONUS * 8 ** np.arange(5)
    return np.asarray(steps[steps.searchsorted(needed, side="right")])


def marked(pairs: Pairs, bonus: int, has_free_ends: bool) -> Pairs:
    costs = pairs.costs
    table, codes = np.vstack([costs.table, costs.table[-1:]]), costs.codes.copy()
    table[-2], codes[_MARK] = bonus if has_free_ends else PADDING_SCORE, PADDING
    table[:-1, PADDING] = table[-2, 0]
    table[-2, PADDING] = bonus
    rows, tops = _between_marks(pairs.rows, pairs.tops, pairs.heights, costs.padding_row)
    letters, lefts = _between_marks(pairs.letters, pairs.lefts, pairs.widths, _MARK)
    costs = replace(costs, table=table, codes=codes, bonus=bonus)
    return Pairs(costs, rows, letters, tops, pairs.heights + 2, lefts, pairs.widths + 2)


def unmarked(paths: Paths, pairs: Pairs) -> Paths:
    """Of `marked` pairs' paths: without the marks, and with gaps out to the sequences' ends."""
    before = paths.query_starts, paths.subject_starts
    after = pairs.heights + 2 - paths.query_ends, pairs.widths + 2 - paths.subject_ends
    longest = int(np.max([*before, *after]))
    gaps = np.repeat(np.array([GAP_IN_SUBJECT, GAP_IN_QUERY], np.uint8), longest)
    tall, wide = 0 * pairs.tops + len(paths.moves), 0 * pairs.tops + len(paths.moves) + longest
    starts = np.stack([tall, wide, paths.sources + 1, tall, wide], axis=1)
    counts = np.stack([*before, paths.lengths - 2, *after], axis=1)
    moves = gathered(np.append(paths.moves, gaps), starts.ravel(), counts.ravel())
    return Paths(0 * tall, 0 * tall, moves, offsets_of(counts.sum(axis=1)))


def _between_marks(
    values: Rows, starts: Indices, counts: Indices, mark: int
) -> tuple[Rows, Indices]:
    """A sequence that many pairs share is copied once."""
    firsts, places, which = np.unique(starts, return_index=True, return_inverse=True)
    offsets = offsets_of(counts[places])
    joined = np.insert(gathered(values, firsts, counts[places]), offsets, mark)
    return joined, (offsets[:-1] + np.arange(len(firsts)))[which]
