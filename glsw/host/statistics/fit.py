"""Statistics for any scoring scheme, fitted to the scores of random sequences.

Only lambda and K are fitted. The constants for the length of a chance alignment are exact without
gaps, and are scaled from there by how far gaps have lowered lambda.
"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from glsw.host.alphabets import Alphabet
from glsw.host.scoring import Scoring
from glsw.host.sequences import Bytes, SequenceSet
from glsw.host.statistics.models import FiniteSizeStatistics, Floats, Statistics

Scores = NDArray[np.int64]
Engine = Callable[[list[Bytes], SequenceSet], Scores]

# Robinson and Robinson's amino acid frequencies, which BLAST uses, in the order of the codes.
AMINO_ACID_COUNTS = (
    *(7805, 5129, 4487, 5364, 1925, 4264, 6295, 7377, 2199, 5142),
    *(9019, 5744, 2243, 3856, 5203, 7120, 5841, 1330, 3216, 6441),
)

# (length, queries, subjects): many short pairs to fit on, and a few long ones to check the fit.
_SHORT_PAIRS = (250, 32, 128)
_LONG_PAIRS = (1200, 2, 16)

# Across BLAST's tables, a / ungapped a is near (ungapped lambda / lambda) to the first of these
# powers, and alpha / ungapped alpha is near (a / ungapped a) to the second.
_LENGTH_POWER = 4.5
_VARIANCE_POWER = 2.5
# A gap that costs more nats than this is too rare for its cost to change alignment lengths.
_DEAREST_GAP = 5.0
# Gaps that extend for free can join any two alignments, unless opening costs this many nats.
_PROHIBITIVE_GAP = 20.0
# BLAST supports no scheme whose lambda is below 0.64 of the ungapped one.
_LOWEST_LAMBDA_SHARE = 0.5
# In nats. Long pairs that beat the fit by more have scores that grow faster than log(length).
_LARGEST_EXCESS = 1.0


def fit_statistics(scoring: Scoring, score: Engine) -> Statistics | None:
    """None where local statistics do not apply: chance scores grow linearly, or are all 0.

    `score(queries, subjects)` takes queries as codes, and returns a [query, subject] table.
    """
    ungapped = _Ungapped.of(scoring)
    if ungapped is None:
        return None
    if not scoring.gap_extend and ungapped.lambda_ * scoring.gap_open < _PROHIBITIVE_GAP:
        return None
    short_scores = _chance_scores(scoring.alphabet, score, *_SHORT_PAIRS)
    statistics = _likeliest(ungapped, scoring.gap_first, short_scores, _SHORT_PAIRS[0])
    if statistics is None:
        return None
    long_scores = _chance_scores(scoring.alphabet, score, *_LONG_PAIRS)
    if _excess(statistics, long_scores, _LONG_PAIRS[0]) > _LARGEST_EXCESS:
        return None
    return statistics


@dataclass(frozen=True)
class _Ungapped:
    """Karlin and Altschul's constants for alignments without gaps."""

    lambda_: float
    a: float  # an alignment's mean length, for each unit of its score
    alpha: float  # the variance of its length, likewise

    @classmethod
    def of(cls, scoring: Scoring) -> "_Ungapped | None":
        background = _background(scoring.alphabet)
        scores = scoring.table[: len(background), : len(background)].ravel().astype(np.float64)
        chances = np.outer(background, background).ravel()
        if scores.max() <= 0 or chances @ scores > -1e-9:
            return None
        low, high = 0.0, -math.log(chances.min()) / scores.max()
        for _ in range(60):
            lambda_ = (low + high) / 2
            aligned = chances * np.exp(lambda_ * scores)
            low, high = (lambda_, high) if aligned.sum() < 1 else (low, lambda_)
        mean = float(aligned @ scores)
        # Where mismatches are all but forbidden the variance vanishes, and it is a divisor.
        variance = max(float(aligned @ (scores - mean) ** 2), 0.01 * mean**2)
        return cls(float(lambda_), 1 / mean, variance / mean**3)

    def with_gaps(self, lambda_share: float, gap_first: int) -> FiniteSizeStatistics:
        """The statistics, with K = 1, if gaps lower lambda to this share."""
        stretch = lambda_share**-_LENGTH_POWER
        alpha = self.alpha * stretch**_VARIANCE_POWER
        return FiniteSizeStatistics.of(
            (self.lambda_ * lambda_share, 1.0, self.a * stretch, alpha, alpha),
            (self.a, self.alpha),
            min(gap_first, _DEAREST_GAP / self.lambda_),
            fitted=True,
        )


def _background(alphabet: Alphabet) -> Floats:
    counts = np.array(AMINO_ACID_COUNTS if alphabet.name == "protein" else (1, 1, 1, 1))
    return np.asarray(counts / counts.sum(), np.float64)


def _chance_scores(
    alphabet: Alphabet, score: Engine, length: int, query_count: int, subject_count: int
) -> Scores:
    queries = _random_codes(alphabet, query_count, length, "queries")
    spelling = np.frombuffer(alphabet.letters.encode(), np.uint8)
    subjects = spelling[_random_codes(alphabet, subject_count, length, "subjects")]
    records = (("random", subject.tobytes().decode()) for subject in subjects)
    return score(list(queries), SequenceSet.of(records, "random sequences")).ravel()


def _random_codes(alphabet: Alphabet, count: int, length: int, seed: str) -> Bytes:
    """Rows cut from a shuffle of the background. Unlike NumPy's generators, a hash is fixed."""
    size = count * length
    keys = np.frombuffer(hashlib.shake_128(f"{seed} {length}".encode()).digest(8 * size), "<u8")
    quantiles = (np.argsort(keys, kind="stable") + 0.5) / size
    codes = np.searchsorted(np.cumsum(_background(alphabet)), quantiles)
    return codes.astype(np.uint8).reshape(count, length)


def _likeliest(
    ungapped: _Ungapped, gap_first: int, scores: Scores, length: int
) -> FiniteSizeStatistics | None:
    """Maximum likelihood over a grid of lambdas; None if the best lies at its lower end."""
    values, counts = np.unique(scores, return_counts=True)
    if len(values) < 2:
        return None
    step = np.gcd.reduce(np.diff(values))

    def fit(share: float) -> tuple[float, FiniteSizeStatistics]:
        # P(score < s) = exp(-K * rate(s)), so a value's chance is a difference of two such terms.
        model = ungapped.with_gaps(share, gap_first)
        rate, next_rate = model.pair_evalues([values, values + step], length, length)
        drop = np.maximum(rate - next_rate, 1e-100)
        k = len(scores) / (counts @ (next_rate + drop / 2))
        for _ in range(10):
            share_of_drop = 1 / (k * drop + 1e-9) - 1 / np.expm1(np.minimum(k * drop, 500) + 1e-9)
            k = len(scores) / (counts @ (next_rate + drop * share_of_drop))
        likelihood = counts @ (np.log(-np.expm1(-k * drop)) - k * next_rate)
        return likelihood, replace(model, k=float(f"{k:.4g}"))

    fits = [fit(share) for share in np.linspace(_LOWEST_LAMBDA_SHARE, 1, 201).tolist()]
    best = int(np.argmax([likelihood for likelihood, _ in fits]))
    return fits[best][1] if best else None


def _excess(statistics: FiniteSizeStatistics, scores: Scores, length: int) -> float:
    """How far scores lie above what the statistics expect, in nats."""
    rates = np.maximum(statistics.pair_evalues(scores, length, length), 1e-300)
    # Rates at chance scores are exponential, and the mean of their logarithm is -gamma.
    return float(-np.log(rates).mean() - np.euler_gamma)
