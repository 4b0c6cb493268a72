"""The Python interface, which the command line calls too: `compare` once, `Searcher` for more."""

import inspect
import logging
import math
import os
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.devices import gpu_numbers
from glsw.errors import DeviceError, InputError, OptionError
from glsw.host.alphabets import (
    DNA,
    PROTEIN,
    Alphabet,
    choose_alphabet,
    guess_alphabet,
    side_to_translate,
)
from glsw.host.hits import Hit
from glsw.host.io.families import Families, read_families, write_pssms
from glsw.host.io.limits import QUERY_SPILL_BYTES
from glsw.host.io.output import check_outputs, text_output, write_each, write_text
from glsw.host.io.progress import Progress
from glsw.host.io.reading import as_sequences, paths_in
from glsw.host.scheduling.scheduler import CancelledError
from glsw.host.scoring import Scoring
from glsw.host.sequences import SequenceSet
from glsw.options import (
    DEFAULT_BATCH_SIZE,
    DEFAULT_POOL_WAIT,
    DeviceOptions,
    HitLimits,
    PoolOptions,
    QueryOptions,
    SearchOptions,
    bytes_of,
    checked_threads,
    split_device,
)
from glsw.pool import require_extra
from glsw.reports import parse_format
from glsw.reports.plot import MOST_PLOTTED_QUERIES, check_plot, plot_results
from glsw.reports.writer import QueryResult, query_results
from glsw.search import pipeline
from glsw.search.iterate import iterate, starting_pssms
from glsw.search.rank import HitTable
from glsw.search.request import Database, Search
from glsw.search.scan import Hardware, OneDevice
from glsw.search.stats import Stats
from glsw.threads import allowance_of, keeping_to

_log = logging.getLogger("glsw")


