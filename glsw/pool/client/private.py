"""`--device all`: a pool inside this process, on loopback, with one worker for each GPU."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from distributed import Client, Security, SpecCluster

from glsw.options import DEFAULT_TASK_SECONDS, LOOPBACK, DeviceOptions
from glsw.pool import quiet_dask
from glsw.pool.scheduler import PoolScheduler
from glsw.pool.shards import ShardCache
from glsw.pool.worker.child import Settings
from glsw.pool.worker.lender import Lender
from glsw.pool.worker.plugin import PoolWorker, PoolWorkerPlugin


@contextmanager
def private_pool(devices: list[int], options: DeviceOptions) -> Iterator[Client]:
    """Only the devices have processes of their own, and those end when this one does."""
    with ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="glsw-", ignore_cleanup_errors=True)
        )
        shards = ShardCache(Path(folder), math.inf)
        security = Security.temporary()
        common = {"host": LOOPBACK, "security": security}
        workers = {}
        for number, device in enumerate(devices):
            chosen = replace(options, device=device)
            settings = Settings(f"gpu-{number}", chosen, DEFAULT_TASK_SECONDS, low_priority=False)
            plugin = PoolWorkerPlugin(stack.enter_context(closing(Lender(settings))), shards)
            own = {"plugin": plugin, "local_directory": folder}
            workers[number] = {"cls": PoolWorker, "options": common | own}
        stack.enter_context(quiet_dask())
        scheduler = {"cls": PoolScheduler, "options": {**common, "port": 0}}
        cluster = stack.enter_context(SpecCluster(workers, scheduler, security=security))
        yield stack.enter_context(Client(cluster, security=security, set_as_default=False))
