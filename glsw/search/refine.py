"""The fourth stage: the alignments of the chosen pairs."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from glsw.host.alignment.traceback import trace_many
from glsw.host.paths import Paths
from glsw.host.scoring.profiles import PADDING_SCORE, Pairs
from glsw.host.scoring.scores import Scores
from glsw.search.prepare import Batch
from glsw.search.request import Search
from glsw.search.scan import Backend


def refine(search: Search, batch: Batch, chosen: Scores, backend: Backend) -> Paths | None:
    """The CPU traces whatever the backend leaves, to the same paths."""
    if batch.first >= search.aligned:
        return None
    subjects, profiles = search.database.subjects, batch.profiles
    firsts, stops = chosen.ranges.T
    if chosen.windows is not None:  # an equally good path may start before the window
        heights, tops = profiles.lengths[chosen.profiles], profiles.offsets[chosen.profiles]
        spare = profiles.costs.best_possible(profiles.rows, tops, heights) - chosen.values
        firsts = np.maximum(firsts - profiles.costs.reach(heights, spare), 0)
    widths = np.minimum(stops, subjects.lengths(chosen.subjects)) - firsts
    lefts = subjects.offsets[chosen.subjects] + firsts
    paths = _traced(profiles.against(chosen.profiles, subjects.letters, lefts, widths), backend)
    return replace(paths, subject_starts=paths.subject_starts + firsts)


def _traced(pairs: Pairs, backend: Backend) -> Paths:
    paths = backend.align(pairs) if len(pairs) else Paths.of([])
    if not len(left := paths.untraced):
        return paths
    with backend.stats.timing("align_seconds"):
        parts = [(np.arange(len(pairs)), paths), (left, _on_cpu(pairs[left], backend))]
    return Paths.placed(len(pairs), parts)


def _on_cpu(pairs: Pairs, backend: Backend) -> Paths:
    costs, paths = pairs.costs, []
    size = int(np.count_nonzero(costs.table[0] != PADDING_SCORE))
    scheme = costs.table[:size, :size], costs.gap_first, costs.gap_extend
    for _, numbers in groupby(range(len(pairs)), pairs.tops.__getitem__):
        queries, subjects = zip(*map(pairs.sides, numbers), strict=True)
        paths += trace_many(queries[0], subjects, *scheme, backend.is_stopped)
    return Paths.of(paths)
