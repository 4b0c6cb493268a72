"""Searches with a multiple alignment, a PSSM, or a profile that is learnt round by round."""

import io
import logging

import numpy as np
import pytest
from oracle import mutated, random_sequence

import glsw
from glsw.host.io.families import read_families

ROWS = "MKW-CHYFLE", "MRWACHYF--", "-KW-CHFFIE"
FORMATS = {
    "fasta": ">a first\n{}\n>b\n{}\n>c\n{}\n".format(*ROWS),
    "a3m": "#A3M\n>ss_pred\nCCCCCCCCC\n>a first\nMKWCHYFLE\n>b\nMRWaCHYF--\n>c\n-KWCHFFIE\n",
    "stockholm": "# STOCKHOLM 1.0\na {}\nb {}\nc {}\n//\n".format(*ROWS).replace("W-", "W."),
    "clustal": "CLUSTAL W (1.83) alignment\n\na    {}\nb    {}\nc    {}\n".format(*ROWS),
}


@pytest.mark.parametrize("text", FORMATS.values(), ids=FORMATS)
def test_each_format_gives_one_profile_on_the_first_sequence(text):
    family, expected = read_families(text.replace("\n", "\r\n")), read_families(FORMATS["fasta"])
    assert (family.id(0), family.letters.tobytes()) == ("a", b"MKWCHYFLE")
    assert np.array_equal(*(each.pssms(glsw.Scoring()).scores for each in (family, expected)))


def test_the_first_rows_own_insertions_are_positions():
    family = read_families(">sa_gyrA\nPPddMKWCHYF\n>b\nPPMKWCHYF\n")
    assert (family.id(0), family.letters.tobytes()) == ("sa_gyrA", b"PPDDMKWCHYF")


def test_a_given_alignment_stays_in_later_rounds(family, tmp_path):
    chain, subjects = family
    text = "".join(f">r{n}\n{row}\n" for n, row in enumerate(chain))
    glsw.compare(text, subjects[:1], profile=True, iterations=2, save_profile=tmp_path / "p")
    assert len(glsw.compare(tmp_path / "p", subjects, profile=True, evalue=1e-3)) == 7


def test_a_lone_sequence_gives_the_matrix_and_copies_add_no_weight():
    scoring = glsw.Scoring()
    lone = read_families(">a\nMKWXCH\n").pssms(scoring).scores
    assert np.array_equal(lone, scoring.table[scoring.alphabet.encode("MKWXCH"), :20])
    two, more = (read_families(">a\nMKW\n" + ">b\nLRF\n" * n).pssms(scoring) for n in (1, 9))
    assert np.array_equal(two.scores, more.scores)
    assert two.percents.max() in (49, 50)


@pytest.fixture(scope="module")
def family():
    """A chain of relatives, of which the query is too far from the last; and strangers."""
    rng = np.random.default_rng(1)
    chain = [random_sequence(rng, 120)]
    for _ in range(7):
        letters = np.array(list(chain[-1]))
        letters[rng.random(120) < 0.35] = "-"
        chain.append("".join(x if x != "-" else random_sequence(rng, 1) for x in letters))
    return chain, chain[1:] + [random_sequence(rng, 150) for _ in range(30)]


def found(hits):
    return [(hit.subject_index, hit.score, hit.query_start, hit.aligned_subject) for hit in hits]


def test_rounds_reach_further_stop_early_and_save_a_profile_that_gives_their_hits(
    family, tmp_path, caplog
):
    (query, *_), subjects = family
    queries, saved = (
        [query, mutated(np.random.default_rng(2), subjects[-1]), "PPPGGG"],
        tmp_path / "p",
    )
    plain = glsw.compare(query, subjects, evalue=1e-3, composition="adjust")
    with caplog.at_level(logging.INFO):
        hits = glsw.compare(queries, subjects, evalue=1e-3, iterations=20, save_profile=saved)
    assert len(plain) < 7
    assert sorted(hit.subject_index for hit in hits) == [*range(7), 36]
    assert 2 <= caplog.text.count("round ") <= 6
    assert found(glsw.compare(saved, subjects, evalue=1e-3, profile=True)) == found(hits)
    assert found(glsw.compare(query, subjects, evalue=1e-3, iterations=20)) == found(hits)[:7]


@pytest.mark.parametrize(
    "options", [{"kernel": "wavefront"}, {"kernel": "tiled"}, {"scan": "bound"}], ids=str
)
def test_every_kernel_gives_a_profiles_hits(family, options):
    chain, subjects = family
    text = "".join(f">r{n}\n{row}\n" for n, row in enumerate(chain[:5]))
    expected = glsw.compare(text, subjects, profile=True, device="cpu", scan="exact")
    assert found(glsw.compare(text, subjects, profile=True, **options)) == found(expected) != []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (">a\nMKWCH\n>b\nMKW\n", "b has 3 columns, but the first row has 5"),
        ("# STOCKHOLM 1.0\na MKWCH\nb MKW\n//\n", "no sound Stockholm"),
        ("# STOCKHOLM 1.0\na MKWCH\nb MKWCH\n", "cut short"),
        (">a\n---\n>b\nMKW\n", "first row has no letters"),
        (">a\nGATTACAGGC\n>b\nGATTACAGGT\n", "looks like DNA"),
        ("MKWCH\nMKWCH\n", "is no profile"),
    ],
)
def test_a_bad_alignment_is_refused(text, words):
    with pytest.raises(glsw.InputError, match=words):
        read_families(text)


def test_a_pssm_that_lacks_any_line_of_its_table_is_refused(tmp_path):
    glsw.compare(FORMATS["fasta"], "MKWCHYFLE", profile=True, save_profile=tmp_path / "p")
    lines = (tmp_path / "p").read_text().splitlines(keepends=True)
    for damaged in [*(lines[:end] for end in range(2, len(lines) - 2)), lines[:5] + lines[6:]]:
        with pytest.raises(glsw.InputError, match=r"cut short|position 3 is missing"):
            read_families(io.StringIO("".join(damaged)))
