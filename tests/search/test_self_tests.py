"""A fault in any shader of the search is caught, and the results are still right."""

import numpy as np
import pytest
from driver_faults import break_shader, disguise, fallbacks
from oracle import mutated, random_sequence

import glsw
from glsw.buffers.framebuffers import FragmentCounter
from glsw.buffers.sources import SHADERS
from glsw.kernels import collector

RNG = np.random.default_rng(12)
QUERIES = [random_sequence(RNG, length) for length in (170, 30)]
SUBJECTS = [mutated(RNG, query) for query in QUERIES * 3] + [random_sequence(RNG, 90)] * 2

# The file that holds the fault; the shader that includes it; the kernel; the fault.
FAULTS = [
    ("cover.vert", "cover.vert", "tiled", "(gl_VertexID & 1) * 4", "(gl_VertexID & 1) * 2"),
    ("fold.glsl", "tiled.frag", "tiled", "row >> shift)", "0)"),
    ("fragment_pass.glsl", "tiled.frag", "tiled", "0, lastColumn)", "1, lastColumn)"),
    ("diagonal.frag", "diagonal.frag", "diagonal", "max(left.E", "min(left.E"),
    ("diagonal.frag", "diagonal.frag", "diagonal", "max(above.F", "min(above.F"),
    ("diagonal.frag", "diagonal.frag", "diagonal", "max(left.BEST", "min(left.BEST"),
    ("tiled.frag", "tiled.frag", "tiled", "score = max(max(max(", "score = min(max(max("),
    ("tiled.frag", "tiled.frag", "tiled", "score = max(max(max(", "score = max(min(max("),
    ("tiled.frag", "tiled.frag", "tiled", "score = max(max(max(", "score = max(max(min("),
    ("tiled.frag", "tiled.frag", "tiled", "best = max(best", "best = min(best"),
    ("tiled.frag", "tiled.frag", "tiled", "e = max(e", "e = min(e"),
    ("tiled.frag", "tiled.frag", "tiled", "f = max(f", "f = min(f"),
    ("tiled.frag", "tiled.frag", "tiled", "int(max(words.x", "int(min(words.x"),
    ("tiled.frag", "tiled.frag", "tiled", "max(at.row - 1", "min(at.row - 1"),
    ("clear.comp", "clear.comp", "wavefront", "at < wordCount", "at + 1u < wordCount"),
    ("clear.comp", "clear.comp", "wavefront", "void main", "vod main"),
    ("compute.glsl", "pack.comp", "wavefront", "& 3u) * 8", "& 1u) * 8"),
    ("pack.comp", "pack.comp", "wavefront", "column >= subject.y", "column + 1u >= subject.y"),
    ("wavefront.comp", "wavefront.comp", "wavefront", "% 32)", "% 32 + 1)"),
    ("wavefront_column.glsl", "wavefront.comp", "wavefront", "f = max(f", "f = min(f"),
    ("wavefront.comp", "wavefront.comp", "wavefront", "if (writesEdge)", "if (false)"),
    ("wavefront_pair.glsl", "wavefront.comp", "wavefront", "second[row]), 0)", "second[row]), 1)"),
    ("collect.comp", "collect.comp", "wavefront", "four[n] < enough", "four[n] <= enough"),
    ("collect.comp", "collect.comp", "wavefront", "(bands, vector)", "(bands, 0u)"),
    ("collect.comp", "collect.comp", "wavefront", "atLeastMine >= best", "atLeastMine >= 1u"),
    ("exchange.glsl", "pairs.comp", "wavefront", "max(THREAD, 1u) - 1u", "THREAD"),
    ("pairs.comp", "pairs.comp", "wavefront", "f = max(f", "f = min(f"),
    ("pairs.comp", "pairs.comp", "wavefront", "E[r] = max(", "E[r] = min("),
    ("pairs.comp", "pairs.comp", "wavefront", "key > (bestKey | (ROWS - 1))", "key >= bestKey"),
    ("pairs.comp", "pairs.comp", "wavefront", "= corner;\n    laneB", "= 0;\n    laneB"),
    ("pairs.comp", "pairs.comp", "wavefront", "h == matched ?", "h == matched && h > f ?"),
    ("pairs.comp", "pairs.comp", "wavefront", "E[r] = right[rightAt + r].y", "E[r] = 0"),
    ("pairs.comp", "pairs.comp", "wavefront", "column] = above;", "column].x = above.x;"),
    ("directions.glsl", "walk.comp", "wavefront", "IN_QUERY 4u", "IN_QUERY 8u"),
    ("walk.comp", "walk.comp", "wavefront", "? 0u : move", "? 0u : 0u"),
    ("walk.comp", "walk.comp", "wavefront", "walk.finished = 1u", "walk.finished = 0u"),
]


def found(**options):
    hits = glsw.compare(QUERIES, SUBJECTS, alignments=True, top=2, **options)
    return [(h.subject_index, h.score, h.query_start, h.aligned_subject) for h in hits]


@pytest.fixture(scope="module")
def right():
    return found(device="cpu")


@pytest.fixture(autouse=True)
def collect_on_the_device(monkeypatch):
    monkeypatch.setattr(collector, "_SMALL_TABLE", 0)


def test_every_shader_of_the_search_is_given_a_fault():
    ours = {name for name, path in SHADERS.items() if path.parent.name in ("common", "search")}
    assert {file for file, *_ in FAULTS} == ours


@pytest.mark.parametrize("kernel", ["diagonal", "tiled", "wavefront"])
def test_sound_shaders_pass(kernel, right, caplog):
    assert found(kernel=kernel) == right
    assert fallbacks(caplog) == []


@pytest.mark.parametrize(("file", "shader", "kernel", "old", "new"), FAULTS)
def test_a_fault_is_caught(file, shader, kernel, old, new, right, monkeypatch, caplog):
    assert old in SHADERS[file].read_text()
    break_shader(monkeypatch, shader, old, new)
    assert found(kernel=kernel) == right
    assert fallbacks(caplog)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("higher(M[2], M[3])", "M[2]"),
        ("higher(pairOf(E[block]), f)", "f"),
        ("higher(pairOf(E[block]), f)", "pairOf(E[block])"),
        ("less(f, gapBlock)", "less(f, 2u * gapFirst)"),
        ("less(inside, gapExtend)", "less(inside, gapBlock)"),
    ],
)
def test_a_bound_that_is_too_low_is_caught(old, new, right, monkeypatch, caplog):
    break_shader(monkeypatch, "wavefront.comp", old, new)
    assert found(kernel="wavefront", scan="bound") == right
    assert fallbacks(caplog)


@pytest.mark.parametrize("sound_counts", [0, 6])
def test_a_wrong_occlusion_count_leaves_the_work_to_the_cpu(
    sound_counts, right, monkeypatch, caplog
):
    """From the start, or only after the self-test, and on a device with no compute shaders."""
    take, calls = FragmentCounter.take, iter(range(10**9))

    def miscounted(counter):
        shaded, asked = take(counter)
        return shaded + (next(calls) >= sound_counts), asked

    disguise(monkeypatch, has_compute=False)
    monkeypatch.setattr(FragmentCounter, "take", miscounted)
    assert found(device="gl") == right
    assert len(fallbacks(caplog)) == 2
