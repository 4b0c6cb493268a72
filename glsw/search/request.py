"""What a search is asked: these queries, against this database, with these options."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glsw.errors import InputError, OptionError
from glsw.host.alphabets import DNA, check_letters
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import SCORE_LIMIT, Costs, Profiles
from glsw.host.scoring.scores import Thresholds
from glsw.host.sequences import Bytes, Indices, SequenceSet
from glsw.host.statistics import SearchSpace, Statistics, fit_statistics, known_statistics
from glsw.host.statistics.models import PassingScores
from glsw.kernels.engine import Engine
from glsw.kernels.scanner import Scanner
from glsw.options import DeviceOptions, QueryOptions, SearchOptions

_log = logging.getLogger("glsw")


class Database:
    """Subjects, and how they score. Many searches may share one."""

    def __init__(self, subjects: SequenceSet, scoring: Scoring, options: QueryOptions) -> None:
        self.strands = _strands(scoring, options)
        check_letters(subjects, scoring.alphabet)
        self.subjects, self.scoring = subjects, scoring
        self.costs = Costs.of(scoring, mask_lowercase=options.mask == "lowercase")
        lengths = subjects.lengths()
        self.space = SearchSpace(
            subjects.residue_count, len(subjects), int(lengths.min()), int(lengths.max())
        )

    @cached_property
    def statistics(self) -> Statistics | None:
        statistics = known_statistics(self.scoring) or fit_statistics(self.scoring, self._trial)
        if statistics is None:
            _log.info("E-values do not apply to %s: they are NA, and filter nothing", self.scoring)
        elif statistics.fitted:
            _log.info("BLAST has no constants for %s: E-values are fitted", self.scoring)
        return statistics

    def _trial(self, queries: list[Bytes], subjects: SequenceSet) -> Indices:
        """Scores for fitting. They are the same on every engine, and the CPU's needs no device."""
        scanner = Scanner(Engine(None, self.costs, DeviceOptions()), subjects)
        found = scanner.scan(Profiles.of(self.costs, queries), Thresholds.none(len(queries)))
        scanner.release()
        return found.dense(len(queries), len(subjects))


@dataclass(eq=False)
class Search:
    """Making one refuses bad queries, before any work."""

    queries: SequenceSet
    database: Database
    options: SearchOptions
    aligned: float = 0  # queries, from the first; a later one's Hit traces itself if it is asked
    on_progress: Callable[[int], None] = lambda _cells: None

    def __post_init__(self) -> None:
        check_letters(self.queries, self.database.scoring.alphabet)
        _check_lengths(self.queries, self.database.costs)
        self.statistics = self.database.statistics

    @property
    def views_per_query(self) -> int:
        return len(self.database.strands)

    def rows(self, first: int, end: int) -> int:
        """Of those queries, over all their views."""
        return int(self.queries.offsets[end] - self.queries.offsets[first]) * self.views_per_query

    @cached_property
    def passing_scores(self) -> PassingScores:
        assert self.statistics is not None
        lengths, space = self.queries.lengths(), self.database.space
        shortest, longest = int(lengths.min()), int(lengths.max())
        return self.statistics.passing_scores(self.options.limits.evalue, shortest, longest, space)

    @property
    def cells(self) -> int:
        return self.rows(0, len(self.queries)) * self.database.subjects.residue_count


def _strands(scoring: Scoring, options: QueryOptions) -> str:
    if scoring.alphabet == DNA:
        return {"both": "+-", "plus": "+", "minus": "-"}[options.strand]
    if options.strand == "minus":
        raise OptionError("proteins have no minus strand. Drop --strand, or give --alphabet dna.")
    return "+"


def _check_lengths(queries: SequenceSet, costs: Costs) -> None:
    """Refuse a query whose score might not fit the kernels' integers."""
    for index in np.flatnonzero(queries.lengths() * int(costs.table.max()) >= SCORE_LIMIT).tolist():
        rows = costs.codes[queries.residues(index)]
        if costs.best_possible(rows, np.array([0]), np.array([len(rows)])) >= SCORE_LIMIT:
            raise InputError(
                f"{queries.source}, record {index + 1} ({queries.id(index)}): this query could "
                f"score {SCORE_LIMIT:,} or more, which is past glsw's limit. "
                "Split it, or make it the database."
            )
