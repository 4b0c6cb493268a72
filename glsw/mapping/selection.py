"""Chooses each read's hits from all that were found. Sorting makes the order of finding moot."""

from dataclasses import dataclass

import numpy as np

from glsw.host.sequences import Bytes, Indices, offsets_of
from glsw.mapping.options import MapOptions

UNMAPPED, UNIQUE, AMBIGUOUS = range(3)

# A hit is one integer: read, mismatches, position, strand.
_READ_SHIFT = 40
_MISMATCH_SHIFT = 37
MOST_READS = 1 << (63 - _READ_SHIFT)
MOST_BASES = 1 << (_MISMATCH_SHIFT - 1)
_MOST_UNSORTED = 1 << 22


@dataclass(frozen=True, eq=False)
class Placements:
    """Hits by read; then the fewest mismatches, the earliest position and the plus strand first."""

    statuses: Bytes  # of each read
    offsets: Indices  # read i has hits offsets[i] to offsets[i + 1]
    mismatches: Indices
    positions: Indices  # in the genome's contigs, laid end to end
    minus: Indices


class Selection:
    def __init__(self, lengths: Indices, options: MapOptions) -> None:
        self.options = options
        self._is_mappable = lengths > 0
        self._hits = np.empty(0, np.int64)
        self._unsorted: list[Indices] = []

    def add(self, reads: Indices, mismatches: Indices, positions: Indices, minus: Indices) -> None:
        self._unsorted.append(
            reads << _READ_SHIFT | mismatches << _MISMATCH_SHIFT | positions << 1 | minus
        )
        if self.options.kept and sum(map(len, self._unsorted)) > _MOST_UNSORTED:
            self._sort()

    def allowances(self) -> Bytes:
        """One more than the most mismatches with which a later position could still be reported.

        A read from a repeat soon has its fill, and costs little in the rest of the genome.
        """
        options = self.options
        allowances = np.where(self._is_mappable, options.mismatches + 1, 0)
        if options.kept:
            self._sort()
            allowances = np.minimum(allowances, self._mismatches_of_rank(options.kept - 1))
        if options.reported == 1:
            allowances = np.minimum(allowances, self._mismatches_of_rank(0) + 1)
        return allowances.astype(np.uint8)

    def placements(self) -> Placements:
        self._sort()
        best, second = self._mismatches_of_rank(0), self._mismatches_of_rank(1)
        statuses = np.where(best < second, UNIQUE, AMBIGUOUS).astype(np.uint8)
        statuses[best > self.options.mismatches] = UNMAPPED
        self._keep(self.options.reported)
        hits = self._hits
        positions = hits >> 1 & (MOST_BASES - 1)
        return Placements(statuses, self._offsets(), _mismatches(hits), positions, hits & 1)

    def _sort(self) -> None:
        if self._unsorted:
            self._hits = np.sort(np.concatenate([self._hits, *self._unsorted]))
            self._unsorted.clear()
            self._keep(self.options.kept)

    def _keep(self, count: int | None) -> None:
        if count is not None and count < len(self._hits):
            reads = self._hits >> _READ_SHIFT
            self._hits = np.delete(
                self._hits, count + np.flatnonzero(reads[count:] == reads[:-count])
            )

    def _offsets(self) -> Indices:
        return offsets_of(np.bincount(self._hits >> _READ_SHIFT, minlength=len(self._is_mappable)))

    def _mismatches_of_rank(self, rank: int) -> Indices:
        """For a read with too few hits, one more than are allowed."""
        mismatches = np.full(len(self._is_mappable), self.options.mismatches + 1)
        if len(self._hits):
            offsets = self._offsets()
            reads = np.flatnonzero(np.diff(offsets) > rank)
            mismatches[reads] = _mismatches(self._hits[offsets[reads] + rank])
        return mismatches


def _mismatches(hits: Indices) -> Indices:
    return hits >> _MISMATCH_SHIFT & 7
