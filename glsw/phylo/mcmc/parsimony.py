"""What parsimony says of an alignment: the cost of each way to rejoin a tree, and a quick tree."""

from random import Random

import numpy as np
from numpy.typing import NDArray

from glsw.host.simd import native
from glsw.phylo.likelihood import ANY_STATE
from glsw.phylo.mcmc.tree import ROOT, Tree

ALL = -1

Integers = NDArray[np.int64]


class Parsimony:
    def __init__(self, states: NDArray[np.uint8]) -> None:
        self.taxa, self._sites = states.shape
        varied = states[:, np.bitwise_and.reduce(states, axis=0) == 0]
        self._words = words = varied.shape[1] // 64 + 1
        padding = (0, 64 * words - varied.shape[1])
        varied = np.pad(varied, ((0, 0), padding), constant_values=ANY_STATE)
        self._sets = np.zeros((2 * self.taxa - 2, 3, 4, words), np.int64)
        for base in range(4):
            bits = np.ascontiguousarray(np.packbits(varied & (1 << base), axis=1))
            self._sets[: self.taxa, 0, base] = bits.view(np.int64)
        self._lists = np.zeros((2, 2 * self.taxa), np.int64)
        self._costs = np.empty(self.taxa**2, np.int64)

    def costs(
        self, tree: Tree, lower: int, row: int = ALL, column: int = ALL
    ) -> tuple[list[int], list[int], Integers]:
        """Branches of the tree, branches of the loose subtree `lower`, and each pair's steps.

        A branch is named by the node below it. `lower` names the place where the subtree was cut.
        """
        native.call(
            "fitch:joining_costs",
            lambda: False,
            *(self._sets, self._words, self.taxa, np.array([tree.left, tree.right], np.int64)),
            *(tree.left[ROOT], lower, row, column, self._lists, self._costs),
        )
        rows, columns = (each[1 : 1 + each[0]].tolist() for each in self._lists)
        return rows, columns, self._costs[: len(rows) * (1 if lower < 0 else len(columns))]

    def quick_tree(self, rng: Random) -> Tree:
        """Adds the taxa in a random order, each where it costs least."""
        taxa, count = self.taxa, 2 * self.taxa - 2
        first, *others = sorted(range(1, taxa), key=lambda _: rng.random())
        tree = Tree([-1] * count, [-1] * count, [-1] * count, [0.0] * count)
        tree.left[ROOT], tree.right[ROOT], tree.parents[first] = first, ROOT, ROOT
        for joint, tip in enumerate(others, taxa):
            branches, _, costs = self.costs(tree, tip)
            best = np.flatnonzero(costs == costs.min())
            target = branches[best[int(rng.random() * len(best))]]
            tree.replace_child(tree.parents[target], target, joint)
            tree.left[joint], tree.right[joint] = target, tip
            tree.parents[target] = tree.parents[tip] = joint
        tree.keep()
        return tree

    def set_lengths(self, tree: Tree) -> None:
        """Each branch's from the changes that must lie on it."""
        branches, _, steps = self.costs(tree, -1)
        for node, count in zip(branches, steps.tolist(), strict=True):
            tree.lengths[node] = (count + 0.5) / self._sites
