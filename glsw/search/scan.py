"""The second stage: what a backend offers, and the backend of one device. A pool is another."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from glsw.devices import DeviceThread, choose_device
from glsw.host.paths import Paths
from glsw.host.scheduling.scheduler import Result
from glsw.host.scoring.profiles import Pairs
from glsw.host.scoring.scores import Scores, Thresholds
from glsw.kernels.engine import Engine, software_objection
from glsw.kernels.protocol import SCAN
from glsw.kernels.scanner import Scanner
from glsw.options import DeviceOptions
from glsw.search.prepare import Batch
from glsw.search.request import Search
from glsw.threads import result_of

BATCH_SECONDS = 1.0  # long enough to fill a device, and short enough for results to stream
_LEAST_STREAMING_ROWS = 8192  # each batch sends the database to the device again


@dataclass
class Stats:
    """What `--stats` writes: totals over all of a Searcher's searches."""

    device: str = ""
    kernel: str = ""
    cells: int = 0
    padded_cells: int = 0
    seconds: float = 0.0  # scanning, once the database is on the device
    load_seconds: float = 0.0
    submissions_ms: list[float] = field(default_factory=list)


class Backend(Protocol):
    """Does one search's heavy work. Each batch calls it from a thread of its own."""

    depth: int  # batches to keep under way, beside the one that is awaited

    def batch_rows(self) -> float:
        """How many query rows the next batch should have."""

    def scan(self, batch: Batch, thresholds: Thresholds) -> Scores:
        """The exact score of each pair that reaches its threshold, once, and maybe of others."""

    def align(self, pairs: Pairs) -> Paths:
        """It may leave any of them untraced."""

    def is_stopped(self) -> bool:
        """Whether the search has ended, or was given up."""


class Hardware(Protocol):
    """A device or a pool, held for as many searches of one database as its user likes."""

    @property
    def stats(self) -> Stats: ...

    def backend(self, search: Search) -> AbstractContextManager[Backend]: ...

    def close(self) -> None: ...


class OneDevice:
    """Starts opening the device at once, so that the files can be read meanwhile."""

    def __init__(self, options: DeviceOptions) -> None:
        self.stats = Stats()
        self.thread = DeviceThread(options.device)
        self.rows_per_second = 0.0
        self.is_closed = False
        self._options = options
        self._scanners: dict[bool, Scanner] = {}  # by whether it is on OpenGL

    @contextmanager
    def backend(self, search: Search) -> Iterator[Backend]:
        scanner = result_of(self.thread.submit(partial(self._scanner_for, search)))
        backend = _DeviceBackend(self, scanner, search)
        try:
            yield backend
        finally:
            backend.stop.set()

    def close(self) -> None:
        self.is_closed = True
        self.thread.close(first=self._release)

    def _scanner_for(self, search: Search) -> Scanner:
        objection = partial(software_objection, cells=search.cells)
        device = choose_device(self._options, self.thread.device, objection)
        if (device is not None) not in self._scanners:
            engine = Engine(device, search.database.costs, self._options)
            self._scanners[device is not None] = Scanner(engine, search.database.subjects)
        return self._scanners[device is not None]

    def _release(self) -> None:
        for scanner in self._scanners.values():
            scanner.release()
            scanner.engine.close()


class _DeviceBackend:
    depth = 2

    def __init__(self, device: OneDevice, scanner: Scanner, search: Search) -> None:
        self.stop = threading.Event()
        self._device, self._scanner, self._search = device, scanner, search
        self._scanning = threading.Lock()  # so that alignments wait behind one scan at most
        self._cells_done = self._cells_shown = 0

    def is_stopped(self) -> bool:
        return self.stop.is_set() or self._device.is_closed

    def batch_rows(self) -> float:
        least = _LEAST_STREAMING_ROWS if self._scanner.is_streaming else 1
        rows = self._device.rows_per_second * BATCH_SECONDS
        return max(rows, least, self._scanner.engine.least_rows)

    def scan(self, batch: Batch, thresholds: Thresholds) -> Scores:
        with self._scanning:
            return self._on_device(partial(self._scan, batch, thresholds))

    def align(self, pairs: Pairs) -> Paths:
        if not self._scanner.engine.can_align:
            return Paths.placed(len(pairs), [])
        return self._on_device(partial(self._scanner.engine.paths, pairs))

    def _on_device(self, work: Callable[[], Result]) -> Result:
        def run() -> Result:
            scheduler = self._scanner.engine.scheduler
            scheduler.should_stop, scheduler.on_submission = self.is_stopped, self._note
            return work()

        return self._device.thread.submit(run).result()

    def _scan(self, batch: Batch, thresholds: Thresholds) -> Scores:
        scanner, stats, rows = self._scanner, self._device.stats, len(batch.profiles.rows)
        cells = rows * self._search.database.subjects.residue_count
        self._cells_shown, self._cells_done = self._cells_done, self._cells_done + cells
        started = time.perf_counter()
        scanner.preload(batch.profiles)
        loaded = time.perf_counter()
        scores = scanner.scan(batch.profiles, thresholds)
        seconds = time.perf_counter() - loaded

        stats.device, stats.kernel = scanner.engine.device_name, scanner.engine.kernel.name
        stats.load_seconds += loaded - started
        stats.seconds += seconds
        stats.cells += cells
        self._device.rows_per_second = rows / seconds
        return scores

    def _note(self, kind: str, cells: int, milliseconds: float) -> None:
        stats = self._device.stats
        stats.submissions_ms.append(milliseconds)
        if kind == SCAN:
            stats.padded_cells += cells
            self._cells_shown = min(self._cells_shown + cells, self._cells_done)
            self._search.on_progress(self._cells_shown)
