"""Makes text from a file safe to show."""

import unicodedata

# They draw nothing, but Persian and Indic words are spelt with them.
_JOINERS = "\u200c\u200d"


def printable(text: str) -> str:
    r"""`text` on one line, with nothing that a terminal would obey.

    A tab or any other kind of space becomes a plain space. Line breaks, control characters and
    marks that reorder text are spelt out, as in \x1b and \u202e.
    """
    return text if text.isprintable() else "".join(map(_shown, text))


def escaped(character: str) -> str:
    """A character's number, as Python spells it."""
    code = ord(character)
    if code <= 0xFF:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _shown(character: str) -> str:
    if character.isprintable() or character in _JOINERS:
        return character
    if character == "\t" or unicodedata.category(character) == "Zs":
        return " "
    return escaped(character)
