"""A DNA alignment, from a NEXUS, FASTA or PHYLIP file or from Python objects."""

import io
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from glsw.errors import InputError
from glsw.host.io.text import printable
from glsw.phylo.io import nexus
from glsw.phylo.io.letters import (
    ANY_BASE,
    Row,
    encode,
    is_dna,
    read_text,
    refuse_duplicates,
    refuse_protein,
    refuse_ragged,
    shown,
    squeezed,
)

FEWEST_TAXA = 3
_log = logging.getLogger("glsw")
_FASTA_START = re.compile(r"(?:\s*[;#].*\n)*\s*>")
_OTHER_FORMATS = {
    r"CLUSTAL|MUSCLE \(": "a Clustal alignment",
    r"# STOCKHOLM": "a Stockholm alignment",
    r"(?i)#mega": "a MEGA alignment",
    r"\(": "a tree, not an alignment",
    r"<": "a web page or XML",
}

_PHYLIP_HEADER = re.compile(r"\s*(\d{1,12})[ \t]+(\d{1,12})((?:[ \t]+[A-Za-z]+)*)[ \t]*(?:\n|\Z)")
_STRICT_NAME_WIDTH = 10


@dataclass(frozen=True, eq=False)
class Alignment:
    names: list[str]
    # [taxon, site], with the bits A=1 C=2 G=4 T=8; a gap or missing data has all four.
    states: NDArray[np.uint8] = field(repr=False)
    source: str = "the alignment"
    commands: tuple[nexus.Command, ...] = field(default=(), repr=False)  # all but the matrix


def read_alignment(source: object) -> Alignment:
    """Read and check an alignment of DNA or RNA.

    `source` is a path, "-" for standard input, an open file, a Biopython alignment, SeqRecords,
    or a mapping of names to letters.
    """
    if isinstance(source, Alignment):
        return source
    if isinstance(source, str) and "\n" in source:
        source = io.StringIO(source)
    name = "the alignment"
    if isinstance(source, str | os.PathLike | io.IOBase):
        return _from_text(*read_text(cast(Any, source), name))
    return _checked(_object_rows(source), name, dots_match=False)


def _from_text(text: str, source: str) -> Alignment:
    if start := _FASTA_START.match(text):
        return _checked(_fasta_rows(text[start.end() - 1 :], source), source, dots_match=False)
    if _PHYLIP_HEADER.match(text):
        return _checked(_phylip_rows(text, source), source, dots_match=True)
    if nexus.is_nexus(text):
        commands = list(nexus.read_commands(text, source))
        data = _checked(nexus.matrix_rows(commands, source), source, dots_match=True)
        return replace(data, commands=tuple(each for each in commands if each.name != "matrix"))
    text = text.lstrip()
    kinds = [f"is {kind}" for sign, kind in _OTHER_FORMATS.items() if re.match(sign, text)]
    cause = kinds[0] if kinds else f"starts with {shown(text.splitlines()[0])}"
    raise InputError(
        f"{source}: {cause}. Give NEXUS (starting '#NEXUS'), FASTA (starting '>') or PHYLIP "
        "(starting with the numbers of taxa and sites)."
    )


def _fasta_rows(text: str, source: str) -> list[Row]:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    lines = (line.strip() + "\n" for line in text.split("\n"))
    kept = io.StringIO("".join(line for line in lines if not line.startswith((";", "#"))))
    records = [(title.strip(), squeezed(row)) for title, row in SimpleFastaParser(kept)]
    words = [nexus.unquoted(word[0]) if (word := nexus.WORD.match(t)) else "" for t, _ in records]
    if len(set(words)) < len(words) == len({title for title, _ in records}):
        _log.info("%s: headers share their first word, so whole headers name the taxa.", source)
        return records
    return [(word, row) for word, (_, row) in zip(words, records, strict=True)]


def _object_rows(source: Any) -> list[Row]:
    if hasattr(source, "coordinates"):  # Bio.Align.Alignment, whose records hold no gaps
        names = [getattr(record, "id", "") for record in source.sequences]
        return [(name, source[taxon]) for taxon, name in enumerate(names)]
    if isinstance(source, Mapping):
        return [(str(name), _letters_of(row)) for name, row in source.items()]
    if isinstance(source, Iterable):
        records = list(source)
        if all(hasattr(record, "id") and hasattr(record, "seq") for record in records):
            return [(record.id or "", _letters_of(record)) for record in records]
    raise InputError(
        f"this {type(source).__name__} is not an alignment. Give a path, a Biopython alignment, "
        "SeqRecords, or a mapping of names to letters."
    )


