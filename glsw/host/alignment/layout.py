"""Alignments as BLAST lays them out, with the query reading forwards: a column for each figure."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from glsw.host.alphabets import DNA, Alphabet, complement
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, PAIR, Paths
from glsw.host.scoring import Scoring
from glsw.host.sequences import Bytes, Indices, Views, gathered

GAP = ord("-")

_SPELLINGS = {
    "protein": np.frombuffer(bytes(range(256)).upper(), np.uint8),
    "dna": np.frombuffer(DNA.letters.encode(), np.uint8)[DNA.codes()],
}


def spelled(letters: Bytes, alphabet: Alphabet) -> Bytes:
    """Letters as alignments show them: in upper case, and for DNA with T for U and N for X."""
    return _SPELLINGS[alphabet.name].take(letters)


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
        moves = self.paths.moves  # each path starts with a pair, so no gap runs into the next
        return self._count((moves != PAIR) & (moves != np.roll(moves, 1)))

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
        starts, counts = self.subject_offsets + self.subject_range[0] - 1, self._subject_counts
        letters = gathered(self.subject_letters, starts, counts, self.views.is_minus)
        if self.views.is_minus.any():
            is_minus = np.repeat(self.views.is_minus, counts)
            letters = np.where(is_minus, complement(letters), letters)
        return self._with_gaps(letters, GAP_IN_SUBJECT)

    def texts(self, rows: Bytes) -> list[str]:
        """`query_rows` or `subject_rows`, cut into each alignment's."""
        text, offsets = rows.tobytes().decode(), self.paths.offsets.tolist()
        return [text[start:stop] for start, stop in pairwise(offsets)]

    @cached_property
    def _query_counts(self) -> Indices:
        return self.lengths - self._count(self.paths.moves == GAP_IN_QUERY)

    @cached_property
    def _subject_counts(self) -> Indices:
        return self.lengths - self._count(self.paths.moves == GAP_IN_SUBJECT)

    @cached_property
    def _forward_moves(self) -> Bytes:
        offsets, is_minus = self.paths.offsets, self.views.is_minus
        if not is_minus.any():
            return self.paths.moves
        starts = np.where(is_minus, offsets[1:] - 1, offsets[:-1])
        return gathered(self.paths.moves, starts, self.lengths, is_minus)

    def _with_gaps(self, letters: Bytes, gap: int) -> Bytes:
        rows = np.full(len(self.paths.moves), GAP, np.uint8)
        rows[self._forward_moves != gap] = spelled(letters, self.scoring.alphabet)
        return rows

    def _count(self, columns: NDArray[np.bool_]) -> Indices:
        return np.add.reduceat(columns, self.paths.offsets[:-1], dtype=np.int32).astype(np.int64)
