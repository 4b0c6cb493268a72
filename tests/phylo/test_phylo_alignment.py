import bz2
import gzip
import io
import logging
import lzma
from pathlib import Path

import pytest
from Bio import Align, AlignIO, SeqIO
from Bio.Seq import Seq

from glsw.errors import InputError
from glsw.phylo.io.alignment import read_alignment
from glsw.phylo.plan import make_plan

EXAMPLE = Path(__file__).parents[2] / "examples" / "alignment.nex"
DEBIAN = Path("/usr/share/doc/mrbayes/examples")
NAMES = ["one", "two", "cat"]
STATES = [[1, 2, 4, 8, 1, 2], [1, 2, 5, 8, 15, 2], [8, 2, 4, 15, 1, 15]]
FASTA = ">one first\nACGTAC\n>two\nACR\nT-C\n>cat\ntcg?an\n"
ROWS = "one ACGTAC\ntwo ACRT-C\ncat TCG?AN"


def nexus(matrix=ROWS, form="datatype=dna", size="ntax=3 nchar=6"):
    return f"#NEXUS\nbegin data;\ndimensions {size};\nformat {form};\nmatrix\n{matrix}\n;\nend;\n"


SPELLINGS = {
    "fasta": FASTA,
    "fasta with comments": "; made today\n\n" + FASTA,
    "nexus": nexus(),
    "capitals": nexus().replace("begin data", "BEGIN DATA").replace("=", " = "),
    "wrapped": nexus("one\nACG\nTAC\ntwo AC RT\n-C\ncat TCG\n?AN"),
    "one line": nexus(ROWS.replace("\n", " ")),
    "interleaved": nexus("one ACG\ntwo ACR\ncat TCG\n\ntwo T-C\none TAC\ncat ?AN", "interleave"),
    "undeclared interleaving": nexus("one ACG\ntwo ACR\ncat TCG\none TAC\ntwo T-C\ncat ?AN"),
    "matchchar": nexus("one ACGTAC\ntwo ..R.-.\ncat T..?.N", "matchchar=."),
    "own symbols": nexus(
        "one ACGTAC\ntwo **Z*.*\ncat T**0*N", 'matchchar=* gap=. missing=0 equate="Z={AG}"'
    ),
    "comments": nexus("[it's; [nested]\n]one ACG[4\n]TAC\ntwo[x] ACRT-C [6]\ncat TCG?AN"),
    "state sets": nexus("one ACGTAC\ntwo AC{A G}T-C\ncat TCG(A,C,G,T)A\n{ACGT}"),
    "rna": nexus(ROWS.replace("T", "U"), "datatype=rna"),
    "mixed of DNA alone": nexus(form="datatype=mixed(DNA:1-3,DNA:4-6)"),
    "taxa and characters": nexus(size="nchar=6").replace(
        "begin data;",
        "begin taxa; dimensions ntax=3; taxlabels one two cat; end; begin characters;",
    ),
    "relaxed": f" 3 6\n{ROWS}\n",
    "strict": "3 6\none       ACGTAC\ntwo       ..R.-.\ncat       TCG?AN",
    "phylip interleaved": "3 6\none ACGT\ntwo ACRT\ncat TCG?\n\nAC\n-C\nAN\n",
    "names in every block": "3 6\none ACGT\ntwo ACRT\ncat TCG?\n\none AC\ntwo -C\ncat AN\n",
    "phylip sequential": "3 6\none ACGT\nAC\ntwo\nACRT-C\ncat TCG?\nAN\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_alignment(spelling):
    alignment = read_alignment(io.StringIO(SPELLINGS[spelling]))
    assert (alignment.names, alignment.states.tolist()) == (NAMES, STATES)


@pytest.mark.parametrize("spelling", ["fasta", "interleaved", "strict"])
@pytest.mark.parametrize(
    ("line_end", "encoding", "pack"),
    [
        ("\r\n", "utf-8-sig", gzip.compress),
        ("\r", "utf-8", bz2.compress),
        ("\r\n", "utf-16", bytes),
        ("\n", "ascii", lzma.compress),
    ],
)
def test_ways_of_saving(tmp_path, spelling, line_end, encoding, pack):
    path = tmp_path / "data.txt"
    path.write_bytes(pack(SPELLINGS[spelling].replace("\n", line_end).encode(encoding)))
    alignment = read_alignment(path)
    assert (alignment.names, alignment.states.tolist()) == (NAMES, STATES)
    assert alignment.source == str(path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FASTA.encode())))
    assert read_alignment("-").states.tolist() == STATES


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (nexus("'a [b];' ACGTAC\n'it''s' ACGTAC\nO'Hara ACGTAC"), ["a [b];", "it's", "O'Hara"]),
        (nexus("HIV-1 ACGTAC\nHIV-2 ACGTAC\nA/duck/76 ACGTAC"), ["HIV-1", "HIV-2", "A/duck/76"]),
        ("3 2\nHomo sapieAC\nPan       AC\nGorilla_goAC\n", ["Homo sapie", "Pan", "Gorilla_go"]),
        ("3 2\nHomo_sapiens AC\nPan AC\nGorilla AC\n", ["Homo_sapiens", "Pan", "Gorilla"]),
        (">Homo a\nAC\n>Homo b\nAC\n>Pan\nAC\n", ["Homo a", "Homo b", "Pan"]),
    ],
)
def test_names(text, names):
    assert read_alignment(io.StringIO(text)).names == names


