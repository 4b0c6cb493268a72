"""Ordinary inputs and uses that are easy to get wrong."""

import bz2
import gzip
import io
import lzma
import multiprocessing
import os

import pytest
from Bio.Seq import reverse_complement

import glsw
from glsw.cli.main import main

PEPTIDE = "MKWCHYF"
GUIDES = "GATTACAGGCCATATTTTGG", "CATCGATCGGATCAGCTTAG"
ROWS = (
    "ACGTACGTACGTAAGGCCTT",
    "ACGTACGAACGTAAGGCCTT",
    "ACGTTCGAACGTAAGGCATT",
    "ACCTTCGAACGTAAGGCATA",
)


class Series(list):
    """Like pandas's, it iterates over its values, and is no Mapping."""

    def __init__(self, labelled):
        super().__init__(labelled.values())
        self.items = labelled.items


class DataFrame(dict):
    columns = property(dict.keys)


def test_a_table_is_refused_and_a_column_keeps_its_labels():
    with pytest.raises(glsw.InputError, match="one column"):
        glsw.compare(PEPTIDE, DataFrame(name=["p1"], sequence=[PEPTIDE]))
    for labels, ids in (("p1", "p2"), ["p1", "p2"]), ((0, 7), ["subject_1", "subject_2"]):
        hits = glsw.compare(PEPTIDE, Series(dict(zip(labels, (PEPTIDE, "MKW"), strict=True))))
        assert [hit.subject_id for hit in hits] == ids


@pytest.mark.parametrize(("database", "warns"), [("swissprot", 1), ("nr", 1), ("SWISSPRT", 0)])
def test_a_database_that_is_one_word_draws_a_warning(database, warns, caplog):
    glsw.compare(PEPTIDE, database)
    assert caplog.text.count("there is no file called") == warns


@pytest.mark.parametrize("text", ["Met-Lys-Trp-Cys-His-Tyr-Phe", "MET LYS TRP CYS", "1 MetLys"])
def test_three_letter_codes_are_named(text):
    with pytest.raises(glsw.InputError, match="three-letter codes"):
        glsw.compare(f">t\n{text}", PEPTIDE)
    assert glsw.compare("ALAALAALA", "ALAALAALA")[0].score == 36


def test_a_degenerate_primer_that_is_read_as_protein_draws_a_warning(caplog):
    primer = "GGNTAYHTNGTNWSNAARGAYYT"
    glsw.compare(PEPTIDE, primer)
    assert "--alphabet" not in caplog.text
    assert glsw.compare(primer, primer)[0].score == 133
    assert "read as protein" in caplog.text


def test_only_a_perfect_match_is_100_percent(tmp_path):
    gene = (ROWS[0] + GUIDES[0] + GUIDES[1]) * 70
    with glsw.Searcher(gene[:2000] + "N" + gene[2001:], device="cpu") as searcher:
        for outfmt, text in ("table", "99.9%"), ("pairwise", "4199/4200 (99%)"):
            searcher.write(gene, tmp_path / "out", outfmt=outfmt)
            assert text in (tmp_path / "out").read_text()


