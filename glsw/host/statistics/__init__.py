"""Bit scores and E-values: BLAST's for the schemes that it supports, and fitted for the rest."""

import math
from dataclasses import replace

from glsw.host.scoring import DoubledScoring, Scoring
from glsw.host.statistics.fit import fit_statistics
from glsw.host.statistics.models import (
    FiniteSizeStatistics,
    LengthAdjustedStatistics,
    SearchSpace,
    Statistics,
)
from glsw.host.statistics.tables import (
    DNA_CONSTANTS,
    EVEN_SCORES_ONLY,
    PROTEIN_CONSTANTS,
    UNGAPPED_BETAS,
)

__all__ = ["SearchSpace", "Statistics", "fit_statistics", "known_statistics"]


def known_statistics(scoring: Scoring) -> Statistics | None:
    """As `blastp -comp_based_stats 0` or `blastn` computes them; None if it refuses the scheme."""
    if scoring.match is not None and scoring.mismatch is not None:
        found = _of_blastn(scoring.match, scoring.mismatch, scoring.gap_open, scoring.gap_extend)
        is_doubled = isinstance(scoring, DoubledScoring)
        return replace(found, score_step=2, bits_step=2) if found and is_doubled else found
    constants = PROTEIN_CONSTANTS.get(scoring.name)
    gaps = (scoring.gap_open, scoring.gap_extend)
    if constants is None or gaps not in constants.gapped:
        return None
    return FiniteSizeStatistics.of(
        constants.gapped[gaps], constants.ungapped, scoring.gap_first, fitted=False
    )


def _of_blastn(
    match: int, mismatch: int, gap_open: int, gap_extend: int
) -> LengthAdjustedStatistics | None:
    scale = math.gcd(match, mismatch)
    lowest_terms = (match // scale, mismatch // scale)
    constants = DNA_CONSTANTS.get(lowest_terms)
    if constants is None:
        return None
    gaps = (gap_open / scale, gap_extend / scale)
    if gaps in constants.gapped:
        lambda_, k, alpha, beta = constants.gapped[gaps]
    elif gaps[0] >= constants.ungapped_from[0] and gaps[1] >= constants.ungapped_from[1]:
        # K does not depend on the scale, though blastn's does here: it gives 1.17 for 4/-6.
        lambda_, k, entropy = constants.ungapped
        alpha, beta = lambda_ / entropy, UNGAPPED_BETAS.get((match, mismatch), 0)
    else:
        return None
    return LengthAdjustedStatistics(
        lambda_ / scale,
        k,
        fitted=False,
        alpha=alpha / scale,
        beta=beta,
        score_step=2 if lowest_terms in EVEN_SCORES_ONLY else 1,
    )
