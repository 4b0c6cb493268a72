"""Which scenarios a test runs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glsw.benchmark.settings import Settings
from glsw.errors import OptionError
from glsw.host.alphabets import DNA, Alphabet
from glsw.host.sequences import Bytes, SequenceSet

_LENGTH_STEPS = (8, 4, 2, 1)
_COUNT_STEPS = 4
_DEFAULT_COUNTS = tuple(2048 >> halvings for halvings in range(12))  # the thesis's batch, and less
_MOST_SCENARIOS = 1_000_000
_QUERY_SEED, _SUBJECT_SEED = range(2)


class Scenario(NamedTuple):
    query_length: int
    subject_length: int
    sequences: int

    @property
    def cells(self) -> int:
        return self.query_length * self.subject_length * self.sequences

    def __str__(self) -> str:
        return f"ref={self.query_length} comp={self.subject_length} n={self.sequences}"


@dataclass(frozen=True)
class Grid:
    query_lengths: list[int]
    subject_lengths: list[int]
    counts: list[int]
    pairs: list[tuple[int, int]]  # the (query, subject) lengths that run, by subject length

    def __len__(self) -> int:
        return len(self.pairs) * len(self.counts)

    @property
    def cells(self) -> int:
        return sum(query * subject for query, subject in self.pairs) * sum(self.counts)

    def scenarios(self) -> list[Scenario]:
        return [Scenario(*pair, count) for count in self.counts for pair in self.pairs]


def plan_grid(settings: Settings, affordable_cells: float) -> Grid:
    """What the settings leave open is made as large as `affordable_cells` allows."""
    longest = max(settings.query_length, settings.subject_length)
    steps = [settings.step] if settings.step else [-(-longest // n) for n in _LENGTH_STEPS]
    if settings.count:  # whoever sets the amount of work gets all of it
        steps = steps[:1]
    counts = [settings.count] if settings.count else _DEFAULT_COUNTS
    smallest = None
    for grid in (_grid(settings, step, count) for step in steps for count in counts):
        if grid.pairs:
            smallest = grid
            if grid.cells <= affordable_cells:
                break
    if smallest is None:
        raise OptionError(
            "stripe, square and filter leave no scenario. Drop one, or change ref, comp or s."
        )
    return smallest


def _grid(settings: Settings, step: int, count: int) -> Grid:
    queries, subjects = (
        [longest] if settings.constant_lengths else _rising(step, longest)
        for longest in (settings.query_length, settings.subject_length)
    )
    counts = [count]
    if not settings.constant_count:
        counts = sorted({1, *_rising(settings.step or -(-count // _COUNT_STEPS), count)})
    if (size := len(queries) * len(subjects) * len(counts)) > _MOST_SCENARIOS:
        raise OptionError(f"that makes {size:,} scenarios. Raise s, or add constN or constSL.")
    pairs = [(q, s) for s in subjects for q in queries if _is_wanted(settings, q, s)]
    return Grid(queries, subjects, counts, pairs)


def _rising(step: int, last: int) -> list[int]:
    return [*range(step, last, step), last]


def _is_wanted(settings: Settings, query: int, subject: int) -> bool:
    if settings.filter_equal if query == subject else settings.square:
        return False
    if settings.stripe is None:
        return True
    # The thesis prints this with ">", which would run everything except the stripe.
    position, width = settings.stripe
    return abs(position - (query + subject)) <= width / 2


class Workloads:
    """Made-up sequences. A scenario's are the same on every run and for every kernel."""

    def __init__(self, alphabet: Alphabet, random: bool) -> None:
        self._alphabet, self._random = alphabet, random
        plain = alphabet.letters[: 4 if alphabet == DNA else 20]
        self._letters = np.frombuffer(plain.encode(), np.uint8)

    def query(self, length: int) -> Bytes:
        """As codes."""
        return self._alphabet.encode(self._table(_QUERY_SEED, 1, length)[0])

    def subjects(self, count: int, length: int) -> SequenceSet:
        letters = self._table(_SUBJECT_SEED, count, length).ravel()
        return SequenceSet.unnamed(letters, length * np.arange(count + 1))

    def _table(self, seed: int, count: int, length: int) -> Bytes:
        size = len(self._letters)
        if self._random:
            rng = np.random.default_rng((seed, length))
            return self._letters[rng.integers(size, size=(count, length), dtype=np.uint8)]
        rotations = self._letters[np.add.outer(np.arange(size), np.arange(length)) % size]
        return np.resize(rotations, (count, length))
