import numpy as np
import pytest

from glsw.host.scoring import Scoring
from glsw.host.scoring.scores import Scores
from glsw.host.sequences import SequenceSet
from glsw.options import HitLimits, QueryOptions, SearchOptions
from glsw.search.prepare import prepare
from glsw.search.request import Database, Search
from glsw.search.select import select, thresholds


@pytest.mark.parametrize("seed", range(60))
def test_hits_are_filtered_then_cut_and_ties_go_by_database_order(seed):
    rng = np.random.default_rng(seed)
    lengths, sizes = rng.choice([8, 30, 2000], 400, p=[0.05, 0.05, 0.9]), (200, 25, 29)
    subjects, queries = (SequenceSet.of((("", "A" * n) for n in ns), "") for ns in (lengths, sizes))
    database = Database(subjects, Scoring() if seed % 3 else Scoring.dna(), QueryOptions())
    evalue = float(rng.choice([0.1, 10, 100, np.inf]))
    limits = HitLimits(int(rng.integers(6)), bool(seed % 2), evalue, 20)
    search = Search(queries, database, SearchOptions(QueryOptions(mask="lowercase"), limits))
    batch = prepare(search, range(len(queries)))
    table = rng.integers(1, rng.integers(25, 60), (len(batch.profiles), len(lengths)))
    asked = thresholds(search, batch)
    found = Scores.among(table, asked)
    found = found.take(found.values >= asked.floors_of(found.profiles, lengths[found.subjects]))
    chosen = select(search, batch, found)

    expected = []
    for query, views in enumerate(table.reshape(len(sizes), -1, len(lengths))):
        scores = views.max(axis=0)
        evalues = search.statistics.evalues(scores, sizes[query], lengths, database.space)
        passing = np.flatnonzero((evalues <= evalue) & (scores >= 20))
        best = sorted(passing, key=lambda subject, scores=scores: -scores[subject])
        if 0 < limits.top < len(best):
            tied = [s for s in best if scores[s] >= scores[best[limits.top - 1]]]
            best = tied if limits.ties else best[: limits.top]
        expected += [(query * len(views) + views[:, s].argmax(), s, scores[s]) for s in best]
    assert list(zip(*chosen[:3], strict=True)) == expected
