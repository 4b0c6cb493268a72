"""Brings back from a device's table of scores only those that can become hits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.host.scores import Found, Wanted
from glsw.kernels.protocol import SCAN

if TYPE_CHECKING:
    import moderngl

_THREADS = 256
_CAPACITY = 1 << 14  # a query with more candidates is read back whole
_SMALL_TABLE = 1 << 16  # scores per query; fewer are read sooner than this shader compiles


class Collector:
    def __init__(self, arena: Arena) -> None:
        self._arena = arena
        self._program: ComputeProgram | None = None

    def collect(
        self, scores: "moderngl.Buffer", width: int, wanted: Sequence[Wanted]
    ) -> Job[list[Found]]:
        """`scores` has one row of `width`, a multiple of four, for each entry of `wanted`."""
        device = self._arena.device

        def whole_row(row: int) -> Found:
            values = read(device, scores, np.uint32, width, row * width * 4)
            return Found.among(values, wanted[row])

        if width < _SMALL_TABLE or all(want == Wanted() for want in wanted):
            yield WAIT
            return [whole_row(row) for row in range(len(wanted))]

        if self._program is None:
            self._program = ComputeProgram(self._arena, "collect.comp", {"THREADS": _THREADS})
        with Arena(device) as arena:
            limits = arena.upload(np.array(wanted).clip(max=width + (1 << 30)).astype(np.uint32))
            found = arena.buffer(len(wanted) * _CAPACITY * 8)
            counts = arena.zeros(len(wanted) * 8)
            bind_storage(scores, limits, found, counts)
            self._program.set(
                queryCount=len(wanted), vectorsPerQuery=width // 4, capacity=_CAPACITY
            )
            yield Step(SCAN, self._program.run, len(wanted), width)
            yield WAIT
            tally = read(device, counts, np.uint32, 2 * len(wanted)).reshape(-1, 2)
            device.require_finished(int(tally[:, 1].sum()), len(wanted) * width // 4)
            sizes = tally[:, 0].tolist()
            most = max((size for size in sizes if size <= _CAPACITY), default=0)
            entries = read(device, found, np.uint32, most * len(wanted) * 2)
        entries = entries.reshape(most, len(wanted), 2)
        return [
            Found(*entries[:size, row].T.astype(np.int64)) if size <= most else whole_row(row)
            for row, size in enumerate(sizes)
        ]
