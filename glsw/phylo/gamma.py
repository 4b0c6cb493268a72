"""Yang's discrete gamma: the mean rate of each quarter of a gamma distribution with mean 1."""

from functools import lru_cache
from itertools import pairwise
from math import exp, lgamma, log

CATEGORIES = 4


@lru_cache(maxsize=256)
def gamma_rates(alpha: float) -> tuple[float, ...]:
    shares = [0.0]  # of the mean, below each boundary between categories
    for boundary in range(1, CATEGORIES):
        log_x = _log_quantile(alpha, boundary / CATEGORIES)
        shares.append(exp(_log_distribution(alpha + 1, log_x)[0]))
    return tuple(CATEGORIES * (high - low) for low, high in pairwise([*shares, 1.0]))


def _log_quantile(shape: float, probability: float) -> float:
    """Newton's method in logarithms, where the curve is concave and tiny shapes cannot underflow.

    It starts below the answer, and so never overshoots.
    """
    target = log(probability)
    log_x = (target + lgamma(shape + 1)) / shape
    while True:
        value, slope = _log_distribution(shape, log_x)
        log_x += (target - value) / slope
        if target - value < 1e-8:  # the step just taken has squared this error
            return log_x


def _log_distribution(shape: float, log_x: float) -> tuple[float, float]:
    """ln of the regularised lower incomplete gamma function, and its slope against ln x."""
    x = exp(log_x)
    series = term = 1.0
    divisor = shape
    while term > 1e-17:
        divisor += 1
        term *= x / divisor
        series += term
    return shape * log_x - x - lgamma(shape + 1) + log(series), shape / series
