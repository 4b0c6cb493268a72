"""The Python interface: `compare` for one search, `Searcher` for many."""

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glsw.errors import DeviceError, InputError, OptionError
from glsw.host.alphabets import DNA, choose_alphabet, guess_alphabet
from glsw.host.hits import Hit, QueryResult
from glsw.host.io.reading import as_sequences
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
    parse_memory,
    split_device,
)
from glsw.pool.venue import Venue
from glsw.search import Request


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
        pool: Any = None,
        min_opengl: float | str | None = None,
        min_video_memory: int | str | None = None,
        pool_wait: float = DEFAULT_POOL_WAIT,
    ) -> None:
        if not isinstance(scoring, Scoring | None):
            raise OptionError(f"scoring is {scoring!r}. Give a glsw.Scoring, or None.")
        query_options = QueryOptions(strand, mask)
        memory = parse_memory(gpu_memory) if isinstance(gpu_memory, str) else gpu_memory
        device, all_devices = split_device(device)
        options = DeviceOptions(device, kernel, frame_budget, memory, batch_size)
        if isinstance(min_video_memory, str):
            min_video_memory = parse_memory(min_video_memory, "min-video-memory")
        pool_options = PoolOptions(pool, all_devices, min_opengl, min_video_memory, pool_wait)
        self._guessed_alphabet = scoring is None
        venue = Venue(options, pool_options)
        try:
            subjects = as_sequences(database, "subject")
            if scoring is None:
                scoring = Scoring.dna() if guess_alphabet(subjects) == DNA else Scoring()
            self._search = venue.search(subjects, scoring, query_options)
        except BaseException:
            venue.close()
            raise
        self._close = weakref.finalize(self, self._search.close)

    def __enter__(self) -> "Searcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._search.database)

    @property
    def scoring(self) -> Scoring:
        return self._search.scoring

    @property
    def ids(self) -> list[str]:
        """The subjects' ids, in database order."""
        return [self._search.database.id(index) for index in range(len(self))]

    def scores(self, query: Any) -> NDArray[np.int64]:
        """One query's score against each subject, in database order."""
        request = Request(HitLimits(top=1), all_scores=1)
        (result,) = self._results(self._single(query), request)
        assert result.all_scores is not None
        return np.asarray(result.all_scores, np.int64)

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
        request = Request(HitLimits(top, ties, evalue, min_score))
        (result,) = self._results(self._single(query), request)
        return result.hits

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
        request = Request(HitLimits(top, ties, evalue, min_score), alignments)
        return (result.hits for result in self._results(self._queries(queries), request))

    def close(self) -> None:
        """Free the GPU. Hits stay usable."""
        self._close()

    def _results(self, queries: SequenceSet, request: Request) -> Iterator[QueryResult]:
        try:
            yield from self._search.results(queries, request)
        except CancelledError:
            raise DeviceError("this Searcher was closed during a search. Open another.") from None

    def _queries(self, source: Any) -> SequenceSet:
        queries = as_sequences(source, "query")
        database = self._search.database
        if self._guessed_alphabet:
            alphabet = choose_alphabet("auto", queries, database)
            if alphabet != self.scoring.alphabet:
                raise InputError(
                    f"{queries.source} looks like {alphabet.label}, but {database.source} was "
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
    **options: Any,
) -> list[Hit]:
    """The hits of every query, grouped by query and best first. `options` are Searcher's.

    >>> (hit,) = compare("GATTACAGGC", "TTGCCTGTAATCTT")
    >>> hit.score, hit.strand, hit.subject_start, hit.subject_end
    (20, '-', 12, 3)
    """
    HitLimits(top, ties, evalue, min_score)  # refuse bad limits before a large file is read
    queries, database = as_sequences(queries, "query"), as_sequences(database, "subject")
    if scoring is None:
        scoring = Scoring.dna() if choose_alphabet("auto", queries, database) == DNA else Scoring()
    with Searcher(database, scoring, **options) as searcher:
        lists = searcher.search_many(
            queries, top=top, ties=ties, evalue=evalue, min_score=min_score, alignments=alignments
        )
        return [hit for hits in lists for hit in hits]
