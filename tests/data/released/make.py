"""Made the samples beside it. It runs only on the release, whose internal names it uses:

git worktree add ../release 2a0570e
PYTHONPATH=../release:../release/tests/pool:tests python tests/data/released/make.py
"""

# ruff: noqa: I001 - it takes modules that have since moved for third-party ones

import gzip
import hashlib
import inspect
import json
import os
import pickle
import shutil
import subprocess
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from pools import Pool, write_search

import glsw
from glsw.cli.main import main
from glsw.host.alphabets import reverse_complement
from glsw.host.reading import read_sequences
from glsw.pool.journal import Journal
from glsw.reports.columns import COLUMNS

RELEASE = "2a0570e"
HERE = Path(__file__).resolve().parent
CHECKOUT = Path(glsw.__file__).resolve().parents[1]

BENCHMARKS = (
    "test fp=cpu n=1 constSL defaults",
    "-t fp=cpu ref=8 comp=12 n=5 s=4 i=2 random r=mine.txt",
    "--test FP=CPU refLen=8 compLen=8 numSeq=2 step=4 iterations=2 norandom result=mine.txt",
    "test fp=cpu ref=12 comp=12 n=3 s=4 constN stripe sp=16 sw=2 blosum=PAM30",
    "test fp=cpu ref=12 comp=12 n=3 s=4 constN stripePos=12 stripeWidth=8 filter",
    "test fp=cpu ref=12 comp=12 n=1 s=4 square plot=speeds.svg",
    "test fp=all ref=9 comp=7 n=2 constN constSL rtt",
    "test fp=diagonal,users.frag ref=9 comp=7 n=2 constN constSL nortt",
    "test fp=users.frag ref=9 comp=7 n=2 constN constSL",
)
MATRICES = "BLOSUM45 BLOSUM50 BLOSUM62 BLOSUM80 BLOSUM90 PAM30 PAM70 PAM250 Gonnet identity"
SEARCHES = (
    "-c fp=cpu defaults",
    "-c f1=db.fa f2=query.fa fp=cpu blosum=PAM30 --evalue=1e-60",
    "--compare file1=query.fa file2=query.fa fp=tiled rtt",
    "-c f2=query.fa nortt",
    "-c f2=query.fa fp=users.frag",
    *(f"compare query.fa db.fa --device=cpu --matrix={name}" for name in MATRICES.split()),
)
JOURNAL_SEARCH = ["queries.fa.gz", "subjects.fa.gz", "--top=3", "--ties", "--outfmt=6"]
OLDER_SAMPLES = (
    *("data/version_1.glsw", "data/phylo_version_1.checkpoint"),
    *("pool/samples/pool.json", "pool/samples/v1.journal"),
)


def callables():
    """Without the constructors of Hit and Posterior, which only glsw calls."""
    for name in glsw.__all__:
        value = getattr(glsw, name)
        if inspect.isfunction(value):
            yield name
        elif inspect.isclass(value) and not issubclass(value, Exception):
            if name not in ("Hit", "Posterior"):
                yield name
            for member in vars(value):
                if not member.startswith("_") and inspect.isroutine(getattr(value, member)):
                    yield f"{name}.{member}"


def write_pickles(tests):
    facts = {}
    for name, (make, describe) in tests.OBJECTS.items():
        objects = make()
        if describe is tests.hit_facts:
            states = [(hit._known_path is not None, "_layout" in vars(hit)) for hit in objects]
            assert states == [(False, False), (True, False), (True, True)]
        (HERE / f"{name}.pickle").write_bytes(pickle.dumps(objects, 4))
        facts[name] = [describe(each) for each in objects]
    posterior = tests.small_posterior()
    (HERE / "posterior.pickle").write_bytes(pickle.dumps(posterior, 4))
    return tests.plain(facts | {"posterior": tests.posterior_facts(posterior)})


