"""Every kernel against Biopython."""

from dataclasses import replace

import numpy as np
import pytest
from oracle import AMINO_ACIDS, mutated, oracle_scores, random_sequence, relative_of_length
from scanning import KERNELS, engine_of, scan, scan_with

from glsw.host.scheduling import parts
from glsw.host.scoring import Scoring
from glsw.kernels import collector, scanner
from glsw.kernels.wavefront_shapes import Half, Shape, variant_of

every_kernel = pytest.mark.parametrize("kernel", KERNELS)

SCHEMES = {
    "blosum62": Scoring("BLOSUM62"),
    "blosum45": Scoring("BLOSUM45"),
    "pam30": Scoring("PAM30"),
    "linear gaps": Scoring("BLOSUM80", 0, 2),
    "free gaps": Scoring("BLOSUM62", 0, 0),
    "flat gaps": Scoring("PAM250", 7, 0),
    "huge gaps": Scoring("BLOSUM62", 10_000, 10_000),
    "dna": Scoring.dna(),
    "harsh mismatch": Scoring.dna(5, -9000, 1, 1),
    "huge scores": Scoring.dna(9000, -7000, 9000, 3000),
}


def around(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})


@every_kernel
@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_matrix_and_gap_costs(device, kernel, scheme):
    scoring = SCHEMES[scheme]
    rng = np.random.default_rng(list(scheme.encode()))
    letters = scoring.alphabet.letters + ("ACGT" * 10 if scoring.match else AMINO_ACIDS)
    queries = [random_sequence(rng, length, letters) for length in (1, 37, 150)]
    subjects = [random_sequence(rng, rng.integers(1, 120), letters) for _ in range(20)]
    subjects += [mutated(rng, query, letters) for query in queries * 3]
    expected = oracle_scores(scoring, queries, subjects)
    assert np.array_equal(scan(device, kernel, scoring, queries, subjects), expected)


@every_kernel
def test_asymmetric_matrix(device, kernel, tmp_path):
    path = tmp_path / "skewed"
    path.write_text("  A C G T\nA 3 2 -5 -5\nC -6 3 -4 1\nG -1 -4 3 -7\nT -3 -8 0 3\n")
    scoring, rng = Scoring(path, 4, 1), np.random.default_rng(1)
    sequences = [random_sequence(rng, 60, "ACGT") for _ in range(6)]
    expected = oracle_scores(scoring, sequences, sequences)
    assert not np.array_equal(expected, expected.T)
    assert np.array_equal(scan(device, kernel, scoring, sequences, sequences), expected)


@every_kernel
def test_lengths_around_tiles_strips_and_segments(device, kernel):
    scoring, rng = Scoring(), np.random.default_rng(2)
    ancestor = random_sequence(rng, 400)
    queries = [relative_of_length(rng, ancestor, n) for n in around(2, 16, 32, 128, 256, 384)]
    subjects = [relative_of_length(rng, ancestor, n) for n in around(2, 12, 24, 128, 256)]
    expected = oracle_scores(scoring, queries, subjects)
    assert np.array_equal(scan(device, kernel, scoring, queries, subjects), expected)


@every_kernel
@pytest.mark.parametrize("count", [1, 31, 32, 33, 2047, 2048, 2049])
def test_subject_counts_around_bundles_and_batches(device, kernel, count):
    scoring, rng = Scoring(), np.random.default_rng(count)
    queries = [random_sequence(rng, 20)]
    subjects = [random_sequence(rng, rng.integers(1, 30)) for _ in range(count)]
    expected = oracle_scores(scoring, queries, subjects)
    assert np.array_equal(scan(device, kernel, scoring, queries, subjects), expected)


