"""Further alignments, filters and composition, through the whole search."""

import logging
import math

import numpy as np
import pytest
from Bio.Seq import reverse_complement
from oracle import every_alignment, mutated, random_sequence

import glsw
from glsw.host.scheduling import parts
from glsw.kernels import scanner


def repeats(rng, unit, copies, spacer):
    pieces = [mutated(rng, unit, "ACGT", 0.1) for _ in range(copies)]
    pieces = [reverse_complement(piece) if rng.random() < 0.4 else piece for piece in pieces]
    return "".join(piece + random_sequence(rng, rng.integers(spacer), "ACGT") for piece in pieces)


def boxes(hits):
    ends = ((h.query_start, h.query_end, h.subject_start, h.subject_end) for h in hits)
    return [(hit.subject_index, hit.score, *each) for hit, each in zip(hits, ends, strict=True)]


@pytest.mark.parametrize("engine", [{"device": "cpu"}, {"kernel": "wavefront"}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_both_strands_alignments_follow_their_subjects_best(seed, engine, monkeypatch):
    for module in parts, scanner:  # so that the long subject is scanned in windows
        monkeypatch.setattr(module, "LONGEST_WHOLE_SUBJECT", 300)
    monkeypatch.setattr(parts, "_SHORTEST_WINDOW", 64)
    monkeypatch.setattr(parts, "_WINDOW_TO_REACH", 2)
    rng, scoring = np.random.default_rng(seed), glsw.Scoring.dna()
    query = random_sequence(rng, 24, "ACGT")
    subjects = [repeats(rng, query, 2, 9), repeats(rng, query, 5, 300), "ACGT"]
    expected = []
    for number, subject in enumerate(subjects):
        plus = every_alignment(scoring, query, subject, 18)
        minus = every_alignment(scoring, reverse_complement(query), subject, 18)
        rows = [(number, score, a + 1, b, c + 1, d) for score, a, b, c, d in plus]
        rows += [(number, score, 25 - b, 24 - a, d, c + 1) for score, a, b, c, d in minus]
        expected.append(sorted(rows, key=lambda row: -row[1]))
    expected = sorted(filter(None, expected), key=lambda rows: -rows[0][1])
    with glsw.Searcher(subjects, **engine) as searcher:
        limits = {"min_score": 18, "evalue": math.inf}
        hits = searcher.search(query, max_hsps=0, **limits)
        assert boxes(hits) == [row for rows in expected for row in rows]
        assert [h.hsp_index for h in hits] == [n for rows in expected for n in range(len(rows))]
        assert boxes(searcher.search(query, max_hsps=2, top=1, **limits)) == expected[0][:2]


def test_filters_come_before_the_top():
    rng = np.random.default_rng(1)
    query = random_sequence(rng, 100)
    subjects = [query[:45] + "P" * 10 + query[55:], query[:40], "G" * 90 + query[:60]]

    def first(**limits):
        hits = glsw.compare(query, subjects, top=1, device="cpu", **limits)
        return [hit.subject_index for hit in hits]

    assert first() == first(min_query_cover=100) == [0]
    assert first(min_identity=100) == first(min_identity=95, min_query_cover=60) == [2]
    assert first(min_identity=95, min_subject_cover=41) == [1]
    assert first(min_identity=95, min_query_cover=61) == []


def test_order_by_evalue_prefers_the_shorter_subject():
    query = random_sequence(np.random.default_rng(1), 200)
    subjects = ["P" * 900 + query[:20], query[:19]]
    assert glsw.compare(query, subjects, top=1)[0].subject_index == 0
    assert glsw.compare(query, subjects, top=1, order="evalue")[0].subject_index == 1


def test_dbsize_gives_a_part_the_evalues_of_the_whole():
    rng = np.random.default_rng(1)
    subjects = [random_sequence(rng, 100) for _ in range(9)]
    whole = glsw.compare(subjects[0], subjects)[0]
    assert glsw.compare(subjects[0], subjects[:2], dbsize=900)[0].evalue == whole.evalue


def test_adjustment_drops_what_is_only_biased_and_finds_what_it_hid():
    rng = np.random.default_rng(2)
    domain = random_sequence(rng, 40)
    query = random_sequence(rng, 200, "QQQPE") + domain
    biased = random_sequence(rng, 200, "QQQPE")
    subjects = [biased, domain + biased, domain]
    plain, adjusted = (
        glsw.compare(query, subjects, evalue=1e-3, composition=how, device="cpu")
        for how in ("none", "adjust")
    )
    assert {hit.subject_index: hit.query_start > 200 for hit in plain} == {0: 0, 1: 0, 2: 1}
    assert [(hit.subject_index, hit.aligned_query) for hit in adjusted] == [
        (1, domain),
        (2, domain),
    ]
    assert 0.75 * plain[-1].score < adjusted[-1].score <= plain[-1].score


def test_a_biased_alignment_that_still_passes_hides_no_better_one():
    rng = np.random.default_rng(3)
    domain, spacer = random_sequence(rng, 60), random_sequence(rng, 50)
    subjects = [domain[:25], "Q" * 80 + spacer + domain]
    (hit,) = glsw.compare(domain + "Q" * 80, subjects, composition="adjust", top=1)
    assert (hit.subject_index, hit.aligned_query) == (1, domain)


def test_a_soft_mask_costs_no_score_and_lets_no_repeat_hit_by_itself():
    rng = np.random.default_rng(4)
    gene = random_sequence(rng, 100, "ACGT") + "CA" * 60 + random_sequence(rng, 100, "ACGT")
    (hit,) = glsw.compare(gene, ["CA" * 70, gene], mask="soft", evalue=1e-5, max_hsps=0)
    assert (hit.subject_index, hit.score) == (1, 2 * len(gene))


@pytest.mark.parametrize("seed", range(4))
def test_an_adjusted_score_is_the_alignments_best_part_with_the_matrix_scaled(seed):
    from glsw.host.statistics.fit import AMINO_ACID_COUNTS

    rng, scoring = np.random.default_rng(seed), glsw.Scoring()
    query = random_sequence(rng, 120, "ARNDCQEGHILKMFPSTWYV" + "KE" * 3 * seed)
    (hit,) = glsw.compare(query, mutated(rng, query), composition="adjust", evalue=math.inf)
    rows = [
        ["ARNDCQEGHILKMFPSTWYV-".index(x) for x in r]
        for r in (hit.aligned_query, hit.aligned_subject)
    ]
    background, table = (
        np.array(AMINO_ACID_COUNTS) / sum(AMINO_ACID_COUNTS),
        scoring.table[:20, :20],
    )
    pairs = np.outer(*(np.bincount(row, minlength=21)[:20] + 50 * background for row in rows))
    pairs -= np.histogram2d(*rows, np.arange(22))[0][:20, :20]
    scales = np.linspace(0.01, 1, 991)
    scale = max(s for s in scales if (pairs * np.expm1(0.3176 * s * table)).sum() <= 0)
    total = best = 0
    for place, column in enumerate(zip(*rows, strict=True)):
        is_extending = 20 in (rows[0][place - 1], rows[1][place - 1])
        total = max(0, total + (-12 + 11 * is_extending if 20 in column else scale * table[column]))
        best = max(best, total)
    assert hit.score == pytest.approx(best, rel=0.01)


def test_dna_is_not_adjusted():
    with pytest.raises(glsw.OptionError, match="only protein"):
        glsw.compare("GATTACAGGC", "GATTACAGGC", composition="adjust")


def test_each_notice_is_given_once_and_only_where_it_holds(caplog):
    def notices(queries, **options):
        caplog.clear()
        with caplog.at_level(logging.INFO):
            glsw.compare(queries, ["MKWCHYFMKW"] * 3, device="cpu", **options)
        return caplog.text.count("more hits passed"), caplog.text.count("PAM30")

    assert notices(["MKWCHYF"] * 2, top=2) == (1, 0)
    assert notices(["MKWCHYF"] * 2, top=3) == (0, 0)
    assert notices(["PPPEPP"] * 2) == (0, 1)
    assert notices(["PPPEPP"] * 2, scoring=glsw.Scoring("PAM30")) == (0, 0)
