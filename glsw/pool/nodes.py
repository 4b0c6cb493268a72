"""Dask's scheduler and worker as a pool runs them: TLS only, and with no HTTP server."""

import asyncio
import errno
import ipaddress
import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
from distributed import Scheduler, Security, Worker
from distributed.scheduler import TaskState, WorkerState

from glsw.errors import DeviceError
from glsw.pool.desk import Desk
from glsw.pool.folder import PoolFolder, UnreachableError
from glsw.pool.lender import Lender
from glsw.pool.lending import Lending
from glsw.pool.shards import ShardCache

_log = logging.getLogger("glsw")

_RETRY_SECONDS = 0.5
_JOIN_SECONDS = 30
_PORT_ERRORS = errno.EADDRINUSE, errno.EACCES


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each event that a pool takes in its stride."""
    names = () if "DASK_LOGGING__DISTRIBUTED" in os.environ else ("distributed", "tornado")
    loggers = [logging.getLogger(name) for name in logging.root.manager.loggerDict.copy()]
    levels = {each: each.level for each in loggers if each.name.partition(".")[0] in names}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


class PoolScheduler(Scheduler):
    def __init__(self, host: str, port: int, security: Security, **settings: Any) -> None:
        self._desk = Desk(is_pool=True)
        with dask.config.set({"distributed.scheduler.work-stealing-interval": "250ms"}):
            super().__init__(
                host=host,
                port=port,
                protocol="tls",
                security=security,
                dashboard=False,
                plugins=[self._desk],
                # Tasks run in a child, so a worker's death says nothing against its task.
                allowed_failures=sys.maxsize,
                **settings,
            )

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass

    def worker_objective(self, ts: TaskState, ws: WorkerState) -> tuple[float, ...]:
        """The worker that can start the task soonest, and then the one that is idle longest."""
        ahead = sum((other.priority or ()) <= (ts.priority or ()) for other in ws.processing)
        return ahead, len(ws.processing), self._desk.idle_since(ws.address)


class PoolWorker(Worker):
    def __init__(self, scheduler: str, lending: Lending, **settings: Any) -> None:
        with dask.config.set({"distributed.worker.profile.enabled": False}):
            super().__init__(
                scheduler,
                protocol="tls",
                nthreads=1,
                memory_limit=0,
                dashboard=False,
                plugins=(lending,),
                **settings,
            )

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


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


async def work(pool: PoolFolder, lender: Lender, shards: ShardCache, port: int) -> None:
    """Join the pool, and join it again whenever the scheduler or the network comes back."""
    has_joined = False
    while True:
        lending = Lending(lender, shards, closes_lender=False)
        host = await _reach(pool)
        worker: Worker = PoolWorker(
            pool.address,
            lending,
            host=host,
            port=port,
            security=pool.security(),
            death_timeout=_JOIN_SECONDS,
        )
        try:
            await worker
        except (OSError, RuntimeError, asyncio.TimeoutError) as error:
            cause = error.__cause__ or error
            if isinstance(error.__cause__, ValueError):
                raise DeviceError(f"cannot join the pool: {cause}.") from error
            # A port that has worked may be taken only for a moment, and nobody is watching by then.
            is_first_use = port and not has_joined
            if is_first_use and isinstance(cause, OSError) and cause.errno in _PORT_ERRORS:
                raise DeviceError(
                    f"cannot listen on {host}, port {port} ({cause.strerror}). "
                    "Give each worker a --port of its own, or drop the option."
                ) from error
            _log.warning("could not join the pool: %s. Trying again.", cause)
        else:
            has_joined = True
            _log.info("joined the pool at %s as %s", pool.address, lender.card().name)
            try:
                await worker.finished()
            except asyncio.CancelledError:
                lender.close()
                await worker.close(timeout=2, executor_wait=False)
                raise
            _log.info("lost the scheduler")
        await asyncio.sleep(_RETRY_SECONDS)


async def _reach(pool: PoolFolder) -> str:
    is_first = True
    while True:
        try:
            return await asyncio.to_thread(pool.probe)
        except UnreachableError:
            if is_first:
                _log.info("waiting for the scheduler at %s", pool.address)
            is_first = False
            await asyncio.sleep(_RETRY_SECONDS)


def _address_of(host: str) -> str:
    return str(socket.getaddrinfo(host, None)[0][4][0])


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
