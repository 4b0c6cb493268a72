import pickle

import numpy as np
import pytest
from Bio.Align import substitution_matrices

from glsw.errors import OptionError
from glsw.host.alphabets import DNA, PROTEIN
from glsw.host.scoring import Scoring


def score(scoring, pair):
    return scoring.table[tuple(scoring.alphabet.encode(pair))]


@pytest.mark.parametrize(
    ("name", "gaps", "tryptophan"),
    [
        ("BLOSUM45", (14, 2), 15),
        ("BLOSUM50", (13, 2), 15),
        ("BLOSUM62", (11, 1), 11),
        ("BLOSUM80", (10, 1), 11),  # 16 on Biopython's scale
        ("BLOSUM90", (10, 1), 11),
        ("PAM30", (9, 1), 13),
        ("PAM70", (10, 1), 13),
        ("PAM250", (14, 2), 17),
        ("Gonnet", (14, 2), 14),
        ("identity", (15, 2), 9),
    ],
)
def test_built_in_matrices(name, gaps, tryptophan):
    scoring = Scoring(name.swapcase())
    assert (scoring.name, scoring.alphabet, scoring.match) == (name, PROTEIN, None)
    assert (scoring.gap_open, scoring.gap_extend, scoring.gap_first) == (*gaps, sum(gaps))
    assert score(scoring, "WW") == tryptophan
    assert scoring.table.dtype == np.int32
    assert np.array_equal(scoring.table, scoring.table.T)


@pytest.mark.parametrize(
    ("scoring", "reference", "letters", "tolerance"),
    [
        (Scoring(), "BLASTP", PROTEIN.letters + "UO", 0),
        (Scoring("Gonnet"), "GONNET1992", PROTEIN.letters[:20], 0.5),
        (Scoring.dna(), "BLASTN", DNA.letters, 0),
    ],
)
def test_tables_agree_with_biopython(scoring, reference, letters, tolerance):
    expected = substitution_matrices.load(reference)
    for row in letters:
        for column in letters:
            assert abs(score(scoring, row + column) - expected[row, column]) <= tolerance


def test_iupac_codes_round_half_away_from_zero():
    assert [score(Scoring.dna(), pair) for pair in ("NA", "RA", "RC", "UT")] == [-2, -1, -3, 2]
    assert score(Scoring.dna(2, -1), "RA") == 1


def test_a_scoring_is_an_immutable_value():
    scoring = Scoring.dna(np.int64(1), -2, gap_open=0)
    copy = pickle.loads(pickle.dumps(scoring))
    assert len({scoring, copy, Scoring.dna(1, -2, 0, 2)}) == 1
    assert len({scoring, Scoring.dna(1, -2), Scoring(), Scoring("blosum62", 11, 1)}) == 3
    with pytest.raises(AttributeError):
        copy.gap_open = 3
    with pytest.raises(ValueError, match="read-only"):
        copy.table[0, 0] = 9


def test_descriptions():
    assert str(Scoring()) == "BLOSUM62, gap open 11, extend 1"
    assert str(Scoring.dna()) == "DNA 2/-3, gap open 5, extend 2"
    assert repr(Scoring("pam30", 0)) == "Scoring('PAM30', gap_open=0, gap_extend=1)"
    assert repr(Scoring.dna()) == "Scoring.dna(match=2, mismatch=-3, gap_open=5, gap_extend=2)"


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (Scoring, {"matrix": "blossum62"}, "Did you mean BLOSUM62"),
        (Scoring, {"matrix": None}, "a name or a path"),
        (Scoring, {"gap_open": -11}, "gap open .* Did you mean 11"),
        (Scoring, {"gap_open": 10_001}, "0 to 10,000"),
        (Scoring, {"gap_extend": 0.5}, "gap extend cost must be an integer"),
        (Scoring, {"gap_extend": True}, "integer"),
        (Scoring.dna, {"match": 0}, "match score"),
        (Scoring.dna, {"mismatch": 3}, "Did you mean -3"),
    ],
)
def test_bad_options(make, options, message):
    with pytest.raises(OptionError, match=message):
        make(**options)
