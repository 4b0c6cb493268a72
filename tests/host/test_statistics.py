import pickle
from functools import partial

import numpy as np
import pytest

from glsw.host.scoring import Scoring
from glsw.host.statistics import SearchSpace, known_statistics
from glsw.host.statistics.tables import DNA_CONSTANTS, PROTEIN_CONSTANTS

# As BLAST+ 2.12 printed them: scoring, score, query length, subject length, bits, E-value.
BLASTP_SPACE = SearchSpace(21759, 36, 25, 1650)
BLASTP_HITS = [
    (Scoring(), 66, 35, 136, 30.0314, 2.50434e-05),
    (Scoring(), 121, 35, 1539, 51.2174, 8.46896e-13),
    (Scoring("BLOSUM62", 6, 2), 77, 35, 136, 28.7094, 2.10118e-05),
    (Scoring("BLOSUM62", 6, 2), 179, 35, 172, 58.2875, 1.88677e-17),
    (Scoring("BLOSUM45"), 86, 300, 136, 29.1598, 0.00167749),
    (Scoring("BLOSUM45"), 403, 300, 1569, 118.34, 4.02484e-33),
    (Scoring("BLOSUM50"), 89, 35, 136, 29.6177, 2.86955e-05),
    (Scoring("BLOSUM50"), 151, 35, 126, 46.881, 6.08165e-12),
    (Scoring("BLOSUM80", 25, 2), 55, 300, 136, 29.6935, 0.00538247),
    (Scoring("BLOSUM80", 25, 2), 147, 35, 1525, 75.0864, 1.46429e-20),
    (Scoring("BLOSUM90"), 79, 35, 136, 36.7891, 2.0204e-07),
    (Scoring("BLOSUM90"), 323, 300, 1570, 138.874, 4.04272e-37),
    (Scoring("PAM30", 15, 3), 85, 300, 1521, 43.4078, 5.22308e-07),
    (Scoring("PAM30", 15, 3), 165, 300, 126, 82.5336, 6.15196e-19),
    (Scoring("PAM70"), 76, 35, 136, 35.3646, 1.45182e-06),
    (Scoring("PAM70"), 211, 35, 71, 92.0409, 1.35745e-27),
    (Scoring("PAM250"), 70, 300, 1521, 23.7608, 0.247888),
    (Scoring("PAM250"), 215, 300, 41, 61.8335, 8.7696e-17),
    (Scoring("identity"), 119, 300, 1521, 50.6429, 3.39201e-09),
    (Scoring("identity"), 205, 35, 1644, 85.8173, 4.46361e-22),
]
BLASTN_SPACE = SearchSpace(21760, 36, 23, 1656)
BLASTN_HITS = [
    (Scoring.dna(), 21, 300, 1521, 20.2217, 9.1924),
    (Scoring.dna(), 45, 300, 25, 41.8621, 2.81198e-06),
    (Scoring.dna(1, -3, 2, 2), 9, 35, 23, 18.303, 1.65425),
    (Scoring.dna(1, -3, 2, 2), 25, 300, 125, 49.9269, 5.73924e-09),
    (Scoring.dna(3, -4, 5, 2), 39, 35, 23, 22.0097, 0.0827422),
    (Scoring.dna(3, -4, 5, 2), 107, 300, 1540, 54.3838, 3.23269e-10),
    (Scoring.dna(5, -4, 10, 6), 67, 35, 23, 19.634, 0.414464),
    (Scoring.dna(5, -4, 10, 6), 125, 300, 1525, 33.2732, 0.000458588),
    (Scoring.dna(6, -9, 6, 6), 78, 35, 23, 22.1542, 0.0584017),
    (Scoring.dna(6, -9, 6, 6), 195, 35, 1651, 51.1307, 1.31273e-10),
    (Scoring.dna(2, -3, 15, 4), 20, 300, 26, 19.5785, 7.765),
    (Scoring.dna(2, -3, 15, 4), 71, 300, 1540, 66.2068, 1.34536e-13),
    (Scoring.dna(1, -1, 13, 2), 10, 35, 26, 17.4346, 1.90359),
    (Scoring.dna(1, -1, 13, 2), 21, 300, 41, 34.8692, 0.000183783),
    (Scoring.dna(3, -3, 39, 6), 30, 35, 26, 17.4346, 1.78157),
    (Scoring.dna(3, -3, 39, 6), 75, 35, 1525, 41.209, 1.24161e-07),
    (Scoring.dna(2, -4, 0, 5), 22, 300, 23, 21.4334, 2.13541),
    (Scoring.dna(2, -4, 0, 5), 74, 300, 172, 69.4463, 7.51902e-15),
]

