"""Sequences from files and from Python objects.

A file is opened and cut into lines (`files`), and its format told from its content. Every format
is rewritten as FASTA (`formats`), so that one parser (`fasta`) cleans and checks them all.
A made database needs no parsing.
"""

import io
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, TypeGuard, cast

from glsw.errors import InputError
from glsw.host.alphabets import certain_alphabet
from glsw.host.io.blast_databases import is_blast_database
from glsw.host.io.fasta import BLANKS, parse_fasta, place, with_plain_spaces
from glsw.host.io.files import (
    HEAD_BYTES,
    Input,
    Source,
    line_blocks,
    opened,
)
from glsw.host.io.formats import ENTRY_START, entries_as_fasta, fastq_as_fasta
from glsw.host.io.limits import BLOCK_BYTES
from glsw.host.io.made_database import open_database
from glsw.host.io.spool import concatenate
from glsw.host.sequences import SequenceSet

_SAVE_AS_TEXT = "Save the sequences as plain text in FASTA format."
_CONVERT = "Convert it to FASTA."
_OR_PROFILE = "Convert it to FASTA, or search with it by giving --profile."

# Files that are given by mistake. Some of the text ones would pass for residues.
_OTHER_BINARY_FORMATS = {
    rb"PK\x03\x04.*(word/|xl/|\[Content_Types\]|opendocument)|\xd0\xcf\x11\xe0": (
        f"a Word, Excel or other office document. {_SAVE_AS_TEXT}"
    ),
    rb"PK(\x03\x04|\x05\x06)": "a zip archive. Unzip it and give the sequence file inside.",
    rb".{257}ustar(\x00|  \x00)": "a tar archive. Unpack it and give the sequence file inside.",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7-Zip or RAR archive. Unpack it and give the sequence file inside.",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or pipe it in from 'zstd -dc'.",
    rb"%PDF-": f"a PDF document. {_SAVE_AS_TEXT}",
    rb"BAM\x01|CRAM[\x01-\x04]": "BAM or CRAM. Convert it with 'samtools fasta'.",
    rb"\x43\x27\x41\x1a": "a 2bit genome. Convert it with twoBitToFa.",
    rb"ABIF\x00": "a sequencing trace. Export its base calls as FASTA.",
    rb"\x09\0\0\0\x0eSnapGene": "a SnapGene file. Export it as FASTA or GenBank.",
    rb"\0\0\0[\x04\x05]\0\0\0[\0\x01]": "part of a BLAST database. Give the database's name.",
}
_OTHER_TEXT_FORMATS = {
    rb"\{\\rtf": f"a rich-text document. {_SAVE_AS_TEXT}",
    rb"(?i)<(!doctype|html|\?xml)": "a web page or XML. Download the sequences as FASTA.",
    rb"version \S+git-lfs": "a Git LFS pointer. Fetch the real file with 'git lfs pull'.",
    rb"@(HD\tVN|SQ\tSN):": "SAM. Convert it with 'samtools fasta'.",
    rb"CLUSTAL\b|MUSCLE \(": f"a Clustal alignment. {_OR_PROFILE}",
    rb"# STOCKHOLM": f"a Stockholm alignment. {_OR_PROFILE}",
    rb"Last position-specific scoring": "a PSSM. Search with it by giving --profile.",
    rb"(?i)#NEXUS": f"a NEXUS file. {_CONVERT}",
    rb"\d+[ \t]+\d+[ \t]*\n[ \t]*[A-Za-z_]": f"a PHYLIP alignment. {_CONVERT}",
    rb">(P1|F1|DL|DC|RL|RC);.*\n.*[^A-Z*\n-]": f"in PIR format. {_CONVERT}",
    rb"HEADER    |ATOM   ": "a PDB structure. Give its sequence as FASTA.",
    rb"##gff-version": "a GFF annotation. Give the FASTA file that it describes.",
}
_CONTENT_LINE = re.compile(rb"^[ \t]*([^;\s].*)", re.MULTILINE)
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x19]")

_TEXT_TYPES = (str, bytes, bytearray, memoryview)
_MAX_PATH_LENGTH = 4096
_PLAIN = re.compile(r"[A-Z]{1,100000}")
_WORD = re.compile(r"(?![acgtun]+\Z)[a-z]{1,20}\d*")
# A dot is also a gap, so an unknown extension counts only in lower case after a name's one dot.
_FILE_NAME = re.compile(
    r"[/\\]"
    r"|\.(?i:f[anf]?[anq]|fas|fsa|fast[aq]|mfa|pep|seq|txt|gb|gbk|gbff|embl|dat|gz|bz2|xz|glsw)\Z"
    r"|\A[^.]+\.[a-z][a-z0-9]{0,7}\Z"
)


def read_sequences(
    source: Source, stream_name: str = "", spill: int | None = None, keep_empty: bool = False
) -> SequenceSet:
    """Every record of a sequence file or a made database; "-" is standard input.

    Past `spill` bytes, they are kept in a temporary file.
    """
    with opened(source, stream_name) as file:
        if made := open_database(file):
            return made.sequences
        return concatenate(parse_blocks(file, *text_blocks(file), keep_empty), spill)


