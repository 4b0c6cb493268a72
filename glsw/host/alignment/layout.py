"""Alignments as BLAST lays them out, with the query reading forwards: a column for each figure."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from glsw.host.alphabets import COMPLEMENTS, DNA, Alphabet
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, PAIR, Paths
from glsw.host.scoring import Scoring
from glsw.host.sequences import Bytes, Indices, Views, flipped, gathered, offsets_of, translated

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


@dataclass(frozen=True, eq=False)
class Layouts:
    """Positions count from 1 and include both ends. Each figure is worked out on first need."""

    scoring: Scoring
    paths: Paths
    views: Views  # of the query, for each path
    query_letters: Bytes
    query_offsets: Indices  # where each path's query starts in those
    subject_letters: Bytes
    subject_offsets: Indices

    @cached_property
    def query_range(self) -> tuple[Indices, Indices]:
        starts = self.paths.query_starts
        first, last = self.views.locate(starts), self.views.locate(starts + self._query_counts - 1)
        return np.minimum(first, last) + 1, np.maximum(first, last) + 1

    @cached_property
    def subject_range(self) -> tuple[Indices, Indices]:
        """It descends on the minus strand."""
        first = self.paths.subject_starts + 1
        last, is_minus = first + self._subject_counts - 1, self.views.is_minus
        return np.where(is_minus, last, first), np.where(is_minus, first, last)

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
        return self._count(self.query_rows == self.subject_rows)

    @property
    def mismatches(self) -> Indices:
        return self.lengths - self.identities - self.gaps

    @cached_property
    def positives(self) -> Indices:
        return self._count(positive_columns(self.query_rows, self.subject_rows, self.scoring))

    @cached_property
    def query_rows(self) -> Bytes:
        """With gaps, and end to end as the paths' moves are."""
        starts = self.query_offsets + self.query_range[0] - 1
        letters = gathered(self.query_letters, starts, self._query_counts)
        return self._with_gaps(letters, GAP_IN_QUERY)

    @cached_property
    def subject_rows(self) -> Bytes:
        starts, counts = self.subject_offsets + self.paths.subject_starts, self._subject_counts
        letters = gathered(self.subject_letters, starts, counts)
        letters = flipped(letters, offsets_of(counts), self.views.is_minus, COMPLEMENTS)
        return self._with_gaps(letters, GAP_IN_SUBJECT)

    def texts(self, rows: Bytes) -> list[str]:
        """`query_rows` or `subject_rows`, cut into each alignment's."""
        text, offsets = rows.tobytes().decode(), self.paths.offsets.tolist()
        return [text[start:stop] for start, stop in pairwise(offsets)]

    @cached_property
    def _gap_runs(self) -> tuple[Indices, Indices, Bytes]:
        """Each gap's first column, length and move. Paths start and end with a pair."""
        moves = self.paths.moves
        starts = np.flatnonzero(moves[1:] != moves[:-1]) + 1
        gaps = np.flatnonzero(moves[starts] != PAIR)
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

    @cached_property
    def _forward_moves(self) -> Bytes:
        return flipped(self.paths.moves, self.paths.offsets, self.views.is_minus)

    def _with_gaps(self, letters: Bytes, gap: int) -> Bytes:
        rows = np.full(len(self.paths.moves), GAP, np.uint8)
        rows[self._forward_moves != gap] = spelled(letters, self.scoring.alphabet)
        return rows

    def _count(self, columns: NDArray[np.bool_]) -> Indices:
        return np.add.reduceat(columns, self.paths.offsets[:-1], dtype=np.int32).astype(np.int64)
