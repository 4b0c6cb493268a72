"""Biopython's aligner as the judge of scores, and seeded sequences to try it on."""

import numpy as np
from Bio.Align import PairwiseAligner, substitution_matrices

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"


def aligner_for(scoring):
    matrix = substitution_matrices.Array(scoring.alphabet.letters, 2, scoring.table.astype(float))
    return PairwiseAligner(
        mode="local",
        substitution_matrix=matrix,
        open_gap_score=-scoring.gap_first,
        extend_gap_score=-scoring.gap_extend,
    )


def oracle_scores(scoring, queries, subjects):
    aligner = aligner_for(scoring)
    return np.array([[int(aligner.score(q, s)) for s in subjects] for q in queries])


def random_sequence(rng, length, letters=AMINO_ACIDS):
    return (
        np.frombuffer(letters.encode(), np.uint8)[rng.integers(len(letters), size=length)]
        .tobytes()
        .decode()
    )


def mutated(rng, sequence, letters=AMINO_ACIDS, rate=0.15):
    """A relative, with substitutions and with gaps of both kinds."""
    result, position = [], 0
    while position < len(sequence):
        chance = rng.random()
        if chance < rate / 6:
            position += int(rng.integers(1, 6))
        elif chance < rate / 3:
            result.append(random_sequence(rng, rng.integers(1, 6), letters))
        else:
            result.append(random_sequence(rng, 1, letters) if chance < rate else sequence[position])
            position += 1
    return "".join(result) or sequence


def relative_of_length(rng, sequence, length, letters=AMINO_ACIDS):
    """Ends in a relative of `sequence`, so that the best cell lies near the far edge."""
    return (random_sequence(rng, length, letters) + mutated(rng, sequence, letters))[-length:]


def every_alignment(scoring, query, subject, floor):
    """(score, query start, end, subject start, end) of the best, the best outside its box, and on.

    The whole matrix is filled afresh for each, a cell at a time.
    """
    scores = scoring.table[np.ix_(*map(scoring.alphabet.encode, (query, subject)))].tolist()
    is_free, found = np.ones((len(query), len(subject)), bool), []
    while True:
        score, *box = _best_outside(scores, is_free.tolist(), scoring.gap_first, scoring.gap_extend)
        if score < floor:
            return found
        found.append((score, *box))
        is_free[box[0] : box[1], box[2] : box[3]] = False


def _best_outside(scores, is_free, first, extend):
    """Each state holds its score, and the cell where its alignment starts."""
    nothing, height = (0, None), len(scores)
    best, left, across = (0, 0, 0, 0, 0), [nothing] * (height + 1), [nothing] * (height + 1)

    def gap(opened, extended):
        choices = (opened[0] - first, opened[1]), (extended[0] - extend, extended[1])
        return max(nothing, *choices, key=lambda state: state[0])

    for column in range(len(scores[0])):
        here, down = [nothing], nothing
        for row in range(height):
            if not is_free[row][column]:
                across[row + 1] = down = nothing
                here.append(nothing)
                continue
            paired = left[row][0] + scores[row][column], left[row][1] or (row, column)
            across[row + 1], down = gap(left[row + 1], across[row + 1]), gap(here[row], down)
            here.append(max(nothing, paired, across[row + 1], down, key=lambda state: state[0]))
            if (score := here[-1][0]) > best[0]:
                best = score, here[-1][1][0], row + 1, here[-1][1][1], column + 1
        left = here
    return best
