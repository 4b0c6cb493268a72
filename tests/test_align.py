"""Lists of pairs, in each mode, judged by Biopython."""

import json

import numpy as np
import pytest
from Bio.Seq import reverse_complement
from oracle import AMINO_ACIDS, aligner_for, mutated, random_sequence

import glsw
from glsw.cli.main import main
from glsw.host.alignment import aligner
from glsw.search import pairing

MODES = "local", "global", "semiglobal"


def judge(scoring, mode):
    biopython = aligner_for(scoring)
    biopython.mode = "local" if mode == "local" else "global"
    if mode == "semiglobal":
        biopython.end_gap_score = 0
    return biopython


def rescored(hit, scoring, mode):
    rows, total = (hit.aligned_query, hit.aligned_subject), 0
    for place, column in enumerate(zip(*rows, strict=True)):
        if "-" not in column:
            total += scoring.table[tuple(scoring.alphabet.encode("".join(column)))]
            continue
        row = rows[column.index("-")]
        if mode != "semiglobal" or (row[:place].strip("-") and row[place:].strip("-")):
            total -= scoring.gap_extend + scoring.gap_open * (not place or row[place - 1] != "-")
    return total


@pytest.mark.parametrize("engine", [{"device": "cpu"}, {"kernel": "wavefront"}], ids=str)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", range(4))
def test_scores_are_biopythons_and_alignments_have_them(seed, mode, engine, monkeypatch):
    monkeypatch.setattr(pairing, "_BATCH_LETTERS", 900)
    rng, gaps = np.random.default_rng(seed), [(11, 1), (0, 2), (3, 0), (900, 90)][seed]
    letters = "ACGT" if seed % 2 else AMINO_ACIDS
    scoring = glsw.Scoring.dna(2, -3, *gaps) if seed % 2 else glsw.Scoring("BLOSUM62", *gaps)
    firsts = [random_sequence(rng, length, letters) for length in (1, 1, *rng.integers(1, 90, 22))]
    seconds = [random_sequence(rng, rng.integers(1, 30), letters) for _ in firsts]
    seconds[2::2] = [
        a + mutated(rng, b[9:] or b, letters) for a, b in zip(seconds, firsts, strict=True)
    ][2::2]
    firsts[0], seconds[0] = "C", "G"
    hits = glsw.align(firsts, seconds, scoring, mode, **engine)
    for hit, first, second in zip(hits, firsts, seconds, strict=True):
        assert (
            hit.score == judge(scoring, mode).score(first, second) == rescored(hit, scoring, mode)
        )
        assert (
            hit.aligned_query.replace("-", "") == first[max(hit.query_start - 1, 0) : hit.query_end]
        )
        if mode != "local":
            assert (hit.alignment[0], hit.alignment[1]) == (hit.aligned_subject, hit.aligned_query)
            assert (hit.aligned_subject.replace("-", ""), hit.evalue) == (second, None)


@pytest.mark.parametrize("mode", MODES)
def test_a_long_pair_goes_in_tiles(mode, monkeypatch):
    monkeypatch.setattr(
        aligner.CpuAligner.__init__,
        "__defaults__",
        (*aligner.CpuAligner.__init__.__defaults__[:-1], 64),
    )
    rng, scoring = np.random.default_rng(1), glsw.Scoring.dna()
    first = random_sequence(rng, 2500, "ACGT")
    second = mutated(rng, first[300:], "ACGT") + random_sequence(rng, 200, "ACGT")
    (hit,) = glsw.align(first, second, mode=mode)
    assert hit.score == judge(scoring, mode).score(first, second)


def test_a_lone_record_meets_each_of_the_others_and_other_counts_are_refused():
    many = {"b": "MKWCHYF", "a": "PPPP", "c": "MKWF"}
    assert [(h.subject_id, h.score) for h in glsw.align("MKWCHYF", many)] == [
        ("b", 51),
        ("a", 0),
        ("c", 21),
    ]
    assert [(h.query_id, h.score) for h in glsw.align(many, "MKWCHYF")] == [
        ("b", 51),
        ("a", 0),
        ("c", 21),
    ]
    with pytest.raises(glsw.InputError, match="has 3 sequences, and subject has 2"):
        glsw.align(many, ["MKW", "MKF"])
    with pytest.raises(glsw.InputError, match=r"record 2 \(query_2\): is empty"):
        glsw.align(["WWW", ""], ["WWW", "MKW"])


def test_dna_is_aligned_as_given_unless_a_strand_is_asked_for():
    gene = "GATTACAGGCCATATTTTGG"
    other = reverse_complement(gene)
    assert glsw.align(gene, other)[0].score < 20
    (hit,) = glsw.align(gene, "A" + other, mode="global", strand="both")
    assert (hit.score, hit.strand, hit.subject_start, hit.aligned_query) == (
        33,
        "-",
        21,
        gene + "-",
    )


@pytest.mark.parametrize("mode", MODES)
def test_the_command_writes_a_row_for_every_pair_in_each_format(mode, tmp_path, capsys):
    (tmp_path / "a").write_text(">a1\nGATTACAGGC\n>a2\nAAAA\n")
    (tmp_path / "b").write_text(">b1\nTTGATTCAGGC\n>b2\nCCCCCC\n")

    def written(outfmt):
        files = [str(tmp_path / name) for name in "ab"]
        assert main(["align", *files, "--mode", mode, "--outfmt", outfmt]) == 0
        return capsys.readouterr().out

    hits = glsw.align(tmp_path / "a", tmp_path / "b", mode=mode)
    for query, hit in zip(json.loads(written("json"))["queries"], hits, strict=True):
        assert query["hits"][0].items() <= hit.as_dict().items()
    assert [line[:5] for line in written("6").splitlines()] == ["a1\tb1", "a2\tb2"]
    for outfmt in "table", "pairwise", "sam", "0", "10 qseqid qcovs cigar btop ppos":
        assert "a2" in written(outfmt)
