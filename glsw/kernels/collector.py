"""Brings back from a device's table of scores only those that can become hits."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.errors import ShaderError
from glsw.host.scheduling.scheduler import WAIT, Job, Step, unmetered
from glsw.host.scoring.scores import Scores, Thresholds
from glsw.host.sequences import Indices
from glsw.kernels.protocol import SCAN
from glsw.kernels.selftest import self_test, warn_of_fallback

if TYPE_CHECKING:
    import moderngl

_THREADS = 256
_CAPACITY = 1 << 14  # a query with more candidates is read back whole
_SMALL_TABLE = 1 << 16  # scores per query; fewer are read sooner than this shader compiles


class Collector:
    def __init__(self, arena: Arena) -> None:
        self._arena, self._device = arena, arena.device

    def collect(self, scores: "moderngl.Buffer", width: int, thresholds: Thresholds) -> Job[Scores]:
        """`scores` has one row of `width`, a multiple of four, for each profile."""
        count = len(thresholds.floors)
        is_choosy = thresholds.best or thresholds.floors.max() > 1
        if width >= _SMALL_TABLE and is_choosy and self._program:
            return (yield from self._collect(self._program, scores, width, thresholds))
        yield WAIT
        table = read(self._device, scores, np.uint32, count * width).reshape(count, width)
        return Scores.among(table, thresholds)

    @cached_property
    def _program(self) -> ComputeProgram | None:
        table = (np.arange(3 * 2048, dtype=np.uint32) ** 2 % 1009).reshape(3, -1)
        cases = [Thresholds(np.array([1, 990, 1008]), best) for best in (0, 9)]

        def run(program: ComputeProgram) -> list[Indices]:
            with Arena(self._device) as arena:
                jobs = [self._collect(program, arena.upload(table), 2048, each) for each in cases]
                found = [unmetered(job).dense(*table.shape) for job in jobs]
            return [
                Scores.among(*each).dense(*table.shape) for each in zip(found, cases, strict=True)
            ]

        try:
            program = ComputeProgram(self._arena, "collect.comp", {"THREADS": _THREADS})
            expected = [Scores.among(table, each).dense(*table.shape) for each in cases]
            self_test("collect.comp", self._device.name, lambda: run(program), expected)
        except ShaderError as error:
            warn_of_fallback(error)
            return None
        return program

    def _collect(
        self, program: ComputeProgram, scores: "moderngl.Buffer", width: int, thresholds: Thresholds
    ) -> Job[Scores]:
        device, count = self._device, len(thresholds.floors)
        capacity = min(_CAPACITY, width)
        with Arena(device) as arena:
            floors = arena.upload(thresholds.floors.clip(max=1 << 30).astype(np.uint32))
            found, counts = arena.buffer(count * capacity * 8), arena.zeros(count * 8)
            bind_storage(scores, floors, found, counts)
            program.set(queryCount=count, vectorsPerQuery=width // 4, capacity=capacity)
            program.set(best=min(thresholds.best, width))
            yield Step(SCAN, program.run, count, width)
            yield WAIT
            sizes, vectors = read(device, counts, np.uint32, 2 * count).reshape(-1, 2).T
            device.require_finished(int(vectors.sum()), count * width // 4)
            most = int(sizes[sizes <= capacity].max(initial=0))
            entries = read(device, found, np.uint32, most * count * 2).reshape(most, count, 2)
        places, rows = np.nonzero(np.arange(most)[:, None] < np.where(sizes > most, 0, sizes))
        parts = [Scores(rows, *entries[places, rows].T.astype(np.int64))]
        for row in np.flatnonzero(sizes > most).tolist():
            whole = read(device, scores, np.uint32, width, row * width * 4)
            parts.append(Scores.among(whole[None], thresholds.part(row, row + 1)).shifted(row))
        return Scores.joined(parts)
