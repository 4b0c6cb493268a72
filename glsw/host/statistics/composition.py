"""Composition-based statistics (Schäffer and others 2001), along alignments that are given.

The matrix is scaled down until it has its usual lambda under the aligned stretches' own letter
frequencies. The pairs that are aligned are left out of that, or relatives would pay for being
alike. An alignment then scores what its best part does, which is never more than before.
"""

from collections.abc import Callable

import numpy as np

from glsw.errors import OptionError
from glsw.host.paths import Paths
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import LETTERS, Pairs
from glsw.host.sequences import Indices
from glsw.host.simd import native
from glsw.host.simd.cores import Cores
from glsw.host.simd.records import AMINO_ACIDS, CODES, FULL_SCALE
from glsw.host.statistics.fit import AMINO_ACID_COUNTS
from glsw.host.statistics.models import Floats

_PSEUDOCOUNTS = 50  # with 100, reversed proteins drew hits; with 20, fewer relatives were found
_CELLS_PER_LETTER = 100  # the time that one takes


class Composition:
    def __init__(self, scoring: Scoring) -> None:
        scores = scoring.table[:AMINO_ACIDS, :AMINO_ACIDS].astype(np.float64)
        chances = np.outer(AMINO_ACID_COUNTS, AMINO_ACID_COUNTS) / sum(AMINO_ACID_COUNTS) ** 2
        if scores.max() <= 0 or (chances * scores).sum() >= 0:
            raise OptionError(
                f"{scoring.name} cannot be adjusted for composition: its mean score must be "
                "negative, and some score positive. Give --composition none."
            )
        low, high = 0.0, -np.log(chances.min()) / scores.max()
        for _ in range(50):
            middle = (low + high) / 2
            is_low = (chances * np.exp(middle * scores)).sum() < 1
            low, high = (middle, high) if is_low else (low, middle)
        self._odds = np.exp(np.multiply.outer(np.linspace(0, low, FULL_SCALE + 1), scores))
        self._pseudocounts = _PSEUDOCOUNTS * chances.sum(axis=0)

    def scores(self, pairs: Pairs, paths: Paths, should_stop: Callable[[], bool]) -> Indices:
        return _rescored(pairs, paths, self._pseudocounts, self._odds, should_stop)


def best_parts(pairs: Pairs, paths: Paths, should_stop: Callable[[], bool]) -> Indices:
    """The score of each alignment's best part, with the matrix as it is."""
    even = np.ones((FULL_SCALE + 1, AMINO_ACIDS, AMINO_ACIDS))
    return _rescored(pairs, paths, np.zeros(AMINO_ACIDS), even, should_stop)


def _rescored(
    pairs: Pairs, paths: Paths, pseudocounts: Floats, odds: Floats, should_stop: Callable[[], bool]
) -> Indices:
    costs, scores = pairs.costs, np.zeros(len(pairs), np.int64)
    starts = pairs.tops + paths.query_starts, pairs.lefts + paths.subject_starts
    sides = np.ascontiguousarray(pairs.rows, np.uint8), np.ascontiguousarray(pairs.letters)

    def work(control: Indices) -> None:
        native.call(
            "rescaling:rescore",
            should_stop,
            *(control, len(pairs), *starts, paths.offsets, paths.moves, *sides, costs.codes),
            *(costs.table, LETTERS, costs.gap_first, costs.gap_extend),
            *(pseudocounts, odds, scores, np.empty((2 + CODES) * CODES, np.int64)),
        )

    with Cores(should_stop) as cores:
        cores.share(work, len(pairs), len(paths.moves) * _CELLS_PER_LETTER)
    return scores
