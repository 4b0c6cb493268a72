"""BLAST's formats 6, 7 and 10, which are made a column at a time."""

import csv
import io
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.alignment.layout import runs_of_moves
from glsw.host.alphabets import DNA
from glsw.host.io.columns import Cells, tab_separated
from glsw.host.io.text import escaped, printable
from glsw.host.sequences import Bytes, Indices, SequenceSet, gathered, offsets_of
from glsw.options import HitLimits
from glsw.reports.figures import bits_text, evalue_text, whole_percent
from glsw.reports.writer import Writer
from glsw.search.rank import HitTable
from glsw.search.request import Database
from glsw.version import __version__

_FORMULA_STARTS = "=", "+", "-", "@"  # a spreadsheet would run such a cell
_SPACE = np.uint8(ord(" "))
STANDARD_COLUMNS = (
    *("qseqid", "sseqid", "pident", "length", "mismatch", "gapopen"),
    *("qstart", "qend", "sstart", "send", "evalue", "bitscore"),
)


class Column(NamedTuple):
    label: str  # in format 7's "Fields" line, by which parsers know the column
    values: Callable[[HitTable], Cells | NDArray[Any]]
    needs_alignment: bool = False
    is_users_text: bool = False


class TabularWriter(Writer):
    def __init__(self, database: Database, limits: HitLimits, columns: Sequence[Column]) -> None:
        super().__init__(database, limits)
        self.columns = columns

    def batch(self, table: HitTable) -> str:
        return self._lines(table)[0].tobytes().decode()

    def _lines(self, table: HitTable) -> tuple[Bytes, Indices]:
        columns = (column.values(table) for column in self.columns)
        return tab_separated([c if isinstance(c, Cells) else Cells.showing(c) for c in columns])


class CsvWriter(TabularWriter):
    def batch(self, table: HitTable) -> str:
        rows = [line.split("\t") for line in super().batch(table).split("\n")[:-1]]
        places = [n for n, column in enumerate(self.columns) if column.is_users_text]
        for row, place in product(rows, places):
            if row[place].startswith(_FORMULA_STARTS):
                row[place] = escaped(row[place][0]) + row[place][1:]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue()


class CommentedTabularWriter(TabularWriter):
    def batch(self, table: HitTable) -> str:
        queries, text, (lines, offsets) = table.queries, [], self._lines(table)
        for number, (first, end) in zip(table.query_numbers, table.rows_by_query, strict=True):
            comments = [
                f"glsw {__version__} (BLAST tabular)",  # parsers find this line by the word BLAST
                f"Query: {header_cell(queries.title(number) or queries.id(number))}",
                f"Database: {printable(self.database.source)}",
            ]
            if first < end:
                comments.append(f"Fields: {', '.join(column.label for column in self.columns)}")
            comments.append(f"{end - first} hits found")
            text += [f"# {comment}\n" for comment in comments]
            text.append(lines[offsets[first] : offsets[end]].tobytes().decode())
        return "".join(text)

    def closing(self, query_count: int, is_complete: bool) -> str:
        return f"# BLAST processed {query_count} queries\n" if is_complete else ""


def header_cell(text: str) -> str:
    """Table readers take a leading # for a comment, and read on from a leading quote."""
    text = printable(text)
    return escaped(text[0]) + text[1:] if text.startswith(("#", '"')) else text


def _ids(sequences: SequenceSet, numbers: Indices) -> Cells:
    """A plain id is copied from its header as it is. Only the others take a step each."""
    numbers, which = np.unique(numbers, return_inverse=True)
    firsts = sequences.header_offsets[numbers]
    offsets = offsets_of(sequences.header_offsets[numbers + 1] - firsts)
    text, starts = (
        np.append(gathered(sequences.headers, firsts, np.diff(offsets)), _SPACE),
        offsets[:-1],
    )
    breaks = np.flatnonzero((text <= _SPACE) | (text > ord("~")))
    stops = np.minimum(breaks[breaks.searchsorted(starts)], offsets[1:])
    is_plain = (stops > starts) & ((stops == offsets[1:]) | (text[stops] == _SPACE))
    odd = np.flatnonzero(~is_plain | (text[starts] == ord("#")) | (text[starts] == ord('"')))
    others = Cells.of(header_cell(sequences.id(number)) for number in numbers[odd].tolist())
    lengths = stops - starts
    starts[odd], lengths[odd] = len(text) + others.starts, others.lengths
    return Cells(np.append(text, others.text), starts, lengths).take(which)


def _query_ids(table: HitTable) -> Cells:
    return _ids(table.queries, table.views.records)


def _subject_ids(table: HitTable) -> Cells:
    return _ids(table.database.subjects, table.subjects)


def _subject_titles(table: HitTable) -> Cells:
    subjects = table.database.subjects
    return Cells.showing(table.subjects, lambda n: header_cell(subjects.title(n) or subjects.id(n)))


def _statistic(values: list[float] | list[None], show: Callable[[float | None], str]) -> Cells:
    return (
        Cells.of(map(show, values)) if None in values[:1] else Cells.showing(np.array(values), show)
    )


def _strands(table: HitTable) -> NDArray[np.str_]:
    names = ("plus", "minus") if table.database.scoring.alphabet == DNA else ("N/A", "N/A")
    return np.take(names, table.views.is_minus)


def _frames(table: HitTable) -> tuple[Indices, Indices]:
    return table.frames if table.database.translated else (0 * table.scores + 1, table.views.steps)


def _both_frames(table: HitTable) -> Cells:
    return Cells.of(map("{}/{}".format, *(each.tolist() for each in _frames(table))))


