"""PHYLIP alignments. A file does not say which dialect it is in, so each is tried."""

import re

from glsw.errors import InputError
from glsw.phylo.letters import Row, is_dna, refuse_protein, refuse_ragged, squeezed

HEADER = re.compile(r"\s*(\d{1,12})[ \t]+(\d{1,12})((?:[ \t]+[A-Za-z]+)*)[ \t]*(?:\n|\Z)")
_STRICT_NAME_WIDTH = 10


def phylip_rows(text: str, source: str) -> list[Row]:
    header = HEADER.match(text)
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
