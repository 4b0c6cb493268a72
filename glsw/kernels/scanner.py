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
from glsw.host.sequences import SequenceSet
from glsw.kernels.engine import Engine
from glsw.kernels.grid import Grid
from glsw.kernels.protocol import Resident
from glsw.kernels.sides import Swapped, most_words, padded_cells, scan_words, swapped_cells

_log = logging.getLogger("glsw")

RESIDENT_BYTES_PER_LETTER = 1.5  # with padding
_SMALLEST_WORKSPACE = 1 << 16
_FEW_BUNDLES = 16  # with more, any kernel is about full
_LEAST_REARRANGED_CELLS = 10**8
_PAIRWISE_COST = 6  # of a cell, against a scan's


class Scanner:
    """Parts of the database stay on the device while they fit; the rest stream through it."""

    def __init__(self, engine: Engine, database: SequenceSet) -> None:
        self.engine = engine
        self._database = database
        self._has_long_subjects = int(database.lengths().max()) > LONGEST_WHOLE_SUBJECT
        self._reach = 1
        self._parts: list[Part] = []
        self._kept: dict[Part, tuple[Pieces, Resident]] = {}
        self._kernel = engine.kernel  # whose parts those are

    def scan(self, profiles: Profiles, thresholds: Thresholds) -> Scores:
        """The exact score of each pair that reaches its threshold, and maybe of others."""
        engine = self.engine
        while True:
            self._allow_for(profiles)
            try:
                return self._scan(profiles, thresholds)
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
        return len(self._kept) < len(self._parts)

    def preload(self, profiles: Profiles) -> None:
        """Put on the device whatever will stay there."""
        self._allow_for(profiles)
        try:
            for part in self._plan():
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
        self._parts = []
        self.engine.trim()

    def _allow_for(self, profiles: Profiles) -> None:
        """Start afresh for another kernel, or if an alignment could span a window's overlap."""
        if self._kernel is not self.engine.kernel:
            self.release()
            self._kernel = self.engine.kernel
        if self._has_long_subjects and (reach := profiles.reach()) > self._reach:
            self.release()
            self._reach = 1 << (reach - 1).bit_length()

    def _plan(self) -> list[Part]:
        if not self._parts:
            letters = self.engine.kernel.part_letters(self.engine.workspace)
            self._parts = plan_parts(self._database, letters, self._reach)
        return self._parts

    def _can_keep(self, part: Part) -> bool:
        letters = sum(each.stop - each.start for each in (part, *self._kept))
        return letters * RESIDENT_BYTES_PER_LETTER <= self.engine.workspace

    def _load(self, part: Part) -> tuple[Pieces, Resident]:
        pieces = part.pieces(self._database)
        return pieces, self.engine.scheduler.run(self.engine.kernel.load(pieces))

    def _scan(self, profiles: Profiles, thresholds: Thresholds) -> Scores:
        found = []
        for part in self._plan():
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
        return thresholds.tidied(Scores.joined(found))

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
