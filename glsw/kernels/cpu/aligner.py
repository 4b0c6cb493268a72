"""The CPU's aligner, behind its self-test. Any thread may call these."""

from collections.abc import Callable
from functools import partial

import numpy as np

from glsw.host.alignment.aligner import CpuAligner
from glsw.host.alignment.further import Further
from glsw.host.alignment.gotoh import best_alignment
from glsw.host.paths import Paths
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import Costs, Pairs
from glsw.host.sequences import Indices
from glsw.host.simd.records import Integer
from glsw.kernels.known_answers import known_pairs
from glsw.kernels.selftest import self_test

_SMALL_TILE = 32  # so that the known pairs cross the edges of tiles
_passed: set[Integer] = set()


def exact_scores(pairs: Pairs, should_stop: Callable[[], bool]) -> Indices:
    return _tested(should_stop).scores(pairs)


def exact_paths(
    pairs: Pairs, should_stop: Callable[[], bool], scores: Indices | None = None
) -> Paths:
    """Their exact `scores`, if known, save much of the work on long pairs."""
    return _tested(should_stop).paths(pairs, scores)


def exact_further(
    pairs: Pairs, firsts: Paths, floors: Indices, most: int, should_stop: Callable[[], bool]
) -> Further:
    return _tested(should_stop).further(pairs, firsts, floors, most)


def test_all() -> None:
    for kind in np.int16, np.int32, np.int64:
        _test_once(lambda: False, kind)


def _tested(should_stop: Callable[[], bool]) -> CpuAligner:
    return CpuAligner(should_stop, partial(_test_once, should_stop))


def _test_once(should_stop: Callable[[], bool], kind: Integer) -> None:
    """The compiled code is the same for all costs, so it takes some that fit every integer."""
    if kind in _passed:
        return
    costs = Costs.of(Scoring.dna())
    known = known_pairs(costs, 2 * _SMALL_TILE, 2 * _SMALL_TILE)
    scores, paths = zip(
        *(best_alignment(costs, *known.sides(n)) for n in range(len(known))), strict=True
    )
    aligner = CpuAligner(should_stop, narrowest=kind, side=_SMALL_TILE)

    self_test(
        "the CPU's aligner",
        "this processor",
        lambda: np.append(aligner.scores(known), aligner.paths(known).flattened()),
        np.append(scores, Paths.of(paths).flattened()),
    )
    _passed.add(kind)
