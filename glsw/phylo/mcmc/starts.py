"""The trees that chains start from."""

from math import isnan
from random import Random

from glsw.phylo.io.newick import Edges
from glsw.phylo.mcmc.moves import interchange
from glsw.phylo.mcmc.parsimony import Parsimony
from glsw.phylo.mcmc.tree import LONGEST_BRANCH, Tree

_SHORTEST = 1e-6
_TAXA_FOR_A_SWAP = 25
_MOST_TRIES = 20  # a few taxa have too few trees to go round


class Starts:
    def __init__(self, guide: Parsimony, given: Edges | None) -> None:
        self._guide, self._given = guide, given
        self._taken: set[frozenset[int]] = set()

    def draw(self, rng: Random) -> Tree:
        tree = self._distinct(rng) if self._given is None else Tree.of(self._given)
        known = [] if self._given is None else tree.lengths.copy()
        self._guide.set_lengths(tree)
        for node, length in enumerate(known):
            if node and not isnan(length):
                tree.lengths[node] = min(max(length, _SHORTEST), LONGEST_BRANCH)
        return tree

    def _distinct(self, rng: Random) -> Tree:
        """Runs that began at one tree would agree without having converged."""
        tree = self._guide.quick_tree(rng)
        for _ in range(_MOST_TRIES if tree.taxa > 3 else 0):
            for _ in range(1 + tree.taxa // _TAXA_FOR_A_SWAP):
                interchange(tree, rng, 0.0)
            tree.keep()
            if (splits := frozenset(tree.edges().splits)) not in self._taken:
                self._taken.add(splits)
                break
        return tree
