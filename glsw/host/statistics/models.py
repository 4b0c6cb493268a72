"""Bit scores and E-values from raw scores, by blastp's formula and by blastn's."""

import bisect
import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# Below this, E-values underflow and no longer tell scores apart.
_SMALLEST_EVALUE = 1e-300
_CHUNK = 1 << 13  # keeps a formula's temporary arrays in the cache
_LENGTH_BANDS = 48
_SCORES_PER_ROUND = 12
_MOST_CELLS_PER_CELL = 10_000  # the formula gives very short sequences more room than they have
_NORMAL_STEPS_PER_UNIT = 128
_NORMAL_REACH = 37  # the density underflows soon after


@dataclass(frozen=True)
class SearchSpace:
    """The size of a whole database."""

    residues: int
    sequences: int
    shortest: int
    longest: int


@dataclass(frozen=True)
class Statistics(ABC):
    """How often a scoring scheme gives each score by chance."""

    lambda_: float
    k: float
    fitted: bool  # False if the constants are BLAST's

    def bit_scores(self, scores: ArrayLike) -> Floats:
        return (self.lambda_ * np.asarray(scores, np.float64) - math.log(self.k)) / math.log(2)

    @abstractmethod
    def evalues(
        self,
        scores: ArrayLike,
        query_lengths: ArrayLike,
        subject_lengths: ArrayLike,
        space: SearchSpace,
    ) -> Floats:
        """For each score, how many as high the whole database is expected to give by chance."""

    def lowest_score(self, evalue: float, query_length: int, space: SearchSpace) -> int:
        """A score of 1 or more, below which every subject's E-value is above `evalue`."""
        if evalue == math.inf or not space.residues:
            return 1
        return max(1, self._lowest_score(max(evalue, _SMALLEST_EVALUE), query_length, space))

    @abstractmethod
    def _lowest_score(self, evalue: float, query_length: int, space: SearchSpace) -> int: ...

    def _score_at(self, evalue: float, cells: float) -> float:
        """Solve evalue = K * cells * exp(-lambda * score)."""
        return (math.log(self.k * max(cells, 1)) - math.log(evalue)) / self.lambda_


@dataclass(frozen=True)
class LengthAdjustedStatistics(Statistics):
    """blastn's: every sequence is shortened by the length of a typical chance alignment."""

    alpha: float
    beta: float
    score_step: int  # scores count as the multiple of this at or below them

    def evalues(
        self,
        scores: ArrayLike,
        query_lengths: ArrayLike,
        subject_lengths: ArrayLike,
        space: SearchSpace,
    ) -> Floats:
        rounded = np.asarray(scores, np.int64) // self.score_step * self.score_step
        lengths, which = np.unique(query_lengths, return_inverse=True)
        log_cells = [math.log(self.k * self._cells(length, space)) for length in lengths.tolist()]
        return np.asarray(np.exp(np.take(log_cells, which) - self.lambda_ * rounded))

    def _lowest_score(self, evalue: float, query_length: int, space: SearchSpace) -> int:
        score = self._score_at(evalue, self._cells(query_length, space))
        rounding_margin = 1e-6
        return math.ceil(score / self.score_step - rounding_margin) * self.score_step

    def _cells(self, query_length: int, space: SearchSpace) -> int:
        """The effective search space."""

        def cells(cut: int) -> int:
            return max(query_length - cut, 0) * max(space.residues - space.sequences * cut, 0)

        def is_too_long(cut: int) -> bool:
            weight = self.k * cells(cut)
            if weight <= max(query_length, space.residues):
                return True
            return cut > self.alpha / self.lambda_ * math.log(weight) + self.beta

        return max(1, cells(bisect.bisect_left(range(1, query_length), True, key=is_too_long)))


