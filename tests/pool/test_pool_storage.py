"""The pool's folder, the journal and the shard cache."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from glsw import InputError
from glsw.cli.main import main
from glsw.host.scoring.scores import Scores
from glsw.pool.blocks import Block
from glsw.pool.client.journal import open_journal
from glsw.pool.folder import PoolFolder
from glsw.pool.shards import DamagedShardError, ShardCache, digest_of

SAMPLES = Path(__file__).parent / "samples"
FIRST, SECOND = Block(0, 2, 0, 0, 5000), Block(2, 3, 1, 40, 1 << 33)


def taken(journal, query):
    resumed = journal.resumed_scores(query, query + 1)
    return [(block, np.array(found[:3]).tolist()) for block, found in resumed]


@pytest.fixture
def sample(tmp_path):
    return Path(shutil.copy(SAMPLES / "v1.journal", tmp_path))


def test_a_version_1_journal_opens(sample):
    with open_journal(sample.parent, "v1") as journal:
        assert journal.resumed == [FIRST, SECOND]
        assert taken(journal, 0) == [(FIRST, [[0, 0], [3, 9], [51, 30]])]
        assert taken(journal, 2) == [(SECOND, [[0], [70_000], [100_000]])]
        journal.is_spent = True
    assert [path for path in sample.parent.iterdir() if path.is_file()] == []


def test_a_journal_survives_a_tear_at_any_byte(sample):
    whole, kept = sample.read_bytes(), []
    for size in range(len(whole)):
        for tail in (b"", b"\xff" * 40, bytes(40)):
            sample.write_bytes(whole[:size] + tail)
            with open_journal(sample.parent, "v1") as journal:
                journal.add(SECOND, 1, Scores(*np.array([[0], [1], [2]])))
            with open_journal(sample.parent, "v1") as journal:
                assert journal.resumed in ([SECOND], [FIRST, SECOND], [FIRST, SECOND, SECOND])
                assert taken(journal, 2)[-1] == (SECOND, [[0], [1], [2]])
        kept.append(FIRST in journal.resumed)
    assert kept == sorted(kept)
    assert 0 < sum(kept) < len(kept)


def test_a_journal_is_not_used_under_another_name(sample):
    sample.rename(sample.with_stem("other"))
    with open_journal(sample.parent, "other") as journal:
        assert journal.resumed == []


def test_a_newer_journal_is_refused_and_kept(sample):
    newer = sample.read_bytes().replace(b"journal 1", b"journal 2")
    sample.write_bytes(newer)
    with pytest.raises(InputError, match="version 2 journal"), open_journal(sample.parent, "v1"):
        pass
    assert sample.read_bytes() == newer


def test_two_runs_of_one_search_do_not_share_a_journal(sample):
    with open_journal(sample.parent, "v1") as one, open_journal(sample.parent, "v1") as two:
        assert (one.resumed, two.resumed) == ([FIRST, SECOND], [])
        two.is_spent = True
    assert sample.exists()


def test_the_cache_verifies_shards_and_keeps_the_latest(tmp_path):
    (folder := tmp_path / "shards").mkdir()
    cache = ShardCache(folder, 250)
    a, b, c = ([letter * 100] for letter in (b"a", b"b", b"c"))
    with pytest.raises(DamagedShardError):
        cache.path(digest_of(a), b)
    assert list(folder.glob("*")) == []
    for age, chunks in enumerate((a, b)):
        os.utime(cache.path(digest_of(chunks), chunks), (age, age))
    assert cache.path(digest_of(a), []).read_bytes() == a[0]
    cache.path(digest_of(c), c).write_bytes(b"rot")
    assert {path.name for path in folder.iterdir()} == {digest_of(a), digest_of(c)}
    assert ShardCache(folder, 250).path(digest_of(c), c).read_bytes() == c[0]


@pytest.fixture
def folder(pool):
    return Path(pool.folder)


def test_a_version_1_folder_opens(folder):
    shutil.copy(SAMPLES / "pool.json", folder)
    assert PoolFolder.open(folder).address == "tls://scheduler.example.org:8786"


@pytest.mark.skipif(os.name != "posix", reason="needs Unix permissions")
def test_a_pool_is_private_and_on_loopback(folder):
    assert json.loads((folder / "pool.json").read_text())["host"] == "127.0.0.1"
    assert [path.stat().st_mode & 0o777 for path in folder.iterdir()] == [0o600] * 4
    (folder / "member.key").chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        PoolFolder.open(folder)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("pool.json", '{"version": 2}', "of version 2"),
        ("pool.json", "[", "damaged"),
        ("pool.json", '{"version": 1, "host": "127.0.0.1", "port": "x"}', "no usable host"),
        ("pool.json", None, "not a pool's folder"),
        ("member.key", None, "member.key is missing"),
        ("member.pem", "nonsense", "damaged"),
    ],
)
def test_a_bad_folder_is_explained(folder, name, content, words):
    if content is None:
        (folder / name).unlink()
    else:
        (folder / name).write_text(content)
    with pytest.raises(InputError, match=words):
        PoolFolder.open(folder)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("pool init pool", "exists"),
        ("pool init new --host 0.0.0.0", "host is '0.0.0.0'"),
        ("pool init new --host tls://a:1", "host is"),
        ("pool init new --port 70000", "port is 70000"),
        ("pool work pool --always --idle-cpu 5", "--always cannot"),
        ("pool work pool --idle-cpu much", "not a number"),
        ("pool work pool --cache-size big", "cache-size is"),
        ("pool work pool --device all", "device is 'all'"),
        ("compare q s --pool pool --device all", "with --pool, --device is"),
        ("compare q s --pool pool --frame-budget 5", "each worker sets its own"),
        ("compare q s --pool pool --min-opengl new", "such as 4.3"),
        ("compare q s --min-opengl 4.3", "need --pool"),
    ],
)
def test_mistakes_are_one_line(pool, monkeypatch, capsys, command, words):
    monkeypatch.chdir(pool.root)
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


@pytest.mark.parametrize("command", ["pool status", "compare q s --pool"])
def test_a_missing_extra_is_named(pool, monkeypatch, capsys, command):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main([*command.split(), pool.folder]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith('pip install ".[pool]"')
