"""FASTA, however it was saved, and the limits on size."""

import errno
import io
import mmap
import random
import tempfile

import pytest

from glsw.errors import InputError
from glsw.host.io import limits
from glsw.host.io.reading import read_chunks, read_sequences

CLEAN = ">sp|P1 first\nMKTAY\nIAKqr*\n>two β-chain\nACDEF\n"
RECORDS = [("sp|P1 first", "MKTAYIAKqr*"), ("two β-chain", "ACDEF")]


def records(found):
    return [(found.title(i), found.residues(i).tobytes().decode()) for i in range(len(found))]


@pytest.fixture(params=[7, limits.BLOCK_BYTES], ids=["tiny-blocks", "real-blocks"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", request.param)
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / "in.fa").write_bytes(content.encode() if isinstance(content, str) else content)
        return records(read_sequences("in.fa"))

    return read


def random_records(count):
    rng = random.Random(5)
    return [
        (f"r{i} note", "".join(rng.choices("ACDEFGHIKLacgt*", k=rng.randint(1, 400))))
        for i in range(count)
    ]


def wrapped(pairs, width, end="\n"):
    return "".join(
        f">{header}{end}" + "".join(text[i : i + width] + end for i in range(0, len(text), width))
        for header, text in pairs
    )


SAVED_FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no-last-newline": CLEAN.rstrip(),
    "ctrl-z": CLEAN + "\x1a",
    "joined-files-with-marks": CLEAN.replace(">", "\ufeff>"),
    "notepad": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16-unmarked": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "blank-lines": "\n \n" + CLEAN.replace("\n", "\n\n"),
    "comments": "; a > b!\n" + CLEAN.replace("\n", "\n;note?\n"),
    "indented": "  " + CLEAN.replace("\n", " \n\t"),
    "numbered": CLEAN.replace("MKTAY", "  1 MKT\tAY 5"),
    "pasted": CLEAN.replace("MKTAY", "MK\xa0T\u200bA\u2009Y"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_as_the_clean_file(read, form, caplog):
    assert read(SAVED_FORMS[form]) == RECORDS
    assert not caplog.messages


def test_windows_code_page(read):
    assert read(">a café\nMK\xa0T\n".encode("cp1252")) == [("a café", "MKT")]


def test_duplicate_and_blank_headers_are_kept(read):
    assert read(">a\nM\n>a\nK\n>\nT\n") == [("a", "M"), ("a", "K"), ("", "T")]


@pytest.mark.parametrize("width", [1, 60, 1000])
def test_records_across_block_boundaries(read, width):
    expected = random_records(90)
    assert read(wrapped(expected, width, "\r\n")) == expected


def test_a_line_longer_than_any_header(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HEADER_BYTES", 20)
    assert read(">a\n" + "AC\u2009G" * 5000 + "\n>b\n" + "T" * 99) == [
        ("a", "ACG" * 5000),
        ("b", "T" * 99),
    ]


def test_a_bare_sequence_is_named_after_the_file(read, caplog):
    assert read("1 MKT AY\n6 IAK\n") == [("in", "MKTAYIAK")]
    assert not caplog.messages


def test_a_bare_list_of_peptides_draws_a_warning(read, caplog):
    assert read("MKT\nAYIAK\nQR\n") == [("in", "MKTAYIAKQR")]
    assert "read as one sequence" in caplog.text


def test_gaps_and_empty_records_warn_once_each(read, caplog):
    assert read(">a-1\nMK\n>b\n>c x\nA-C.\n>d\n--\n>e\nW\n>f\n") == [
        ("a-1", "MK"),
        ("c x", "AC"),
        ("e", "W"),
    ]
    assert caplog.messages == [
        "in.fa: dropped 4 gap characters, starting in c.",
        "in.fa: skipped 3 empty records, starting with b.",
    ]


def test_every_ascii_character_is_kept_dropped_or_refused(read):
    for character in map(chr, range(128)):
        content = f">a\nM{character}K\n"
        if character.isalpha() or character == "*":
            assert read(content) == [("a", f"M{character}K")]
        elif character in "0123456789 \t\n\r\v\f-.":
            assert read(content) == [("a", "MK")]
        else:
            with pytest.raises(InputError, match=r"line 2 \(a\)"):
                read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (">a\nMK\n\n>b c\nMK\nM@K\n>c\nM?", r"^in.fa, line 6 \(b\): '@' is not a residue"),
        (">a\r\n" + "MK\r\n" * 30_000 + "M%", r"line 30002 \(a\): '%'"),
        (">a\nMK>b\nMK\n", "line 2 .* joined without a newline"),
        (">a\nMKé\n", r"'é' \(U\+00E9\)"),
        ("My proteins\n>a\nMK\n", "line 2 .* text comes before this first header"),
        ("sp|P1\nMK\n", "line 1 .* start it with '>'"),
        ("", "is empty"),
        ("\n; nothing\n", "holds no sequences"),
        (">a MKTAY\n", "a has no residues"),
        (CLEAN.encode("utf-16")[:-1], "UTF-16 text but is truncated"),
        (b"\x7fELF\x02\x01" + bytes(50), "binary"),
        ("CLUSTAL W\n\na MKT\nb MKT\n", "Clustal"),
        (" 2 3\na MKT\nb MKT\n", "PHYLIP"),
        (">P1;CRAB\nalpha crystallin\nMKT*\n", "PIR"),
        ("<!DOCTYPE html>\n<html>", "web page"),
        ("{\\rtf1 >a}", "rich-text"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_errors_give_the_place_and_cause_in_one_line(read, content, message):
    with pytest.raises(InputError, match=message) as raised:
        read(content)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("limit", "fits", "too_much", "message"),
    [
        ("MAX_HEADER_BYTES", f">{'a' * 50}\nM", f">{'a' * 51}\nM", "line 1 .* than 50 bytes"),
        ("MAX_BLANK_BYTES", "\n" * 50 + ">a\nM", "\n" * 51, "over 50 blank"),
    ],
    ids=["header", "blanks"],
)
def test_limits(read, monkeypatch, limit, fits, too_much, message):
    monkeypatch.setattr(limits, limit, 50)
    assert len(read(fits)) == 1
    with pytest.raises(InputError, match=message):
        read(too_much)


def test_the_longest_sequence(read, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(limits, "MAX_RESIDUES", 100_000)
    assert read(wrapped([("a", "M" * 100_000)], 60)) == [("a", "M" * 100_000)]
    with pytest.raises(InputError, match=r"\(a\): .* longer than 100,000 residues"):
        read(wrapped([("a", "M" * 100_001), ("b", "K")], 60))


def test_chunks_hold_whole_records(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 2000)
    expected = random_records(2000)
    (tmp_path / "in.fa").write_text(wrapped(expected, 60))
    chunks = list(read_chunks(tmp_path / "in.fa"))
    assert [record for chunk in chunks for record in records(chunk)] == expected
    assert max(chunk.residue_count for chunk in chunks) < 70_000


@pytest.mark.parametrize("expected", [random_records(500), [("chr", "ACGT" * 9000)]])
def test_a_large_set_is_mapped_from_a_nameless_file(tmp_path, monkeypatch, expected):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 500)
    monkeypatch.setattr(limits, "SPILL_BYTES", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "in.fa").write_text(wrapped(expected, 60))
    found = read_sequences(tmp_path / "in.fa")
    assert records(found) == expected
    assert isinstance(found.letters.base.obj, mmap.mmap)
    del found
    assert [path.name for path in tmp_path.iterdir()] == ["in.fa"]


def test_a_full_disk_is_explained(read, monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(limits, "SPILL_BYTES", 4)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: FullDisk())
    with pytest.raises(InputError, match=r"No space left on device.*TMPDIR"):
        read(CLEAN)


@pytest.mark.parametrize("spill_bytes", [20_000, 10**6])
def test_arrays_that_outgrow_each_kind_of_storage(read, monkeypatch, spill_bytes):
    monkeypatch.setattr(limits, "RESERVE_BYTES", 300)
    monkeypatch.setattr(limits, "SPILL_BYTES", spill_bytes)
    expected = random_records(150)
    assert read(wrapped(expected, 60)) == expected
