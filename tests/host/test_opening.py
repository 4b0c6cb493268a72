"""Every kind of input is opened, unpacked and decoded alike."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys

import pytest

from glsw.errors import InputError
from glsw.host.io.made_database import write_database
from glsw.host.io.reading import read_chunks, read_sequences
from glsw.host.io.reads import read_reads
from glsw.host.scoring.matrices import load_matrix
from glsw.phylo.io.alignment import read_alignment
from glsw.phylo.io.newick import read_tree

NAMES = ["a", "Müller", "c"]
FASTA = "".join(f">{name}\nACGT\n" for name in NAMES)


def titles(path):
    found = read_sequences(path)
    return [found.title(index) for index in range(len(found))]


def read_ids(path):
    return [reads.id(n) for reads in read_reads(path, 1000) for n in range(len(reads.lengths))]


READERS = {
    "sequences": (titles, FASTA, NAMES),
    "reads": (read_ids, "".join(f"@{name}\nACGT\n+\n~~~~\n" for name in NAMES), NAMES),
    "matrix": (
        lambda path: load_matrix(path).table[3, :4].tolist(),
        "# Müller\nA 5\nC -4 6\nG -1 -5 7\nT -3 -2 -6 8\n",
        [-3, -2, -6, 8],
    ),
    "alignment": (lambda path: read_alignment(path).names, FASTA, NAMES),
    "tree": (lambda path: read_tree(path, NAMES).lengths, "(a:1,Müller:2,c:3);\n", [1, 2, 3, 0]),
}
each_reader = pytest.mark.parametrize(("read", "text", "expected"), READERS.values(), ids=READERS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "input"


@each_reader
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_encodings(path, read, text, expected, encoding):
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read(path) == expected


@each_reader
@pytest.mark.parametrize("codec", [gzip, bz2, lzma], ids=lambda codec: codec.__name__)
def test_an_archive_on_standard_input(monkeypatch, read, text, expected, codec):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(codec.compress(text.encode()))))
    assert read("-") == expected


@pytest.mark.parametrize("read", [read for read, _, _ in READERS.values()], ids=READERS)
def test_paths_that_lead_to_no_text(path, read):
    with pytest.raises(InputError, match="input: no such file"):
        read(path)
    with pytest.raises(InputError, match="is a folder"):
        read(path.parent)
    for content, cause in (b"", "is empty"), (b"\x7fELF\x02\x01" + bytes(50), "is a binary"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"input: {cause}"):
            read(path)


@pytest.mark.parametrize("title", ["±_s1", "®[E.", "½_1", "“x”", "é", "é charset=cp1252"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("residues", ["AA", "AAA", "A-.-*..-"])
def test_short_headers_that_look_like_another_encoding(path, title, encoding, residues):
    path.write_bytes(f">{title}\n{residues}\n".encode(encoding))
    assert titles(path) == [title]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_bare_sequence_with_no_byte_order_mark(path, encoding):
    path.write_bytes("CGTT\n".encode(encoding))
    assert read_sequences(path).letters.tobytes() == b"CGTT"


def test_joined_files_keep_their_own_encodings_also_in_a_made_database(path, tmp_path):
    plain = b">a\n" + b"ACGT" * 500_000 + b"\n"
    joined = (FASTA.encode(encoding) for encoding in ("cp1252", "utf-8-sig"))
    path.write_bytes(plain + b"".join(joined) + b">\x81\x80\nAC\n")
    write_database(read_chunks(path), tmp_path / "made")
    expected = ["a", *NAMES, *NAMES, "\ufffd€"]
    assert titles(path) == titles(tmp_path / "made") == read_ids(tmp_path / "made") == expected


def test_a_file_that_is_too_large_for_a_matrix(path):
    path.write_bytes(gzip.compress(b"ACGT\n" * 300_000))
    with pytest.raises(InputError, match="has over 1,048,576 bytes"):
        load_matrix(path)


def test_ascii_does_not_pay_for_the_import_that_tells_encodings(path):
    path.write_text(">a\nACGT\n")
    script = (
        "import sys; from glsw.host.io.reading import read_sequences;"
        "read_sequences(sys.argv[1]).title(0); assert 'charset_normalizer' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
