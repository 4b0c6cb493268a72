import numpy as np
import pytest

from glsw.host.ranking import Ranking
from glsw.host.scores import Found
from glsw.host.scoring import Scoring
from glsw.host.sequences import SequenceSet
from glsw.host.statistics import SearchSpace, known_statistics
from glsw.options import HitLimits


@pytest.mark.parametrize("seed", range(40))
def test_hits_are_filtered_then_cut_and_ties_go_by_database_order(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.choice([8, 30, 2000], 400, p=[0.05, 0.05, 0.9])
    database = SequenceSet.of((("", "A" * length) for length in lengths), "db")
    space = SearchSpace(int(lengths.sum()), len(lengths), 8, 2000)
    statistics = known_statistics(Scoring())
    limits = HitLimits(int(rng.integers(6)), bool(seed % 2), float(rng.choice([0.1, 10, 100])), 20)
    plus, minus = rng.integers(1, rng.integers(25, 60), (2, len(lengths)))
    ranking = Ranking(database, space, statistics, limits)
    found = {s: Found.among(v, ranking.wanted(200)) for s, v in (("+", plus), ("-", minus))}

    scores = np.maximum(plus, minus)
    passes = (statistics.evalues(scores, 200, lengths, space) <= limits.evalue) & (scores >= 20)
    expected = sorted(np.flatnonzero(passes), key=lambda subject: -scores[subject])
    if 0 < limits.top < len(expected):
        tied = [s for s in expected if scores[s] >= scores[expected[limits.top - 1]]]
        expected = tied if limits.ties else expected[: limits.top]
    assert [hit[:3] for hit in ranking.rank(200, found)] == [
        (s, scores[s], "+" if plus[s] >= minus[s] else "-") for s in expected
    ]
