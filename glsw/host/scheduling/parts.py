"""Cuts a database into parts that fit a device, and very long subjects into windows.

An alignment that scores above zero spans at most `reach` subject letters. Windows that overlap by
that much therefore hold every alignment whole, and a subject's score is that of its best window.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glsw.host.sequences import Bytes, Indices, SequenceSet, Views, gathered, offsets_of

LONGEST_WHOLE_SUBJECT = 40_000  # longer than any protein
_SHORTEST_WINDOW = 2048
_WINDOW_TO_REACH = 8  # so an eighth of the cells are computed twice


def longest_piece(reach: int) -> int:
    return max(LONGEST_WHOLE_SUBJECT, _WINDOW_TO_REACH * reach)


def windows(lengths: Indices, reach: int | Indices) -> tuple[Views, Indices]:
    """Each window as a view of one of the sequences, and its length."""
    window = np.broadcast_to(np.maximum(_SHORTEST_WINDOW, _WINDOW_TO_REACH * reach), len(lengths))
    stride = window - reach
    is_cut = lengths > np.maximum(LONGEST_WHOLE_SUBJECT, window)
    counts = np.where(is_cut, -(-(lengths - reach) // stride), 1)
    owners = np.repeat(np.arange(len(lengths)), counts)
    starts = (np.arange(len(owners)) - offsets_of(counts)[owners]) * stride[owners]
    rest = lengths[owners] - starts
    sizes = np.where(is_cut[owners], np.minimum(rest, window[owners]), rest)
    return Views(owners, starts, np.ones_like(owners)), sizes


@dataclass(frozen=True, eq=False)
class Pieces:
    """What a kernel scores: whole subjects or windows of them, in database order."""

    letters: Bytes  # ASCII
    starts: Indices  # in `letters`
    lengths: Indices
    subjects: Indices  # in the database

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def letter_count(self) -> int:
        return int(self.lengths.sum())

    def take(self, some: Indices) -> "Pieces":
        lengths = self.lengths[some]
        letters = gathered(self.letters, self.starts[some], lengths)
        return Pieces(letters, offsets_of(lengths)[:-1], lengths, self.subjects[some])

    @property
    def has_windows(self) -> bool:
        return len(self) != int(self.subjects[-1] - self.subjects[0]) + 1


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
        (owners, starts, _), lengths = windows(np.diff(bounds), self.reach)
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
