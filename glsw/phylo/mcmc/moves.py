"""The proposals that a chain makes, to its model and to its tree, and how often it makes each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import exp, inf, lgamma, log
from random import Random
from typing import Any

from glsw.phylo.likelihood.models import LEAST_SHARE, Model
from glsw.phylo.mcmc.tree import LONGEST_BRANCH, ROOT, SHORTEST_BRANCH, Tree

_WIDEST = 12.0
_NARROWEST = 1e-5
_TUNING_BATCH = 20

# What a move on a tree returns: the logarithm of its Hastings ratio, and the inner nodes that are
# now out of date, children first. A ratio of -inf means that there is no proposal.
Change = tuple[float, list[int]]

_NOTHING: Change = (-inf, [])
_JOSTLE = 0.4  # the width, in logarithms, of changes to the branches beside a new topology


@dataclass(frozen=True)
class Move:
    """Changes either the tree or one parameter. A larger width is always a bolder step."""

    name: str
    weight: float
    width: float = 0.0  # to start with; 0 for a move that has none to tune
    on_tree: Callable[[Tree, Random, float], Change] | None = None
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
        Move("branch", 36, 1.5, scale_branch),
        Move("slide", 14, 0.5, slide_node),
        Move("tree length", 3, 0.5, scale_tree),
    ]
    if taxa > 3:
        moves += [
            Move("NNI", 10, on_tree=interchange),
            Move("SPR", 18, on_tree=regraft),
            Move("root SPR", 8, on_tree=regraft_root),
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


def scale_branch(tree: Tree, rng: Random, width: float) -> Change:
    node = 1 + int(rng.random() * (2 * tree.taxa - 3))
    return _scale_length(tree, node, rng, width), tree.lineage(tree.parents[node])


def slide_node(tree: Tree, rng: Random, width: float) -> Change:
    """Move length between two branches that meet. The data often know their sum best."""
    node = tree.taxa + int(rng.random() * (tree.taxa - 2))
    around, choice = (node, tree.left[node], tree.right[node]), int(rng.random() * 3)
    first, second = around[choice], around[choice - 1]
    total = tree.lengths[first] + tree.lengths[second]
    share = abs((tree.lengths[first] / total + width * (rng.random() - 0.5) + 1) % 2 - 1)
    one, other = total * share, total * (1 - share)
    if min(one, other) < SHORTEST_BRANCH or max(one, other) > LONGEST_BRANCH:
        return _NOTHING
    tree.set_length(first, one)
    tree.set_length(second, other)
    return 0.0, tree.lineage(node)


def scale_tree(tree: Tree, rng: Random, width: float) -> Change:
    step = width * (rng.random() - 0.5)
    factor = exp(step)
    lengths = [length * factor for length in tree.lengths]
    if min(lengths[1:]) < SHORTEST_BRANCH or max(lengths) > LONGEST_BRANCH:
        return _NOTHING
    tree.set_lengths(lengths)
    return step * (len(lengths) - 1), tree.inner_nodes()


def interchange(tree: Tree, rng: Random, _width: float) -> Change:
    """NNI: swap two subtrees across an inner branch."""
    node = tree.taxa + int(rng.random() * (tree.taxa - 3))
    node += node >= tree.left[ROOT]  # whose branch leads to a tip
    child = (tree.left if rng.random() < 0.5 else tree.right)[node]
    uncle = tree.sibling(node)
    tree.replace_child(tree.parents[node], uncle, child)
    tree.replace_child(node, child, uncle)
    return _scale_length(tree, node, rng, _JOSTLE), tree.lineage(node)


def regraft(tree: Tree, rng: Random, _width: float) -> Change:
    """SPR: cut off a subtree, and walk it along the rest of the tree.

    It takes the first branch of its way along, so the tree keeps its lengths. The walk starts in
    either direction that is open, and goes on with probability 1/2 until it meets a tip. A branch
    to a tip thus doubles the odds of both starting and stopping, so the way back is as likely.
    """
    parents, lengths, taxa = tree.parents, tree.lengths, tree.taxa
    node = 1 + int(rng.random() * (2 * taxa - 4))
    node += node >= tree.left[ROOT]
    joint, target = parents[node], tree.sibling(node)
    origin = parents[joint]
    if origin == ROOT and target < taxa:
        return _NOTHING
    upward = origin != ROOT and (target < taxa or rng.random() < 0.5)
    carried = lengths[joint if upward else target]
    if not upward:
        tree.set_length(target, lengths[joint])
    vacated = target
    tree.replace_child(origin, joint, target)

    target, upward = _walk(tree, target, upward, rng)
    tree.replace_child(parents[target], target, joint)
    tree.replace_child(joint, vacated, target)
    if upward:
        tree.set_length(joint, lengths[target])
    near = target if upward else joint
    tree.set_length(near, carried)

    ratio = _scale_length(tree, near, rng, _JOSTLE) + _scale_length(tree, node, rng, _JOSTLE)
    stale = tree.lineage(joint)
    return ratio, [each for each in tree.lineage(origin) if each not in stale] + stale


def regraft_root(tree: Tree, rng: Random, _width: float) -> Change:
    """The same SPR, where the part that is cut off holds the root and walks down into the rest."""
    parents, lengths, taxa = tree.parents, tree.lengths, tree.taxa
    joint = taxa + int(rng.random() * (taxa - 2))
    first, behind = tree.left[joint], tree.right[joint]
    if first < taxa or (behind >= taxa and rng.random() < 0.5):
        first, behind = behind, first
    if first < taxa:
        return _NOTHING
    target, _ = _walk(tree, first, False, rng)
    way = [target]
    while way[-1] != first:
        way.append(parents[way[-1]])

    # Every node on the way is turned over, and hangs from what was its child.
    carried, below, node = lengths[first], behind, way.pop()
    while way:
        following = way.pop()
        tree.replace_child(node, following, below)
        tree.set_length(node, lengths[following] if way else carried)
        below, node = node, following
    tree.replace_child(joint, first, below)
    tree.replace_child(joint, behind, target)
    ratio = _scale_length(tree, below, rng, _JOSTLE) + _scale_length(tree, joint, rng, _JOSTLE)
    return ratio, tree.lineage(first)


def _walk(tree: Tree, node: int, upward: bool, rng: Random) -> tuple[int, bool]:
    """From the branch above `node`, one step or more, never turning back."""
    while True:
        if not upward:
            node = (tree.left if rng.random() < 0.5 else tree.right)[node]
        elif rng.random() < 0.5:
            node = tree.parents[node]
        else:
            node, upward = tree.sibling(node), False
        at_tip = tree.parents[node] == ROOT if upward else node < tree.taxa
        if at_tip or rng.random() < 0.5:
            return node, upward


def _scale_length(tree: Tree, node: int, rng: Random, width: float) -> float:
    step = width * (rng.random() - 0.5)
    length = tree.lengths[node] * exp(step)
    tree.set_length(node, length)
    return step if SHORTEST_BRANCH <= length <= LONGEST_BRANCH else -inf
