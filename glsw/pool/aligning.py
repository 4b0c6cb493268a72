"""Has the pool's GPUs trace the hits, since a client's CPU cannot keep up with even one of them.

Nothing depends on it: a hit that comes back with no path is traced by the client, to the same path.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glsw.host.ranking import Ranked
from glsw.host.scheduling.batches import groups_within
from glsw.host.sequences import Bytes
from glsw.pool.dispatcher import Dispatcher
from glsw.pool.folder import UnreachableError
from glsw.pool.job import Job
from glsw.pool.link import Link
from glsw.pool.messages import LENT, Answer, Traced, Tracing
from glsw.search import Outcome

_COMPUTE_OPENGL = 430
_TASK_CELLS = 1 << 32
_LEAST_QUERY_LETTERS, _LEAST_PAIR_CELLS = 256, 1 << 20  # so that no task is a large message
_LONGEST_SENT_SUBJECT = 1 << 20
_HEAD_START = 1e-3  # seconds: ahead of this job's scans, and behind earlier jobs
_POLL_SECONDS, _SURVEY_SECONDS = 0.05, 1.0


class _Sent(NamedTuple):
    hits: list[tuple[Outcome, Ranked]]
    future: "Future[Answer]"
    client_id: str


class PoolAligner:
    def __init__(
        self, job: Job, link: Link, dispatcher: Dispatcher, subject_codes: Callable[[int], Bytes]
    ) -> None:
        self._job, self._link, self._dispatcher = job, link, dispatcher
        self._subject_codes = subject_codes
        self._needs = replace(job.needs, opengl=max(job.needs.opengl, _COMPUTE_OPENGL))
        self._workers, self._next_survey, self._ticket = 0, 0.0, 0.0

    def aligned(self, outcomes: Iterator[Outcome]) -> Generator[Outcome, None, None]:
        """The same outcomes, in order, with the paths that the pool could find."""
        groups: deque[tuple[list[Outcome], list[_Sent]]] = deque()
        taken, count = 0, len(self._job.rows)
        try:
            while groups or taken < count:
                has_room = len(groups) <= 2 * self._workers and self._dispatcher.has(taken)
                if not groups or (has_room and taken < count):
                    group = self._next_group(outcomes, taken)
                    taken += len(group)
                    groups.append((group, self._send(group)))
                else:
                    for sent in groups[0][1]:
                        self._receive(sent)
                    yield from groups.popleft()[0]
        finally:
            for sent in (sent for _, tasks in groups for sent in tasks):
                sent.future.cancel()

    def _next_group(self, outcomes: Iterator[Outcome], taken: int) -> list[Outcome]:
        """The next outcome, and those after it that are ready and fit the same task."""
        group, cells = [], 0
        for outcome in outcomes:
            group.append(outcome)
            cells += sum(self._cells(outcome, hit) for hit in outcome.ranked) + _LEAST_PAIR_CELLS
            if cells >= _TASK_CELLS // 2 or not self._dispatcher.has(taken + len(group)):
                break
        return group

    def _cells(self, outcome: Outcome, hit: Ranked) -> int:
        rows = max(len(outcome.query.letters), _LEAST_QUERY_LETTERS)
        return max(rows * self._length(hit), _LEAST_PAIR_CELLS)

    def _length(self, hit: Ranked) -> int:
        return len(self._job.database.residues(hit.subject))

    def _send(self, group: list[Outcome]) -> list[_Sent]:
        hits = [(o, hit) for o in group for hit in o.ranked]
        hits = [(o, hit) for o, hit in hits if self._length(hit) <= _LONGEST_SENT_SUBJECT]
        tasks: list[_Sent] = []
        if not hits or not self._count_workers():
            return tasks
        with suppress(UnreachableError):
            for some in groups_within(np.array([self._cells(*hit) for hit in hits]), _TASK_CELLS):
                pairs = [
                    (outcome.query.strands[hit.strand], self._subject_codes(hit.subject))
                    for outcome, hit in hits[some]
                ]
                client_id = self._link.client_id
                task = Tracing(self._job.method, pairs)
                future = self._link.submit(task, self._needs, self._ticket - _HEAD_START)
                tasks.append(_Sent(hits[some], future, client_id))
        return tasks

    def _receive(self, sent: _Sent) -> None:
        while not wait([sent.future], _POLL_SECONDS).done:
            is_lost = sent.future.cancelled() or sent.client_id != self._link.client_id
            if is_lost or not self._count_workers():
                sent.future.cancel()
                return
        with suppress(UnreachableError):
            answer = self._link.result(sent.future)
            if isinstance(answer, Traced):
                for (outcome, hit), path in zip(sent.hits, answer.paths, strict=True):
                    if path is not None:
                        outcome.paths[hit] = path

    def _count_workers(self) -> int:
        """Those that are lent, and may be able to align."""
        if time.monotonic() >= self._next_survey:
            self._workers = 0
            with suppress(UnreachableError):
                survey = self._link.survey()
                self._ticket = min(self._dispatcher.ticket, survey.time)
                lent = (card for card in survey.workers if card.state == LENT)
                self._workers = sum(not self._needs.objection(card) for card in lent)
            self._next_survey = time.monotonic() + _SURVEY_SECONDS
        return self._workers