class Searcher:
    """A database, kept on the GPU for as many searches as you like. Any thread may use it.

    `database`, like every query, is a path, a sequence (str, Seq or SeqRecord) or a list of
    either. With no `scoring`, it is BLOSUM62 11/1 for protein and 2/-3 5/2 for DNA. The other
    arguments are the options of `glsw compare`; `gpu_memory` is in bytes, or a size like "2G".
    `pool` is a pool's folder, or a `distributed.Client` of your own cluster.

    >>> with Searcher(["GGGGSSSSMKWCHYFGGGGSSSS", "MKWHYF"]) as searcher:
    ...     searcher.scores("MKWCHYF").tolist()
    [51, 30]
    """

    def __init__(
        self,
        database: Any,
        scoring: Scoring | None = None,
        *,
        strand: str = "both",
        mask: str = "none",
        device: str | int = "auto",
        kernel: str = "auto",
        frame_budget: float | None = None,
        gpu_memory: int | str | None = None,
        batch_size: int = DEFAULT_BATCH_SIZE,
        render_to_texture: bool = True,
        pool: Any = None,
        min_opengl: float | str | None = None,
        min_video_memory: int | str | None = None,
        pool_wait: float = DEFAULT_POOL_WAIT,
        scan: str = "auto",
        translate: str = "auto",
        genetic_code: int = 1,
        composition: str = "none",
        dbsize: int | None = None,
        threads: int | None = None,
        profile: bool = False,
        iterations: int = 1,
        inclusion_evalue: float = 0.002,
        save_profile: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(scoring, Scoring | None):
            raise OptionError(f"scoring is {scoring!r}. Give a glsw.Scoring, or None.")
        self._options = QueryOptions(**keywords_for(QueryOptions, locals()))
        self._save_profile = save_profile
        self._allowance = allowance_of(checked_threads(threads))
        device, all_devices = split_device(device)
        memory, least = bytes_of(gpu_memory), bytes_of(min_video_memory, "min-video-memory")
        # First, so that the device starts while the database is read, and mistakes show early.
        self._hardware = _open_hardware(
            DeviceOptions(
                device, kernel, frame_budget, memory, batch_size, render_to_texture, scan
            ),
            PoolOptions(pool, all_devices, min_opengl, least, pool_wait),
        )
        self._close = weakref.finalize(self, self._hardware.close)
        try:
            with self._reading():
                self._sources, self._is_guessed = paths_in(database), scoring is None
                if isinstance(database, Deferred):
                    (subjects, scoring, translate), self._is_guessed = database.read(), False
                else:
                    subjects = as_sequences(database, "subject")
                self._may_translate = translate == "auto" and (
                    self._is_guessed or genetic_code != 1
                )
                self._is_warned = isinstance(database, Deferred) or translate != "auto"
                if scoring is None:
                    is_plain = translate in ("auto", "none")
                    scoring = _default_scoring(guess_alphabet(subjects) if is_plain else PROTEIN)
                self._subjects, self._scoring, self._translate = subjects, scoring, translate
                self._databases: dict[str, Database] = {}  # by the side that is translated
                # An option that does not suit a plain search may suit a translated one.
                with suppress(*[OptionError] * self._may_translate):
                    self._made(translate)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Searcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._subjects)

    @property
    def scoring(self) -> Scoring:
        return self._scoring

    @property
    def ids(self) -> list[str]:
        """The subjects' ids, in database order."""
        return [self._subjects.id(index) for index in range(len(self))]

    @property
    def stats(self) -> Stats:
        """The fields of `--stats`, as attributes: totals over all searches so far."""
        return self._hardware.stats

    def scores(self, query: Any) -> NDArray[np.int64]:
        """One query's score against each subject, in database order."""
        (table,) = self._tables(self._search(self._single(query), HitLimits(top=1), all_scores=1))
        assert table.all_scores is not None
        return np.asarray(table.all_scores[0])

    def search(
        self,
        query: Any,
        *,
        top: int = 25,
        ties: bool = False,
        evalue: float = 10.0,
        min_score: int = 1,
        max_hsps: int = 1,
        min_identity: float = 0,
        min_query_cover: float = 0,
        min_subject_cover: float = 0,
        order: str = "score",
    ) -> list[Hit]:
        """One query's hits, best first. A hit works out its alignment when first asked for it."""
        limits = HitLimits(**keywords_for(HitLimits, locals()))
        (table,) = self._hit_tables(self._single(query), limits, False)
        return table.hits()

    def search_many(
        self,
        queries: Any,
        *,
        top: int = 25,
        ties: bool = False,
        evalue: float = 10.0,
        min_score: int = 1,
        max_hsps: int = 1,
        min_identity: float = 0,
        min_query_cover: float = 0,
        min_subject_cover: float = 0,
        order: str = "score",
        alignments: bool = False,
    ) -> Iterator[list[Hit]]:
        """Each query's hits, as they are found; faster than one `search` after another.

        With `alignments`, all hits are aligned together, on the GPU where it can do so.
        """
        limits = HitLimits(**keywords_for(HitLimits, locals()))
        tables = self._hit_tables(self._queries(queries), limits, alignments)
        return (hits for table in tables for hits in table.by_query(table.hits()))

    def write(
        self,
        queries: Any,
        output: str | os.PathLike[str] | None = None,
        *,
        outfmt: str = "table",
        top: int = 25,
        ties: bool = False,
        evalue: float = 10.0,
        min_score: int = 1,
        max_hsps: int = 1,
        min_identity: float = 0,
        min_query_cover: float = 0,
        min_subject_cover: float = 0,
        order: str = "score",
        plot: str | os.PathLike[str] | None = None,
        progress: bool = False,
    ) -> None:
        """Search, and write what `glsw compare` would to a file or to standard output.

        For many hits, this is much quicker than making a `Hit` of each.
        """
        limits, report = HitLimits(**keywords_for(HitLimits, locals())), parse_format(outfmt)
        if plot:
            check_plot(plot)
        check_outputs(
            (*self._sources, *paths_in(queries)), (output, plot or None, self._save_profile)
        )
        all_scores = MOST_PLOTTED_QUERIES if plot else 0
        aligned = math.inf if report.needs_alignments else all_scores
        search = self._search(self._queries(queries), limits, aligned, all_scores)
        report.check(search.database)
        unsaved: list[Callable[[], None]] = []
        plotted: list[QueryResult] = []

        def shown(bar: Progress) -> Generator[HitTable, None, None]:
            search.on_progress = bar.show
            for table in self._tables(search, unsaved):
                plotted.extend(query_results(table) if table.all_scores is not None else [])
                with bar.hidden(), self.stats.timing("write_seconds"):
                    yield table

        def write_report() -> None:
            with text_output(None if output is None else os.fspath(output), True) as stream:
                report.write(tables, stream, search.database, limits)

        def draw() -> None:
            # The report may have ended early, as when it is piped to `head`.
            while len(plotted) < min(all_scores, len(search.queries)):
                if next(tables, None) is None:  # the search itself failed
                    return
            plot_results(plotted, plot or "")
            if len(search.queries) > all_scores:
                _log.warning("%s shows only the first %d queries", plot, all_scores)

        with Progress(search.cells, progress) as bar, closing(shown(bar)) as tables:
            write_each(write_report, draw if plot else None, lambda: write_each(*unsaved))

    def close(self) -> None:
        """Free the GPU. Hits stay usable."""
        self._close()

    def _search(
        self,
        queries: SequenceSet,
        limits: HitLimits,
        aligned: float = 0,
        all_scores: int = 0,
    ) -> Search:
        with self.stats.timing("total_seconds"), keeping_to(self._allowance):
            database = self._database_for(queries)
            options = SearchOptions(database.options, limits, all_scores)
            search = Search(queries, database, options, aligned)
            if isinstance(queries, Families):
                search.pssms = queries.pssms(database.scoring)
            if self._save_profile and (
                database.scoring.alphabet == DNA or database.translated == "query"
            ):
                raise OptionError("--save-profile is for protein queries. Drop it.")
            return search

    def _hit_tables(
        self, queries: SequenceSet, limits: HitLimits, aligned: bool
    ) -> Iterator[HitTable]:
        search = self._search(queries, limits)
        if aligned or search.database.translated:  # a Hit cannot trace a reading frame by itself
            search.aligned = math.inf
        return self._tables(search)

    def _tables(
        self, search: Search, later: list[Callable[[], None]] | None = None
    ) -> Generator[HitTable, None, None]:
        """With a list for `later`, saving the profile is left to the caller."""

        def rounds() -> Generator[HitTable, None, None]:
            nonlocal search
            if search.options.queries.iterations > 1:
                search = iterate(search, lambda each: pipeline.run(each, self._hardware))
            if self._save_profile:
                saved = search.queries, starting_pssms(search), search.database.scoring
                path = os.fspath(self._save_profile)
                save = partial(write_text, path, lambda file: write_pssms(file, *saved))
                if later is None:
                    save()
                else:
                    later.append(save)
            yield from pipeline.run(search, self._hardware)

        try:
            with (
                self.stats.timing("total_seconds"),
                closing(rounds()) as tables,
            ):
                while True:
                    with keeping_to(self._allowance):  # but not while the caller has a table
                        table = next(tables, None)
                    if table is None:
                        break
                    yield table
        except CancelledError:
            raise DeviceError("this Searcher was closed during a search. Open another.") from None
        if search.aligned or not search.options.all_scores:  # `scores` has no hits to speak of
            for notice, value in search.notices.items():
                _log.info(notice, value)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        timing = self.stats.timing
        with timing("total_seconds"), timing("read_seconds"), keeping_to(self._allowance):
            yield

    def _queries(self, source: Any) -> SequenceSet:
        check_outputs((*self._sources, *paths_in(source)), [self._save_profile])
        with self._reading():
            return read_queries(source, self._options.profile)

    def _made(self, side: str, scoring: Scoring | None = None) -> Database:
        if side not in self._databases:
            options = replace(self._options, translate="auto" if side == "none" else side)
            self._databases[side] = Database(self._subjects, scoring or self._scoring, options)
        return self._databases[side]

    def _database_for(self, queries: SequenceSet) -> Database:
        subjects, is_asked = self._subjects, self._translate in ("query", "database")
        if is_asked or (self._is_warned and not self._is_guessed):
            return self._made(self._translate)
        side = side_to_translate(queries, subjects)
        if side and self._may_translate:
            return self._made(side, Scoring() if self._is_guessed else None)
        if self._is_guessed:
            alphabet = choose_alphabet("auto", queries, subjects)
            if alphabet != self.scoring.alphabet:
                raise InputError(
                    f"{queries.source} looks like {alphabet.label}, but {subjects.source} was "
                    f"taken for {self.scoring.alphabet.label}. Give the Searcher a Scoring."
                )
        elif side:
            self._is_warned = True
            _warn_of_untranslated(side)
        return self._made(self._translate)

    def _single(self, source: Any) -> SequenceSet:
        queries = self._queries(source)
        if len(queries) > 1:
            raise InputError(f"{queries.source} holds {len(queries)} queries. Use search_many.")
        return queries


