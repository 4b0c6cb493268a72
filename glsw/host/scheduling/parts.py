"""Cuts a database into parts that fit a device, and very long subjects into windows.

An alignment that scores above zero spans at most `reach` subject letters. Windows that overlap by
that much therefore hold every alignment whole, and a subject's score is that of its best window.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glsw.host.sequences import Bytes, Indices, SequenceSet, offsets_of

LONGEST_WHOLE_SUBJECT = 40_000  # longer than any protein
_SHORTEST_WINDOW = 2048
_WINDOW_TO_REACH = 8  # so an eighth of the cells are computed twice
UNBOUNDED = 1 << 40


def reach_of(query: Bytes, table: NDArray[np.int32], gap_extend: int, score: int = 1) -> int:
    """The most subject letters that an alignment of `query` with `score` or more can span."""
    if gap_extend == 0:
        return UNBOUNDED
    return len(query) + max(0, best_possible_score(query, table) - score) // gap_extend


def best_possible_score(query: Bytes, table: NDArray[np.int32]) -> int:
    return int(np.maximum(table.max(axis=1), 0)[query].sum(dtype=np.int64))


def longest_piece(reach: int) -> int:
    return max(LONGEST_WHOLE_SUBJECT, _window(reach))


def _window(reach: int) -> int:
    return max(_SHORTEST_WINDOW, _WINDOW_TO_REACH * reach)


def windows(lengths: Indices, reach: int) -> tuple[Indices, Indices, Indices]:
    """For each window: which of the sequences it is in, where it starts there, and its length."""
    window = _window(reach)
    stride = window - reach
    is_cut = lengths > longest_piece(reach)
    counts = np.where(is_cut, -(-(lengths - reach) // stride), 1)
    owners = np.repeat(np.arange(len(lengths)), counts)
    starts = (np.arange(len(owners)) - offsets_of(counts)[owners]) * stride
    rest = lengths[owners] - starts
    return owners, starts, np.where(is_cut[owners], np.minimum(rest, window), rest)


@dataclass(frozen=True, eq=False)
class Pieces:
    """What a kernel scores: whole subjects or windows of them, in database order."""

    letters: Bytes  # ASCII
    starts: Indices  # in `letters`
    lengths: Indices
    subjects: Indices  # in the database

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def has_windows(self) -> bool:
        return len(self) != int(self.subjects[-1] - self.subjects[0]) + 1

    def residues(self, index: int) -> Bytes:
        return self.letters[self.starts[index] : self.starts[index] + self.lengths[index]]


@dataclass(frozen=True)
class Part:
    """A range of the database's letters, which may start or stop inside a very long subject."""

    start: int
    stop: int
    reach: int

    def pieces(self, database: SequenceSet) -> Pieces:
        first = int(np.searchsorted(database.offsets, self.start, side="right")) - 1
        last = int(np.searchsorted(database.offsets, self.stop, side="left"))
        bounds = np.clip(database.offsets[first : last + 1], self.start, self.stop) - self.start
        owners, starts, lengths = windows(np.diff(bounds), self.reach)
        letters = np.asarray(database.letters[self.start : self.stop])
        return Pieces(letters, bounds[owners] + starts, lengths, owners + first)


def plan_parts(database: SequenceSet, most_letters: int, reach: int) -> list[Part]:
    """Parts of about equal size. One exceeds `most_letters` only to hold a single piece."""
    offsets, total = database.offsets, database.residue_count
    even_share = -(-total // -(-total // most_letters))
    size = min(most_letters, even_share + LONGEST_WHOLE_SUBJECT)
    parts: list[Part] = []
    start = stop = 0
    while stop < total:
        boundary = int(np.searchsorted(offsets, start + size, side="right")) - 1
        stop = following = int(offsets[boundary])
        if stop <= start:
            stop = following = int(offsets[boundary + 1])
            if stop - start > max(size, longest_piece(reach)):
                stop = start + max(size, longest_piece(reach))
                following = stop - reach
        parts.append(Part(start, stop, reach))
        start = following
    return parts
