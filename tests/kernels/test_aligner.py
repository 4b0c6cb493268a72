"""The device must give the very alignments that the CPU does."""

import numpy as np
import pytest
from oracle import mutated, oracle_scores, random_sequence, relative_of_length
from scanning import engine_of, pairs_of

from glsw.host.alignment.aligner import CpuAligner
from glsw.host.paths import Paths
from glsw.host.scoring import Scoring


def spelled(path):
    return path.query_start, path.subject_start, path.moves.tolist()


def check(device, scoring, texts, **options):
    scores = [oracle_scores(scoring, [query], [subject]).item() for query, subject in texts]
    pairs = pairs_of(scoring, texts)[np.flatnonzero(scores)]
    with engine_of(device, "wavefront", scoring, **options) as engine:
        assert engine.exact_scores(pairs).tolist() == [score for score in scores if score]
        paths = Paths.placed(len(pairs), engine.paths(pairs))
    expected = CpuAligner().paths(pairs)
    is_traced = np.diff(paths.offsets) > 0
    for number in np.flatnonzero(is_traced):
        assert spelled(paths[number]) == spelled(expected[number])
    return is_traced.tolist()


@pytest.mark.parametrize(
    "scoring",
    [
        Scoring(),
        Scoring("PAM30", 0, 3),
        Scoring("BLOSUM62", 4, 0),
        Scoring.dna(),
        Scoring.dna(1, -1, 0, 1),
        Scoring.dna(1, -1, 0, 0),
        Scoring.dna(3, -20, 1, 1),
    ],
    ids=str,
)
def test_ties_break_as_on_the_cpu(device, scoring):
    rng = np.random.default_rng(1)
    texts = []
    for _ in range(60):
        letters = "ACGT"[: rng.integers(1, 5)]
        query = random_sequence(rng, rng.integers(1, 90), letters)
        texts.append((query, relative_of_length(rng, query, rng.integers(1, 120), letters)))
    assert all(check(device, scoring, texts))


def test_lengths_around_lanes_blocks_and_walks(device):
    rng = np.random.default_rng(2)
    ancestor = random_sequence(rng, 1100)
    sizes = [
        (7, 9),
        (8, 8),
        (63, 511),
        (64, 512),
        (65, 513),
        (256, 1024),
        (257, 1025),
        (1100, 1023),
    ]
    texts = [tuple(relative_of_length(rng, ancestor, n) for n in size) for size in sizes]
    assert all(check(device, Scoring(), texts, budget_ms=1))


def test_a_gene_in_a_genome_and_the_reverse(device):
    rng = np.random.default_rng(3)
    gene, noise = random_sequence(rng, 80, "ACGT"), random_sequence(rng, 45_000, "ACGT")
    copy = mutated(rng, gene, "ACGT")
    genome = noise[:30_000] + copy + noise[30_000:] + copy
    assert all(check(device, Scoring.dna(), [(gene, genome), (genome, gene)]))


def test_a_pair_too_large_for_the_device_is_left_to_the_cpu(device):
    rng = np.random.default_rng(4)
    long = random_sequence(rng, 1500)
    texts = [(long[:50], long), (long, mutated(rng, long)), (long[:90], long[40:])]
    assert check(device, Scoring(), texts, gpu_memory=1 << 21) == [True, False, True]
