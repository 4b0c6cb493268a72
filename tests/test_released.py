"""What was released still works. Additions are allowed; nothing here imports an internal name.

The release itself made the samples in data/released, with make.py there. When a test fails, mend
the code and not the sample.
"""

import argparse
import builtins
import csv
import hashlib
import inspect
import json
import pickle
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

import glsw
from glsw.cli.main import main

TESTS = Path(__file__).parent
EXAMPLES = TESTS.parent / "examples"
SAMPLES = TESTS / "data" / "released"
RELEASED = json.loads((SAMPLES / "surface.json").read_text())


def plain(value):
    """As JSON holds it, without the last digits of floats, which depend on the platform."""
    text = json.dumps(value)
    return json.loads(text, parse_float=lambda x: float(f"{float(x):.9g}"), parse_constant=str)


# The Python names


def public(name):
    owner, _, member = name.partition(".")
    return getattr(getattr(glsw, owner), member) if member else getattr(glsw, owner)


def parameters(function):
    """Each as `name` or `name=default`: those that may go by position, and the other keywords."""
    positional, keywords = [], []
    for each in inspect.signature(function).parameters.values():
        text = each.name if each.default is each.empty else f"{each.name}={each.default!r}"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            positional.append(text)
        elif each.kind is each.KEYWORD_ONLY:
            keywords.append(text)
        elif each.kind is each.VAR_KEYWORD and function is glsw.compare:
            keywords += parameters(glsw.Searcher)[1]
    return positional, keywords


def test_every_name_is_exported():
    assert set(RELEASED["names"]) <= {name for name in glsw.__all__ if hasattr(glsw, name)}


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_function_accepts_what_it_did(name):
    old_positional, old_keywords = RELEASED["signatures"][name]
    positional, keywords = parameters(public(name))
    now = {*positional, *keywords}
    now |= {text.partition("=")[0] for text in now}  # a required one may gain a default
    assert {*old_positional, *old_keywords} - now == set()
    order = [text.partition("=")[0] for text in positional[: len(old_positional)]]
    assert order == [text.partition("=")[0] for text in old_positional]
    assert {text for text in positional + keywords if "=" not in text} <= set(old_positional)


@pytest.mark.parametrize("name", RELEASED["errors"])
def test_an_error_is_caught_as_it_was(name):
    for base in RELEASED["errors"][name]:
        assert issubclass(public(name), getattr(builtins, base, None) or public(base))


def test_a_searcher_has_its_members():
    with glsw.Searcher({"a": "GGSSMKWCHYFGGSS", "b": "MKWHYF"}, device="cpu") as searcher:
        assert (len(searcher), searcher.ids, searcher.scoring) == (2, ["a", "b"], glsw.Scoring())
        scores = searcher.scores("MKWCHYF")
    assert (scores.dtype, scores.tolist()) == ("int64", [51, 30])


# The objects that it returns, and their pickles


def attributes(value, names):
    return {name: getattr(value, name) for name in names.split()}


def hit_facts(hit):
    alignment = hit.alignment
    return attributes(
        hit,
        "query_id query_title query_length subject_id subject_title subject_length subject_index "
        "score bit_score evalue strand query_start query_end subject_start subject_end length "
        "identities positives mismatches gaps gap_opens percent_identity aligned_query "
        "aligned_subject",
    ) | {
        "repr": repr(hit),
        "alignment": [alignment.score, alignment.coordinates.tolist()],
        "records": [[each.id, each.description, str(each.seq)] for each in alignment.sequences],
    }


def scoring_facts(scoring):
    (hit,) = glsw.compare("GATTACAGGCTTAACGTC", "GATTACAGGCATTAACGTC", scoring, top=1, device="cpu")
    return attributes(scoring, "name gap_open gap_extend gap_first match mismatch") | {
        "alphabet": attributes(scoring.alphabet, "name letters"),
        "table": hashlib.sha256(str(scoring.table.tolist()).encode()).hexdigest(),
        "texts": [str(scoring), repr(scoring)],
        "score of a search": hit.score,
    }