def compare(
    queries: Any,
    database: Any,
    scoring: Scoring | None = None,
    *,
    top: int = 25,
    ties: bool = False,
    evalue: float = 10.0,
    min_score: int = 1,
    max_hsps: int = 1,
    min_identity: float = 0,
    min_query_cover: float = 0,
    min_subject_cover: float = 0,
    order: str = "score",
    alignments: bool = False,
    strand: str = "both",
    mask: str = "none",
    device: str | int = "auto",
    kernel: str = "auto",
    frame_budget: float | None = None,
    gpu_memory: int | str | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    render_to_texture: bool = True,
    pool: Any = None,
    min_opengl: float | str | None = None,
    min_video_memory: int | str | None = None,
    pool_wait: float = DEFAULT_POOL_WAIT,
    scan: str = "auto",
    translate: str = "auto",
    genetic_code: int = 1,
    composition: str = "none",
    dbsize: int | None = None,
    threads: int | None = None,
    profile: bool = False,
    iterations: int = 1,
    inclusion_evalue: float = 0.002,
    save_profile: str | os.PathLike[str] | None = None,
) -> list[Hit]:
    """The hits of every query, grouped by query and best first.

    The keywords are those of `Searcher` and of its `search_many`.

    >>> (hit,) = compare("GATTACAGGC", "TTGCCTGTAATCTT")
    >>> hit.score, hit.strand, hit.subject_start, hit.subject_end
    (20, '-', 12, 3)
    """
    given = dict(locals())
    HitLimits(**keywords_for(HitLimits, given))  # refuse bad limits before a large file is read
    check_outputs((*paths_in(queries), *paths_in(database)), [save_profile])
    queries = read_queries(queries, profile)

    def read() -> tuple[SequenceSet, Scoring, str]:
        subjects, side = as_sequences(database, "subject"), translate
        if side == "auto":
            side = side_to_translate(queries, subjects) or "none"
            if side != "none" and scoring is not None and genetic_code == 1:
                _warn_of_untranslated(side)
                side = "none"
        if scoring is not None or side != "none":
            return subjects, scoring or Scoring(), side
        return subjects, _default_scoring(choose_alphabet("auto", queries, subjects)), side

    with Searcher(Deferred(read), scoring, **keywords_for(Searcher, given)) as searcher:
        lists = searcher.search_many(queries, **keywords_for(searcher.search_many, given))
        return [hit for hits in lists for hit in hits]


