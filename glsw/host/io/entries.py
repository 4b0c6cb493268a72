"""Rewrite the entries of GenBank, EMBL and Swiss-Prot files as FASTA, through Biopython."""

import io
import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from glsw.errors import InputError
from glsw.host.io import letters, limits

ENTRY_START = re.compile(rb"^(LOCUS[ \t]+|ID   +)(\S.*)", re.MULTILINE)
_ENTRY_END = re.compile(rb"\n//.*\n")
_SEQUENCE_START = re.compile(rb"\n(?:ORIGIN|SQ   ).*")
_STATED_LENGTH = re.compile(rb"\s(\d{1,12}) +(?:bp|aa)\b", re.IGNORECASE)
_LOCUS_LINE = re.compile(r"\ALOCUS[ \t]+(\S+).*", re.ASCII)
_BLANK_LINES = re.compile(r"\n\s*(?=\n)")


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
                letters.place(source, line, header),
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
                f"{letters.place(source, line)}: the entry is longer than "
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
            f"{letters.place(source, line)}: an entry should start here with LOCUS or ID. "
            "Is another format mixed in?"
        )
    return start.start()


def _entry_name(entry: bytes) -> bytes:
    return b"".join(entry[:200].split()[1:2]).rstrip(b";")


def _unended_error(entry: bytes, source: str, line: int) -> InputError:
    return InputError(
        f"{letters.place(source, line, _entry_name(entry))}: the entry has no closing '//' line. "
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
        position = letters.first_invalid(body)
        if position is not None:
            line += entry.count(b"\n", 0, sequence_start.end() + position)
            raise letters.invalid_character_error(letters.place(source, line, name), body, position)
    try:
        record = _biopython_record(entry)
    except Exception as error:  # Biopython meets bad input with errors of many types
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(
            f"{letters.place(source, line, name)}: the entry cannot be read ({cause}). "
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
    text = letters.with_plain_spaces(entry).decode("latin-1")
    # Plasmid editors lay out the LOCUS line in ways that Biopython refuses; only its name matters.
    text = _LOCUS_LINE.sub(r"LOCUS       \1", text, count=1)
    handle = io.StringIO(_BLANK_LINES.sub("", text))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about annotation, which is not used
        if re.match(rb"ID .* AA\.[ \t]*\n", entry):
            return SeqIO.read(handle, "swiss")
        scanner: Any = GenBankScanner if entry.startswith(b"LOCUS") else EmblScanner
        return scanner().parse(handle, do_features=False)
