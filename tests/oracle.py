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
