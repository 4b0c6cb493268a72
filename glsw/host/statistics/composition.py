"""Composition-based statistics (Schäffer and others 2001), along alignments that are given.

The matrix is scaled down until it has its usual lambda under the aligned stretches' own letter
frequencies. The pairs that are aligned are left out of that, or relatives would pay for being
alike. An alignment then scores what its best part does, which is never more than before.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from glsw.errors import OptionError
from glsw.host.paths import Paths
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import LETTERS, PADDING_SCORE, Pairs
from glsw.host.sequences import Indices
from glsw.host.simd import native
from glsw.host.simd.cores import Cores
from glsw.host.simd.records import AMINO_ACIDS, CODES, FULL_SCALE
from glsw.host.statistics.fit import AMINO_ACID_COUNTS

_PSEUDOCOUNTS = 50  # with 100, reversed proteins drew hits; with 20, fewer relatives were found
_CELLS_PER_LETTER = 100  # the time that one takes


BACKGROUND = np.array(AMINO_ACID_COUNTS) / sum(AMINO_ACID_COUNTS)


@lru_cache
def ungapped_lambda(scoring: Scoring) -> float:
    """What turns the matrix's scores into the logarithms of odds."""
    scores, chances = scoring.table[:AMINO_ACIDS, :AMINO_ACIDS], np.outer(BACKGROUND, BACKGROUND)
    if scores.max() <= 0 or (chances * scores).sum() >= 0:
        raise OptionError(
            f"{scoring.name} suits neither profiles nor composition adjustment: its mean score "
            "must be negative, and some score positive. Give another matrix."
        )
    low, high = 0.0, -np.log(chances.min()) / scores.max()
    for _ in range(50):
        middle = (low + high) / 2
        is_low = (chances * np.exp(middle * scores)).sum() < 1
        low, high = (middle, high) if is_low else (low, middle)
    return float(low)


def rescored(
    pairs: Pairs, paths: Paths, lambda_: float, should_stop: Callable[[], bool]
) -> Indices:
    """The score of each alignment's best part. A `lambda_` of 0 leaves the matrix as it is."""
    costs, scores = pairs.costs, np.zeros(len(pairs), np.int64)
    matrix = (costs.plain or costs).table
    real = np.append(costs.table[:-1, :AMINO_ACIDS], matrix[:AMINO_ACIDS, :AMINO_ACIDS])
    real = real[real != PADDING_SCORE]
    values = np.arange(real.min(), real.max() + 1)
    odds = np.expm1(np.outer(np.linspace(0, lambda_, FULL_SCALE + 1), values))
    starts = pairs.tops + paths.query_starts, pairs.lefts + paths.subject_starts
    sides = np.ascontiguousarray(pairs.rows, np.uint32), np.ascontiguousarray(pairs.letters)

    def work(control: Indices) -> None:
        native.call(
            "rescaling:rescore",
            should_stop,
            *(control, len(pairs), *starts, paths.offsets, paths.moves, *sides, costs.codes),
            *(costs.table, matrix, LETTERS, costs.gap_first, costs.gap_extend, bool(lambda_)),
            *(_PSEUDOCOUNTS * BACKGROUND, odds, values[0], len(values), scores),
            *(np.empty(CODES), np.empty(len(values))),
        )

    with Cores(should_stop) as cores:
        cores.share(work, len(pairs), len(paths.moves) * _CELLS_PER_LETTER)
    return scores
