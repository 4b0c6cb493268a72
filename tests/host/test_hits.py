import pickle

import pytest
from hit_making import DNA_QUERY, DNA_SUBJECT, dna_search, protein_search, search
from oracle import aligner_for

from glsw.host.scoring import Scoring


def only_hit(query, subject, scoring, **options):
    (result,), _ = search([("q", query)], [("s", subject)], scoring, min_score=1, **options)
    return result.hits[0]


def test_repr_is_short():
    assert repr(dna_search()[0][0].hits[1]) == (
        "Hit(query_id='read1', subject_id='minus', score=159, evalue=1e-39, strand='-')"
    )


@pytest.mark.parametrize(("index", "strand"), [(0, "+"), (1, "-")])
def test_alignment_is_one_of_biopythons_best(index, strand):
    hit = dna_search()[0][0].hits[index]
    alignment = hit.alignment
    best = aligner_for(Scoring.dna()).align(alignment.target.seq, DNA_QUERY, strand)
    assert alignment.coordinates.tolist() in [other.coordinates.tolist() for other in best]
    assert alignment.score == best.score == 159
    assert (alignment.query.id, alignment.query.seq) == ("read1", DNA_QUERY)
    assert len(alignment.target) == len(DNA_SUBJECT)


def test_alignment_has_the_hits_rows():
    hit = protein_search()[0][0].hits[0]
    assert list(hit.alignment) == [hit.aligned_subject, hit.aligned_query]
    assert str(hit.alignment).startswith("s1                4 MKTAYIAKQR")


def test_rna_and_lower_case_are_identical_to_dna():
    hit = only_hit("ccuugacuuagg", "GGCCTAAGTCAAGGAA", Scoring.dna())
    assert (hit.strand, hit.subject_start, hit.subject_end) == ("-", 14, 3)
    assert hit.aligned_query == hit.aligned_subject == "CCTTGACTTAGG"
    assert hit.percent_identity == 100


def test_masked_letters_lower_the_score_but_are_shown():
    hit = only_hit("WWWWkWWWW", "WWWWKWWwWW", Scoring(), mask=True)
    assert (hit.score, hit.aligned_query, hit.identities) == (75, "WWWWKWWWW", 9)


def test_adjacent_gaps_open_twice():
    hit = only_hit("AAAACGGGG", "AAAATGGGG", Scoring.dna(5, -20, 1, 1))
    assert (hit.aligned_query, hit.aligned_subject) == ("AAAAC-GGGG", "AAAA-TGGGG")
    assert (hit.gaps, hit.gap_opens, hit.mismatches) == (2, 2, 0)


def test_a_pickle_leaves_the_database_behind():
    subjects = [("s", DNA_SUBJECT), ("large", "A" * 100_000)]
    (result,), _ = search([("q", DNA_QUERY)], subjects, Scoring.dna())
    (hit,) = result.hits
    pickled = pickle.dumps(hit)
    copy = pickle.loads(pickled)
    assert len(pickled) < 5000
    assert (copy, copy.aligned_subject) == (hit, hit.aligned_subject)
    assert copy != dna_search()[0][0].hits[0]
