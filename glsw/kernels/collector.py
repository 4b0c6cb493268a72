"""Brings back from a device's table of scores only those that can become hits."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from glsw.buffers.memory import Arena, Scratch, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.errors import ShaderError
from glsw.host.scheduling.scheduler import WAIT, Job, Step, unmetered
from glsw.host.scoring.scores import Scores, Surcharges, Thresholds
from glsw.host.sequences import Indices
from glsw.kernels.protocol import HostTable, Values
from glsw.kernels.selftest import self_test, warn_of_fallback

if TYPE_CHECKING:
    import moderngl

_THREADS = 256
_STRETCH = 1 << 16  # scores for one work group
_CAPACITY = 1 / 8  # a table with more candidates than this share is read back whole
_SMALL_TABLE = 1 << 17  # fewer scores are read sooner than this shader compiles


class Collector:
    def __init__(self, arena: Arena) -> None:
        self._arena, self.device = arena, arena.device
        self.found = Scratch(arena)

    @cached_property
    def program(self) -> ComputeProgram | None:
        try:
            return self.tested_program()
        except ShaderError as error:
            warn_of_fallback(error)
            return None

    def tested_program(self) -> ComputeProgram:
        values = (np.arange(3 * 2048, dtype=np.uint32) ** 2 % 1009).reshape(3, -1)
        order, lengths = np.arange(2048), np.arange(2048, 0, -1)
        floors, sure = np.array([1, 990, 1008]), np.array([1, 1009, 1008])
        amounts = np.array([[0, 3, 9], [0, 12, 15], [0, 0, 0]], np.uint8)
        more = Surcharges(np.array([1, 701, 1502]), amounts)
        cases = [Thresholds(floors.clip(min=990), surcharges=more), Thresholds(floors, 9, sure)]

        def matter(table: Values, thresholds: Thresholds) -> Indices:
            kept = Scores.among(table, thresholds).dense(*values.shape)
            return kept * (kept >= thresholds.floors_of(np.arange(3)[:, None], lengths))

        def run(program: ComputeProgram) -> list[Indices]:
            with Arena(self.device) as arena:
                table = DeviceTable(self, arena.upload(values), values.shape, order, lengths[3::4])
                found = [unmetered(table.collected(program, each, 2)) for each in cases]
            tables = [(each or Scores.joined([])).dense(*values.shape) for each in found]
            return list(map(matter, tables, cases))

        with self.device.setting_up():
            program = ComputeProgram(self._arena, "collect.comp", {"THREADS": _THREADS})
            expected = [matter(values, each) for each in cases]
            self_test("collect.comp", self.device.name, lambda: run(program), expected)
        return program


@dataclass(frozen=True, eq=False)
class DeviceTable:
    collector: Collector
    buffer: "moderngl.Buffer"
    shape: tuple[int, ...]  # profiles, and slots; those are a multiple of four
    order: Indices  # the piece in each slot
    shortest: Indices  # of each four slots' pieces

    def above(self, thresholds: Thresholds) -> Job[Scores]:
        count, width = self.shape
        if count * width >= _SMALL_TABLE and thresholds.is_choosy and self.collector.program:
            stretches = -(-width // _STRETCH)
            if found := (yield from self.collected(self.collector.program, thresholds, stretches)):
                return found
        return (yield from (yield from self._read()).above(thresholds))

    def whole(self) -> Job[Values]:
        return (yield from (yield from self._read()).whole())

    def collected(
        self, program: ComputeProgram, thresholds: Thresholds, stretches: int
    ) -> Job[Scores | None]:
        """None if there are too many."""
        device, (count, width) = self.collector.device, self.shape
        capacity = int(count * width * _CAPACITY)
        found = self.collector.found.buffer(8 + 8 * capacity, zeroed=8)
        sure = thresholds.floors if thresholds.sure is None else thresholds.sure
        floors = np.stack([thresholds.floors, sure], axis=1).clip(max=1 << 30).astype(np.uint32)
        more = thresholds.surcharges or Surcharges(
            self.shortest[:1], np.zeros((count, 1), np.uint8)
        )
        bands = more.falling_bands(self.shortest)
        with Arena(device) as arena:
            bind_storage(
                self.buffer, found, arena.upload(floors), *map(arena.upload, (bands, more.amounts))
            )
            program.set(vectorsPerQuery=width // 4, stretches=stretches, capacity=capacity)
            program.set(bandCount=len(more.lengths))
            program.set(best=min(thresholds.best, width))
            yield Step("collect", program.run, count * stretches, max(width // stretches, 1))
            yield WAIT
            size, vectors = read(device, found, np.uint32, 2).tolist()
        device.require_finished(vectors, count * width // 4)
        if size > capacity:
            return None
        places, values = read(device, found, np.uint32, 2 * size, 8).reshape(-1, 2).T
        profiles, slots = np.divmod(places.astype(np.int64), width)
        return Scores(profiles, self.order[slots], values.astype(np.int64))

    def _read(self) -> Job[HostTable]:
        yield WAIT
        values = read(self.collector.device, self.buffer, np.uint32, self.shape[0] * self.shape[1])
        return HostTable(values.reshape(self.shape), self.order)
