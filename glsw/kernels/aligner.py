"""Alignments on the device: note each cell's direction, and walk back from the best cell."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.host.alignment.gotoh import best_alignment
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, Parts, Path, Paths, ScatteredPaths
from glsw.host.scheduling.batches import groups_within, longest_first
from glsw.host.scheduling.parts import windows
from glsw.host.scheduling.scheduler import WAIT, Job, Step, unmetered
from glsw.host.scoring.profiles import Costs, Pairs
from glsw.host.sequences import Flags, Indices, offsets_of
from glsw.kernels.known_answers import WORKSPACE, known_pairs
from glsw.kernels.pairs import LoadedPairs, PairKernel, PairMemory, first_best, pitches_of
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
            lambda: unmetered(self._last_cells(known, WORKSPACE)),
            [(score, *_last_cell(path)) for score, path in answers],
        )

    def scores(self, pairs: Pairs, workspace: int) -> Job[Indices]:
        return (yield from self._last_cells(pairs, workspace))[:, 0]

    def paths(self, pairs: Pairs, workspace: int) -> Job[Parts]:
        """A pair whose directions would not fit is left to the CPU, which needs less memory."""
        tracer, room = self.tracer, self.memory.room(workspace)
        is_large = tracer.filler.sizes(pairs) > min(room, _LARGE)
        regions = yield from self._narrowed(pairs, is_large, workspace)
        sizes, parts = tracer.filler.sizes(regions), []
        fitting = np.flatnonzero(sizes <= room)
        for some in _loadable(regions[fitting], room):
            # A group takes as long as its largest pair, so like goes with like.
            members = fitting[some][
                longest_first((regions.heights + regions.widths)[fitting[some]])
            ]
            with Arena(self._device) as arena:
                loaded = LoadedPairs.of(arena, regions[members])
                for group in groups_within(sizes[members], room):
                    places, paths = members[group], (yield from tracer.paths(loaded.take(group)))
                    paths.query_starts[:] += regions.tops[places] - pairs.tops[places]
                    paths.subject_starts[:] += regions.lefts[places] - pairs.lefts[places]
                    parts.append((places, paths))
        return parts

    @cached_property
    def tracer(self) -> "_Tracer":
        known = self._known

        def run() -> Indices:
            with Arena(self._device) as arena:
                paths = unmetered(tracer.paths(LoadedPairs.of(arena, known)))
            return Paths.placed(len(known), [(np.arange(len(known)), paths)]).flattened()

        with self._device.setting_up():
            tracer = _Tracer(self._arena, self.memory)
            if len(known):
                what = "pairs.comp or walk.comp"
                self_test(what, self._device.name, run, self._known_paths.flattened())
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
        cells, room = [], self.memory.room(workspace)
        for some in _loadable(pieces, room):
            with Arena(self._device) as arena:
                loaded = LoadedPairs.of(arena, pieces[some])
                for group in groups_within(self._ends.sizes(loaded.pairs), room):
                    cells += [(yield from self._ends.fill(loaded.take(group)))]
        scores, columns, rows = np.concatenate(cells).T
        return first_best(scores, columns + lefts, rows, offsets_of(np.bincount(owners)))


class _Tracer:
    def __init__(self, arena: Arena, memory: PairMemory) -> None:
        self._device, self._memory = arena.device, memory
        self.filler = PairKernel(arena, memory, directions=True)
        defines = {"THREADS": _WALK_THREADS, "STEPS": _WALK_STEPS}
        self._walker = ComputeProgram(arena, "walk.comp", defines)

    def paths(self, loaded: LoadedPairs) -> Job[ScatteredPaths]:
        device, walker, regions = self._device, self._walker, loaded.pairs
        directions_at = offsets_of(self.filler.direction_words(regions))
        directions = self._memory.directions.buffer(4 * int(directions_at[-1]))
        scores, columns, rows = (yield from self.filler.fill(loaded, directions)).T
        longest = np.add(*_extents(regions.costs, rows + 1, columns + 1, scores))
        ends = np.cumsum((longest + 3) & -4)
        walks = np.zeros((len(regions), _WALK_FIELDS), np.int32)
        walks[:, :5] = np.transpose([directions_at[:-1], pitches_of(regions), ends, rows, columns])
        with Arena(device) as arena:
            states, moves = arena.upload(walks), arena.zeros(ends[-1])
            bind_storage(directions, states, moves)
            walker.set(walkCount=len(regions))
            groups = -(-len(regions) // _WALK_THREADS)
            for _ in range(int(longest.max()) // _WALK_STEPS + 1):
                yield Step("walk", walker.run, groups, _WALK_THREADS * _WALK_STEPS)
            yield WAIT
            walks = read(device, states, np.int32, walks.size).reshape(walks.shape)
            device.require_finished(int(walks[:, -1].sum()), len(regions))
            every = read(device, moves, np.uint8, ends[-1])
        _, _, _, row, column, _, counts, _ = walks.T.astype(np.int64)
        return ScatteredPaths(row + 1, column + 1, every, ends - counts, counts)


def _loadable(pairs: Pairs, room: int) -> Iterator[slice]:
    return groups_within(4 * pairs.heights + pairs.widths, room // 4)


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
