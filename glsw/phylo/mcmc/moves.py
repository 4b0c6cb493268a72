"""The proposals that a chain makes, to its model and to its tree, and how often it makes each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import exp, inf, lgamma, log
from random import Random
from typing import Any

import numpy as np

from glsw.phylo.likelihood.models import LEAST_SHARE, Floats, Values
from glsw.phylo.mcmc.parsimony import ALL, Parsimony
from glsw.phylo.mcmc.tree import LONGEST_BRANCH, ROOT, SHORTEST_BRANCH, Tree
from glsw.phylo.scheme import Models, Parameter, Scheme

_WIDEST = 12.0
_NARROWEST = 1e-5
_TUNING_BATCH = 20

# What a move on a tree returns: the logarithm of its Hastings ratio, and the inner nodes that are
# now out of date, children first. A ratio of -inf means that there is no proposal.
Change = tuple[float, list[int]]

_NOTHING: Change = (-inf, [])
_JOSTLE = 0.4  # the width, in logarithms, of changes to the branches beside a new topology
# A step of parsimony makes a guided proposal e to the power of one of these less likely.
_WARPS = (0.3, 1.0)


@dataclass(frozen=True)
class Move:
    """Changes either the tree or one parameter. A larger width is always a bolder step."""

    name: str
    weight: float
    width: float = 0.0  # to start with; 0 for a move that has none to tune
    on_tree: Callable[[Tree, Random, float], Change] | None = None
    on_models: Callable[[Models, Random, float], tuple[float, Models]] | None = None
    aim: float = 0.35  # the share of proposals to accept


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


def moves_for(taxa: int, scheme: Scheme, guide: Parsimony) -> list[Move]:
    """A change to the model recomputes every node, so those are kept to about one in ten."""
    moves = [
        Move("branch", 36, 1.5, scale_branch),
        Move("slide", 14, 0.5, slide_node),
        Move("tree length", 3, 0.5, scale_tree),
    ]
    if taxa > 3:
        moves += [
            Move("NNI", 10, on_tree=interchange),
            Move("SPR", 14, on_tree=regraft),
            Move("root SPR", 6, on_tree=regraft_root),
        ]
    count = len(scheme.starts)
    for parameter in scheme.parameters:
        # Many partitions must leave some of the generations to the tree.
        moves += _parameter_moves(parameter, (len(parameter.parts) / count) ** 0.5)
    for part in range(len(scheme.site_shares)):
        change = partial(_change_speed, scheme.site_shares, part)
        moves.append(Move(f"m{{{part + 1}}}", 3 / count, 0.5, on_models=change))
    if taxa > 3:  # last, because checkpoints of version 1 hold the tunings of the moves above
        moves += [
            Move("parsimony SPR", 8, on_tree=partial(reconnect, guide, False)),
            Move("parsimony TBR", 4, on_tree=partial(reconnect, guide, True)),
        ]
    return moves


def _parameter_moves(parameter: Parameter, weight: float) -> list[Move]:
    name, on = parameter.name + parameter.label, partial(partial, _change_value, parameter)
    if not (size := {"rates": 6, "frequencies": 4}.get(parameter.name)):
        step = _scale_odds if parameter.name == "pinv" else _scale
        return [Move(name, 2 * weight, 0.7, on_models=on(step))]
    return [Move(name, 1.5 * weight, 0.1, on_models=on(_redraw_shares), aim=0.25)] + [
        Move(f"{name} {index}", 0.6 * weight, 0.7, on_models=on(partial(_scale_share, index)))
        for index in range(size)
    ]


def _change_value(
    parameter: Parameter,
    step: Callable[[Any, Random, float], tuple[float, Any]],
    models: Models,
    rng: Random,
    width: float,
) -> tuple[float, Models]:
    ratio, value = step(getattr(models[parameter.parts[0]], parameter.name), rng, width)
    changed = list(models)
    for part in parameter.parts:
        changed[part] = replace(models[part], **{parameter.name: value})
    return ratio, tuple(changed)


def _change_speed(
    site_shares: Values, part: int, models: Models, rng: Random, width: float
) -> tuple[float, Models]:
    """The partitions' shares of all substitutions add up to 1, and are what the prior is on."""
    shares = tuple(site_shares[model.part] * model.speed for model in models)
    ratio, shares = _scale_share(part, shares, rng, width)
    return ratio, tuple(replace(m, speed=shares[m.part] / site_shares[m.part]) for m in models)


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
    parents, taxa = tree.parents, tree.taxa
    node = 1 + int(rng.random() * (2 * taxa - 4))
    node += node >= tree.left[ROOT]
    joint, target = parents[node], tree.sibling(node)
    origin = parents[joint]
    if origin == ROOT and target < taxa:
        return _NOTHING
    upward = origin != ROOT and (target < taxa or rng.random() < 0.5)
    target, arrives_upward = _walk_without(tree, node, upward, rng)
    near = _move_joint(tree, node, target, upward, arrives_upward)
    ratio = _scale_length(tree, near, rng, _JOSTLE) + _scale_length(tree, node, rng, _JOSTLE)
    return ratio, _lineages(tree, origin, joint)


def _walk_without(tree: Tree, node: int, upward: bool, rng: Random) -> tuple[int, bool]:
    joint, sibling = tree.parents[node], tree.sibling(node)
    tree.replace_child(tree.parents[joint], joint, sibling)
    return _walk(tree, sibling, upward, rng)


