import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from glsw.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return [line.split("\t") for line in self.out.splitlines()]


@pytest.fixture(autouse=True)
def in_a_folder_of_examples(tmp_path, monkeypatch):
    for name in ("query.fa", "db.fa"):
        shutil.copy(EXAMPLES / name, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def glsw(capsys):
    def run(*argv):
        return Outcome(main(argv), *capsys.readouterr())

    return run


@pytest.fixture
def compare(glsw):
    """Compare query.fa with db.fa."""
    return lambda *options: glsw("compare", "query.fa", "db.fa", *options)


@pytest.fixture
def search(compare):
    """Compare a query with subjects named s1, s2 and so on, and print these columns."""

    def run(query, subjects, columns, *options):
        Path("query.fa").write_text(f">q\n{query}\n")
        Path("db.fa").write_text("".join(f">s{n}\n{s}\n" for n, s in enumerate(subjects, 1)))
        return compare("--outfmt", f"6 {columns}", *options)

    return run


@pytest.fixture
def spawn():
    """Start glsw as a process of its own, which ends with the test."""
    processes = []

    def start(*argv, env=(), **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        command = [sys.executable, "-m", "glsw", *argv]
        processes.append(
            subprocess.Popen(command, env=os.environ | dict(env), text=True, **streams)
        )
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
