"""Short sequences as people save them: one to a line, or in a table with their names."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from glsw.errors import InputError
from glsw.host.io.files import decoded

# With the marks that oligos are ordered with: 5'-GAT TAC-3'
_SEQUENCE = re.compile(
    r"(?i)(?:5['\u2032]?-?\s*)?([ACGTURYSWKMBDHVNX][ACGTURYSWKMBDHVNX ]*?)\s*(?:-?3['\u2032]?)?"
)
_TITLE = re.compile(r"(?i)s?g?[dr]na|crrna|cdna")  # column titles that spell DNA
_NAME = re.compile(r"(?i)(?<![a-z])(name|id)$")  # the heading of a column of names
_RUN_OF_BASES = re.compile(r"(?i)[ACGTU]{5}")
_CURE = "Give one sequence to a line, with or without a name, or use FASTA."
_RECORDS_AT_ONCE = 1 << 14
_SEPARATORS = "\t", ";", ",", " "
_ROWS_LOOKED_AT = 100
_LONGEST_GROUP = 10  # a sequence may be spaced in threes or tens; a longer cell stands by itself


def list_as_fasta(blocks: Iterable[bytes], head: bytes, source: str) -> Iterator[bytes]:
    """The layout is judged from `head`. Titles and a row of headings may come first."""
    lines = (line for block in blocks for line in decoded(block).splitlines(keepends=True))
    try:
        separator, column = _layout(decoded(head).splitlines(keepends=True)[:_ROWS_LOOKED_AT])
        records = _records(_rows(lines, separator), column, source)
        while text := "".join(islice(records, _RECORDS_AT_ONCE)):
            yield text.encode()
    except csv.Error as error:
        raise InputError(f"{source}: is no table ({error}). {_CURE}") from None


def _layout(sample: list[str]) -> tuple[str, int]:
    tables = {each: [cells for _, cells in _rows(sample, each)] for each in _SEPARATORS}
    layouts = [
        (each, n) for each, rows in tables.items() for n in range(max(map(len, [".", *rows])))
    ]
    return max(layouts, key=lambda layout: _fit(tables[layout[0]], layout[1]))


def _records(rows: Iterable[tuple[int, list[str]]], column: int, source: str) -> Iterator[str]:
    """Every row has DNA in `column`. Other long DNA, such as a reverse primer, is a read too."""
    headings: dict[int, str] = {}
    titles = count = 0
    for number, cells in rows:
        spelt = ((n, _bases(cells, n)) for n in range(len(cells)))
        found = {n: each for n, each in spelt if n == column or _is_a_read(each)}
        cell, bases = cells[column] if column < len(cells) else "", found.get(column, "")
        if bases and (count or not _TITLE.fullmatch(bases)):
            count += 1
            others = [n for n, each in enumerate(cells) if each and n not in found]
            others.sort(key=lambda n: not _NAME.search(headings.get(n, "")))
            name = cells[others[0]] if others else ""
            for n, each in found.items():
                suffix = headings.get(n) or str(n + 1) if len(found) > 1 else ""
                words = f"{name or f'sequence_{count}'} {suffix}".split()
                yield f">{'_'.join(words)}\n{each}\n"
            continue
        titles += bool(cell)
        if count or titles > 1 or _RUN_OF_BASES.search(cell) or found.keys() - {column}:
            raise InputError(
                f"{source}, line {number}: column {column + 1} holds {cell[:60]!r}, and not DNA. "
                f"{_CURE}"
            )
        headings = dict(enumerate(cells))
    if not count:
        raise InputError(f"{source}: has no column of DNA. {_CURE}")


def _rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each with its last line's number. A quoted cell may span lines."""
    plain = (line.replace("\xa0", " ") if _has_content(line) else "" for line in lines)
    if separator == " ":
        return ((n, _joined(cells)) for n, cells in enumerate(map(str.split, plain), 1) if cells)
    reader = csv.reader(plain, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader if cells)


def _joined(cells: list[str]) -> list[str]:
    """`name GAT TAC AGG` has two columns."""
    match = _SEQUENCE.fullmatch(" ".join(cells[1:]))
    is_spaced = match and max(map(len, match[1].split())) <= _LONGEST_GROUP
    return [cells[0], " ".join(cells[1:])] if is_spaced else cells


def _has_content(line: str) -> bool:
    return bool(line.strip(' \t\n;,"\xa0')) and not line.startswith(("#", ";"))


def _bases(cells: list[str], column: int) -> str:
    match = _SEQUENCE.fullmatch(cells[column]) if column < len(cells) else None
    return match[1] if match else ""


def _is_a_read(bases: str) -> bool:
    """And not a PAM, or a name that happens to be spelt in ambiguity codes."""
    return len(bases) > _LONGEST_GROUP and bool(_RUN_OF_BASES.search(bases.replace(" ", "")))


def _fit(rows: list[list[str]], column: int) -> int:
    """Names such as "A" or "mCAT" are DNA too, but have fewer plain bases."""
    found = "".join(_bases(cells, column) for cells in rows).upper()
    return sum(map(found.count, "ACGTU"))
