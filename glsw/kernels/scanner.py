"""Scores profiles against a whole database, of any size, with one kernel."""

import logging
from typing import NamedTuple

import numpy as np

from glsw.errors import DeviceMemoryError, ShaderError
from glsw.host.scheduling.parts import LONGEST_WHOLE_SUBJECT, Part, Pieces, plan_parts
from glsw.host.scoring.profiles import (
    Profiles,
)
from glsw.host.scoring.scores import Scores, Thresholds
from glsw.host.sequences import SequenceSet
from glsw.kernels.engine import Engine
from glsw.kernels.protocol import Resident

_log = logging.getLogger("glsw")

_SMALLEST_WORKSPACE = 1 << 16
RESIDENT_BYTES_PER_LETTER = 1.5  # with padding


class _Loaded(NamedTuple):
    pieces: Pieces
    resident: Resident


class Scanner:
    """Parts of the database stay on the device while they fit; the rest stream through it."""

    def __init__(self, engine: Engine, database: SequenceSet) -> None:
        self.engine = engine
        self._database = database
        self._has_long_subjects = int(database.lengths().max()) > LONGEST_WHOLE_SUBJECT
        self._reach = 1
        self._parts: list[Part] = []
        self._kept: dict[Part, _Loaded] = {}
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
        for loaded in self._kept.values():
            loaded.resident.release()
        self._kept.clear()
        self._parts = []
        self.engine.kernel.trim()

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

    def _load(self, part: Part) -> _Loaded:
        pieces = part.pieces(self._database)
        return _Loaded(pieces, self.engine.scheduler.run(self.engine.kernel.load(pieces)))

    def _scan(self, profiles: Profiles, thresholds: Thresholds) -> Scores:
        engine, ceiling = self.engine, self.engine.kernel.ceiling
        found = []
        for part in self._plan():
            pieces, resident = loaded = self._kept.get(part) or self._load(part)
            if part not in self._kept and self._can_keep(part):
                self._kept[part] = loaded
            # Windows of one subject would count several times towards the best.
            best = 0 if pieces.has_windows else thresholds.best
            asked = Thresholds(np.minimum(thresholds.floors, ceiling), best)
            try:
                scores = engine.scheduler.run(resident.score(profiles, asked, engine.workspace))
            finally:
                if part not in self._kept:
                    resident.release()
            if len(high := np.flatnonzero(scores.values >= ceiling)):
                numbers, at = scores.profiles[high], scores.subjects[high]
                letters = pieces.letters, pieces.starts[at], pieces.lengths[at]
                scores.values[high] = engine.exact_scores(profiles.against(numbers, *letters))
            found.append(scores._replace(subjects=pieces.subjects[scores.subjects]))
        return Scores.joined(found).distinct()