def write_journal(folder):
    """Two interrupted runs: short tasks cut the database, and long ones hold several queries."""
    query_file, subject_file = write_search(folder, queries=16, subjects=160, letters="ACGT")
    queries, text = read_sequences(query_file), b""
    for number in range(len(queries)):
        letters = queries.letters[queries.offsets[number] : queries.offsets[number + 1]]
        letters = reverse_complement(letters) if number % 2 else letters
        text += b">q%d\n%s\n" % (number, letters.tobytes())
    for name, data in zip(JOURNAL_SEARCH, (text, Path(subject_file).read_bytes()), strict=False):
        (HERE / name).write_bytes(gzip.compress(data, mtime=0))
    os.chdir(HERE)
    add, blocks = Journal.add, []
    with closing(Pool(folder)) as pool:
        pool.serve()
        search = ["compare", *JOURNAL_SEARCH, "--pool", pool.folder, "-o", str(folder / "out")]
        for seconds, enough in (("0.001", 5), ("0.015", 7)):

            def add_or_stop(journal, block, found, enough=enough):
                if len(blocks) == enough:
                    raise glsw.DeviceError("stopped on purpose")
                add(journal, block, found)
                blocks.append(block)

            worker = pool.work(seconds, "--always", "--device", "cpu", "--task-seconds", seconds)
            with patch.object(Journal, "add", add_or_stop):
                assert main(search) == 1
            worker.end()
            pool.await_states(**{seconds: None})
    print(*blocks, sep="\n")
    assert any(block.start > 0 for block in blocks)
    assert any(block.end - block.first > 1 for block in blocks)
    (journal,) = folder.glob("cache/journals/*.journal")
    shutil.copyfile(journal, HERE / journal.name)
    rows = 2 * queries.lengths()
    cells = sum(int(rows[b.first : b.end].sum()) * (b.stop - b.start) for b in blocks)
    return {"search": JOURNAL_SEARCH, "cells": cells}


def make_surface(tests, folder):
    tests.copy_inputs(folder)
    os.chdir(folder)
    outfmt = " ".join(["6", *COLUMNS])
    table = tests.printed("compare", "query.fa", "db.fa", "--device=cpu", "--outfmt", outfmt)
    errors = [name for name in glsw.__all__ if name.endswith("Error")]
    surface = {
        "names": glsw.__all__,
        "signatures": {name: tests.parameters(tests.public(name)) for name in callables()},
        "errors": {n: [base.__name__ for base in tests.public(n).__bases__] for n in errors},
        "flags": tests.flags_by_command(),
        "benchmarks": {words: tests.scenarios(words) for words in BENCHMARKS},
        "searches": {words: tests.top_scores(words) for words in SEARCHES},
        "columns": dict(zip(COLUMNS, table.splitlines()[-1].split("\t"), strict=True)),
        "objects": write_pickles(tests),
        "journal": write_journal(folder),
    }
    own = [path for path in HERE.iterdir() if path.suffix in (".pickle", ".journal", ".frag")]
    paths = {name: CHECKOUT / "tests" / name for name in OLDER_SAMPLES}
    paths |= {f"data/released/{path.name}": path for path in sorted(own)}
    hashes = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in paths.items()}
    return surface | {"hashes": hashes}


def in_lines(value, depth=0):
    """JSON with a line for each flag, signature and object."""
    text, margin = json.dumps(value), " " * depth
    if isinstance(value, dict) and len(text) > 120 and depth < 3:
        lines = [f"{json.dumps(key)}: {in_lines(part, depth + 1)}" for key, part in value.items()]
    elif isinstance(value, list) and isinstance(value[0], dict):
        lines = map(json.dumps, value)
    else:
        return text
    body = ",\n".join(f" {margin}{line}" for line in lines)
    return f"{text[0]}\n{body}\n{margin}{text[-1]}"


if __name__ == "__main__":
    head = subprocess.check_output(["git", "-C", CHECKOUT, "rev-parse", "HEAD"], text=True)
    if not head.startswith(RELEASE):
        raise SystemExit(f"{CHECKOUT} is not at {RELEASE}. Put a checkout of it on PYTHONPATH.")
    os.environ["PYTHONPATH"] = str(CHECKOUT)  # for the pool's processes, in their own folder
    # The tests read the file that is about to be made.
    with patch("json.loads", return_value=defaultdict(dict)):
        import test_released
    shutil.copyfile(CHECKOUT / "glsw" / "shaders" / "diagonal.frag", HERE / "users.frag")
    with tempfile.TemporaryDirectory() as name:
        os.environ["GLSW_CACHE"] = str(Path(name, "cache"))
        made = make_surface(test_released, Path(name))
    (HERE / "surface.json").write_text(in_lines(made) + "\n")
