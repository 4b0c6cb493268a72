"""Read a file, a pipe or standard input, front to back."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from glsw.errors import InputError
from glsw.host.io import limits
from glsw.host.io.formats import BLAST_DATABASE, parse
from glsw.host.io.made import mapped_database
from glsw.host.io.made_database import MadeDatabase
from glsw.host.io.spool import concatenate
from glsw.host.sequences import SequenceSet

_ARCHIVE_SUFFIXES = {".gz", ".bgz", ".bz2", ".xz"}
_BLAST_SUFFIXES = [
    f".{molecule}{part}" for molecule in "pn" for part in ("in", "al", "sq", "hr", "db")
]


def read_sequences(path: str | os.PathLike[str]) -> SequenceSet:
    """Every record of a sequence file or a made database; "-" is standard input."""
    with _content_of(path) as content:
        return _whole(content)


def read_chunks(path: str | os.PathLike[str]) -> Iterator[SequenceSet]:
    """The same records in order, a block of text's worth at a time, and never part of a record."""
    with _content_of(path) as content:
        yield from content.checked_chunks() if isinstance(content, MadeDatabase) else content


def read_stream(stream: IO[bytes] | IO[str], name: str) -> SequenceSet:
    return _whole(parse(pieces_of(stream, name), name, name))


def _whole(content: MadeDatabase | Iterator[SequenceSet]) -> SequenceSet:
    return content.sequences if isinstance(content, MadeDatabase) else concatenate(content)


@contextmanager
def _content_of(path: str | os.PathLike[str]) -> Iterator[MadeDatabase | Iterator[SequenceSet]]:
    with opened(path) as (stream, source, bare_name):
        made = mapped_database(stream, source) if os.fsdecode(path) != "-" else None
        yield made or parse(pieces_of(stream, source), source, bare_name)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[tuple[io.BufferedReader, str, str]]:
    """The stream, its name in messages, and the name for a sequence in it that has no header."""
    name = os.fsdecode(path)
    if name == "-":
        source = "standard input"
        if sys.stdin is None:
            raise InputError(f"{source}: is closed. Pipe sequences in, or name a file.")
        stream: Any = getattr(sys.stdin, "buffer", sys.stdin)
        yield stream, source, "stdin"
        return
    source = name if name.isprintable() and name else repr(name)
    with _open(name, source) as file:
        yield file, source, _stem(name)


def is_blast_database(name: str) -> bool:
    """BLAST names a database by the stem that its files share."""
    return any(os.path.isfile(name + suffix) for suffix in (".pin", ".nin", ".pal", ".nal"))


def pieces_of(stream: IO[bytes] | IO[str], source: str) -> Iterator[bytes]:
    try:
        while piece := stream.read(limits.BLOCK_BYTES):
            yield piece.encode(errors="replace") if isinstance(piece, str) else piece
    except (OSError, EOFError, UnicodeDecodeError) as error:
        raise InputError(f"{source}: reading failed ({error}). Is the file intact?") from None


def _open(name: str, source: str) -> io.BufferedReader:
    # Windows reports a folder as a permission error, so ask first.
    if os.path.isdir(name):
        raise InputError(f"{source}: is a folder. Give a sequence file.")
    stem, suffix = os.path.splitext(name)
    if suffix in _BLAST_SUFFIXES and is_blast_database(stem):
        raise InputError(f"{source}: is part of {BLAST_DATABASE}")
    try:
        return open(os.path.expanduser(name) if not os.path.lexists(name) else name, "rb")
    except (FileNotFoundError, NotADirectoryError, ValueError):
        if is_blast_database(name):
            raise InputError(f"{source}: is {BLAST_DATABASE}") from None
        raise InputError(f"{source}: no such file. Check the name and the folder.") from None
    except OSError as error:
        raise InputError(
            f"{source}: cannot be opened ({error.strerror}). Check its name and permissions."
        ) from None


def _stem(name: str) -> str:
    path = Path(name)
    return Path(path.stem).stem if path.suffix.lower() in _ARCHIVE_SUFFIXES else path.stem
