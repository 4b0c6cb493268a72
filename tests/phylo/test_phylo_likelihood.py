import logging
import math
import os
import subprocess
import sys
from functools import cache
from random import Random

import numpy as np
import pytest
from phylo_cases import brute_force, fasta, random_edges, sequences, simulate

from glsw.buffers import programs
from glsw.buffers.device import Device
from glsw.buffers.memory import Arena
from glsw.errors import DeviceError, DeviceMemoryError, ShaderError
from glsw.options import DeviceOptions
from glsw.phylo import shader_likelihood
from glsw.phylo.backends import open_likelihood
from glsw.phylo.chain import Chain
from glsw.phylo.compute_likelihood import ComputeLikelihood
from glsw.phylo.fragment_likelihood import FragmentLikelihood
from glsw.phylo.io.newick import Edges, format_tree
from glsw.phylo.likelihood import NumpyLikelihood
from glsw.phylo.models import parse_model
from glsw.phylo.moves import moves_for
from glsw.phylo.options import Hardware
from glsw.phylo.patterns import Patterns
from glsw.phylo.running import with_likelihood
from glsw.phylo.tree import Tree

RATES, FREQUENCIES = (1.5, 6.0, 0.8, 0.4, 9.0, 1.0), (0.32, 0.29, 0.11, 0.28)
SPEEDS = (0.03338775, 0.25191592, 0.82026848, 2.89442785)  # for alpha 0.5
F = "+F{0.32,0.29,0.11,0.28}"
GTR = "GTR{1.5,6.0,0.8,0.4,9.0}" + F
FULL = GTR + "+I{0.2}+G4{0.5}"
# From IQ-TREE 2.0.7, with -te TREE -blfix -m MODEL, for the two cases below.
IQTREE = {
    "JC": (-7911.7488, -34275.5305),
    "K80{4.0}": (-7600.5918, -31881.0626),
    "HKY{4.0}" + F: (-7674.0913, -32651.6957),
    GTR: (-7789.4156, -28565.5228),
    GTR + "+I{0.2}": (-7503.7389, -18690.6620),
    GTR + "+G4{0.5}": (-7396.8890, -4402.9365),
    FULL: (-7433.2929, -3975.8111),
}
SHADERS = {"compute": ComputeLikelihood, "fragment": FragmentLikelihood}

every_back_end = pytest.mark.parametrize("kernel", ["numpy", *SHADERS])
every_shader = pytest.mark.parametrize("kernel", SHADERS)


@cache
def ordinary():
    edges = random_edges(20, 1, (0.01, 0.05, 0.2))
    return simulate(edges, 700, 2, vague=0.05), edges


@cache
def long_branches():
    edges = random_edges(130, 1, (0.002, 0.01))
    return simulate(edges, 300, 2, vague=0.05), Edges(edges.parents, [0.5] * len(edges.parents))


@pytest.fixture
def arena(device):
    with Arena(device) as opened:
        yield opened
    device.memory_cap = None


def likelihood_of(arena, kernel, states, categories, chains=1, budget_ms=250):
    patterns = Patterns.of(states)
    if kernel == "numpy":
        return NumpyLikelihood(patterns, categories, chains)
    return SHADERS[kernel](arena, patterns, categories, chains, budget_ms)


def request(edges, model=FULL):
    return Chain(0, Tree.of(edges), parse_model(model).fixed()).whole_request()


def score(arena, kernel, states, edges, model=FULL):
    asked = request(edges, model)
    return likelihood_of(arena, kernel, states, asked[0].categories).evaluate([asked])[0]


@every_back_end
@pytest.mark.parametrize("model", IQTREE)
def test_agrees_with_iqtree(arena, kernel, model):
    found = [score(arena, kernel, *case(), model) for case in (ordinary, long_branches)]
    assert found == pytest.approx(IQTREE[model], abs=1e-4 if kernel == "numpy" else 0.005)


