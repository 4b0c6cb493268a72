"""Unpack gzip, bzip2 and xz, told by their first bytes, without seeking."""

import logging
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Protocol

from glsw.errors import InputError
from glsw.host.io import limits

HEAD_BYTES = 4096
_BGZIP_START = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC", re.DOTALL)
_BGZIP_END = b"BC\x02\x00\x1b\x00\x03" + bytes(9)
# A decompressor copies what follows each member, and bgzip's members are small.
_FEED_BYTES = 64 * 2**10


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, /, max_length: int) -> bytes: ...


def peek(pieces: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes of a stream, and the stream with those bytes put back."""
    start = b""
    for piece in pieces:
        start += piece
        if len(start) >= HEAD_BYTES:
            break
    return start[:HEAD_BYTES], chain([start], pieces)


def unpacked(pieces: Iterator[bytes], source: str) -> Iterator[bytes]:
    """The stream's content. Browsers sometimes compress a compressed file again."""
    for _ in range(limits.MAX_COMPRESSION_LAYERS + 1):
        head, pieces = peek(pieces)
        if head.startswith(b"\x1f\x8b"):
            if _BGZIP_START.match(head):
                pieces = _expect_bgzip_end(pieces, source)
            pieces = _members(pieces, source, "gzip", lambda: zlib.decompressobj(31), zlib.error)
        elif re.match(rb"BZh[1-9](1AY&SY|\x17rE8P|.{0,5}\Z)", head):
            import bz2  # Python can be built without bz2 or lzma

            pieces = _members(pieces, source, "bzip2", bz2.BZ2Decompressor, OSError)
        elif head.startswith(b"\xfd7zXZ"):
            import lzma

            pieces = _members(pieces, source, "xz", lzma.LZMADecompressor, lzma.LZMAError)
        else:
            return pieces
    raise InputError(
        f"{source}: is compressed more than {limits.MAX_COMPRESSION_LAYERS} times over. "
        "Unpack it first."
    )


def _members(
    pieces: Iterator[bytes],
    source: str,
    kind: str,
    start_member: Callable[[], _Decompressor],
    damage: type[Exception],
) -> Iterator[bytes]:
    # bz2.open and lzma.open stop silently at a later member whose start is damaged.
    member = None
    for piece in _slices(pieces):
        data = piece
        while member is not None or (data := data.lstrip(b"\0")):  # zeros may pad members
            member = member or start_member()
            try:
                content = member.decompress(data, limits.BLOCK_BYTES)
            except damage as error:
                raise InputError(
                    f"{source}: the {kind} data is damaged ({error}). Download or copy it again."
                ) from None
            yield content
            if member.eof:
                data, member = member.unused_data, None
            else:
                data = getattr(member, "unconsumed_tail", b"")  # only zlib hands input back
                if not data and len(content) < limits.BLOCK_BYTES:
                    break
    if member is not None:
        raise InputError(f"{source}: the {kind} data is truncated. Download or copy it again.")


def _slices(pieces: Iterator[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        for start in range(0, len(piece), _FEED_BYTES):
            yield piece[start : start + _FEED_BYTES]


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
