"""The fourth stage: the chosen pairs' alignments, any further ones, and their adjusted scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glsw.host.paths import Paths
from glsw.host.scoring.profiles import Pairs
from glsw.host.scoring.scores import Scores
from glsw.host.sequences import Flags, Indices, spans
from glsw.host.statistics.composition import rescored
from glsw.kernels.cpu.aligner import exact_further, exact_paths
from glsw.search.prepare import Batch
from glsw.search.request import Search
from glsw.search.scan import Backend
from glsw.search.select import by_subject, floors, pair_keys, passing

_ALL = 1 << 40
_TRUSTED_SHARE = 0.75  # of its score, that an alignment keeps when it is adjusted


class Alignments(NamedTuple):
    scores: Scores
    paths: Paths

    def take(self, rows: Indices) -> "Alignments":
        return Alignments(self.scores.take(rows), self.paths.take(rows))

    def scored(self, values: Indices, is_kept: Flags) -> "Alignments":
        return Alignments(self.scores._replace(values=values), self.paths).take(
            np.flatnonzero(is_kept)
        )

    def joined(self, other: "Alignments") -> "Alignments":
        both = Scores.joined([self.scores, other.scores])
        return Alignments(both, Paths.joined([self.paths, other.paths]))


def refine(
    search: Search, batch: Batch, chosen: Scores, backend: Backend
) -> tuple[Scores, Paths | None]:
    if batch.first >= search.aligned and not search.options.needs_alignments:
        return chosen, None
    most = search.options.limits.max_hsps
    found = _aligned(search, batch, chosen, backend, most)
    if not search.options.rescores or not len(found.paths):
        return found
    values, keys = _adjusted(search, batch, found, backend), pair_keys(search, batch, found.scores)
    # A biased stretch may have outscored a true alignment, and so hidden it.
    doubtful = keys[values < found.scores.values * _TRUSTED_SHARE] if most else keys[:0]
    found = found.scored(values, (values > 0) & ~np.isin(keys, doubtful))
    if len(doubtful):
        again = chosen.take(np.isin(pair_keys(search, batch, chosen), doubtful))
        others = _aligned(search, batch, again, backend, 0)
        values = _adjusted(search, batch, others, backend)
        found = found.joined(others.scored(values, values > 0))
    return found


def regions(search: Search, batch: Batch, chosen: Scores) -> Indices:
    """The (start, stop) of the subject's letters that hold each pair's alignment."""
    profiles, (firsts, stops) = batch.profiles, chosen.ranges.T
    # An equally good path may start before the best cell's window.
    if chosen.windows is not None and not search.options.looks_further:
        heights, tops = profiles.lengths[chosen.profiles], profiles.offsets[chosen.profiles]
        spare = profiles.costs.best_possible(profiles.rows, tops, heights) - chosen.values
        firsts = np.maximum(firsts - profiles.costs.reach(heights, spare), 0)
    stops = np.minimum(stops, search.database.searched.lengths(chosen.subjects))
    return np.stack([firsts, stops], axis=1)


def _aligned(
    search: Search, batch: Batch, chosen: Scores, backend: Backend, most: int
) -> Alignments:
    """The best `most` of each subject, or all that pass."""
    subjects, (firsts, stops) = search.database.searched, regions(search, batch, chosen).T
    lefts = subjects.offsets[chosen.subjects] + firsts
    pairs = batch.profiles.against(chosen.profiles, subjects.letters, lefts, stops - firsts)
    paths = traced(pairs, chosen.values, backend)
    found = Alignments(chosen._replace(windows=None), _shifted(paths, firsts))
    if not search.options.looks_further or not len(pairs):
        return found
    if most != 1:
        lowest = floors(search, batch).floors_of(chosen.profiles, subjects.lengths(chosen.subjects))
        with backend.stats.timing("align_seconds"):
            new = exact_further(
                pairs, paths, lowest, min(most or _ALL, _ALL) - 1, backend.is_stopped
            )
        scores = found.scores.take(new.owners)._replace(values=new.scores)
        found = found.joined(Alignments(scores, _shifted(new.paths, firsts[new.owners])))
    # Ties must not depend on how a device cut the subject into regions.
    scores, paths = found
    order = np.lexsort((paths.query_ends, paths.subject_ends, scores.subjects, scores.profiles))
    order = order[passing(search, batch, scores)[order]]
    rows, starts, counts = by_subject(search, batch, scores.take(order), most)
    return found.take(order[rows[spans(starts, counts)]])


def traced(pairs: Pairs, scores: Indices | None, backend: Backend) -> Paths:
    """The CPU traces whatever the backend leaves, to the same paths."""
    paths = backend.align(pairs) if len(pairs) else Paths.of([])
    if not len(left := paths.untraced):
        return paths
    with backend.stats.timing("align_seconds"):
        rest = exact_paths(
            pairs[left], backend.is_stopped, None if scores is None else scores[left]
        )
    return Paths.placed(len(pairs), [(np.arange(len(pairs)), paths), (left, rest)])


def _adjusted(search: Search, batch: Batch, found: Alignments, backend: Backend) -> Indices:
    """Adjusted for composition; and 0 for one that then fails, or that fails under a soft mask."""
    (scores, paths), subjects = found, search.database.searched
    starts, lengths = subjects.offsets[scores.subjects], subjects.lengths(scores.subjects)
    pairs = batch.profiles.against(scores.profiles, subjects.letters, starts, lengths)
    values = scores.values

    def passes(values: Indices) -> Flags:
        return passing(search, batch, scores._replace(values=values))

    with backend.stats.timing("align_seconds"):
        if lambda_ := search.database.composition_lambda:
            values = rescored(pairs, paths, lambda_, backend.is_stopped)
        if batch.softly_masked is not None:
            masked = replace(pairs, rows=batch.softly_masked)
            values = values * passes(rescored(masked, paths, 0, backend.is_stopped))
    return values * passes(values)


def _shifted(paths: Paths, letters: Indices) -> Paths:
    return replace(paths, subject_starts=paths.subject_starts + letters)
