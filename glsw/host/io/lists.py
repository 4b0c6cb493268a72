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
_SEPARATORS = "\t", ";", ","
_ROWS_LOOKED_AT = 100


def list_as_fasta(blocks: Iterable[bytes], head: bytes, source: str) -> Iterator[bytes]:
    """The layout is judged from `head`. Rows before the first sequence are titles."""
    sample = [line for line in decoded(head).split("\n")[:_ROWS_LOOKED_AT] if _has_content(line)]
    separator, column = max(
        ((each, column) for each in (*_SEPARATORS, " ") for column in range(_width(sample, each))),
        key=lambda layout: _fit(sample, *layout),
    )
    number, has_begun = 0, False
    for block in blocks:
        records = []
        for line in decoded(block).split("\n")[:-1]:
            number += 1
            if not _has_content(line):
                continue
            cells = _cells(line, separator)
            bases = _bases(cells, column)
            if bases and (has_begun or not _TITLE.fullmatch(bases)):
                name = next((cell for n, cell in enumerate(cells) if cell and n != column), "")
                records.append(f">{'_'.join(name.split())}\n{bases}\n")
                has_begun = True
            elif has_begun or number > _ROWS_LOOKED_AT:
                raise InputError(
                    f"{source}, line {number}: {line[:60]!r} has no DNA in column {column + 1}. "
                    "Give one sequence to a line, with or without a name, or use FASTA."
                )
        yield "".join(records).encode()


def _has_content(line: str) -> bool:
    return bool(line.strip(' \t;,"\xa0')) and not line.startswith(("#", ";"))


def _cells(line: str, separator: str) -> list[str]:
    line = line.replace("\xa0", " ")
    if separator == " ":
        return line.split()
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def _width(lines: list[str], separator: str) -> int:
    return max((len(_cells(line, separator)) for line in lines), default=1)


def _bases(cells: list[str], column: int) -> str:
    match = _SEQUENCE.fullmatch(cells[column]) if column < len(cells) else None
    return match[1] if match else ""


def _fit(lines: list[str], separator: str, column: int) -> int:
    """Names such as "A" or "mCAT" are DNA too, but have fewer plain bases."""
    found = "".join(_bases(_cells(line, separator), column) for line in lines).upper()
    return sum(map(found.count, "ACGTU"))
