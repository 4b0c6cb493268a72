"""The last stage: a batch's hits as a table, with a row for each alignment."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from glsw.host.alignment.layout import Layouts
from glsw.host.hits import Hit, Strand, attach_alignments, attach_regions
from glsw.host.paths import Paths
from glsw.host.scoring.scores import Scores
from glsw.host.sequences import Indices, SequenceSet, Views
from glsw.search.prepare import Batch
from glsw.search.refine import regions
from glsw.search.request import Database, Search
from glsw.search.select import evalues

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class HitTable:
    """Rows go by query, and the best first. A subject may have any number of them."""

    queries: SequenceSet
    database: Database
    batch: Batch
    profiles: Indices  # in the batch
    subjects: Indices
    scores: Indices
    bit_scores: list[float] | list[None]
    evalues: list[float] | list[None]
    paths: Paths | None
    all_scores: Indices | None  # [query of the batch, subject]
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

    @property
    def strands(self) -> list[Strand]:
        return ["-" if is_minus else "+" for is_minus in self.views.is_minus.tolist()]

    @cached_property
    def layouts(self) -> Layouts:
        assert self.paths is not None, "the search did not ask for alignments"
        queries, subjects = self.queries, self.database.subjects
        return Layouts(
            self.database.scoring,
            self.paths,
            self.views,
            *(queries.letters, queries.offsets[self.views.records]),
            *(subjects.letters, subjects.offsets[self.subjects]),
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
        }
        shared = {"scoring": self.database.scoring, "subject_code_table": self.database.costs.codes}
        rows = zip(*columns.values(), strict=True)
        hits = [Hit(**dict(zip(columns, row, strict=True)), **shared) for row in rows]  # type: ignore[arg-type]
        if self.paths is not None:
            attach_alignments(hits, self.layouts)
        elif self.regions is not None:
            attach_regions(hits, self.regions)
        return hits


def rank(
    search: Search, batch: Batch, scores: Scores, chosen: Scores, paths: Paths | None
) -> HitTable:
    bits: list[float] | list[None] = [None] * len(chosen.values)
    expected = bits
    if search.statistics is not None and (found := evalues(search, batch, chosen)) is not None:
        bits, expected = search.statistics.bit_scores(chosen.values).tolist(), found.tolist()
    every = None
    if batch.first < search.options.all_scores:
        by_view = scores.dense(len(batch.profiles), len(search.database.subjects))
        every = by_view.reshape(batch.end - batch.first, search.views_per_query, -1).max(axis=1)
    rows = chosen.profiles, chosen.subjects, chosen.values
    where = regions(search, batch, chosen) if paths is None and chosen.windows is not None else None
    sides = search.queries, search.database, batch
    return HitTable(*sides, *rows, bits, expected, paths, every, where)


def _spread(value: Callable[[int], Item], numbers: Indices) -> list[Item]:
    distinct, which = np.unique(numbers, return_inverse=True)
    return list(map(list(map(value, distinct.tolist())).__getitem__, which.tolist()))
