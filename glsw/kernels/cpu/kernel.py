"""The CPU as a kernel: a bound in 8 bits, and exact scores in the narrowest integers that do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from glsw.host.scheduling.batches import longest_first
from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import WAIT, Job, Step, unmetered
from glsw.host.scoring.profiles import SCORE_LIMIT, Costs, Profiles
from glsw.host.sequences import Indices
from glsw.host.simd.processor import this_processor
from glsw.host.simd.records import Integer
from glsw.kernels.cpu.aligner import exact_scores
from glsw.kernels.cpu.lanes import LaneScan, ceiling_of
from glsw.kernels.known_answers import KnownScores
from glsw.kernels.protocol import SCAN, Bound, HostTable, Resident, Table
from glsw.kernels.selftest import self_test
from glsw.threads import core_count

Values = NDArray[np.int32]

_BOUND_CEILING = 255
_MOST_PART_LETTERS = 1 << 26
# Of a cell, in cells of the exact scan in 8 bits.
_WIDE_COST, _PAIRWISE_COST = 2, 4
_FEW_CELLS = 10**8  # some milliseconds, whichever way they are filled


class CpuKernel:
    name = "cpu"
    ceiling = SCORE_LIMIT
    bound: Bound | None = Bound(_BOUND_CEILING, 1.6, 5, 1e9)

    def __init__(self, costs: Costs, should_stop: Callable[[], bool] = lambda: False) -> None:
        self.width = this_processor().lanes(np.int8)
        self._costs, self._should_stop = costs, should_stop
        self._tested: set[tuple[Integer, bool]] = set()
        self._mostly_overflows = False  # 8 bits, as last seen
        self._test_once(np.int8, bounded=False)

    def test_all(self) -> None:
        self._test_once(np.int8, bounded=True)
        self._test_once(np.int16, bounded=False)

    def part_letters(self, workspace: int) -> int:
        return min(_MOST_PART_LETTERS, workspace)

    def trim(self) -> None:
        pass

    def load(self, pieces: Pieces) -> Job[Resident]:
        yield WAIT
        return _Sorted(self, *_sorted(pieces))

    def bounds(self, profiles: Profiles, pieces: Pieces) -> Job[Values]:
        self._test_once(np.int8, bounded=True)
        scan = LaneScan(profiles, pieces, np.int8, bounded=True)
        return (yield from scan.values(_BOUND_CEILING, self._should_stop))

    def scores(self, profiles: Profiles, pieces: Pieces) -> Job[Values]:
        """What overflows is scanned again in wider integers, or, if it is little, pair by pair."""
        cells = len(profiles.rows) * pieces.letter_count
        values = np.full((len(profiles), len(pieces)), SCORE_LIMIT, np.int32)
        left = cells
        kinds: list[tuple[Integer, int]] = [(np.int8, 1), (np.int16, _WIDE_COST)]
        for kind, cost in kinds[self._mostly_overflows :]:
            scan = LaneScan(profiles, pieces, kind, bounded=False)
            is_small = kind is np.int8 and scan.busiest_cells < _FEW_CELLS
            if is_small or scan.busiest_cells * cost * core_count() < left * _PAIRWISE_COST:
                self._test_once(kind, bounded=False)
                values = yield from scan.values(SCORE_LIMIT, self._should_stop)
                if not (left := _cells_where(values == SCORE_LIMIT, profiles, pieces)):
                    break
        if left:
            yield from self._pair_by_pair(values, profiles, pieces, is_scan=left == cells)
        is_high = values >= ceiling_of(profiles.costs, np.int8, bounded=False)
        again = _cells_where(is_high, profiles, pieces) * _PAIRWISE_COST
        self._mostly_overflows = cells > _FEW_CELLS and cells + again > cells * _WIDE_COST
        return values

    def _pair_by_pair(
        self, values: Values, profiles: Profiles, pieces: Pieces, is_scan: bool
    ) -> Job[None]:
        numbers, at = np.nonzero(values == SCORE_LIMIT)
        pairs = profiles.against(numbers, pieces.letters, pieces.starts[at], pieces.lengths[at])

        def run(_start: int, _stop: int) -> None:
            values[numbers, at] = exact_scores(pairs, self._should_stop).clip(max=SCORE_LIMIT)

        yield Step(SCAN if is_scan else "ends", run, 1, int(pairs.heights @ pairs.widths))
        yield WAIT

    @cached_property
    def _known(self) -> KnownScores:
        return KnownScores(self._costs, 100)

    def _test_once(self, kind: Integer, bounded: bool) -> None:
        """Each size of integer is compiled, and tested, only when it is first needed."""
        if (kind, bounded) in self._tested:
            return
        known, (pieces, order) = self._known, _sorted(self._known.pieces)
        scan = LaneScan(known.profiles, pieces, kind, bounded)
        expected = np.minimum(known.scores[:, order], scan.ceiling)

        def run() -> Indices:
            values = unmetered(scan.values(scan.ceiling, self._should_stop))
            return np.minimum(values, expected if bounded else scan.ceiling)

        self_test("the CPU engine", "this processor", run, expected)
        self._tested.add((kind, bounded))


@dataclass(frozen=True, eq=False)
class _Sorted:
    kernel: CpuKernel
    pieces: Pieces
    order: Indices

    def scan(self, profiles: Profiles, workspace: int, bounded: bool) -> Job[Table]:
        job = self.kernel.bounds if bounded else self.kernel.scores
        return HostTable((yield from job(profiles, self.pieces)), self.order)

    def release(self) -> None:
        pass


def _sorted(pieces: Pieces) -> tuple[Pieces, Indices]:
    """The longest first, with their letters left in place; and the number that each had."""
    order = longest_first(pieces.lengths)
    starts, lengths = (each[order].astype(np.int64) for each in (pieces.starts, pieces.lengths))
    letters = np.ascontiguousarray(pieces.letters)
    return Pieces(letters, starts, lengths, pieces.subjects[order]), order


def _cells_where(marks: NDArray[np.bool_], profiles: Profiles, pieces: Pieces) -> int:
    return int(profiles.lengths @ np.einsum("ij,j", marks, pieces.lengths))
