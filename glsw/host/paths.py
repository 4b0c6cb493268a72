"""An alignment as a path through the matrix, apart from its letters.

Of co-optimal alignments, every engine reports the same one:
- It ends in the best cell that is earliest in the subject, and then earliest in the query.
- Going back from there, it stops where H is 0. Otherwise it prefers a pair of letters, then a gap
  in the query, then a gap in the subject.
- Inside a gap, it prefers having opened the gap to having extended it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glsw.host.sequences import Bytes, Flags, Indices, gathered, offsets_of

PAIR = 1
GAP_IN_QUERY = 2  # takes a subject letter only
GAP_IN_SUBJECT = 3


@dataclass(frozen=True, eq=False)
class Path:
    query_start: int  # counted from 0
    subject_start: int
    moves: Bytes  # one for each column of the alignment


class ScatteredPaths(NamedTuple):
    """Paths whose moves lie anywhere in one array."""

    query_starts: Indices
    subject_starts: Indices
    moves: Bytes
    sources: Indices
    lengths: Indices

    def gathered(self) -> "Paths":
        moves = gathered(self.moves, self.sources, self.lengths)
        return Paths(self.query_starts, self.subject_starts, moves, offsets_of(self.lengths))


Parts = Sequence[tuple[Indices, "Paths | ScatteredPaths"]]


@dataclass(frozen=True, eq=False)
class Paths:
    """Many paths, as columns. One with no moves is yet to be traced."""

    query_starts: Indices
    subject_starts: Indices
    moves: Bytes  # end to end
    offsets: Indices

    @classmethod
    def of(cls, paths: Sequence[Path]) -> "Paths":
        return cls(
            np.array([path.query_start for path in paths], np.int64),
            np.array([path.subject_start for path in paths], np.int64),
            np.concatenate([np.zeros(0, np.uint8), *(path.moves for path in paths)]),
            offsets_of(len(path.moves) for path in paths),
        )

    @classmethod
    def placed(cls, count: int, parts: Parts) -> "Paths":
        """`count` paths, from parts that each come with their places."""
        query_starts, subject_starts, sources, lengths = np.zeros((4, count), np.int64)
        moves, done = [np.zeros(0, np.uint8)], 0
        for places, part in parts:
            query_starts[places], subject_starts[places] = part.query_starts, part.subject_starts
            sources[places], lengths[places] = done + part.sources, part.lengths
            moves.append(part.moves)
            done += len(part.moves)
        offsets, joined = offsets_of(lengths), np.concatenate(moves)
        if done != offsets[-1] or not np.array_equal(sources, offsets[:-1]):
            joined = gathered(joined, sources, lengths)
        return cls(query_starts, subject_starts, joined, offsets)

    @classmethod
    def joined(cls, several: Sequence["Paths"]) -> "Paths":
        bounds = offsets_of(map(len, several)).tolist()
        places = map(np.arange, bounds, bounds[1:])
        return cls.placed(bounds[-1], list(zip(places, several, strict=True)))

    def take(self, rows: Indices) -> "Paths":
        starts = self.query_starts[rows], self.subject_starts[rows]
        return ScatteredPaths(
            *starts, self.moves, self.sources[rows], self.lengths[rows]
        ).gathered()

    def __len__(self) -> int:
        return len(self.query_starts)

    def __getitem__(self, number: int) -> Path:
        moves = self.moves[self.offsets[number] : self.offsets[number + 1]]
        return Path(int(self.query_starts[number]), int(self.subject_starts[number]), moves.copy())

    @property
    def sources(self) -> Indices:
        return self.offsets[:-1]

    @property
    def lengths(self) -> Indices:
        return np.diff(self.offsets)

    @property
    def query_ends(self) -> Indices:
        """Just past each path, like `subject_ends`."""
        return self.query_starts + self.count(self.moves != GAP_IN_QUERY)

    @property
    def subject_ends(self) -> Indices:
        return self.subject_starts + self.count(self.moves != GAP_IN_SUBJECT)

    def flattened(self) -> Indices:
        """All of it in one array, for a self-test to compare."""
        return np.concatenate([self.query_starts, self.subject_starts, self.offsets, self.moves])

    def count(self, columns: Flags) -> Indices:
        """How many of each path's are set."""
        counts, is_traced = np.zeros(len(self), np.int64), self.lengths > 0
        counts[is_traced] = np.add.reduceat(columns, self.sources[is_traced], dtype=np.int32)
        return counts

    @property
    def untraced(self) -> Indices:
        return np.flatnonzero(self.lengths == 0)
