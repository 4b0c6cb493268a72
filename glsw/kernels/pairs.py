"""Exact scores and end points for a list of (query, subject) pairs, on OpenGL 4.3."""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.host.scoring.profiles import LETTERS, Pairs
from glsw.host.sequences import Indices, offsets_of

if TYPE_CHECKING:
    import moderngl

_LANE_ROWS = 8
_BYTES_PER_LETTER = 14  # its code or row, and its share of the edges
_BYTES_PER_BLOCK = 64
_MOST_BYTES = 1 << 29


class PairKernel:
    def __init__(self, arena: Arena, directions: bool) -> None:
        self._directions = directions
        self._device = arena.device
        self._lanes, self._block_columns = (8, 1024) if self._device.is_software else (32, 512)
        self._block_rows = self._lanes * _LANE_ROWS
        self.block = self._block_rows, self._block_columns
        defines = {"THREADS": self._lanes, "LETTERS": LETTERS, "DIRECTIONS": directions}
        self._program = ComputeProgram(arena, "pairs.comp", defines)

    def room(self, workspace: int) -> int:
        return min(workspace // 4, _MOST_BYTES, self._device.max_storage_bytes)

    def sizes(self, pairs: Pairs) -> Indices:
        """The bytes that each pair takes on the device."""
        rows, columns = pairs.heights, pairs.widths
        blocks = -(-rows // self._block_rows) * -(-columns // self._block_columns)
        sizes = (rows + self._block_rows + columns) * _BYTES_PER_LETTER + blocks * _BYTES_PER_BLOCK
        return sizes + 4 * self.direction_words(pairs) if self._directions else sizes

    @staticmethod
    def direction_words(pairs: Pairs) -> Indices:
        return -(-pairs.heights // _LANE_ROWS) * pairs.widths

    def fill(self, pairs: Pairs, directions: "moderngl.Buffer | None" = None) -> Job[Indices]:
        """For each pair: its score, and the subject and query positions of its best cell.

        Of equal cells, the one earliest in the subject wins, and then the earliest in the query.
        The pairs' directions lie end to end.
        """
        with Arena(self._device) as arena:
            outputs = [directions] if directions else []
            return (yield from self._fill(arena, pairs.packed(), outputs))

    def _fill(self, arena: Arena, pairs: Pairs, outputs: "list[moderngl.Buffer]") -> Job[Indices]:
        costs, rows, columns = pairs.costs, pairs.heights, pairs.widths
        down, across = -(-rows // self._block_rows), -(-columns // self._block_columns)
        owners = np.repeat(np.arange(len(pairs)), down * across)
        numbers = np.arange(len(owners)) - offsets_of(down * across)[owners]
        strips, stretches = np.divmod(numbers, across[owners])
        order = np.argsort(strips + stretches, kind="stable")
        owners, strips, stretches = owners[order], strips[order], stretches[order]
        top, left = strips * self._block_rows, stretches * self._block_columns
        widths = np.minimum(columns[owners] - left, self._block_columns)
        right_entries = self._lanes * (_LANE_ROWS + 1)
        directions_at = offsets_of(self.direction_words(pairs))[owners]
        blocks = [
            pairs.tops[owners] + top,
            rows[owners] - top,
            pairs.lefts[owners] + left,
            widths,
            offsets_of(columns)[owners] + left,
            (offsets_of(down)[owners] + strips) * right_entries,
            directions_at + top // _LANE_ROWS * columns[owners] + left,
            columns[owners],
        ]
        bests = arena.zeros(16 * len(owners))
        bind_storage(
            arena.upload(costs.codes.take(pairs.letters)),
            arena.upload(pairs.rows.astype(np.uint32)),
            arena.upload(costs.table),
            arena.upload(np.stack(blocks, axis=1).astype(np.uint32)),
            arena.zeros(8 * int(columns.sum())),
            arena.zeros(8 * int(down.sum()) * right_entries),
            bests,
            *outputs,
        )
        self._program.set(
            gapFirst=costs.gap_first, gapExtend=costs.gap_extend, paddingRow=costs.padding_row
        )
        steps = offsets_of(widths + self._lanes - 1)
        cells = steps * self._block_rows
        kind = "directions" if outputs else "ends"
        for start, stop in pairwise(offsets_of(np.bincount(strips + stretches)).tolist()):
            run = partial(_run_from, self._program, start)
            yield Step(kind, run, stop - start, cells[start : stop + 1])
        yield WAIT
        results = read(self._device, bests, np.int32, 4 * len(owners)).reshape(-1, 4)
        self._device.require_finished(int(results[:, 3].sum(dtype=np.int64)), int(steps[-1]))
        found = np.stack([results[:, 0], results[:, 1] + left, results[:, 2] + top], axis=1)
        return first_best(found, owners)


def first_best(cells: Indices, owners: Indices) -> Indices:
    """Each owner's best of some (score, column, row) cells."""
    order = np.lexsort((cells[:, 2], cells[:, 1], -cells[:, 0], owners))
    return cells[order[offsets_of(np.bincount(owners))[:-1]]]


def _run_from(program: ComputeProgram, first: int, start: int, stop: int) -> None:
    program.run(first + start, first + stop)