@pytest.mark.parametrize("kernel", ["auto", "diagonal", "tiled", "wavefront"])
def test_a_matrix_that_changes_under_complement(tmp_path, kernel):
    (tmp_path / "m").write_text(" A C G T\nA 5 -4 -4 -4\nC -4 5 -4 3\nG -4 -4 5 -4\nT -4 -4 -4 5\n")
    query, subject = "ACCGTCATCGGACTTCAGCA", "ATTGTTATTGGATTTTAGTA"
    subjects, scoring = [subject, reverse_complement(subject)], glsw.Scoring(tmp_path / "m")
    for alignments in False, True:
        hits = glsw.compare(query, subjects, scoring, kernel=kernel, alignments=alignments)
        found = [(hit.score, hit.strand, hit.aligned_query, hit.aligned_subject) for hit in hits]
        assert found == [(86, strand, query, subject) for strand in "+-"]


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_text_after_a_whole_archive_is_named(module):
    with pytest.raises(glsw.InputError, match="is whole, but text follows it, starting 'Do"):
        glsw.compare(PEPTIDE, io.BytesIO(module.compress(b">p\nMKW\n") + b"Downloaded\n"))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("{}\n{}\n", "sequence_1 sequence_2"),
        ("sgRNA\r\n5'-{}-3'\r\n\r\n{}", "sequence_1 sequence_2"),
        ("A\t{}\nB\t{}\n", "A B"),
        ('Our guides\nname,sequence,note\n"g 1",{},"a, b"\n,,\ng2, {},\n', "g_1 g2"),
        ("\ufeffDNA;id\n{};g1\n{};g2\n", "g1 g2"),
        ("g1 {}\ng2   {}\n", "g1 g2"),
        ("g1 GAT TAC AGG CCA TAT TTT GG\ng2 5'-CATCGATCGG ATCAGCTTAG-3'\n", "g1 g2"),
        ("pair,FWD,REV\n16S,{},{}\n", "16S_FWD 16S_REV"),
        ("note,guide,Guide ID\nnew,{},g1\nold,{},g2\n", "g1 g2"),
        ("16S {} {}\n", "16S_2 16S_3"),
    ],
)
def test_a_list_of_reads(tmp_path, text, names):
    (tmp_path / "list").write_bytes(text.format(*GUIDES).encode())
    reads = list(glsw.map_reads("TT".join(GUIDES), tmp_path / "list", device="cpu"))
    assert [read.id for read in reads] == names.split()
    assert [(hit.start, hit.end) for read in reads for hit in read.hits] == [(0, 20), (22, 42)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g1,{0}\ng2,GATTOCA\n", "line 2: column 2 holds 'GATTOCA'"),
        ("g1,,{0}\ng2,{0}\ng3,{0}\n", "line 1: column 2 holds ''"),
        ("g1,{0}\n" * 100 + 'g2,"' + "{0}\n" * 7000, "is no table"),
    ],
    ids=["letter", "shifted", "open quote"],
)
def test_a_list_with_a_bad_row_names_it(text, message):
    with pytest.raises(glsw.InputError, match=message):
        list(glsw.map_reads(GUIDES[0], text.format(GUIDES[0]), device="cpu"))


def test_bed_keeps_names_as_they_are(tmp_path, capsys):
    (tmp_path / "genome").write_text(f">chr(1),a\n{GUIDES[0]}\n")
    (tmp_path / "reads").write_text(f">a@é\n{GUIDES[0]}\n", "utf-8")
    main(["map", *(str(tmp_path / name) for name in ("genome", "reads")), "--outfmt", "bed", "-q"])
    assert capsys.readouterr() == ("chr(1),a\t0\t20\ta@é\t0\t+\n", "")


def test_too_many_chains_are_refused_at_once():
    with pytest.raises(glsw.OptionError, match="10,000 or fewer"):
        glsw.sample_trees(dict(zip("abcd", ROWS, strict=True)), chains=100_000_000)


@pytest.mark.parametrize(
    ("start", "row", "end"),
    [
        ("", ">{} a note\n{}\n", ""),
        ("#NEXUS\nbegin taxa; dimensions ntax=4 nchar=20; format datatype=dna;\nmatrix\n",
         "{} {}\n", ";\nend;\n"),
    ],
)  # fmt: skip
def test_quoted_taxa_and_a_matrix_in_the_taxa_block(tmp_path, start, row, end):
    names = "'Mus musculus'", "'Rattus'", "'Homo sapiens'", "'Pan'"
    (tmp_path / "tree").write_text("({}:0.1,{}:0.1,({}:0.1,{}:0.1):0.1);".format(*names))
    text = start + "".join(map(row.format, names, ROWS)) + end
    assert glsw.score_tree(text, tmp_path / "tree") == pytest.approx(-54.141, abs=1e-3)


def score_on(device):
    return glsw.compare(PEPTIDE, PEPTIDE, device=device)[0].score


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_is_forked_after_a_search_uses_the_cpu():
    assert score_on("gl") == 51
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert children.apply_async(score_on, ["auto"]).get(60) == 51
        with pytest.raises(glsw.DeviceError, match="spawn"):
            children.apply_async(score_on, ["gl"]).get(60)
