"""What every output format has in common."""

from abc import ABC, abstractmethod
from itertools import groupby
from typing import NamedTuple

from glsw.host.alphabets import DNA
from glsw.host.hits import Strand
from glsw.host.sequences import Bytes, Indices
from glsw.options import HitLimits
from glsw.search.rank import HitTable
from glsw.search.request import Database


class Row(NamedTuple):
    """One row of a table with alignments. The names are those of `Hit`, and of the JSON format."""

    subject_id: str
    subject_title: str
    subject_index: int
    subject_length: int
    score: int
    bit_score: float | None
    evalue: float | None
    strand: Strand
    query_start: int
    query_end: int
    subject_start: int
    subject_end: int
    length: int
    identities: int
    positives: int
    mismatches: int
    gaps: int
    gap_opens: int
    percent_identity: float
    aligned_query: str
    aligned_subject: str
    query_frame: int
    subject_frame: int
    hsp_index: int


class QueryResult(NamedTuple):
    """For the formats that go query by query."""

    number: int
    query_id: str
    query_title: str
    query_letters: Bytes  # ASCII, as given
    hits: list[Row]
    all_scores: Indices | None  # by subject

    @property
    def subjects(self) -> list[list[Row]]:
        return [list(rows) for _, rows in groupby(self.hits, lambda row: row.subject_index)]


def query_results(table: HitTable) -> list[QueryResult]:
    queries, subjects, of = table.queries, table.database.subjects, table.layouts
    figures = (
        *(*of.query_range, *of.subject_range, of.lengths, of.identities, of.positives),
        *(of.mismatches, of.gaps, of.gap_opens, 100 * of.identities / of.lengths.clip(1)),
    )
    columns = (
        *(table.of_subjects(subjects.id), table.of_subjects(subjects.title)),
        *(each.tolist() for each in (table.subjects, table.subject_lengths)),
        *(table.scores.tolist(), table.bit_scores, table.evalues, table.strands),
        *(each.tolist() for each in figures),
        *(of.texts(of.query_rows), of.texts(of.subject_rows)),
        *(each.tolist() for each in (*table.frames, table.hsp_indices)),
    )
    by_query = table.by_query(list(map(Row._make, zip(*columns, strict=True))))
    every = [None] * len(by_query) if table.all_scores is None else list(table.all_scores)
    return [
        QueryResult(n, queries.id(n), queries.title(n), queries.residues(n), rows, scores)
        for n, rows, scores in zip(table.query_numbers, by_query, every, strict=True)
    ]


class Writer(ABC):
    """The text of one report, in three kinds of piece."""

    def __init__(self, database: Database, limits: HitLimits) -> None:
        self.database, self.scoring = database.subjects, database.scoring
        self.statistics, self.options, self.limits = database.statistics, database.options, limits
        plain = "blastn" if self.scoring.alphabet == DNA else "blastp"
        self.program = {"query": "blastx", "database": "tblastn"}.get(self.options.translate, plain)

    def opening(self) -> str:
        return ""

    @abstractmethod
    def batch(self, table: HitTable) -> str: ...

    def closing(self, query_count: int, is_complete: bool) -> str:
        return ""


class QueryWriter(Writer):
    def batch(self, table: HitTable) -> str:
        return "".join(map(self.query, query_results(table)))

    @abstractmethod
    def query(self, result: QueryResult) -> str: ...
