"""Alignments as BLAST lays them out, with the query reading forwards: a column for each figure."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.alphabets import COMPLEMENTS, DNA, Alphabet
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, PAIR, Paths
from glsw.host.scoring import Scoring
from glsw.host.sequences import (
    Bytes,
    Flags,
    Indices,
    Views,
    flipped,
    gathered,
    offsets_of,
    translated,
)

GAP = ord("-")

_SPELLINGS = {
    "protein": np.frombuffer(bytes(range(256)).upper(), np.uint8),
    "dna": np.frombuffer(DNA.letters.encode(), np.uint8)[DNA.codes()],
}


def spelled(letters: Bytes, alphabet: Alphabet) -> Bytes:
    """Letters as alignments show them: in upper case, and for DNA with T for U and N for X."""
    return translated(letters, _SPELLINGS[alphabet.name])


def positive_columns(query: Bytes, subject: Bytes, scoring: Scoring) -> NDArray[np.bool_]:
    """Which columns of an alignment count as positives."""
    is_positive: NDArray[np.bool_] = query == subject
    if scoring.alphabet != DNA:
        codes = scoring.alphabet.codes()
        is_pair = (query != GAP) & (subject != GAP)
        is_positive |= is_pair & (scoring.table[codes[query], codes[subject]] > 0)
    return is_positive


def runs_of_moves(query: Bytes, subject: Bytes) -> list[tuple[int, str]]:
    """An alignment's CIGAR operations."""
    kinds = (subject == GAP) + 2 * (query == GAP)
    starts = np.flatnonzero(np.diff(kinds, prepend=-1))
    lengths = np.diff(starts, append=len(kinds))
    return [
        (n, "MID"[kind]) for n, kind in zip(lengths.tolist(), kinds[starts].tolist(), strict=True)
    ]


class Side(NamedTuple):
    """The queries or the subjects of some paths, as they were searched but with no masks."""

    letters: Bytes
    offsets: Indices  # where each path's sequence starts in those
    views: Views


@dataclass(frozen=True, eq=False)
class Layouts:
    """Positions count from 1 and include both ends. Each figure is worked out on first need.

    An empty alignment, which a given pair may have, is at 0.
    """

    scoring: Scoring
    paths: Paths
    query: Side
    subject: Side

    @cached_property
    def query_range(self) -> tuple[Indices, Indices]:
        """It descends in a minus frame."""
        return self._range(self.query, self.paths.query_starts, self._query_counts)

    @cached_property
    def subject_range(self) -> tuple[Indices, Indices]:
        """It descends on the minus strand, and in a minus frame."""
        return self._range(self.subject, self.paths.subject_starts, self._subject_counts)

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.paths.offsets)

    @cached_property
    def gaps(self) -> Indices:
        return 2 * self.lengths - self._query_counts - self._subject_counts

    @cached_property
    def gap_opens(self) -> Indices:
        return self._sum(np.ones(len(self._gap_runs[0]), np.int64))

    @cached_property
    def identities(self) -> Indices:
        return self.paths.count(self.query_rows == self.subject_rows)

    @property
    def mismatches(self) -> Indices:
        return self.lengths - self.identities - self.gaps

    @cached_property
    def positives(self) -> Indices:
        return self.paths.count(positive_columns(self.query_rows, self.subject_rows, self.scoring))

    @cached_property
    def query_rows(self) -> Bytes:
        """With gaps, and end to end as the paths' moves are."""
        return self._rows(self.query, self.paths.query_starts, self._query_counts, GAP_IN_QUERY)

    @cached_property
    def subject_rows(self) -> Bytes:
        starts = self.paths.subject_starts
        return self._rows(self.subject, starts, self._subject_counts, GAP_IN_SUBJECT)

    def texts(self, rows: Bytes) -> list[str]:
        """`query_rows` or `subject_rows`, cut into each alignment's."""
        text, offsets = rows.tobytes().decode(), self.paths.offsets.tolist()
        return [text[start:stop] for start, stop in pairwise(offsets)]

    @cached_property
    def _gap_runs(self) -> tuple[Indices, Indices, Bytes]:
        """Each gap's first column, length and move."""
        moves = self.paths.moves
        is_edge = np.ones(len(moves) + 1, np.bool_)
        np.not_equal(moves[1:], moves[:-1], out=is_edge[1:-1])
        is_edge[self.paths.offsets] = True
        starts = np.flatnonzero(is_edge)
        gaps = np.flatnonzero(moves[starts[:-1]] != PAIR)
        return starts[gaps], starts[gaps + 1] - starts[gaps], moves[starts[gaps]]

    @cached_property
    def _query_counts(self) -> Indices:
        _, lengths, moves = self._gap_runs
        return self.lengths - self._sum(lengths * (moves == GAP_IN_QUERY))

    @cached_property
    def _subject_counts(self) -> Indices:
        _, lengths, moves = self._gap_runs
        return self.lengths - self._sum(lengths * (moves == GAP_IN_SUBJECT))

    def _sum(self, by_gap: Indices) -> Indices:
        return np.diff(offsets_of(by_gap)[self._gap_runs[0].searchsorted(self.paths.offsets)])

    @property
    def _is_flipped(self) -> Flags:
        """DNA's minus strand is searched in the query, but shown in the subject."""
        return np.asarray(self.query.views.steps == -1)

    @cached_property
    def _forward_moves(self) -> Bytes:
        return flipped(self.paths.moves, self.paths.offsets, self._is_flipped)

    def _range(self, side: Side, starts: Indices, counts: Indices) -> tuple[Indices, Indices]:
        first, last = (each * (counts > 0) for each in side.views.span(starts, starts + counts))
        return np.where(self._is_flipped, last, first), np.where(self._is_flipped, first, last)

    def _rows(self, side: Side, starts: Indices, counts: Indices, gap: int) -> Bytes:
        letters = gathered(side.letters, side.offsets + starts, counts)
        letters = flipped(letters, offsets_of(counts), self._is_flipped, COMPLEMENTS)
        rows = np.full(len(self.paths.moves), GAP, np.uint8)
        rows[self._forward_moves != gap] = spelled(letters, self.scoring.alphabet)
        return rows
