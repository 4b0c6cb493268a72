"""The expected values are what BLAST+ 2.12 prints for the same sequences."""

import io

import pytest
from Bio import SearchIO
from hit_making import dna_search, protein_search, report, search

from glsw.host.scoring import Scoring
from glsw.reports.figures import bits_text, evalue_text, whole_percent
from glsw.reports.tabular import COLUMNS

MORE = "score qlen slen qcovhsp qcovs nident positive ppos gaps btop sstrand qframe sframe frames"


def rows(spec, searched):
    return [line.replace("\t", " ") for line in report(spec, *searched).splitlines()]


def test_protein_columns():
    assert report("6", *protein_search()) == (
        "q1\ts1\t89.600\t125\t6\t2\t3\t124\t5\t125\t5.13e-81\t221\n"
    )
    assert rows(f"6 {MORE}", protein_search()) == [
        "562 124 127 98 98 112 116 92.80 7 15KR8ED8-W-W-W17AC10L-P-D-G-21SX26VI6RK1 N/A 1 1 1/1"
    ]
    assert rows("6 stitle saccver", protein_search()) == ["s1 first subject s1"]


def test_dna_columns_on_both_strands():
    assert rows("6", dna_search()) == [
        "read1 plus 93.939 99 1 2 6 101 8 104 1.00e-39 144",
        "read1 minus 93.939 99 1 2 6 101 100 4 1.00e-39 144",
    ]
    assert rows(f"6 {MORE}", dna_search()) == [
        "159 105 107 91 91 93 93 93.94 5 22AT13-C-C-A38G-A-20 plus 1 1 1/1",
        "159 105 107 91 91 93 93 93.94 5 22AT13-C-C-A38G-A-20 minus 1 -1 1/-1",
    ]


@pytest.mark.parametrize(("spec", "comments"), [("6", False), ("7", True)])
def test_searchio_reads_the_standard_columns(spec, comments):
    text = io.StringIO(report(spec, *dna_search()))
    (result,) = SearchIO.parse(text, "blast-tab", comments=comments)
    found = [(hsp.hit_id, hsp.hit_range, hsp.query_range, hsp.evalue) for hsp in result.hsps]
    assert found == [("plus", (7, 104), (5, 101), 1e-39), ("minus", (3, 100), (5, 101), 1e-39)]


def test_searchio_knows_every_column_by_its_label():
    blasts = [name for name in COLUMNS if name not in ("scovhsp", "cigar")]
    text = io.StringIO(report(f"7 {' '.join(blasts)}", *protein_search()))
    first, second = SearchIO.parse(text, "blast-tab", comments=True)
    assert first.fields == blasts
    assert (first.program, first.description, first.target) == ("glsw", "first query", "db.fa")
    assert (second.id, len(second)) == ("q2", 0)


def test_no_statistics():
    searched = search([("q", "WWWW")], [("s", "WWWW")], Scoring())
    assert rows("6 score evalue bitscore", searched) == ["44 NA NA"]


def test_figures():
    evalues = {
        1e-181: "0.0",
        6.57e-136: "6.57e-136",
        8.72e-4: "8.72e-04",
        9.5e-4: "0.001",
        0.0912: "0.091",
        0.114: "0.11",
        9.44: "9.4",
        198.2: "198",
    }
    assert {evalue: evalue_text(evalue) for evalue in evalues} == evalues
    bits = {42.04: "42.0", 99.84: "99.8", 144.65: "144", 12_000.7: "12000", 126_200: "1.262e+05"}
    assert {score: bits_text(score) for score in bits} == bits
    assert [whole_percent(part, 1000) for part in (4, 125, 999, 1000)] == [0, 13, 99, 100]
