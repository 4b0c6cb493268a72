"""glsw's plugin on a Dask worker: it tells the scheduler how the device is, and runs tasks."""

import asyncio
import itertools
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

from distributed import Reschedule, Status, Worker, WorkerPlugin, get_worker

from glsw.errors import GlswError
from glsw.options import DEFAULT_CACHE_BYTES, DEFAULT_TASK_SECONDS, DeviceOptions
from glsw.pool.child import Settings
from glsw.pool.lender import Lender, Reply
from glsw.pool.messages import LENT, Answer, ShardMissing, Stopped, Task, Tracing
from glsw.pool.shards import ShardCache, cache_folder

_REPORT_SECONDS = 2.0  # a change of state is reported at once
_CHUNK_SECONDS = 120.0


class _NoShardError(Exception):
    """The scheduler cannot supply it just now."""


def worker_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}"


class Lending(WorkerPlugin):
    name = "glsw"

    def __init__(self, lender: Lender, shards: ShardCache, closes_lender: bool = True) -> None:
        self._lender, self._shards, self._closes_lender = lender, shards, closes_lender

    def setup(self, worker: Worker) -> None:
        self._worker = worker
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._lender.on_change = self._note_change
        self._reporting = self._loop.create_task(self._keep_reporting())

    def teardown(self, worker: Worker) -> None:
        self._reporting.cancel()
        if self._closes_lender:
            self._lender.close()

    def run(self, task: Task | Tracing) -> Answer:
        answer: Reply = Stopped()
        if isinstance(task, Tracing):
            answer = self._lender.score(task, None)
        elif self._lender.card().state == LENT:
            try:
                path = self._shards.path(task.digest, self._download(task.digest))
            except _NoShardError:
                return ShardMissing()
            except (OSError, GlswError) as error:
                return self._lender.fail(f"a shard could not be stored: {error}")
            answer = self._lender.score(task, path)
        if isinstance(answer, Stopped):
            raise Reschedule
        return answer

    def _download(self, digest: str) -> Iterator[bytes]:
        for number in itertools.count():
            request = self._worker.scheduler.glsw_fetch(digest=digest, number=number)
            try:
                reply = asyncio.run_coroutine_threadsafe(request, self._loop).result(_CHUNK_SECONDS)
            except Exception as error:
                raise _NoShardError from error
            if reply is None:
                raise _NoShardError
            yield reply["chunk"]
            if reply["is_last"]:
                return

    def _note_change(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._changed.set)

    async def _keep_reporting(self) -> None:
        worker = self._worker
        declared: dict[str, float] = {}
        while worker.status == Status.init:  # the scheduler does not know it yet
            await asyncio.sleep(0.01)
        while True:
            self._changed.clear()
            card = self._lender.card()
            # The worker closes by itself if the scheduler is gone, or has dropped it.
            with suppress(OSError, KeyError):
                if card.state == LENT and card.resources() != declared:
                    await worker.set_resources(**card.resources())
                    declared = card.resources()
                await worker.scheduler.glsw_report(worker=worker.address, card=asdict(card))
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _REPORT_SECONDS)


def run_task(task: Task | Tracing) -> Answer:
    lending = get_worker().plugins[Lending.name]
    assert isinstance(lending, Lending)
    return lending.run(task)


async def enlist(options: DeviceOptions, dask_worker: Worker) -> None:
    """Make a worker of the user's own cluster lend its device, always."""
    if Lending.name not in dask_worker.plugins:
        shards = ShardCache(cache_folder("shards"), DEFAULT_CACHE_BYTES)
        lender = Lender(Settings(worker_name(), options, DEFAULT_TASK_SECONDS, low_priority=False))
        await dask_worker.plugin_add(plugin=Lending(lender, shards), catch_errors=False)
