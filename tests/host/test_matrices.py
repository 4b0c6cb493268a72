from pathlib import Path

import numpy as np
import pytest

from glsw.errors import InputError
from glsw.host.alphabets import DNA, PROTEIN
from glsw.host.scoring.matrices import load_matrix

SQUARE = "  A C G T\nA 5 -4 -1 -3\nC -4 6 -5 -2\nG -1 -5 7 -6\nT -3 -2 -6 8\n"
SCORES = [[5, -4, -1, -3], [-4, 6, -5, -2], [-1, -5, 7, -6], [-3, -2, -6, 8]]
TRIANGLE = "A 5\nC -4 6\nG -1 -5 7\nT -3 -2 -6 8\n"
CSV = SQUARE.replace("  A", " A").replace(" ", ",")


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "scores.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_matrix(path)

    return load


def score(matrix, pair):
    return matrix.table[tuple(matrix.alphabet.encode(pair))]


def written(name, letters):
    matrix = load_matrix(name)
    rows = [[row, *(str(score(matrix, row + column)) for column in letters)] for row in letters]
    return "\n".join(" ".join(cells) for cells in [letters, *rows])


@pytest.mark.parametrize(
    "content",
    [
        SQUARE,
        SQUARE.lower().replace("\n", "\r").strip(),
        SQUARE.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        SQUARE.replace(" ", "\t").encode("utf-16"),
        ("# Müller\n" + SQUARE.replace(" ", "\xa0")).encode("cp1252"),
        SQUARE.replace("-", "\N{MINUS SIGN}").replace("8", "+8.0"),
        SQUARE.replace("T", "U"),
        "A matrix of mine\n2024\n" + SQUARE + "Made by hand\n",
        CSV,
        "base" + CSV.replace("A", '"A"') + ",,,,\n",
        "sep=;\n" + CSV.replace(",", ";").replace("8", "8,0"),
        "A C G T\n" + "\n".join(" ".join(map(str, row)) for row in SCORES),
        "A C G T\nT -3 -2 -6 8\nA 5 -4 -1 -3\nC -4 6 -5 -2\nG -1 -5 7 -6\n",
        TRIANGLE,
        "A C G T\n" + TRIANGLE,
        TRIANGLE + "A C G T\n",
        "A C G T\n5\n-4 6\n-1 -5 7\n-3 -2 -6 8\n",
        "A C G T\nA 5 -4 -1 -3\nC 6 -5 -2\nG 7 -6\nT 8\n",
    ],
)
def test_one_matrix_saved_in_many_ways(load, content):
    matrix = load(content)
    assert (matrix.alphabet, matrix.default_gap_costs) == (DNA, (5, 2))
    assert matrix.table[:4, :4].tolist() == SCORES


def test_rows_are_query_letters(load):
    matrix = load(SQUARE.replace("A 5 -4", "A 5 3"))
    assert (score(matrix, "AC"), score(matrix, "CA")) == (3, -4)


def test_missing_nucleotide_codes_score_their_mean(load):
    assert [score(load(SQUARE), pair) for pair in ("RA", "RC", "NT")] == [2, -5, -1]


def test_missing_protein_codes_are_derived(load, caplog):
    matrix = load(written("PAM30", PROTEIN.letters[:20]))
    assert matrix.default_gap_costs == (9, 1)
    mean = round(load_matrix("PAM30").table[:20, :20].mean())
    pairs = ("BD", "JL", "XX", "**", "*A")
    assert [score(matrix, pair) for pair in pairs] == [5, 3, mean, 1, -17]
    assert not caplog.records


def test_missing_amino_acids_score_as_x_with_a_warning(load, caplog):
    matrix = load("E F\nE 5 1\nF 1 5")
    assert [score(matrix, pair) for pair in ("EF", "WW", "WE", "XX")] == [1, -1, -1, -1]
    assert "no scores for A, R, N" in caplog.text


def test_a_copy_of_a_built_in_matrix_is_recognised(load):
    matrix = load(written("BLOSUM45", sorted(PROTEIN.letters)))
    assert (matrix.name, matrix.default_gap_costs) == ("BLOSUM45", (14, 2))


def test_a_file_does_not_pass_for_the_matrix_it_is_named_after(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("PAM30").write_text(SQUARE)
    assert load_matrix(Path("PAM30")).name != "PAM30"
    assert np.shape(load_matrix("PAM30").table) == (25, 25)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (">s1\nACGT\n", "found no matrix"),
        (b"PK\x03\x04\0\0", "plain text"),
        (SQUARE.replace("7", "7.5"), "line 4: 7.5 is not a plain integer"),
        (CSV.replace(",", ";").replace("7", "7,000"), "line 4: 7,000 is not a plain integer"),
        (CSV.replace(",", ";").replace("7", "7.000"), "line 4: 7.000 is not a plain integer"),
        (SQUARE.replace("7", "seven"), "line 4: 'seven' is not a number"),
        (SQUARE.replace("7", "10001"), "line 4: 10001 is beyond"),
        (SQUARE.replace(" 7", ""), "line 4: row G has 3 scores, not 4"),
        (SQUARE.partition("T -3")[0], "no row of integers for T"),
        (SQUARE.replace("G -1", "C -1"), "line 4: a second row for C"),
        (SQUARE.replace("G -1", "E -1"), "line 4: this row has no column"),
        (SQUARE.replace("G T", "G G"), "line 1: G occurs twice"),
        ("A G C T\n" + TRIANGLE, "line 3: found row C where G belongs"),
        ("A C\nA 1 -1\nC -1 1", "lacks G, T"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(load, content, message):
    with pytest.raises(InputError, match=f"scores.txt.*{message}"):
        load(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.txt: no such file"):
        load_matrix(str(tmp_path / "absent.txt"))
