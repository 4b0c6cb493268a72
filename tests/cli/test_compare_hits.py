"""Which hits `glsw compare` reports, and in what order."""

from pathlib import Path

import numpy as np
import pytest
from Bio import SeqIO
from Bio.Seq import reverse_complement
from oracle import mutated, oracle_scores, random_sequence

from glsw import Scoring

CPU = ("--device", "cpu")
KERNELS = [("--kernel", name) for name in ("diagonal", "tiled", "wavefront")]
PEPTIDE = "MKWCHYF"
SUBJECTS = ["WCH", "PPP", "MKWCHYF", "GWCHG", "KWCHY", "WCH"]  # 28, 0, 51, 28, 40 and 28
BASES = "GATTACAGGCTTAACGTCCATGAGC"
REPEATS = "NNKNEKNNEKKNENNKEENKNNEKNKKENNEK" * 4


def test_every_example_score_is_biopythons(compare):
    queries, subjects = (list(SeqIO.parse(name, "fasta")) for name in ("query.fa", "db.fa"))
    scores = oracle_scores(Scoring(), [q.seq for q in queries], [s.seq for s in subjects])
    expected = [
        [query.id, subjects[index].id, str(row[index])]
        for query, row in zip(queries, scores, strict=True)
        for index in np.argsort(-row, kind="stable")
    ]
    options = ("--top", "0", "--evalue", "inf", "--outfmt", "6 qseqid sseqid score")
    assert compare(*options).rows == expected


def test_every_engine_prints_the_same_bytes_for_the_examples(compare):
    expected = compare("--outfmt", "json", *CPU).out
    assert '"score": 2407' in expected
    for engine in (*KERNELS, CPU):
        assert compare("--outfmt", "json", *engine).out == expected, engine


def test_every_engine_prints_the_same_bytes_for_dna(search):
    rng = np.random.default_rng(1)
    query = random_sequence(rng, 150, "ACGT")
    subjects = [mutated(rng, s, "ACGT") for s in [query, reverse_complement(query)] * 4]
    expected = search(query, subjects, "sstrand std btop", *CPU).rows
    assert sorted(row[0] for row in expected) == ["minus"] * 4 + ["plus"] * 4
    for engine in KERNELS:
        assert search(query, subjects, "sstrand std btop", *engine).rows == expected, engine


@pytest.mark.parametrize("engine", [CPU, ("--kernel", "wavefront")], ids=lambda engine: engine[1])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--top 0 --evalue inf", "s3 s5 s1 s4 s6"),
        ("--top 3 --evalue inf", "s3 s5 s1"),
        ("--top 4", "s3 s5 s1 s4"),
        ("--top 3 --ties", "s3 s5 s1 s4 s6"),
        ("--top 3 --ties --evalue inf", "s3 s5 s1 s4 s6"),
        ("--top 2 --ties --evalue inf", "s3 s5"),
        ("--min-score 40", "s3 s5"),
        ("--min-score 41", "s3"),
        ("--min-score 52", ""),
        ("--min-score 0 --evalue inf", "s3 s5 s1 s4 s6"),
    ],
)
def test_limits(search, engine, options, expected):
    rows = search(PEPTIDE, SUBJECTS, "sseqid", *options.split(), *engine).rows
    assert [name for (name,) in rows] == expected.split()


def test_there_are_25_hits_by_default(search):
    rows = search(PEPTIDE, [PEPTIDE] * 30, "sseqid", *CPU).rows
    assert rows == [[f"s{number}"] for number in range(1, 26)]


def test_evalue_keeps_exactly_the_hits_within_it(compare):
    options = ("--outfmt", "6 evalue qseqid sseqid", "--top", "0", *CPU)
    everything = compare(*options, "--evalue", "inf").rows
    expected = [row for row in everything if float(row[0]) <= 1e-5]
    assert len(expected) == 17
    assert compare(*options, "--evalue", "1e-5").rows == expected


