"""The CPU kernel: its bound, its widening integers, and the ways round them."""

import itertools
import threading
import time

import numpy as np
import pytest
from oracle import mutated, oracle_scores, random_sequence
from scanning import database_of, profiles_of, scan_with

from glsw.errors import ShaderError
from glsw.host.alignment.gotoh import best_scores
from glsw.host.scheduling.parts import Part
from glsw.host.scheduling.scheduler import CancelledError, unmetered
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import LETTERS, PADDING_SCORE, Costs, Profiles
from glsw.host.simd import cores, native
from glsw.kernels.cpu import aligner, kernel, lanes
from glsw.kernels.cpu.kernel import CpuKernel
from glsw.kernels.engine import Engine
from glsw.options import DeviceOptions


def pieces_of(subjects):
    database = database_of(subjects)
    return Part(0, database.residue_count, 1 << 30).pieces(database)


def table_of(cpu, profiles, subjects, bounded=False):
    resident = unmetered(cpu.load(pieces_of(subjects)))
    return unmetered(unmetered(resident.scan(profiles, 1 << 20, bounded)).whole())


def family(rng, letters, lengths=(1, 7, 40, 130)):
    queries = [random_sequence(rng, length, letters) for length in lengths]
    relatives = [mutated(rng, query, letters, rate) for query in queries for rate in (0, 0.1, 0.4)]
    return queries, relatives + [random_sequence(rng, n, letters) for n in range(1, 140, 2)]


@pytest.mark.parametrize("few_cells", [0, 10**8])
@pytest.mark.parametrize(
    "scoring",
    [
        Scoring(),
        Scoring("PAM30"),
        Scoring("BLOSUM62", 0, 4),
        Scoring("BLOSUM62", 5, 0),
        Scoring("BLOSUM62", 150, 1),
        Scoring.dna(),
    ],
    ids=str,
)
def test_scores_are_biopythons_and_bounds_no_lower(monkeypatch, scoring, few_cells):
    monkeypatch.setattr(kernel, "_FEW_CELLS", few_cells)
    monkeypatch.setattr(cores, "_CELLS_WORTH_A_THREAD", 1000)
    letters = scoring.alphabet.letters[: 4 if scoring.match else 20]
    queries, subjects = family(np.random.default_rng(1), letters)
    expected, profiles = oracle_scores(scoring, queries, subjects), profiles_of(scoring, queries)
    cpu = CpuKernel(profiles.costs)
    for _ in range(2):  # the second scan starts with what the first has learnt
        assert table_of(cpu, profiles, subjects).tolist() == expected.tolist()
    bounds = table_of(cpu, profiles, subjects, bounded=True)
    assert (bounds >= np.minimum(expected, cpu.bound.ceiling)).all()
    assert (bounds[0] == expected[0]).all()  # one row leaves no room for a gap


@pytest.mark.parametrize("seed", range(40))
def test_any_profile_with_any_costs(monkeypatch, seed):
    """Its subjects are the profile's best letters with one gap, so that the bound is tight."""
    monkeypatch.setattr(kernel, "_PAIRWISE_COST", [0.1, 4, 1000][seed % 3])
    monkeypatch.setattr(lanes, "_UNIT_ROWS", 50)
    rng = np.random.default_rng(seed)
    high, low, opening, extend = rng.choice([1, 3, 5, 9, 12, 30, 127, 128, 200, 40_000], 4)
    opening, extend = (int(rng.choice([0, cost, cost % 7])) for cost in (opening, extend))
    table = np.full((301, LETTERS), PADDING_SCORE, np.int32)
    table[:-1, :25], best = rng.integers(-low, 1, (300, 25)), rng.integers(25, size=300)
    table[np.arange(300), best] = rng.integers(1, high + 1, 300)
    costs = Costs(table, opening + extend, extend, (np.arange(256) - 65).astype(np.uint8) % 25)
    each = [rng.integers(300, size=length).astype(np.uint16) for length in (30, 1, 9, 61)]
    coded = [best[rows] for rows in each]
    for at, size in itertools.product(range(10, 15), (1, 2, 3, 4, 5, 8, 9)):
        coded += [np.delete(coded[0], range(at, at + size)), np.insert(coded[0], at, best[:size])]
    expected = np.array(
        [[best_scores(costs, rows, subject[None])[0] for subject in coded] for rows in each]
    )
    subjects = [bytes((65 + subject).tolist()).decode() for subject in coded]
    cpu, profiles = CpuKernel(Costs.of(Scoring())), Profiles.of(costs, each)
    assert table_of(cpu, profiles, subjects).tolist() == expected.tolist()
    assert (table_of(cpu, profiles, subjects, bounded=True) >= np.minimum(expected, 255)).all()


@pytest.mark.parametrize("match", [1, 257])
def test_scores_at_the_end_of_an_integers_range(monkeypatch, match):
    monkeypatch.setattr(kernel, "_PAIRWISE_COST", 1000)
    profiles = profiles_of(Scoring.dna(match, -1), ["A" * 260])
    lengths = [126, 127, 128, 254, 255, 256]  # 255 x 257 is 2^16 - 1
    found = table_of(CpuKernel(profiles.costs), profiles, ["A" * n for n in lengths])
    assert found.tolist() == [[match * n for n in lengths]]


@pytest.mark.parametrize("best", [0, 2])
def test_a_search_by_the_bound_loses_nothing(best):
    scoring, (queries, subjects) = Scoring(), family(np.random.default_rng(2), "ARNDCQEGHILK")
    expected = oracle_scores(scoring, queries, subjects)
    engine = Engine(None, Costs.of(scoring), DeviceOptions(scan="bound"))
    found = scan_with(engine, scoring, queries, subjects, floor=30, best=best)
    matters = expected >= np.maximum(30, np.sort(expected)[:, -best, None])
    assert engine.tally.bounded_cells
    assert (found == expected)[matters | (found > 0)].all()


@pytest.mark.parametrize("bounded", [False, True])
def test_stops_inside_one_long_subject(monkeypatch, bounded):
    monkeypatch.setattr(kernel, "_PAIRWISE_COST", 10**6)
    profiles, deadline = profiles_of(Scoring.dna(), ["ACGT" * 100_000]), float("inf")
    cpu, before = (
        CpuKernel(profiles.costs, lambda: time.monotonic() > deadline),
        threading.enumerate(),
    )
    deadline = time.monotonic() + 0.2
    with pytest.raises(CancelledError):
        table_of(cpu, profiles, ["ACGT" * 100_000], bounded)
    for thread in set(threading.enumerate()) - set(before):
        thread.join()
    assert time.monotonic() < deadline + 1


def test_wrong_code_fails_its_self_test(monkeypatch):
    profiles, call = profiles_of(Scoring(), ["ACD"]), native.call

    def with_free_gaps(*arguments):
        call(
            *(
                0 if type(each) is int and each == profiles.costs.gap_first else each
                for each in arguments
            )
        )

    monkeypatch.setattr(native, "call", with_free_gaps)
    with pytest.raises(ShaderError, match="the CPU engine gives wrong results"):
        CpuKernel(profiles.costs)

    monkeypatch.setattr(native, "call", lambda *_: None)
    monkeypatch.setattr(aligner, "_passed", set())
    pieces = pieces_of(["ACD"])
    pairs = profiles.against(pieces.subjects, pieces.letters, pieces.starts, pieces.lengths)
    with pytest.raises(ShaderError, match="the CPU's aligner gives wrong results"):
        aligner.exact_scores(pairs, lambda: False)
