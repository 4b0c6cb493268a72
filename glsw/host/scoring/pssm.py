"""Position-specific scoring matrices, from aligned relatives (Altschul and others 1997)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.alphabets import PROTEIN
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import LETTERS, PADDING_SCORE, Costs
from glsw.host.sequences import Bytes, Flags, Indices, offsets_of
from glsw.host.simd.records import AMINO_ACIDS
from glsw.host.statistics.composition import BACKGROUND, ungapped_lambda

GAP = PROTEIN.size
MOST_SCORE = 127

_PSEUDOCOUNTS = 14  # on SCOP40, 10 and 18 did about as well, and 5 worse
_NEIGHBOURS = 10  # on each side; their variety tells how much a column's letters are worth
_AMBIGUOUS = {"B": "ND", "J": "IL", "Z": "QE"}


class Observations(NamedTuple):
    """The letters that some sequences align with queries, which lie end to end."""

    members: Indices  # which sequence
    positions: Indices
    codes: Bytes  # or GAP

    @classmethod
    def joined(cls, several: list["Observations"]) -> "Observations":
        return cls(*map(np.concatenate, zip(*several, strict=True)))


class Pssms(NamedTuple):
    """For queries that lie end to end, as [position, amino acid], in the matrix's own units."""

    scores: NDArray[np.int8]
    percents: Bytes  # weighted, as observed

    @classmethod
    def of(cls, scoring: Scoring, codes: Bytes, offsets: Indices, seen: Observations) -> "Pssms":
        """The queries' own `codes` count as one more sequence each."""
        owners = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        own = Observations(owners + seen.members.max(initial=0) + 1, np.arange(len(codes)), codes)
        frequencies, variety = _weighted(Observations.joined([seen, own]), len(codes))
        trust = (_smoothed(variety, offsets[owners], offsets[owners + 1]) - 1).clip(min=0)[:, None]
        scale, matrix = ungapped_lambda(scoring), scoring.table[:AMINO_ACIDS, :AMINO_ACIDS]
        prior = frequencies @ np.exp(scale * matrix)
        odds = (trust * frequencies / BACKGROUND + _PSEUDOCOUNTS * prior) / (trust + _PSEUDOCOUNTS)
        is_seen = frequencies.any(axis=1, keepdims=True)
        scores = np.log(np.where(is_seen, odds, 1)) / scale
        scores = np.where(is_seen, scores.round(), scoring.table[codes, :AMINO_ACIDS])
        percents = (100 * frequencies).astype(np.uint8)
        return cls(scores.clip(-MOST_SCORE, MOST_SCORE).astype(np.int8), percents)

    @classmethod
    def plain(cls, scoring: Scoring, codes: Bytes) -> "Pssms":
        """The matrix's own rows."""
        scores = scoring.table[:, :AMINO_ACIDS].clip(-MOST_SCORE, MOST_SCORE).astype(np.int8)
        return cls(scores[codes], 100 * np.eye(GAP, AMINO_ACIDS, dtype=np.uint8)[codes])

    def take(self, positions: Indices | slice) -> "Pssms":
        return Pssms(self.scores[positions], self.percents[positions])

    def costs(self, plain: Costs, is_masked: Flags) -> Costs:
        """A table with a row for each position. Masked ones, and rare letters, score as X does."""
        table = np.full((len(self.scores) + 1, LETTERS), PADDING_SCORE, np.int32)
        table[:-1], table[:-1, :AMINO_ACIDS] = plain.table[PROTEIN.unknown], self.scores
        for letter, meanings in _AMBIGUOUS.items():
            both = self.scores[:, PROTEIN.encode(meanings)].sum(axis=1)
            table[:-1, PROTEIN.letters.index(letter)] = both // 2
        table[:-1][is_masked] = plain.table[PROTEIN.unknown]
        return replace(plain, table=table, plain=plain)


def _weighted(seen: Observations, count: int) -> tuple[NDArray[np.float64], Indices]:
    """Each position's frequencies under Henikoff's weights, and how many letters it has."""
    members, positions, codes = seen
    cells, shape = positions * (GAP + 1) + codes, (count, GAP + 1)
    counts = np.bincount(cells, minlength=count * (GAP + 1))
    variety = np.count_nonzero(counts.reshape(shape), axis=1)
    # As a mean over a sequence's own columns, so that a fragment is not outweighed in them.
    weights = np.bincount(members, 1 / (variety[positions] * counts[cells]))
    weights = weights / np.bincount(members).clip(min=1)
    sums = np.bincount(cells, weights[members], len(counts)).reshape(shape)[:, :AMINO_ACIDS]
    return sums / sums.sum(axis=1, keepdims=True).clip(min=1e-300), variety


def _smoothed(values: Indices, firsts: Indices, ends: Indices) -> NDArray[np.float64]:
    places, totals = np.arange(len(values)), offsets_of(values)
    left, right = (
        np.maximum(places - _NEIGHBOURS, firsts),
        np.minimum(places + _NEIGHBOURS + 1, ends),
    )
    return np.asarray((totals[right] - totals[left]) / (right - left))
