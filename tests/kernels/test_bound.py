"""The bound is never below the true score, and a search by way of it loses nothing."""

from dataclasses import replace

import numpy as np
import pytest
from oracle import mutated, oracle_scores, random_sequence
from scanning import database_of, engine_of, profiles_of, scan_with

import glsw
from glsw.host.scheduling.parts import Part
from glsw.host.scheduling.scheduler import unmetered
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import Costs, Profiles
from glsw.host.scoring.scores import Thresholds
from glsw.kernels import collector, scanner, wavefront
from glsw.kernels.sides import Swapped
from glsw.kernels.wavefront_shapes import Half, Shape, variant_of

every_kernel = pytest.mark.parametrize("kernel", ["wavefront", "wavefront-half", "cpu"])


def random_scheme(rng):
    """Any matrix is also a profile, with a row for each letter."""
    scoring = Scoring(gap_open=int(rng.choice([0, 1, 5, 11])), gap_extend=int(rng.integers(4)))
    size, spread = scoring.alphabet.size, int(rng.choice([2, 6, 20]))
    matrix = rng.integers(-3 * spread, spread // 2, (size, size))
    np.fill_diagonal(matrix, rng.integers(1, spread, size))
    vars(scoring)["_table_bytes"] = matrix.astype(np.int32).tobytes()
    return scoring


def with_gaps(rng, query):
    """One gap of each kind, side by side or apart, from any row of a block to any other."""
    first, second = sorted(rng.integers(len(query) + 1, size=2))
    second = first if rng.random() < 0.3 else second
    added, lost = rng.integers(10, size=2)
    return (
        query[:first] + random_sequence(rng, added) + query[first:second] + query[second + lost :]
    )


def bounds_of(engine, profiles, subjects):
    database = database_of(subjects)
    resident = unmetered(engine.kernel.load(Part(0, database.residue_count, 1).pieces(database)))
    try:
        return unmetered(unmetered(resident.scan(profiles, 1 << 24, True)).whole())
    finally:
        resident.release()


@every_kernel
@pytest.mark.parametrize("seed", range(12))
def test_the_bound_holds_and_is_often_met(device, kernel, seed):
    rng = np.random.default_rng(seed)
    scoring = random_scheme(rng)
    queries = [random_sequence(rng, length) for length in (*rng.integers(1, 40, 4), 140)]
    subjects = [with_gaps(rng, query) or "A" for query in queries * 10]
    subjects += [random_sequence(rng, rng.integers(1, 80)) for _ in range(10)]
    with engine_of(device, kernel, scoring) as engine:
        bounds = bounds_of(engine, profiles_of(scoring, queries), subjects)
        exact = np.minimum(oracle_scores(scoring, queries, subjects), engine.kernel.bound.ceiling)
    assert (bounds >= exact).all()
    assert (bounds > exact).any()
    assert (bounds == exact).any()


@every_kernel
def test_the_bound_holds_for_a_table_with_a_row_for_each_position(device, kernel):
    rng, scoring = np.random.default_rng(1), Scoring()
    plain, query = Costs.of(scoring), random_sequence(rng, 300)
    costs = replace(plain, table=plain.table[[*scoring.alphabet.encode(query), -1]])
    subjects = [with_gaps(rng, query[start : start + 35]) for start in range(0, 280, 7)]
    with engine_of(device, kernel, costs) as engine:
        bounds = bounds_of(engine, Profiles.of(costs, [np.arange(300, dtype=np.uint16)]), subjects)
        exact = np.minimum(oracle_scores(scoring, [query], subjects), engine.kernel.bound.ceiling)
    assert (bounds >= exact).all()


@pytest.mark.parametrize(
    ("half", "rows"), [(Half.EMULATED, 32), (Half.EMULATED, 12), (Half.NONE, 16)]
)
@pytest.mark.parametrize("scan", ["exact", "bound"])
def test_streams_and_chains_in_the_shapes_of_real_gpus(device, half, rows, scan):
    scoring, rng = Scoring(), np.random.default_rng(rows)
    variant = variant_of(device, half, False)
    variant = replace(variant, tracks=16, shapes=(Shape(8, rows),), stream_strips=1)
    queries = [random_sequence(rng, n) for n in (300, 5, 530, 40, 33, 260)]
    subjects = [mutated(rng, query) for query in queries] + queries[1::2] * 10
    with engine_of(device, "wavefront", scoring, variant=variant, scan=scan) as engine:
        scores = scan_with(engine, scoring, queries, subjects, floor=30)
    expected = oracle_scores(scoring, queries, subjects)
    assert np.array_equal(scores * (scores >= 30), expected * (expected >= 30))


def family(rng):
    queries = [random_sequence(rng, length) for length in (9, 40, 70, 120)]
    subjects = [random_sequence(rng, rng.integers(5, 150)) for _ in range(150)]
    return queries, subjects + [mutated(rng, query) for query in queries * 4] * 2 + queries


@pytest.mark.parametrize("options", [{"kernel": "wavefront"}, {"device": "cpu"}], ids=str)
@pytest.mark.parametrize("arrangement", ["plain", "swapped", "pair by pair"])
def test_hits_are_those_of_the_exact_scan(options, arrangement, monkeypatch):
    queries, subjects = family(np.random.default_rng(2))
    cases = [
        {"top": 0},
        {"top": 1, "ties": True},
        {"top": 3, "evalue": np.inf},
        {"top": 12, "evalue": 100, "ties": True},
        {"top": 30, "evalue": 1e-3, "min_score": 60},
    ]

    def found(**more):
        with glsw.Searcher(subjects, **more) as searcher:
            lists = (hits for case in cases for hits in searcher.search_many(queries, **case))
            return [[(h.subject_index, h.score) for h in hits] for hits in lists], searcher.stats

    expected, stats = found(device="cpu", scan="exact")
    assert stats.bounded_cells == 0
    arranged = {
        "plain": lambda _, grid: grid.scores(),
        "swapped": lambda _, g: replace(g, resident=Swapped(g.engine.kernel, g.pieces)).scores(),
        "pair by pair": lambda _, grid: grid.pair_by_pair(),
    }
    monkeypatch.setattr(scanner.Scanner, "_arranged", arranged[arrangement])
    monkeypatch.setattr(collector, "_SMALL_TABLE", 0)
    monkeypatch.setattr(collector, "_CAPACITY", 1)
    hits, stats = found(scan="bound", **options)
    assert hits == expected
    if arrangement != "pair by pair":
        assert 0 < stats.rescored_cells < stats.bounded_cells == stats.cells
        assert "effective GCUPS" in stats.rates()


@pytest.mark.parametrize("kernel", ["wavefront-half", "cpu"])
def test_the_best_is_found_among_many_whose_bounds_overflow(device, kernel):
    scoring = Scoring()
    subjects = ["W" * length for length in (*range(190, 202), 220, *range(202, 214))]
    with engine_of(device, kernel, scoring, scan="bound") as engine:
        searcher = scanner.Scanner(
            engine, database_of([s + "P" * (260 - len(s)) for s in subjects])
        )
        found = searcher.scan(profiles_of(scoring, ["W" * 220]), Thresholds(np.array([1]), best=1))
        searcher.release()
    assert found.values.max() == 220 * 11


@pytest.mark.parametrize("are_relatives", [False, True])
def test_the_bound_is_used_only_where_it_pays(device, are_relatives):
    scoring, rng = Scoring(), np.random.default_rng(3)
    query = random_sequence(rng, 30)
    subjects = [query if are_relatives else random_sequence(rng, 30) for _ in range(400)]
    with engine_of(device, "wavefront", scoring) as engine:
        engine.kernel.bound = wavefront.Bound(1 << 20, 1.5, 4, 0)
        scores = scan_with(engine, scoring, [query], [*subjects, query], floor=60)
        assert (engine.tally.bounded_cells == 0) == are_relatives
    assert np.count_nonzero(scores) == (401 if are_relatives else 1)
