"""Fitch's parsimony, for every way of joining two trees.

A set says which bases a node may have at each site: a row of bits for each of A, C, G and T. A node
has three. BELOW is that of its subtree, ABOVE that of the rest, and BRANCH that of a root put on
its branch. Joining two branches costs a step at each site where their BRANCH sets share no base.
"""

from typing import Any

from glsw.host.simd.vectors import Pointer, bit_count, compiled, offset

_BELOW, _ABOVE, _BRANCH = range(3)


@compiled
def _set(sets: Pointer, words: int, node: int, kind: int) -> Pointer:
    return offset(sets, (3 * node + kind) * 4 * words)


@compiled
def _apart(one: Pointer, other: Pointer, words: int, at: int) -> Any:
    shared = 0
    for base in range(4):
        shared |= one[base * words + at] & other[base * words + at]
    return ~shared


@compiled
def _join(one: Pointer, other: Pointer, words: int, result: Pointer) -> None:
    for at in range(words):
        apart = _apart(one, other, words, at)
        for base in range(4):
            a, b = one[base * words + at], other[base * words + at]
            result[base * words + at] = (a & b) | (apart & (a | b))


@compiled
def _steps(one: Pointer, other: Pointer, words: int) -> int:
    steps = 0
    for at in range(words):
        steps += bit_count(_apart(one, other, words, at))
    return steps


@compiled
def _branches(
    sets: Pointer, words: int, taxa: int, children: Pointer, top: int, is_upper: int, nodes: Pointer
) -> int:
    """Fills the sets of a tree, lists its nodes from the top down, and returns their number."""
    nodes[0], count, done, right = top, 1, 0, offset(children, 2 * taxa - 2)
    while done < count:
        node = nodes[done]
        done += 1
        if node >= taxa:
            nodes[count], nodes[count + 1] = children[node], right[node]
            count += 2
    for at in range(count - 1, -1, -1):
        node = nodes[at]
        if node >= taxa:
            one, other = _set(sets, words, children[node], 0), _set(sets, words, right[node], 0)
            _join(one, other, words, _set(sets, words, node, _BELOW))
    # The upper tree hangs from tip 0. Above the lower there is nothing, which allows any base.
    above, root = _set(sets, words, top, _ABOVE), _set(sets, words, 0, _BELOW)
    for at in range(4 * words):
        above[at] = root[at] if is_upper else -1
    for at in range(count):
        node = nodes[at]
        above = _set(sets, words, node, _ABOVE)
        _join(above, _set(sets, words, node, _BELOW), words, _set(sets, words, node, _BRANCH))
        for side in range(2 if node >= taxa else 0):
            child = right[node] if side else children[node]
            sibling = _set(sets, words, children[node] + right[node] - child, _BELOW)
            _join(above, sibling, words, _set(sets, words, child, _ABOVE))
    return count


def joining_costs(
    sets: Pointer,  # [node, kind, base, word]; the tips' BELOW sets are given
    words: int,
    taxa: int,
    children: Pointer,  # [side, node]
    upper: int,  # the top of each tree. With no lower, each branch's own steps are the costs
    lower: int,
    only_row: int,  # if not -1, the one branch of that tree to try
    only_column: int,
    lists: Pointer,  # out: [tree, 2 x taxa], the number of its branches and the node below each
    costs: Pointer,  # out: [upper branch, lower branch]
) -> None:
    for tree in range(1 if lower < 0 else 2):
        nodes, only = offset(lists, 2 * taxa * tree + 1), only_column if tree else only_row
        count = _branches(sets, words, taxa, children, lower if tree else upper, 1 - tree, nodes)
        if only >= 0:
            nodes[0], count = only, 1
        elif tree and count > 1:  # the top stands for its children's branches, which are now one
            count -= 2
            for at in range(1, count):
                nodes[at] = nodes[at + 2]
        lists[2 * taxa * tree] = count
    columns = 1 if lower < 0 else lists[2 * taxa]
    for row in range(lists[0]):
        node = lists[1 + row]
        one = _set(sets, words, node, _BELOW if lower < 0 else _BRANCH)
        for column in range(columns):
            facing = node if lower < 0 else lists[2 * taxa + 1 + column]
            other = _set(sets, words, facing, _ABOVE if lower < 0 else _BRANCH)
            costs[row * columns + column] = _steps(one, other, words)
