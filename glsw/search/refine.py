"""The fourth stage: the alignments of the chosen pairs."""

from dataclasses import replace

import numpy as np

from glsw.host.paths import Paths
from glsw.host.scoring.profiles import Pairs
from glsw.host.scoring.scores import Scores
from glsw.host.sequences import Indices
from glsw.kernels.cpu.aligner import exact_paths
from glsw.search.prepare import Batch
from glsw.search.request import Search
from glsw.search.scan import Backend


def refine(search: Search, batch: Batch, chosen: Scores, backend: Backend) -> Paths | None:
    """The CPU traces whatever the backend leaves, to the same paths."""
    if batch.first >= search.aligned:
        return None
    subjects, (firsts, stops) = search.database.subjects, regions(search, batch, chosen).T
    lefts = subjects.offsets[chosen.subjects] + firsts
    pairs = batch.profiles.against(chosen.profiles, subjects.letters, lefts, stops - firsts)
    paths = _traced(pairs, chosen.values, backend)
    return replace(paths, subject_starts=paths.subject_starts + firsts)


def regions(search: Search, batch: Batch, chosen: Scores) -> Indices:
    """The (start, stop) of the subject's letters that hold each pair's alignment."""
    profiles, (firsts, stops) = batch.profiles, chosen.ranges.T
    if chosen.windows is not None:  # an equally good path may start before the window
        heights, tops = profiles.lengths[chosen.profiles], profiles.offsets[chosen.profiles]
        spare = profiles.costs.best_possible(profiles.rows, tops, heights) - chosen.values
        firsts = np.maximum(firsts - profiles.costs.reach(heights, spare), 0)
    stops = np.minimum(stops, search.database.subjects.lengths(chosen.subjects))
    return np.stack([firsts, stops], axis=1)


def _traced(pairs: Pairs, scores: Indices, backend: Backend) -> Paths:
    paths = backend.align(pairs) if len(pairs) else Paths.of([])
    if not len(left := paths.untraced):
        return paths
    with backend.stats.timing("align_seconds"):
        traced = exact_paths(pairs[left], backend.is_stopped, scores[left])
    return Paths.placed(len(pairs), [(np.arange(len(pairs)), paths), (left, traced)])
