"""A batch's scores on their way from a kernel to its hits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.sequences import Indices


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Which scores of each profile matter. A scan may return more than these, never fewer."""

    floors: Indices  # nothing lower
    best: int = 0  # only this many for a profile, with their ties; 0 for all

    @classmethod
    def none(cls, count: int) -> "Thresholds":
        return cls(np.ones(count, np.int64))

    def part(self, first: int, end: int) -> "Thresholds":
        return replace(self, floors=self.floors[first:end])


class Scores(NamedTuple):
    """Columns, with a row for each pair. Pairs that are left out are below their threshold."""

    profiles: Indices
    subjects: Indices  # inside a kernel, pieces
    values: Indices

    @classmethod
    def among(cls, table: NDArray[np.integer[Any]], thresholds: Thresholds) -> "Scores":
        """Those of a [profile, subject] table that matter."""
        floors, best = thresholds.floors, thresholds.best
        if 0 < best < table.shape[1]:
            floors = np.maximum(floors, np.partition(table, -best)[:, -best])
        profiles, subjects = np.divmod(np.flatnonzero(table >= floors[:, None]), table.shape[1])
        return cls(profiles, subjects, table[profiles, subjects].astype(np.int64))

    @classmethod
    def joined(cls, several: Sequence["Scores"]) -> "Scores":
        nothing = [np.zeros(0, np.int64)] * len(cls._fields)
        return cls(*map(np.concatenate, zip(nothing, *several, strict=True)))

    def take(self, rows: Indices | NDArray[np.bool_]) -> "Scores":
        return Scores(*(column[rows] for column in self))

    def shifted(self, profiles: int = 0, subjects: int = 0) -> "Scores":
        return self._replace(profiles=self.profiles + profiles, subjects=self.subjects + subjects)

    def distinct(self) -> "Scores":
        """Each pair once, with the score of its best window; by profile, and then by subject."""
        return self.take(best_of_each(self.profiles, self.subjects, self.values))

    def dense(self, profiles: int, subjects: int) -> Indices:
        """The [profile, subject] table of distinct pairs, with 0 for those left out."""
        table = np.zeros((profiles, subjects), np.int64)
        table[self.profiles, self.subjects] = self.values
        return table


def best_of_each(majors: Indices, minors: Indices, values: Indices) -> Indices:
    """The first row with the highest value for each (major, minor), in the order of those."""
    keys = majors * (int(minors.max(initial=0)) + 1) + minors
    order = np.argsort(keys, kind="stable")
    if (is_first := np.diff(keys[order], prepend=-1) != 0).all():
        return order
    return np.asarray(np.lexsort((-values, keys))[is_first])
