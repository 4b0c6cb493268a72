"""What a chain samples beside the tree: each partition's model, what they share, and the priors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import inf, lgamma, log, log1p

from glsw.phylo.likelihood.models import (
    COLUMNS,
    LEAST_ALPHA,
    LEAST_SHARE,
    MOST_ALPHA,
    Model,
    ModelChoice,
    Values,
)
from glsw.phylo.options import BranchPrior

Models = tuple[Model, ...]  # one for each partition

_USUAL_BRANCHES = BranchPrior()


@dataclass(frozen=True)
class Parameter:
    name: str  # of a field of Model
    parts: tuple[int, ...]  # the partitions that share it
    label: str  # as MrBayes puts it after a column's name


@dataclass(frozen=True)
class Scheme:
    starts: Models
    parameters: tuple[Parameter, ...] = ()
    site_shares: Values = ()  # of the partitions, if their speeds are sampled
    branches: BranchPrior = _USUAL_BRANCHES

    @classmethod
    def of(cls, *choices: ModelChoice, linked: Collection[str] = ()) -> "Scheme":
        """`linked` names the parameters that all partitions which have them share."""
        parameters = []
        for name in COLUMNS:
            having = tuple(part for part, choice in enumerate(choices) if name in choice.free)
            for parts in [having] if having and name in linked else [(each,) for each in having]:
                numbers = ",".join(str(part + 1) for part in parts)
                label = "{all}" if len(parts) == len(choices) else f"{{{numbers}}}"
                parameters.append(Parameter(name, parts, label if len(choices) > 1 else ""))
        starts = tuple(replace(choice.start, part=part) for part, choice in enumerate(choices))
        return cls(starts, tuple(parameters))

    @property
    def columns(self) -> list[str]:
        columns = [name + each.label for each in self.parameters for name in COLUMNS[each.name]]
        return columns + [f"m{{{part + 1}}}" for part in range(len(self.site_shares))]

    def row(self, models: Models) -> list[float]:
        values = [getattr(models[each.parts[0]], each.name) for each in self.parameters]
        row = [each for value in values for each in (value if type(value) is tuple else [value])]
        return row + [model.speed for model in models if self.site_shares]

    def model_prior(self, models: Models) -> float:
        """MrBayes's defaults, as the logarithm of a density."""
        total = sum(_prior(p.name, getattr(models[p.parts[0]], p.name)) for p in self.parameters)
        if self.site_shares:
            total += _flat([m.speed * s for m, s in zip(models, self.site_shares, strict=True)])
        return total

    def tree_prior(self, lengths: list[float], top: int) -> float:
        """A uniform topology, a gamma total length, and Dirichlet shares of that.

        The branch above `top` leads to a tip, as do those above the tips.
        """
        prior, taxa, total = self.branches, len(lengths) // 2 + 1, sum(lengths)
        constant, power = _tree_terms(prior, taxa)
        density = constant - prior.rate * total + power * log(total)
        if prior.outer != 1 or prior.inner != 1:
            outer = sum(map(log, lengths[1:taxa])) + log(lengths[top])
            inner = sum(map(log, lengths[taxa:])) - log(lengths[top])
            density += (prior.outer - 1) * outer + (prior.inner - 1) * inner
        return density


@cache
def _tree_terms(prior: BranchPrior, taxa: int) -> tuple[float, float]:
    """The density's constant, and the power of the total length in it."""
    weight = taxa * prior.outer + (taxa - 3) * prior.inner
    shape = weight if prior.shape is None else prior.shape
    dirichlet = lgamma(weight) - taxa * lgamma(prior.outer) - (taxa - 3) * lgamma(prior.inner)
    topologies = sum(map(log, range(1, 2 * taxa - 3, 2)))
    return shape * log(prior.rate) - lgamma(shape) + dirichlet - topologies, shape - weight


def _prior(name: str, value: float | Values) -> float:
    if isinstance(value, tuple):
        return _flat(value)
    if name == "alpha":  # exponential, with mean 1
        return -value if LEAST_ALPHA <= value <= MOST_ALPHA else -inf
    if name == "pinv":
        return 0.0 if LEAST_SHARE <= value <= 1 - LEAST_SHARE else -inf
    # For a kappa, its share of 1 + kappa is uniform.
    return -2 * log1p(value) if LEAST_SHARE <= value <= 1 / LEAST_SHARE else -inf


def _flat(shares: Sequence[float]) -> float:
    return lgamma(len(shares)) if min(shares) >= LEAST_SHARE else -inf
