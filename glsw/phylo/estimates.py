"""What the samples say of one quantity, by the formulas of MrBayes's sump."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
_MOST_LAGS = 2000


@dataclass(frozen=True)
class Estimate:
    """A diagnostic that cannot be had, as for a constant or a single run, is NaN."""

    mean: float
    standard_deviation: float
    median: float
    hpd: tuple[float, float]  # the shortest interval that holds 95% of the samples
    ess_by_run: tuple[float, ...]
    psrf: float

    @property
    def ess(self) -> float:
        """The effective sample size of all runs together."""
        return sum(self.ess_by_run)


def estimate(runs: Sequence[Values]) -> Estimate:
    pooled = np.concatenate(runs)
    with np.errstate(invalid="ignore"):  # a log-likelihood may be minus infinity
        return Estimate(
            mean=float(pooled.mean()),
            standard_deviation=math.sqrt(_variance(pooled)),
            median=median(pooled),
            hpd=shortest_interval(pooled),
            ess_by_run=tuple(map(effective_size, runs)),
            psrf=scale_reduction(runs),
        )


def median(values: Values) -> float:
    """Of two middle values, the upper."""
    return float(np.sort(values)[len(values) // 2])


def shortest_interval(values: Values) -> tuple[float, float]:
    ordered = np.sort(values)
    held = int(0.95 * len(ordered) + 0.5)
    lows, highs = ordered[: len(ordered) - held + 1], ordered[held - 1 :]
    best = np.argmin(highs - lows)
    return float(lows[best]), float(highs[best])


def effective_size(values: Values) -> float:
    """Autocovariances are summed in pairs of lags, until a pair is no longer positive."""
    count = len(values)
    if count < 4 or not _variance(values) > 0:
        return math.nan
    lags = min(count - 1, _MOST_LAGS)
    power = np.abs(np.fft.rfft(values - values.mean(), 2 * count)) ** 2
    covariances = np.fft.irfft(power)[:lags] / (count - np.arange(lags))
    pairs = covariances[1:-1:2] + covariances[2::2]
    positive = pairs[np.logical_and.accumulate(pairs > 0)]
    return float(count * covariances[0] / (covariances[0] + 2 * positive.sum()))


def scale_reduction(runs: Sequence[Values]) -> float:
    """Gelman and Rubin's potential scale reduction factor, which nears 1 as runs agree."""
    sizes = np.array([len(run) for run in runs])
    if len(runs) < 2 or sizes.min() < 2:
        return math.nan
    # sump carries each run's sum of squares over into the next. So does this, to print the same.
    squares = np.cumsum([_variance(run) * (len(run) - 1) for run in runs])
    within = np.mean(squares / (sizes - 1))
    if not within > 0:
        return math.nan
    between = _variance(np.array([run.mean() for run in runs]))
    return math.sqrt(1 - 1 / sizes.mean() + (1 + 1 / len(runs)) * between / within)


def _variance(values: Values) -> float:
    # Rounding in the mean would give a constant a tiny variance, and so an ESS.
    return 0.0 if values.min() == values.max() else float(values.var(ddof=1))
