import gc
import json
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from Bio import SeqIO
from Bio.Align import Alignment
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from oracle import oracle_scores, random_sequence

import glsw
from glsw.cli.main import main

EXAMPLES = Path(__file__).parents[1] / "examples"
QUERY_FILE, DATABASE_FILE = EXAMPLES / "query.fa", EXAMPLES / "db.fa"
PEPTIDE = "MKWCHYF"
SUBJECTS = ["WCH", "PPP", "GGGGSSSSMKWCHYFGGGGSSSS"]
SCORES = [28, 0, 51]
ENGINES = [{"kernel": name} for name in ("diagonal", "tiled", "wavefront")] + [{"device": "cpu"}]

on_every_engine = pytest.mark.parametrize("engine", ENGINES, ids=lambda each: str(*each.values()))


def proteins(seed, count, length=60):
    rng = np.random.default_rng(seed)
    return [random_sequence(rng, length + extra) for extra in range(count)]


def device_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("glsw")}


def run_python(code):
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False, timeout=120
    )
    return result.returncode, result.stdout, result.stderr


def test_compare_gives_the_hits_of_the_command(capsys):
    main(["compare", str(QUERY_FILE), str(DATABASE_FILE), "--top", "3", "--outfmt", "json"])
    queries = json.loads(capsys.readouterr().out)["queries"]
    expected = [hit for query in queries for hit in query["hits"]]
    assert len(expected) == 9
    for alignments in (False, True):
        hits = glsw.compare(QUERY_FILE, str(DATABASE_FILE), top=3, alignments=alignments)
        assert [{name: getattr(hit, name) for name in expected[0]} for hit in hits] == expected


@pytest.mark.parametrize(
    ("query", "name"),
    [
        (PEPTIDE, "query"),
        (PEPTIDE.lower(), "query"),
        (f">named text\n{PEPTIDE}\n", "named"),
        (Seq(PEPTIDE), "query"),
        (SeqRecord(Seq(PEPTIDE), id="record"), "record"),
        ([PEPTIDE], "query_1"),
        ({"key": PEPTIDE}, "key"),
    ],
)
def test_forms_of_query(query, name):
    (hit,) = glsw.compare(query, SUBJECTS, top=1, device="cpu")
    assert (hit.query_id, hit.subject_id, hit.score) == (name, "subject_3", 51)


def test_a_database_of_records_equals_its_file():
    with (
        glsw.Searcher(SeqIO.parse(DATABASE_FILE, "fasta")) as of_records,
        glsw.Searcher(DATABASE_FILE) as of_file,
    ):
        assert len(of_records) == 40
        assert of_records.ids == of_file.ids
        assert of_records.search(PEPTIDE, evalue=1e3) == of_file.search(PEPTIDE, evalue=1e3) != []


@on_every_engine
def test_one_searcher_answers_each_kind_of_question(engine):
    with glsw.Searcher(SUBJECTS, **engine) as searcher:
        scores = searcher.scores(PEPTIDE)
        assert (scores.dtype, scores.tolist()) == (np.int64, SCORES)
        assert [hit.score for hit in searcher.search(PEPTIDE)] == [51, 28]
        lists = searcher.search_many([PEPTIDE, "DDD", "WCH"], top=1, ties=True, min_score=20)
        assert [[hit.subject_index for hit in hits] for hits in lists] == [[2], [], [0, 2]]


def test_dna_is_recognised_and_scored_on_the_better_strand():
    with glsw.Searcher(["TTGCCTGTAATCTT", "AAGATTACAGGCAA"]) as searcher:
        assert searcher.scoring == glsw.Scoring.dna()
        assert searcher.scores("GATTACAGGC").tolist() == [20, 20]
        assert searcher.scores("EFDYRLL").tolist() == [6 + 7 + 5] * 2  # GAT TAC AGG


def test_hits_outlive_their_searcher_and_survive_pickling():
    (hit,) = glsw.compare(PEPTIDE, SUBJECTS, top=1)
    for each in (pickle.loads(pickle.dumps(hit)), hit):
        assert isinstance(each.alignment, Alignment)
        assert each.alignment.coordinates.tolist() == [[8, 15], [0, 7]]


