"""The last stage: a batch's hits as a table, with a row for each alignment."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from glsw.host.alignment.layout import Layouts, Side
from glsw.host.hits import Hit, Strand, attach_alignments, attach_regions
from glsw.host.io.text import printable
from glsw.host.paths import Paths
from glsw.host.scoring.scores import Scores
from glsw.host.sequences import Flags, Indices, SequenceSet, Views
from glsw.options import HitLimits
from glsw.search.prepare import Batch
from glsw.search.refine import regions
from glsw.search.request import NOTHING_FOR_PEPTIDES, Database, Search
from glsw.search.select import evalues, pairs_of, ranked

Item = TypeVar("Item")

_LONGEST_PEPTIDE = 30


@dataclass(frozen=True, eq=False)
class HitTable:
    """Rows go by query, and the best first. A subject's follow its best."""

    queries: SequenceSet
    database: Database
    batch: Batch
    profiles: Indices  # in the batch
    searched: Indices  # the subject, or its reading frame
    scores: Indices
    paths: Paths | None
    bit_scores: list[float] | list[None] = field(default_factory=list)
    evalues: list[float] | list[None] = field(default_factory=list)
    all_scores: Indices | None = None  # [query of the batch, subject]
    regions: Indices | None = None  # of long subjects, where there are no paths

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def query_numbers(self) -> range:
        """Also those with no hit."""
        return range(self.batch.first, self.batch.end)

    @cached_property
    def views(self) -> Views:
        return self.batch.views.take(self.profiles)

    @cached_property
    def subject_views(self) -> Views:
        return self.database.views_of(self.searched)

    @property
    def subjects(self) -> Indices:
        return self.subject_views.records

    @property
    def query_lengths(self) -> Indices:
        return self.queries.lengths(self.views.records)

    @property
    def subject_lengths(self) -> Indices:
        return self.database.subjects.lengths(self.subjects)

    @property
    def is_minus(self) -> Flags:
        return self.views.is_minus | self.subject_views.is_minus

    @property
    def strands(self) -> list[Strand]:
        return ["-" if is_minus else "+" for is_minus in self.is_minus.tolist()]

    @cached_property
    def frames(self) -> tuple[Indices, Indices]:
        return self.views.frames(self.query_lengths), self.subject_views.frames(
            self.subject_lengths
        )

    @cached_property
    def hsp_indices(self) -> Indices:
        """Each row's place among those of its query and subject."""
        changes = (np.diff(each, prepend=-1) != 0 for each in (self.views.records, self.subjects))
        rows = np.arange(len(self))
        return np.asarray(rows - np.maximum.accumulate(rows * np.logical_or(*changes)))

    @cached_property
    def layouts(self) -> Layouts:
        assert self.paths is not None, "the search did not ask for alignments"
        batch, subjects = self.batch, self.database.searched
        query = Side(batch.letters, batch.profiles.offsets[self.profiles], self.views)
        subject = Side(subjects.letters, subjects.offsets[self.searched], self.subject_views)
        return Layouts(self.database.scoring, self.paths, query, subject)

    @property
    def spans(self) -> tuple[Indices, Indices]:
        """The letters that each alignment covers, of its query and of its subject."""
        query, subject = self.layouts.query_range, self.layouts.subject_range
        return abs(query[1] - query[0]) + (query[0] > 0), abs(subject[1] - subject[0]) + (
            subject[0] > 0
        )

    def of_queries(self, value: Callable[[int], Item]) -> list[Item]:
        """A column from a function of the query's number, which is called once for each."""
        return _spread(value, self.views.records)

    def of_subjects(self, value: Callable[[int], Item]) -> list[Item]:
        return _spread(value, self.subjects)

    @property
    def rows_by_query(self) -> Iterator[tuple[int, int]]:
        numbers = np.arange(self.batch.first, self.batch.end + 1)
        return pairwise(self.views.records.searchsorted(numbers).tolist())

    def by_query(self, column: list[Item]) -> list[list[Item]]:
        return [column[start:stop] for start, stop in self.rows_by_query]

    def hits(self) -> list[Hit]:
        """For Python's callers. Reports read the columns."""
        queries, subjects = self.queries, self.database.subjects
        columns = {
            "query_id": self.of_queries(queries.id),
            "query_title": self.of_queries(queries.title),
            "query_letters": self.of_queries(lambda number: np.array(queries.residues(number))),
            "query_codes": _spread(lambda n: self.batch.profiles[n].copy(), self.profiles),
            "subject_id": self.of_subjects(subjects.id),
            "subject_title": self.of_subjects(subjects.title),
            "subject_letters": self.of_subjects(subjects.residues),
            "subject_index": self.subjects.tolist(),
            "score": self.scores.tolist(),
            "bit_score": self.bit_scores,
            "evalue": self.evalues,
            "strand": self.strands,
            "hsp_index": self.hsp_indices.tolist(),
            "query_frame": self.frames[0].tolist(),
            "subject_frame": self.frames[1].tolist(),
        }
        shared = {"scoring": self.database.scoring, "subject_code_table": self.database.costs.codes}
        rows = zip(*columns.values(), strict=True)
        hits = [Hit(**dict(zip(columns, row, strict=True)), **shared) for row in rows]  # type: ignore[arg-type]
        if self.paths is not None and len(hits) == 1 and not self.database.translated:
            vars(hits[0])["_known_path"] = self.paths[0]  # it lays itself out as quickly, if asked
        elif self.paths is not None:
            attach_alignments(hits, self.layouts)
        elif self.regions is not None:
            attach_regions(hits, self.regions)
        return hits


