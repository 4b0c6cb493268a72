"""Alignments on the device: find each pair's end, note directions up to it, and walk back."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from glsw.buffers.memory import Arena, bind_storage, read
from glsw.buffers.programs import ComputeProgram
from glsw.host.paths import Path
from glsw.host.scheduling.batches import groups_within
from glsw.host.scheduling.parts import LONGEST_WHOLE_SUBJECT, reach_of, windows
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.host.sequences import Indices, offsets_of
from glsw.kernels.pairs import Pair, PairKernel, first_best, shapes_of
from glsw.kernels.protocol import Costs

_WALK_THREADS = 32
_WALK_STEPS = 1024
_LONGEST_UNTRIMMED = 2048  # trimming a shorter side costs the host more than it saves the device
_WALK_FIELDS = 8


class Aligner:
    def __init__(self, arena: Arena, costs: Costs) -> None:
        self._arena, self._costs = arena, costs
        self._ends = PairKernel(arena, costs, directions=False)

    def scores(self, pairs: Sequence[Pair], workspace: int) -> Job[Indices]:
        return (yield from self._last_cells(pairs, workspace))[:, 0]

    def paths(self, pairs: Sequence[Pair], workspace: int) -> Job[list[Path | None]]:
        """None for a pair whose directions would not fit; the CPU traces it in linear memory."""
        ends = yield from self._last_cells(pairs, workspace)
        corners, regions = [], []
        for pair, (score, column, row) in zip(pairs, ends.tolist(), strict=True):
            query, subject = pair[0][: row + 1], pair[1][: column + 1]
            top, left = self._first_cell((query, subject), score)
            corners.append((top, left))
            regions.append((query[top:], subject[left:]))
        sizes, room = self._filler.sizes(regions), self._filler.room(workspace)
        fitting = np.flatnonzero(sizes <= room)
        paths: list[Path | None] = [None] * len(pairs)
        for group in groups_within(sizes[fitting], room):
            members = fitting[group].tolist()
            walked = yield from self._walk([regions[member] for member in members])
            for member, path in zip(members, walked, strict=True):
                top, left = corners[member]
                paths[member] = Path(top + path.query_start, left + path.subject_start, path.moves)
        return paths

    @cached_property
    def _filler(self) -> PairKernel:
        return PairKernel(self._arena, self._costs, directions=True)

    @cached_property
    def _walker(self) -> ComputeProgram:
        defines = {"THREADS": _WALK_THREADS, "STEPS": _WALK_STEPS}
        return ComputeProgram(self._arena, "walk.comp", defines)

    def _last_cells(self, pairs: Sequence[Pair], workspace: int) -> Job[Indices]:
        """A genome goes in windows, which run side by side."""
        pieces: list[Pair] = []
        owners, lefts = [], []
        for number, (query, subject) in enumerate(pairs):
            spans = [(0, len(subject))]
            if len(subject) > LONGEST_WHOLE_SUBJECT:
                reach = reach_of(query, self._costs.table, self._costs.gap_extend)
                _, starts, lengths = windows(np.array([len(subject)]), reach)
                spans = list(zip(starts.tolist(), lengths.tolist(), strict=True))
            for start, length in spans:
                pieces.append((query, subject[start : start + length]))
                owners.append(number)
                lefts.append(start)
        cells = yield from self._ends.best_cells(pieces, workspace)
        cells[:, 1] += lefts
        return first_best(cells, np.array(owners))

    def _first_cell(self, pair: Pair, score: int) -> tuple[int, int]:
        """No alignment with this score that ends in the last cell can start before here."""
        query, subject = pair
        table, extend = self._costs.table, self._costs.gap_extend
        if max(len(query), len(subject)) <= _LONGEST_UNTRIMMED:
            return 0, 0
        return (
            max(0, len(query) - reach_of(subject, table.T, extend, score)),
            max(0, len(subject) - reach_of(query, table, extend, score)),
        )

    def _walk(self, regions: Sequence[Pair]) -> Job[list[Path]]:
        device, walker = self._arena.device, self._walker
        rows, columns = shapes_of(regions)
        moves_at = offsets_of((rows + columns) // 4 + 1)
        directions_at = offsets_of(self._filler.direction_words(rows, columns))
        walks = np.zeros((len(regions), _WALK_FIELDS), np.int32)
        walks[:, :5] = np.transpose(
            [directions_at[:-1], columns, moves_at[:-1], rows - 1, columns - 1]
        )
        with Arena(device) as arena:
            directions = arena.buffer(4 * int(directions_at[-1]))
            yield from self._filler.fill(regions, directions)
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
        return [
            Path(row + 1, column + 1, backwards[4 * at : 4 * at + count][::-1].copy())
            for _, _, at, row, column, _, count, _ in walks.tolist()
        ]
