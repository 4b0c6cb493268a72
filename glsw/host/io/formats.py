"""Rewrite FASTQ, and through Biopython GenBank, EMBL and Swiss-Prot, as FASTA."""

import io
import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from glsw.errors import InputError
from glsw.host.io import limits
from glsw.host.io.fasta import (
    BLANKS,
    first_invalid,
    invalid_character_error,
    place,
    with_plain_spaces,
)

ENTRY_START = re.compile(rb"^(LOCUS[ \t]+|ID   +)(\S.*)", re.MULTILINE)
_ENTRY_END = re.compile(rb"\n//.*\n")
_SEQUENCE_START = re.compile(rb"\n(?:ORIGIN|SQ   ).*")
_STATED_LENGTH = re.compile(rb"\s(\d{1,12}) +(?:bp|aa)\b", re.IGNORECASE)
_LOCUS_LINE = re.compile(r"\ALOCUS[ \t]+(\S+).*", re.ASCII)
_BLANK_LINES = re.compile(r"\n\s*(?=\n)")


def fastq_as_fasta(blocks: Iterable[bytes], source: str) -> Iterator[bytes]:
    """Line for line, so that later errors give the file's line numbers.

    Qualities are counted, which shows truncation and ends a wrapped record, and then dropped.
    """
    rewriter = FastqLines(source)
    open_line = bytearray()
    for block in blocks:
        if block.endswith(b"\n"):
            yield rewriter.rewrite(b"".join((open_line, block)).split(b"\n")[:-1])
            open_line.clear()
            continue
        open_line += block
        if len(open_line) > limits.MAX_FASTQ_LINE_BYTES:
            raise InputError(
                f"{place(source, rewriter.lines_read + 1)}: the line is longer than "
                f"{limits.MAX_FASTQ_LINE_BYTES:,} bytes. Give a sequence this long as FASTA."
            )
    rewriter.finish()


class FastqLines:
    """Follows FASTQ line by line. `take` returns each line as FASTA has it."""

    def __init__(self, source: str, lines_read: int = 0, keep_records: bool = False) -> None:
        self.lines_read = lines_read
        self.records: list[tuple[bytes, bytes, bytes]] = []  # header, residues, qualities
        self._keep_records = keep_records
        self._residues: list[bytes] = []
        self._qualities: list[bytes] = []
        self._source = source
        self._header = b""
        self.in_record = False
        self._length = 0
        self._quality_count: int | None = None  # None until the "+" line

    def rewrite(self, lines: list[bytes]) -> bytes:
        done: list[bytes] = []
        while len(done) < len(lines) and (self.in_record or not lines[len(done)]):
            done.append(self.take(lines[len(done)]))
        whole_records_end = len(lines) - (len(lines) - len(done)) % 4
        done += self._rewrite_regular(lines[len(done) : whole_records_end])
        done += map(self.take, lines[len(done) :])
        return b"\n".join(done) + b"\n"

    def finish(self) -> None:
        if self.in_record:
            raise self._error(
                "the file ends inside this record, before all of its qualities. Is it truncated?"
            )

    def _rewrite_regular(self, lines: list[bytes]) -> list[bytes]:
        """All of these lines at once if they are clean four-line records, or else none."""
        headers, sequences, pluses, qualities = (lines[start::4] for start in range(4))
        joined_headers = b"\n" + b"\n".join(headers)
        if not (
            joined_headers.count(b"\n@") == len(headers)
            and (b"\n" + b"\n".join(pluses)).count(b"\n+") == len(headers)
            and list(map(len, sequences)) == list(map(len, qualities))
            and b"".join(sequences).isalpha()
        ):
            return []
        self._header = headers[-1][1:]
        self.lines_read += len(lines)
        lines[0::4] = joined_headers.replace(b"\n@", b"\n>").split(b"\n")[1:]
        lines[2::4] = lines[3::4] = [b""] * len(headers)
        return lines

    def take(self, line: bytes) -> bytes:
        self.lines_read += 1
        plain = with_plain_spaces(line).strip()
        if not plain:
            return b""
        if self._quality_count is not None:
            self._take_qualities(b"".join(plain.split()))
        elif plain.startswith(b";"):
            pass
        elif not self.in_record:
            return self._start_record(line, plain)
        elif plain.startswith(b"+"):
            self._take_qualities(b"")
        else:
            return self._sequence_line(plain)
        return b""

    def _start_record(self, line: bytes, plain: bytes) -> bytes:
        if not plain.startswith(b"@"):
            raise self._error(
                "the line after this record does not start with '@'. "
                "Is a header missing, or another format mixed in?"
            )
        self._header, self.in_record, self._length = line.partition(b"@")[2], True, 0
        return b">" + self._header

    def _sequence_line(self, line: bytes) -> bytes:
        position = first_invalid(line)
        if position is not None:
            cure = "Is the record's '+' line missing?" if position == 0 else "Correct or remove it."
            raise invalid_character_error(self._place(), line, position, cure)
        self._residues.append(line.translate(None, BLANKS))
        self._length += len(self._residues[-1])
        return line

    def _take_qualities(self, qualities: bytes) -> None:
        self._qualities.append(qualities)
        self._quality_count = (self._quality_count or 0) + len(qualities)
        if self._quality_count > self._length:
            raise self._error(
                f"the qualities do not match the {self._length:,} residues in number. "
                "Repair or remove the record."
            )
        if self._quality_count == self._length:
            self.in_record, self._quality_count = False, None
            if self._keep_records:
                fields = b"".join(self._residues), b"".join(self._qualities)
                self.records.append((self._header.strip(), *fields))
            self._residues, self._qualities = [], []

    def _place(self) -> str:
        return place(self._source, self.lines_read, self._header)

    def _error(self, message: str) -> InputError:
        return InputError(f"{self._place()}: {message}")


