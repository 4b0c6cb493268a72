from random import Random

import numpy as np
import pytest
from phylo_cases import random_edges, simulate

from glsw.phylo.likelihood import NumpyLikelihood, Patterns
from glsw.phylo.likelihood.models import Model
from glsw.phylo.mcmc import Chain, whole_request
from glsw.phylo.mcmc.moves import moves_for, reconnect
from glsw.phylo.mcmc.parsimony import Parsimony
from glsw.phylo.mcmc.starts import Starts
from glsw.phylo.mcmc.tree import Tree
from glsw.phylo.scheme import Scheme

TRUTH = random_edges(11, 4, (0.05, 0.1))
STATES = simulate(TRUTH, 300, 1, vague=0.05)


def sankoff(tree):
    """The fewest changes, by dynamic programming over bases and not by Fitch's sets."""

    def from_above(node):
        if node < tree.taxa:
            own = 1000 * (1 - (STATES[node] >> np.arange(4)[:, None] & 1))
        else:
            own = from_above(tree.left[node]) + from_above(tree.right[node])
        return np.minimum(own, own.min(axis=0) + 1)

    return int((from_above(0) + from_above(tree.left[0])).min(axis=0).sum())


def test_a_guided_move_prefers_fewer_changes():
    guide, rng, tree = Parsimony(STATES), Random(1), Tree.random(11, 0.1, Random(2))
    for _ in range(150):
        before = sankoff(tree)
        ratio, _ = reconnect(guide, True, tree, rng, 0.0)
        (tree.keep if ratio > -np.inf and sankoff(tree) <= before else tree.undo)()
    assert sankoff(tree) <= sankoff(Tree.of(TRUTH))


@pytest.mark.parametrize("name", ["parsimony SPR", "parsimony TBR"])
def test_a_guided_move_recomputes_all_that_it_changed(name):
    (move,) = [
        each for each in moves_for(11, Scheme((Model(),)), Parsimony(STATES)) if each.name == name
    ]
    likelihood, rng = NumpyLikelihood(Patterns.of(STATES[:, :30]), 1, 2), Random(1)
    chain = Chain(0, Tree.random(11, 0.1, rng), Scheme((Model(),)))
    chain.begin(likelihood.evaluate(chain.whole_requests()))
    for _ in range(200):
        if request := chain.propose(move, rng, 0.0):
            chain.decide(likelihood.evaluate(request), 1.0, rng.choice((-np.inf, np.inf)))
        fresh = whole_request(Tree.of(chain.tree.edges()), Model(), 1)
        assert chain.log_likelihood == pytest.approx(likelihood.evaluate([fresh])[0], abs=1e-8)


def test_starting_trees_are_good_and_distinct():
    starts, rng = Starts(Parsimony(STATES), None), Random(1)
    trees = [starts.draw(rng) for _ in range(8)]
    assert len({frozenset(tree.edges().splits) for tree in trees}) == 8
    assert max(map(sankoff, trees)) < min(sankoff(Tree.random(11, 0.1, rng)) for _ in range(8))
    assert min(min(tree.lengths[1:]) for tree in trees) > 0