@dataclass(frozen=True)
class FiniteSizeStatistics(Statistics):
    """blastp's: an alignment can start only where both sequences leave room for it.

    The lengths that it covers in the two are normal. Their mean, variance and covariance are each
    linear in its score, and are given as (slope, intercept).
    """

    mean: tuple[float, float]
    variance: tuple[float, float]
    covariance: tuple[float, float]

    @classmethod
    def of(
        cls,
        gapped: tuple[float, ...],
        ungapped: tuple[float, float],
        gap_first: float,
        fitted: bool,
    ) -> "FiniteSizeStatistics":
        """From (lambda, K, a, alpha, sigma) and the ungapped (a, alpha), as blastp prints them."""
        lambda_, k, a, alpha, sigma = gapped
        ungapped_a, ungapped_alpha = ungapped
        return cls(
            lambda_,
            k,
            fitted,
            mean=(a, 2 * gap_first * (ungapped_a - a)),
            variance=(alpha, 2 * gap_first * (ungapped_alpha - alpha)),
            covariance=(sigma, 2 * gap_first * (ungapped_alpha - sigma)),
        )

    def evalues(
        self,
        scores: ArrayLike,
        query_lengths: ArrayLike,
        subject_lengths: ArrayLike,
        space: SearchSpace,
    ) -> Floats:
        columns = np.broadcast_arrays(scores, query_lengths, np.maximum(subject_lengths, 1))
        shape, (scores, of_queries, lengths) = columns[0].shape, map(np.ravel, columns)
        evalues = np.empty(len(scores))
        for start in range(0, len(scores), _CHUNK):
            part = slice(start, start + _CHUNK)
            in_pair = self.pair_evalues(scores[part], of_queries[part], lengths[part])
            evalues[part] = in_pair * (space.residues / lengths[part])
        return evalues.reshape(shape)

    def pair_evalues(
        self, scores: ArrayLike, query_lengths: ArrayLike, subject_lengths: ArrayLike
    ) -> Floats:
        """E-values as if each subject were the whole database."""
        scores = np.asarray(scores, np.float64)
        covered = self.mean[0] * scores + self.mean[1]
        variance, covariance = (
            np.maximum(slope * scores + intercept, 2 * slope / self.lambda_)
            for slope, intercept in (self.variance, self.covariance)
        )
        spread = np.sqrt(variance)
        query_fits, query_room = _normal_integrals((np.asarray(query_lengths) - covered) / spread)
        subject_fits, subject_room = _normal_integrals(
            (np.asarray(subject_lengths) - covered) / spread
        )
        cells = variance * query_room * subject_room + covariance * query_fits * subject_fits
        return np.asarray(self.k * np.exp(-self.lambda_ * scores) * cells)

    def _lowest_score(self, evalue: float, query_length: int, space: SearchSpace) -> int:
        # A pair's E-value rises with the subject's length, and is then divided by that length.
        # So a band of lengths is bounded by its shortest for the one and its longest for the other.
        shortest, longest = _length_bands(space.shortest, space.longest)
        too_low = 0
        cells = query_length * space.residues * _MOST_CELLS_PER_CELL
        enough = math.ceil(self._score_at(evalue, cells))
        while enough - too_low > max(1, 0.1 / self.lambda_):
            step = math.ceil((enough - too_low) / _SCORES_PER_ROUND)
            scores = np.arange(too_low + step, enough, step)
            in_pair = self.pair_evalues(scores[:, None], query_length, shortest)
            passes = (in_pair * (space.residues / longest)).min(axis=1) <= evalue * (1 + 1e-9)
            too_low += step * int(passes.argmax() if passes.any() else len(scores))
            enough = min(enough, too_low + step)
        return too_low + 1


@functools.lru_cache(maxsize=16)
def _length_bands(shortest: int, longest: int) -> tuple[Floats, Floats]:
    """The first and the last length of each band."""
    edges = np.geomspace(max(shortest, 1), longest + 1, _LENGTH_BANDS + 1)
    edges = np.unique(np.round(edges))
    return edges[:-1], edges[1:] - 1


def _normal_integrals(z: Floats) -> tuple[Floats, Floats]:
    """P(Z < z) and the mean of max(z - Z, 0) for a standard normal Z, to five digits."""
    place = np.minimum(np.abs(z), _NORMAL_REACH) * _NORMAL_STEPS_PER_UNIT
    index = place.astype(np.intp)
    place -= index
    tail, excess = (np.exp(logs[index] + place * slopes[index]) for logs, slopes in _normal_logs())
    return np.where(z > 0, 1 - tail, tail), np.maximum(z, 0) + excess


@functools.cache
def _normal_logs() -> list[tuple[Floats, Floats]]:
    """Both integrals at -z, as logarithms with their steps, because NumPy has no erfc."""
    z = np.arange(_NORMAL_REACH * _NORMAL_STEPS_PER_UNIT + 2) / _NORMAL_STEPS_PER_UNIT
    tail = np.array([math.erfc(value) / 2 for value in z / math.sqrt(2)])
    excess = np.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * tail
    return [(logs, np.diff(logs)) for logs in (np.log(tail), np.log(excess))]
