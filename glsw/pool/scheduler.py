"""Dask's scheduler as a pool runs it, with a plugin that lists workers and passes shards on.

Dask places every task. The plugin only gives a worker its slot, a Dask resource, while the device
is lent, and takes back the slot and the worker's tasks when it is not. Unlike pausing the worker,
this strands no task, and leaves other users of the cluster alone.
"""

import ipaddress
import logging
import math
import socket
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import dask
from distributed import Scheduler, SchedulerPlugin, Security
from distributed.scheduler import TaskState, WorkerState

from glsw.errors import DeviceError
from glsw.pool.folder import PoolFolder
from glsw.pool.messages import LENT, TASK_NAME, slot_of
from glsw.version import __version__

_SHARD_BYTES = 2 << 30  # kept in memory; more only while workers are fetching them
_IN_USE_SECONDS = 10.0
_UNUSED_SECONDS = 300.0

_log = logging.getLogger("glsw")


@dataclass
class _Shard:
    chunks: dict[int, bytes] = field(default_factory=dict)
    count: int = 0  # of chunks, once all are here
    used: float = 0.0


class PoolSchedulerPlugin(SchedulerPlugin):
    name = "glsw"
    idempotent = True

    def __init__(self, is_pool: bool = False) -> None:
        """On a cluster that is no pool, workers lend their devices when a client asks."""
        self._is_pool = is_pool
        self._infos: dict[str, tuple[dict[str, Any], float]] = {}  # and when each came
        self._jobs: dict[str, dict[str, Any]] = {}  # in order of arrival
        self._shards: dict[str, _Shard] = {}

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        for handler in (self.report, self.survey, self.post, self.holds, self.store, self.fetch):
            scheduler.handlers[f"glsw_{handler.__name__}"] = handler

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._infos.pop(worker, None)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        self._jobs = {name: job for name, job in self._jobs.items() if job["client"] != client}
        self._drop_shards()

    def idle_since(self, worker: str) -> float:
        info, heard = self._infos.get(worker, ({}, math.inf))
        return float(heard - info.get("idle_seconds", 0))

    def report(self, worker: str, card: dict[str, Any]) -> None:
        """`card` is a WorkerInfo. Workers of every version send it under that name."""
        scheduler, info = self._scheduler, card
        if (state := scheduler.workers.get(worker)) is None:
            return
        self._infos[worker] = info, time.time()
        slot, is_lent = slot_of(info["version"]), info["state"] == LENT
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
        for address, (info, heard) in self._infos.items():
            since = now - heard if info["state"] == LENT else 0
            workers[address] = {**info, "idle_seconds": info["idle_seconds"] + since}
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


class PoolScheduler(Scheduler):
    def __init__(self, host: str, port: int, security: Security, **settings: Any) -> None:
        self._plugin = PoolSchedulerPlugin(is_pool=True)
        with dask.config.set({"distributed.scheduler.work-stealing-interval": "250ms"}):
            super().__init__(
                host=host,
                port=port,
                protocol="tls",
                security=security,
                dashboard=False,
                plugins=[self._plugin],
                # Tasks run in a child, so a worker's death says nothing against its task.
                allowed_failures=sys.maxsize,
                **settings,
            )

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass

    def worker_objective(self, ts: TaskState, ws: WorkerState) -> tuple[float, ...]:
        """The worker that can start the task soonest, and then the one that is idle longest."""
        ahead = sum((other.priority or ()) <= (ts.priority or ()) for other in ws.processing)
        return ahead, len(ws.processing), self._plugin.idle_since(ws.address)


async def serve(pool: PoolFolder, listen: str | None) -> None:
    host = listen or pool.host
    try:
        # Dask never takes fewer than ten missed heartbeats, of half a second, for death.
        scheduler: Scheduler = await PoolScheduler(
            host, pool.port, pool.security(), worker_ttl="1s"
        )
    except (OSError, RuntimeError) as error:
        cause = error.__cause__ or error
        raise DeviceError(
            f"cannot listen on {host}, port {pool.port} ({getattr(cause, 'strerror', cause)}). "
            "Run one scheduler, on the pool's host; or give --listen ADDRESS."
        ) from error
    async with scheduler:
        if host != "localhost" and not _is_loopback(host) and _is_loopback(_address_of(host)):
            _log.warning("here, %s means loopback. For other machines, add --listen ADDRESS.", host)
        _log.info("serving the pool at %s", pool.address)
        await scheduler.finished()


def _address_of(host: str) -> str:
    return str(socket.getaddrinfo(host, None)[0][4][0])


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
