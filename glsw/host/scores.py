"""A query's scores on their way from a kernel to its hits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.sequences import Indices


class Wanted(NamedTuple):
    """Which of a query's scores matter. A kernel may return more than these, never fewer."""

    floor: int = 1  # nothing lower
    best: int = 0  # only this many, with their ties; 0 for all


class Found(NamedTuple):
    """Some of a query's scores, and the pieces or subjects that they belong to."""

    indices: Indices
    scores: Indices

    @classmethod
    def among(cls, scores: NDArray[np.integer], wanted: Wanted) -> "Found":
        floor = wanted.floor
        if 0 < wanted.best < len(scores):
            floor = max(floor, int(np.partition(scores, -wanted.best)[-wanted.best]))
        indices = np.flatnonzero(scores >= floor)
        return cls(indices, scores[indices].astype(np.int64))

    def dense(self, count: int) -> Indices:
        """All `count` scores, with 0 for those that were not found."""
        scores = np.zeros(count, np.int64)
        scores[self.indices] = self.scores
        return scores

    @classmethod
    def best_of(cls, several: Sequence["Found"]) -> "Found":
        """Each index once, in ascending order, with its highest score."""
        indices = np.concatenate([found.indices for found in several])
        scores = np.concatenate([found.scores for found in several])
        if len(indices) == 0:
            return cls(indices, scores)
        order = np.argsort(indices, kind="stable")
        firsts = np.flatnonzero(np.diff(indices[order], prepend=-1))
        return cls(indices[order[firsts]], np.maximum.reduceat(scores[order], firsts))
