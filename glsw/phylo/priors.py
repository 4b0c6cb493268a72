"""MrBayes's default priors, as logarithms of densities."""

from functools import cache
from math import inf, lgamma, log, log1p

from glsw.phylo.models import LEAST_ALPHA, LEAST_SHARE, MOST_ALPHA, Model

SHORTEST_BRANCH, LONGEST_BRANCH = 1e-8, 100.0

_TREE_LENGTH_RATE = 0.1


def tree_prior(lengths: list[float]) -> float:
    """A uniform topology, an exponential total length, and flat Dirichlet shares of that."""
    total, branches = sum(lengths), len(lengths) - 1
    return _tree_constant(branches) - _TREE_LENGTH_RATE * total - (branches - 1) * log(total)


@cache
def _tree_constant(branches: int) -> float:
    log_topologies = sum(map(log, range(1, branches, 2)))
    return log(_TREE_LENGTH_RATE) + lgamma(branches) - log_topologies


def model_prior(model: Model, free: tuple[str, ...]) -> float:
    total = 0.0
    for name in free:
        value = getattr(model, name)
        if name == "alpha":  # exponential, with mean 1
            total += -value if LEAST_ALPHA <= value <= MOST_ALPHA else -inf
        elif name == "kappa":  # kappa / (1 + kappa) is uniform
            total += -2 * log1p(value) if LEAST_SHARE <= value <= 1 / LEAST_SHARE else -inf
        elif name == "pinv":
            total += 0.0 if LEAST_SHARE <= value <= 1 - LEAST_SHARE else -inf
        else:  # flat Dirichlet
            total += lgamma(len(value)) if min(value) >= LEAST_SHARE else -inf
    return total
