"""The characters of alignments and trees: plain text, and DNA letters as sets of bases."""

import re

import numpy as np
from numpy.typing import NDArray

from glsw.errors import InputError
from glsw.host.io import files
from glsw.host.io.text import printable

# Word processors, web pages and terminals leave these behind.
_ODD_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u3000\v\f]")
_INVISIBLE = re.compile(r"[\u200b\u2060\xad]|\x1b\[[0-9;]*m")

Row = tuple[str, str]  # a taxon's name and its letters
ANY_BASE = 15
CODES = " ACMGRSVTWYHKDBN"  # the IUPAC code for each set of the bits A=1 C=2 G=4 T=8
BITS = {code: bits for bits, code in enumerate(CODES) if bits}
BITS |= {"U": 8} | dict.fromkeys("X?-~", ANY_BASE)
BITS |= {code.lower(): bits for code, bits in BITS.items()}
ONLY_DNA = "glsw phylo analyses DNA and RNA only."

_DOT = 16
_TABLE = np.zeros(256, np.uint8)
_TABLE[[ord(code) for code in BITS]] = list(BITS.values())
_TABLE[ord(".")] = _DOT
_FOREIGN = re.compile(f"[^{re.escape(''.join(BITS))}.]")


def read_text(source: files.Source, stream_name: str = "") -> tuple[str, str]:
    """The file's text with plain spaces, and its name for messages."""
    text, name = files.read_text(source, stream_name)
    return _INVISIBLE.sub("", _ODD_SPACE.sub(" ", text)), name


def shown(word: str) -> str:
    """A name or a piece of a file, fit for a message."""
    return f"'{printable(word[:60])}{'...' if len(word) > 60 else ''}'"


def is_dna(text: str) -> bool:
    return not _FOREIGN.search(text)


def squeezed(text: str) -> str:
    return "".join(text.split())


def encode(rows: list[Row], source: str, dots_match: bool) -> NDArray[np.uint8]:
    """Rows of one length as bits. With `dots_match`, a dot may repeat the first row's base."""
    # Characters beyond Latin-1 must not become "?", which is a letter here.
    text = re.sub("[^\0-\xff]", "\0", "".join(letters for _, letters in rows))
    states = _TABLE[np.frombuffer(text.encode("latin-1"), np.uint8)].reshape(len(rows), -1)
    if not states.all():
        taxon, site = divmod(int(states.argmin()), states.shape[1])
        name, letters = rows[taxon]
        hint = "Is this morphological or mixed data?" if letters[site].isdigit() else ""
        raise InputError(
            f"{source}: {shown(name)} has {shown(letters[site])} at site {site + 1:,}, which is "
            f"not a DNA letter. {hint or 'Use IUPAC codes, - for a gap and ? for missing data.'}"
        )
    dots = states == _DOT
    if dots[0].any():  # the first row has nothing to repeat, so dots are gaps
        states[dots] = ANY_BASE
    elif dots_match:
        np.copyto(states, states[0].copy(), where=dots)
    elif dots.any():
        name = rows[int(dots.any(axis=1).argmax())][0]
        raise InputError(
            f"{source}: {shown(name)} has '.', which may mean a gap or the first row's base. "
            "Write gaps as '-', and bases in full."
        )
    return states


def refuse_protein(rows: list[Row], source: str) -> None:
    for name, letters in rows:
        sample = letters.replace("-", "")[:2000].upper()
        # A third of a typical protein is these letters; a slip of the hand is far rarer.
        foreign = sum(map(sample.count, "EFILPQ"))
        if foreign >= max(2, len(sample) // 10):
            raise InputError(f"{source}: {shown(name)} looks like protein. {ONLY_DNA}")


def refuse_duplicates(names: list[str], source: str) -> None:
    seen: dict[str, int] = {}
    for number, name in enumerate(names, 1):
        if not name:
            raise InputError(f"{source}: row {number} has no name. Name every taxon.")
        if seen.setdefault(name, number) != number:
            raise InputError(
                f"{source}: duplicate name {shown(name)}, in rows {seen[name]} and {number}. "
                "Give every taxon its own name."
            )


def refuse_ragged(rows: list[Row], sites: int, source: str, basis: str) -> None:
    """`basis` says where the number of `sites` comes from, as in "the header says"."""
    for name, letters in rows:
        if len(letters) != sites:
            cut = len(rows[-1][1]) < sites
            cure = "Is the file truncated, or not aligned?" if cut else "Are they aligned?"
            if foreign := _FOREIGN.search(letters):
                cure = f"Its {shown(foreign[0])} at site {foreign.end():,} is not a DNA letter."
            raise InputError(
                f"{source}: {shown(name)} has {len(letters):,} sites, but {basis} {sites:,}. "
                f"All rows must have the same length. {cure}"
            )
