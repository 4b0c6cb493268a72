"""Proposals that edit a tree in place.

Each returns the logarithm of its Hastings ratio, and the inner nodes that are now out of date,
children first. A ratio of -inf means that there is no proposal.
"""

from math import exp, inf
from random import Random

from glsw.phylo.priors import LONGEST_BRANCH, SHORTEST_BRANCH
from glsw.phylo.tree import ROOT, Tree

Change = tuple[float, list[int]]

_NOTHING: Change = (-inf, [])
_JOSTLE = 0.4  # the width, in logarithms, of changes to the branches beside a new topology


def scale_branch(tree: Tree, rng: Random, width: float) -> Change:
    node = 1 + int(rng.random() * (2 * tree.taxa - 3))
    return _scale(tree, node, rng, width), tree.lineage(tree.parents[node])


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
    return _scale(tree, node, rng, _JOSTLE), tree.lineage(node)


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

    ratio = _scale(tree, near, rng, _JOSTLE) + _scale(tree, node, rng, _JOSTLE)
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
    ratio = _scale(tree, below, rng, _JOSTLE) + _scale(tree, joint, rng, _JOSTLE)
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


def _scale(tree: Tree, node: int, rng: Random, width: float) -> float:
    step = width * (rng.random() - 0.5)
    length = tree.lengths[node] * exp(step)
    tree.set_length(node, length)
    return step if SHORTEST_BRANCH <= length <= LONGEST_BRANCH else -inf
