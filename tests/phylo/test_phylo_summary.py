"""The summary of sampled runs, and the files and pictures made of both."""

import math
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from Bio import Phylo

from glsw.errors import OptionError
from glsw.phylo.estimates import effective_size, estimate
from glsw.phylo.io.files import SampleFiles, output_paths, write_summary
from glsw.phylo.io.newick import read_tree
from glsw.phylo.io.plots import draw_trace, draw_tree, plot_trace, plot_tree
from glsw.phylo.samples import Samples
from glsw.phylo.summary import split_deviation, summarise

NAMES = ["a", "b-1", "c", "d", "e"]
DE, LONG_DE, CD, BD = (
    read_tree(text, "abcde")
    for text in (
        "(a:1,b:1,(c:1,(d:1,e:1):2):1);",
        "(a:3,b:1,(c:1,(d:1,e:1):4):1);",
        "(a:1,b:1,(e:1,(c:1,d:1):9):1);",
        "(a:1,c:1,(e:1,(b:1,d:1):1):1);",
    )
)


def wander(count, memory, seed):
    values = np.random.default_rng(seed).normal(size=count)
    for step in range(1, count):
        values[step] += memory * values[step - 1]
    return values


def run_of(trees, seed=0, memory=0.0, centre=10.0):
    values = wander(len(trees), memory, seed).tolist()
    rows = [[10.0 * n, value - 500, 0.1, centre + value] for n, value in enumerate(values)]
    return Samples(["Gen", "LnL", "LnPr", "TL"], rows, trees)


def test_estimates():
    found = estimate([np.array([*range(19), 100.0])])
    assert (found.mean, found.median, found.hpd) == (13.55, 10, (0, 18))
    # Sums of squares of 2 and 2 + 2 give a variance of 1.5 within runs; between them it is 0.5.
    found = estimate([np.array([1.0, 2, 3]), np.array([2.0, 3, 4])])
    assert found.psrf == pytest.approx(math.sqrt(2 / 3 + 1.5 * 0.5 / 1.5))


@pytest.mark.parametrize("memory", [0, 0.8])
def test_effective_size_follows_theory(memory):
    expected = 50_000 * (1 - memory) / (1 + memory)
    assert effective_size(wander(50_000, memory, 1)) == pytest.approx(expected, rel=0.1)


def test_splits_and_consensus():
    runs = [run_of([BD, DE, LONG_DE, DE, LONG_DE]), run_of([BD, DE, LONG_DE, CD, CD])]
    summary = summarise("abcde", runs, 0.25)
    assert summary.splits == {frozenset("cde"): 1, frozenset("de"): 0.75, frozenset("cd"): 0.25}
    assert summary.split_deviation == split_deviation(runs, 0.25)
    assert summary.split_deviation == pytest.approx(2 / 3 * 0.5 / math.sqrt(2))
    assert summary.newick.replace("0000e+00", "") == (
        "(a:1.75,b:1.00,(c:1.00,(d:1.00,e:1.00)0.750:3.00)1.000:1.00);"
    )


def test_rare_splits_do_not_count_towards_the_deviation():
    runs = [run_of([DE] * 19 + [CD]), run_of([DE] * 20)]
    assert split_deviation(runs, 0) == pytest.approx(0.05 / math.sqrt(2) / 2)


def test_a_tie_is_left_unresolved():
    summary = summarise(NAMES, [run_of([DE, BD])], 0)
    assert summary.consensus.edges.parents == [5, 5, 5, 5, 5, -1]
    assert "0 of 2 splits resolved" in str(summary)


def test_warnings():
    def warnings(trees=(DE,) * 400, **second):
        runs = [run_of([DE] * 400, 1, second.get("memory", 0)), run_of(list(trees), 2, **second)]
        return " ".join(summarise(NAMES, runs, 0.25).warnings)

    assert warnings() == ""
    assert "disagree about the tree" in warnings([CD] * 400)
    assert "disagree about TL:" in warnings(centre=12)
    assert "too few independent samples of LnL, TL:" in warnings(memory=0.95)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("run_count", [1, 2])
