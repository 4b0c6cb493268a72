"""What the Python API accepts as sequences."""

import io
import subprocess
import sys

import pytest
from Bio.Seq import MutableSeq, Seq
from Bio.SeqRecord import SeqRecord

from glsw.errors import InputError
from glsw.host.io.reading import as_sequences


def read(source):
    found = as_sequences(source, "query")
    return [(found.title(i), found.residues(i).tobytes().decode()) for i in range(len(found))]


@pytest.mark.parametrize(
    "source",
    ["MKt", " 1 MK\nt\n", "M-K..t", b"MKt", Seq("MKt"), MutableSeq("MKt"), SeqRecord(Seq("MKt"))],
    ids=lambda source: type(source).__name__,
)
def test_one_unnamed_sequence(source):
    assert read(source) == [("query", "MKt")]


def test_fasta_text_may_hold_slashes_and_indentation():
    assert read("\n    >a/1 x.fa\n    MKT\n    >b\n    AY\n") == [("a/1 x.fa", "MKT"), ("b", "AY")]


def test_a_long_sequence_is_not_tried_as_a_path():
    assert read("MKT" * 10**6) == [("query", "MKT" * 10**6)]


def test_mixed_items():
    items = [
        "MK",
        Seq("AY"),
        SeqRecord(Seq("W"), id="a", description="a first"),
        SeqRecord(Seq("C"), id="b", description="second\nline"),
        ("c", "DE"),
        ">d\nFG",
    ]
    assert read(iter(items)) == [
        ("query_1", "MK"),
        ("query_2", "AY"),
        ("a first", "W"),
        ("b second line", "C"),
        ("c", "DE"),
        ("d", "FG"),
    ]


def test_a_mapping_gives_its_values():
    assert read({"alpha": "MK", "beta": Seq("AY")}) == [("alpha", "MK"), ("beta", "AY")]


def test_paths_open_files_and_sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "genes").write_text(">a\nMK\nT\n")
    for source in ("genes", tmp_path / "genes", io.StringIO(">a\nMK\nT\n")):
        assert read(source) == [("a", "MKT")]
    found = as_sequences("genes", "query")
    assert as_sequences(found, "other") is found


@pytest.mark.parametrize("name", ["db.fa", "DB.FASTA", "a.b.faa.gz", "db.prot", "a/b", "a\\b"])
def test_a_missing_file_is_never_a_sequence(name):
    with pytest.raises(InputError, match="no such file"):
        read(name)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("MK?T", r"query, line 1 \(query\): '\?' is not a residue"),
        (["MK", "M!"], r"query \(query_2\): '!' is not a residue"),
        (["a.fa", "MKW"], "'a.fa' is a file name"),
        ("", "is empty"),
        ([], "holds no sequences"),
        (Seq(None, 10), "query has no residues"),
        (None, "type NoneType"),
        (["MK", 3.5], r"\(query_2\): .* type float"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors(source, message):
    with pytest.raises(InputError, match=message):
        read(source)


def test_plain_sequences_do_not_load_biopython():
    script = (
        "import sys; from glsw.host.io.reading import as_sequences;"
        "as_sequences(['MK'], 'q'); as_sequences('>a\\nMK', 'q'); print('Bio' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
