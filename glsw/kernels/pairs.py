"""Exact scores and end points for a list of (query, subject) pairs, on OpenGL 4.3."""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from glsw.buffers.memory import Arena, Scratch, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.host.scheduling.batches import longest_first
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.host.scoring.profiles import LETTERS, Pairs
from glsw.host.sequences import Indices, offsets_of

if TYPE_CHECKING:
    import moderngl

Buffers: TypeAlias = "list[moderngl.Buffer]"

_LANE_ROWS = 8
_CODES = 256  # bytes that come before the letters
_BYTES_PER_LETTER = 14  # its code or row, and its share of the edges
_BYTES_PER_BLOCK = 64
_MOST_BYTES = 1 << 30
_AMPLE_WORKSPACE = 8 * _MOST_BYTES


class LoadedPairs(NamedTuple):
    """Pairs whose sequences are on the device."""

    pairs: Pairs
    buffers: Buffers

    @classmethod
    def of(cls, arena: Arena, pairs: Pairs) -> "LoadedPairs":
        pairs = pairs.packed()
        letters = arena.buffer(_CODES + len(pairs.letters) + 3)
        letters.write(pairs.costs.codes.tobytes())
        letters.write(np.ascontiguousarray(pairs.letters).data, _CODES)
        rows, table = pairs.rows.astype(np.uint32), pairs.costs.table
        return cls(pairs, [letters, arena.upload(rows), arena.upload(table)])

    def take(self, some: Indices | slice) -> "LoadedPairs":
        return self._replace(pairs=self.pairs[some])


def pitches_of(pairs: Pairs) -> Indices:
    """The words of directions in each line of a pair. They are written four at a time."""
    return (pairs.widths + 3) & -4


class PairMemory:
    """The large buffers, which all jobs of an aligner use in turn."""

    def __init__(self, arena: Arena) -> None:
        self._device = arena.device
        self.bottoms, self.rights, self.directions = (Scratch(arena) for _ in range(3))

    def room(self, workspace: int) -> int:
        return min(workspace // 4, _MOST_BYTES, self._device.max_storage_bytes)

    def trim(self, workspace: int = 0) -> None:
        """They are slow to allocate, so they stay if that workspace will not miss them."""
        if workspace < _AMPLE_WORKSPACE:
            for scratch in (self.bottoms, self.rights, self.directions):
                scratch.trim()


class PairKernel:
    def __init__(self, arena: Arena, memory: PairMemory, directions: bool) -> None:
        self._directions, self._memory = directions, memory
        self._device = arena.device
        self._lanes, self._block_columns = (8, 1024) if self._device.is_software else (32, 512)
        self._block_rows = self._lanes * _LANE_ROWS
        self.block = self._block_rows, self._block_columns
        defines = {"THREADS": self._lanes, "LETTERS": LETTERS, "DIRECTIONS": directions}
        self._program = ComputeProgram(arena, "pairs.comp", defines)

    def sizes(self, pairs: Pairs) -> Indices:
        """The bytes that each pair takes on the device."""
        rows, columns = pairs.heights, pairs.widths
        blocks = -(-rows // self._block_rows) * -(-columns // self._block_columns)
        sizes = (rows + self._block_rows + columns) * _BYTES_PER_LETTER + blocks * _BYTES_PER_BLOCK
        return sizes + 4 * self.direction_words(pairs) if self._directions else sizes

    @staticmethod
    def direction_words(pairs: Pairs) -> Indices:
        return -(-pairs.heights // _LANE_ROWS) * pitches_of(pairs)

    def fill(
        self, loaded: "LoadedPairs", directions: "moderngl.Buffer | None" = None
    ) -> Job[Indices]:
        """For each pair: its score, and the subject and query positions of its best cell.

        Of equal cells, the one earliest in the subject wins, and then the earliest in the query.
        The pairs' directions lie end to end.
        """
        with Arena(self._device) as arena:
            return (yield from self._fill(arena, *loaded, [directions] if directions else []))

    def _fill(self, arena: Arena, pairs: Pairs, inputs: Buffers, outputs: Buffers) -> Job[Indices]:
        costs, rows, columns, pitches = pairs.costs, pairs.heights, pairs.widths, pitches_of(pairs)
        down, across = -(-rows // self._block_rows), -(-columns // self._block_columns)
        first_blocks = offsets_of(down * across)
        owners = np.repeat(np.arange(len(pairs)), down * across)
        strips, stretches = np.divmod(np.arange(len(owners)) - first_blocks[owners], across[owners])
        top, left = strips * self._block_rows, stretches * self._block_columns
        widths = np.minimum(columns[owners] - left, self._block_columns)
        right_entries = self._lanes * (_LANE_ROWS + 1)
        directions_at = offsets_of(self.direction_words(pairs))[owners]
        fields = [
            pairs.tops[owners] + top,
            rows[owners] - top,
            _CODES + pairs.lefts[owners] + left,
            widths,
            offsets_of(columns)[owners] + left,
            (offsets_of(down)[owners] + strips) * right_entries,
            directions_at + top // _LANE_ROWS * pitches[owners] + left,
            pitches[owners],
            np.arange(len(owners)),
        ]
        order = longest_first(strips + stretches)[::-1]
        bests = arena.zeros(16 * len(owners))
        bottom_bytes, right_bytes = 8 * int(columns.sum()), 8 * int(down.sum()) * right_entries
        bind_storage(
            *inputs,
            arena.upload(
                np.stack(fields, axis=1, dtype=np.uint32, casting="unsafe").take(order, 0)
            ),
            self._memory.bottoms.buffer(bottom_bytes, zeroed=bottom_bytes),
            self._memory.rights.buffer(right_bytes, zeroed=right_bytes),
            bests,
            *outputs,
        )
        self._program.set(
            gapFirst=costs.gap_first, gapExtend=costs.gap_extend, paddingRow=costs.padding_row
        )
        steps = offsets_of(widths[order] + self._lanes - 1)
        cells = steps * self._block_rows
        kind = "directions" if outputs else "ends"
        for start, stop in pairwise(offsets_of(np.bincount(strips + stretches)).tolist()):
            run = partial(_run_from, self._program, start)
            yield Step(kind, run, stop - start, cells[start : stop + 1])
        yield WAIT
        results = read(self._device, bests, np.int32, 4 * len(owners)).reshape(-1, 4)
        self._device.require_finished(int(results[:, 3].sum(dtype=np.int64)), int(steps[-1]))
        scores, best_columns, best_rows, _ = results.T.astype(np.int64)
        return first_best(scores, best_columns + left, best_rows + top, first_blocks)


def first_best(scores: Indices, columns: Indices, rows: Indices, offsets: Indices) -> Indices:
    """The best (score, column, row) of each run of cells."""
    best = np.maximum.reduceat(scores, offsets[:-1])
    places = np.where(scores == best.repeat(np.diff(offsets)), columns << 32 | rows, 2**63 - 1)
    first = np.minimum.reduceat(places, offsets[:-1])
    return np.stack([best, first >> 32, first & 0xFFFFFFFF], axis=1)


def _run_from(program: ComputeProgram, first: int, start: int, stop: int) -> None:
    program.run(first + start, first + stop)
