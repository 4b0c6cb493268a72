"""Output formats, a file for each. This one picks a format by --outfmt, and streams through it."""

import difflib
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TextIO

from glsw.errors import OptionError
from glsw.host.alphabets import DNA
from glsw.options import HitLimits
from glsw.reports.blast_xml import XmlWriter
from glsw.reports.json_document import JsonWriter
from glsw.reports.pairwise import BlastTextWriter, PairwiseWriter
from glsw.reports.sam import SamWriter
from glsw.reports.table import TableWriter
from glsw.reports.tabular import (
    COLUMNS,
    STANDARD_COLUMNS,
    Column,
    CommentedTabularWriter,
    CsvWriter,
    TabularWriter,
)
from glsw.reports.writer import Writer
from glsw.search.rank import HitTable
from glsw.search.request import Database

_FIXED: dict[str, Callable[[Database, HitLimits], Writer]] = {
    "table": TableWriter,
    "pairwise": PairwiseWriter,
    "json": JsonWriter,
    "sam": SamWriter,
    "0": BlastTextWriter,
    "5": XmlWriter,
}
_TABULAR = {"6": TabularWriter, "7": CommentedTabularWriter, "10": CsvWriter}
# BLAST's numbers for formats like these, and other likely guesses.
_KNOWN_AS = {"15": "json", "17": "sam", "xml": "5", "csv": "10", "tsv": "6", "tabular": "6"}


@dataclass(frozen=True)
class Format:
    name: str
    needs_alignments: bool
    _make_writer: Callable[[Database, HitLimits], Writer]

    def check(self, database: Database) -> None:
        """Raise OptionError if the format cannot hold the results."""
        if self.name == "5" and database.statistics is None:
            raise OptionError(
                f"BLAST's XML needs E-values, and there are none for {database.scoring}. "
                "Give dearer gaps, or --outfmt json."
            )
        if self.name == "sam" and database.scoring.alphabet != DNA:
            raise OptionError(
                "SAM holds only DNA alignments, and this is a protein search. "
                "Give --outfmt 6, pairwise or json."
            )

    def write(
        self, tables: Iterable[HitTable], stream: TextIO, database: Database, limits: HitLimits
    ) -> None:
        """Write and flush each table as it comes."""
        writer = self._make_writer(database, limits)
        stream.write(writer.opening())
        count = 0
        try:
            for table in tables:
                stream.write(writer.batch(table))
                count += len(table.query_numbers)
                stream.flush()
        except BaseException:
            with suppress(OSError):  # the stream itself may be what failed
                stream.write(writer.closing(count, is_complete=False))
                stream.flush()
            raise
        stream.write(writer.closing(count, is_complete=True))
        stream.flush()


def parse_format(spec: str) -> Format:
    """The format of a value such as "json", "7" or "6 std qlen"."""
    name, *column_names = spec.lower().split() or [""]
    if name in _TABULAR:
        columns = _parse_columns(column_names or ["std"])
        needs_alignments = any(column.needs_alignment for column in columns)
        return Format(name, needs_alignments, partial(_TABULAR[name], columns=columns))
    if name not in _FIXED:
        hint = _hint(_KNOWN_AS.get(name, name), [*_FIXED, *_TABULAR])
        raise OptionError(
            f"unknown output format {name!r}.{hint} "
            "Choose table, pairwise, json, sam, 0, 5, 6, 7 or 10. "
            'Name columns as in "6 qseqid sseqid".'
        )
    if column_names:
        raise OptionError(
            f"output format {name} has fixed columns. Give it alone, or choose columns with 6 or 7."
        )
    return Format(name, True, _FIXED[name])


def _parse_columns(names: list[str]) -> list[Column]:
    known = ["std", *COLUMNS]
    for name in names:
        if name not in known:
            cure = _hint(name, known) or f" Choose from {', '.join(known)}."
            raise OptionError(f"unknown output column {name!r}.{cure}")
    expanded = (part for name in names for part in (STANDARD_COLUMNS if name == "std" else [name]))
    return [COLUMNS[name] for name in dict.fromkeys(expanded)]  # like BLAST, print each once


def _hint(name: str, known: Collection[str]) -> str:
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
    return f" Did you mean {nearest[0]}?" if nearest else ""
