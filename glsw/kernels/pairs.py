"""Exact scores and end points for a list of (query, subject) pairs, on OpenGL 4.3."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.host.jobs import WAIT, Job, Step
from glsw.host.sequences import Bytes, Indices, offsets_of
from glsw.kernels.protocol import LETTERS, PADDING, Costs

Pair = tuple[Bytes, Bytes]  # query and subject, as codes

_LANE_ROWS = 8
_BYTES_PER_LETTER = 12  # its code, and its share of the edges
_BYTES_PER_BLOCK = 64
_MOST_BYTES = 1 << 28


class PairKernel:
    def __init__(self, arena: Arena, costs: Costs) -> None:
        self._device = arena.device
        self._lanes, self._block_columns = (8, 1024) if self._device.is_software else (32, 512)
        self._block_rows = self._lanes * _LANE_ROWS
        defines = {"THREADS": self._lanes, "LETTERS": LETTERS, "PADDING": PADDING}
        self._program = ComputeProgram(arena, "pairs.comp", defines)
        self._program.set(gapFirst=costs.gap_first, gapExtend=costs.gap_extend)
        self._table = arena.upload(costs.table)

    def best_cells(self, pairs: Sequence[Pair], workspace: int) -> Job[Indices]:
        """For each pair: its score, and the subject and query positions of its best cell.

        Of equal cells, the one earliest in the subject wins, and then the earliest in the query.
        """
        rows, columns = _shapes(pairs)
        blocks = -(-rows // self._block_rows) * -(-columns // self._block_columns)
        sizes = (rows + self._block_rows + columns) * _BYTES_PER_LETTER + blocks * _BYTES_PER_BLOCK
        cells = np.zeros((len(pairs), 3), np.int64)
        for group in groups_within(sizes, self._room(workspace)):
            with Arena(self._device) as arena:
                cells[group] = yield from self._fill(arena, pairs[group])
        return cells

    def _room(self, workspace: int) -> int:
        return min(workspace // 4, _MOST_BYTES, self._device.max_storage_bytes)

    def _fill(self, arena: Arena, pairs: Sequence[Pair]) -> Job[Indices]:
        rows, columns = _shapes(pairs)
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
        blocks = [
            query_at + top,
            rows[owners] - top,
            query_at + rows[owners] + left,
            widths,
            offsets_of(columns)[owners] + left,
            (offsets_of(down)[owners] + strips) * right_entries,
        ]
        bests = arena.zeros(16 * len(owners))
        bind_storage(
            arena.upload(np.concatenate([sequence for pair in pairs for sequence in pair])),
            self._table,
            arena.upload(np.stack(blocks, axis=1).astype(np.uint32)),
            arena.zeros(8 * int(columns.sum())),
            arena.zeros(8 * int(down.sum()) * right_entries),
            bests,
        )
        steps = offsets_of(widths + self._lanes - 1)
        cells = steps * self._block_rows
        for start, stop in pairwise(offsets_of(np.bincount(strips + stretches)).tolist()):
            run = partial(_run_from, self._program, start)
            yield Step("pairs", run, stop - start, cells[start : stop + 1])
        yield WAIT
        results = read(self._device, bests, np.int32, 4 * len(owners)).reshape(-1, 4)
        self._device.require_finished(int(results[:, 3].sum(dtype=np.int64)), int(steps[-1]))
        found = np.stack([results[:, 0], results[:, 1] + left, results[:, 2] + top], axis=1)
        return first_best(found, owners)


def first_best(cells: Indices, owners: Indices) -> Indices:
    """Each owner's best of some (score, column, row) cells."""
    order = np.lexsort((cells[:, 2], cells[:, 1], -cells[:, 0], owners))
    return cells[order[offsets_of(np.bincount(owners))[:-1]]]


def groups_within(sizes: Indices, room: int) -> Iterator[slice]:
    """Consecutive items whose sizes add up to at most `room`; one that is larger goes alone."""
    totals = offsets_of(sizes)
    start = 0
    while start < len(sizes):
        stop = max(start + 1, int(totals.searchsorted(totals[start] + room, side="right")) - 1)
        yield slice(start, stop)
        start = stop


def _shapes(pairs: Sequence[Pair]) -> tuple[Indices, Indices]:
    lengths = np.array([(len(query), len(subject)) for query, subject in pairs], np.int64)
    return lengths.reshape(-1, 2)[:, 0], lengths.reshape(-1, 2)[:, 1]


def _run_from(program: ComputeProgram, first: int, start: int, stop: int) -> None:
    program.run(first + start, first + stop)
