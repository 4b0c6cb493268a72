"""`glsw test`, and the thesis's spellings, as a user types them."""

import csv
import re
import shlex
from pathlib import Path

import pytest

from glsw.benchmark import kernels as timed_kernels
from glsw.buffers.framebuffers import CopyingRing
from glsw.buffers.sources import SHADERS
from glsw.cli.main import main
from glsw.errors import DeviceError

SMALL = "ref=24 comp=16 s=8 n=8"
LAST_LINE = "cell = vec4(score, gapInQuery, gapInSubject, max(score, max(left.BEST, above.BEST)));"


@pytest.fixture
def glsw(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("q.fa").write_text(">q\nMKTAYIAKQRQISFVKSHFSRQ\n")
    Path("db.fa").write_text(">near\nMKTAYIAKQRWWQISFVKSHFSRQ\n>far\nMKTAYIAGG\n")
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.fixture
def copies(monkeypatch):
    seen, draw = [], CopyingRing.draw
    monkeypatch.setattr(CopyingRing, "draw", lambda *args: seen.append(draw(*args)))
    return seen


def write_shader(old, new):
    source = SHADERS["diagonal.frag"].read_text()
    assert old in source
    Path("mine.frag").write_text(source.replace(old, new))


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.parametrize("mode", ["test", "-t", "--test"])
def test_results_have_the_thesis_sections_and_agree_with_the_csv(glsw, mode):
    code, out, err = glsw(f"{mode} {SMALL} -q filter --frame-budget 50 fp=tiled csv=all.csv")
    assert (code, err) == (0, "")
    rows = rows_of("all.csv")
    best = max(rows, key=lambda row: int(row["relevant_cups"]))
    arguments, _, scenario, *matrices, per_count = Path("results.txt").read_text().split("\n\n")
    assert arguments == f"-t {SMALL} filter fp=tiled csv=all.csv"
    columns = "ref", "comp", "n", "total_cups", "relevant_cups"
    assert re.findall(r": (\d+)", scenario.replace(",", "")) == [best[name] for name in columns]
    assert f"{int(best['relevant_cups']):,}" in out
    layer = {(row["ref"], row["comp"]): row for row in rows if row["n"] == best["n"]}
    for matrix, column in zip(matrices, ("relevant_cups", "total_cups"), strict=True):
        title, header, *lines = matrix.splitlines()
        assert title.startswith("4 RESULTS (best layer only)")
        assert header.split()[1:] == ["8", "16", "24"]
        for line, comp in zip(lines, ("8", "16"), strict=True):
            values = [
                layer[ref, comp][column] if ref != comp else "0" for ref in header.split()[1:]
            ]
            assert line.split() == [comp, *values]
    lines = [line.split() for line in per_count.splitlines()[2:]]
    assert [line[2] for line in lines] == ["1", "8"]
    assert [best[name] for name in columns] in lines


def test_all_kernels_and_the_cpu_side_by_side(glsw):
    code, out, _ = glsw(f"test {SMALL} fp=all norandom i=2 r=mine.txt csv=a.csv plot=a.png")
    kernels = {row["kernel"] for row in rows_of("a.csv")}
    assert code == 0
    assert kernels >= {"diagonal", "tiled", "cpu"}
    assert {line.split()[0] for line in out.splitlines()[1:]} == kernels
    assert f"SIDE BY SIDE:\n{out}" in Path("mine.txt").read_text()
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_a_matrix_file_and_results_on_stdout(glsw):
    Path("bases").write_text("  A C G T\nA 3 2 -5 -5\nC -6 3 -4 1\nG -1 -4 3 -7\nT -3 -8 0 3\n")
    code, out, _ = glsw(f"test {SMALL} blosum=bases r=-")
    assert code == 0
    assert out.startswith("-t ref=24")
    assert "bases, gap open 5, extend 2" in out


def test_only_nortt_copies(glsw, copies):
    assert (glsw(f"test {SMALL} fp=tiled rtt")[0], len(copies)) == (0, 0)
    assert glsw(f"test {SMALL} nortt")[0] == 0
    assert copies


def test_without_opengl_the_cpu_is_tested(glsw, monkeypatch):
    def refuse(_):
        raise DeviceError("no OpenGL.")

    monkeypatch.setattr(timed_kernels, "open_device", refuse)
    code, out, err = glsw(f"test {SMALL}")
    assert (code, out.splitlines()[1].split()[0]) == (0, "cpu")
    assert "using the CPU: no OpenGL" in err
    assert glsw(f"test {SMALL} fp=tiled")[0] == 1


def test_a_right_shader_of_the_users_passes(glsw):
    write_shader("corner.H + substitution", "substitution + corner.H")
    code, out, _ = glsw(f"test {SMALL} fp=mine.frag")
    assert (code, out.splitlines()[1].split()[0]) == (0, "mine.frag")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (LAST_LINE, "cell = vec4(0.0);", "(0 for "),
        (LAST_LINE, "cell = vec4(1e9);", "(16,777,216 for "),
        (LAST_LINE, "cell = vec4(uintBitsToFloat(0x7FC00000u));", "wrong results"),
        (LAST_LINE, LAST_LINE + "if (lastColumn == 15) cell.w = 1e9;", "in ref=8 comp=16 n=1,"),
        (LAST_LINE, LAST_LINE + "if (lastColumn < 9 && at.slot == 3) cell.w = 0.0;", "sequence 4"),
        ("max(gapInQuery, gapInSubject)", "gapInQuery", "wrong results"),
        ("left.E - gapExtend", "left.E - gapFirst", "wrong results"),
        ("earlier[1]", "earlier[0]", "mine.frag"),
        ('#include "fragment_pass.glsl"', "", "does not compile"),
    ],
)
def test_a_wrong_shader_fails_and_leaves_the_old_results(glsw, old, new, message):
    write_shader(old, new)
    Path("results.txt").write_text("old")
    code, out, err = glsw(f"test {SMALL} fp=mine.frag csv=a.csv -q")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert Path("results.txt").read_text() == "old"
    assert {file.name for file in Path().iterdir()} == {"q.fa", "db.fa", "mine.frag", "results.txt"}