@pytest.mark.parametrize("samples", [1, 2, 5])
@pytest.mark.parametrize("tree", [DE, read_tree("(a:1,b:1,c:1);", "abc")])
def test_very_few_samples(tmp_path, run_count, samples, tree):
    names = NAMES[: len(tree.parents) // 2 + 1]
    summary = summarise(names, [run_of([tree] * samples, n) for n in range(run_count)], 0.25)
    constant = summary.parameters["LnPr"]
    assert (constant.standard_deviation, constant.hpd) == (0, (0.1, 0.1))
    assert math.isnan(constant.ess)
    assert math.isnan(constant.psrf)
    assert math.isnan(summary.split_deviation) == (run_count == 1)
    assert "too few to tell" in summary.warnings[0]
    assert "nan" not in str(summary)
    write_summary(tmp_path / "x", summary)
    assert sorted(read_tree(tmp_path / "x.con.tre", names).lengths) == sorted(tree.lengths)


def test_burnin_must_be_a_fraction():
    with pytest.raises(OptionError, match="burn-in"):
        summarise(NAMES, [run_of([DE])], 25)


@pytest.mark.parametrize(
    ("run_count", "ends"), [(1, ["p", "t"]), (2, ["run1.p", "run1.t", "run2.p", "run2.t"])]
)
def test_files(tmp_path, run_count, ends):
    names = ["a", "b-1", "Homo sapiens", "d|x", "e(2), z:1"]
    runs = [run_of([DE, DE, DE, CD], seed) for seed in range(run_count)]
    SampleFiles(tmp_path / "x", names).update(runs)
    write_summary(tmp_path / "x", summarise(names, runs, 0))
    paths = [Path(path) for path in output_paths(tmp_path / "x", run_count)]
    assert [path.name for path in paths] == [f"x.{end}" for end in [*ends, "con.tre", "con.nwk"]]
    assert set(paths) == set(tmp_path.iterdir())
    assert np.loadtxt(paths[0], skiprows=2) == pytest.approx(np.array(runs[0].rows), rel=1e-9)
    for path in paths[1], *paths[-2:]:
        assert set(read_tree(path, names).splits) == set(DE.splits)
    for path, form in (paths[-2], "nexus"), (paths[-1], "newick"):
        tree = Phylo.read(path, form)
        assert [tip.name.strip("'") for tip in tree.get_terminals()] == names
        assert [clade.confidence for clade in tree.get_nonterminals()[1:]] == [1, 0.75]
        assert tree.total_branch_length() == pytest.approx(8)


@pytest.mark.skipif(not shutil.which("mb"), reason="needs MrBayes")
def test_mrbayes_reads_the_files_and_agrees(tmp_path):
    runs = [run_of([DE, CD, DE, BD] * 50, 1, 0.7), run_of([DE, DE, DE, CD] * 50, 2, 0.7, 11)]
    SampleFiles(tmp_path / "x", NAMES).update(runs)
    matrix = "".join(f"{name} ACGT\n" for name in NAMES)
    (tmp_path / "x").write_text(
        f"#NEXUS\nbegin data; dimensions ntax=5 nchar=4; format datatype=dna;\nmatrix\n{matrix};\n"
        "end;\nbegin mrbayes; set autoclose=yes nowarn=yes; sump; sumt; quit; end;\n"
    )
    said = subprocess.run(
        ["mb", "x"], cwd=tmp_path, input="", capture_output=True, text=True, check=True
    ).stdout
    summary = summarise(NAMES, runs, 0.25)
    ours = summary.parameters["TL"]
    last_line = (tmp_path / "x.pstat").read_text().splitlines()[-1:]
    theirs = np.loadtxt(last_line, usecols=(1, 2, 5, 7, 8))
    expected = [ours.mean, ours.standard_deviation**2, ours.median, ours.ess / 2, ours.psrf]
    assert theirs == pytest.approx(expected, rel=1e-5)
    assert f"deviation of split frequencies = {summary.split_deviation:.6f}" in said
    assert set(read_tree(tmp_path / "x.con.tre", NAMES).splits) == set(DE.splits)


def test_what_the_pictures_show():
    runs = [run_of([DE, DE, DE, CD] * 5, seed) for seed in (1, 2)]
    runs[0].rows[0][1] = -9000
    panels = draw_trace(runs, 0.25).axes
    assert [axes.get_title("left") for axes in panels] == ["LnL", "LnPr", "TL"]
    assert panels[2].lines[1].get_ydata().tolist() == [row[3] for row in runs[1].rows]
    assert panels[0].get_ylim()[0] > -510
    texts = draw_tree(summarise(NAMES, runs, 0)).axes[0].texts
    depths = {text.get_text(): text.xy[0] for text in texts}
    assert depths == {"a": 1, "b-1": 1, "c": 2, "d": 4, "e": 4, "1.00": 1, "0.75": 3}


@pytest.mark.parametrize(
    ("end", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_pictures_are_saved(tmp_path, end, start):
    runs = [run_of([DE])]
    plot_trace(runs, 0.25, tmp_path / f"trace.{end}")
    plot_tree(summarise(["$x^$", *NAMES[1:]], runs, 0.25), tmp_path / f"tree.{end}")
    assert [path.read_bytes()[: len(start)] for path in tmp_path.iterdir()] == [start, start]
