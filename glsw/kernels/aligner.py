"""Alignments on the device: note each cell's direction, and walk back from the best cell."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.host.alignment.gotoh import best_alignment
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, Path, Paths
from glsw.host.scheduling.batches import groups_within, longest_first
from glsw.host.scheduling.parts import windows
from glsw.host.scheduling.scheduler import WAIT, Job, Step, unmetered
from glsw.host.scoring.profiles import Costs, Pairs
from glsw.host.sequences import Flags, Indices, gathered, offsets_of
from glsw.kernels.known_answers import known_pairs
from glsw.kernels.pairs import PairKernel, PairMemory, first_best
from glsw.kernels.selftest import self_test

_LARGE = 1 << 22  # bytes; such a pair is worth a quicker pass first, to find its end
_WALK_THREADS = 32
_WALK_STEPS = 1024
_WALK_FIELDS = 8


class Aligner:
    """Each shader is compiled, and passes its self-test, when it is first needed."""

    def __init__(self, arena: Arena, costs: Costs) -> None:
        self._arena, self._device = arena, arena.device
        self.memory = PairMemory(arena)
        self._ends = PairKernel(arena, self.memory, directions=False)
        known = known_pairs(costs, *self._ends.block)
        answers = [best_alignment(costs, *known.sides(n)) for n in range(len(known))]
        self._known = known[np.flatnonzero([score for score, _ in answers])]
        self._known_paths = Paths.of([path for score, path in answers if score])
        self_test(
            "pairs.comp",
            self._device.name,
            lambda: unmetered(self._ends.fill(known)),
            [(score, *_last_cell(path)) for score, path in answers],
        )

    def scores(self, pairs: Pairs, workspace: int) -> Job[Indices]:
        return (yield from self._last_cells(pairs, workspace))[:, 0]

    def paths(self, pairs: Pairs, workspace: int) -> Job[Paths]:
        """A pair whose directions would not fit is left to the CPU, which needs less memory."""
        tracer, room = self._tracer, self.memory.room(workspace)
        regions = yield from self._narrowed(
            pairs, tracer.filler.sizes(pairs) > min(room, _LARGE), workspace
        )
        sizes = tracer.filler.sizes(regions)
        fitting = np.flatnonzero(sizes <= room)
        if sizes[fitting].sum() > room:  # a group takes as long as its largest pair
            fitting = fitting[longest_first((regions.heights + regions.widths)[fitting])]
        parts = []
        for group in groups_within(sizes[fitting], room):
            members = fitting[group]
            paths = yield from tracer.paths(regions[members])
            paths.query_starts[:] += (regions.tops - pairs.tops)[members]
            paths.subject_starts[:] += (regions.lefts - pairs.lefts)[members]
            parts.append((members, paths))
        return Paths.placed(len(pairs), parts)

    @cached_property
    def _tracer(self) -> "_Tracer":
        known = self._known

        def run() -> Indices:
            return _flattened(unmetered(tracer.paths(known)))

        with self._device.setting_up():
            tracer = _Tracer(self._arena, self.memory)
            if len(known):
                what = "pairs.comp or walk.comp"
                self_test(what, self._device.name, run, _flattened(self._known_paths))
        return tracer

    def _narrowed(self, pairs: Pairs, is_large: Flags, workspace: int) -> Job[Pairs]:
        """Large pairs end at their best cell, and start where an alignment with that score can."""
        if not is_large.any():
            return pairs
        large = pairs[np.flatnonzero(is_large)]
        scores, columns, rows = (yield from self._last_cells(large, workspace)).T
        tall, wide = _extents(pairs.costs, rows + 1, columns + 1, scores)
        sides = np.stack([pairs.tops, pairs.heights, pairs.lefts, pairs.widths])
        sides[:, is_large] = (
            large.tops + rows + 1 - tall,
            tall,
            large.lefts + columns + 1 - wide,
            wide,
        )
        return Pairs(pairs.costs, pairs.rows, pairs.letters, *sides)

    def _last_cells(self, pairs: Pairs, workspace: int) -> Job[Indices]:
        """A genome goes in windows, which run side by side."""
        _, reach = _extents(pairs.costs, pairs.heights, pairs.widths, np.ones_like(pairs.widths))
        (owners, lefts, _), widths = windows(pairs.widths, reach)
        pieces = replace(pairs[owners], lefts=pairs.lefts[owners] + lefts, widths=widths)
        cells = np.zeros((len(pieces), 3), np.int64)
        for group in groups_within(self._ends.sizes(pieces), self.memory.room(workspace)):
            cells[group] = yield from self._ends.fill(pieces[group])
        scores, columns, rows = cells.T
        return first_best(scores, columns + lefts, rows, offsets_of(np.bincount(owners)))


class _Tracer:
    def __init__(self, arena: Arena, memory: PairMemory) -> None:
        self._device, self._memory = arena.device, memory
        self.filler = PairKernel(arena, memory, directions=True)
        defines = {"THREADS": _WALK_THREADS, "STEPS": _WALK_STEPS}
        self._walker = ComputeProgram(arena, "walk.comp", defines)

    def paths(self, regions: Pairs) -> Job[Paths]:
        device, walker = self._device, self._walker
        directions_at = offsets_of(self.filler.direction_words(regions))
        directions = self._memory.directions.buffer(4 * int(directions_at[-1]))
        scores, columns, rows = (yield from self.filler.fill(regions, directions)).T
        longest = np.add(*_extents(regions.costs, rows + 1, columns + 1, scores))
        moves_at = offsets_of(longest // 4 + 1)
        walks = np.zeros((len(regions), _WALK_FIELDS), np.int32)
        walks[:, :5] = np.transpose(
            [directions_at[:-1], regions.widths, moves_at[:-1], rows, columns]
        )
        with Arena(device) as arena:
            states, moves = arena.upload(walks), arena.zeros(4 * int(moves_at[-1]))
            bind_storage(directions, states, moves)
            walker.set(walkCount=len(regions))
            groups = -(-len(regions) // _WALK_THREADS)
            for _ in range(int(longest.max()) // _WALK_STEPS + 1):
                yield Step("walk", walker.run, groups, _WALK_THREADS * _WALK_STEPS)
            yield WAIT
            walks = read(device, states, np.int32, walks.size).reshape(walks.shape)
            device.require_finished(int(walks[:, -1].sum()), len(regions))
            backwards = read(device, moves, np.uint8, 4 * int(moves_at[-1]))
        _, _, _, row, column, _, counts, _ = walks.T.astype(np.int64)
        forwards = gathered(
            backwards[::-1].copy(), len(backwards) - 4 * moves_at[:-1] - counts, counts
        )
        return Paths(row + 1, column + 1, forwards, offsets_of(counts))


def _extents(
    costs: Costs, heights: Indices, widths: Indices, scores: Indices
) -> tuple[Indices, Indices]:
    """The most rows and columns that an alignment with that score can span."""
    spare = np.minimum(heights, widths) * max(0, int(costs.table.max())) - scores
    tall, wide = costs.reach(widths, spare), costs.reach(heights, spare)
    return np.minimum(heights, tall), np.minimum(widths, wide)


def _last_cell(path: Path) -> tuple[int, int]:
    column = path.subject_start + np.count_nonzero(path.moves != GAP_IN_SUBJECT)
    row = path.query_start + np.count_nonzero(path.moves != GAP_IN_QUERY)
    return max(int(column) - 1, 0), max(int(row) - 1, 0)


def _flattened(paths: Paths) -> Indices:
    return np.concatenate([paths.query_starts, paths.subject_starts, paths.offsets, paths.moves])