def _letters_of(row: Any) -> str:
    row = getattr(row, "seq", row)
    try:
        return squeezed(row if isinstance(row, str) else row.__bytes__().decode("latin-1"))
    except (AttributeError, ValueError):
        if isinstance(row, bytes):
            return squeezed(row.decode("latin-1"))
        raise InputError(
            f"the alignment: a row of type {type(row).__name__} has no letters. Give text or a Seq."
        ) from None


def _checked(rows: list[Row], source: str, dots_match: bool) -> Alignment:
    names = [printable(name).strip() for name, _ in rows]
    refuse_protein(rows, source)
    refuse_duplicates(names, source)
    if len(rows) < FEWEST_TAXA:
        raise InputError(
            f"{source}: has too few taxa ({len(rows)}). A tree needs at least {FEWEST_TAXA}."
        )
    sites = Counter(len(row) for _, row in rows).most_common(1)[0][0]
    refuse_ragged(rows, sites, source, "others have")
    if not sites:
        raise InputError(f"{source}: has names but no sites. Check the step that wrote it.")
    states = encode(rows, source, dots_match)
    if blank := np.flatnonzero((states == ANY_BASE).all(axis=1)).tolist():
        _log.warning(
            "%s: %s%s only gaps and missing data, and may land anywhere in the tree.",
            source,
            shown(names[blank[0]]),
            f" and {len(blank) - 1} more have" if len(blank) > 1 else " has",
        )
    return Alignment(names, states, source)


def _phylip_rows(text: str, source: str) -> list[Row]:
    """A file does not say which dialect it is in, so each is tried."""
    header = _PHYLIP_HEADER.match(text)
    assert header is not None
    taxa, sites, options = int(header[1]), int(header[2]), header[3].upper().split()
    lines = [line for line in text[header.end() :].split("\n") if line.strip()]
    if len(lines) < taxa or not taxa:
        raise InputError(
            f"{source}: the header says {taxa:,} taxa, but the file has {len(lines):,}. "
            "Is it truncated?"
        )
    if any(line.split() == header[0].split() for line in lines):
        raise InputError(f"{source}: holds several alignments. Put each in its own file.")
    readings = []
    for strict in (False, True):
        if "S" not in options:
            readings.append(_interleaved(lines, taxa, strict))
        if "I" not in options or "S" in options:
            readings.append(_sequential(lines, sites, strict))

    def fit(rows: list[Row]) -> tuple[int, int]:
        whole = [letters for _, letters in rows if len(letters) == sites]
        return sum(map(is_dna, whole)) + len(whole), sum(is_dna(letters) for _, letters in rows)

    sound = [rows for rows in readings if len(rows) == taxa and fit(rows)[0] == 2 * taxa]
    if len({tuple(letters for _, letters in rows) for rows in sound}) > 1:
        raise InputError(
            f"{source}: reads both as interleaved and as sequential PHYLIP. "
            "Add I or S to its first line."
        )
    rows = sound[0] if sound else max(readings, key=fit)
    refuse_protein([row for row in rows if len(row[1]) == sites], source)
    refuse_ragged(rows[:taxa], sites, source, "the header says")
    if len(rows) != taxa:
        raise InputError(
            f"{source}: the header says {taxa:,} taxa, but the file has {len(rows):,}. "
            + ("Is it truncated?" if len(rows) < taxa else "Correct the header.")
        )
    return rows


def _named(line: str, strict: bool) -> Row:
    if strict:
        return line[:_STRICT_NAME_WIDTH].strip(), squeezed(line[_STRICT_NAME_WIDTH:])
    name, *letters = line.split()
    return name, "".join(letters)


def _interleaved(lines: list[str], taxa: int, strict: bool) -> list[Row]:
    first = [_named(line, strict) for line in lines[:taxa]]
    later = lines[taxa:]
    # Some programs repeat the names in every block.
    if all(_named(line, strict)[0] == first[n % taxa][0] for n, line in enumerate(later)):
        later = [_named(line, strict)[1] for line in later]
    return [
        (name, letters + squeezed("".join(later[taxon::taxa])))
        for taxon, (name, letters) in enumerate(first)
    ]


def _sequential(lines: list[str], sites: int, strict: bool) -> list[Row]:
    rows: list[tuple[str, list[str]]] = []
    missing = 0
    for line in lines:
        letters = squeezed(line)
        if len(letters) <= missing or (missing > 0 and is_dna(letters)):
            rows[-1][1].append(letters)
        else:
            name, letters = _named(line, strict)
            rows.append((name, [letters]))
            missing = sites
        missing -= len(letters)
    return [(name, "".join(pieces)) for name, pieces in rows]
