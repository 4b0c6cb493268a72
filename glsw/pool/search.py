"""A search whose scoring is done by a pool. The client ranks the hits, as a local search does."""

import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from distributed import Client

from glsw.errors import DeviceError, OptionError
from glsw.host.ranking import Ranking
from glsw.host.scores import Found, Wanted
from glsw.host.scoring import Scoring
from glsw.host.sequences import SequenceSet
from glsw.options import DeviceOptions, PoolOptions, QueryOptions
from glsw.pool.aligning import PoolAligner
from glsw.pool.dispatcher import Dispatcher
from glsw.pool.folder import PoolFolder
from glsw.pool.job import Job, PreparedQueries
from glsw.pool.journal import Journal, open_journal
from glsw.pool.link import Link
from glsw.pool.messages import Method, Needs, Scored
from glsw.pool.private import private_pool
from glsw.pool.shards import Shard, cache_folder, plan_shards
from glsw.search import BaseSearch, Outcome, Request, Stats

_log = logging.getLogger("glsw")

_LEAVING_SECONDS = 1.0  # a dispatcher may be stuck on a silent scheduler, and Ctrl-C must not be


@dataclass
class PoolStats(Stats):
    resumed_cells: int = 0  # found in the journal; `cells` leaves them out
    tasks: list[dict[str, Any]] = field(default_factory=list)


class Connection:
    """A link to a pool, and the private pool behind it if there is one."""

    def __init__(self, options: DeviceOptions, pool: PoolOptions, devices: list[int]) -> None:
        """With `devices`, it starts a private pool on them."""
        self.options = options
        self.patience = 0.0 if devices else pool.wait
        least = 430 if options.kernel == "wavefront" else 330 if options.needs_opengl else 0
        self.needs = Needs(max(least, pool.opengl_code), -(-(pool.min_video_memory or 0) >> 20))
        with ExitStack() as stack:
            target = pool.pool
            if devices:
                target = stack.enter_context(private_pool(devices, options))
            elif isinstance(target, str | os.PathLike):
                target = PoolFolder.open(Path(target))
            elif not isinstance(target, Client):
                raise OptionError(f"pool is {target!r}. Give a folder or a distributed.Client.")
            self.link = Link(target, replace(options, kernel="auto"))
            stack.callback(self.link.close)
            self.close = stack.pop_all().close


class PoolSearch(BaseSearch):
    """Any thread may call it; it closes `connection` when closed."""

    stats: PoolStats

    def __init__(
        self,
        connection: Connection,
        database: SequenceSet,
        scoring: Scoring,
        query_options: QueryOptions,
    ) -> None:
        super().__init__(database, scoring, query_options)
        self.stats = PoolStats()
        self._connection = connection
        self._process = os.getpid()
        self._closed = False
        self._turn = threading.Lock()
        self._running: set[Dispatcher] = set()
        self._devices: dict[str, str] = {}  # by worker
        self._kernels: set[str] = set()

    def close(self) -> None:
        if self._closed or os.getpid() != self._process:
            return
        self._closed = True
        for dispatcher in self._running.copy():
            dispatcher.stop()
        if self._turn.acquire(timeout=_LEAVING_SECONDS):
            self._turn.release()
        self._connection.close()

    def _outcomes(self, queries: SequenceSet, request: Request) -> Generator[Outcome, None, None]:
        if os.getpid() != self._process:
            raise DeviceError("a pool does not survive a fork. Open a Searcher in each process.")
        if self._closed:
            raise DeviceError("this Searcher is closed. Open another.")
        ranking = self._ranking(request)
        job = self._job(queries, request, ranking)
        fingerprint = job.fingerprint(queries, self._query_options)
        with open_journal(cache_folder("journals"), fingerprint) as journal:
            dispatcher = self._dispatcher(job, journal)
            thread = threading.Thread(target=dispatcher.run, args=[self._turn], daemon=True)
            self._running.add(dispatcher)
            thread.start()
            outcomes = self._ranked(job, journal, dispatcher, ranking)
            if request.alignments:
                aligner = PoolAligner(job, self._connection.link, dispatcher, self._subject_codes)
                outcomes = aligner.aligned(outcomes)
            try:
                yield from outcomes
                journal.is_spent = True
            finally:
                dispatcher.stop()
                thread.join(_LEAVING_SECONDS)
                self._running.discard(dispatcher)

    def _ranked(
        self, job: Job, journal: Journal, dispatcher: Dispatcher, ranking: Ranking
    ) -> Generator[Outcome, None, None]:
        """Merges each query's blocks into its scores over the whole database."""
        strands = self._strand_count
        parts: defaultdict[int, list[Found]] = defaultdict(list)
        for number in range(len(job.rows)):
            dispatcher.wait_for(number)
            for block, found in journal.take(number):
                first_subject = job.shards[block.shard].first_subject
                for at, (indices, scores) in enumerate(found, start=number * strands):
                    parts[at].append(Found(indices + first_subject, scores))
            merged = [Found.best_of(parts.pop(number * strands + at)) for at in range(strands)]
            keeps_all = number < job.request.all_scores
            yield self._outcome(job.queries[number], merged, ranking, keeps_all)
            job.queries.forget(number)

    @cached_property
    def _digests(self) -> dict[Shard, str]:
        started = time.perf_counter()
        digests = plan_shards(self.database)
        self.stats.load_seconds += time.perf_counter() - started
        return digests

    def _job(self, queries: SequenceSet, request: Request, ranking: Ranking) -> Job:
        lengths, options = queries.lengths(), self._connection.options
        by_length = lru_cache(4096)(ranking.wanted)

        def wanted(number: int) -> Wanted:
            return Wanted() if number < request.all_scores else by_length(int(lengths[number]))

        return Job(
            f"{queries.source} against {self.database.source}",
            self.database,
            PreparedQueries(self._prepared(queries)),
            lengths * self._strand_count,
            wanted,
            request,
            self._digests,
            Method(self._costs, str(options.kernel), options.batch_size, options.render_to_texture),
            self._connection.needs,
        )

    def _dispatcher(self, job: Job, journal: Journal) -> Dispatcher:
        stats, connection = self.stats, self._connection
        started = time.perf_counter() - stats.seconds

        def note(scored: Scored) -> None:
            cells = job.cells(scored.block)
            self._devices[scored.worker] = scored.device
            self._kernels.add(scored.kernel)
            count, names = len(self._devices), ", ".join(sorted(set(self._devices.values())))
            stats.device = f"{count} {'worker' if count == 1 else 'workers'} ({names})"
            stats.kernel = " and ".join(sorted(self._kernels))
            stats.cells += cells
            stats.padded_cells += scored.padded_cells
            stats.seconds = time.perf_counter() - started
            stats.submissions_ms += scored.submissions_ms
            stats.tasks.append({"worker": scored.worker, "cells": cells, "seconds": scored.seconds})
            self.on_progress(stats.cells + stats.resumed_cells)

        dispatcher = Dispatcher(job, connection.link, journal, connection.patience, note)
        if dispatcher.cells_done:
            stats.resumed_cells += dispatcher.cells_done
            _log.info("resuming: %d%% is done", 100 * dispatcher.cells_done // dispatcher.cells)
        return dispatcher
