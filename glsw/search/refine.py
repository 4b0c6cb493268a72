"""The fourth stage: the alignments of the chosen pairs."""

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
    subjects = search.database.subjects
    starts, lengths = subjects.offsets[chosen.subjects], subjects.lengths(chosen.subjects)
    pairs = batch.profiles.against(chosen.profiles, subjects.letters, starts, lengths)
    paths = backend.align(pairs) if len(pairs) else Paths.of([])
    if not len(left := paths.untraced):
        return paths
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
