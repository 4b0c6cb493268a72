"""Some profiles by some pieces: their exact scores, by a plain scan or by way of a bound."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from glsw.host.scheduling.parts import Pieces
from glsw.host.scoring.profiles import Profiles
from glsw.host.scoring.scores import Scores, Thresholds
from glsw.host.sequences import Indices
from glsw.kernels.engine import Engine
from glsw.kernels.protocol import Bound, Resident, Table

_SAMPLE_SHARE, _SAMPLE_PIECES, _SAMPLE_PROFILES = 1 / 32, (32, 512), 16
_LARGEST_TRIAL = 1 / 8  # of the cells
_SPARE_LEADERS, _PAIRS_AT_ONCE, _PIECES_TO_A_LEADER = 8, 200, 2000


@dataclass(frozen=True, eq=False)
class Grid:
    engine: Engine
    resident: Resident
    pieces: Pieces
    profiles: Profiles
    thresholds: Thresholds

    @property
    def cells(self) -> int:
        return len(self.profiles.rows) * self.pieces.letter_count

    def scores(self) -> Scores:
        """The exact score of each pair that reaches its threshold, and maybe of others."""
        bound = self.engine.kernel.bound
        found = self._by_bound(bound) if bound and self._would_pay(bound) else None
        return self._exactly() if found is None else found

    def pair_by_pair(self) -> Scores:
        """As `scores`, for so few pairs that they would leave most of a kernel idle."""
        profiles, pieces = np.indices((len(self.profiles), len(self.pieces))).reshape(2, -1)
        with self._counted(self.cells):
            values = self._rescore(Scores(profiles, pieces, 0 * pieces))
        return Scores.among(values.reshape(len(self.profiles), -1), self.thresholds)

    def _exactly(self) -> Scores:
        ceiling = self.engine.kernel.ceiling
        with self._counted(self.cells):
            found = self._above(self._scan(bounded=False), self.thresholds, ceiling)
            if len(high := np.flatnonzero(found.values >= ceiling)):
                found.values[high] = self._rescore(found.take(high))
        return found

    def _by_bound(self, bound: Bound) -> Scores | None:
        """None if so many pairs reach their thresholds that the exact scan is quicker."""
        engine, thresholds, record = self.engine, self.thresholds, self.engine.bound_record
        started = engine.clock()
        table = self._scan(bounded=True)
        scanned = engine.clock()
        found, effort, rescored = Scores.joined([]), 0, 0
        # The highest bounds go first, as their exact scores raise the floor for the rest.
        for leaders in (self._leaders, 0) if thresholds.best else (0,):
            asked = replace(thresholds.raised(self._cutoffs(found)), best=leaders)
            new = self._above(table, asked, bound.ceiling)
            if leaders:
                new = new.take(new.leading(leaders))
            elif len(found.values):
                new = new.take(~np.isin(self._keys(new), self._keys(found), assume_unique=True))
            cells, more = self._cells_of(new), self._cells_of(new, bound.pair_padding)
            if more * self._rescoring_cost(bound) > self.cells * bound.gain and not self._must:
                record.pays = False
                return None
            with self._counted(cells):
                found = Scores.joined([found, new._replace(values=self._rescore(new))])
            effort, rescored = effort + more, rescored + cells
            needed = np.minimum(self._cutoffs(found), bound.ceiling)  # which stands for any score
            if leaders and (new.nth_best(leaders, len(self.profiles)) < needed).all():
                break
        engine.tally.bounded_cells += self.cells
        engine.tally.rescored_cells += rescored
        record.note(bound, scanned - started, engine.clock() - scanned, effort / self.cells)
        return found.take(found.values >= self._cutoffs(found)[found.profiles])

    def _would_pay(self, bound: Bound) -> bool:
        """While it pays, the bound is kept. Until then, each scan tries it on a sample."""
        engine = self.engine
        if engine.options.scan != "auto":
            return self._must
        if self.cells < bound.least_cells or not self.thresholds.is_choosy:
            return False
        # The leaders are rescored whatever their bounds, and of few pieces they are a large share.
        if not self._is_affordable(bound, self.cells * self._leaders // len(self.pieces)):
            return False
        if engine.bound_record.pays:
            return True
        count = int(np.clip(len(self.pieces) * _SAMPLE_SHARE, *_SAMPLE_PIECES))
        pieces = self.pieces.take(_evenly(len(self.pieces), count))
        numbers = _evenly(len(self.profiles), _SAMPLE_PROFILES)
        profiles, thresholds = self.profiles.take(numbers), self.thresholds.take(numbers)
        sample = replace(self, pieces=pieces, profiles=profiles, thresholds=thresholds)
        if sample.cells > self.cells * _LARGEST_TRIAL or not engine.bound_record.is_due_a_trial():
            return False
        resident = engine.scheduler.run(engine.kernel.load(pieces))
        try:
            return replace(sample, resident=resident)._trial(bound, len(self.pieces))
        finally:
            resident.release()

    def _trial(self, bound: Bound, piece_count: int) -> bool:
        """Whether the bound would pay on all the pieces of which these are a sample."""
        floors, best = self.thresholds.floors, self.thresholds.best
        if best:
            # Chance scores follow Gumbel's law, so their spread tells where the Nth best will be.
            exact = self.engine.scheduler.run(self._scan(bounded=False).whole())
            scale = exact.std(axis=1) * np.sqrt(6) / np.pi
            nth_best = exact.mean(axis=1) + scale * (np.log(piece_count / best) - np.euler_gamma)
            floors = self.thresholds.cutoffs(nth_best.astype(np.int64))
        asked = replace(self.thresholds.raised(floors), best=0)
        candidates = self._above(self._scan(bounded=True), asked, bound.ceiling)
        return self._is_affordable(bound, self._cells_of(candidates, bound.pair_padding))

    @property
    def _leaders(self) -> int:
        """For each profile. A few pairs take as long as some more, which may save a round."""
        free = min(_PAIRS_AT_ONCE // len(self.profiles), len(self.pieces) // _PIECES_TO_A_LEADER)
        return self.thresholds.best and max(2 * self.thresholds.best + _SPARE_LEADERS, free)

    @property
    def _must(self) -> bool:
        return self.engine.options.scan == "bound"

    def _rescoring_cost(self, bound: Bound) -> float:
        return self.engine.bound_record.rescoring_cost or bound.rescoring_cost

    def _is_affordable(self, bound: Bound, rescored: int) -> bool:
        return rescored * self._rescoring_cost(bound) <= self.cells * (bound.gain - 1)

    def _scan(self, bounded: bool) -> Table:
        engine = self.engine
        return engine.scheduler.run(self.resident.scan(self.profiles, engine.workspace, bounded))

    def _above(self, table: Table, asked: Thresholds, ceiling: int) -> Scores:
        found = self.engine.scheduler.run(table.above(asked.capped(ceiling)))
        floors = self.thresholds.floors_of(found.profiles, self.pieces.lengths[found.subjects])
        return found.take(found.values >= np.minimum(floors, ceiling))

    def _rescore(self, found: Scores) -> Indices:
        if not len(at := found.subjects):
            return found.values
        sides = self.pieces.letters, self.pieces.starts[at], self.pieces.lengths[at]
        return self.engine.exact_scores(self.profiles.against(found.profiles, *sides))

    def _cutoffs(self, exact: Scores) -> Indices:
        """The floors, raised by these exact scores."""
        return self.thresholds.cutoffs(exact.nth_best(self.thresholds.best, len(self.profiles)))

    def _keys(self, found: Scores) -> Indices:
        return found.profiles * len(self.pieces) + found.subjects

    def _cells_of(self, found: Scores, padding: int = 0) -> int:
        heights, widths = self.profiles.lengths[found.profiles], self.pieces.lengths[found.subjects]
        return int((heights + padding) @ (widths + padding))

    @contextmanager
    def _counted(self, cells: int) -> Iterator[None]:
        tally, started = self.engine.tally, self.engine.clock()
        yield
        tally.exact_cells += cells
        tally.exact_seconds += self.engine.clock() - started


def _evenly(total: int, count: int) -> Indices:
    count = min(count, total)
    return (2 * np.arange(count) + 1) * total // (2 * count)