def read_joined(paths: Sequence[str | os.PathLike[str]]) -> SequenceSet:
    """The records of one or more files, as one database."""
    names, kinds = [], {}

    def each() -> Iterator[SequenceSet]:
        for path in paths:
            sequences = read_sequences(path)
            names.append(sequences.source)
            if kind := len(paths) > 1 and certain_alphabet(sequences):
                kinds[kind.label] = sequences.source
            if len(kinds) > 1:
                raise InputError(
                    f"{kinds['DNA']} looks like DNA, but {kinds['protein']} looks like protein. "
                    "Search them one at a time."
                )
            yield sequences

    return replace(concatenate(each()), source=" ".join(names))


def read_chunks(source: Source) -> Iterator[SequenceSet]:
    """The same records in order, a block of text's worth at a time, and never part of a record."""
    with opened(source) as file:
        made = open_database(file)
        yield from made.checked_chunks() if made else parse_blocks(file, *text_blocks(file))


def text_blocks(file: Input) -> tuple[bytes, Iterator[bytes]]:
    """The start of the content, and all the lines. Refuses files that are given by mistake."""
    source = file.name
    if not file.head:
        raise InputError(f"{source}: is empty. Give at least one sequence.")
    for signature, description in _OTHER_BINARY_FORMATS.items():
        if re.match(signature, file.head, re.DOTALL):
            raise InputError(f"{source}: is {description}")

    head, blocks = _first_content(line_blocks(file.pieces, source))
    for signature, description in _OTHER_TEXT_FORMATS.items():
        if re.match(signature, head):
            raise InputError(f"{source}: is {description}")
    return head, blocks


def is_bare(head: bytes) -> bool:
    """Whether this is text in none of the formats."""
    is_entry = ENTRY_START.search(head.partition(b"\n>")[0])
    has_header = head.startswith((b">", b"@")) or b"\n>" in head
    return bool(head) and not (has_header or is_entry or _CONTROL_CHARACTER.search(head))


def parse_blocks(
    file: Input, head: bytes, blocks: Iterator[bytes], keep_empty: bool = False
) -> Iterator[SequenceSet]:
    source, bare_name = file.name, file.stem
    if head.startswith(b">"):
        yield from parse_fasta(blocks, source, bare_name, keep_empty=keep_empty)
    elif _CONTROL_CHARACTER.search(head):
        raise InputError(
            f"{source}: is a binary or damaged file, not sequence text. "
            "Give FASTA, FASTQ, GenBank, EMBL or Swiss-Prot."
        )
    elif head.startswith(b"@"):
        yield from parse_fasta(
            fastq_as_fasta(blocks, source), source, bare_name, keep_empty=keep_empty
        )
    elif ENTRY_START.search(head.partition(b"\n>")[0]):
        fasta = entries_as_fasta(blocks, source)
        yield from parse_fasta(fasta, source, bare_name, number_lines=False, keep_empty=keep_empty)
    else:
        yield from parse_fasta(blocks, source, bare_name)
        _warn_of_uneven_lines(head, source)


