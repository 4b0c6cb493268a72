"""No length limit comes from the design."""

import numpy as np
import pytest
from oracle import mutated, oracle_scores, random_sequence
from scanning import KERNELS, scan

from glsw.host.scoring import Scoring

slow = pytest.mark.slow


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_protein_longer_than_any_texture(device, kernel):
    scoring, rng = Scoring(), np.random.default_rng(1)
    long = random_sequence(rng, 35_000)
    short = [mutated(rng, long[start : start + 60]) for start in (0, 16_360, 34_940)]
    expected = oracle_scores(scoring, short, [long])
    assert np.array_equal(scan(device, kernel, scoring, short, [long]), expected)
    assert np.array_equal(scan(device, kernel, scoring, [long], short), expected.T)


@pytest.mark.parametrize(
    "kernel", [k if k in ("tiled", "cpu") else pytest.param(k, marks=slow) for k in KERNELS]
)
def test_35000_residues_against_themselves(device, kernel):
    scoring = Scoring()
    protein = random_sequence(np.random.default_rng(2), 35_000)
    codes = scoring.alphabet.encode(protein)
    assert scan(device, kernel, scoring, [protein], [protein]) == scoring.table[codes, codes].sum()


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_short_query_against_a_bacterial_genome(device, kernel):
    scoring, rng = Scoring.dna(), np.random.default_rng(3)
    genome = random_sequence(rng, 4_600_000, "ACGT")
    query = genome[-26:-13] + genome[-12:]
    expected = oracle_scores(scoring, [query], [genome])
    assert expected == 2 * 25 - 7
    assert scan(device, kernel, scoring, [query], [genome]) == expected