@every_back_end
@pytest.mark.parametrize("taxa", [3, 6])
@pytest.mark.parametrize("inner", [0.0, 1e-8, 0.1, 90.0])
def test_agrees_with_brute_force(arena, kernel, taxa, inner):
    edges = random_edges(taxa, 3, (1e-7, 0.02, 0.3))
    edges.lengths[taxa:] = [inner] * (taxa - 2)
    edges.lengths[0] = inner
    states = np.random.default_rng(1).choice(np.uint8([1, 1, 1, 2, 4, 8, 5, 14, 15]), (taxa, 200))
    expected = brute_force(states, edges, RATES, FREQUENCIES, SPEEDS, 0.2)
    tolerance = 1e-5 if kernel == "numpy" else 1e-3
    assert score(arena, kernel, states, edges) == pytest.approx(expected, abs=tolerance)


@every_back_end
def test_a_tree_of_length_zero(arena, kernel):
    edges, states = random_edges(30, 1, (0.0,)), np.tile(np.uint8([1, 4, 4]), (30, 1))
    assert score(arena, kernel, states, edges) == pytest.approx(math.log(0.32 * 0.11 * 0.11))
    states[7, 0] = 2
    assert score(arena, kernel, states, edges) == -math.inf


@every_back_end
def test_thousands_of_taxa_neither_underflow_nor_overrun_a_loop(arena, kernel):
    taxa = 2500
    states = np.random.default_rng(1).choice(np.uint8([1, 2, 4, 8]), (taxa, 3))
    found = score(arena, kernel, states, random_edges(taxa, 1, (60.0,)), "JC")
    assert found == pytest.approx(3 * taxa * math.log(0.25), abs=0.01)


@every_shader
def test_a_slow_category_outlives_a_clade_that_disfavours_it(arena, kernel):
    """In a ladder's variable end it falls below float32's range, and later it dominates."""
    taxa = 400
    parents = [taxa, *range(taxa, 2 * taxa - 2), 2 * taxa - 3, -1, *range(taxa, 2 * taxa - 3)]
    edges, states = Edges(parents, [0.5] * len(parents)), np.ones((taxa, 1), np.uint8)
    states[-48:, 0] = [1, 2, 4, 8] * 12
    expected = score(arena, "numpy", states, edges)
    assert score(arena, kernel, states, edges) == pytest.approx(expected, abs=1e-3)


@every_shader
def test_heavy_patterns(arena, kernel):
    states, edges = ordinary()
    states = np.hstack([states, *[np.full((20, count), 2, np.uint8) for count in (5000, 120)]])
    expected = score(arena, "numpy", states, edges)
    assert score(arena, kernel, states, edges) == pytest.approx(expected, abs=0.01)


@every_back_end
def test_incremental_values_equal_fresh_ones(arena, kernel):
    states, choice, rng = ordinary()[0][:18, :60], parse_model("GTR+I+G4"), Random(1)
    likelihood = likelihood_of(arena, kernel, states, 4, chains=3)
    exact = likelihood_of(arena, "numpy", states, 4)
    chains = [Chain(n, Tree.random(18, 0.1, rng), choice.start, choice.free) for n in range(2)]
    for chain in chains:
        chain.begin(likelihood.evaluate([chain.whole_request()])[0])
    moves, outcomes = moves_for(18, choice.free), set()
    for _ in range(80):
        picked = rng.choices(moves, [move.weight for move in moves], k=2)
        asked = [(c, c.propose(m, rng, m.width)) for c, m in zip(chains, picked, strict=True)]
        asked = [pair for pair in asked if pair[1]]
        values = likelihood.evaluate([each for _, each in asked]) if asked else []
        for (chain, _), value in zip(asked, values, strict=True):
            outcomes.add(chain.decide(value, 1.0, rng.choice((-math.inf, math.inf))))
        for chain in chains:
            fresh = Chain(2, chain.tree, chain.model).whole_request()
            assert chain.log_likelihood == pytest.approx(likelihood.evaluate([fresh])[0], abs=1e-9)
    assert outcomes == {True, False}
    rebuilt = Chain(0, Tree.of(chains[0].tree.edges()), chains[0].model).whole_request()
    assert chains[0].log_likelihood == pytest.approx(exact.evaluate([rebuilt])[0], abs=1e-3)


@every_shader
def test_splitting_the_work_changes_no_bit(arena, kernel, monkeypatch):
    states, edges = ordinary()
    expected = score(arena, kernel, states, edges)
    monkeypatch.setattr(arena.device, "max_storage_bytes", 700_000)
    monkeypatch.setattr(shader_likelihood, "MOST_UPDATES", 7)
    likelihood, submissions = likelihood_of(arena, kernel, states, 4, budget_ms=1e-6), []
    likelihood.scheduler.on_submission = lambda *details: submissions.append(details)
    assert likelihood.evaluate([request(edges)]) == [expected]
    assert len(submissions) >= 12