def _move_joint(tree: Tree, node: int, target: int, leaves_up: bool, arrives_up: bool) -> int:
    """Put the parent of `node`, which has been taken out, above `target`.

    It carries the first branch of its way along. Returns the node that is now below that branch.
    """
    joint, vacated, lengths = tree.parents[node], tree.sibling(node), tree.lengths
    carried = lengths[joint if leaves_up else vacated]
    if not leaves_up:
        tree.set_length(vacated, lengths[joint])
    tree.replace_child(tree.parents[target], target, joint)
    tree.replace_child(joint, vacated, target)
    if arrives_up:
        tree.set_length(joint, lengths[target])
    near = target if arrives_up else joint
    tree.set_length(near, carried)
    return near


def _lineages(tree: Tree, *nodes: int) -> list[int]:
    """Some inner nodes and all their ancestors, children first."""
    stale: list[int] = []
    for node in nodes:
        seen = set(stale)
        stale = [each for each in tree.lineage(node) if each not in seen] + stale
    return stale


def regraft_root(tree: Tree, rng: Random, _width: float) -> Change:
    """The same SPR, where the part that is cut off holds the root and walks down into the rest."""
    taxa = tree.taxa
    joint = taxa + int(rng.random() * (taxa - 2))
    first, behind = tree.left[joint], tree.right[joint]
    if first < taxa or (behind >= taxa and rng.random() < 0.5):
        first, behind = behind, first
    if first < taxa:
        return _NOTHING
    target, _ = _walk(tree, first, False, rng)
    below, first = _reroot(tree, joint, target)
    ratio = _scale_length(tree, below, rng, _JOSTLE) + _scale_length(tree, joint, rng, _JOSTLE)
    return ratio, tree.lineage(first)


def _reroot(tree: Tree, joint: int, target: int) -> tuple[int, int]:
    """Move the top of a subtree down to the branch above `target`, carrying a branch along.

    Returns the node below that branch, and the lowest node that is out of date.
    """
    parents, lengths, way = tree.parents, tree.lengths, [target]
    while parents[way[-1]] != joint:
        way.append(parents[way[-1]])
    first, behind = way[-1], tree.sibling(way[-1])

    # Every node on the way is turned over, and hangs from what was its child.
    carried, below, node = lengths[first], behind, way.pop()
    while way:
        following = way.pop()
        tree.replace_child(node, following, below)
        tree.set_length(node, lengths[following] if way else carried)
        below, node = node, following
    tree.replace_child(joint, first, below)
    tree.replace_child(joint, behind, target)
    return below, first


def reconnect(guide: Parsimony, both_ends: bool, tree: Tree, rng: Random, _width: float) -> Change:
    """Cut a branch, and move one of its ends (SPR) or both (TBR) to where parsimony likes them.

    The two parts are the same on the way back, and so are the costs of all ways to join them. The
    Hastings ratio is that of the two draws, each of which leaves out the place that it starts from.
    """
    parents = tree.parents
    node = 1 + int(rng.random() * (2 * tree.taxa - 3))
    joint = parents[node]
    if both_ends:
        moves_upper = moves_lower = True
    else:
        moves_upper = node < tree.taxa or rng.random() < 0.5
        moves_lower = not moves_upper
    warp = _WARPS[int(rng.random() * len(_WARPS))]
    if joint == ROOT:  # the upper part is one tip, so only the other end can move
        return _reconnect_root(guide, tree, warp, rng)
    origin, vacated = parents[joint], tree.sibling(node)
    tree.replace_child(origin, joint, vacated)
    rows, columns, costs = guide.costs(
        tree, node, ALL if moves_upper else vacated, ALL if moves_lower else node
    )
    if len(costs) == 1:
        return _NOTHING
    drawn, ratio = _draw_other(-warp * costs.astype(float), rows.index(vacated) * len(columns), rng)
    target, inside = rows[drawn // len(columns)], columns[drawn % len(columns)]
    changed: list[int] = []
    if target == vacated:
        tree.replace_child(origin, vacated, joint)
        tree.replace_child(joint, vacated, vacated)
    else:
        leaves_up, arrives_up = vacated not in tree.lineage(target), target in tree.lineage(origin)
        near = _move_joint(tree, node, target, leaves_up, arrives_up)
        ratio += _scale_length(tree, near, rng, _JOSTLE)
        changed += joint, origin
    if inside != node:
        near, lowest = _reroot(tree, node, inside)
        ratio += _scale_length(tree, near, rng, _JOSTLE)
        changed.append(lowest)
    return ratio + _scale_length(tree, node, rng, _JOSTLE), _lineages(tree, *changed)


def _reconnect_root(guide: Parsimony, tree: Tree, warp: float, rng: Random) -> Change:
    top = tree.left[ROOT]
    tree.left[ROOT] = ROOT
    _, columns, costs = guide.costs(tree, top)
    tree.left[ROOT] = top
    drawn, ratio = _draw_other(-warp * costs.astype(float), 0, rng)
    near, lowest = _reroot(tree, top, columns[drawn])
    ratio += _scale_length(tree, near, rng, _JOSTLE) + _scale_length(tree, top, rng, _JOSTLE)
    return ratio, tree.lineage(lowest)


def _draw_other(log_weights: Floats, present: int, rng: Random) -> tuple[int, float]:
    """Any index but the present one, and the logarithm of the Hastings ratio."""
    old, log_weights[present] = float(log_weights[present]), -inf
    top = float(log_weights.max())
    sums = np.exp(log_weights - top).cumsum()
    drawn = int(sums.searchsorted(rng.random() * sums[-1], "right"))
    forward = float(log_weights[drawn]) - top - log(sums[-1])
    log_weights[present], log_weights[drawn] = old, -inf
    top = float(log_weights.max())
    return drawn, old - top - log(np.exp(log_weights - top).sum()) - forward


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
