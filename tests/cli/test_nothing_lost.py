"""No output destroys an input, another output, or finished work."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from glsw.host.io import output

BEST = "compare", "query.fa", "db.fa", "--top", "1", "--outfmt", "6 score", "--device", "cpu", "-q"
SCORES = "2407\n1112\n434\n"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/fd and signals")


@posix
def test_a_descriptor_is_written_to_and_its_file_stays(glsw):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        os.symlink(f"/dev/fd/{log.fileno()}", "link")
        assert glsw(*BEST, "-o", f"/dev/fd/{log.fileno()}", "--stats", "link").code == 0
        print("later", file=log)
    *before, stats, after = Path("log").read_text().splitlines()
    assert (before, after) == (["earlier", *SCORES.split()], "later")
    assert json.loads(stats)["kernel"] == "cpu"


@pytest.mark.parametrize(
    ("command", "stream", "mode"),
    [
        ("compare - db.fa -o query.fa", "stdin", "r"),
        ("map db.fa - -o query.fa", "stdin", "r"),
        ("compare query.fa db.fa", "stdout", "a"),
        ("compare db.fa db.fa --stats query.fa", "stdout", "a"),
    ],
)
def test_a_file_behind_a_standard_stream_is_spared(spawn, command, stream, mode):
    before = Path("query.fa").read_bytes()
    with open("query.fa", mode) as file:
        process = spawn(*command.split(), **{stream: file})
        assert (process.wait(), "would be overwritten" in process.stderr.read()) == (2, True)
    assert Path("query.fa").read_bytes() == before


def test_two_outputs_may_share_standard_output(spawn):
    with open("out", "w") as file:
        assert spawn(*BEST, "--stats", "-", stdout=file).wait() == 0
    assert Path("out").read_text().startswith(SCORES + "{")


def test_a_blast_databases_files_are_spared(compare, glsw):
    for part in "pin", "psq":
        Path(f"made.{part}").write_bytes(b"kept")
    assert glsw("compare", "query.fa", "made", "-o", "made.psq").code == 2


@pytest.mark.parametrize("failing", ["stats.json", "plot.svg", "pssm"])
def test_one_failed_output_costs_no_other(glsw, monkeypatch, failing):
    def write(stream, data, write=output._NamedWriter.write):
        if stream.shown_as == failing:
            raise OSError(28, "No space left on device", failing)
        return write(stream, data)

    monkeypatch.setattr(output._NamedWriter, "write", write)
    others = "--stats", "stats.json", "--plot", "plot.svg", "--save-profile", "pssm"
    code, _, err = glsw(*BEST, "-o", "hits", *others)
    assert (code, f"{failing}: No space" in err, Path("hits").read_text()) == (1, True, SCORES)
    assert set(os.listdir()) == {"db.fa", "query.fa", "hits", *others[1::2]} - {failing}


def test_a_closed_pipe_still_leaves_the_plot_and_the_stats(spawn):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn(*BEST, "--outfmt", "json", "--plot", "p.svg", "--stats", "s", stdout=writer)
    os.close(writer)
    assert (process.stderr.read(), process.wait()) == ("", 0)
    assert "EF1A2_RAT" in Path("p.svg").read_text()
    assert json.loads(Path("s").read_text())["cells"] > 0


@posix
def test_sigterm_leaves_partial_results_and_no_temporary_file(spawn):
    Path("genome.fa").write_text(">g\n" + "GATTACAGGCCATATTTTGGCATCG" * 4)
    process = spawn("map", "genome.fa", "-", "-o", "out", "--device", "cpu", stdin=subprocess.PIPE)
    while not any(path.stat().st_size for path in Path().glob(".out.*")):
        process.stdin.write(">read\nGATTACAGGCCATATTTTGG\n" * 50_000)
    process.send_signal(signal.SIGTERM)
    process.stdin.close()
    assert process.wait(30) == 143
    assert sorted(os.listdir()) == ["db.fa", "genome.fa", "out.partial", "query.fa"]


@posix
def test_sigterm_leaves_a_checkpoint(spawn):
    Path("a.fa").write_text("".join(f">t{n}\nACGTACG{'ACGT'[n]}\n" for n in range(4)))
    process = spawn("phylo", "a.fa", "--device", "cpu")
    while not Path("a.fa.checkpoint").exists() and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGTERM)
    assert (process.wait(30), "goes on from" in process.stderr.read()) == (143, True)