def test_a_uniform_of_the_wrong_type_is_one_line(glsw):
    source = "#version 330\nuniform vec4 diagonal; out vec4 cell; void main() { cell = diagonal; }"
    Path("mine.frag").write_text(source)
    code, _, err = glsw(f"test {SMALL} fp=mine.frag")
    assert code == 1
    assert "mine.frag: a uniform has the wrong type" in err


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("-c f1=q.fa f2=db.fa defaults rtt", ""),
        ("--compare file2=db.fa --top 1 file1=q.fa blosum=PAM30", "--top 1 --matrix PAM30"),
        ("-c f1=q.fa --ties f2=db.fa fp=cpu --outfmt 6", "--outfmt 6"),
        ("-c f1=q.fa f2=db.fa fp=diagonal nortt", ""),
        ("-c f1=q.fa f2=db.fa fp=mine.frag", ""),
    ],
)
def test_the_thesis_compare_mode_is_compare(glsw, copies, words, options):
    write_shader("corner.H + substitution", "substitution + corner.H")
    code, out, _ = glsw(words)
    passes_copied = len(copies)
    assert (code, out) == glsw(f"compare q.fa db.fa {options}")[:2]
    assert "near" in out
    assert bool(passes_copied) == ("nortt" in words)
    assert len(copies) == passes_copied


def test_compare_mode_has_default_files_and_refuses_a_wrong_shader(glsw):
    Path("q.fa").rename("testRefSeq.txt")
    Path("db.fa").rename("testCompSeq.txt")
    assert "near" in glsw("-c defaults")[1]
    write_shader(LAST_LINE, "cell = vec4(7.0);")
    assert glsw("-c fp=mine.frag")[:2] == (1, "")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-t sqare", "did you mean square?"),
        ("test --ref 5", "Write ref=N"),
        ("test --devise cpu", "did you mean --device?"),
        ("test fp=cpu nortt", "nortt needs a kernel that draws"),
        ("test fp=tiled --device cpu", "not on --device cpu"),
        ("test plot=a.bmp", "unknown kind of picture"),
        ("test r=a.txt csv=a.txt", "would be overwritten"),
        ("-c fiel1=q.fa", "did you mean file1?"),
        ("-c f1=q.fa", "Add f2=FILE"),
        ("-c f1=q.fa f2=db.fa fp=wavefront nortt", "nortt needs a kernel that draws"),
    ],
)
def test_mistakes_are_one_line(glsw, line, message):
    code, out, err = glsw(line)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not Path("results.txt").exists()
