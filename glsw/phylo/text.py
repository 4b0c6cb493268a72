"""The text of an alignment or a tree, however its file was saved."""

import os
import re
import sys
from collections.abc import Iterator
from typing import IO

from glsw.errors import InputError
from glsw.host.io.archives import peek, unpacked
from glsw.host.io.decoding import line_blocks
from glsw.host.io.text import printable

_PIECE_BYTES = 2**20
_BINARY = re.compile(rb"\A(PK\x03\x04|%PDF-|\x28\xb5\x2f\xfd)|[\x00-\x08]")
# Word processors, web pages and terminals leave these behind.
_ODD_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u3000\v\f]")
_INVISIBLE = re.compile(r"[\u200b\u2060\xad]|\x1b\[[0-9;]*m")


def read_text(path: str | os.PathLike[str]) -> tuple[str, str]:
    """The file's text with plain line ends, and its name for messages. "-" is standard input."""
    name = os.fsdecode(path)
    source = "standard input" if name == "-" else printable(name) or "''"
    if name == "-" and sys.stdin is None:
        raise InputError(f"{source}: is closed. Pipe the data in, or name a file.")
    if name == "-":
        return read_stream(getattr(sys.stdin, "buffer", sys.stdin), source), source
    if os.path.isdir(name):
        raise InputError(f"{source}: is a folder. Give a file.")
    try:
        with open(name if os.path.lexists(name) else os.path.expanduser(name), "rb") as file:
            return read_stream(file, source), source
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{source}: no such file. Check the name and the folder.") from None
    except OSError as error:
        raise InputError(
            f"{source}: cannot be read ({error.strerror}). Check its name and permissions."
        ) from None


def read_stream(stream: IO[bytes] | IO[str], source: str) -> str:
    head, blocks = peek(line_blocks(unpacked(_pieces(stream), source), source))
    if _BINARY.search(head):
        raise InputError(
            f"{source}: is a binary file, a zip or tar archive, or a document. Give plain text."
        )
    content = b"".join(blocks)
    try:
        text = content.decode()
    except UnicodeDecodeError:
        text = content.decode("cp1252", "replace")
    if not text.strip():
        raise InputError(f"{source}: is empty. Check the step that wrote it.")
    return _INVISIBLE.sub("", _ODD_SPACE.sub(" ", text))


def shown(word: str) -> str:
    """A name or a piece of a file, fit for a message."""
    return f"'{printable(word[:60])}{'...' if len(word) > 60 else ''}'"


def _pieces(stream: IO[bytes] | IO[str]) -> Iterator[bytes]:
    while piece := stream.read(_PIECE_BYTES):
        yield piece.encode(errors="replace") if isinstance(piece, str) else piece
