"""From a query's scores to its hits: filtered first, then by score, then in database order."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from glsw.host.scores import Found, Wanted
from glsw.host.sequences import Indices, SequenceSet
from glsw.host.statistics import SearchSpace, Statistics
from glsw.options import HitLimits

_FIRST_LOOK = 4  # E-values are slow, so they are worked out for a few times `top` first


class Ranked(NamedTuple):
    subject: int
    score: int
    strand: Literal["+", "-"]
    bit_score: float | None
    evalue: float | None


@dataclass(frozen=True, eq=False)
class Ranking:
    database: SequenceSet
    space: SearchSpace
    statistics: Statistics | None
    limits: HitLimits

    def wanted(self, query_length: int) -> Wanted:
        floor = max(1, self.limits.min_score)
        if self.statistics is None or math.isinf(self.limits.evalue):
            return Wanted(floor, self.limits.top)
        # E-values depend on subject length, so a lower score may pass where a higher fails.
        lowest = self.statistics.lowest_score(self.limits.evalue, query_length, self.space)
        return Wanted(max(floor, lowest))

    def rank(self, query_length: int, by_strand: Mapping[str, Found]) -> list[Ranked]:
        limits, statistics = self.limits, self.statistics
        # The lowest bit notes the strand, so that plus wins a tie.
        subjects, keys = Found.best_of(
            [Found(f.indices, 2 * f.scores + (strand == "+")) for strand, f in by_strand.items()]
        )
        scores = keys >> 1
        kept = np.flatnonzero(scores >= limits.min_score)
        kept = kept[np.argsort(-scores[kept], kind="stable")]
        kept = kept[self._significant(query_length, subjects[kept], scores[kept])]
        if 0 < limits.top < len(kept):
            last = scores[kept[limits.top - 1]]
            kept = kept[scores[kept] >= last] if limits.ties else kept[: limits.top]
        subjects, scores = subjects[kept], scores[kept]
        bits = evalue_list = [None] * len(kept)
        if statistics is not None:
            lengths = self.database.lengths(subjects)
            bits = statistics.bit_scores(scores).tolist()
            evalue_list = statistics.evalues(scores, query_length, lengths, self.space).tolist()
        strands: list[Literal["+", "-"]] = ["+" if key & 1 else "-" for key in keys[kept].tolist()]
        return list(map(Ranked, subjects.tolist(), scores.tolist(), strands, bits, evalue_list))

    def _significant(self, query_length: int, subjects: Indices, scores: Indices) -> Indices:
        """The places in a descending list that pass the E-value filter, as far as they matter."""
        limits = self.limits
        if self.statistics is None or math.isinf(limits.evalue):
            return np.arange(len(scores))
        count = _FIRST_LOOK * limits.top or len(scores)
        while True:
            lengths = self.database.lengths(subjects[:count])
            evalues = self.statistics.evalues(scores[:count], query_length, lengths, self.space)
            passing = np.flatnonzero(evalues <= limits.evalue)
            if count >= len(scores):
                return passing
            if len(passing) >= limits.top and scores[count] < scores[passing[limits.top - 1]]:
                return passing
            count *= _FIRST_LOOK
