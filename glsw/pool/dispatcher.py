"""Keeps a job's next few tasks with Dask, and writes what comes back to the journal."""

import getpass
import logging
import math
import socket
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress

from glsw.errors import DeviceError
from glsw.host.scheduling.scheduler import CancelledError
from glsw.pool.blocks import Backlog, Block, Pace
from glsw.pool.folder import UnreachableError
from glsw.pool.job import Job
from glsw.pool.journal import Journal
from glsw.pool.link import Link
from glsw.pool.messages import BUSY, LENT, Answer, Card, Failed, Scored

_log = logging.getLogger("glsw")

_POLL_SECONDS = 0.05
_SURVEY_SECONDS = 0.25
_SURVEYED_PER_SECOND = 200  # workers; a large pool is looked over less often
_TASKS_PER_WORKER = 2  # one runs while the next waits, so that the device sees no gap
_MOST_FAILURES = 6  # of one task: more than one bad worker can cause before it rests
_BUSY_NOTICE_SECONDS = 3.0
_NAMED_WORKERS = 3


class Dispatcher:
    """`run` belongs on a thread of its own, so that slow output does not hold up the pool."""

    def __init__(
        self,
        job: Job,
        link: Link,
        journal: Journal,
        patience: float,
        on_scored: Callable[[Scored], None],
    ) -> None:
        """It waits `patience` seconds for a lost scheduler, or for a worker that suits the job."""
        self._job, self._link, self._journal = job, link, journal
        self._patience, self._on_scored = patience, on_scored
        self._name, self.ticket = uuid.uuid4().hex, math.inf
        self._backlog = Backlog(job.blocks())
        self.cells = self.cells_done = sum(map(job.cells, self._backlog))
        for block in journal.resumed:
            self._backlog.remove(block)
        self.cells_done -= sum(map(job.cells, self._backlog))
        self._flying: dict[Future[Answer], Block] = {}
        self._failures: Counter[tuple[int, int, int]] = Counter()
        self._paces: dict[str, Pace] = {}  # of the workers that may get the next task
        self._lent_count = 0
        self._next_survey = 0.0
        self._last_able = self._last_lent = time.monotonic()
        self._trouble = ""
        self._stop = threading.Event()
        self._moved = threading.Condition()
        self._error: BaseException | None = None
        self._finished_queries = 0
        self._note_progress()

    def has(self, query: int) -> bool:
        """Whether the journal has all of this query's scores."""
        return query < self._finished_queries

    def wait_for(self, query: int) -> None:
        with self._moved:
            while not self.has(query):
                if self._error is not None:
                    raise self._error
                self._moved.wait(_POLL_SECONDS)

    def stop(self) -> None:
        self._stop.set()

    def run(self, turn: threading.Lock) -> None:
        """Jobs that share a link take turns."""
        try:
            while not turn.acquire(timeout=_POLL_SECONDS):
                self._pause(0)
            with ExitStack() as afterwards:
                afterwards.callback(turn.release)
                afterwards.callback(self._withdraw)
                self._run()
        except BaseException as error:  # noqa: BLE001 - wait_for raises it
            self._error = error

    def _run(self) -> None:
        while self._backlog or self._flying:
            try:
                if time.monotonic() >= self._next_survey:
                    self._survey()
                self._hand_out()
                self._collect()
            except UnreachableError:
                self._pause(0)  # a link that was closed on purpose is not lost
                if not self._link.can_reconnect:
                    raise
                self._recall()
                self._reconnect()

    def _hand_out(self) -> None:
        """Tasks are cut for the fastest worker. A slower one hands back what it leaves."""
        room = _TASKS_PER_WORKER * self._lent_count + 1
        while self._paces and self._backlog and len(self._flying) < room:
            task = self._job.cut(min(self._backlog), max(self._paces.values()))
            self._flying[self._link.submit(task, self._job.needs, self.ticket)] = task.block
            self._backlog.remove(task.block)

    def _collect(self) -> None:
        self._pause(0 if self._flying else _POLL_SECONDS)
        for future in wait(self._flying, _POLL_SECONDS, FIRST_COMPLETED).done:
            answer = self._link.result(future)
            block = self._flying.pop(future)
            self._backlog.add([block])
            if isinstance(answer, Scored):
                self._accept(answer)
            elif isinstance(answer, Failed):
                self._count_failure(block, answer.reason)
            else:
                shard = self._job.shards[block.shard]
                self._link.supply(self._job.digests[shard], shard, self._stop.is_set)

    def _accept(self, scored: Scored) -> None:
        self._journal.add(scored.block, scored.found)
        self._backlog.remove(scored.block)
        self._paces[scored.worker] = scored.pace
        self.cells_done += self._job.cells(scored.block)
        self._on_scored(scored)
        self._note_progress()

    def _count_failure(self, block: Block, reason: str) -> None:
        place = block.first, block.shard, block.start
        self._failures[place] += 1
        if self._failures[place] >= _MOST_FAILURES:
            raise DeviceError(f"one task failed {_MOST_FAILURES} times, the last on {reason}")
        _log.warning("a task will run again, after it failed on %s", reason)

    def _note_progress(self) -> None:
        firsts = (block.first for block in (*self._backlog, *self._flying.values()))
        with self._moved:
            self._finished_queries = min(firsts, default=len(self._job.rows))
            self._moved.notify()

    def _survey(self) -> None:
        survey = self._link.survey()
        self.ticket = min(self.ticket, survey.time)
        able = [card for card in survey.workers if not self._job.needs.objection(card)]
        lent = [card for card in able if card.state == LENT]
        self._lent_count = len(lent)
        takers = lent or [card for card in able if card.state == BUSY]
        self._paces = {card.name: self._paces.get(card.name, Pace(*card.pace)) for card in takers}
        now = time.monotonic()
        self._next_survey = now + max(_SURVEY_SECONDS, len(survey.workers) / _SURVEYED_PER_SECOND)
        self._last_able = now if able else self._last_able
        self._last_lent = now if lent or not takers else self._last_lent
        trouble = ""
        if not able:
            trouble = f"no worker can take this job: {self._objections(survey.workers)}"
        elif now - self._last_lent > _BUSY_NOTICE_SECONDS:
            trouble = "every worker that suits this job is in use by its owner"
        self._link.post(self._name, self._notice(trouble))
        if not able and now - self._last_able >= self._patience:
            raise DeviceError(f"{trouble}. Start one that can with `glsw pool work`.")
        if trouble and trouble != self._trouble:
            _log.log(logging.INFO if able else logging.WARNING, "%s. Waiting.", trouble)
        self._trouble = trouble

    def _objections(self, workers: list[Card]) -> str:
        named = [f"{c.name} {self._job.needs.objection(c)}" for c in workers[:_NAMED_WORKERS]]
        if len(workers) > len(named):
            named.append(f"and {len(workers) - len(named)} more")
        return "; ".join(named) or "none has joined"

    def _notice(self, trouble: str) -> dict[str, object]:
        try:
            user = getpass.getuser()
        except (OSError, KeyError, ImportError):  # containers often have no name for the user
            user = "someone"
        return {
            "client": self._link.client_id,
            "ticket": self.ticket,
            "owner": f"{user}@{socket.gethostname()}",
            "label": self._job.label,
            "done": self.cells_done / self.cells,
            "trouble": trouble,
        }

    def _withdraw(self) -> None:
        self._recall()
        with suppress(UnreachableError):
            self._link.post(self._name, None)

    def _recall(self) -> None:
        for future in self._flying:
            future.cancel()
        self._backlog.add(self._flying.values())
        self._flying.clear()

    def _reconnect(self) -> None:
        _log.warning("lost the scheduler. Waiting for it to come back.")
        deadline = time.monotonic() + self._patience
        while True:
            self._pause(_SURVEY_SECONDS)
            try:
                self._link.reconnect()
            except UnreachableError as error:
                if time.monotonic() >= deadline:
                    raise DeviceError(f"{error} Then the same search will resume.") from error
            else:
                self._next_survey, self._last_able = 0.0, time.monotonic()
                return

    def _pause(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise CancelledError
