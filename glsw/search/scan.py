"""The second stage: what a backend offers, and the backend of one device. A pool is another."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Protocol

from glsw.buffers.device import Device
from glsw.devices import DeviceThread, choose_device
from glsw.host.paths import Parts, Paths
from glsw.host.scheduling.scheduler import CancelledError, Result
from glsw.host.scoring.profiles import Pairs
from glsw.host.scoring.scores import Scores, Thresholds
from glsw.kernels.engine import Engine
from glsw.kernels.protocol import BOUND, SCAN
from glsw.kernels.scanner import Scanner
from glsw.kernels.speed import LEAST_TIMED_CELLS, software_objection, speed_objection
from glsw.options import DeviceOptions
from glsw.search.prepare import Batch
from glsw.search.request import Database, Search
from glsw.search.stats import Stats
from glsw.threads import result_of

BATCH_SECONDS = 1.0  # long enough to fill a device, and short enough for results to stream
_LEAST_STREAMING_ROWS = 8192  # each batch sends the database to the device again


class Backend(Protocol):
    """Does one search's heavy work. Each batch calls it from a thread of its own."""

    depth: int  # batches to keep under way, beside the one that is awaited
    stats: Stats

    def batch_rows(self) -> float:
        """How many query rows the next batch should have."""

    def scan(self, batch: Batch, thresholds: Thresholds) -> Scores:
        """The exact score of each pair that reaches its threshold, and maybe others; `tidied`."""

    def align(self, pairs: Pairs) -> Paths:
        """It may leave any of them untraced."""

    def is_stopped(self) -> bool:
        """Whether the search has ended, or was given up."""


class Hardware(Protocol):
    """A device or a pool, held for as many searches as its user likes."""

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
        self._scanners: dict[tuple[Database, bool], Scanner] = {}  # and whether it is on OpenGL
        self._slowness: str | None = None  # of the GPU, once it has been timed

    @contextmanager
    def backend(self, search: Search) -> Iterator[Backend]:
        with self.stats.timing("setup_seconds"):
            scanner = result_of(self.thread.submit(partial(self._scanner_for, search)))
        backend = _DeviceBackend(self, scanner, search)
        try:
            yield backend
        finally:
            backend.stop()

    def close(self) -> None:
        self.is_closed = True
        self.thread.close(first=self._release)

    def _scanner_for(self, search: Search) -> Scanner:
        def objection(device: Device) -> str:
            if device.is_software or search.cells < LEAST_TIMED_CELLS:
                return software_objection(device)
            if self._slowness is None:
                engine = self._scanner_on(device, search).engine
                self._slowness = speed_objection(engine, search.cells)
            return self._slowness

        return self._scanner_on(choose_device(self._options, self.thread.device, objection), search)

    def _scanner_on(self, device: Device | None, search: Search) -> Scanner:
        if (key := (search.database, device is not None)) not in self._scanners:
            costs = search.database.costs
            engine = Engine(device, costs, self._options, should_stop=lambda: self.is_closed)
            self._scanners[key] = Scanner(engine, search.database.searched)
        return self._scanners[key]

    def _release(self) -> None:
        for scanner in self._scanners.values():
            scanner.release()
            scanner.engine.close()


class _DeviceBackend:
    depth = 2

    def __init__(self, device: OneDevice, scanner: Scanner, search: Search) -> None:
        self.stats = device.stats
        self._device, self._scanner, self._search = device, scanner, search
        # Batches scan in order, and one at a time, so that alignments wait behind one scan at most.
        self._turns, self._next_query, self._has_ended = threading.Condition(), 0, False
        self._cells_done = self._cells_shown = 0

    def stop(self) -> None:
        with self._turns:
            self._has_ended = True
            self._turns.notify_all()

    def is_stopped(self) -> bool:
        return self._has_ended or self._device.is_closed

    def batch_rows(self) -> float:
        engine, letters = self._scanner.engine, self._search.database.searched.residue_count
        least = _LEAST_STREAMING_ROWS if self._scanner.is_streaming else 1
        rows = self._device.rows_per_second * BATCH_SECONDS or engine.first_cells / letters
        return max(rows, least, engine.least_rows)

    def scan(self, batch: Batch, thresholds: Thresholds) -> Scores:
        with self._turns:
            self._turns.wait_for(lambda: self._has_ended or self._next_query == batch.first)
        if self._has_ended:
            raise CancelledError
        try:
            return self._on_device(partial(self._scan, batch, thresholds))
        finally:
            with self._turns:
                self._next_query = batch.end
                self._turns.notify_all()

    def align(self, pairs: Pairs) -> Paths:
        can_align = self._scanner.engine.can_align
        parts = self._on_device(partial(self._align, pairs)) if can_align else []
        return Paths.placed(len(pairs), parts)

    def _on_device(self, work: Callable[[], Result]) -> Result:
        def run() -> Result:
            engine = self._scanner.engine
            engine.scheduler.should_stop = self.is_stopped
            engine.scheduler.on_submission = self._note
            with self.stats.timing("setup_seconds", lambda: engine.setup_seconds):
                return work()

        return self._device.thread.submit(run).result()

    def _scan(self, batch: Batch, thresholds: Thresholds) -> Scores:
        engine, stats, rows = self._scanner.engine, self.stats, len(batch.profiles.rows)
        cells = (
            self._search.rows(batch.first, batch.end) * self._search.database.searched.residue_count
        )
        self._cells_shown, self._cells_done = self._cells_done, self._cells_done + cells
        with stats.timing("load_seconds", engine.clock):
            self._scanner.preload(batch.profiles)
        before = stats.seconds
        with stats.timing("seconds", engine.clock):
            scores = self._scanner.scan(batch.profiles, thresholds)
        stats.device, stats.kernel = engine.device_name, engine.kernel.name
        stats.cells += cells
        stats.add(engine.take_tally())
        self._device.rows_per_second = rows / max(stats.seconds - before, 1e-6)
        return scores

    def _align(self, pairs: Pairs) -> Parts:
        with self.stats.timing("align_seconds", self._scanner.engine.clock):
            return self._scanner.engine.paths(pairs)

    def _note(self, kind: str, cells: int, milliseconds: float) -> None:
        stats = self.stats
        stats.submissions_ms.append(milliseconds)
        if kind in (SCAN, BOUND):
            stats.padded_cells += cells
            self._cells_shown = min(self._cells_shown + cells, self._cells_done)
            self._search.on_progress(self._cells_shown)