def read_facts(read):
    places = [attributes(hit, "contig start end strand mismatches") for hit in read.hits]
    return attributes(read, "id status") | {"hits": places, "as tuples": read}


def posterior_facts(posterior):
    summary = posterior.summary
    return attributes(posterior, "names acceptance device generations_run seconds") | {
        "runs": [attributes(run, "columns rows") for run in posterior.runs],
        "summary": attributes(summary, "newick split_deviation warnings"),
        "splits": {" ".join(sorted(taxa)): share for taxa, share in summary.splits.items()},
        "parameters": {
            name: attributes(estimate, "mean standard_deviation hpd ess psrf")
            for name, estimate in summary.parameters.items()
        },
    }


def hits_in_each_state(query, subject, scoring=None, **options):
    """One hit: not yet aligned, aligned by the search, and with its alignment already read."""
    files = f">q the query\n{query}\n", f">other\n{subject[:3]}\n>s the subject\n{subject}\n"
    hits = [
        glsw.compare(*files, scoring, top=1, device="cpu", alignments=alignments, **options)[0]
        for alignments in (False, True, False)
    ]
    hit_facts(hits[-1])
    return hits


PROTEINS = "MKWCHYFRDEILVPGNQSTAWWCHKUM", "GGSMKWCHYFKDELVPGNQSTAGGGWWCHKCMSS"
STRANDS = "ttGATTACAGGCUUAACGTCCATGCAAGTCGGATCCGTA", "AAATACGGATCCGACTTGCATGAAGACGTTAAGCCTGTNATCGG"
MASKED = "MKWCHYFRDeilvpGNQSTAWWCHK", "SSMKWCHYFRDEILVPGNQSTAWCHK"
GENOME = {"chr1": "TTTTGATTACAGGCCATATTTT", "chr2": "CCATGGCCTGTAATCCC"}
READS = {"twice": "ATGGCCAGTAATC", "once": "TTTTGATTACAGG", "nowhere": "ACACACACACACA"}

# For each sample: how a list of objects is made, and what is known of each.
OBJECTS = {
    "protein_hits": (lambda: hits_in_each_state(*PROTEINS), hit_facts),
    "minus_strand_hits": (lambda: hits_in_each_state(*STRANDS), hit_facts),
    "masked_hits": (lambda: hits_in_each_state(*MASKED, mask="lowercase"), hit_facts),
    "hits_without_statistics": (
        lambda: hits_in_each_state(*STRANDS, glsw.Scoring.dna(1, 0, 1, 1)),
        hit_facts,
    ),
    "scorings": (lambda: [glsw.Scoring("pam30", 7), glsw.Scoring.dna(1, -2)], scoring_facts),
    "reads": (lambda: list(glsw.map_reads(GENOME, READS, all_hits=True, device="cpu")), read_facts),
}


def small_posterior():
    settings = {"generations": 40, "sample_every": 10, "chains": 2, "device": "cpu"}
    return glsw.sample_trees(EXAMPLES / "alignment.nex", "K80", **settings)


