"""The engine for machines with no GPU: Opal's SIMD Smith-Waterman, on every core."""

import string
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np

from glsw.host.scheduling.batches import longest_first
from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import WAIT, Job, Step
from glsw.host.scoring.profiles import (
    PADDING,
    PADDING_SCORE,
    SCORE_LIMIT,
    Costs,
    Profiles,
)
from glsw.host.sequences import Indices, offsets_of
from glsw.kernels.known_answers import KnownScores
from glsw.kernels.protocol import SCAN, Bound, HostTable, Resident, Table
from glsw.threads import core_count

# Opal wants letters, so code n is spelled as the nth capital.
_SPELLING = np.frombuffer(string.ascii_uppercase.encode(), np.uint8)
_SIMD_LANES = 32
_MOST_PART_LETTERS = 1 << 26


class CpuKernel:
    name = "cpu"
    ceiling = SCORE_LIMIT
    bound: Bound | None = None
    width = 1

    def __init__(self, costs: Costs) -> None:
        import pyopal
        from scoring_matrices.lib import ScoringMatrix

        size = int(np.count_nonzero(costs.table[0, :PADDING] != PADDING_SCORE))
        self.letters = string.ascii_uppercase[:size]
        matrix = ScoringMatrix(costs.table[:size, :size].tolist(), alphabet=self.letters)
        self.aligner = pyopal.Aligner(matrix, gap_open=costs.gap_first, gap_extend=costs.gap_extend)
        self.spelling = _SPELLING[costs.codes].tobytes()
        KnownScores(costs, 100).check("the CPU engine", "this processor", self.load, self.ceiling)

    def part_letters(self, workspace: int) -> int:
        return min(_MOST_PART_LETTERS, workspace)

    def trim(self) -> None:
        pass

    def load(self, pieces: Pieces) -> Job[Resident]:
        yield WAIT
        return _ResidentDatabase(self, pieces)


class _ResidentDatabase:
    def __init__(self, kernel: CpuKernel, pieces: Pieces) -> None:
        import pyopal

        self._aligner = kernel.aligner
        self._order = longest_first(pieces.lengths)
        text = pieces.letters.tobytes().translate(kernel.spelling)
        starts, lengths = pieces.starts[self._order], pieces.lengths[self._order]
        spans = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        self._database = pyopal.Database((text[a:b] for a, b in spans), kernel.letters)
        self._offsets = offsets_of(lengths)
        self._cores = core_count()
        self._threads = ThreadPoolExecutor(self._cores, "glsw-cpu")
        # A unit of work fills the SIMD lanes once.
        self._units = np.append(np.arange(0, len(pieces), _SIMD_LANES), len(pieces))

    def release(self) -> None:
        self._threads.shutdown()
        self._database.clear()

    def scan(self, profiles: Profiles, workspace: int, bounded: bool) -> Job[Table]:
        table = np.zeros((len(profiles), len(self._order)), np.int64)
        for number, scores in enumerate(table):
            rows = profiles[number]
            run = partial(self._run, _SPELLING[rows].tobytes(), scores)
            yield Step(SCAN, run, len(self._units) - 1, self._offsets[self._units] * len(rows))
        return HostTable(table)

    def _run(self, query: bytes, scores: Indices, start: int, stop: int) -> None:
        """Give each core an equal share of the letters."""
        bounds = self._units[start : stop + 1]
        letters = self._offsets[bounds]
        shares = np.linspace(letters[0], letters[-1], self._cores + 1)
        cuts = np.unique(bounds[np.searchsorted(letters, shares)]).tolist()
        list(self._threads.map(partial(self._score_range, query, scores), pairwise(cuts)))

    def _score_range(self, query: bytes, scores: Indices, span: tuple[int, int]) -> None:
        start, stop = span
        results = self._aligner.align(
            query, self._database, algorithm="sw", overflow="simple", start=start, end=stop
        )
        scores[self._order[start:stop]] = [result.score for result in results]
