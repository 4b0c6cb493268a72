"""Exact scores and end points for a list of (query, subject) pairs, on OpenGL 4.3."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.host.scheduling.batches import groups_within
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.host.sequences import Bytes, Indices, offsets_of
from glsw.kernels.protocol import LETTERS, PADDING, Costs

if TYPE_CHECKING:
    import moderngl

Pair = tuple[Bytes, Bytes]  # query and subject, as codes

_LANE_ROWS = 8
_BYTES_PER_LETTER = 12  # its code, and its share of the edges
_BYTES_PER_BLOCK = 64
_MOST_BYTES = 1 << 29


class PairKernel:
    def __init__(self, arena: Arena, costs: Costs, directions: bool) -> None:
        self._directions = directions
        self._device = arena.device
        self._lanes, self._block_columns = (8, 1024) if self._device.is_software else (32, 512)
        self._block_rows = self._lanes * _LANE_ROWS
        defines = {"THREADS": self._lanes, "LETTERS": LETTERS, "PADDING": PADDING}
        self._program = ComputeProgram(arena, "pairs.comp", defines | {"DIRECTIONS": directions})
        self._program.set(gapFirst=costs.gap_first, gapExtend=costs.gap_extend)
        self._table = arena.upload(costs.table)

    def best_cells(self, pairs: Sequence[Pair], workspace: int) -> Job[Indices]:
        """For each pair: its score, and the subject and query positions of its best cell.

        Of equal cells, the one earliest in the subject wins, and then the earliest in the query.
        """
        cells = np.zeros((len(pairs), 3), np.int64)
        for group in groups_within(self.sizes(pairs), self.room(workspace)):
            cells[group] = yield from self.fill(pairs[group])
        return cells

    def room(self, workspace: int) -> int:
        return min(workspace // 4, _MOST_BYTES, self._device.max_storage_bytes)

    def sizes(self, pairs: Sequence[Pair]) -> Indices:
        """The bytes that each pair takes on the device."""
        rows, columns = shapes_of(pairs)
        blocks = -(-rows // self._block_rows) * -(-columns // self._block_columns)
        sizes = (rows + self._block_rows + columns) * _BYTES_PER_LETTER + blocks * _BYTES_PER_BLOCK
        return sizes + 4 * self.direction_words(rows, columns) if self._directions else sizes

    @staticmethod
    def direction_words(rows: Indices, columns: Indices) -> Indices:
        return -(-rows // _LANE_ROWS) * columns

    def fill(
        self, pairs: Sequence[Pair], directions: "moderngl.Buffer | None" = None
    ) -> Job[Indices]:
        """`best_cells` for pairs that fit at once. Their directions lie end to end."""
        with Arena(self._device) as arena:
            return (yield from self._fill(arena, pairs, [directions] if directions else []))

    def _fill(
        self, arena: Arena, pairs: Sequence[Pair], outputs: "list[moderngl.Buffer]"
    ) -> Job[Indices]:
        rows, columns = shapes_of(pairs)
        down, across = -(-rows // self._block_rows), -(-columns // self._block_columns)
        owners = np.repeat(np.arange(len(pairs)), down * across)
        numbers = np.arange(len(owners)) - offsets_of(down * across)[owners]
        strips, stretches = np.divmod(numbers, across[owners])
        order = np.argsort(strips + stretches, kind="stable")
        owners, strips, stretches = owners[order], strips[order], stretches[order]
        top, left = strips * self._block_rows, stretches * self._block_columns
        widths = np.minimum(columns[owners] - left, self._block_columns)
        query_at = offsets_of(rows + columns)[owners]
        right_entries = self._lanes * (_LANE_ROWS + 1)
        directions_at = offsets_of(self.direction_words(rows, columns))[owners]
        blocks = [
            query_at + top,
            rows[owners] - top,
            query_at + rows[owners] + left,
            widths,
            offsets_of(columns)[owners] + left,
            (offsets_of(down)[owners] + strips) * right_entries,
            directions_at + top // _LANE_ROWS * columns[owners] + left,
            columns[owners],
        ]
        bests = arena.zeros(16 * len(owners))
        bind_storage(
            arena.upload(np.concatenate([sequence for pair in pairs for sequence in pair])),
            self._table,
            arena.upload(np.stack(blocks, axis=1).astype(np.uint32)),
            arena.zeros(8 * int(columns.sum())),
            arena.zeros(8 * int(down.sum()) * right_entries),
            bests,
            *outputs,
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


def shapes_of(pairs: Sequence[Pair]) -> tuple[Indices, Indices]:
    lengths = np.array([(len(query), len(subject)) for query, subject in pairs], np.int64)
    return lengths.reshape(-1, 2)[:, 0], lengths.reshape(-1, 2)[:, 1]


def _run_from(program: ComputeProgram, first: int, start: int, stop: int) -> None:
    program.run(first + start, first + stop)