@every_shader
def test_dropped_work_is_an_error(arena, kernel, monkeypatch):
    states, edges = ordinary()
    likelihood = likelihood_of(arena, kernel, states, 4)
    likelihood.evaluate([request(edges)])
    monkeypatch.setattr(programs.ComputeProgram, "run", lambda *_: None)
    monkeypatch.setattr(programs.FragmentProgram, "draw", lambda *_: None)
    with pytest.raises(DeviceError, match="cut a job short"):
        likelihood.evaluate([request(edges)])


def test_a_wrong_shader_is_never_used(arena, monkeypatch, caplog):
    original = programs.shader_source

    def miscompiled(file, defines):
        source = original(file, defines)
        return source.replace("1.0 / 24.0", "1.0 / 20.0") if file.endswith(".comp") else source

    monkeypatch.setattr(programs, "shader_source", miscompiled)
    patterns = Patterns.of(ordinary()[0])
    assert "fragment" in open_likelihood(arena, patterns, 4, 1, Hardware(DeviceOptions("gl"))).name
    assert "NumPy" in open_likelihood(arena, patterns, 4, 1, Hardware(DeviceOptions())).name
    assert "compute kernel gives wrong likelihoods" in caplog.text
    with pytest.raises(ShaderError, match="Use another --kernel"):
        open_likelihood(arena, patterns, 4, 1, Hardware(DeviceOptions(), "compute"))


def test_too_little_video_memory(arena, caplog):
    patterns, cap = Patterns.of(ordinary()[0]), 1 << 23
    with pytest.raises(DeviceMemoryError, match=r"need \d+ MB. Use fewer --runs"):
        open_likelihood(arena, patterns, 4, 8, Hardware(DeviceOptions("gl", gpu_memory=cap)))
    with caplog.at_level(logging.WARNING):
        chosen = open_likelihood(arena, patterns, 4, 8, Hardware(DeviceOptions(gpu_memory=cap)))
    assert isinstance(chosen, NumpyLikelihood)
    assert "using the CPU" in caplog.text
    assert arena.device.allocated_bytes == 0


@pytest.mark.parametrize(
    ("kind", "taxa", "sites", "device", "expected"),
    [
        ("modern", 8, 100, "auto", "NumPy"),
        ("modern", 12, 413, "auto", "compute"),
        ("modern", 50, 40, "auto", "compute"),
        ("old", 12, 413, "auto", "NumPy"),
        ("old", 50, 400, "auto", "fragment"),
        ("old", 8, 100, "gl", "fragment"),
        ("software", 50, 400, "auto", "NumPy"),
        ("modern", 50, 400, "cpu", "NumPy"),
    ],
)
def test_the_back_end_suits_the_gpu_and_the_size(monkeypatch, kind, taxa, sites, device, expected):
    original = Device.__init__

    def disguised(self, *arguments):
        original(self, *arguments)
        self.is_software, self.has_compute = kind == "software", kind != "old"

    monkeypatch.setattr(Device, "__init__", disguised)
    patterns = Patterns.of(1 << np.random.default_rng(1).integers(0, 4, (taxa, sites), np.uint8))
    hardware = Hardware(DeviceOptions(device))
    assert expected in with_likelihood(lambda chosen, _: chosen.name, patterns, 4, 1, hardware)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Mesa's settings")
def test_a_true_opengl_3_3_driver(tmp_path):
    states, edges = ordinary()
    (tmp_path / "a.fa").write_text(fasta(states))
    (tmp_path / "a.nwk").write_text(format_tree(edges, list(sequences(states))))
    command = [sys.executable, "-m", "glsw", "phylo", tmp_path / "a.fa", "--device", "gl"]
    command += ["--tree", tmp_path / "a.nwk", "--score", "--model", GTR + "+I{0.2}"]
    environment = os.environ | {"GALLIUM_DRIVER": "softpipe", "LIBGL_ALWAYS_SOFTWARE": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.stderr == ""
    assert float(result.stdout.split()[-1]) == pytest.approx(-7503.7389, abs=0.005)
