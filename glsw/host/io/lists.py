"""Short sequences as people save them: one to a line, or in a table with their names."""

import csv
import re
from collections.abc import Iterable, Iterator

from glsw.errors import InputError
from glsw.host.io.files import decoded

# With the marks that oligos are ordered with: 5'-GAT TAC-3'
_SEQUENCE = re.compile(
    r"(?i)(?:5['\u2032]?-?\s*)?([ACGTURYSWKMBDHVNX][ACGTURYSWKMBDHVNX ]*?)\s*(?:-?3['\u2032]?)?"
)
_TITLE = re.compile(r"(?i)s?g?[dr]na|crrna|cdna")  # column titles that spell DNA
_RUN_OF_BASES = re.compile(r"(?i)[ACGTU]{5}")
_CURE = "Give one sequence to a line, with or without a name, or use FASTA."
_RECORDS_AT_ONCE = 1 << 14
_SEPARATORS = "\t", ";", ",", " "
_ROWS_LOOKED_AT = 100


def list_as_fasta(blocks: Iterable[bytes], head: bytes, source: str) -> Iterator[bytes]:
    """The layout is judged from `head`. Titles and a row of headings may come first."""
    sample = decoded(head).splitlines(keepends=True)[:_ROWS_LOOKED_AT]
    tables = {each: [cells for _, cells in _rows(sample, each)] for each in _SEPARATORS}
    layouts = [
        (each, n) for each, rows in tables.items() for n in range(max(map(len, [".", *rows])))
    ]
    separator, column = max(layouts, key=lambda layout: _fit(tables[layout[0]], layout[1]))
    lines = (line for block in blocks for line in decoded(block).splitlines(keepends=True))
    records, titles, count = [], 0, 0
    for number, cells in _rows(lines, separator):
        cell = cells[column] if column < len(cells) else ""
        if (bases := _bases(cells, column)) and (count or not _TITLE.fullmatch(bases)):
            name = next((each for n, each in enumerate(cells) if each and n != column), "")
            count += 1
            records.append(f">{'_'.join(name.split()) or f'sequence_{count}'}\n{bases}\n")
        elif count or (titles := titles + bool(cell)) > 1 or _RUN_OF_BASES.search(cell):
            raise InputError(
                f"{source}, line {number}: column {column + 1} holds {cell[:60]!r}, and not DNA. "
                f"{_CURE}"
            )
        if len(records) >= _RECORDS_AT_ONCE:
            yield "".join(records).encode()
            records.clear()
    if not count:
        raise InputError(f"{source}: has no column of DNA. {_CURE}")
    yield from ["".join(records).encode()] * bool(records)


def _rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each with its last line's number. A quoted cell may span lines."""
    plain = (line.replace("\xa0", " ") if _has_content(line) else "" for line in lines)
    if separator == " ":
        return ((n, cells) for n, cells in enumerate(map(str.split, plain), 1) if cells)
    reader = csv.reader(plain, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader if cells)


def _has_content(line: str) -> bool:
    return bool(line.strip(' \t\n;,"\xa0')) and not line.startswith(("#", ";"))


def _bases(cells: list[str], column: int) -> str:
    match = _SEQUENCE.fullmatch(cells[column]) if column < len(cells) else None
    return match[1] if match else ""


def _fit(rows: list[list[str]], column: int) -> int:
    """Names such as "A" or "mCAT" are DNA too, but have fewer plain bases."""
    found = "".join(_bases(cells, column) for cells in rows).upper()
    return sum(map(found.count, "ACGTU"))
