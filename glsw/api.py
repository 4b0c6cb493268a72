"""The Python interface, which the command line calls too: `compare` once, `Searcher` for more."""

import inspect
import logging
import math
import os
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.devices import gpu_numbers
from glsw.errors import DeviceError, InputError, OptionError
from glsw.host.alphabets import DNA, Alphabet, choose_alphabet, guess_alphabet
from glsw.host.hits import Hit
from glsw.host.io.limits import QUERY_SPILL_BYTES
from glsw.host.io.output import refuse_overwriting, text_output
from glsw.host.io.progress import Progress
from glsw.host.io.reading import as_sequences, is_path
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
    split_device,
)
from glsw.pool import require_extra
from glsw.reports import parse_format
from glsw.reports.plot import MOST_PLOTTED_QUERIES, check_plot, plot_results
from glsw.reports.writer import QueryResult, query_results
from glsw.search import pipeline
from glsw.search.rank import HitTable
from glsw.search.request import Database, Search
from glsw.search.scan import Hardware, OneDevice
from glsw.search.stats import Stats

_log = logging.getLogger("glsw")


class Searcher:
    """A database, kept on the GPU for as many searches as you like. Any thread may use it.

    `database`, like every query, is a path, a sequence (str, Seq or SeqRecord) or a list of
    sequences. With no `scoring`, it is BLOSUM62 11/1 for protein and 2/-3 5/2 for DNA. The other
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
    ) -> None:
        if not isinstance(scoring, Scoring | None):
            raise OptionError(f"scoring is {scoring!r}. Give a glsw.Scoring, or None.")
        self._query_options = QueryOptions(strand, mask)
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
            with self.stats.timing("total_seconds"), self.stats.timing("read_seconds"):
                self._source = database if is_path(database) else None
                if isinstance(database, Deferred):
                    database, scoring = database.read()
                self._guessed_alphabet = scoring is None
                subjects = as_sequences(database, "subject")
                scoring = scoring or _default_scoring(guess_alphabet(subjects))
                self._database = Database(subjects, scoring, self._query_options)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Searcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._database.subjects)

    @property
    def scoring(self) -> Scoring:
        return self._database.scoring

    @property
    def ids(self) -> list[str]:
        """The subjects' ids, in database order."""
        return [self._database.subjects.id(index) for index in range(len(self))]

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
    ) -> list[Hit]:
        """One query's hits, best first. A hit works out its alignment when first asked for it."""
        limits = HitLimits(top, ties, evalue, min_score)
        (table,) = self._tables(self._search(self._single(query), limits))
        return table.hits()

    def search_many(
        self,
        queries: Any,
        *,
        top: int = 25,
        ties: bool = False,
        evalue: float = 10.0,
        min_score: int = 1,
        alignments: bool = False,
    ) -> Iterator[list[Hit]]:
        """Each query's hits, as they are found; faster than one `search` after another.

        With `alignments`, all hits are aligned together, on the GPU where it can do so.
        """
        limits = HitLimits(top, ties, evalue, min_score)
        tables = self._tables(
            self._search(self._queries(queries), limits, math.inf if alignments else 0)
        )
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
        plot: str | os.PathLike[str] | None = None,
        progress: bool = False,
    ) -> None:
        """Search, and write what `glsw compare` would to a file or to standard output.

        For many hits, this is much quicker than making a `Hit` of each.
        """
        limits, report = HitLimits(top, ties, evalue, min_score), parse_format(outfmt)
        report.check(self.scoring)
        if plot:
            check_plot(plot)
        refuse_overwriting((self._source, queries if is_path(queries) else None), (output, plot))
        all_scores = MOST_PLOTTED_QUERIES if plot else 0
        aligned = math.inf if report.needs_alignments else all_scores
        search = self._search(self._queries(queries), limits, aligned, all_scores)
        plotted: list[QueryResult] = []

        def shown(bar: Progress) -> Generator[HitTable, None, None]:
            search.on_progress = bar.show
            for table in self._tables(search):
                plotted.extend(query_results(table) if table.all_scores is not None else [])
                with bar.hidden(), self.stats.timing("write_seconds"):
                    yield table

        with (
            text_output(None if output is None else os.fspath(output), keep_partial=True) as stream,
            Progress(search.cells, progress) as bar,
            closing(shown(bar)) as tables,
        ):
            report.write(tables, stream, self._database)
        if plot:
            plot_results(plotted, plot)
            if len(search.queries) > all_scores:
                _log.warning("%s shows only the first %d queries", plot, all_scores)

    def close(self) -> None:
        """Free the GPU. Hits stay usable."""
        self._close()

    def _search(
        self, queries: SequenceSet, limits: HitLimits, aligned: float = 0, all_scores: int = 0
    ) -> Search:
        options = SearchOptions(self._query_options, limits, all_scores)
        with self.stats.timing("total_seconds"):
            return Search(queries, self._database, options, aligned)

    def _tables(self, search: Search) -> Generator[HitTable, None, None]:
        try:
            with self.stats.timing("total_seconds"):
                yield from pipeline.run(search, self._hardware)
        except CancelledError:
            raise DeviceError("this Searcher was closed during a search. Open another.") from None

    def _queries(self, source: Any) -> SequenceSet:
        with self.stats.timing("total_seconds"), self.stats.timing("read_seconds"):
            queries = as_sequences(source, "query", QUERY_SPILL_BYTES)
        subjects = self._database.subjects
        if self._guessed_alphabet:
            alphabet = choose_alphabet("auto", queries, subjects)
            if alphabet != self.scoring.alphabet:
                raise InputError(
                    f"{queries.source} looks like {alphabet.label}, but {subjects.source} was "
                    f"taken for {self.scoring.alphabet.label}. Give the Searcher a Scoring."
                )
        return queries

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
) -> list[Hit]:
    """The hits of every query, grouped by query and best first.

    The keywords are those of `Searcher` and of its `search_many`.

    >>> (hit,) = compare("GATTACAGGC", "TTGCCTGTAATCTT")
    >>> hit.score, hit.strand, hit.subject_start, hit.subject_end
    (20, '-', 12, 3)
    """
    given = dict(locals())
    HitLimits(**keywords_for(HitLimits, given))  # refuse bad limits before a large file is read
    queries = as_sequences(queries, "query", QUERY_SPILL_BYTES)

    def read() -> tuple[SequenceSet, Scoring]:
        subjects = as_sequences(database, "subject")
        return subjects, scoring or _default_scoring(choose_alphabet("auto", queries, subjects))

    with Searcher(Deferred(read), scoring, **keywords_for(Searcher, given)) as searcher:
        lists = searcher.search_many(queries, **keywords_for(searcher.search_many, given))
        return [hit for hits in lists for hit in hits]


class Deferred(NamedTuple):
    """Not public: a database to read while the device starts, and the scoring that suits it."""

    read: Callable[[], tuple[SequenceSet, Scoring]]


def keywords_for(function: Callable[..., object], given: dict[str, Any]) -> dict[str, Any]:
    """Those of `given` that are options of `function`, so that no caller lists them again."""
    parameters = inspect.signature(function).parameters.values()
    names = (p.name for p in parameters if p.default is not p.empty and p.name != "scoring")
    return {name: given[name] for name in names if name in given}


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
