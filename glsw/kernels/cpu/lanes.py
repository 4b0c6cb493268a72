"""One scan in one size of integer, with a subject in each lane of the processor's vectors."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.host.scoring.profiles import LETTERS, PADDING_SCORE, Costs, Profiles
from glsw.host.sequences import Indices, offsets_of
from glsw.host.simd import native
from glsw.host.simd.cores import Cores
from glsw.host.simd.processor import this_processor
from glsw.host.simd.records import CODES, STRIP, UNIT, Integer
from glsw.kernels.protocol import BOUND, SCAN
from glsw.threads import core_count

_UNIT_ROWS = 2048  # their edges stay in the second cache
_UNITS_PER_CORE = 16  # with fewer in a submission, cores would wait for the last of them


def ceiling_of(costs: Costs, kind: Integer, bounded: bool) -> int:
    """The lowest value that such a scan cannot vouch for.

    A cost that does not fit is clipped, which changes no score in the lower half of the range. A
    clipped penalty only raises the others, so a bound still holds.
    """
    most, scores = np.iinfo(kind).max, costs.table[costs.table != PADDING_SCORE]
    penalty = max(costs.gap_first, costs.gap_extend, -int(scores.min()))
    return 2 * most + 1 if scores.max() <= most and (bounded or penalty <= most) else most


class LaneScan:
    """`pieces` lie longest first. A unit of work is a few profiles against one vector of them."""

    def __init__(self, profiles: Profiles, pieces: Pieces, kind: Integer, bounded: bool) -> None:
        self._profiles, self._pieces, self._kind, self._bounded = profiles, pieces, kind, bounded
        self.ceiling = ceiling_of(profiles.costs, kind, bounded)
        self._lanes = lanes = this_processor().lanes(kind)
        self._slots = np.arange(0, len(pieces), lanes)
        even_share = len(profiles.rows) * len(self._slots) // (_UNITS_PER_CORE * core_count())
        stretches = profiles.offsets[:-1] // np.clip(even_share, 1, _UNIT_ROWS)
        self._groups = np.append(np.flatnonzero(np.diff(stretches, prepend=-1)), len(profiles))
        self._heights = np.diff(profiles.offsets[self._groups])
        widths = -(-pieces.lengths[self._slots] // STRIP) * STRIP
        self._cells = np.outer(widths * lanes, self._heights).ravel()

    @property
    def busiest_cells(self) -> int:
        """About how many the busiest core will fill, with padding."""
        return max(int(self._cells.max()), int(self._cells.sum()) // core_count())

    def values(self, overflow: int, should_stop: Callable[[], bool]) -> Job[NDArray[np.int32]]:
        """As [profile, piece], with `overflow` for any that reach the ceiling."""
        profiles, pieces, kind, costs = (
            self._profiles,
            self._pieces,
            self._kind,
            self._profiles.costs,
        )
        table, rows, first_rows = self._tables()
        values = np.empty((len(profiles), len(pieces)), np.int32)
        units, totals = self._units(first_rows), offsets_of(self._cells)
        gaps = [min(cost, np.iinfo(kind).max) for cost in (costs.gap_first, costs.gap_extend)]
        sizes = 1, np.diff(first_rows).max(), self._heights.max(), np.diff(self._groups).max()
        scratch = (np.multiply(sizes, [STRIP, STRIP, 2, 1])).tolist()

        def work(some: NDArray[np.void], control: Indices) -> None:
            native.call(
                "bundles:scan",
                should_stop,
                *(control, some, len(some)),
                *(table, rows, profiles.offsets),
                *(pieces.letters, costs.codes, pieces.starts, pieces.lengths),
                *gaps,
                *(self._bounded, self.ceiling, overflow, values, len(pieces)),
                *(native.scratch(vectors, kind) for vectors in scratch),
            )

        cuts = np.append(np.arange(0, len(units), _UNITS_PER_CORE * core_count()), len(units))
        with Cores(should_stop) as cores:

            def run(start: int, stop: int) -> None:
                first, end = cuts[start], cuts[stop]
                cells = totals[end] - totals[first]
                cores.share(partial(work, units[first:end]), end - first, cells)

            yield Step(BOUND if self._bounded else SCAN, run, len(cuts) - 1, totals[cuts])
            yield WAIT
        return values

    def _tables(self) -> tuple[NDArray[np.signedinteger], NDArray[np.uint32], Indices]:
        """For each group of profiles, just the rows that it uses, as each costs a look-up.

        That is those tables end to end, each position's place among its group's scores, and the
        first row of each table.
        """
        whole, limits = self._profiles.costs.table, np.iinfo(self._kind)
        groups = np.repeat(np.arange(len(self._heights)), self._heights)
        used, places = np.unique(groups * len(whole) + self._profiles.rows, return_inverse=True)
        first_rows = used.searchsorted(np.arange(len(self._groups)) * len(whole))
        table = np.full((len(used), CODES), limits.min, self._kind)
        table[:, :LETTERS] = whole.clip(limits.min, limits.max)[used % len(whole)]
        rows = (places - first_rows[groups]) * STRIP * self._lanes
        return table, rows.astype(np.uint32), first_rows

    def _units(self, first_rows: Indices) -> NDArray[np.void]:
        units = np.empty((len(self._slots), len(self._heights)), UNIT)
        units["first_profile"], units["end_profile"] = self._groups[:-1], self._groups[1:]
        units["first_row"], units["end_row"] = first_rows[:-1], first_rows[1:]
        units["first_slot"] = self._slots[:, None]
        units["end_slot"] = np.minimum(units["first_slot"] + self._lanes, len(self._pieces))
        return units.ravel()