@pytest.mark.parametrize("kernel", ["diagonal", "tiled"])
@pytest.mark.parametrize(("batch_size", "max_size"), [(1, 1024), (7, 1024), (2048, 128)])
def test_any_batch_size_and_small_textures(device, kernel, batch_size, max_size, monkeypatch):
    monkeypatch.setattr(device, "max_texture_size", max_size)
    scoring, rng = Scoring(), np.random.default_rng(3)
    queries = [random_sequence(rng, 300), "W"]
    subjects = [relative_of_length(rng, queries[0], n) for n in (700, 300, *range(5, 50, 3))]
    scores = scan(device, kernel, scoring, queries, subjects, batch_size=batch_size)
    assert np.array_equal(scores, oracle_scores(scoring, queries, subjects))


@pytest.mark.parametrize(
    ("half", "shape"),
    [(Half.EMULATED, Shape(8, 32)), (Half.EMULATED, Shape(8, 24)), (Half.NONE, Shape(8, 16))],
)
def test_the_shapes_that_real_gpus_use(device, half, shape):
    scoring, rng = Scoring(), np.random.default_rng(4)
    variant = replace(variant_of(device, half, False), tracks=16, shapes=(shape,))
    ancestor = random_sequence(rng, 800)
    queries = [relative_of_length(rng, ancestor, n) for n in (23, 385, 800, 24, 25)]
    subjects = [relative_of_length(rng, ancestor, n) for n in (900, *rng.integers(1, 200, 70))]
    scores = scan(device, "wavefront", scoring, queries, subjects, variant=variant)
    assert np.array_equal(scores, oracle_scores(scoring, queries, subjects))


@every_kernel
def test_scores_on_both_sides_of_each_ceiling(device, kernel):
    subjects = ["A" * length for length in (2047, 2048, 2049, 2051)]
    assert scan(device, kernel, Scoring.dna(1, -1), ["A" * 2060], subjects).tolist() == [
        [2047, 2048, 2049, 2051]
    ]
    past_floats = scan(device, kernel, Scoring.dna(9999, -1), ["A" * 1701], ["A" * 1701, "A"])
    assert past_floats.tolist() == [[9999 * 1701, 9999]]


@every_kernel
def test_an_alignment_is_found_wherever_windows_and_parts_cut(device, kernel, monkeypatch):
    for module in (parts, scanner):
        monkeypatch.setattr(module, "LONGEST_WHOLE_SUBJECT", 300)
    monkeypatch.setattr(parts, "_SHORTEST_WINDOW", 16)
    monkeypatch.setattr(parts, "_WINDOW_TO_REACH", 2)
    scoring, rng = Scoring.dna(5, -9, 1, 1), np.random.default_rng(5)
    query = random_sequence(rng, 20, "ACG")
    stretched = query[:10] + "T" * 40 + query[10:]
    subjects = ["T" * before + stretched + "T" * (1300 - before) for before in range(0, 1300, 17)]
    with engine_of(device, kernel, scoring) as engine:
        monkeypatch.setattr(engine.kernel, "part_letters", lambda _: 700)
        scores = scan_with(engine, scoring, [query], subjects)
    assert np.array_equal(scores, oracle_scores(scoring, [query], subjects))
    assert scores.min() == 100 - 41


@pytest.mark.parametrize(("floor", "best"), [(1, 10), (30, 0), (12, 300), (2, 0)])
def test_selection_on_the_device_keeps_all_that_is_wanted(device, floor, best, monkeypatch):
    monkeypatch.setattr(collector, "_SMALL_TABLE", 0)
    monkeypatch.setattr(collector, "_CAPACITY", 500)
    scoring, rng = Scoring(), np.random.default_rng(6)
    queries = [random_sequence(rng, 30) for _ in range(3)]
    subjects = [random_sequence(rng, rng.integers(1, 40)) for _ in range(3000)]
    with engine_of(device, "wavefront", scoring) as engine:
        scores = scan_with(engine, scoring, queries, subjects, floor, best)
    for got, expected in zip(scores, oracle_scores(scoring, queries, subjects), strict=True):
        lowest = max(floor, np.sort(expected)[-best] if best else 0)
        assert np.array_equal(got[expected >= lowest], expected[expected >= lowest])
        assert np.array_equal(got[got > 0], expected[got > 0])
        assert best != 10 or np.count_nonzero(got) < 100