def rank(
    search: Search, batch: Batch, scores: Scores, found: Scores, paths: Paths | None
) -> HitTable:
    def table_of(found: Scores, paths: Paths | None) -> HitTable:
        return HitTable(search.queries, search.database, batch, *found[:3], paths)

    limits, statistics = search.options.limits, search.statistics
    if search.options.needs_alignments and paths:
        rows = np.arange(len(paths))
        if limits.has_filters:
            rows = rows[_is_alike_enough(table_of(found, paths), limits)]
        rows = rows[ranked(search, batch, found.take(rows), limits.max_hsps)]
        found, paths = found.take(rows), paths.take(rows)
    _advise_on_peptides(search, batch, found)
    bits: list[float] | list[None] = [None] * len(found.values)
    expected = bits
    if statistics is not None and (values := evalues(search, batch, found)) is not None:
        bits, expected = statistics.bit_scores(found.values).tolist(), values.tolist()
    every = None
    if batch.first < search.options.all_scores:
        queries, subjects = pairs_of(search, batch, scores)
        every = np.zeros((batch.end - batch.first, len(search.database.subjects)), np.int64)
        np.maximum.at(every, (queries - batch.first, subjects), scores.values)
    where = regions(search, batch, found) if paths is None and found.windows is not None else None
    table = table_of(found, paths)
    return replace(table, bit_scores=bits, evalues=expected, all_scores=every, regions=where)


def _is_alike_enough(table: HitTable, limits: HitLimits) -> Flags:
    in_query, in_subject = table.spans
    return np.asarray(
        (100 * table.layouts.identities / table.layouts.lengths >= limits.min_identity)
        & (100 * in_query / table.query_lengths >= limits.min_query_cover)
        & (100 * in_subject / table.subject_lengths >= limits.min_subject_cover)
    )


def _advise_on_peptides(search: Search, batch: Batch, found: Scores) -> None:
    database = search.database
    if database.scoring.name != "BLOSUM62" or database.translated == "query" or search.pssms:
        return
    is_unlucky = batch.profiles.lengths <= _LONGEST_PEPTIDE
    is_unlucky[found.profiles] = False
    if is_unlucky.any():
        name = search.queries.id(batch.first + int(is_unlucky.argmax()))
        search.notices.setdefault(NOTHING_FOR_PEPTIDES, printable(name))


def _spread(value: Callable[[int], Item], numbers: Indices) -> list[Item]:
    if len(numbers) == 1:
        return [value(int(numbers[0]))]
    distinct, which = np.unique(numbers, return_inverse=True)
    return list(map(list(map(value, distinct.tolist())).__getitem__, which.tolist()))
