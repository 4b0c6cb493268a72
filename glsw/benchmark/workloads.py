"""Made-up sequences. A scenario's are the same on every run and for every kernel."""

from collections.abc import Sequence

import numpy as np

from glsw.host.alphabets import DNA, Alphabet
from glsw.host.sequences import Bytes, Indices, SequenceSet, offsets_of

_QUERY_SEED, _SUBJECT_SEED, _TRIAL_SEED = range(3)


class Workloads:
    def __init__(self, alphabet: Alphabet, random: bool) -> None:
        self._alphabet, self._random = alphabet, random
        plain = alphabet.letters[: 4 if alphabet == DNA else 20]
        self._letters = np.frombuffer(plain.encode(), np.uint8)

    def query(self, length: int) -> Bytes:
        """As codes."""
        return self._alphabet.encode(self._table(_QUERY_SEED, 1, length)[0])

    def subjects(self, count: int, length: int) -> SequenceSet:
        letters = self._table(_SUBJECT_SEED, count, length).ravel()
        return _unnamed(letters, np.full(count, length))

    def trial(self) -> tuple[Bytes, SequenceSet]:
        """A query and its relatives. Unlike chance alignments, theirs need gaps of both kinds."""
        rng = np.random.default_rng(_TRIAL_SEED)
        query = rng.choice(self._letters, 70)
        relatives = []
        for gap in range(1, 7):
            flank, extra = rng.choice(self._letters, 3 * gap), rng.choice(self._letters, gap)
            relatives.append(np.concatenate([flank, query[:30], query[30 + gap :]]))
            relatives.append(np.concatenate([query[gap:40], extra, query[40:-gap], flank]))
        subjects = _unnamed(np.concatenate(relatives), [len(each) for each in relatives])
        return self._alphabet.encode(query), subjects

    def _table(self, seed: int, count: int, length: int) -> Bytes:
        size = len(self._letters)
        if self._random:
            rng = np.random.default_rng((seed, length))
            return self._letters[rng.integers(size, size=(count, length), dtype=np.uint8)]
        rotations = self._letters[np.add.outer(np.arange(size), np.arange(length)) % size]
        return np.resize(rotations, (count, length))


def _unnamed(letters: Bytes, lengths: Sequence[int] | Indices) -> SequenceSet:
    no_headers = np.zeros(0, np.uint8), np.zeros(len(lengths) + 1, np.int64)
    return SequenceSet(letters, offsets_of(lengths), *no_headers, "the test's sequences")
