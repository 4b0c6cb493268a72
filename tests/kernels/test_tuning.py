"""Shapes and number types for other GPUs, and the timing that chooses among them."""

import json
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from driver_faults import break_shader
from oracle import mutated, oracle_scores, random_sequence
from scanning import engine_of, scan_with

from glsw.host.scheduling.scheduler import CancelledError
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import Costs
from glsw.kernels import engine as engines
from glsw.kernels import speed, tuning
from glsw.kernels.known_answers import KnownScores
from glsw.kernels.wavefront_shapes import Half, Shape, variant_of, variants_for

SCORING = Scoring()
COSTS = Costs.of(SCORING)
H100 = {
    "16-bit exact, 32 rows": 4400.0,
    "16-bit exact, 24 rows": 4400.0,
    "16-bit bound, 24 rows": 7600.0,
    "32-bit exact, 16 rows": 2550.0,
}


def card(name="NVIDIA H100", driver="4.3.0 NVIDIA 550", extension="GL_NV_gpu_shader5"):
    facts = {"half_float_extension": extension, "shuffle_width": 32, "is_software": False}
    return SimpleNamespace(name=name, driver=driver, **facts)


@pytest.fixture
def cache(monkeypatch, tmp_path):
    """The CPU engine's compiled code stays where it is."""
    monkeypatch.setattr(tuning, "cache_folder", lambda _name: tmp_path)
    return tmp_path


@pytest.fixture
def gpu(device, monkeypatch, cache):
    """Passes for a GPU with two number types, and keeps software's small shapes."""
    variants = [variant_of(device, half, False) for half in (Half.EMULATED, Half.NONE)]
    monkeypatch.setattr(engines, "variants_for", lambda *_: variants)
    monkeypatch.setattr(device, "is_software", False)
    monkeypatch.setattr(KnownScores, "check", lambda *_: None)  # slow, and tested elsewhere
    return device


@pytest.mark.parametrize(
    ("rates", "first"),
    [
        ({}, (Half.NVIDIA, 32, 24)),
        (H100, (Half.NVIDIA, 32, 24)),
        (H100 | {"16-bit exact, 24 rows": 5000.0}, (Half.NVIDIA, 32, 24)),
        (H100 | {"16-bit exact, 24 rows": 5100.0}, (Half.NVIDIA, 24, 24)),
        (H100 | {"16-bit bound, 16 rows": 9000.0}, (Half.NVIDIA, 32, 16)),
        (H100 | {"32-bit exact, 16 rows": 4900.0, "32-bit bound, 16 rows": 8500.0}, (1, 32, 24)),
        (H100 | {"32-bit exact, 8 rows": 6000.0, "32-bit bound, 16 rows": 9000.0}, (0, 8, 16)),
    ],
)
def test_only_a_clear_win_changes_the_choice(rates, first):
    variants = tuning.tuned(variants_for(card(), COSTS), rates)
    best = variants[0]
    assert (best.half, best.shapes[0].rows, best.shapes_for(True)[0].rows) == first
    assert best.shuffle
    assert len(variants) == 4  # the rest are still there to fall back on


@pytest.mark.parametrize("text", [b"", b"\xff", b"[1]", b'{"a": "b"}', b'{"a": -1.0}'])
def test_a_damaged_cache_counts_as_none(cache, text):
    tuning._cache_file(card()).write_bytes(text)
    assert tuning.cached_rates(card()) == {}


def test_rates_belong_to_one_card_driver_and_shader(cache, monkeypatch):
    tuning._cache_file(card()).write_text(json.dumps(H100))
    assert tuning.cached_rates(card()) == H100
    assert tuning.cached_rates(card(name="NVIDIA T4")) == {}
    assert tuning.cached_rates(card(driver="4.3.0 NVIDIA 560")) == {}
    monkeypatch.setattr(tuning, "shader_source", lambda *_: "edited")
    assert tuning.cached_rates(card()) == {}