def test_python_objects():
    sources = [
        AlignIO.read(io.StringIO(FASTA), "fasta"),
        Align.read(io.StringIO(FASTA), "fasta"),
        SeqIO.parse(io.StringIO(FASTA), "fasta"),
        {"one": "ACGTAC", "two": Seq("ACRT-C"), "cat": b"TCG?AN"},
    ]
    for source in sources:
        alignment = read_alignment(source)
        assert (alignment.names, alignment.states.tolist()) == (NAMES, STATES)
    with pytest.raises(InputError, match="list is not an alignment"):
        read_alignment(["ACGT"] * 3)


def test_every_iupac_code():
    states = read_alignment(dict.fromkeys("abc", "ACGTURYSWKMBDHVN-?")).states
    assert states[0].tolist() == [1, 2, 4, 8, 8, 5, 10, 6, 9, 12, 3, 14, 13, 11, 7, 15, 15, 15]


@pytest.mark.parametrize(
    "form", ["fasta", "phylip", "phylip-sequential", "phylip-relaxed", "nexus"]
)
def test_the_example_as_biopython_reads_and_writes_it(tmp_path, form):
    theirs = AlignIO.read(EXAMPLE, "nexus")
    AlignIO.write(theirs, tmp_path / "copy", form)
    expected = [[1 << "ACGT".index(base) for base in record] for record in theirs]
    assert read_alignment(tmp_path / "copy").states.tolist() == expected
    assert read_alignment(EXAMPLE).states.tolist() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (nexus(form="datatype=protein"), "holds protein data"),
        (nexus(form="datatype=mixed(Standard:1-2,DNA:3-6)"), "holds mixed data"),
        (nexus(form="transpose"), "transposed"),
        (">a\nMKLVEF\n>b\nMKLVEF\n>c\nMKLVEF\n", "'a' looks like protein"),
        ("3 6\na MKLVEF\nb MKLVEF\nc MKLVEF\n", "'a' looks like protein"),
        (FASTA.replace("ACR", "AC1"), "'two' has '1' at site 3"),
        (FASTA.replace("ACR", "AC\u0416"), "'two' has '\u0416' at site 3"),
        (FASTA.replace("ACR", "AC."), "a gap or the first row's base"),
        (FASTA.replace("ACGTAC", "ACGTA"), "'one' has 5 sites, but others have 6"),
        (nexus(ROWS.replace("ACRT", "ACR")), "'two' has 5 sites, but nchar says 6"),
        (nexus("one ACG\nTA\ntwo ACR\nT-C\ncat TCG\n?AN"), "'one' has 5 sites"),
        (nexus(ROWS.replace("two", "tw o")), "'o' at site 1 is not a DNA letter"),
        ("3 6\n" + ROWS.replace("ACRT", "ACR"), "'two' has 5 sites, but the header says 6"),
        (FASTA.replace("cat", "two"), "duplicate name 'two', in rows 2 and 3"),
        (nexus(ROWS.replace("cat", "two")), "duplicate name 'two'"),
        (nexus("a ACG\na ACR\nc TCG\na TAC\na T-C\nc ?AN", "interleave"), "duplicate name 'a'"),
        (nexus("a ACG\nb ACR\nc TCG\na TAC\nB T-C\nc ?AN", "interleave"), "'B' is not in the"),
        ("3 6\n" + ROWS.replace("cat", "two"), "duplicate name 'two'"),
        (nexus(size="ntax=4 nchar=6"), "ntax says 4 taxa, but the matrix has 3"),
        (nexus(size="ntax=3"), "nchar is missing"),
        (nexus().replace("\n;", ""), "no ';' before 'end'"),
        (nexus("one .CGTAC\ntwo ACGTAC\ncat ACGTAC", "matchchar=."), "nothing to match"),
        (nexus("[" + ROWS), "line 6: the comment"),
        (nexus()[:-12], "truncated"),
        (FASTA[:-3], "truncated"),
        (f"4 6\n{ROWS}", "truncated"),
        (f"3 6\n{ROWS}\n" * 2, "several alignments"),
        (">a\nAC\n>b\nAC\n", r"too few taxa \(2\)"),
        (">a\n>b\n>c\n", "no sites"),
        ("CLUSTAL W\n", "Clustal"),
        ("\n", "is empty"),
    ],
)
def test_errors_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_alignment(io.StringIO(text))


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_alignment(tmp_path / "absent.nex")


def test_unapplied_commands_are_named(caplog):
    text = nexus() + "begin mrbayes; exclude 1-2; [sumt;] lset nst=6; lset rates=gamma; end;\n"
    with caplog.at_level(logging.WARNING, "glsw"):
        plan = make_plan(read_alignment(io.StringIO(text)), "JC", None, False)
    assert plan.data.states.tolist() == STATES
    assert "not applied: exclude, lset (2 times). Give --apply-block" in caplog.text


@pytest.mark.skipif(not DEBIAN.is_dir(), reason="needs Debian's mrbayes")
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("primates", (12, 898)),
        ("replicase", (9, 720)),
        ("finch", (4, 16119)),
        ("sceloporus", (123, 1606)),
    ],
)
def test_examples_of_mrbayes(name, shape):
    assert read_alignment(DEBIAN / f"{name}.nex").states.shape == shape