def _percents(parts: Indices, wholes: Indices) -> Indices:
    return np.fromiter(map(whole_percent, parts.tolist(), wholes.tolist()), np.int64)


def _query_coverages(table: HitTable) -> Indices:
    """By all of a subject's alignments together."""
    pairs = np.cumsum(table.hsp_indices == 0) - 1
    starts = np.minimum(*table.layouts.query_range) + (pairs << 32)  # which keeps pairs apart
    order = np.argsort(starts)
    starts, ends = starts[order], np.maximum.accumulate((starts + table.spans[0])[order])
    added = ends - np.maximum(starts, np.append(0, ends[:-1]))
    return _percents(np.bincount(pairs, added).astype(np.int64)[pairs], table.query_lengths)


def _share_of_columns(table: HitTable, counts: Indices, decimals: int) -> Cells:
    """It never rounds up to 100."""
    lengths = table.layouts.lengths.clip(1)
    shares = np.minimum(counts / lengths * 100, 100 - 0.1**decimals * (counts < lengths))
    return Cells.showing(shares, f"{{:.{decimals}f}}".format)


def _aligned_queries(table: HitTable) -> Cells:
    return Cells(table.layouts.query_rows, table.layouts.paths.sources, table.layouts.lengths)


def _aligned_subjects(table: HitTable) -> Cells:
    return Cells(table.layouts.subject_rows, table.layouts.paths.sources, table.layouts.lengths)


def _cigars(table: HitTable) -> Cells:
    of, cuts = table.layouts, table.layouts.paths.offsets[1:]
    runs = map(
        runs_of_moves, *(np.split(rows, cuts)[:-1] for rows in (of.query_rows, of.subject_rows))
    )
    return Cells.of("".join(f"{length}{move}" for length, move in each) for each in runs)


def _btops(table: HitTable) -> Cells:
    of = table.layouts
    return Cells.of(map(_btop, of.texts(of.query_rows), of.texts(of.subject_rows)))


def _btop(query: str, subject: str) -> str:
    """The length of each run of identities, and the two letters of every other column."""
    differs = np.frombuffer(query.encode(), np.uint8) != np.frombuffer(subject.encode(), np.uint8)
    parts, done = [], 0
    for column in np.flatnonzero(differs).tolist():
        parts.append(f"{column - done or ''}{query[column]}{subject[column]}")
        done = column + 1
    return f"{''.join(parts)}{len(query) - done or ''}"


COLUMNS = {
    "qseqid": Column("query id", _query_ids, is_users_text=True),
    "qacc": Column("query acc.", _query_ids, is_users_text=True),
    "qaccver": Column("query acc.ver", _query_ids, is_users_text=True),
    "qlen": Column("query length", lambda t: t.query_lengths),
    "sseqid": Column("subject id", _subject_ids, is_users_text=True),
    "sallseqid": Column("subject ids", _subject_ids, is_users_text=True),
    "sacc": Column("subject acc.", _subject_ids, is_users_text=True),
    "saccver": Column("subject acc.ver", _subject_ids, is_users_text=True),
    "sallacc": Column("subject accs.", _subject_ids, is_users_text=True),
    "slen": Column("subject length", lambda t: t.subject_lengths),
    "stitle": Column("subject title", _subject_titles, is_users_text=True),
    "salltitles": Column("subject titles", _subject_titles, is_users_text=True),
    "score": Column("score", lambda t: t.scores),
    "bitscore": Column("bit score", lambda t: _statistic(t.bit_scores, bits_text)),
    "evalue": Column("evalue", lambda t: _statistic(t.evalues, evalue_text)),
    "sstrand": Column("subject strand", _strands),
    "qframe": Column("query frame", lambda t: _frames(t)[0]),
    "sframe": Column("sbjct frame", lambda t: _frames(t)[1]),
    "frames": Column("query/sbjct frames", _both_frames),
    "qstart": Column("q. start", lambda t: t.layouts.query_range[0], True),
    "qend": Column("q. end", lambda t: t.layouts.query_range[1], True),
    "sstart": Column("s. start", lambda t: t.layouts.subject_range[0], True),
    "send": Column("s. end", lambda t: t.layouts.subject_range[1], True),
    "length": Column("alignment length", lambda t: t.layouts.lengths, True),
    "nident": Column("identical", lambda t: t.layouts.identities, True),
    "pident": Column("% identity", lambda t: _share_of_columns(t, t.layouts.identities, 3), True),
    "positive": Column("positives", lambda t: t.layouts.positives, True),
    "ppos": Column("% positives", lambda t: _share_of_columns(t, t.layouts.positives, 2), True),
    "mismatch": Column("mismatches", lambda t: t.layouts.mismatches, True),
    "gaps": Column("gaps", lambda t: t.layouts.gaps, True),
    "gapopen": Column("gap opens", lambda t: t.layouts.gap_opens, True),
    # These two labels are not those of BLAST+ 2.12, which Bio.SearchIO refuses.
    "qcovhsp": Column("% hsp coverage", lambda t: _percents(t.spans[0], t.query_lengths), True),
    "qcovs": Column("% subject coverage", _query_coverages, True),
    "scovhsp": Column("% of subject", lambda t: _percents(t.spans[1], t.subject_lengths), True),
    "qseq": Column("query seq", _aligned_queries, True),
    "sseq": Column("subject seq", _aligned_subjects, True),
    "btop": Column("BTOP", _btops, True),
    "cigar": Column("CIGAR", _cigars, True),
}