def test_timing_keeps_the_rates_of_the_shapes_that_work(device, cache, monkeypatch):
    variant = replace(variant_of(device, Half.NONE, False), bound_shapes=(Shape(8, 8),))
    monkeypatch.setattr(tuning, "variants_for", lambda *_: [variant])
    monkeypatch.setattr(tuning, "time", SimpleNamespace(perf_counter=count().__next__))
    monkeypatch.setattr(tuning, "_FIRST_LETTERS", 1024)
    break_shader(monkeypatch, "wavefront.comp", "void", "vod", lambda each: each["ROWS"] == 12)
    with pytest.raises(CancelledError):
        tuning.time_wavefront(device, 250, 1 << 24, lambda: True)
    assert not list(cache.iterdir())
    rates = tuning.time_wavefront(device, 250, 1 << 24, lambda: False)
    names = "32-bit exact, 16 rows", "32-bit exact, 8 rows", "32-bit bound, 8 rows"
    assert rates == dict.fromkeys(names, 768 * 1024 / 1e9) == tuning.cached_rates(device)
    monkeypatch.setattr(tuning, "cache_folder", lambda _name: cache / "missing")
    assert tuning.time_wavefront(device, 250, 1 << 24, lambda: False) == rates


def test_a_long_search_is_timed_once_and_later_ones_start_with_its_choice(gpu, monkeypatch):
    rates, timings = {"16-bit exact, 16 rows": 1.0, "32-bit exact, 16 rows": 2.0}, []

    def time_wavefront(*_):
        timings.append(tuning._cache_file(gpu).write_text(json.dumps(rates)))
        return rates

    monkeypatch.setattr(engines, "time_wavefront", time_wavefront)
    halves = []
    for _ in range(2):
        with engine_of(gpu, "wavefront-best", SCORING, may_change=True) as engine:
            engine.clock = count(step=20).__next__  # so a scan takes over 30 seconds
            for _ in range(3):
                assert scan_with(engine, SCORING, ["MKWCHYF"], ["MKWCHYF"]) == 51
                halves.append(engine.kernel.variant.half)
    assert halves == [Half.EMULATED] + [Half.NONE] * 5
    assert len(timings) == 1


@pytest.mark.parametrize(("cells", "objection"), [(10**9, "slow"), (10**18, "")])
def test_a_slow_gpu_is_tuned_before_it_loses_a_long_search(monkeypatch, cells, objection):
    answers = iter(["slow", ""])
    monkeypatch.setattr(speed, "_slowness", lambda _engine: next(answers))
    assert speed.speed_objection(SimpleNamespace(tune=lambda: True), cells) == objection


@pytest.mark.parametrize("name", ["Mesa Intel(R) Xe Graphics", "AMD Radeon RX 6800"])
def test_the_shapes_for_mesa(device, name):
    half = variants_for(device, COSTS)[0].half if "AMD" in name else Half.NONE
    variant, rng = variant_of(card(name, "Mesa 25"), half, False), np.random.default_rng(16)
    assert variant.rolled
    # Only the highest shape, in segments that llvmpipe can finish.
    variant = replace(variant, shapes=variant.shapes[:1], segment_words=(64, 128))
    queries = [random_sequence(rng, length) for length in (300, 7, 530, 33)]
    subjects = [mutated(rng, query) for query in queries * 9] + queries
    expected = oracle_scores(SCORING, queries, subjects)
    with engine_of(device, "wavefront", SCORING, variant=variant) as engine:
        for scan in ("exact", "bound"):
            engine.options = replace(engine.options, scan=scan)
            scores = scan_with(engine, SCORING, queries, subjects, floor=30)
            assert np.array_equal(scores * (scores >= 30), expected * (expected >= 30))
        assert engine.kernel.variant == variant
        assert engine.kernel.bound
        assert engine.tally.bounded_cells
