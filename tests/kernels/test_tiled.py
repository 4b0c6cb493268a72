"""The packed profile, and batches that narrow as their subjects end."""

import numpy as np
import pytest
from oracle import mutated, oracle_scores, random_sequence, relative_of_length
from scanning import scan

from glsw.host.scoring import Scoring


@pytest.mark.parametrize("scores", [(127, -128), (128, -128), (127, -129), (10_000, -10_000)])
def test_scores_on_both_sides_of_a_byte(device, scores):
    scoring, rng = Scoring.dna(*scores, 200, 100), np.random.default_rng(7)
    queries = [random_sequence(rng, length, "ACGT") for length in (7, 8, 9, 50)]
    subjects = [mutated(rng, query, "ACGT") for query in queries * 3]
    expected = oracle_scores(scoring, queries, subjects)
    assert np.array_equal(scan(device, "tiled", scoring, queries, subjects), expected)


def test_scores_on_both_sides_of_what_a_word_holds(device):
    # 15 bits go to the gap state, so a word holds scores below 131,072.
    scoring, lengths = Scoring.dna(4096, -1, 10_000, 10_000), (31, 32, 33, 80)
    scores = scan(device, "tiled", scoring, ["A" * 80], ["A" * length for length in lengths])
    assert scores.tolist() == [[4096 * length for length in lengths]]


@pytest.mark.parametrize("kernel", ["diagonal", "tiled"])
@pytest.mark.parametrize(
    ("max_size", "render_to_texture"), [(1024, True), (1024, False), (256, True)]
)
def test_subjects_that_end_in_different_passes(
    device, kernel, max_size, render_to_texture, monkeypatch
):
    monkeypatch.setattr(device, "max_texture_size", max_size)
    scoring, rng = Scoring(), np.random.default_rng(8)
    queries = [random_sequence(rng, 270), "WC"]
    subjects = [relative_of_length(rng, queries[0], n) for n in rng.integers(1, 200, 300)]
    scores = scan(
        device,
        kernel,
        scoring,
        queries,
        subjects,
        batch_size=200,
        render_to_texture=render_to_texture,
    )
    assert np.array_equal(scores, oracle_scores(scoring, queries, subjects))
