"""Scores given alignments: plainly, or with the matrix scaled to their composition."""

from typing import Any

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
    matrix: Pointer,  # the same, unless that is position-specific
    code_count: int,
    gap_first: int,
    gap_extend: int,
    adjusts: int,
    pseudocounts: Pointer,
    odds: Pointer,  # [scale, score]: e to the power of lambda x scale x score, less 1
    lowest: int,  # of those scores
    score_count: int,
    scores: Pointer,
    counts: Pointer,  # this and the next are one thread's scratch
    weights: Pointer,
) -> None:
    while not is_stopped(control):
        number = claim_task(control)
        if number >= count:
            return
        query, subject = offset(rows, tops[number]), offset(letters, lefts[number])
        path, length = offset(moves, offsets[number]), offsets[number + 1] - offsets[number]
        scale = FULL_SCALE
        if adjusts:
            for score in range(score_count):
                weights[score] = 0
            sides, tables = (query, subject, codes), (table, matrix, code_count)
            _weigh(path, length, sides, tables, pseudocounts, counts, offset(weights, -lowest))
            scale = _scale(weights, odds, score_count)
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
def _weigh(
    path: Pointer,
    length: int,
    sides: Any,
    tables: Any,
    pseudocounts: Pointer,
    counts: Pointer,
    weights: Pointer,
) -> None:
    """How often each score comes up among the pairs of letters that are not aligned."""
    (query, subject, codes), (table, matrix, code_count) = sides, tables
    for code in range(CODES):
        counts[code] = pseudocounts[code] if code < AMINO_ACIDS else 0
    row = column = 0
    for place in range(length):
        code, move = codes[subject[column]], path[place]
        counts[code] += move != GAP_IN_SUBJECT
        if move == PAIR and code < AMINO_ACIDS:
            weights[table[query[row] * code_count + code]] -= 1
        row += move != GAP_IN_QUERY
        column += move != GAP_IN_SUBJECT
    for place in range(row):
        for other in range(AMINO_ACIDS):
            weights[table[query[place] * code_count + other]] += counts[other]
    for one in range(AMINO_ACIDS):
        for other in range(AMINO_ACIDS):
            weights[matrix[one * code_count + other]] += pseudocounts[one] * counts[other]


@compiled
def _scale(weights: Pointer, odds: Pointer, score_count: int) -> int:
    """The highest at which those pairs have mean odds of at most 1."""
    low, high = _LEAST_SCALE, FULL_SCALE
    while low < high:
        middle, excess = (low + high + 1) // 2, 0.0
        for score in range(score_count):
            excess += weights[score] * odds[middle * score_count + score]
        low, high = (middle, high) if excess <= 0 else (low, middle - 1)
    return low


def totals(
    count: int,
    ranges: Pointer,  # for each alignment: its first row and letter, and the ends of its sequences
    offsets: Pointer,
    moves: Pointer,
    rows: Pointer,
    letters: Pointer,
    codes: Pointer,
    table: Pointer,
    code_count: int,
    gap_first: int,
    gap_extend: int,
    has_free_ends: int,
    scores: Pointer,
) -> None:
    """Each alignment's plain score."""
    for number in range(count):
        top, left = ranges[4 * number], ranges[4 * number + 1]
        bottom, right = ranges[4 * number + 2], ranges[4 * number + 3]
        row, column, total, previous = top, left, 0, PAIR
        for place in range(offsets[number], offsets[number + 1]):
            move = moves[place]
            if move == PAIR:
                total += table[rows[row] * code_count + codes[letters[column]]]
            elif not has_free_ends or (
                top < row < bottom if move == GAP_IN_QUERY else left < column < right
            ):
                total -= gap_extend if move == previous else gap_first
            row += move != GAP_IN_QUERY
            column += move != GAP_IN_SUBJECT
            previous = move
        scores[number] = total