@on_every_engine
def test_many_threads_share_one_searcher(engine):
    queries, subjects = proteins(1, 8), proteins(2, 10)
    with glsw.Searcher(subjects, **engine) as searcher, ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(searcher.scores, queries))
    np.testing.assert_array_equal(scores, oracle_scores(glsw.Scoring(), queries, subjects))


def test_searchers_open_work_and_close_side_by_side():
    queries, scoring = proteins(1, 3), glsw.Scoring("PAM30")

    def search(seed):
        with glsw.Searcher(proteins(seed, 5), scoring, **ENGINES[seed % 4]) as searcher:
            return [searcher.scores(query) for query in queries]

    with ThreadPoolExecutor(4) as pool:
        for seed, scores in enumerate(pool.map(search, range(8))):
            np.testing.assert_array_equal(
                scores, oracle_scores(scoring, queries, proteins(seed, 5))
            )


def test_closing_one_searcher_leaves_another_working():
    with glsw.Searcher(SUBJECTS, device="gl") as kept:
        kept.scores(PEPTIDE)
        glsw.compare(PEPTIDE, SUBJECTS, device="gl")
        assert kept.scores(PEPTIDE).tolist() == SCORES


def test_a_closed_searcher_raises():
    with glsw.Searcher(SUBJECTS) as searcher:
        unstarted = searcher.search_many([PEPTIDE])
    searcher.close()
    for use in (searcher.scores, searcher.search, lambda _: next(unstarted)):
        with pytest.raises(glsw.DeviceError, match="closed"):
            use(PEPTIDE)


def test_closing_in_the_middle_of_a_search_raises_a_glsw_error():
    with glsw.Searcher(proteins(2, 200, 500), kernel="tiled") as searcher:
        lists = searcher.search_many([PEPTIDE, *proteins(1, 2, 5000)], top=1)
        next(lists)
    with pytest.raises(glsw.DeviceError, match="closed"):
        list(lists)


@on_every_engine
def test_an_abandoned_iterator_does_not_disturb_later_searches(engine):
    with glsw.Searcher(SUBJECTS, **engine) as searcher:
        dropped, paused = (searcher.search_many([PEPTIDE] * 20, top=1) for _ in range(2))
        assert next(dropped)[0].score == next(paused)[0].score == 51
        del dropped
        assert searcher.scores(PEPTIDE).tolist() == SCORES
        assert [hits[0].score for hits in paused] == [51] * 19


def test_no_thread_outlives_a_forgotten_or_failed_searcher():
    before = device_threads()
    lists = glsw.Searcher(SUBJECTS).search_many([PEPTIDE], top=1)
    gc.collect()
    assert [hits[0].score for hits in lists] == [51]
    with pytest.raises(glsw.InputError):
        glsw.Searcher("missing.fa")
    gc.collect()
    assert device_threads() <= before


def test_python_exits_cleanly_without_close():
    code = f"""if True:
        import glsw
        searcher = glsw.Searcher({SUBJECTS}, device="gl")
        unfinished = searcher.search_many(["{PEPTIDE}"] * 50)
        print(next(unfinished)[0].score)
    """
    assert run_python(code) == (0, "51\n", "")


def test_importing_glsw_loads_nothing_heavy():
    code = "import sys, glsw.cli.main; print({'numpy', 'moderngl', 'Bio'} & set(sys.modules))"
    assert run_python(code) == (0, "set()\n", "")


@pytest.mark.parametrize(
    "options",
    [
        {"top": -1},
        {"top": 2.5},
        {"evalue": "1e-5"},
        {"scoring": "BLOSUM62"},
        {"kernel": "fast"},
        {"mask": None},
        {"gpu_memory": "lots"},
    ],
    ids=str,
)
def test_bad_options(options):
    with pytest.raises(glsw.OptionError):
        glsw.compare(PEPTIDE, SUBJECTS, **options)


@pytest.mark.parametrize(
    ("query", "words"),
    [("missing.fa", "no such file"), ("", "empty"), (7, "type int"), (QUERY_FILE, "search_many")],
)
def test_a_bad_query_leaves_the_searcher_usable(query, words):
    with glsw.Searcher(SUBJECTS, device="cpu") as searcher:
        with pytest.raises(glsw.InputError, match=words):
            searcher.search(query)
        assert searcher.scores(PEPTIDE).tolist() == SCORES
