"""Open, unpack and decode a file, a pipe or standard input. Every reader starts here."""

import codecs
import io
import logging
import math
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from glsw.errors import InputError
from glsw.host.io import limits
from glsw.host.io.blast_databases import exported, is_blast_database

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

HEAD_BYTES = 4096

_ARCHIVE_SUFFIXES = {".gz", ".bgz", ".bz2", ".xz"}
_BGZIP_START = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC", re.DOTALL)
_BGZIP_END = b"BC\x02\x00\x1b\x00\x03" + bytes(9)
_BINARY = re.compile(rb"\A(PK\x03\x04|%PDF-|\x28\xb5\x2f\xfd)|[\x00-\x08]")

_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
# On charset_normalizer's scale, FASTQ's qualities reach 2, and UTF-16 read byte by byte about 4.
_MAX_NOISE = 3.0


@dataclass(frozen=True)
class Input:
    """An open file's unpacked content, which can be read once."""

    name: str  # for messages
    stem: str  # names a sequence that has no header
    head: bytes  # repeats the start of `pieces`
    pieces: Iterator[bytes]
    stream: IO[Any]
    has_path: bool


@contextmanager
def opened(source: Source, stream_name: str = "") -> Iterator[Input]:
    """`source` is a path, "-" for standard input, or an open file called `stream_name`."""
    path = os.fsdecode(source) if isinstance(source, str | os.PathLike) else None
    stream: Any
    with ExitStack() as stack:
        if path is None:
            stream, name, stem = source, stream_name, stream_name
        elif path == "-":
            stream, name, stem = getattr(sys.stdin, "buffer", sys.stdin), "standard input", "stdin"
            if stream is None:
                raise InputError(f"{name}: is closed. Pipe the data in, or name a file.")
        else:
            name, stem = path if path.isprintable() and path else repr(path), _stem(path)
            if is_blast_database(expanded := os.path.expanduser(path)):
                head, pieces = _peek(stack.enter_context(exported(expanded, name)))
                yield Input(name, stem, head, pieces, io.BytesIO(), has_path=False)
                return
            stream = stack.enter_context(_open(path, name))
        head, pieces = _unpacked(_pieces(stream, name), name)
        yield Input(name, stem, head, pieces, stream, has_path=path not in (None, "-"))


def read_text(source: Source, stream_name: str = "", most: float = math.inf) -> tuple[str, str]:
    """All the text of a file of at most `most` bytes, and the file's name for messages."""
    content = bytearray()
    with opened(source, stream_name) as file:
        for block in line_blocks(file.pieces, file.name):
            content += block
            if _BINARY.search(content, 0, HEAD_BYTES):
                raise InputError(
                    f"{file.name}: is a binary file, a zip or tar archive, or a document. "
                    "Give plain text."
                )
            if len(content) > most:
                raise InputError(f"{file.name}: has over {most:,} bytes. Is this the right file?")
    text = decoded(bytes(content))
    if not text.strip():
        raise InputError(f"{file.name}: is empty. Check the step that wrote it.")
    return text, file.name


def decoded(text: bytes) -> str:
    """Any part of `line_blocks`. Each header stands alone, as joined files differ in encoding."""
    if text.isascii():  # the same in every choice, and asking takes 30 us for each header
        return text.decode()
    return text.decode(_encoding(text, _NARROW, math.inf), "replace")


def _encoding(sample: bytes, choices: list[str], max_noise: float = _MAX_NOISE) -> str:
    from charset_normalizer import from_bytes

    fitting = from_bytes(
        sample, cp_isolation=choices, threshold=max_noise, preemptive_behaviour=False
    )
    # The library's own ranking suits prose: it reads the UTF-8 of "±_s1" as Windows-1252.
    names = (match.encoding for match in fitting)
    return min(names, key=lambda name: (name != "utf_8", name != "cp1252"), default="cp1252")


def line_blocks(pieces: Iterator[bytes], source: str) -> Iterator[bytes]:
    """Blocks of whole lines that end in LF, with ASCII as single bytes, for the parsers.

    Only a line longer than any header is split between blocks.
    """
    blank_bytes = 0
    for lines in _cut_at_line_ends(_unix_line_ends(_narrowed(pieces, source)), source):
        # One byte is much quicker to look for than three.
        block = lines.replace(codecs.BOM_UTF8, b"") if b"\xef" in lines else lines
        blank_bytes = blank_bytes + len(block) if not block or block.isspace() else 0
        if blank_bytes > limits.MAX_BLANK_BYTES:
            raise InputError(
                f"{source}: has over {limits.MAX_BLANK_BYTES:,} blank characters in a row. "
                "Is this the right file?"
            )
        if block:
            yield block


