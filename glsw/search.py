"""A search from end to end: score, select, align."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from glsw.devices import DeviceThread
from glsw.host.alignment.traceback import trace_many
from glsw.host.alphabets import check_letters
from glsw.host.hits import Hit, QueryResult
from glsw.host.paths import Path
from glsw.host.queries import Query, check_lengths, prepare, strands_of
from glsw.host.ranking import Ranked, Ranking
from glsw.host.scheduling.batches import groups_within
from glsw.host.scores import Found, Wanted
from glsw.host.scoring import Scoring
from glsw.host.sequences import Bytes, Indices, SequenceSet
from glsw.host.statistics import SearchSpace, Statistics, known_statistics
from glsw.host.statistics.fit import fit_statistics
from glsw.kernels.engine import Engine
from glsw.kernels.placement import place
from glsw.kernels.protocol import SCAN, Costs
from glsw.kernels.scanner import Scanner
from glsw.options import DeviceOptions, HitLimits, QueryOptions
from glsw.threads import result_of

_log = logging.getLogger("glsw")

# Queries go out in batches: long enough to fill the device, short enough for results to stream.
_BATCH_SECONDS = 2.0
LEAST_WAVEFRONT_ROWS = 2048
_LEAST_STREAMING_ROWS = 8192  # each batch sends the database to the device again
MOST_BATCH_ROWS = 1 << 20
_MOST_BATCH_HITS = 1 << 16
MOST_BATCH_SCORES = 1 << 24
_MOST_ALIGNED_LETTERS = 1 << 26


@dataclass
class Stats:
    """What `--stats` writes."""

    device: str = ""
    kernel: str = ""
    cells: int = 0
    padded_cells: int = 0
    seconds: float = 0.0  # scoring and selecting, once the database is on the device
    load_seconds: float = 0.0
    submissions_ms: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    limits: HitLimits = field(default_factory=HitLimits)
    alignments: bool = False  # without, a hit traces itself if it is ever asked
    all_scores: int = 0  # keep every score of this many queries


@dataclass(eq=False)
class Outcome:
    query: Query
    ranked: list[Ranked]
    all_scores: Indices | None
    paths: dict[Ranked, Path] = field(default_factory=dict)


class BaseSearch(ABC):
    """One database and scoring scheme, and all of a search but the scoring itself."""

    def __init__(
        self, database: SequenceSet, scoring: Scoring, query_options: QueryOptions
    ) -> None:
        self._strand_count = len(strands_of(scoring, query_options))
        check_letters(database, scoring.alphabet)
        self.database, self.scoring = database, scoring
        self.stats = Stats()
        self.on_progress: Callable[[int], None] = lambda _cells: None
        self._query_options = query_options
        self._costs = Costs.of(scoring, mask_lowercase=query_options.mask == "lowercase")
        lengths = database.lengths()
        self._space = SearchSpace(
            database.residue_count, len(database), int(lengths.min()), int(lengths.max())
        )

    def cells(self, queries: SequenceSet) -> int:
        return queries.residue_count * self._strand_count * self.database.residue_count

    def results(self, queries: SequenceSet, request: Request) -> Generator[QueryResult, None, None]:
        """Each query's hits, in order. Later queries are scored while one is reported."""
        check_letters(queries, self.scoring.alphabet)
        check_lengths(queries, self.scoring)
        with closing(self._outcomes(queries, request)) as outcomes:
            for outcome in outcomes:
                yield self._result(outcome, request.alignments)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _outcomes(self, queries: SequenceSet, request: Request) -> Generator[Outcome, None, None]:
        """Score each query, and give the scores to `_outcome`."""

    def _prepared(self, queries: SequenceSet) -> Iterator[Query]:
        return prepare(queries, self.scoring, self._query_options)

    def _ranking(self, request: Request) -> Ranking:
        return Ranking(self.database, self._space, self._statistics, request.limits)

    def _outcome(
        self, query: Query, found: list[Found], ranking: Ranking, keeps_all: bool
    ) -> Outcome:
        """`found` has the scores of each strand."""
        every = Found.best_of(found).dense(len(self.database)) if keeps_all else None
        by_strand = dict(zip(query.strands, found, strict=True))
        return Outcome(query, ranking.rank(len(query.letters), by_strand), every)

    def _result(self, outcome: Outcome, needs_alignments: bool) -> QueryResult:
        query, database = outcome.query, self.database
        if needs_alignments:
            self._align_the_rest(outcome)
        hits = [
            Hit(
                query_id=query.id,
                query_title=query.title,
                subject_id=database.id(ranked.subject),
                subject_title=database.title(ranked.subject),
                subject_index=ranked.subject,
                score=ranked.score,
                bit_score=ranked.bit_score,
                evalue=ranked.evalue,
                strand=ranked.strand,
                query_letters=query.letters,
                subject_letters=database.residues(ranked.subject),
                query_codes=query.strands[ranked.strand],
                subject_code_table=self._costs.codes,
                scoring=self.scoring,
                path=outcome.paths.get(ranked),
            )
            for ranked in outcome.ranked
        ]
        return QueryResult(query.id, query.title, query.letters, hits, outcome.all_scores)

    def _align_the_rest(self, outcome: Outcome) -> None:
        """On the CPU and the caller's thread, while the device scans the next batch."""
        scheme = self.scoring.table, self.scoring.gap_first, self.scoring.gap_extend
        for strand, codes in outcome.query.strands.items():
            hits = [h for h in outcome.ranked if h.strand == strand and h not in outcome.paths]
            if hits:
                paths = trace_many(codes, [self._subject_codes(h.subject) for h in hits], *scheme)
                outcome.paths.update(zip(hits, paths, strict=True))

    def _subject_codes(self, subject: int) -> Bytes:
        return self._costs.codes.take(self.database.residues(subject))

    @cached_property
    def _statistics(self) -> Statistics | None:
        statistics = known_statistics(self.scoring) or fit_statistics(self.scoring, self._trial)
        if statistics is None:
            _log.info("E-values do not apply to %s: they are NA, and filter nothing", self.scoring)
        elif statistics.fitted:
            _log.info("BLAST has no constants for %s: E-values are fitted", self.scoring)
        return statistics

    def _trial(self, queries: list[Bytes], subjects: SequenceSet) -> Indices:
        """Scores for fitting. They are the same on every engine, and the CPU's starts soonest."""
        scanner = Scanner(Engine(None, Costs.of(self.scoring), budget_ms=250), subjects)
        found = scanner.scan(queries, [Wanted()] * len(queries))
        scanner.release()
        return np.array([each.dense(len(subjects)) for each in found])


