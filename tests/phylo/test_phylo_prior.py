"""With no data the sampler must return its prior, which tests every Hastings ratio."""

import math
from collections import Counter
from random import Random

import numpy as np
import pytest

import glsw
from glsw.phylo.estimates import effective_size
from glsw.phylo.likelihood.models import Model, parse_model
from glsw.phylo.mcmc import Chain
from glsw.phylo.mcmc.moves import moves_for
from glsw.phylo.mcmc.parsimony import Parsimony
from glsw.phylo.mcmc.tree import Tree
from glsw.phylo.scheme import Scheme

TAXA = 7
BRANCHES = 2 * TAXA - 3
CHOICES = {"GTR": parse_model("GTR+I+G4"), "K80": parse_model("K80")}
# Data that favour some trees, so that the guided moves' ratios are far from 1.
STATES = 1 << np.random.default_rng(1).integers(0, 2, (TAXA, 12), np.uint8)
MOVES = {
    move.name: (move, choice)
    for choice in CHOICES.values()
    for move in moves_for(TAXA, Scheme.of(choice), Parsimony(STATES))
}


def assert_uniform(values, size=None):
    """By Kolmogorov and Smirnov's test, at a level of about 1 in 10,000."""
    distance = np.abs(np.sort(values) - (np.arange(len(values)) + 0.5) / len(values)).max()
    size = size or effective_size(np.array(values))
    assert size > 100
    assert distance * math.sqrt(size) < 2.2


def share_rank(share, count):
    return 1 - (1 - share) ** (count - 1)


def flat_shares(count, rng):
    draws = [rng.expovariate(1) for _ in range(count)]
    return tuple(draw / sum(draws) for draw in draws)


def prior_chain(choice, rng):
    tree, total = Tree.random(TAXA, 0.0, rng), rng.expovariate(0.1)
    tree.lengths[1:] = [total * share for share in flat_shares(BRANCHES, rng)]
    values = {
        "rates": flat_shares(6, rng),
        "frequencies": flat_shares(4, rng),
        "alpha": rng.expovariate(1),
        "pinv": rng.random(),
        "kappa": 1 / rng.random() - 1,
    }
    model = type(choice.start)(**{name: values[name] for name in choice.free})
    chain = Chain(0, tree, Scheme.of(choice), (model,))
    chain.begin([0.0])
    return chain


def ranks(chain):
    """Quantities that are uniform under the prior."""
    tree, model, total = chain.tree, chain.models[0], sum(chain.tree.lengths)
    inner = tree.lengths[tree.inner_nodes()[0]]
    branches = tree.lengths[1], tree.lengths[tree.left[0]], inner
    found = [math.exp(-0.1 * total), *(share_rank(each / total, BRANCHES) for each in branches)]
    if model.kappa is not None:
        return [*found, 1 / (1 + model.kappa)]
    found += [share_rank(each, len(s)) for s in (model.rates, model.frequencies) for each in s]
    return [*found, math.exp(-model.alpha), model.pinv]


@pytest.mark.parametrize("name", [n for n in MOVES if n[-1] not in "12345"])
def test_each_move_alone_keeps_the_prior(name):
    (move, choice), rng, rows, moved = MOVES[name], Random(name), [], 0
    for _ in range(500):
        chain = prior_chain(choice, rng)
        for _ in range(12):
            if chain.propose(move, rng, 3 * move.width):
                moved += chain.decide([0.0], 1.0, math.log(rng.random()))
        rows.append(ranks(chain))
    assert moved > 2 * len(rows)
    for column in zip(*rows, strict=True):
        assert_uniform(column, len(rows))


@pytest.mark.parametrize("name", ["NNI", "SPR", "root SPR", "parsimony SPR", "parsimony TBR"])
def test_each_topology_move_makes_all_trees_alike(name):
    choice, rng, counts = CHOICES["K80"], Random(1), Counter()
    (move,) = [
        each
        for each in moves_for(6, Scheme((Model(),)), Parsimony(STATES[:6]))
        if each.name == name
    ]
    stride = 6 if "parsimony" in name else 12  # those go farther in a step
    chain = Chain(0, Tree.random(6, 0.1, rng), Scheme.of(choice))
    chain.begin([0.0])
    for step in range(3150 * stride):
        if chain.propose(move, rng, 0.0):
            chain.decide([0.0], 1.0, math.log(rng.random()))
        if step % stride == 0:
            counts[frozenset(chain.tree.edges().splits)] += 1
    assert len(counts) == 105
    assert sum((count - 30) ** 2 / 30 for count in counts.values()) < 170  # 104 expected
    three_cherries = sum(n for tree, n in counts.items() if 3 not in map(int.bit_count, tree))
    assert three_cherries / 3150 == pytest.approx(15 / 105, abs=0.02)


def test_the_whole_sampler_returns_the_prior_through_heating_and_tuning():
    data = dict.fromkeys("abcde", "ACGT")
    found = glsw.sample_trees(
        data, "HKY+I+G4", generations=40_000, runs=1, chains=2, sample_every=20, prior_only=True
    )
    run = found.runs[0]
    columns = dict(zip(run.columns, np.array(run.rows[200:]).T, strict=True))
    assert_uniform(np.exp(-0.1 * columns["TL"]))
    assert_uniform(1 / (1 + columns["kappa"]))
    assert_uniform(share_rank(columns["pi(G)"], 4))
    assert_uniform(np.exp(-columns["alpha"]))
    assert_uniform(columns["pinvar"])
    assert list(found.summary.splits.values()) == pytest.approx([0.2] * 10, abs=0.035)
    assert 0.3 < found.acceptance["swap"] < 0.95
    assert found.acceptance["alpha"] == pytest.approx(0.35, abs=0.08)
