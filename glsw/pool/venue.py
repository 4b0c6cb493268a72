"""Where a search runs: on one device, on all of this machine's, or on a pool."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from glsw.buffers.contexts import each_device
from glsw.devices import DeviceThread
from glsw.host.scoring import Scoring
from glsw.host.sequences import SequenceSet
from glsw.options import DeviceOptions, PoolOptions, QueryOptions
from glsw.pool.extra import require_extra
from glsw.search import BaseSearch, Search

if TYPE_CHECKING:
    from glsw.pool.search import Connection


def gpu_numbers() -> list[int]:
    """As `glsw devices` counts them."""

    def find() -> list[int]:
        numbers = []
        for number, device in enumerate(each_device([])):
            numbers += [] if device.is_software else [number]
            device.close()
        return numbers

    with ThreadPoolExecutor(1) as thread:  # the caller's thread may have a context of its own
        return thread.submit(find).result()


class Venue:
    """Made before the files are read, so that devices start meanwhile and mistakes show early."""

    def __init__(self, options: DeviceOptions, pool: PoolOptions) -> None:
        pool.check(options)
        self._options = options
        self._place: DeviceThread | Connection
        devices = gpu_numbers() if pool.all_devices else []
        if pool.pool is None and len(devices) < 2:
            self._place = DeviceThread(options.device)
        else:
            require_extra("--device all" if devices else "a pool")
            from glsw.pool import search

            self._place = search.Connection(options, pool, devices)

    def search(self, database: SequenceSet, scoring: Scoring, options: QueryOptions) -> BaseSearch:
        """Closing the search closes the venue."""
        if isinstance(self._place, DeviceThread):
            return Search(self._place, database, scoring, options, self._options)
        from glsw.pool.search import PoolSearch

        return PoolSearch(self._place, database, scoring, options)

    def close(self) -> None:
        self._place.close()
