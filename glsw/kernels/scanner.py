"""Scores queries against a whole database, of any size, with one kernel."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glsw.errors import DeviceMemoryError
from glsw.host.scheduling.parts import LONGEST_WHOLE_SUBJECT, Part, Pieces, plan_parts, reach_of
from glsw.host.scores import Found, Wanted
from glsw.host.sequences import Bytes, SequenceSet
from glsw.kernels.engine import Engine
from glsw.kernels.protocol import Resident

_log = logging.getLogger("glsw")

_SMALLEST_WORKSPACE = 1 << 16
_RESIDENT_BYTES_PER_LETTER = 1.5  # with padding
_RESCORED_AT_ONCE = 4096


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

    def scan(self, queries: Sequence[Bytes], wanted: Sequence[Wanted]) -> list[Found]:
        """Exact scores of at least the wanted subjects, in database order."""
        engine = self.engine
        self._allow_for(queries)
        while True:
            try:
                return self._scan(queries, wanted)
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

    def preload(self, queries: Sequence[Bytes]) -> None:
        """Put on the device whatever will stay there."""
        self._allow_for(queries)
        try:
            for part in self._plan():
                if part not in self._kept and self._can_keep(part):
                    self._kept[part] = self._load(part)
        except DeviceMemoryError:
            self.release()  # the first scan will find what fits

    def release(self) -> None:
        for loaded in self._kept.values():
            loaded.resident.release()
        self._kept.clear()
        self._parts = []
        self.engine.kernel.trim()

    def _allow_for(self, queries: Sequence[Bytes]) -> None:
        """Cut long subjects again if these queries could align across a window's overlap."""
        if not self._has_long_subjects:
            return
        costs = self.engine.costs
        reach = max(reach_of(query, costs.table, costs.gap_extend) for query in queries)
        if reach > self._reach:
            self.release()
            self._reach = 1 << (reach - 1).bit_length()

    def _plan(self) -> list[Part]:
        if not self._parts:
            letters = self.engine.kernel.part_letters(self.engine.workspace)
            self._parts = plan_parts(self._database, letters, self._reach)
        return self._parts

    def _can_keep(self, part: Part) -> bool:
        letters = sum(each.stop - each.start for each in (part, *self._kept))
        return letters * _RESIDENT_BYTES_PER_LETTER <= self.engine.workspace

    def _load(self, part: Part) -> _Loaded:
        pieces = part.pieces(self._database)
        return _Loaded(pieces, self.engine.scheduler.run(self.engine.kernel.load(pieces)))

    def _scan(self, queries: Sequence[Bytes], wanted: Sequence[Wanted]) -> list[Found]:
        engine = self.engine
        by_query: list[list[Found]] = [[] for _ in queries]
        for part in self._plan():
            pieces, resident = loaded = self._kept.get(part) or self._load(part)
            if part not in self._kept and self._can_keep(part):
                self._kept[part] = loaded
            # Windows of one subject would count several times towards the best.
            asked = [
                Wanted(min(floor, engine.kernel.ceiling), 0 if pieces.has_windows else best)
                for floor, best in wanted
            ]
            try:
                found = engine.scheduler.run(resident.score(queries, asked, engine.workspace))
            finally:
                if part not in self._kept:
                    resident.release()
            self._rescore_overflows(queries, pieces, found)
            for collected, (indices, scores) in zip(by_query, found, strict=True):
                collected.append(Found(pieces.subjects[indices], scores))
        return [Found.best_of(collected) for collected in by_query]

    def _rescore_overflows(
        self, queries: Sequence[Bytes], pieces: Pieces, found: list[Found]
    ) -> None:
        overflows = [
            (query, each, place)
            for query, each in zip(queries, found, strict=True)
            for place in np.flatnonzero(each.scores >= self.engine.kernel.ceiling)
        ]
        codes = self.engine.costs.codes
        for first in range(0, len(overflows), _RESCORED_AT_ONCE):
            some = overflows[first : first + _RESCORED_AT_ONCE]
            pairs = [(q, codes.take(pieces.residues(each.indices[at]))) for q, each, at in some]
            for (_, each, place), score in zip(some, self.engine.wide_scores(pairs), strict=True):
                each.scores[place] = score