def unpickled(name):
    return pickle.loads((SAMPLES / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", OBJECTS)
def test_released_pickles_and_new_objects_are_alike(name):
    make, facts = OBJECTS[name]
    old, new = unpickled(name), make()
    for objects in (pickle.loads(pickle.dumps(old)), pickle.loads(pickle.dumps(new)), old, new):
        assert plain([facts(each) for each in objects]) == RELEASED["objects"][name]
        assert [type(each) for each in objects] == [type(each) for each in new]


def test_hits_and_scorings_compare_by_value():
    assert len({*unpickled("protein_hits"), *unpickled("masked_hits")}) == 2
    assert len({*hits_in_each_state(*PROTEINS), *hits_in_each_state(*MASKED)}) == 2
    assert set(unpickled("scorings")) == set(OBJECTS["scorings"][0]())


def test_a_released_posterior_loads():
    posterior = unpickled("posterior")
    assert isinstance(posterior, glsw.Posterior)
    assert plain(posterior_facts(posterior)) == RELEASED["objects"]["posterior"]


def test_a_new_posterior_pickles():
    posterior = small_posterior()
    copy = pickle.loads(pickle.dumps(posterior))
    assert plain(posterior_facts(copy)) == plain(posterior_facts(posterior))


# The command line


def flags_by_command():
    """Read from the parser that `main` builds, which is caught as it prints a command's help."""
    found, waiting = {}, [["glsw"]]
    while waiting:
        words = waiting.pop(0)
        with patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help:
            assert main([*words[1:], "--help"]) == 0
        flags = found[" ".join(words)] = {}
        for action in print_help.call_args.args[0]._actions:
            if action.nargs == argparse.PARSER:
                waiting += [[*words, name] for name in action.choices]
            for flag in action.option_strings:
                flags[flag] = {
                    "takes": "nothing" if action.nargs == 0 else "a value",
                    "required": action.required,
                    "default": action.default,
                    "choices": action.choices and list(action.choices),
                }
    return found


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_keeps_its_flags(command):
    flags = flags_by_command()[command]
    for flag, old in RELEASED["flags"][command].items():
        now = flags[flag]
        assert now | {"choices": None} == old | {"choices": None}, flag
        if now["choices"]:
            assert old["choices"], f"{flag} took any value"
            assert set(old["choices"]) <= set(now["choices"]), flag
    assert [flag for flag, now in flags.items() if now["required"]] == []


def printed(*argv):
    assert main([*argv, "-q", "-o", "out.txt"]) == 0
    return Path("out.txt").read_text()


def scenarios(words):
    """The kernel, the two lengths and the number of sequences in each that `glsw test` measures."""
    assert main([*words.split(), "csv=speeds.csv", "-q"]) == 0
    with open("speeds.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    return [" ".join(row[name] for name in ("kernel", "ref", "comp", "n")) for row in rows]


def top_scores(words):
    return printed(*words.split(), "--top=2", "--outfmt=6 sseqid score").splitlines()


def copy_inputs(folder):
    for name, also in (("query.fa", "testRefSeq.txt"), ("db.fa", "testCompSeq.txt")):
        shutil.copy(EXAMPLES / name, folder)
        shutil.copy(EXAMPLES / name, folder / also)
    shutil.copy(SAMPLES / "users.frag", folder)


@pytest.fixture
def among_inputs(tmp_path, monkeypatch):
    copy_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("among_inputs")
@pytest.mark.parametrize("words", RELEASED["benchmarks"])
def test_the_thesis_benchmark_measures_what_it_did(words):
    assert scenarios(words) == RELEASED["benchmarks"][words]
    for word in words.split():
        if word.startswith(("r=", "result=", "plot=")):
            assert Path(word.partition("=")[2]).stat().st_size > 0


@pytest.mark.usefixtures("among_inputs")
@pytest.mark.parametrize("words", RELEASED["searches"])
def test_a_search_finds_what_it_did(words):
    assert top_scores(words) == RELEASED["searches"][words]


@pytest.mark.usefixtures("among_inputs")
def test_the_columns_hold_what_they_did():
    outfmt = " ".join(["6", *RELEASED["columns"]])
    row = printed("compare", "query.fa", "db.fa", "--device=cpu", "--outfmt", outfmt)
    assert row.splitlines()[-1].split("\t") == list(RELEASED["columns"].values())


@pytest.mark.usefixtures("among_inputs")
@pytest.mark.parametrize("words", ["test ref=9 comp=9 n=1", "-c"])
def test_a_users_shader_is_the_one_that_runs(words, capsys):
    """The samples above would also pass if `fp=users.frag` ran the built-in shader."""
    source = Path("users.frag").read_text()
    Path("wrong.frag").write_text(source.replace("gapInQuery = max", "gapInQuery = min"))
    assert main([*words.split(), "fp=wrong.frag"]) == 1
    assert "wrong.frag" in capsys.readouterr().err


# The stored formats, which other tests open


@pytest.mark.parametrize("name", RELEASED["hashes"])
def test_a_stored_sample_is_as_the_release_wrote_it(name):
    assert hashlib.sha256((TESTS / name).read_bytes()).hexdigest() == RELEASED["hashes"][name]
