"""The third stage: which scores can become hits. They are filtered, then cut to the top."""

import math

import numpy as np

from glsw.host.scoring.scores import Scores, Surcharges, Thresholds, best_of_each
from glsw.host.statistics.models import Floats
from glsw.search.prepare import Batch
from glsw.search.request import Search


def thresholds(search: Search, batch: Batch) -> Thresholds:
    """What the scan may leave out, because `select` would."""
    limits, statistics = search.options.limits, search.statistics
    if batch.first < search.options.all_scores:
        return Thresholds.none(len(batch.profiles))
    least = min(max(1, limits.min_score), 1 << 62)
    if statistics is None or math.isinf(limits.evalue):
        return Thresholds(np.full(len(batch.profiles), least), limits.top)
    passing = search.passing_scores
    bands = passing.query_lengths.searchsorted(batch.profiles.lengths, side="right") - 1
    by_band = np.maximum(passing.floors, least)
    amounts = (by_band - by_band[:, :1]).clip(max=255).astype(np.uint8)
    surcharges = Surcharges(passing.subject_lengths, amounts[bands]) if amounts.any() else None
    sure = np.maximum(passing.sure[bands], least)
    return Thresholds(by_band[bands, 0], limits.top, sure, surcharges)


def select(search: Search, batch: Batch, scores: Scores) -> Scores:
    """By query, then by falling score, then in database order. The plus strand wins a tie."""
    limits, records = search.options.limits, batch.views.records
    scores = scores.take(best_of_each(records[scores.profiles], scores.subjects, scores.values))
    scores = scores.take(scores.values >= limits.min_score)
    if not math.isinf(limits.evalue) and (found := evalues(search, batch, scores)) is not None:
        scores = scores.take(found <= limits.evalue)
    scores = scores.take(np.lexsort((-scores.values, records[scores.profiles])))
    if not 0 < limits.top < len(scores.values):
        return scores
    queries, rows = records[scores.profiles], np.arange(len(scores.values))
    lasts = np.minimum(queries.searchsorted(queries) + limits.top - 1, rows)
    return scores.take(scores.values == scores.values[lasts] if limits.ties else lasts == rows)


def evalues(search: Search, batch: Batch, scores: Scores) -> Floats | None:
    database = search.database
    if search.statistics is None:
        return None
    lengths = batch.profiles.lengths[scores.profiles], database.subjects.lengths(scores.subjects)
    return search.statistics.evalues(scores.values, *lengths, database.space)