def _first_content(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The start of what follows blank and comment lines, and the stream with it put back."""
    seen = b""
    for block in blocks:
        seen += block
        if len(seen) >= 16 * HEAD_BYTES:
            break
    content = _CONTENT_LINE.search(with_plain_spaces(seen))
    head = seen[content.start(1) :][:HEAD_BYTES] if content else b""
    return head, chain([seen] if seen else [], blocks)


def _warn_of_uneven_lines(head: bytes, source: str) -> None:
    """A wrapped sequence has even lines; a list of peptides or a title without ">" has not."""
    lines = _CONTENT_LINE.findall(with_plain_spaces(head))
    widths = [len(line.translate(None, BLANKS)) for line in lines]
    widths = [width for width in widths if width]
    if widths and (len(set(widths[:-1])) > 1 or widths[-1] > widths[0]):
        logging.getLogger("glsw").warning(
            "%s: lines of uneven length with no header were read as one sequence. "
            "If they are several, give each a '>' header.",
            source,
        )


def as_sequences(
    source: object, default_name: str, spill: int | None = None, keep_empty: bool = False
) -> SequenceSet:
    """Clean sequences from a path, an open file, text, Biopython objects, or several of those.

    A lone sequence with no name is called `default_name`, and several are numbered after it.
    A mapping's keys name its sequences, and a list may hold (name, sequence) pairs.
    """
    if isinstance(source, SequenceSet):
        return source
    if is_path(source):
        return read_sequences(source, "", spill, keep_empty)
    if paths := paths_in(source):
        return read_joined(paths)
    if default_name == "subject" and isinstance(source, str) and _WORD.fullmatch(source):
        logging.getLogger("glsw").warning(
            "there is no file called %s, so the database is that word, read as a sequence", source
        )
    if isinstance(source, str) and _PLAIN.fullmatch(source):  # the parser takes 0.3 ms to start
        return SequenceSet.of([(default_name, source)], default_name)
    if isinstance(source, _TEXT_TYPES):
        source = io.BytesIO(_encoded(source))
    if isinstance(source, io.IOBase) or hasattr(source, "read"):
        stream: Any = source
        return read_sequences(stream, default_name, spill, keep_empty)

    records: Iterable[tuple[str, object]]
    if _is_biopython(source, "Seq", "MutableSeq") or _is_biopython(source, "SeqRecord"):
        records = [(default_name, source)]
    elif hasattr(source, "columns"):  # iterating over a table gives its columns' names
        raise InputError(
            f"{default_name}: a {type(source).__name__} is a table. Pass one column, such as "
            'table["sequence"], or a dict, such as dict(zip(table["name"], table["sequence"])).'
        )
    elif isinstance(source, Mapping) or _is_labelled(source):
        records = ((str(name), sequence) for name, sequence in cast(Any, source).items())
    elif isinstance(source, Iterable):
        records = _numbered(source, default_name)
    else:
        raise _wrong_type_error(default_name, source)
    blocks = line_blocks(_fasta_pieces(records, default_name), default_name)
    names = default_name, default_name
    return concatenate(
        parse_fasta(blocks, *names, number_lines=False, keep_empty=keep_empty), spill
    )


def paths_in(source: object) -> list[str | os.PathLike[str]]:
    """The files of a path, or of a list of nothing but paths."""
    if not isinstance(source, list | tuple):
        return [source] if is_path(source) else []
    return list(source) if all(map(is_path, source)) else []


def is_path(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, os.PathLike) or (isinstance(source, str) and _names_a_file(source))


def _names_a_file(text: str) -> bool:
    return (
        text == "-"
        or _looks_like_a_file(text)
        or (len(text) <= _MAX_PATH_LENGTH and (os.path.exists(text) or is_blast_database(text)))
    )


def _looks_like_a_file(text: str) -> bool:
    name = text.strip()
    if len(name) > _MAX_PATH_LENGTH or name.startswith(">") or "\n" in name or "\r" in name:
        return False
    return bool(_FILE_NAME.search(name))


def _is_labelled(column: Any) -> bool:
    """As a pandas Series is, unless its rows are just numbered."""
    return hasattr(column, "items") and all(isinstance(name, str) for name, _ in column.items())


def _is_biopython(value: object, module_name: str, *other_classes: str) -> bool:
    """Nobody holds an object of a module that is not loaded, so this never imports one."""
    module = sys.modules.get(f"Bio.{module_name}")
    return module is not None and any(
        isinstance(value, getattr(module, name)) for name in (module_name, *other_classes)
    )


def _encoded(text: str | bytes | bytearray | memoryview) -> bytes:
    return text.encode(errors="replace") if isinstance(text, str) else bytes(text)


def _numbered(items: Iterable[object], default_name: str) -> Iterator[tuple[str, object]]:
    for number, item in enumerate(items, 1):
        if isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str):
            yield item[0], item[1]
        else:
            yield f"{default_name}_{number}", item


def _fasta_pieces(records: Iterable[tuple[str, object]], source: str) -> Iterator[bytes]:
    held = bytearray()
    for name, item in records:
        held += _fasta_text(name, item, source)
        while len(held) >= BLOCK_BYTES:
            yield bytes(held[:BLOCK_BYTES])
            del held[:BLOCK_BYTES]
    yield bytes(held)


def _fasta_text(name: str, item: Any, source: str) -> bytes:
    if _is_biopython(item, "SeqRecord"):
        name = _record_title(item, name)
        item = b"" if item.seq is None else item.seq
    header = _encoded(" ".join(name.splitlines()))
    if _is_biopython(item, "Seq", "MutableSeq"):
        text = bytes(item) if item.defined else b""
    elif isinstance(item, os.PathLike) or (isinstance(item, str) and _looks_like_a_file(item)):
        raise InputError(
            f"{place(source, None, header)}: {str(item)!r} is a file name among "
            "sequences. Give either files or sequences."
        )
    elif isinstance(item, _TEXT_TYPES):
        text = _encoded(item)
    else:
        raise _wrong_type_error(place(source, None, header), item)
    if text.lstrip().startswith(b">"):
        return text + b"\n"
    return b">%b\n%b\n" % (header, text)


def _record_title(record: Any, default_name: str) -> str:
    identifier = default_name if record.id in (None, "", "<unknown id>") else str(record.id)
    description = "" if record.description == "<unknown description>" else record.description or ""
    # Biopython's FASTA reader repeats the id at the start of the description.
    if description.split(maxsplit=1)[:1] == [identifier]:
        return description
    return f"{identifier} {description}".rstrip()


def _wrong_type_error(where: str, value: object) -> InputError:
    return InputError(
        f"{where}: an object of type {type(value).__name__} is not a sequence. "
        "Give a path, a str, a Seq or a SeqRecord."
    )
