"""Every mistake gives one line and the right exit code, and spoils no file."""

import gzip
import os
import shlex
import threading
from pathlib import Path

import pytest

from glsw import DeviceError, __version__
from glsw.search import pipeline


def assert_refused(outcome, code, words):
    assert (outcome.code, outcome.out) == (code, "")
    (line,) = outcome.err.splitlines()
    assert line.startswith("glsw: ")
    assert words in line


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--evalu 1", "did you mean --evalue?"),
        ("-evalue 1", "Use --evalue"),
        ("-outfmt 6", "Use --outfmt"),
        ("-outfmt=6", "Use --outfmt"),
        ("-out hits.txt", "Use -o"),
        ("-query query.fa", "glsw compare QUERY DB"),
        ("--max_target_seqs 5", "Use --top"),
        ("--gap_open 5", "Use --gap-open"),
        ("--outfmt 6 qseqid", "Put quotes around"),
        ("--outfmt 11", "unknown output format"),
        ("--outfmt '6 sseqidd'", "Did you mean sseqid?"),
        ("--outfmt sam", "SAM holds only DNA"),
        ("--top -1", "0 or more"),
        ("--top all", "--top"),
        ("--evalue 0", "above 0"),
        ("--evalue nan", "above 0"),
        ("--gap-open -11", "Did you mean 11?"),
        ("--matrix BLOSUM63", "Did you mean BLOSUM62?"),
        ("--matrix PAM30 --match 1", "cannot go with"),
        ("--match 1", "is for DNA"),
        ("--strand minus", "no minus strand"),
        ("--device gpu", "Choose from auto, gl, cpu"),
        ("--device cpu --kernel tiled", "Drop one of the two"),
        ("--gpu-memory lots", "such as 512M"),
        ("--frame-budget 0", "above 0"),
        ("--batch-size 0", "1 or more"),
        ("--plot hits.doc", ".png"),
        ("-o db.fa", "would be overwritten"),
        ("-o same --stats same", "would be overwritten"),
        ("-o ''", "name is empty"),
        ("-o .", "is a folder"),
        ("-o results/", "is a folder"),
    ],
)
def test_usage_errors(compare, options, words):
    assert_refused(compare(*shlex.split(options)), 2, words)
    assert sorted(os.listdir()) == ["db.fa", "query.fa"]


@pytest.mark.parametrize(
    ("argv", "words"),
    [("compare query.fa", "required: DB"), ("compare - -", "only one"), ("comapre", "compare")],
)
def test_wrong_commands(glsw, argv, words):
    assert_refused(glsw(*argv.split()), 2, words)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "query.fa: is empty"),
        (b">q\nMKWC\nMK@WC\n", "query.fa, line 3 (q)"),
        (gzip.compress(b">q\nMKWCHYF\n", mtime=0)[:-6], "query.fa"),
        (bytes(range(256)), "binary"),
    ],
    ids=["empty", "letter", "truncated", "binary"],
)
def test_bad_data(compare, content, words):
    Path("query.fa").write_bytes(content)
    assert_refused(compare(), 1, words)


def test_missing_things(glsw, compare):
    assert_refused(glsw("compare", "query.fa", "bd.fa"), 1, "bd.fa: no such file")
    assert_refused(compare("-o", "new/hits.txt"), 1, "create its folder")
    assert_refused(compare("--device", "63"), 1, "there is no device 63")


def test_help_and_version(glsw):
    assert glsw("--version") == (0, f"glsw {__version__}\n", "")
    help_page = glsw("compare", "--help")
    assert help_page.code == 0
    assert "--gap-open" in help_page.out
    bare = glsw()
    assert bare.code == 2
    assert "compare" in bare.err


@pytest.fixture
def fail_after_one_query(monkeypatch):
    def arrange(error):
        results = pipeline.run

        def failing(*arguments):
            yield next(results(*arguments))
            raise error

        monkeypatch.setattr(pipeline, "run", failing)

    return arrange


@pytest.mark.parametrize(
    ("error", "words"), [(DeviceError("the device failed"), "failed"), (MemoryError(), "memory")]
)
def test_a_failed_run_leaves_files_as_they_were(compare, fail_after_one_query, error, words):
    Path("hits").write_text("earlier")
    fail_after_one_query(error)
    assert_refused(compare("-o", "hits", "--stats", "stats", "--device", "cpu"), 1, words)
    assert Path("hits").read_text() == "earlier"
    assert sorted(os.listdir()) == ["db.fa", "hits", "query.fa"]


def ctrl_c_as_a_wait_lets_go_of_its_lock():
    def interrupted_release():
        condition.release()
        raise KeyboardInterrupt

    condition = threading.Condition()
    condition._release_save = interrupted_release
    with pytest.raises(RuntimeError) as raised, condition:
        condition.wait()
    return raised.value


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, ctrl_c_as_a_wait_lets_go_of_its_lock])
def test_an_interrupted_run_saves_what_it_has_under_another_name(
    compare, fail_after_one_query, interrupt
):
    Path("hits").write_text("earlier")
    fail_after_one_query(interrupt())
    outcome = compare("-o", "hits", "--outfmt", "6 score", "--top", "1", "--device", "cpu")
    assert outcome.code == 130
    assert "hits.partial" in outcome.err
    assert Path("hits").read_text() == "earlier"
    assert Path("hits.partial").read_text() == "2407\n"


def test_ctrl_c_inside_a_wait_is_one_line(compare, fail_after_one_query):
    fail_after_one_query(ctrl_c_as_a_wait_lets_go_of_its_lock())
    outcome = compare("--device", "cpu")
    assert outcome.code == 130
    assert outcome.err.endswith("glsw: interrupted\n")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk(compare, spawn):
    assert_refused(compare("-o", "/dev/full", "--device", "cpu"), 1, "/dev/full: No space left")
    with open("/dev/full", "w") as full:
        process = spawn("compare", "query.fa", "db.fa", "--device", "cpu", stdout=full)
    (line,) = process.stderr.readlines()
    assert line.startswith("glsw: standard output: No space left")
    assert process.wait() == 1
