"""Scores tasks on one device. Whole shards stay on it from one task to the next."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from glsw.buffers.device import Device
from glsw.devices import DeviceThread
from glsw.errors import DeviceError
from glsw.host.scheduling.parts import reach_of
from glsw.host.scores import Found, Wanted
from glsw.host.sequences import Bytes, offsets_of
from glsw.kernels.engine import Engine
from glsw.kernels.known_scores import known_scores
from glsw.kernels.placement import place
from glsw.kernels.protocol import SCAN
from glsw.kernels.scanner import Scanner
from glsw.options import DeviceOptions
from glsw.pool.blocks import Block, Pace, corner
from glsw.pool.messages import Card, Method, Scored, Task, Traced, Tracing
from glsw.pool.shards import Shard, read_shard, subjects_of
from glsw.search import LEAST_WAVEFRONT_ROWS

# Cells a second, until they are measured.
_WAVEFRONT_GUESS, _SOFTWARE_GUESS, _OTHER_GUESS = 2.5e11, 1e8, 2e9
# With fewer letters most of a device is idle, so it would seem slow and get fewer still.
_LEAST_GPU_LETTERS, _LEAST_CPU_LETTERS = 1 << 20, 1 << 14
_RESIDENT_BYTES_PER_LETTER = 1.5


class Scorer:
    """Only the device's thread may use it."""

    def __init__(
        self, thread: DeviceThread, options: DeviceOptions, name: str, task_seconds: float
    ) -> None:
        self.device: Device | None = place(thread, options, sys.maxsize).device
        self._options, self._name, self._task_seconds = options, name, task_seconds
        self._engine: Engine | None = None
        self._method_key: tuple[object, ...] = ()
        self._resident: dict[str, tuple[Shard, Scanner]] = {}  # the least recently used first
        self._checked: set[str] = set()
        self._speeds: dict[str, float] = {}  # by kernel

    def card(self) -> Card:
        """Raises DeviceError unless the device gives known scores."""
        device, cap = self.device, self._options.gpu_memory
        limits = [size for size in (cap, device and device.free_bytes()) if size]
        options = self._options
        engine = self._engine_for(Method(known_scores().costs, "auto", options.batch_size, True))
        return Card(
            self._name,
            device=engine.device_name,
            opengl=device.version if device else 0,
            video_mb=min(limits) >> 20 if device and limits else 0,
            pace=tuple(self._pace(engine)),  # type: ignore[arg-type]
        )

    def score(self, task: Task, path: Path, should_stop: Callable[[], bool]) -> Scored:
        started = time.perf_counter()
        engine = self._engine_for(task.method)
        submissions: list[tuple[str, int, float]] = []
        engine.scheduler.should_stop = should_stop
        engine.scheduler.on_submission = lambda *submission: submissions.append(submission)

        def reach(count: int) -> int:
            costs = engine.costs
            strands = (codes for query in task.queries[:count] for codes in query)
            return max(reach_of(codes, costs.table, costs.gap_extend) for codes in strands)

        shard, whole = self._shard(engine, task.digest, path)
        rows = np.array([sum(map(len, query)) for query in task.queries])
        block = corner(task.block, rows, shard.offsets, self._pace(engine), reach)
        count = block.end - block.first
        strands = [codes for query in task.queries[:count] for codes in query]
        wanted = [task.wanted[at] for at in range(count) for _ in task.queries[at]]
        if block.stop - block.start == len(shard.letters):
            whole.preload(strands)
            found = whole.scan(strands, wanted)
        else:
            found = _scan_part(engine, shard, block, reach(count), strands, wanted)

        scans = [(cells, ms) for kind, cells, ms in submissions if kind == SCAN]
        cells = int(rows[:count].sum()) * (block.stop - block.start)
        self._observe(engine, cells, sum(ms for _, ms in scans) / 1000)
        return Scored(
            block,
            found,
            self._name,
            engine.device_name,
            engine.kernel.name,
            self._pace(engine),
            padded_cells=sum(cells for cells, _ in scans),
            seconds=time.perf_counter() - started,
            submissions_ms=[ms for *_, ms in submissions],
        )

    def trace(self, task: Tracing, should_stop: Callable[[], bool]) -> Traced:
        engine = self._engine_for(task.method)
        engine.scheduler.should_stop = should_stop
        return Traced(engine.paths(task.pairs))

    def release(self) -> None:
        """Give back the video memory. Compiled shaders stay."""
        while self._resident:
            self._resident.popitem()[1][1].release()

    def _engine_for(self, method: Method) -> Engine:
        if self._engine is not None and method.key() == self._method_key:
            return self._engine
        self.release()
        if self._engine is not None:
            self._engine.close()
            self._engine = None
        options = replace(
            self._options,
            kernel=method.kernel,
            batch_size=method.batch_size,
            render_to_texture=method.render_to_texture,
        )
        if method.kernel not in self._checked:
            _check(self.device, options)
            self._checked.add(method.kernel)
        self._engine = Engine.of(self.device, method.costs, options)
        self._method_key = method.key()
        return self._engine

    def _shard(self, engine: Engine, digest: str, path: Path) -> tuple[Shard, Scanner]:
        if digest not in self._resident:
            shard = read_shard(path)
            subjects = subjects_of(shard.letters, shard.offsets)
            self._resident[digest] = shard, Scanner(engine, subjects)
        self._resident[digest] = self._resident.pop(digest)
        room = engine.workspace / _RESIDENT_BYTES_PER_LETTER
        for other in list(self._resident)[:-1]:
            if sum(len(shard.letters) for shard, _ in self._resident.values()) > room:
                self._resident.pop(other)[1].release()
        return self._resident[digest]

    def _pace(self, engine: Engine) -> Pace:
        is_gpu = self.device is not None and not self.device.is_software
        if engine.packs_queries:
            guess = _WAVEFRONT_GUESS
        else:
            guess = _SOFTWARE_GUESS if self.device and not is_gpu else _OTHER_GUESS
        return Pace(
            self._speeds.get(engine.kernel.name, guess) * self._task_seconds,
            LEAST_WAVEFRONT_ROWS if engine.packs_queries else 1,
            _LEAST_GPU_LETTERS if is_gpu else _LEAST_CPU_LETTERS,
        )

    def _observe(self, engine: Engine, cells: int, seconds: float) -> None:
        """A short task is mostly latency, so it can show the device to be faster, not slower."""
        speed = cells / max(seconds, 1e-6)
        if (
            seconds > self._task_seconds / 2
            or speed * self._task_seconds > self._pace(engine).cells
        ):
            self._speeds[engine.kernel.name] = speed