class Search(BaseSearch):
    """A search on one device. Any thread may call it; it closes `thread` when closed."""

    def __init__(
        self,
        thread: DeviceThread,
        database: SequenceSet,
        scoring: Scoring,
        query_options: QueryOptions,
        device_options: DeviceOptions,
    ) -> None:
        super().__init__(database, scoring, query_options)
        self._thread, self._device_options = thread, device_options
        self._scanners: dict[bool, Scanner] = {}  # by whether it is on OpenGL
        self._rows_per_second = 0.0
        self._closing = False

    def close(self) -> None:
        self._closing = True
        self._thread.close(first=self._release)

    def _outcomes(self, queries: SequenceSet, request: Request) -> Generator[Outcome, None, None]:
        waiting = self._prepared(queries)
        scanner = result_of(self._thread.submit(partial(self._scanner_for, self.cells(queries))))
        stop = threading.Event()

        def start_batch(done: int) -> "Future[list[Outcome]] | None":
            batch = self._next_batch(waiting, scanner, request, done)
            dense = request.all_scores - done
            work = partial(self._search, scanner, batch, request, dense, stop)
            return self._thread.submit(work) if batch else None

        try:
            done = 0
            running = start_batch(done)
            while running is not None:
                outcomes = result_of(running)
                done += len(outcomes)
                running = start_batch(done)
                yield from outcomes
        finally:
            stop.set()

    def _next_batch(
        self, waiting: Iterator[Query], scanner: Scanner, request: Request, done: int
    ) -> list[Query]:
        rows = min(self._rows_per_second * _BATCH_SECONDS, MOST_BATCH_ROWS)
        if scanner.engine.packs_queries:
            rows = max(rows, LEAST_WAVEFRONT_ROWS)
        if scanner.is_streaming:
            rows = max(rows, _LEAST_STREAMING_ROWS)
        most = _MOST_BATCH_HITS // min(request.limits.top or 1, len(self.database))
        if request.limits.top == 0 or done < request.all_scores:
            most = min(most, MOST_BATCH_SCORES // len(self.database))
        batch = []
        for query in waiting:
            batch.append(query)
            rows -= query.rows
            if rows <= 0 or len(batch) >= most:
                break
        return batch

    # All that follows runs on the device's thread.

    def _scanner_for(self, cells: int) -> Scanner:
        options = self._device_options
        device, notice = place(self._thread, options, cells)
        if (device is not None) not in self._scanners:
            if notice:
                _log.info("%s", notice)
            engine = Engine.of(device, self._costs, options)
            self._scanners[device is not None] = Scanner(engine, self.database)
        scanner = self._scanners[device is not None]
        self.stats.device, self.stats.kernel = (
            scanner.engine.device_name,
            scanner.engine.kernel.name,
        )
        return scanner

    def _search(
        self,
        scanner: Scanner,
        batch: list[Query],
        request: Request,
        dense_count: int,
        stop: threading.Event,
    ) -> list[Outcome]:
        ranking = self._ranking(request)
        scheduler, stats = scanner.engine.scheduler, self.stats
        scheduler.should_stop = lambda: stop.is_set() or self._closing
        rows = sum(query.rows for query in batch)
        cells = rows * self.database.residue_count
        padded_before = stats.padded_cells

        def note(kind: str, submitted: int, milliseconds: float) -> None:
            stats.submissions_ms.append(milliseconds)
            stats.padded_cells += submitted if kind == SCAN else 0
            self.on_progress(stats.cells + min(cells, stats.padded_cells - padded_before))

        scheduler.on_submission = note
        strands = [codes for query in batch for codes in query.strands.values()]
        started = time.perf_counter()
        scanner.preload(strands)
        loaded = time.perf_counter()

        wanted = [
            Wanted() if number < dense_count else ranking.wanted(len(query.letters))
            for number, query in enumerate(batch)
            for _ in query.strands
        ]
        found = iter(scanner.scan(strands, wanted))
        outcomes = [
            self._outcome(query, [next(found) for _ in query.strands], ranking, at < dense_count)
            for at, query in enumerate(batch)
        ]
        seconds = time.perf_counter() - loaded

        stats.load_seconds += loaded - started
        stats.seconds += seconds
        stats.cells += cells
        self._rows_per_second = rows / seconds
        if request.alignments and scanner.engine.can_align:
            self._align(scanner.engine, outcomes)
        return outcomes

    def _align(self, engine: Engine, outcomes: list[Outcome]) -> None:
        hits = [(outcome, hit) for outcome in outcomes for hit in outcome.ranked]
        subjects = np.array([hit.subject for _, hit in hits], np.int64)
        for group in groups_within(self.database.lengths(subjects), _MOST_ALIGNED_LETTERS):
            pairs = [
                (outcome.query.strands[hit.strand], self._subject_codes(hit.subject))
                for outcome, hit in hits[group]
            ]
            for (outcome, hit), path in zip(hits[group], engine.paths(pairs), strict=True):
                if path is not None:
                    outcome.paths[hit] = path

    def _release(self) -> None:
        for scanner in self._scanners.values():
            scanner.release()
            scanner.engine.close()
