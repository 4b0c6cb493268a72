"""Scores profiles against a whole database, of any size, with one kernel."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from glsw.errors import DeviceMemoryError, ShaderError
from glsw.host.scheduling.batches import groups_within
from glsw.host.scheduling.parts import LONGEST_WHOLE_SUBJECT, Part, Pieces, plan_parts
from glsw.host.scoring.profiles import Profiles
from glsw.host.scoring.scores import Scores, Thresholds
from glsw.host.sequences import Indices, SequenceSet, distinct
from glsw.kernels.engine import SECONDS_WORTH_TUNING, Engine
from glsw.kernels.grid import Grid
from glsw.kernels.protocol import Resident
from glsw.kernels.sides import Swapped, most_words, padded_cells, scan_words, swapped_cells

_log = logging.getLogger("glsw")

RESIDENT_BYTES_PER_LETTER = 1.5  # with padding
_SMALLEST_WORKSPACE = 1 << 16
_FEW_BUNDLES = 16  # with more, any kernel is about full
_LEAST_REARRANGED_CELLS = 10**8
_SHORTEST_REACH_BITS, _BITS_TO_A_CLASS = 9, 2  # each class has its own copy of the database
_PAIRWISE_COST = 6  # of a cell, against a scan's


class Scanner:
    """Parts of the database stay on the device while they fit; the rest stream through it."""

    def __init__(self, engine: Engine, database: SequenceSet) -> None:
        self.engine = engine
        self._database = database
        self._has_long_subjects = int(database.lengths().max()) > LONGEST_WHOLE_SUBJECT
        self._plans: dict[int, list[Part]] = {}  # by reach
        self._kept: dict[Part, tuple[Pieces, Resident]] = {}
        self._kernel = engine.kernel  # whose parts those are

    def scan(self, profiles: Profiles, thresholds: Thresholds) -> Scores:
        """The exact score of each pair that reaches its threshold, and maybe of others."""
        engine = self.engine
        if engine.scan_seconds > SECONDS_WORTH_TUNING:
            engine.tune()
        while True:
            self._follow_kernel()
            try:
                started, found = engine.clock(), self._scan(profiles, thresholds)
                engine.scan_seconds += engine.clock() - started
                return found
            except ShaderError as error:
                engine.fall_back(error)
            except DeviceMemoryError as error:
                self.release()
                if engine.workspace // 2 < _SMALLEST_WORKSPACE:
                    raise DeviceMemoryError(
                        f"this search does not fit in video memory, even in small parts: {error} "
                        "Raise --gpu-memory, close other programs, or use --device cpu."
                    ) from error
                engine.workspace //= 2
                _log.info("video memory is short; working in smaller parts")

    @property
    def is_streaming(self) -> bool:
        return len(self._kept) < sum(map(len, self._plans.values()))

    def preload(self, profiles: Profiles) -> None:
        """Put on the device whatever will stay there."""
        self._follow_kernel()
        try:
            for part in (
                part for reach, _ in self._by_reach(profiles) for part in self._plan(reach)
            ):
                if part not in self._kept and self._can_keep(part):
                    self._kept[part] = self._load(part)
        except DeviceMemoryError:
            self.release()  # the first scan will find what fits
        except ShaderError as error:
            self.engine.fall_back(error)

    def release(self) -> None:
        for _, resident in self._kept.values():
            resident.release()
        self._kept.clear()
        self._plans.clear()
        self.engine.trim()

    def _follow_kernel(self) -> None:
        if self._kernel is not self.engine.kernel:
            self.release()
            self._kernel = self.engine.kernel

    def _by_reach(self, profiles: Profiles) -> Iterator[tuple[int, Indices]]:
        """Short profiles get short windows, since a hit costs its window to align."""
        if not self._has_long_subjects:
            yield 1, np.arange(len(profiles))
            return
        bits = np.frexp(np.maximum(profiles.reaches() - 1, 1))[1].astype(np.int64)
        classes = np.maximum(bits - _SHORTEST_REACH_BITS, 0) // _BITS_TO_A_CLASS
        for each in distinct(classes).tolist():
            members = np.flatnonzero(classes == each)
            yield 1 << int(bits[members].max()), members

    def _plan(self, reach: int) -> list[Part]:
        if reach not in self._plans:
            letters = self.engine.kernel.part_letters(self.engine.workspace)
            self._plans[reach] = plan_parts(self._database, letters, reach)
        return self._plans[reach]

    def _can_keep(self, part: Part) -> bool:
        letters = sum(each.stop - each.start for each in (part, *self._kept))
        return letters * RESIDENT_BYTES_PER_LETTER <= self.engine.workspace

    def _load(self, part: Part) -> tuple[Pieces, Resident]:
        pieces = part.pieces(self._database)
        return pieces, self.engine.scheduler.run(self.engine.kernel.load(pieces))

    def _scan(self, profiles: Profiles, thresholds: Thresholds) -> Scores:
        found = []
        for reach, members in self._by_reach(profiles):
            some = profiles if len(members) == len(profiles) else profiles.take(members)
            for scores in self._scan_parts(self._plan(reach), some, thresholds.take(members)):
                found.append(scores._replace(profiles=members[scores.profiles]))
        return thresholds.tidied(Scores.joined(found))

    def _scan_parts(
        self, parts: list[Part], profiles: Profiles, thresholds: Thresholds
    ) -> list[Scores]:
        found = []
        for part in parts:
            pieces, resident = loaded = self._kept.get(part) or self._load(part)
            if part not in self._kept and self._can_keep(part):
                self._kept[part] = loaded
            # Windows of one subject would count several times towards the best.
            asked = replace(thresholds, best=0) if pieces.has_windows else thresholds
            try:
                for some in self._groups(pieces, profiles):
                    sides = profiles.part(some.start, some.stop), asked.take(some)
                    scores = self._arranged(Grid(self.engine, resident, pieces, *sides))
                    found.append(self._in_database(scores.shifted(some.start), part, pieces))
            finally:
                if part not in self._kept:
                    resident.release()
        return found

    def _groups(self, pieces: Pieces, profiles: Profiles) -> Iterator[slice]:
        """As many profiles at a time as there is room for, with their table of scores."""
        sizes = scan_words(self.engine.kernel, profiles.lengths, len(pieces))
        return groups_within(sizes, most_words(self.engine.workspace))

    def _arranged(self, grid: Grid) -> Scores:
        """Side by side go the subjects, or the queries, or a few pairs' tiles: what fills best."""
        engine, kernel, pieces, profiles = (
            self.engine,
            self.engine.kernel,
            grid.pieces,
            grid.profiles,
        )
        if len(pieces) > _FEW_BUNDLES * kernel.width or grid.cells < _LEAST_REARRANGED_CELLS:
            return grid.scores()
        plain = padded_cells(kernel, pieces.lengths, len(profiles.rows))
        swapped = swapped_cells(kernel, pieces, profiles, engine.workspace)
        has_tiles = engine.can_align or engine.device is None
        if has_tiles and grid.cells * _PAIRWISE_COST < min(plain, swapped):
            return grid.pair_by_pair()
        return (
            grid if plain <= swapped else replace(grid, resident=Swapped(kernel, pieces))
        ).scores()

    def _in_database(self, scores: Scores, part: Part, pieces: Pieces) -> Scores:
        at, subjects, windows = scores.subjects, pieces.subjects[scores.subjects], None
        if self._has_long_subjects:
            starts = part.start + pieces.starts[at] - self._database.offsets[subjects]
            windows = np.stack([starts, starts + pieces.lengths[at]], axis=1)
        return Scores(scores.profiles, subjects, scores.values, windows)