def entries_as_fasta(blocks: Iterable[bytes], source: str) -> Iterator[bytes]:
    """Residues come out in upper case: these formats' lower case does not mean masking."""
    warned = False
    for line, entry in _entries(blocks, source):
        header, residues = _parse(entry, source, line)
        stated = _STATED_LENGTH.search(entry, 0, entry.index(b"\n"))
        if residues and stated and int(stated[1]) != len(residues) and not warned:
            warned = True
            logging.getLogger("glsw").warning(
                "%s: the entry states %d residues but holds %d.",
                place(source, line, header),
                int(stated[1]),
                len(residues),
            )
        yield b">" + header + b"\n"
        for start in range(0, len(residues), limits.BLOCK_BYTES):
            yield residues[start : start + limits.BLOCK_BYTES] + b"\n"


def _entries(blocks: Iterable[bytes], source: str) -> Iterator[tuple[int, bytes]]:
    """Each entry up to its "//" line, with the number of its first line."""
    held = bytearray()
    line = 1
    for block in blocks:
        search_from = max(len(held) - 1, 0)
        held += block
        while end := _ENTRY_END.search(held, search_from):
            text = bytes(memoryview(held)[: end.end()])
            del held[: len(text)]
            start = _entry_start(text, source, line)
            yield line + text.count(b"\n", 0, start), text[start:]
            line += text.count(b"\n")
            search_from = 0
        if len(held) > limits.MAX_ENTRY_BYTES:
            raise InputError(
                f"{place(source, line)}: the entry is longer than "
                f"{limits.MAX_ENTRY_BYTES:,} bytes. Give a sequence this long as FASTA."
            )
    if held.strip():
        text = bytes(held)
        start = _entry_start(text, source, line)
        raise _unended_error(text[start:], source, line + text.count(b"\n", 0, start))


def _entry_start(text: bytes, source: str, line: int) -> int:
    start = ENTRY_START.search(text)
    # A database release opens with a banner; stray text further on would be a lost record.
    if start is None or (line > 1 and text[: start.start()].strip()):
        line += text.count(b"\n", 0, len(text) - len(text.lstrip()))
        raise InputError(
            f"{place(source, line)}: an entry should start here with LOCUS or ID. "
            "Is another format mixed in?"
        )
    return start.start()


def _entry_name(entry: bytes) -> bytes:
    return b"".join(entry[:200].split()[1:2]).rstrip(b";")


def _unended_error(entry: bytes, source: str, line: int) -> InputError:
    return InputError(
        f"{place(source, line, _entry_name(entry))}: the entry has no closing '//' line. "
        "Is it truncated?"
    )


def _parse(entry: bytes, source: str, line: int) -> tuple[bytes, bytes]:
    """The entry's FASTA header and residues."""
    name = _entry_name(entry)
    if b"\nLOCUS  " in entry or b"\nID   " in entry:
        raise _unended_error(entry, source, line)
    sequence_start = _SEQUENCE_START.search(entry)
    if sequence_start:
        body = entry[sequence_start.end() : entry.rindex(b"\n//")]
        position = first_invalid(body)
        if position is not None:
            line += entry.count(b"\n", 0, sequence_start.end() + position)
            raise invalid_character_error(place(source, line, name), body, position)
    try:
        record = _biopython_record(entry)
    except Exception as error:  # Biopython meets bad input with errors of many types
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(
            f"{place(source, line, name)}: the entry cannot be read ({cause}). "
            "Export it again, or as FASTA."
        ) from error
    # Sequences that were never submitted have a placeholder for an accession.
    identifier = record.name if record.id in ("", ".", "<unknown id>", "unknown") else record.id
    description = record.description.replace("<unknown description>", "")
    header = f"{identifier} {description}".strip(" ").encode("latin-1")
    return header, bytes(record.seq) if record.seq.defined else b""


def _biopython_record(entry: bytes) -> Any:
    from Bio import SeqIO
    from Bio.GenBank.Scanner import EmblScanner, GenBankScanner

    # Latin-1 carries any bytes through unchanged.
    text = with_plain_spaces(entry).decode("latin-1")
    # Plasmid editors lay out the LOCUS line in ways that Biopython refuses; only its name matters.
    text = _LOCUS_LINE.sub(r"LOCUS       \1", text, count=1)
    handle = io.StringIO(_BLANK_LINES.sub("", text))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about annotation, which is not used
        if re.match(rb"ID .* AA\.[ \t]*\n", entry):
            return SeqIO.read(handle, "swiss")
        scanner: Any = GenBankScanner if entry.startswith(b"LOCUS") else EmblScanner
        return scanner().parse(handle, do_features=False)
