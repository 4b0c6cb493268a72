"""Sequences from whatever a Python caller has in hand."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeGuard

from glsw.errors import InputError
from glsw.host.io import letters
from glsw.host.io.decoding import line_blocks
from glsw.host.io.fasta import parse_fasta
from glsw.host.io.files import is_blast_database, read_sequences, read_stream
from glsw.host.io.limits import BLOCK_BYTES
from glsw.host.io.spool import concatenate
from glsw.host.sequences import SequenceSet

_TEXT_TYPES = (str, bytes, bytearray, memoryview)
_MAX_PATH_LENGTH = 4096
# A dot is also a gap, so an unknown extension counts only in lower case after a name's one dot.
_FILE_NAME = re.compile(
    r"[/\\]"
    r"|\.(?i:f[anf]?[anq]|fas|fsa|fast[aq]|mfa|pep|seq|txt|gb|gbk|gbff|embl|dat|gz|bz2|xz|glsw)\Z"
    r"|\A[^.]+\.[a-z][a-z0-9]{0,7}\Z"
)


def as_sequences(source: object, default_name: str) -> SequenceSet:
    """Clean sequences from a path, an open file, text, Biopython objects, or several of those.

    A lone sequence with no name is called `default_name`, and several are numbered after it.
    A mapping's keys name its sequences, and a list may hold (name, sequence) pairs.
    """
    if isinstance(source, SequenceSet):
        return source
    if is_path(source):
        return read_sequences(source)
    if isinstance(source, _TEXT_TYPES):
        source = io.BytesIO(_encoded(source))
    if isinstance(source, io.IOBase) or hasattr(source, "read"):
        stream: Any = source
        return read_stream(stream, default_name)

    records: Iterable[tuple[str, object]]
    if _is_biopython(source, "Seq", "MutableSeq") or _is_biopython(source, "SeqRecord"):
        records = [(default_name, source)]
    elif isinstance(source, Mapping):
        records = ((str(name), sequence) for name, sequence in source.items())
    elif isinstance(source, Iterable):
        records = _numbered(source, default_name)
    else:
        raise _wrong_type_error(default_name, source)
    blocks = line_blocks(_fasta_pieces(records, default_name), default_name)
    return concatenate(parse_fasta(blocks, default_name, default_name, number_lines=False))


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
            f"{letters.place(source, None, header)}: {str(item)!r} is a file name among "
            "sequences. Give one file at a time."
        )
    elif isinstance(item, _TEXT_TYPES):
        text = _encoded(item)
    else:
        raise _wrong_type_error(letters.place(source, None, header), item)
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
