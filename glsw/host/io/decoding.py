"""Turn the ways in which text is saved into one: UTF-8 or a code page, with LF line ends."""

import codecs
import re
from collections.abc import Iterator

from glsw.errors import InputError
from glsw.host.io import limits
from glsw.host.io.archives import peek

# By byte-order mark, or by the zeros around ASCII where there is none.
_WIDE_ENCODINGS = {
    "utf-32-le": rb"\xff\xfe\0\0",
    "utf-32-be": rb"\0\0\xfe\xff",
    "utf-16-le": rb"\xff\xfe|(?:[\t-~]\0){4}",
    "utf-16-be": rb"\xfe\xff|(?:\0[\t-~]){4}",
}


def binary_file_error(source: str) -> InputError:
    return InputError(
        f"{source}: is a binary or damaged file, not sequence text. "
        "Give FASTA, FASTQ, GenBank, EMBL or Swiss-Prot."
    )


def line_blocks(pieces: Iterator[bytes], source: str) -> Iterator[bytes]:
    """Blocks of whole lines. Only a line longer than any header is split between blocks."""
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
    head, pieces = peek(pieces)
    encoding = next((name for name, sign in _WIDE_ENCODINGS.items() if re.match(sign, head)), None)
    if encoding is None:
        yield from pieces
        return
    try:
        for text in codecs.iterdecode(pieces, encoding):
            yield text.encode()
    except UnicodeDecodeError:
        raise InputError(
            f"{source}: starts as {encoding[:6].upper()} text but is truncated, damaged or "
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
                raise binary_file_error(source)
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
