"""What may stand in a sequence line, and what to say about the rest."""

import re
import string

import numpy as np
from numpy.typing import NDArray

from glsw.errors import InputError
from glsw.host.sequences import Bytes

BLANKS = (string.whitespace + string.digits).encode()
GAPS = b"-."

BLANK, GAP, INVALID = range(3)
KIND_OF_NON_RESIDUE = np.full(256, INVALID, np.uint8)
KIND_OF_NON_RESIDUE[list(BLANKS)] = BLANK
KIND_OF_NON_RESIDUE[list(GAPS)] = GAP

# No-break, typographic and zero-width spaces and soft hyphens come along with pasted text.
# A lone A0 is the no-break space of Windows' code pages.
_WIDE_SPACE = re.compile(
    rb"\xc2[\xa0\xad]|\xe2\x80[\x80-\x8d\xaf]|\xe2\x81\xa0|\xe3\x80\x80|(?<![\x80-\x9f\xa1-\xff])\xa0"
)
_ALLOWED = string.ascii_letters.encode() + b"*" + BLANKS + GAPS
_CURES = {
    ">": "A header must start a line: were files joined without a newline between them?",
    "@": "Is FASTQ mixed into this FASTA?",
    "+": "Is this FASTQ with '>' headers?",
    "#": "Comment lines start with ';'.",
    ";": "A comment must have a line of its own.",
    ",": "If this is a table, convert it to FASTA.",
    "?": "Write an unknown residue as X in protein or N in DNA.",
}


def is_residue(text: Bytes) -> NDArray[np.bool_]:
    # Several times quicker than a table look-up. What lies below "a" wraps round.
    place_in_alphabet = text | np.uint8(0x20)
    place_in_alphabet -= np.uint8(ord("a"))
    found = place_in_alphabet < 26
    found |= text == ord("*")
    return found


def with_plain_spaces(text: bytes) -> bytes:
    """Every byte of a non-ASCII space becomes a space, so that positions hold."""
    if text.isascii():
        return text
    return _WIDE_SPACE.sub(lambda space: b" " * len(space[0]), text)


def first_invalid(text: bytes) -> int | None:
    """The position of the first character that no sequence line may hold."""
    text = with_plain_spaces(text)
    invalid = text.translate(None, _ALLOWED)
    return text.index(invalid[0]) if invalid else None


def record_id(header: bytes) -> str:
    """The header's first word, made fit for a one-line message."""
    words = header[:200].decode(errors="replace").split(maxsplit=1)
    word = words[0][:80] if words else "unnamed record"
    return "".join(character if character.isprintable() else "?" for character in word)


def place(source: str, line: int | None, header: bytes | None = None) -> str:
    where = source if line is None else f"{source}, line {line}"
    return where if header is None else f"{where} ({record_id(header)})"


def invalid_character_error(where: str, text: bytes, position: int, cure: str = "") -> InputError:
    character = text[position : position + 4].decode(errors="replace")[0]
    if character == "\ufffd" or character < " ":
        shown, cure = f"byte 0x{text[position]:02X}", "Is the file binary or damaged?"
    else:
        shown = repr(character) + ("" if character.isascii() else f" (U+{ord(character):04X})")
    cure = cure or _CURES.get(character, "Remove it: a sequence holds only letters and '*'.")
    return InputError(f"{where}: {shown} is not a residue. {cure}")
