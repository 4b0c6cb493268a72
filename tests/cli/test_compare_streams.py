"""Files, pipes and terminals."""

import errno
import gzip
import io
import json
import os
import re
import signal
import struct
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import pytest

BEST = ("--top", "1", "--outfmt", "6 score", "--device", "cpu")
BEST_SCORES = "2407\n1112\n434\n"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and terminals")


def test_an_output_file_holds_what_stdout_would(compare):
    Path("hits").write_text("earlier")
    assert compare(*BEST, "-o", "hits").out == ""
    assert Path("hits").read_bytes() == BEST_SCORES.encode()
    assert sorted(os.listdir()) == ["db.fa", "hits", "query.fa"]


def test_the_summary_goes_to_stderr_unless_quiet(compare):
    summary = r"glsw: CPU, \d+ cores?, cpu kernel: 13,911,994 cells in [\d.]+ s, [\d.,]+ GCUPS\n"
    stages = "reading T, starting T, scanning T, aligning T, writing T".replace("T", r"[\d.]+")
    summary = rf"glsw: [\d.]+ s in all: {stages}(, the rest [\d.]+| \(overlapping\))\n{summary}"
    assert re.fullmatch(f"glsw: more hits .*\n{summary}", compare(*BEST).err)
    assert compare(*BEST, "--quiet") == (0, BEST_SCORES, "")


def test_no_hits_is_a_success(compare):
    assert compare(*BEST, "--min-score", "9999", "-q") == (0, "", "")


def test_stats(compare, device):
    assert compare("--stats", "stats.json", "--kernel", "tiled").code == 0
    stats = json.loads(Path("stats.json").read_text())
    assert (stats["device"], stats["kernel"]) == (device.name, "tiled")
    assert stats["padded_cells"] >= stats["cells"] == 982 * 14_167
    assert min(stats["seconds"], *stats["submissions_ms"]) > 0


def test_stats_count_both_strands(search):
    search("GATTACAGGC", ["TTGCCTGTAATCTT"], "score", "--stats", "stats.json")
    assert json.loads(Path("stats.json").read_text())["cells"] == 2 * 10 * 14


def test_a_plot_leaves_the_hits_unchanged(compare):
    assert compare(*BEST, "--plot", "hits.svg").out == BEST_SCORES
    assert "<svg" in Path("hits.svg").read_text()


@pytest.mark.parametrize(
    ("name", "files"), [("query.fa", ("-", "db.fa")), ("db.fa", ("query.fa", "-"))]
)
def test_either_file_may_be_compressed_standard_input(glsw, monkeypatch, name, files):
    packed = gzip.compress(Path(name).read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    assert glsw("compare", *files, *BEST).out == BEST_SCORES


def test_a_bare_sequence_through_a_real_pipe(spawn):
    process = spawn("compare", "-", "db.fa", *BEST, "-q", stdin=subprocess.PIPE)
    assert process.communicate("MGKEKTHINIVVIGHVDSGKSTTTGH\n") == ("137\n", "")


@posix_only
def test_a_closed_pipe_is_silent(spawn):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn("compare", "query.fa", "db.fa", *BEST, stdout=writer)
    os.close(writer)
    assert (process.stderr.read(), process.wait()) == ("", 0)


def test_a_closed_pipe_is_silent_on_windows(glsw, monkeypatch):
    def write_to_a_closed_pipe(_):
        monkeypatch.setattr(sys, "platform", "win32")
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("glsw.cli.devices.run", write_to_a_closed_pipe)
    assert glsw("devices") == (0, "", "")


@posix_only
def test_results_are_written_although_nobody_reads_the_notices(spawn):
    reader, writer = os.pipe()
    os.close(reader)
    Path("db.fa").write_text(Path("db.fa").read_text() + ">empty, which draws a warning\n")
    process = spawn("compare", "query.fa", "db.fa", *BEST, "-o", "hits", stderr=writer)
    os.close(writer)
    assert process.wait() == 0
    assert Path("hits").read_text() == BEST_SCORES


def test_there_may_be_no_stdout_or_stderr(compare):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        patch.setattr(sys, "stderr", None)
        assert compare(*BEST, "-o", "hits").code == 0
        sys.stdout.close()
        sys.stderr.close()
    assert Path("hits").read_text() == BEST_SCORES


def test_unbuffered_stdout_loses_nothing_in_short_writes(compare):
    class Stingy(io.FileIO):
        def write(self, data):
            return super().write(data[:2])

    with (
        io.TextIOWrapper(Stingy("hits", "w"), write_through=True) as stdout,
        redirect_stdout(stdout),
    ):
        assert compare(*BEST).code == 0
    assert Path("hits").read_text() == BEST_SCORES


def test_an_output_that_cannot_be_replaced_is_named(compare, monkeypatch):
    def refuse(temporary, _):
        raise PermissionError(errno.EACCES, "Access is denied", str(temporary))

    monkeypatch.setattr(Path, "replace", refuse)
    code, _, err = compare(*BEST, "-o", "hits", "-q")
    assert (code, err.split(".")[0]) == (1, "glsw: hits: Access is denied")


def test_a_name_that_promises_compression_gets_a_warning(compare):
    warning = "glsw: warning: hits.gz will be plain text. To make a .gz file, use a pipe.\n"
    assert compare(*BEST, "-q", "-o", "hits.gz") == (0, "", warning)


@pytest.fixture
def terminal():
    """The program's end, and the screen's."""
    import fcntl
    import termios

    screen, program = os.openpty()
    fcntl.ioctl(program, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    yield program, screen
    os.close(screen)


def read_until(screen, text):
    shown = b""
    with suppress(OSError):  # Linux's way to say that the program has gone
        while text not in shown and (piece := os.read(screen, 4096)):
            shown += piece
    return shown


@posix_only
def test_a_terminal_shows_progress_and_ctrl_c_stops_the_search(spawn, terminal):
    program, screen = terminal
    for name in ("query.fa", "db.fa"):
        Path(name).write_text(Path(name).read_text() * 100)
    # A process in the background would otherwise inherit an ignored SIGINT.
    process = spawn(
        *("compare", "query.fa", "db.fa", *BEST),
        stderr=program,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(program)
    assert re.search(rb"\d+% \|.*\| [\d:]+ gone", read_until(screen, b" left"))
    process.send_signal(signal.SIGINT)
    assert read_until(screen, b"interrupted\r\n").endswith(b"\r\x1b[Kglsw: interrupted\r\n")
    assert process.wait() == 130


@posix_only
def test_a_quiet_terminal_shows_nothing(spawn, terminal):
    program, screen = terminal
    process = spawn("compare", "query.fa", "db.fa", "--kernel", "diagonal", "-q", stderr=program)
    os.close(program)
    assert "2407" in process.stdout.read()
    assert read_until(screen, b"\n") == b""
