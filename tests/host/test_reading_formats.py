"""FASTQ, GenBank, EMBL and Swiss-Prot."""

import pytest

from glsw.errors import InputError
from glsw.host.io import limits
from glsw.host.io.reading import as_sequences

FASTQ = "@r1 one\nACGT\n+\n@III\n@r2\nggN\n+r2\n+>;\n"
READS = [("r1 one", "ACGT"), ("r2", "ggN")]
GENBANK = """\
LOCUS       AB000001                  14 bp    DNA     linear   SYN 01-JAN-2020
DEFINITION  A made-up gène,
            in two lines.
ACCESSION   AB000001
VERSION     AB000001.2
FEATURES             Location/Qualifiers
     source          1..14
ORIGIN
        1 acgtacgtac ggnt
//
"""
EMBL = """\
ID   X00001; SV 1; linear; DNA; STD; SYN; 14 BP.
XX
AC   X00001;
XX
DE   A made-up gene
XX
SQ   Sequence 14 BP; 3 A; 3 C; 4 G; 3 T; 1 other;
     acgtacgtac ggnt                                                          14
//
"""
SWISS_PROT = """\
ID   TEST_HUMAN              Reviewed;          12 AA.
AC   P00001; Q00002;
DE   RecName: Full=Made up;
OS   Homo sapiens (Human).
SQ   SEQUENCE   12 AA;  1400 MW;  0123456789ABCDEF CRC64;
     MKTAYIAKQR QI
//
"""
GENE = ("AB000001.2 A made-up gène, in two lines", "ACGTACGTACGGNT")
ENTRIES = {
    "genbank": (GENBANK, GENE),
    "embl": (EMBL, ("X00001.1 A made-up gene", "ACGTACGTACGGNT")),
    "swiss-prot": (SWISS_PROT, ("P00001 RecName: Full=Made up;", "MKTAYIAKQRQI")),
}


@pytest.fixture(autouse=True, params=[11, 1000, limits.BLOCK_BYTES])
def _block_size(request, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", request.param)


def read(text):
    found = as_sequences(text.encode(), "in")
    return [(found.title(i), found.residues(i).tobytes().decode()) for i in range(len(found))]


@pytest.mark.parametrize(
    "text",
    [
        FASTQ,
        FASTQ.replace("\n", "\r\n"),
        FASTQ.replace("\n", " \n\n"),
        "\ufeff" + FASTQ,
        "@r1 one\nAC\nGT\n+\n@I\n@I\n@r2\ngg\nN\n+\n+\n>;\n",
    ],
)
def test_fastq(text):
    assert read((text * 2500).rstrip()) == READS * 2500


def test_reads_trimmed_to_nothing_are_skipped(caplog):
    assert read(FASTQ + "@gone\n\n+\n\n" + FASTQ) == READS * 2
    assert caplog.messages == ["in: skipped 1 empty record, starting with gone."]


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("@r3\nACGT\n", r"line 10 \(r3\): the file ends inside"),
        ("@r3\nACGT\n+\nII", r"line 12 \(r3\): the file ends inside"),
        ("@r3\nACGT\n+\nIIIII\n", r"line 12 \(r3\): the qualities do not match the 4"),
        ("@r3\nAC!T\n+\nIIII\n", r"line 10 \(r3\): '!' is not a residue"),
        ("@r3\nACGT\n@r4\nACGT\n", r"line 11 \(r3\): .* '\+' line missing"),
        (">r3\nACGT\n", r"line 9 \(r2\): .* does not start with '@'"),
    ],
)
def test_broken_fastq(ending, message):
    with pytest.raises(InputError, match=message):
        read(FASTQ + ending)


@pytest.mark.parametrize("name", ENTRIES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\n\n", "  \n"])
def test_entries(name, line_end, caplog):
    text, record = ENTRIES[name]
    assert read((text * 3).replace("\n", line_end).rstrip()) == [record] * 3
    assert not caplog.messages


@pytest.mark.parametrize("name", ENTRIES)
def test_truncated_entries(name):
    text, _ = ENTRIES[name]
    second_entry_line = text.count("\n") + 1
    for broken in (text + text[:-6], text + text[:-3] + text):
        with pytest.raises(InputError, match=rf"line {second_entry_line} .* no closing '//'"):
            read(broken)


def test_a_release_banner_is_passed_over():
    assert read("GBSYN1.SEQ   Genetic Sequence Data Bank\n\n" + GENBANK) == [GENE]


def test_a_plasmid_editor_s_loose_first_line():
    first_line = "LOCUS       my plasmid        14 bp ds-DNA     circular     1-Jan-2020"
    assert read(first_line + GENBANK[GENBANK.index("\n") :]) == [GENE]


@pytest.mark.parametrize("fields", ["", "DEFINITION  .\nACCESSION   .\nVERSION     .\n"])
def test_an_entry_with_no_accession_takes_its_locus_name(fields):
    text = f"LOCUS       pTest 4 bp DNA\n{fields}ORIGIN\n        1 acgt\n//\n"
    assert read(text) == [("pTest", "ACGT")]


def test_an_entry_with_no_sequence_is_skipped(caplog):
    contig = GENBANK.replace("ORIGIN\n        1 acgtacgtac ggnt", "CONTIG      join(X1.1:1..14)")
    assert read(contig + GENBANK) == [GENE]
    assert caplog.messages == ["in: skipped 1 empty record, starting with AB000001.2."]


def test_a_wrong_stated_length_draws_a_warning(caplog):
    assert read(GENBANK.replace(" ggnt", "")) == [(GENE[0], "ACGTACGTAC")]
    assert "states 14 residues but holds 10" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GENBANK + GENBANK.replace("ggnt", "gg?t"), r"line 19 \(AB000001\): '\?'"),
        (GENBANK + ">a\nACGT\n" + GENBANK, "line 11: an entry should start here"),
        (EMBL.replace("SV 1; linear; DNA; STD; SYN; ", ""), r"\(X00001\): .* cannot be read"),
    ],
    ids=["character", "mixed", "first-line"],
)
def test_broken_entries(text, message):
    with pytest.raises(InputError, match=message):
        read(text)
