"""The small jobs of the search's self-tests, under the very costs that the search will use."""

import hashlib
from collections.abc import Callable

import numpy as np

from glsw.host.alignment.gotoh import best_scores
from glsw.host.scheduling.batches import padded_codes
from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import Job, unmetered
from glsw.host.scoring.profiles import PADDING, PADDING_SCORE, Costs, Pairs, Profiles, Rows
from glsw.host.sequences import Bytes, Indices, offsets_of
from glsw.kernels.protocol import Resident
from glsw.kernels.selftest import self_test

WORKSPACE = 1 << 21


class KnownScores:
    """A profile of `length` rows, its relatives with gaps of both kinds, and chance matches."""

    def __init__(self, costs: Costs, length: int) -> None:
        rows, letters = _made_up(costs, 3 * length + 400)
        # The bound is tight where a gap leaves the last row of one block for the first of another.
        related = [
            _with_gaps(letters, length, length * n // 64 // 4 * 4 + n) for n in range(16, 44, 7)
        ]
        scraps = [letters[length + 11 * n :][: 2 * n + 1] for n in range(34)]
        subjects = [letters[:length], *related, *scraps]
        offsets, every = offsets_of(map(len, subjects)), np.arange(len(subjects))
        self.pieces = Pieces(np.concatenate(subjects), offsets[:-1], np.diff(offsets), every)
        each, order = [rows[:length], rows[length + 200 :][:37]], [0, 1, 0]
        self.profiles = Profiles.of(costs, [each[n] for n in order])
        codes = padded_codes(self.pieces, every, costs.codes, max(map(len, subjects)), PADDING)
        groups = codes[: -len(scraps)], codes[-len(scraps) :, : len(scraps[-1])]
        scores = [np.concatenate([best_scores(costs, one, g) for g in groups]) for one in each]
        self.scores = np.array(scores)[order]

    def check(
        self,
        what: str,
        where: str,
        load: Callable[[Pieces], Job[Resident]],
        ceiling: int,
        bounded: bool = False,
    ) -> None:
        """A bound that is too high costs only time, so it passes."""
        expected = np.minimum(self.scores, ceiling)

        def run() -> Indices:
            resident = unmetered(load(self.pieces))
            try:
                table = unmetered(resident.scan(self.profiles, WORKSPACE, bounded))
                return np.minimum(unmetered(table.whole()), expected if bounded else ceiling)
            finally:
                resident.release()

        self_test(what, where, run, expected)


def known_pairs(costs: Costs, height: int, width: int) -> Pairs:
    """Alignments across the corner and the edges of a block this large, and pairs full of ties."""
    rows, letters = _made_up(costs, height + width + 400)
    to_edge = letters[-width + 20 :]
    queries = [rows[: height + 20], rows[:40], rows[: height + 24]]
    subjects = [
        np.append(to_edge, letters[height - 20 : height + 20]),
        np.append(to_edge, np.insert(letters[:40], 18, letters[50:54])),
        np.delete(letters[height - 24 : height + 24], range(22, 26)),
    ]
    for number in range(6):
        picks = _noise(48, f"ties {number}") % (2 + number % 2)
        queries.append(rows[picks[:20]])
        subjects.append(letters[np.delete(np.append(picks[20:], picks[:20]), [34, 35])])
    queries += [rows[:60], np.delete(rows[:60], [20, 21, 22])]
    subjects += [np.delete(letters[:60], [20, 21, 22]), np.tile(letters[:60], 2)]
    offsets = offsets_of(map(len, subjects))
    return Profiles.of(costs, queries).against(
        np.arange(len(queries)), np.concatenate(subjects), offsets[:-1], np.diff(offsets)
    )


def _made_up(costs: Costs, length: int) -> tuple[Rows, Bytes]:
    """Random rows of those that score well, and the letter that each scores best with."""
    capitals = np.frombuffer(b"ACGTDEFHIKLMNPQRSVWY", np.uint8)
    by_letter = costs.table[:, costs.codes[capitals]]
    bests = by_letter.max(axis=1)
    usable = np.flatnonzero((bests > PADDING_SCORE) & (bests >= min(bests.max(), 1)))
    rows = usable[_noise(length, "rows") % len(usable)]
    kind = np.min_scalar_type(costs.padding_row)
    return rows.astype(kind), capitals[by_letter.argmax(axis=1)[rows]]


def _with_gaps(letters: Bytes, length: int, at: int) -> Bytes:
    """The first letters, with five more put in and nine left out."""
    later = at + length // 16 * 4
    return np.concatenate(
        [letters[3:at], letters[-5:], letters[at:later], letters[later + 9 : length]]
    )


def _noise(count: int, seed: str) -> Indices:
    """Unlike NumPy's generators, a hash is the same in every version, and needs no import."""
    return np.frombuffer(hashlib.shake_128(seed.encode()).digest(2 * count), "<u2").astype(np.int64)