@pytest.mark.parametrize("engine", [CPU, ("--kernel", "wavefront")], ids=lambda engine: engine[1])
def test_filters_come_before_top(search, engine):
    """E-values depend on the subject's length, so the first of two equal scores can fail alone."""
    query = PEPTIDE + "D" * 100
    subjects = [PEPTIDE + "L" * 2000, PEPTIDE]
    evalues = [float(e) for (e,) in search(query, subjects, "evalue", *engine).rows]
    assert abs(evalues[0] / evalues[1] - 1) > 0.1
    if evalues[0] < evalues[1]:
        subjects.reverse()
    limits = ("--top", "1", "--evalue", str(sum(evalues) / 2))
    assert search(query, subjects, "sseqid score", *limits, *engine).rows == [["s2", "51"]]


@pytest.mark.parametrize(
    ("strand", "expected"),
    [
        ("both", ["s1 plus 1 25", "s2 minus 25 1", "s3 plus 26 50"]),
        ("plus", ["s1 plus 1 25", "s3 plus 26 50"]),
        ("minus", ["s2 minus 25 1", "s3 minus 25 1"]),
    ],
)
def test_strands(search, strand, expected):
    subjects = [BASES, reverse_complement(BASES), reverse_complement(BASES) + BASES]
    options = ("--strand", strand, "--min-score", "50", *CPU)
    rows = search(BASES, subjects, "sseqid sstrand sstart send", *options).rows
    assert rows == [row.split() for row in expected]


def test_rna_matches_dna(search):
    assert search(BASES.replace("T", "U"), [BASES], "score pident").rows == [["50", "100.000"]]


@pytest.mark.parametrize("engine", [CPU, *KERNELS], ids=lambda engine: engine[1])
@pytest.mark.parametrize(("query", "subject"), [("MKWChyf", PEPTIDE), (PEPTIDE, "MKWChyf")])
def test_lower_case_is_masked_only_on_request(search, engine, query, subject):
    assert search(query, [subject], "score qend", *engine).rows == [["51", "7"]]
    masked = search(query, [subject], "score qend", "--mask", "lowercase", *engine)
    assert masked.rows == [["30", "4"]]


def test_a_low_complexity_query_draws_a_warning_that_masking_cures(search):
    arguments = (PEPTIDE * 3 + REPEATS, [REPEATS[::-1], PEPTIDE * 3], "sseqid", *CPU, "--quiet")
    plain = search(*arguments, "--evalue", "1e-5")
    assert plain.rows == [["s1"], ["s2"]]
    assert plain.err == (
        "glsw: warning: q has low-complexity parts, which draw false hits. "
        "Try --mask low-complexity or --composition adjust.\n"
    )
    masked = search(*arguments, "--evalue", "1e-5", "--mask", "low-complexity")
    assert (masked.rows, masked.err) == ([["s2"]], "")


def test_only_three_low_complexity_queries_are_named(compare):
    Path("query.fa").write_text("".join(f">q{n}\n{REPEATS}\n" for n in range(5)))
    warnings = compare("--quiet", "--outfmt", "6 score", *CPU).err.splitlines()
    assert [line.split()[2] for line in warnings] == ["q0", "q1", "q2"]
    assert warnings[-1].endswith("Further such queries are not named.")


def test_a_scheme_that_blast_lacks_has_fitted_statistics(compare):
    options = ("--gap-open", "12", "--gap-extend", "3", "--evalue", "1e-4", "--outfmt", "6 sseqid")
    fitted = compare(*options, *CPU)
    assert "E-values are fitted" in fitted.err
    assert sorted(fitted.rows) == sorted(compare(*options[4:], *CPU).rows)
    assert compare(*options, "--kernel", "tiled").out == fitted.out


def test_where_statistics_do_not_apply_they_are_na_and_filter_nothing(search):
    options = ("--gap-open", "0", "--gap-extend", "1", "--evalue", "1e-99", *CPU)
    outcome = search(PEPTIDE, ["WCH", "PPP"], "score bitscore evalue", *options)
    assert outcome.rows == [["28", "NA", "NA"]]
    assert "they are NA, and filter nothing" in outcome.err


@pytest.mark.parametrize(("matrix", "score"), [("pam30", "69"), ("BLOSUM45", "64")])
def test_a_matrix_by_name(search, matrix, score):
    assert search(PEPTIDE, [PEPTIDE], "score", "--matrix", matrix, *CPU).rows == [[score]]
