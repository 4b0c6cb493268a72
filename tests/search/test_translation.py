"""DNA against protein, either way round, judged by Biopython's translation and aligner."""

import logging
import pickle

import numpy as np
import pytest
from Bio.Data.CodonTable import unambiguous_dna_by_id
from Bio.Seq import reverse_complement, translate
from oracle import mutated, oracle_scores, random_sequence

import glsw
from glsw.options import GENETIC_CODES

RNG = np.random.default_rng(1)
GENES = [random_sequence(RNG, length, "ACGT") for length in (1, 4, 5, 60, 91, 200)]


def protein_of(dna, code=1):
    return translate(dna[: len(dna) // 3 * 3], code)


def six_frames(dna, code=1):
    return [protein_of(each[n:], code) for each in (dna, reverse_complement(dna)) for n in range(3)]


PROTEINS = [mutated(RNG, frame) for frame in six_frames(GENES[-1])] + ["MKWFLE"]


def test_the_codes_are_biopythons():
    assert set(GENETIC_CODES) == set(unambiguous_dna_by_id)


@pytest.mark.parametrize("engine", [{"device": "cpu"}, {"kernel": "wavefront"}], ids=str)
@pytest.mark.parametrize("code", [1, 2])
@pytest.mark.parametrize("side", ["query", "database"])
def test_scores_are_the_best_frames_and_ranges_count_bases(side, code, engine):
    sides = (GENES, PROTEINS) if side == "query" else (PROTEINS, GENES)
    hits = glsw.compare(*sides, genetic_code=code, top=0, evalue=np.inf, **engine)
    scores = np.zeros((len(GENES), len(PROTEINS)), int)
    for hit in hits:
        numbers = int(hit.query_id[6:]) - 1, hit.subject_index
        gene, protein = numbers if side == "query" else numbers[::-1]
        scores[gene, protein], dna = hit.score, GENES[gene]
        start, end, frame, row = (
            (hit.query_start, hit.query_end, hit.query_frame, hit.aligned_query)
            if side == "query"
            else (hit.subject_start, hit.subject_end, hit.subject_frame, hit.aligned_subject)
        )
        bases = dna[start - 1 : end] if frame > 0 else reverse_complement(dna[end - 1 : start])
        assert translate(bases, code) == row.replace("-", "")
        assert abs(frame) == 1 + (start - 1 if frame > 0 else len(dna) - start) % 3
        assert (hit.strand == "-") == (frame < 0)
        assert pickle.loads(pickle.dumps(hit)).alignment[1] == hit.aligned_query
    for gene, row in zip(GENES, scores, strict=True):
        frames = [frame or "X" for frame in six_frames(gene, code)]
        best = oracle_scores(glsw.Scoring(), frames, PROTEINS).max(axis=0)
        assert row.tolist() == best.tolist()


def test_top_counts_subjects_and_not_frames():
    frame = protein_of(GENES[-1])
    both_ways = GENES[-1] + reverse_complement(GENES[-1])
    hits = glsw.compare(frame, [both_ways, GENES[-1][:90], both_ways], top=3, device="cpu")
    assert [hit.subject_index for hit in hits] == [0, 2, 1]


def test_ambiguity_codes_lower_case_and_one_strand():
    gene, options = "ATGGCNTGYTGGNNNAARtggTGGTAA", {"translate": "query", "device": "cpu"}
    (hit,) = glsw.compare(gene, "MACWAKWW", **options)
    assert (hit.aligned_query, hit.score) == ("MACWXKWW", 55)
    (hit,) = glsw.compare(gene, "MACWAKWW", mask="lowercase", **options)
    assert (hit.aligned_query, hit.score) == ("MACWXKWW", 43)
    assert glsw.compare(gene, "MACWAKWW", strand="minus", min_score=20, **options) == []


def test_a_searcher_takes_options_that_suit_only_a_translated_search():
    with glsw.Searcher(GENES[-1], composition="adjust", device="cpu") as searcher:
        assert searcher.search(PROTEINS[0])[0].subject_frame == 1
        with pytest.raises(glsw.OptionError, match="only protein"):
            searcher.search(GENES[-1])


def test_a_scoring_settles_the_alphabet_as_it_always_has(caplog):
    gene, protein, scoring = GENES[-1], PROTEINS[0], glsw.Scoring("BLOSUM80")
    for search in (
        lambda **more: glsw.compare(gene, protein, scoring, device="cpu", **more),
        lambda **more: glsw.Searcher(protein, scoring, device="cpu", **more).search(gene),
    ):
        caplog.clear()
        with caplog.at_level(logging.WARNING):
            assert search()[0].query_frame == 0
        assert "translate='query'" in caplog.text
        assert search(translate="query")[0].query_frame == 1


@pytest.mark.parametrize(
    ("sides", "options", "words"),
    [
        (("AC", "MKW"), {"translate": "query"}, "no whole codon"),
        (("MKW", "MKWEF"), {"translate": "database"}, "Only DNA can be translated"),
        ((GENES[-1], PROTEINS[0]), {"translate": "none"}, "looks like DNA"),
        (("ACGT", "MKW"), {"genetic_code": 7}, "NCBI's tables"),
        (("ACGT", "MKW", glsw.Scoring.dna()), {"translate": "query"}, "scores proteins"),
    ],
)
def test_refusals(sides, options, words):
    with pytest.raises(glsw.GlswError, match=words):
        glsw.compare(*sides, device="cpu", **options)
