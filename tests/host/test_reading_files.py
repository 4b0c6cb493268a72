"""Archives, pipes, and paths that lead to no sequence file."""

import bz2
import gzip
import io
import lzma
import os
import random
import tarfile
import threading
import zipfile
from contextlib import suppress

import pytest
from Bio import bgzf

from glsw.errors import InputError
from glsw.host.io import limits
from glsw.host.io.reading import read_sequences

RESIDUES = bytes(random.Random(1).choices(b"ACGT", k=9000))
FASTA = b">a\n" + RESIDUES + b"\n"
each_codec = pytest.mark.parametrize("codec", [gzip, bz2, lzma], ids=lambda codec: codec.__name__)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "input"


@each_codec
@pytest.mark.parametrize("block_bytes", [3, 100, len(FASTA), limits.BLOCK_BYTES])
def test_every_member_is_read(path, monkeypatch, codec, block_bytes):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block_bytes)
    member = codec.compress(FASTA)
    path.write_bytes(member + codec.compress(b"") + member + bytes(8) + member + bytes(4))
    found = read_sequences(path)
    assert found.offsets.tolist() == [0, 9000, 18000, 27000]
    assert found.letters.tobytes() == RESIDUES * 3


@each_codec
@pytest.mark.parametrize("kept", [5, 500, -1])
@pytest.mark.parametrize("whole_members", [0, 1])
def test_truncation_is_an_error(path, codec, kept, whole_members):
    member = codec.compress(FASTA)
    path.write_bytes(member * whole_members + member[:kept])
    with pytest.raises(InputError, match="data is truncated"):
        read_sequences(path)


@each_codec
def test_a_damaged_later_member_is_an_error(path, codec):
    member = codec.compress(FASTA)
    path.write_bytes(member + b"?" + member[1:])
    with pytest.raises(InputError, match="data is damaged"):
        read_sequences(path)


@each_codec
def test_no_cut_or_flipped_byte_loses_a_later_member(path, codec):
    member = codec.compress(b">a\nACGT\n")
    for position in range(1, len(member)):
        path.write_bytes(member + member[:position])
        with pytest.raises(InputError, match=r"data is (truncated|damaged)"):
            read_sequences(path)
    for position, byte in enumerate(member):
        path.write_bytes(member + member[:position] + bytes([byte ^ 16]) + member[position + 1 :])
        with suppress(InputError):  # no checksum covers some bytes, such as gzip's date
            assert read_sequences(path).letters.tobytes() == b"ACGTACGT"


def test_bgzip_cut_between_members_draws_a_warning(path, caplog):
    with bgzf.BgzfWriter(str(path)) as file:
        file.write(FASTA)
    assert read_sequences(path).letters.tobytes() == RESIDUES
    assert not caplog.messages
    path.write_bytes(path.read_bytes()[:-28])
    read_sequences(path)
    assert "may be truncated" in caplog.text


def test_a_bare_sequence_compressed_twice(tmp_path):
    (tmp_path / "gene.fa.gz").write_bytes(gzip.compress(gzip.compress(b"MKT")))
    found = read_sequences(tmp_path / "gene.fa.gz")
    assert (found.id(0), found.letters.tobytes()) == ("gene", b"MKT")


@pytest.mark.parametrize("start", [b"", b">", b">a\nMK\n", b"@a\n"])
def test_a_flood_of_zeros_is_refused_before_its_end(path, start):
    path.write_bytes(gzip.compress(start + bytes(2**23), 1)[:-9])
    with pytest.raises(InputError, match="binary"):
        read_sequences(path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(FASTA))))
    found = read_sequences("-")
    assert (found.source, found.letters.tobytes()) == ("standard input", RESIDUES)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@each_codec
def test_a_named_pipe(path, codec):
    os.mkfifo(path)
    writer = threading.Thread(target=path.write_bytes, args=[codec.compress(FASTA)], daemon=True)
    writer.start()
    assert read_sequences(path).letters.tobytes() == RESIDUES
    writer.join()


def test_missing_files_and_folders(path):
    with pytest.raises(InputError, match="input: no such file"):
        read_sequences(path)
    with pytest.raises(InputError, match="is a folder"):
        read_sequences(path.parent)


@pytest.mark.parametrize("name", ["db", "db.pin", "db.psq"])
def test_a_blast_database_needs_blastdbcmd(tmp_path, name, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "db.pin").write_bytes(bytes(8))
    (tmp_path / "db.psq").write_bytes(bytes(8))
    with pytest.raises(InputError, match=r"BLAST database.*needs blastdbcmd"):
        read_sequences(tmp_path / name)


@pytest.mark.parametrize(("member", "message"), [("a.fa", "zip"), ("word/document.xml", "Word")])
def test_zip_and_word_files(path, member, message):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(member, FASTA)
    with pytest.raises(InputError, match=f": is a {message}"):
        read_sequences(path)


def test_a_compressed_tar_archive(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.fa"))
    with pytest.raises(InputError, match="is a tar archive"):
        read_sequences(path)
