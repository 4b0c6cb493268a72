"""Scores alignments again, with the matrix scaled to the composition of their letters."""

from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, PAIR
from glsw.host.simd.records import AMINO_ACIDS, CODES, FULL_SCALE
from glsw.host.simd.vectors import Pointer, claim_task, compiled, is_stopped, offset

_LEAST_SCALE = FULL_SCALE // 8


def rescore(
    control: Pointer,
    count: int,
    tops: Pointer,  # where each alignment starts in `rows`
    lefts: Pointer,
    offsets: Pointer,  # in `moves`
    moves: Pointer,
    rows: Pointer,
    letters: Pointer,
    codes: Pointer,
    table: Pointer,  # [row, code]
    code_count: int,
    gap_first: int,
    gap_extend: int,
    pseudocounts: Pointer,
    odds: Pointer,  # [scale, row, code]: e to the power of lambda x scale x score
    scores: Pointer,
    counts: Pointer,  # one thread's scratch: for the query's letters, the subject's, and pairs
) -> None:
    while not is_stopped(control):
        number = claim_task(control)
        if number >= count:
            return
        query, subject = offset(rows, tops[number]), offset(letters, lefts[number])
        path, length = offset(moves, offsets[number]), offsets[number + 1] - offsets[number]
        _count(path, length, query, subject, codes, counts)
        scale = _scale(counts, pseudocounts, odds)
        row = column = total = best = 0
        for place in range(length):
            move = path[place]
            if move == PAIR:
                total += scale * table[query[row] * code_count + codes[subject[column]]]
            else:
                total -= FULL_SCALE * (gap_extend if move == path[place - 1] else gap_first)
            total = max(total, 0)
            best = max(best, total)
            row += move != GAP_IN_QUERY
            column += move != GAP_IN_SUBJECT
        scores[number] = (best + FULL_SCALE // 2) // FULL_SCALE


@compiled
def _count(
    path: Pointer, length: int, query: Pointer, subject: Pointer, codes: Pointer, counts: Pointer
) -> None:
    for place in range((2 + CODES) * CODES):
        counts[place] = 0
    row = column = 0
    for place in range(length):
        ours, theirs, move = query[row], codes[subject[column]], path[place]
        counts[(2 + ours) * CODES + theirs] += move == PAIR
        counts[ours] += move != GAP_IN_QUERY
        counts[CODES + theirs] += move != GAP_IN_SUBJECT
        row += move != GAP_IN_QUERY
        column += move != GAP_IN_SUBJECT


@compiled
def _scale(counts: Pointer, pseudocounts: Pointer, odds: Pointer) -> int:
    """The highest at which the pairs that are not aligned have mean odds of at most 1."""
    low, high = _LEAST_SCALE, FULL_SCALE
    while low < high:
        middle, excess = (low + high + 1) // 2, 0.0
        for row in range(AMINO_ACIDS):
            line = offset(odds, (middle * AMINO_ACIDS + row) * AMINO_ACIDS)
            for code in range(AMINO_ACIDS):
                pairs = (counts[row] + pseudocounts[row]) * (
                    counts[CODES + code] + pseudocounts[code]
                )
                excess += (pairs - counts[(2 + row) * CODES + code]) * (line[code] - 1)
        low, high = (middle, high) if excess <= 0 else (low, middle - 1)
    return low
