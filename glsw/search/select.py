"""The third stage: which scores can become hits. They are filtered, then cut to the top."""

import math

import numpy as np

from glsw.host.scoring.scores import Scores, Thresholds, best_of_each
from glsw.host.statistics.models import Floats
from glsw.search.prepare import Batch
from glsw.search.request import Search


def thresholds(search: Search, batch: Batch) -> Thresholds:
    """What the scan may leave out, because `select` would."""
    limits, statistics = search.options.limits, search.statistics
    if batch.first < search.options.all_scores:
        return Thresholds.none(len(batch.profiles))
    floors = np.full(len(batch.profiles), min(max(1, limits.min_score), 1 << 62))
    if statistics is None or math.isinf(limits.evalue):
        return Thresholds(floors, limits.top)
    # E-values depend on subject length, so a lower score may pass where a higher fails.
    lengths, which = np.unique(batch.profiles.lengths, return_inverse=True)
    space = search.database.space
    lowest = [statistics.lowest_score(limits.evalue, length, space) for length in lengths.tolist()]
    return Thresholds(np.maximum(floors, np.take(lowest, which)))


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