def _narrowed(pieces: Iterator[bytes], source: str) -> Iterator[bytes]:
    head, pieces = _peek(pieces)
    # Wide text has zeros. Asked about a short file with none, the library may see Chinese in it.
    sample = head[: len(head) // 4 * 4]
    if b"\0" not in sample or (encoding := _encoding(sample, _NARROW + _WIDE)) in _NARROW:
        yield from pieces
        return
    try:
        yield from map(str.encode, codecs.iterdecode(pieces, encoding))
    except UnicodeDecodeError:
        raise InputError(
            f"{source}: starts as UTF-{encoding[4:6]} text but is truncated, damaged or "
            "mixed with other text. Save it again as UTF-8."
        ) from None


def _unix_line_ends(pieces: Iterator[bytes]) -> Iterator[bytes]:
    after_return = False
    for piece in filter(None, pieces):
        text = piece.removeprefix(b"\n") if after_return else piece
        after_return = text.endswith(b"\r")
        yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _cut_at_line_ends(pieces: Iterator[bytes], source: str) -> Iterator[bytes]:
    held = b""
    line_is_open = False
    for piece in pieces:
        cut = piece.rfind(b"\n") + 1
        if cut:
            yield b"".join((held, memoryview(piece)[:cut]))
            held, line_is_open = piece[cut:], False
            continue
        held += piece
        if line_is_open or len(held) > limits.MAX_HEADER_BYTES + 8:
            if b"\0" in held:
                raise InputError(f"{source}: is a binary or damaged file. Give plain text.")
            cut = _last_character_start(held)
            yield held[:cut]
            held, line_is_open = held[cut:], True
    if held or line_is_open:
        yield held.removesuffix(b"\x1a") + b"\n"  # DOS tools end a file with Ctrl-Z


def _last_character_start(text: bytes) -> int:
    start = max(len(text) - 1, 0)
    while start > max(len(text) - 4, 0) and text[start] & 0xC0 == 0x80:
        start -= 1
    return start


def _open(name: str, source: str) -> io.BufferedReader:
    # Windows reports a folder as a permission error, so ask first.
    if os.path.isdir(name):
        raise InputError(f"{source}: is a folder. Give a file.")
    try:
        return open(os.path.expanduser(name) if not os.path.lexists(name) else name, "rb")
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise InputError(f"{source}: no such file. Check the name and the folder.") from None
    except OSError as error:
        raise InputError(
            f"{source}: cannot be opened ({error.strerror}). Check its name and permissions."
        ) from None


def _stem(name: str) -> str:
    path = Path(name)
    return Path(path.stem).stem if path.suffix.lower() in _ARCHIVE_SUFFIXES else path.stem


def _pieces(stream: IO[bytes] | IO[str], source: str) -> Iterator[bytes]:
    try:
        while piece := stream.read(limits.BLOCK_BYTES):
            yield piece.encode(errors="replace") if isinstance(piece, str) else piece
    except (OSError, EOFError, UnicodeDecodeError) as error:
        raise InputError(f"{source}: reading failed ({error}). Is the file intact?") from None


def _peek(pieces: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes of a stream, and the stream with those bytes put back."""
    start = b""
    for piece in pieces:
        start += piece
        if len(start) >= HEAD_BYTES:
            break
    return start[:HEAD_BYTES], chain([start], pieces)


def _unpacked(pieces: Iterator[bytes], source: str) -> tuple[bytes, Iterator[bytes]]:
    """As `_peek`, of the content. Browsers sometimes compress a compressed file again."""
    for _ in range(limits.MAX_COMPRESSION_LAYERS + 1):
        head, pieces = _peek(pieces)
        if head.startswith(b"\x1f\x8b"):
            if _BGZIP_START.match(head):
                pieces = _expect_bgzip_end(pieces, source)
            pieces = _explained(_gzip_members(pieces), source, "gzip", zlib.error)
        elif re.match(rb"BZh[1-9](1AY&SY|\x17rE8P|.{0,5}\Z)", head):
            import bz2  # Python can be built without bz2 or lzma

            members = _members(pieces, bz2.BZ2Decompressor, head[:1])
            pieces = _explained(members, source, "bzip2", OSError)
        elif head.startswith(b"\xfd7zXZ"):
            import lzma

            members = _members(pieces, lzma.LZMADecompressor, head[:1])
            pieces = _explained(members, source, "xz", lzma.LZMAError)
        else:
            return head, pieces
    raise InputError(
        f"{source}: is compressed more than {limits.MAX_COMPRESSION_LAYERS} times over. "
        "Unpack it first."
    )


def _explained(
    content: Iterator[bytes], source: str, kind: str, damage: type[Exception]
) -> Iterator[bytes]:
    try:
        yield from content
    except (EOFError, OSError, damage) as error:
        # The gzip module says this only of what follows a whole member. Binary data is damage.
        if stray := re.fullmatch(r"Not a \w+ file \(b((?:[^\\]|\\[nrt])*)\)", str(error)):
            raise InputError(
                f"{source}: the {kind} data is whole, but text follows it, starting "
                f"{stray[1]}. Unpack the file, or make it again without that."
            ) from None
        cause = "truncated" if isinstance(error, EOFError) else f"damaged ({error})"
        raise InputError(
            f"{source}: the {kind} data is {cause}. Download or copy it again."
        ) from None


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece = filter(None, pieces), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._piece.readinto(buffer):
            return size
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)


def _gzip_members(pieces: Iterator[bytes]) -> Iterator[bytes]:
    import gzip

    with gzip.open(io.BufferedReader(_Stream(pieces))) as file:
        while piece := file.read(limits.BLOCK_BYTES):
            yield piece


def _members(
    pieces: Iterator[bytes], start_member: Callable[[], Any], first: bytes
) -> Iterator[bytes]:
    """bz2.open and lzma.open end silently at zero padding, or at a later member that is damaged."""
    member = None
    for piece in pieces:
        data = piece
        while member or (data := data.lstrip(b"\0")):
            if not member and not data.startswith(first):
                raise OSError(f"Not a compressed file ({data[:20]!r})")
            member = member or start_member()
            yield member.decompress(data, limits.BLOCK_BYTES)
            data = member.unused_data
            if member.eof:
                member = None
            elif member.needs_input:
                break
    if member:
        raise EOFError


def _expect_bgzip_end(pieces: Iterator[bytes], source: str) -> Iterator[bytes]:
    """An interrupted bgzip leaves valid gzip; only the missing end marker gives it away."""
    tail = b""
    for piece in pieces:
        tail = (tail + piece[-len(_BGZIP_END) :])[-len(_BGZIP_END) :]
        yield piece
    if tail != _BGZIP_END:
        logging.getLogger("glsw").warning(
            "%s: bgzip's end marker is missing, so the file may be truncated.", source
        )
