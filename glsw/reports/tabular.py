"""BLAST's formats 6 and 7, which are made a column at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.alphabets import DNA
from glsw.host.io.text import escaped, printable
from glsw.reports.figures import bits_text, evalue_text, whole_percent
from glsw.reports.writer import Writer
from glsw.search.rank import HitTable
from glsw.search.request import Database
from glsw.version import __version__

STANDARD_COLUMNS = (
    *("qseqid", "sseqid", "pident", "length", "mismatch", "gapopen"),
    *("qstart", "qend", "sstart", "send", "evalue", "bitscore"),
)


class Column(NamedTuple):
    label: str  # in format 7's "Fields" line, by which parsers know the column
    values: Callable[[HitTable], Iterable[str] | NDArray[Any]]
    needs_alignment: bool = False


class TabularWriter(Writer):
    def __init__(self, database: Database, columns: Sequence[Column]) -> None:
        super().__init__(database)
        self.columns = columns

    def batch(self, table: HitTable) -> str:
        return "\n".join([*self._lines(table), ""])

    def _lines(self, table: HitTable) -> list[str]:
        columns = (column.values(table) for column in self.columns)
        cells = (map(str, c.tolist()) if isinstance(c, np.ndarray) else c for c in columns)
        return list(map("\t".join, zip(*cells, strict=True)))


class CommentedTabularWriter(TabularWriter):
    def batch(self, table: HitTable) -> str:
        queries, text = table.queries, []
        by_query = table.by_query(self._lines(table))
        for number, lines in zip(table.query_numbers, by_query, strict=True):
            comments = [
                f"glsw {__version__} (BLAST tabular)",  # parsers find this line by the word BLAST
                f"Query: {header_cell(queries.title(number) or queries.id(number))}",
                f"Database: {printable(self.database.source)}",
            ]
            if lines:
                comments.append(f"Fields: {', '.join(column.label for column in self.columns)}")
            comments.append(f"{len(lines)} hits found")
            text += [*(f"# {comment}" for comment in comments), *lines]
        return "\n".join([*text, ""])

    def closing(self, query_count: int, is_complete: bool) -> str:
        return f"# BLAST processed {query_count} queries\n" if is_complete else ""


def header_cell(text: str) -> str:
    """Table readers take a leading # for a comment, and read on from a leading quote."""
    text = printable(text)
    return escaped(text[0]) + text[1:] if text.startswith(("#", '"')) else text


def _query_ids(table: HitTable) -> list[str]:
    return table.of_queries(lambda number: header_cell(table.queries.id(number)))


def _subject_ids(table: HitTable) -> list[str]:
    return table.of_subjects(lambda number: header_cell(table.database.subjects.id(number)))


def _subject_titles(table: HitTable) -> list[str]:
    subjects = table.database.subjects
    return table.of_subjects(lambda n: header_cell(subjects.title(n) or subjects.id(n)))


def _strands(table: HitTable) -> NDArray[np.str_]:
    names = ("plus", "minus") if table.database.scoring.alphabet == DNA else ("N/A", "N/A")
    return np.take(names, table.views.is_minus)


def _coverages(table: HitTable) -> Iterable[str]:
    first, last = table.layouts.query_range
    lengths = table.queries.lengths(table.views.records)
    return map(str, map(whole_percent, (last - first + 1).tolist(), lengths.tolist()))


def _percent_identical(table: HitTable) -> Iterable[str]:
    return map(
        cache("{:.3f}".format), (table.layouts.identities / table.layouts.lengths * 100).tolist()
    )


def _percent_positive(table: HitTable) -> Iterable[str]:
    return map("{:.2f}".format, (table.layouts.positives / table.layouts.lengths * 100).tolist())


def _aligned_queries(table: HitTable) -> list[str]:
    return table.layouts.texts(table.layouts.query_rows)


def _aligned_subjects(table: HitTable) -> list[str]:
    return table.layouts.texts(table.layouts.subject_rows)


def _btop(query: str, subject: str) -> str:
    """The length of each run of identities, and the two letters of every other column."""
    differs = np.frombuffer(query.encode(), np.uint8) != np.frombuffer(subject.encode(), np.uint8)
    parts, done = [], 0
    for column in np.flatnonzero(differs).tolist():
        parts.append(f"{column - done or ''}{query[column]}{subject[column]}")
        done = column + 1
    return f"{''.join(parts)}{len(query) - done or ''}"


COLUMNS = {
    "qseqid": Column("query id", _query_ids),
    "qacc": Column("query acc.", _query_ids),
    "qaccver": Column("query acc.ver", _query_ids),
    "qlen": Column("query length", lambda t: t.queries.lengths(t.views.records)),
    "sseqid": Column("subject id", _subject_ids),
    "sallseqid": Column("subject ids", _subject_ids),
    "sacc": Column("subject acc.", _subject_ids),
    "saccver": Column("subject acc.ver", _subject_ids),
    "sallacc": Column("subject accs.", _subject_ids),
    "slen": Column("subject length", lambda t: t.database.subjects.lengths(t.subjects)),
    "stitle": Column("subject title", _subject_titles),
    "salltitles": Column("subject titles", _subject_titles),
    "score": Column("score", lambda t: t.scores),
    "bitscore": Column("bit score", lambda t: map(cache(bits_text), t.bit_scores)),
    "evalue": Column("evalue", lambda t: map(cache(evalue_text), t.evalues)),
    "sstrand": Column("subject strand", _strands),
    "qframe": Column("query frame", lambda t: ["1"] * len(t)),
    "sframe": Column("sbjct frame", lambda t: t.views.steps),
    "frames": Column("query/sbjct frames", lambda t: map("1/{}".format, t.views.steps.tolist())),
    "qstart": Column("q. start", lambda t: t.layouts.query_range[0], True),
    "qend": Column("q. end", lambda t: t.layouts.query_range[1], True),
    "sstart": Column("s. start", lambda t: t.layouts.subject_range[0], True),
    "send": Column("s. end", lambda t: t.layouts.subject_range[1], True),
    "length": Column("alignment length", lambda t: t.layouts.lengths, True),
    "nident": Column("identical", lambda t: t.layouts.identities, True),
    "pident": Column("% identity", _percent_identical, True),
    "positive": Column("positives", lambda t: t.layouts.positives, True),
    "ppos": Column("% positives", _percent_positive, True),
    "mismatch": Column("mismatches", lambda t: t.layouts.mismatches, True),
    "gaps": Column("gaps", lambda t: t.layouts.gaps, True),
    "gapopen": Column("gap opens", lambda t: t.layouts.gap_opens, True),
    # `select` keeps one alignment for a subject, so the two coverages are the same. Their labels
    # are not those of BLAST+ 2.12, which Bio.SearchIO refuses.
    "qcovhsp": Column("% hsp coverage", _coverages, True),
    "qcovs": Column("% subject coverage", _coverages, True),
    "qseq": Column("query seq", _aligned_queries, True),
    "sseq": Column("subject seq", _aligned_subjects, True),
    "btop": Column("BTOP", lambda t: map(_btop, _aligned_queries(t), _aligned_subjects(t)), True),
}
