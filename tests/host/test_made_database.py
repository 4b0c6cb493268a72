"""The made database's format, and every way in which one can be wrong."""

import gzip
import io
import lzma
import mmap
import random
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from glsw.errors import InputError
from glsw.host.alphabets import DNA, check_letters
from glsw.host.io import limits, made_database
from glsw.host.io.made_database import PREAMBLE_BYTES, MadeDatabase, write_database
from glsw.host.io.reading import as_sequences, read_chunks, read_sequences
from glsw.host.sequences import SequenceSet

# This file stands for those that users hold. Never make it again.
VERSION_1 = Path(__file__).parents[1] / "data" / "version_1.glsw"
RECORDS = [
    ("sp|P1 first protein", "MKTAYIAKQRqisfvkshfs*"),
    ("two β-chain", "ACDEFUO"),
    ("", "W"),
]
CONTENT = VERSION_1.read_bytes()
LETTERS = range(PREAMBLE_BYTES, PREAMBLE_BYTES + 29)
OFFSETS = range(120, 184)
HEADERS = range(184, len(CONTENT))


def records(*sets):
    return [(s.title(i), s.residues(i).tobytes().decode()) for s in sets for i in range(len(s))]


def opened(content):
    return MadeDatabase(np.frombuffer(content, np.uint8), "db")


def flipped(position):
    content = bytearray(CONTENT)
    content[position] ^= 2
    return content


@pytest.fixture
def path(tmp_path):
    return tmp_path / "any name.fa"


def test_version_1_opens_whole():
    found = read_sequences(VERSION_1)
    assert records(found) == records(*read_chunks(VERSION_1)) == RECORDS
    assert found.distinct_letters == b"*ACDEFIKMOQRTUWYfhikqsv"


def test_what_is_written_is_the_documented_layout(path):
    write_database([SequenceSet.of([record], "in") for record in RECORDS], path)
    assert path.read_bytes() == CONTENT
    assert struct.unpack_from("<8sIQQQ", CONTENT) == (b"\x89GLSW\r\n\x1a", 1, 3, 29, 31)
    assert struct.unpack_from("<8q", CONTENT, 120) == (0, 21, 28, 29, 0, 19, 31, 31)
    covered = CONTENT[88:117], CONTENT[120:152], CONTENT[152:184], CONTENT[184:], CONTENT[:84]
    assert struct.unpack_from("<5I", CONTENT, 68) == tuple(map(zlib.crc32, covered))


def test_many_chunks_in_and_out(path, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 700)
    monkeypatch.setattr(made_database, "_AT_ONCE", 100)
    rng = random.Random(1)
    expected = [(f"r{n}", "".join(rng.choices("ACGt", k=rng.randint(1, 150)))) for n in range(900)]
    (tmp_path / "in").write_text("".join(f">{header}\n{text}\n" for header, text in expected))
    write_database(read_chunks(tmp_path / "in"), path)
    chunks = list(read_chunks(path))
    assert records(read_sequences(path)) == records(*chunks) == expected
    assert max(chunk.residue_count for chunk in chunks) == 150


def test_a_file_is_mapped_whatever_its_name(path):
    path.write_bytes(CONTENT)
    found = as_sequences(str(path), "db")
    assert isinstance(found.letters.base.base.obj, mmap.mmap)
    assert records(found) == RECORDS


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
def test_streams_and_archives(path, pack, monkeypatch):
    monkeypatch.setattr(limits, "SPILL_BYTES", 100)
    path.write_bytes(pack(CONTENT))
    assert records(read_sequences(path)) == RECORDS
    assert records(as_sequences(io.BytesIO(pack(CONTENT)), "db")) == RECORDS


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_truncated_anywhere(path, pack):
    for size in range(len(made_database.SIGNATURE), len(CONTENT)):
        path.write_bytes(pack(CONTENT[:size]))
        with pytest.raises(InputError, match=r"name\.fa: the made database is truncated"):
            read_sequences(path)


def test_damage_to_the_preamble_or_offsets_is_found_on_opening():
    for position in (*range(8), *range(12, PREAMBLE_BYTES), *OFFSETS):
        with pytest.raises(InputError, match="db: the made database is damaged"):
            opened(flipped(position))


def test_damage_to_the_text_is_found_on_reading_through():
    for position in (*LETTERS, *HEADERS):
        database = opened(flipped(position))
        with pytest.raises(InputError, match=r"damaged in its (residues|headers)"):
            list(database.checked_chunks())


@pytest.mark.parametrize("offsets", [[0, 22, 21, 29], [0, 21, 21, 29], [0, 21, 30, 29]])
def test_offsets_out_of_order_are_refused_despite_their_checksum(path, offsets):
    write_database([replace(SequenceSet.of(RECORDS, "in"), offsets=np.array(offsets))], path)
    with pytest.raises(InputError, match="damaged in its offsets"):
        read_sequences(path)


def test_a_newer_format():
    with pytest.raises(InputError, match=r"format 2, .* Upgrade glsw"):
        opened(CONTENT[:8] + struct.pack("<I", 2))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_joined_files(path, pack):
    path.write_bytes(pack(CONTENT * 2))
    with pytest.raises(InputError, match="cannot be joined"):
        read_sequences(path)


def test_dna_is_checked_without_reading_its_letters(path):
    write_database([SequenceSet.of([("a", "ACGTn")], "in")], path)
    path.write_bytes(path.read_bytes().replace(b"ACGTn", b"EEEEE"))
    check_letters(read_sequences(path), DNA)
    with pytest.raises(InputError, match=r"record 1 \(sp\|P1\), position 6: 'I'"):
        check_letters(read_sequences(VERSION_1), DNA)
