import gzip
import os
import subprocess
from pathlib import Path

import pytest

import glsw as api


def test_a_made_database_gives_the_output_of_its_fasta(glsw):
    formats = ("table", "pairwise", "6", "7", "json")
    command = ("compare", "query.fa", "db.fa", "--device", "cpu", "--outfmt")
    expected = [glsw(*command, form).out for form in formats]
    assert glsw("makedb", "db.fa", "made").code == 0
    os.replace("made", "db.fa")
    assert [glsw(*command, form).out for form in formats] == expected
    assert all(expected)


def test_the_api_opens_made_queries_and_subjects(glsw):
    for name in ("query", "db"):
        glsw("makedb", f"{name}.fa", f"{name}.glsw")
    made, plain = (
        [(hit.query_id, hit.subject_id, hit.score) for hit in api.compare(*files, device="gl")]
        for files in (("query.glsw", "db.glsw"), ("query.fa", "db.fa"))
    )
    assert made == plain != []


def test_every_form_of_input_makes_the_same_file(glsw):
    Path("a.fa").write_text(">r1 x\nACGT\n>r2\nGG\n")
    Path("a.fq.gz").write_bytes(gzip.compress(b"@r1 x\r\nACGT\r\n+\r\nIIII\r\n@r2\nGG\n+\nII\n"))
    assert glsw("makedb", "a.fa", "a") == (0, "", "glsw: a: 2 sequences, 6 residues, 150 bytes\n")
    for name in ("a.fq.gz", "a"):
        assert glsw("makedb", "-q", name, "b") == (0, "", "")
        assert Path("b").read_bytes() == Path("a").read_bytes()


def test_a_made_database_through_a_pipe(glsw, spawn):
    glsw("makedb", "db.fa", "made")
    process = spawn("makedb", "-", "copy", stdin=subprocess.PIPE)
    process.stdin.buffer.write(Path("made").read_bytes())
    process.communicate()
    assert Path("copy").read_bytes() == Path("made").read_bytes()


def test_a_failure_leaves_the_old_file_and_nothing_else(glsw):
    glsw("makedb", "query.fa", "made")
    Path("db.fa").write_text(Path("db.fa").read_text() + ">bad\nMK?\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, _, message = glsw("makedb", "db.fa", "made")
    assert (code, "(bad): '?' is not a residue" in message) == (1, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("output", "code", "cause"),
    [
        ("db.fa", 2, "would be overwritten"),
        ("query.fa", 2, "is not a made database"),
        ("-", 2, "cannot go to a pipe"),
        (".", 2, "is a folder"),
        ("missing/made", 1, "missing/made: No such file"),
    ],
)
def test_a_bad_output(glsw, output, code, cause):
    outcome = glsw("makedb", "db.fa", output)
    assert (outcome.code, outcome.err.count("\n")) == (code, 1)
    assert cause in outcome.err
    assert sorted(os.listdir()) == ["db.fa", "query.fa"]


def test_compare_refuses_a_truncated_database_in_one_line(glsw):
    glsw("makedb", "db.fa", "made")
    os.truncate("made", 1000)
    code, out, message = glsw("compare", "query.fa", "made", "--device", "cpu")
    assert (code, out, message.count("\n")) == (1, "", 1)
    assert message.startswith("glsw: made: the made database is truncated: it has 1,000 of")
