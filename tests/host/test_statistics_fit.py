import pickle

import numpy as np
import pyopal
import pytest
from scoring_matrices import ScoringMatrix

from glsw.host.scoring import Scoring
from glsw.host.statistics import SearchSpace, fit_statistics, known_statistics

SPACE = SearchSpace(9_055_569, 20_000, 7, 8081)


class Opal:
    """A search engine that remembers what it was asked."""

    def __init__(self, scoring):
        size = 20 if scoring.alphabet.name == "protein" else 4
        self.letters = scoring.alphabet.letters[:size]
        matrix = ScoringMatrix(scoring.table[:size, :size].tolist(), alphabet=self.letters)
        self.aligner = pyopal.Aligner(matrix, scoring.gap_first, scoring.gap_extend)
        self.cells = 0
        self.queries = []

    def __call__(self, queries, subjects):
        texts = ["".join(self.letters[code] for code in query) for query in queries]
        self.queries += texts
        self.cells += sum(map(len, texts)) * subjects.residue_count
        records = [subjects.residues(index).tobytes() for index in range(len(subjects))]
        database = pyopal.Database(records, self.letters)
        rows = [self.aligner.align(text, database, overflow="simple") for text in texts]
        return np.array([[result.score for result in row] for row in rows])


def fit(scoring):
    return fit_statistics(scoring, Opal(scoring))


@pytest.mark.parametrize(
    "scoring",
    [
        Scoring(),
        Scoring("BLOSUM62", 9, 1),
        Scoring("PAM30"),
        Scoring.dna(),
        Scoring.dna(1, -2, 2, 1),
    ],
    ids=str,
)
def test_a_fit_of_a_known_scheme_is_near_blast(scoring):
    fitted, known = fit(scoring), known_statistics(scoring)
    assert fitted.fitted
    assert fitted.lambda_ == pytest.approx(known.lambda_, rel=0.05)
    scores = [known.passing_scores(evalue, 350, 350, SPACE).floors.min() for evalue in (10, 1e-3)]
    ratios = fitted.evalues(scores, 350, 350, SPACE) / known.evalues(scores, 350, 350, SPACE)
    assert ((ratios > 0.5) & (ratios < 2)).all()


def test_prohibitive_gaps_give_the_ungapped_constants():
    statistics = fit(Scoring("BLOSUM62", 100, 0))
    assert statistics.lambda_ == pytest.approx(0.3176, rel=0.01)
    assert statistics.k == pytest.approx(0.134, rel=0.1)


def test_scaling_a_scheme_changes_only_lambda():
    plain, scaled = fit(Scoring.dna(2, -3, 5, 2)), fit(Scoring.dna(100, -150, 250, 100))
    assert (scaled.lambda_ * 50, scaled.k) == pytest.approx((plain.lambda_, plain.k))


@pytest.mark.parametrize(
    "scoring",
    [Scoring("Gonnet"), Scoring("BLOSUM62", 8, 1), Scoring.dna(1, -10_000, 10_000, 10_000)],
    ids=str,
)
def test_a_fit_has_a_safe_lowest_score(scoring):
    statistics = pickle.loads(pickle.dumps(fit(scoring)))
    lengths = np.arange(SPACE.shortest, SPACE.longest + 1)
    for query_length in (5, 350):
        passing = statistics.passing_scores(10, query_length, query_length, SPACE)
        floor, higher = passing.floors.min(), passing.sure + np.arange(50)[:, None]
        assert statistics.evalues(higher, query_length, lengths, SPACE).max() <= 10
        scores = np.arange(floor + 3)[:, None]
        smallest = statistics.evalues(scores, query_length, lengths, SPACE).min(axis=1)
        assert (smallest[1:floor] > 10).all()
        assert smallest[-1] <= 10


@pytest.mark.parametrize(
    "scoring",
    [
        Scoring("BLOSUM62", 0, 1),
        Scoring("BLOSUM62", 5, 1),
        Scoring("BLOSUM62", 5, 2),
        Scoring("BLOSUM62", 30, 0),
        Scoring.dna(2, -1, 0, 1),
        Scoring.dna(1, -1, 0, 1),
        Scoring.dna(3, -1),
        Scoring.dna(1, 0),
    ],
    ids=str,
)
def test_no_statistics_where_chance_scores_grow_too_fast(scoring):
    assert fit(scoring) is None


def test_no_statistics_without_a_positive_score(tmp_path):
    path = tmp_path / "matrix"
    path.write_text("A C G T\nA 0 -1 -1 -1\nC -1 0 -1 -1\nG -1 -1 0 -1\nT -1 -1 -1 0\n")
    assert fit(Scoring(path)) is None


def test_the_random_sequences_are_fixed_and_few():
    engine = Opal(Scoring())
    fit_statistics(Scoring(), engine)
    assert engine.queries[0].startswith("AGQLNDVLKQGNLQDNLTYV")
    assert engine.cells < 3.1e8
