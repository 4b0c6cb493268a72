"""What holds for the search as a whole, whatever its stages do."""

import inspect
from dataclasses import dataclass, field, fields

import numpy as np
import pytest
from oracle import mutated, oracle_scores, random_sequence
from scanning import KERNELS, database_of, engine_of

import glsw
from glsw.cli import compare
from glsw.cli.arguments import Parser, add_threads
from glsw.host.alignment.gotoh import best_alignment
from glsw.host.scoring.profiles import PADDING_SCORE, Costs, Profiles
from glsw.host.scoring.scores import Thresholds
from glsw.kernels.scanner import Scanner
from glsw.options import HitLimits, QueryOptions, SearchOptions

RNG = np.random.default_rng(3)
QUERIES = [random_sequence(RNG, RNG.integers(15, 60), "ACGT") for _ in range(9)]
SUBJECTS = [mutated(RNG, query, "ACGT") for query in QUERIES * 2]


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    assert all(p.kind != p.VAR_KEYWORD for p in parameters)
    return {p.name: p.default for p in parameters if p.kind == p.KEYWORD_ONLY}


def test_every_option_is_a_keyword_and_a_flag_with_one_default():
    commands = Parser().add_subparsers()
    compare.register(commands)
    add_threads(commands.choices["compare"])
    flags = vars(commands.choices["compare"].parse_args(["q", "db"]))
    options = {f.name: f.default for kind in (HitLimits, QueryOptions) for f in fields(kind)}
    of_searcher, of_compare = keywords(glsw.Searcher), keywords(glsw.compare)
    assert of_compare == of_searcher | keywords(glsw.Searcher.search_many)
    assert options.items() <= of_compare.items()
    assert options.items() <= (of_searcher | keywords(glsw.Searcher.write)).items()
    assert options.items() <= (of_searcher | keywords(glsw.Searcher.search)).items()
    assert {name for name in of_compare if flags.get(name, ...) != of_compare[name]} == {
        "alignments"
    }


def test_a_new_option_names_another_journal_only_where_it_is_set():
    @dataclass(frozen=True)
    class Later(HitLimits):
        min_identity: float = field(default=0, kw_only=True)

    Later.__name__ = "HitLimits"
    old, unset, given = (
        SearchOptions(QueryOptions(), limits).identity()
        for limits in (HitLimits(), Later(), Later(min_identity=90))
    )
    assert old == unset != given


@pytest.mark.parametrize("outfmt", ["7", "json", "sam", "pairwise", "table"])
def test_output_does_not_depend_on_the_batches_and_makes_no_hit(outfmt, tmp_path, monkeypatch):
    monkeypatch.setattr(glsw.Hit, "__init__", None)
    with glsw.Searcher(SUBJECTS, device="cpu") as searcher:
        for rows in (1, 10**6):
            monkeypatch.setattr("glsw.search.scan._DeviceBackend.batch_rows", lambda _, n=rows: n)
            searcher.write(QUERIES, tmp_path / str(rows), outfmt=outfmt, top=2, ties=True)
    assert (tmp_path / "1").read_text() == (tmp_path / "1000000").read_text() != ""


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernel_scores_any_profile(device, kernel):
    """A position-specific matrix, for which Biopython's judge is a matrix with a letter a row."""
    scoring, length = glsw.Scoring(), 25
    matrix = RNG.integers(-6, 7, (length, length)).astype(np.int32)
    table = np.pad(matrix, (0, 1), constant_values=PADDING_SCORE)
    costs = Costs(table, 5, 1, scoring.alphabet.codes())
    profiles = Profiles.of(costs, [np.arange(length, dtype=np.uint8)])
    subjects = [random_sequence(RNG, 80) for _ in range(9)]
    judge = glsw.Scoring(gap_open=4, gap_extend=1)
    vars(judge)["_table_bytes"] = matrix.tobytes()
    expected = oracle_scores(judge, [scoring.alphabet.letters], subjects)
    with engine_of(device, kernel, costs) as engine:
        scanner = Scanner(engine, database_of(subjects))
        assert np.array_equal(scanner.scan(profiles, Thresholds.none(1)).dense(1, 9), expected)
        scanner.release()
    codes = scoring.alphabet.encode(subjects[0])
    assert best_alignment(costs, profiles[0], codes)[0] == expected[0, 0]
