"""glsw's plugin on Dask's scheduler: it lists workers and jobs, and passes shards on.

Dask places every task. The desk only gives a worker its slot, a Dask resource, while the device is
lent, and takes back the slot and the worker's tasks when it is not. Unlike pausing the worker, this
strands no task, and leaves other users of the cluster alone.
"""

import math
import time
from dataclasses import dataclass, field
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from glsw.pool.messages import LENT, TASK_NAME, slot_of
from glsw.version import __version__

_SHARD_BYTES = 2 << 30  # kept in memory; more only while workers are fetching them
_IN_USE_SECONDS = 10.0
_UNUSED_SECONDS = 300.0


@dataclass
class _Shard:
    chunks: dict[int, bytes] = field(default_factory=dict)
    count: int = 0  # of chunks, once all are here
    used: float = 0.0


class Desk(SchedulerPlugin):
    name = "glsw"
    idempotent = True

    def __init__(self, is_pool: bool = False) -> None:
        """On a cluster that is no pool, workers lend their devices when a client asks."""
        self._is_pool = is_pool
        self._cards: dict[str, tuple[dict[str, Any], float]] = {}  # and when each came
        self._jobs: dict[str, dict[str, Any]] = {}  # in order of arrival
        self._shards: dict[str, _Shard] = {}

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        for handler in (self.report, self.survey, self.post, self.holds, self.store, self.fetch):
            scheduler.handlers[f"glsw_{handler.__name__}"] = handler

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._cards.pop(worker, None)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        self._jobs = {name: job for name, job in self._jobs.items() if job["client"] != client}
        self._drop_shards()

    def idle_since(self, worker: str) -> float:
        card, heard = self._cards.get(worker, ({}, math.inf))
        return float(heard - card.get("idle_seconds", 0))

    def report(self, worker: str, card: dict[str, Any]) -> None:
        scheduler = self._scheduler
        if (state := scheduler.workers.get(worker)) is None:
            return
        self._cards[worker] = card, time.time()
        slot, is_lent = slot_of(card["version"]), card["state"] == LENT
        if state.resources.get(slot, 0) != is_lent:
            scheduler.add_resources(worker, {slot: int(is_lent)})
        if is_lent:
            moves = scheduler.bulk_schedule_unrunnable_after_adding_worker(state)
        else:
            ours = [task for task in state.processing if task.prefix.name == TASK_NAME]
            moves = {task.key: "released" for task in ours}
        scheduler.transitions(moves, f"glsw-report-{time.time()}")

    def survey(self) -> dict[str, Any]:
        now = time.time()
        self._drop_shards()
        workers = {}
        for address, (card, heard) in self._cards.items():
            since = now - heard if card["state"] == LENT else 0
            workers[address] = {**card, "idle_seconds": card["idle_seconds"] + since}
        strangers = [] if self._is_pool else list(self._scheduler.workers.keys() - workers.keys())
        return {
            "version": __version__,
            "time": now,
            "workers": workers,
            "strangers": strangers,
            "jobs": sorted(self._jobs.values(), key=lambda job: job["ticket"]),
        }

    def post(self, name: str, job: dict[str, Any] | None) -> None:
        """Note a job's progress, or with None its end."""
        if job is None:
            self._jobs.pop(name, None)
            self._drop_shards()
        else:
            self._jobs[name] = job

    def holds(self, digest: str) -> bool:
        return digest in self._shards and self._shards[digest].count > 0

    def store(self, digest: str, number: int, chunk: bytes, is_last: bool) -> None:
        shard = self._shards.setdefault(digest, _Shard())
        shard.chunks[number], shard.used = chunk, time.monotonic()
        if is_last and len(shard.chunks) == number + 1:
            shard.count = number + 1

    def fetch(self, digest: str, number: int) -> dict[str, Any] | None:
        if not self.holds(digest):
            return None
        shard = self._shards[digest]
        shard.used = time.monotonic()
        return {"chunk": shard.chunks[number], "is_last": number + 1 == shard.count}

    def _drop_shards(self) -> None:
        """A client sends a shard again if a worker misses it."""
        total = 0
        for digest, shard in sorted(self._shards.items(), key=lambda entry: -entry[1].used):
            total += sum(map(len, shard.chunks.values()))
            limit = _IN_USE_SECONDS if total > _SHARD_BYTES else _UNUSED_SECONDS
            if not self._jobs or time.monotonic() - shard.used > limit:
                del self._shards[digest]
