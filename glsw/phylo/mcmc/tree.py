"""An unrooted binary tree that is edited in place, and can undo its edits."""

from dataclasses import dataclass, field
from random import Random
from typing import Any

from glsw.phylo.io.newick import Edges

ROOT = 0
SHORTEST_BRANCH, LONGEST_BRANCH = 1e-8, 100.0


@dataclass
class Tree:
    """Hangs from tip 0. Tips come first, and a node's length is that of the branch above it.

    The root's left child is the rest of the tree. Its right child is itself, at length 0, so that
    joining its own data to the rest is an update like any other.
    """

    parents: list[int]
    left: list[int]
    right: list[int]
    lengths: list[float]
    taxa: int = field(init=False)
    _journal: list[tuple[list[Any], Any, Any]] = field(init=False, default_factory=list)

    def __post_init__(self) -> None:
        self.taxa = len(self.parents) // 2 + 1

    @classmethod
    def of(cls, edges: Edges) -> "Tree":
        count = len(edges.parents)
        neighbours: list[list[tuple[int, float]]] = [[] for _ in range(count)]
        for node, (parent, length) in enumerate(zip(edges.parents, edges.lengths, strict=True)):
            if parent >= 0:
                neighbours[node].append((parent, length))
                neighbours[parent].append((node, length))
        tree = cls([-1] * count, [-1] * count, [-1] * count, [0.0] * count)
        reached = [ROOT]
        for node in reached:
            below = [each for each in neighbours[node] if each[0] != tree.parents[node]]
            for side, (child, length) in zip((tree.left, tree.right), below, strict=False):
                side[node], tree.parents[child], tree.lengths[child] = child, node, length
                reached.append(child)
        tree.right[ROOT] = ROOT
        return tree

    @classmethod
    def random(cls, taxa: int, length: float, rng: Random) -> "Tree":
        """Every topology is as likely as any other."""
        parents = [taxa] * taxa + [-1] * (taxa - 2)
        branches = [0, 1, 2]
        for tip in range(3, taxa):
            below, joint = branches[int(rng.random() * len(branches))], taxa + tip - 2
            parents[joint], parents[below], parents[tip] = parents[below], joint, joint
            branches += tip, joint
        return cls.of(Edges(parents, [length] * len(parents)))

    def edges(self) -> Edges:
        parents, lengths, top = self.parents.copy(), self.lengths.copy(), self.left[ROOT]
        parents[ROOT], parents[top] = top, -1
        lengths[ROOT], lengths[top] = lengths[top], 0.0
        return Edges(parents, lengths)

    def sibling(self, node: int) -> int:
        parent = self.parents[node]
        return self.left[parent] + self.right[parent] - node

    def inner_nodes(self) -> list[int]:
        """Children before their parents, and where possible just before."""
        left, right, taxa = self.left, self.right, self.taxa
        order, waiting = [], [left[ROOT]]
        while waiting:
            node = waiting.pop()
            if node >= taxa:
                order.append(node)
                waiting += left[node], right[node]
        order.reverse()
        return order

    def lineage(self, node: int) -> list[int]:
        """An inner node and its ancestors, without the root."""
        parents, nodes = self.parents, []
        while node != ROOT:
            nodes.append(node)
            node = parents[node]
        return nodes

    def set_length(self, node: int, length: float) -> None:
        self._journal.append((self.lengths, node, self.lengths[node]))
        self.lengths[node] = length

    def set_lengths(self, lengths: list[float]) -> None:
        self._journal.append((self.lengths, slice(None), self.lengths.copy()))
        self.lengths[:] = lengths

    def replace_child(self, parent: int, old: int, new: int) -> None:
        side = self.left if self.left[parent] == old else self.right
        self._journal += (side, parent, old), (self.parents, new, self.parents[new])
        side[parent] = new
        self.parents[new] = parent

    def keep(self) -> None:
        self._journal.clear()

    def undo(self) -> None:
        journal = self._journal
        while journal:
            values, index, old = journal.pop()
            values[index] = old
