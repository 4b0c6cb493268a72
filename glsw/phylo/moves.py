"""Which proposals a chain makes and how often, and those that change the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import exp, inf, lgamma, log
from random import Random
from typing import Any

from glsw.phylo import tree_moves
from glsw.phylo.models import LEAST_SHARE, Model
from glsw.phylo.tree import Tree

_WIDEST = 12.0
_NARROWEST = 1e-5
_TUNING_BATCH = 20


@dataclass(frozen=True)
class Move:
    """Changes either the tree or one parameter. A larger width is always a bolder step."""

    name: str
    weight: float
    width: float = 0.0  # to start with; 0 for a move that has none to tune
    on_tree: Callable[[Tree, Random, float], tree_moves.Change] | None = None
    parameter: str = ""
    on_value: Callable[[Any, Random, float], tuple[float, Any]] | None = None
    aim: float = 0.35  # the share of proposals to accept

    def changed_model(self, model: Model, rng: Random, width: float) -> tuple[float, Model]:
        assert self.on_value is not None
        ratio, value = self.on_value(getattr(model, self.parameter), rng, width)
        return ratio, replace(model, **{self.parameter: value})


@dataclass(slots=True)
class Tuning:
    """One move's record at one temperature."""

    width: float
    tried: int = 0
    accepted: int = 0
    accepted_in_batch: int = 0

    def note(self, accepted: bool, aim: float) -> None:
        self.tried += 1
        self.accepted_in_batch += accepted
        if self.tried % _TUNING_BATCH:
            return
        if self.width:
            # Corrections fade, or else the chain would not settle on its target distribution.
            gain = 3 * (_TUNING_BATCH / self.tried) ** 0.5
            factor = exp(gain * (self.accepted_in_batch / _TUNING_BATCH - aim))
            self.width = min(max(self.width * factor, _NARROWEST), _WIDEST)
        self.accepted += self.accepted_in_batch
        self.accepted_in_batch = 0


def moves_for(taxa: int, free: tuple[str, ...]) -> list[Move]:
    """A change to the model recomputes every node, so those are kept to about one in ten."""
    moves = [
        Move("branch", 36, 1.5, tree_moves.scale_branch),
        Move("slide", 14, 0.5, tree_moves.slide_node),
        Move("tree length", 3, 0.5, tree_moves.scale_tree),
    ]
    if taxa > 3:
        moves += [
            Move("NNI", 10, on_tree=tree_moves.interchange),
            Move("SPR", 18, on_tree=tree_moves.regraft),
            Move("root SPR", 8, on_tree=tree_moves.regraft_root),
        ]
    for name in free:
        if size := {"rates": 6, "frequencies": 4}.get(name):
            moves.append(Move(name, 1.5, 0.1, None, name, _redraw_shares, aim=0.25))
            moves += [
                Move(f"{name} {index}", 0.6, 0.7, None, name, partial(_scale_share, index))
                for index in range(size)
            ]
        else:
            moves.append(Move(name, 2, 0.7, None, name, _scale_odds if name == "pinv" else _scale))
    return moves


def _scale(value: float, rng: Random, width: float) -> tuple[float, float]:
    step = width * (rng.random() - 0.5)
    return step, value * exp(step)


def _scale_odds(value: float, rng: Random, width: float) -> tuple[float, float]:
    ratio, shares = _scale_share(0, (value, 1 - value), rng, width)
    return ratio, shares[0]


def _scale_share(
    index: int, shares: tuple[float, ...], rng: Random, width: float
) -> tuple[float, tuple[float, ...]]:
    """A symmetric step in log-ratios, whose Jacobian is the product of the shares."""
    step, scaled = width * (rng.random() - 0.5), list(shares)
    scaled[index] *= exp(step)
    total = sum(scaled)
    return step - len(shares) * log(total), tuple(each / total for each in scaled)


def _redraw_shares(
    shares: tuple[float, ...], rng: Random, width: float
) -> tuple[float, tuple[float, ...]]:
    """From a Dirichlet distribution whose mode is the present shares."""
    concentration = width**-2
    draws = [rng.gammavariate(1 + concentration * each, 1.0) for each in shares]
    total = sum(draws)
    drawn = tuple(each / total for each in draws)
    if min(drawn) < LEAST_SHARE:
        return -inf, shares
    ratio = 0.0
    for old, new in zip(shares, drawn, strict=True):
        ratio += concentration * (new * log(old) - old * log(new))
        ratio += lgamma(1 + concentration * old) - lgamma(1 + concentration * new)
    return ratio, drawn
