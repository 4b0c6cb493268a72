"""Alignments on the device: find each pair's end, note directions up to it, and walk back."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.host.alignment.gotoh import best_alignment
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, Path, Paths
from glsw.host.scheduling.batches import groups_within
from glsw.host.scheduling.parts import windows
from glsw.host.scheduling.scheduler import WAIT, Job, Step, unmetered
from glsw.host.scoring.profiles import Costs, Pairs
from glsw.host.sequences import Indices, gathered, offsets_of
from glsw.kernels.known_answers import known_pairs
from glsw.kernels.pairs import PairKernel, first_best
from glsw.kernels.selftest import self_test

_WALK_THREADS = 32
_WALK_STEPS = 1024
_WALK_FIELDS = 8


class Aligner:
    """Each shader is compiled, and passes its self-test, when it is first needed."""

    def __init__(self, arena: Arena, costs: Costs) -> None:
        self._arena, self._device = arena, arena.device
        self._ends = PairKernel(arena, directions=False)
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
        tracer = self._tracer
        regions = _regions(pairs, (yield from self._last_cells(pairs, workspace)))
        sizes, room = tracer.filler.sizes(regions), tracer.filler.room(workspace)
        fitting = np.flatnonzero(sizes <= room)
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
            _, columns, rows = unmetered(self._ends.fill(known)).T
            regions = replace(known, heights=rows + 1, widths=columns + 1)
            return _flattened(unmetered(tracer.paths(regions)))

        with self._device.setting_up():
            tracer = _Tracer(self._arena)
            if len(known):
                what = "pairs.comp or walk.comp"
                self_test(what, self._device.name, run, _flattened(self._known_paths))
        return tracer

    def _last_cells(self, pairs: Pairs, workspace: int) -> Job[Indices]:
        """A genome goes in windows, which run side by side."""
        reach = pairs.costs.reach(pairs.heights, pairs.best_possible() - 1)
        (owners, lefts, _), widths = windows(pairs.widths, reach)
        pieces = replace(pairs[owners], lefts=pairs.lefts[owners] + lefts, widths=widths)
        cells = np.zeros((len(pieces), 3), np.int64)
        for group in groups_within(self._ends.sizes(pieces), self._ends.room(workspace)):
            cells[group] = yield from self._ends.fill(pieces[group])
        cells[:, 1] += lefts
        return first_best(cells, owners)


class _Tracer:
    def __init__(self, arena: Arena) -> None:
        self._device = arena.device
        self.filler = PairKernel(arena, directions=True)
        defines = {"THREADS": _WALK_THREADS, "STEPS": _WALK_STEPS}
        self._walker = ComputeProgram(arena, "walk.comp", defines)

    def paths(self, regions: Pairs) -> Job[Paths]:
        """The path that ends in each region's last cell."""
        device, walker = self._device, self._walker
        rows, columns = regions.heights, regions.widths
        moves_at = offsets_of((rows + columns) // 4 + 1)
        directions_at = offsets_of(self.filler.direction_words(regions))
        walks = np.zeros((len(regions), _WALK_FIELDS), np.int32)
        walks[:, :5] = np.transpose(
            [directions_at[:-1], columns, moves_at[:-1], rows - 1, columns - 1]
        )
        with Arena(device) as arena:
            directions = arena.buffer(4 * int(directions_at[-1]))
            yield from self.filler.fill(regions, directions)
            states, moves = arena.upload(walks), arena.zeros(4 * int(moves_at[-1]))
            bind_storage(directions, states, moves)
            walker.set(walkCount=len(regions))
            groups = -(-len(regions) // _WALK_THREADS)
            for _ in range(int((rows + columns).max()) // _WALK_STEPS + 1):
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


def _regions(pairs: Pairs, ends: Indices) -> Pairs:
    """Each pair up to its best cell, from where no alignment with that score can have started."""
    scores, columns, rows = ends.T
    whole = replace(pairs, heights=rows + 1, widths=columns + 1)
    spare = whole.best_possible() - scores
    heights = np.minimum(whole.heights, pairs.costs.reach(whole.widths, spare))
    widths = np.minimum(whole.widths, pairs.costs.reach(whole.heights, spare))
    tops, lefts = pairs.tops + whole.heights - heights, pairs.lefts + whole.widths - widths
    return replace(pairs, tops=tops, heights=heights, lefts=lefts, widths=widths)


def _last_cell(path: Path) -> tuple[int, int]:
    column = path.subject_start + np.count_nonzero(path.moves != GAP_IN_SUBJECT)
    row = path.query_start + np.count_nonzero(path.moves != GAP_IN_QUERY)
    return max(int(column) - 1, 0), max(int(row) - 1, 0)


def _flattened(paths: Paths) -> Indices:
    return np.concatenate([paths.query_starts, paths.subject_starts, paths.offsets, paths.moves])