class Deferred(NamedTuple):
    """Not public: a database to read while the device starts, its scoring and `translate`."""

    read: Callable[[], tuple[SequenceSet, Scoring, str]]


def read_queries(source: Any, is_profile: bool) -> SequenceSet:
    return read_families(source) if is_profile else as_sequences(source, "query", QUERY_SPILL_BYTES)


def keywords_for(function: Callable[..., object], given: dict[str, Any]) -> dict[str, Any]:
    """Those of `given` that are options of `function`, so that no caller lists them again."""
    parameters = inspect.signature(function).parameters.values()
    names = (p.name for p in parameters if p.default is not p.empty and p.name != "scoring")
    return {name: given[name] for name in names if name in given}


def _warn_of_untranslated(side: str) -> None:
    _log.warning(
        "the %s looks like DNA and the other side like protein, but a Scoring settles the "
        "alphabet of both. To search in six frames, give translate=%r.",
        side,
        side,
    )


def _default_scoring(alphabet: Alphabet) -> Scoring:
    return Scoring.dna() if alphabet == DNA else Scoring()


def _open_hardware(options: DeviceOptions, pool: PoolOptions) -> Hardware:
    pool.check(options)
    devices = gpu_numbers() if pool.all_devices else []
    if pool.pool is None and len(devices) < 2:
        return OneDevice(options)
    require_extra("--device all" if devices else "a pool")
    from glsw.pool.client.backend import Pool

    return Pool(options, pool, devices)