EVERY_SCHEME = [
    *(Scoring(name, *gaps) for name, known in PROTEIN_CONSTANTS.items() for gaps in known.gapped),
    *(
        Scoring.dna(*scores, *gaps)
        for scores, known in DNA_CONSTANTS.items()
        for gaps in known.gapped
        if isinstance(gaps[1], int)
    ),
]
SPACES = [SearchSpace(9_055_569, 20_000, 7, 8081), SearchSpace(1, 1, 1, 1), BLASTP_SPACE]


@pytest.mark.parametrize("hit", BLASTP_HITS + BLASTN_HITS, ids=str)
def test_values_are_blasts(hit):
    scoring, score, query_length, subject_length, bits, evalue = hit
    space = BLASTP_SPACE if scoring.match is None else BLASTN_SPACE
    statistics = known_statistics(scoring)
    assert not statistics.fitted
    assert statistics.bit_scores([score]) == pytest.approx([bits], abs=1e-3)
    evalues = statistics.evalues([score], query_length, [subject_length], space)
    assert evalues == pytest.approx([evalue], rel=1e-3, abs=0)


def test_odd_dna_scores_round_down_for_evalues_only():
    statistics = known_statistics(Scoring.dna())
    scores, space = [23, 24, 25], SearchSpace(100_000, 100, 1000, 1000)
    assert statistics.bit_scores(scores).round(1).tolist() == [22.0, 22.9, 23.8]
    assert statistics.evalues(scores, 300, [1000] * 3, space) == pytest.approx([12, 3.5, 3.5], 0.02)


def test_k_of_ungapped_dna_does_not_depend_on_the_scale():
    assert known_statistics(Scoring.dna(4, -6, 40, 40)).k == pytest.approx(0.408, abs=1e-3)


@pytest.mark.parametrize(
    "scoring",
    [
        Scoring("Gonnet"),
        Scoring("BLOSUM62", 14, 1),
        Scoring.dna(2, -1, 0, 1),
        Scoring.dna(2, -3, 0, 0),
        Scoring.dna(2, -3, 7, 2),
        Scoring.dna(4, -6, 11, 4),
        Scoring.dna(1, 0),
    ],
    ids=str,
)
def test_other_schemes_are_not_known(scoring):
    assert known_statistics(scoring) is None


def test_evalues_are_finite_and_fall_as_scores_rise():
    scores = np.append(np.arange(300), [5000, 2**31])
    for scoring in EVERY_SCHEME:
        statistics = known_statistics(scoring)
        for query_length in (1, 20, 35_000):
            for subject_length in (1, 20, 10**9):
                lengths = np.full(len(scores), subject_length)
                evalues = statistics.evalues(scores, query_length, lengths, SPACES[0])
                assert np.isfinite(evalues).all()
                assert (np.diff(evalues) <= 0).all(), scoring
                assert evalues[-1] == 0


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("query_length", [1, 12, 350, 35_000])
def test_passing_scores_are_safe_and_tight(query_length, space):
    lengths = np.arange(space.shortest, space.longest + 1)
    for scoring in EVERY_SCHEME[::9]:
        statistics = known_statistics(scoring)
        evalues = partial(statistics.evalues, query_lengths=query_length, subject_lengths=lengths)
        for evalue in (1e-30, 1e-3, 10, 1e6):
            passing = statistics.passing_scores(
                evalue, (query_length + 1) // 2, 2 * query_length, space
            )
            band = passing.query_lengths.searchsorted(query_length, side="right") - 1
            floors = passing.floors[
                band, passing.subject_lengths[1:].searchsorted(lengths, "right")
            ]
            assert ((floors == 1) | (evalues(floors - 1, space=space) > evalue)).all(), scoring
            assert evalues(floors + 3, space=space).min() <= evalue, scoring
            assert evalues(0 * floors + passing.sure[band], space=space).max() <= evalue, scoring


@pytest.mark.parametrize("scoring", [Scoring(), Scoring.dna()], ids=str)
def test_extreme_arguments(scoring):
    statistics, space = known_statistics(scoring), SPACES[0]
    assert statistics.passing_scores(1e300, 350, 350, space).floors.max() == 1
    floor = statistics.passing_scores(0, 5000, 5000, space).floors.min()
    lengths = np.arange(space.shortest, space.longest + 1)
    assert 0 < statistics.evalues(floor - 1, 5000, lengths, space).min() < 1e-290
    assert statistics.evalues([], 350, [], space).shape == (0,)
    assert pickle.loads(pickle.dumps(statistics)) == statistics


def test_many_evalues_equal_single_ones():
    statistics = known_statistics(Scoring())
    scores, lengths = np.random.default_rng(1).integers(7, 200, (2, 20_000))
    together = statistics.evalues(scores, 350, lengths, SPACES[0])
    for index in (0, 8191, 8192, 19_999):
        alone = statistics.evalues(scores[index], 350, lengths[index], SPACES[0])
        assert together[index] == pytest.approx(alone, rel=1e-12, abs=0)
