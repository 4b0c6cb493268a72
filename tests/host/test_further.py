"""Further alignments, against a brute-force search of the matrix with the boxes taken out."""

import numpy as np
import pytest
from oracle import every_alignment, mutated, random_sequence

from glsw.host.alignment import further
from glsw.host.alignment.aligner import CpuAligner
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import Costs, Profiles


def found_by_glsw(scoring, query, subject, floor, most=1 << 40, kind=np.int16):
    costs, zero = Costs.of(scoring), np.zeros(1, np.int64)
    letters = np.frombuffer(subject.encode(), np.uint8)
    profiles = Profiles.of(costs, [scoring.alphabet.encode(query)])
    pairs, aligner = profiles.against(zero, letters, zero, zero + len(subject)), CpuAligner()
    first = aligner.paths(pairs)
    _, scores, paths = CpuAligner(narrowest=kind).further(pairs, first, zero + floor, most)
    boxes = paths.query_starts, paths.query_ends, paths.subject_starts, paths.subject_ends
    return list(zip(*(each.tolist() for each in (scores, *boxes)), strict=True))


@pytest.mark.parametrize("seed", range(15))
def test_each_is_the_best_outside_the_earlier_boxes(seed, monkeypatch):
    monkeypatch.setattr(further, "SMALLEST_SIDE", 32)
    rng, kind = np.random.default_rng(seed), (np.int16, np.int32)[seed % 2]
    gaps = int(rng.choice([0, 1, 3, 11])), int(rng.integers(3))
    is_dna = seed % 3 > 0
    scoring = Scoring.dna(2, -3, *gaps) if is_dna else Scoring("BLOSUM62", *gaps)
    letters = "ACGT" if is_dna else "ACDEKLW"
    unit = random_sequence(rng, rng.integers(4, 30), letters)
    query, subject = (
        "".join(
            mutated(rng, unit, letters) + random_sequence(rng, rng.integers(12), letters)
            for _ in range(copies)
        )
        for copies in (3, 4)
    )
    floor = int(rng.integers(9, 16))
    expected = every_alignment(scoring, query, subject, floor)[1:]
    assert found_by_glsw(scoring, query, subject, floor, kind=kind) == expected
    assert found_by_glsw(scoring, query, subject, floor, 2, kind) == expected[:2]


def test_a_gap_may_not_cross_a_box():
    """The flanks would join across the core's box, for less than either scores."""
    rng, scoring = np.random.default_rng(0), Scoring("BLOSUM62", 5, 1)
    left, right = random_sequence(rng, 12, "ADEK"), random_sequence(rng, 12, "LMNP")
    query = "WWWWWW" + left[:9] + right[3:] + "WWWWWW"
    subject = left + "WWWWWW" + "G" * 18 + "WWWWWW" + right
    assert (
        found_by_glsw(scoring, query, subject, 20)
        == every_alignment(scoring, query, subject, 20)[1:]
    )


def test_every_copy_of_a_tandem_repeat_is_found():
    unit = random_sequence(np.random.default_rng(1), 60, "ACGT")
    found = found_by_glsw(Scoring.dna(), unit, unit * 3000, 100)
    assert found == [(120, 0, 60, start, start + 60) for start in range(60, 180_000, 60)]
