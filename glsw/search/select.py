"""The third stage: which scores can become hits. They are filtered, then cut to the top."""

import math
from dataclasses import replace

import numpy as np

from glsw.host.scoring.scores import Scores, Surcharges, Thresholds, best_of_each
from glsw.host.sequences import Flags, Indices, spans
from glsw.host.statistics.models import Floats
from glsw.search.prepare import Batch
from glsw.search.request import CUT_OFF, Search


def thresholds(search: Search, batch: Batch) -> Thresholds:
    """What the scan may leave out, because `select` would."""
    options, best = search.options, 0
    if batch.first < options.all_scores:
        return replace(Thresholds.none(len(batch.profiles)), regions=options.looks_further)
    if options.scans_for_top:
        # One more shows whether any was cut off.
        best = options.limits.top + (CUT_OFF not in search.notices)
        best *= search.database.views_per_subject
    return replace(floors(search, batch), best=best, regions=options.looks_further)


def floors(search: Search, batch: Batch) -> Thresholds:
    limits, statistics = search.options.limits, search.statistics
    least = min(max(1, limits.min_score), 1 << 62)
    if statistics is None or math.isinf(limits.evalue):
        return Thresholds(np.full(len(batch.profiles), least))
    passing = search.passing_scores
    bands = passing.query_lengths.searchsorted(batch.profiles.lengths, side="right") - 1
    by_band = np.maximum(passing.floors, least)
    amounts = (by_band - by_band[:, :1]).clip(max=255).astype(np.uint8)
    surcharges = Surcharges(passing.subject_lengths, amounts[bands]) if amounts.any() else None
    return Thresholds(by_band[bands, 0], 0, np.maximum(passing.sure[bands], least), surcharges)


def select(search: Search, batch: Batch, scores: Scores) -> Scores:
    """Where alignments may yet fail or fall in rank, the cut to the top is left for `rank`."""
    if not search.options.looks_further:
        scores = scores.take(best_of_each(*pairs_of(search, batch, scores), scores.values))
    scores = scores.take(passing(search, batch, scores))
    return scores if search.options.may_demote else scores.take(ranked(search, batch, scores, 0))


def passing(search: Search, batch: Batch, scores: Scores) -> Flags:
    limits = search.options.limits
    is_passing = (scores.values >= max(1, limits.min_score)) & ~batch.is_empty[scores.profiles]
    if not math.isinf(limits.evalue) and (found := evalues(search, batch, scores)) is not None:
        is_passing &= found <= limits.evalue
    return is_passing


def ranked(search: Search, batch: Batch, scores: Scores, most: int) -> Indices:
    """The rows of each query's top subjects, up to `most` for each. Ties go in database order."""
    limits, (rows, firsts, counts) = search.options.limits, by_subject(search, batch, scores, most)
    leaders = scores.take(rows[firsts])
    keys: list[Indices | Floats] = [-leaders.values]
    if limits.order == "evalue" and (found := evalues(search, batch, leaders)) is not None:
        keys.append(found)
    queries = batch.views.records[leaders.profiles]
    order = np.lexsort((*keys, queries))
    if 0 < limits.top < len(order):
        places = np.arange(len(order))
        lasts = np.minimum(queries[order].searchsorted(queries[order]) + limits.top - 1, places)
        is_kept = lasts == places
        if limits.ties:
            is_kept = np.all([key[order] == key[order[lasts]] for key in keys], axis=0)
        if not is_kept.all():
            search.notices[CUT_OFF] = limits.top
        order = order[is_kept]
    return rows[spans(firsts[order], counts[order])]


def by_subject(
    search: Search, batch: Batch, scores: Scores, most: int
) -> tuple[Indices, Indices, Indices]:
    """The rows by query, subject and falling score; and where each subject's best `most` lie."""
    if not search.options.looks_further:  # each has one, and they are in order
        rows = np.arange(len(scores.values))
        return rows, rows, np.ones_like(rows)
    keys = pair_keys(search, batch, scores)
    rows = np.lexsort((-scores.values, keys))
    firsts = np.flatnonzero(np.diff(keys[rows], prepend=-1))
    return rows, firsts, np.diff(firsts, append=len(rows)).clip(max=most or len(rows))


def pairs_of(search: Search, batch: Batch, scores: Scores) -> tuple[Indices, Indices]:
    """The query's and the subject's records, of which the scores are for some strand or frame."""
    return batch.views.records[scores.profiles], search.database.records_of(scores.subjects)


def pair_keys(search: Search, batch: Batch, scores: Scores) -> Indices:
    queries, subjects = pairs_of(search, batch, scores)
    return queries * len(search.database.subjects) + subjects


def evalues(search: Search, batch: Batch, scores: Scores) -> Floats | None:
    database = search.database
    if search.statistics is None:
        return None
    lengths = batch.profiles.lengths[scores.profiles], database.searched.lengths(scores.subjects)
    return search.statistics.evalues(scores.values, *lengths, database.space)