def _scan_part(
    engine: Engine,
    shard: Shard,
    block: Block,
    reach: int,
    strands: list[Bytes],
    wanted: list[Wanted],
) -> list[Found]:
    offsets = shard.offsets
    first = int(offsets.searchsorted(block.start, side="right")) - 1
    end = int(offsets.searchsorted(block.stop))
    stop = min(int(offsets[end]), block.stop + reach)
    bounds = offsets[first : end + 1].clip(block.start, stop) - block.start
    scanner = Scanner(engine, subjects_of(shard.letters[block.start : stop], bounds))
    try:
        return [Found(indices + first, scores) for indices, scores in scanner.scan(strands, wanted)]
    finally:
        scanner.release()


def _check(device: Device | None, options: DeviceOptions) -> None:
    known = known_scores()
    engine = Engine.of(device, known.costs, options)
    scanner = Scanner(engine, subjects_of(known.pieces.letters, offsets_of(known.pieces.lengths)))
    try:
        found = scanner.scan(known.queries, [Wanted()] * len(known.queries))
    finally:
        scanner.release()
        engine.close()
    if not np.array_equal([each.dense(len(known.pieces)) for each in found], known.scores):
        raise DeviceError(
            f"the {engine.kernel.name} kernel gives wrong scores on {engine.device_name}. "
            "Update the driver."
        )
