"""A batch's scores on their way from a kernel to its hits."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.scoring.profiles import UNBOUNDED
from glsw.host.sequences import Bytes, Indices


class Surcharges(NamedTuple):
    """How far above its profile's floor a subject must score. It never falls with length."""

    lengths: Indices  # the shortest subject of each band
    amounts: Bytes  # [profile, band]

    def bands(self, lengths: Indices) -> Indices:
        return self.lengths[1:].searchsorted(lengths, side="right")

    def falling_bands(self, lengths: Indices) -> Bytes:
        """Quicker, for lengths that never rise."""
        starts = lengths[::-1].searchsorted(self.lengths[1:])
        counts = np.diff(starts, prepend=0, append=len(lengths))
        return np.arange(len(counts), dtype=np.uint8)[::-1].repeat(counts[::-1])


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Which scores of each profile matter. A scan may return more than these, never fewer."""

    floors: Indices  # nothing lower
    best: int = 0  # only this many for a profile, with their ties; 0 for all
    # An E-value depends on the subject's length too. So a score under these may yet fail, and
    # cannot count towards the best.
    sure: Indices | None = None
    surcharges: Surcharges | None = None
    regions: bool = False  # every stretch of a long subject that passes, and not just its best

    @classmethod
    def none(cls, count: int) -> "Thresholds":
        return cls(np.ones(count, np.int64))

    @property
    def is_choosy(self) -> bool:
        return bool(self.best or self.floors.max() > 1)

    def part(self, first: int, end: int) -> "Thresholds":
        return self.take(slice(first, end))

    def take(self, some: Indices | slice) -> "Thresholds":
        sure, more = self.sure, self.surcharges
        more = more and more._replace(amounts=more.amounts[some])
        sure = None if sure is None else sure[some]
        return replace(self, floors=self.floors[some], sure=sure, surcharges=more)

    def tidied(self, scores: "Scores") -> "Scores":
        return scores.merged() if self.regions else scores.distinct()

    def floors_of(self, profiles: Indices, lengths: Indices) -> Indices:
        """For pairs of those profiles with subjects that are at least that long."""
        if self.surcharges is None:
            return self.floors[profiles]
        bands = self.surcharges.bands(lengths)
        return np.asarray(self.floors[profiles] + self.surcharges.amounts[profiles, bands])

    def cutoffs(self, nth_best: NDArray[np.integer[Any]]) -> Indices:
        """The floors, once each profile is known to have `best` scores this high."""
        counts = nth_best >= (self.floors if self.sure is None else self.sure)
        return np.maximum(self.floors, np.where(counts, nth_best, 0))

    def raised(self, floors: Indices) -> "Thresholds":
        """With nothing below those floors either."""
        floors = np.maximum(self.floors, floors)
        return self._moved(floors, self.floors - floors, 255)

    def capped(self, ceiling: int) -> "Thresholds":
        """For a table in which the ceiling stands for any higher score."""
        floors = np.minimum(self.floors, ceiling)
        return self._moved(floors, 0 * floors, np.minimum(ceiling - floors, 255)[:, None])

    def _moved(self, floors: Indices, change: Indices, most: Indices | int) -> "Thresholds":
        if more := self.surcharges:
            amounts = more.amounts + change.clip(min=-255).astype(np.int16)[:, None]
            more = more._replace(amounts=amounts.clip(0, most).astype(np.uint8))
        return replace(self, floors=floors, surcharges=more)


class Scores(NamedTuple):
    """Columns, with a row for each pair. Pairs that are left out are below their threshold."""

    profiles: Indices
    subjects: Indices  # inside a kernel, pieces
    values: Indices
    windows: Indices | None = None  # [row, (start, stop)] of a long subject's best cell, if known

    @classmethod
    def among(cls, table: NDArray[np.integer[Any]], thresholds: Thresholds) -> "Scores":
        """Those of a [profile, subject] table that matter."""
        floors, best = thresholds.floors, thresholds.best
        if 0 < best < table.shape[1]:
            nth_best = table.max(axis=1) if best == 1 else np.partition(table, -best)[:, -best]
            floors = thresholds.cutoffs(nth_best)
        narrow = floors.clip(max=np.iinfo(table.dtype).max).astype(table.dtype)  # is quicker
        profiles, subjects = np.divmod(np.flatnonzero(table >= narrow[:, None]), table.shape[1])
        return cls(profiles, subjects, table[profiles, subjects].astype(np.int64))

    @classmethod
    def joined(cls, several: Sequence["Scores"]) -> "Scores":
        nothing = np.zeros(0, np.int64)
        columns = (np.concatenate([nothing, *(each[n] for each in several)]) for n in range(3))
        profiles, subjects, values = columns
        if all(each.windows is None for each in several):
            return cls(profiles, subjects, values)
        return cls(profiles, subjects, values, np.concatenate([each.ranges for each in several]))

    @property
    def ranges(self) -> Indices:
        """`windows`, with the whole subject where none is known."""
        whole = np.broadcast_to([0, UNBOUNDED], (len(self.values), 2))
        return whole if self.windows is None else self.windows

    def take(self, rows: Indices | NDArray[np.bool_]) -> "Scores":
        windows = None if self.windows is None else self.windows[rows]
        return Scores(self.profiles[rows], self.subjects[rows], self.values[rows], windows)

    def shifted(self, profiles: int = 0, subjects: int = 0) -> "Scores":
        return self._replace(profiles=self.profiles + profiles, subjects=self.subjects + subjects)

    def distinct(self) -> "Scores":
        """Each pair once, with the first of its best windows; by profile, and then by subject."""
        rows = self if self.windows is None else self.take(np.argsort(self.windows[:, 0]))
        return rows.take(best_of_each(rows.profiles, rows.subjects, rows.values))

    def merged(self) -> "Scores":
        """Each run of a pair's overlapping windows once, with its best score; in order."""
        if self.windows is None or not len(self.values):
            return self.distinct()
        rows = self.take(np.lexsort((self.windows[:, 0], self.subjects, self.profiles)))
        is_other = (np.diff(rows.profiles, prepend=0) != 0) | (
            np.diff(rows.subjects, prepend=0) != 0
        )
        starts, stops = (rows.ranges.clip(max=1 << 31) + (np.cumsum(is_other)[:, None] << 32)).T
        firsts = np.flatnonzero(np.append(True, starts[1:] >= np.maximum.accumulate(stops)[:-1]))
        ranges = rows.ranges[firsts, 0], np.maximum.reduceat(rows.ranges[:, 1], firsts)
        values = np.maximum.reduceat(rows.values, firsts)
        return Scores(
            rows.profiles[firsts], rows.subjects[firsts], values, np.stack(ranges, axis=1)
        )

    def leading(self, count: int) -> Indices:
        """The rows of each profile's best `count`, by profile and then by falling score."""
        order = np.argsort((self.profiles << 32) - self.values)
        profiles = self.profiles[order]
        return order[np.arange(len(order)) - profiles.searchsorted(profiles) < count]

    def nth_best(self, n: int, profile_count: int) -> Indices:
        """For each profile; 0 if it has fewer rows, or if `n` is 0."""
        values = np.zeros(profile_count, np.int64)
        if n:
            leaders = self.take(self.leading(n))
            counts = np.bincount(leaders.profiles, minlength=profile_count)
            values[counts == n] = leaders.values[np.cumsum(counts)[counts == n] - 1]
        return values

    def dense(self, profiles: int, subjects: int) -> Indices:
        """The [profile, subject] table of distinct pairs, with 0 for those left out."""
        table = np.zeros((profiles, subjects), np.int64)
        table[self.profiles, self.subjects] = self.values
        return table


@dataclass(kw_only=True)
class Tally:
    """How cells were covered."""

    bounded_cells: int = 0
    rescored_cells: int = 0  # of those
    exact_cells: int = 0  # scanned exactly, or rescored
    exact_seconds: float = 0.0

    def add(self, other: "Tally") -> None:
        for each in fields(Tally):
            setattr(self, each.name, getattr(self, each.name) + getattr(other, each.name))


def best_of_each(majors: Indices, minors: Indices, values: Indices) -> Indices:
    """The first row with the highest value for each (major, minor), in the order of those."""
    keys = majors * (int(minors.max(initial=0)) + 1) + minors
    order = np.argsort(keys, kind="stable")
    if (is_first := np.diff(keys[order], prepend=-1) != 0).all():
        return order
    return np.asarray(np.lexsort((-values, keys))[is_first])
