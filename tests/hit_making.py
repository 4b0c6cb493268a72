"""Hits and reports from sequences alone, with no search engine."""

import io

import numpy as np

from glsw.host.alignment.gotoh import best_scores
from glsw.host.alphabets import reverse_complement
from glsw.host.hits import Hit, QueryResult
from glsw.host.scoring import Scoring
from glsw.host.sequences import SequenceSet
from glsw.reports import ReportContext, parse_format

# Each of these pairs has only one best alignment, so BLAST+ 2.12 reports the same one.
PROTEIN_QUERY = (
    "GGMKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQAPILSRVGDGTQDNLSGAEKAVQVKVKALPDGQFEVVHSLAKWKRQTLGQHDFSAGEGLY"
    "THMKALRPDEDRLSPLHSVYVDQWDWERV"
)
PROTEIN_SUBJECT = (
    "CCCCMKTAYIAKQRQISFVRSHFSRQLEDRLGLIEVQWWWAPILSRVGDGTQDNLSGCEKAVQVKVKAQFEVVHSLAKWKRQTLGQHDFXAGEGL"
    "YTHmkalRPDEDRLSPLHSVYIDQWDWEKVCC"
)
DNA_QUERY = (
    "TTTTTGATTACAGGCTTAACGTCCATGAGCTAGGATCGCATTGACCTGAAGTCCGATAGCTTGCANGTCAAGGCTATCGGATACCGTTAGCAATG"
    "CCTAGGTTTT"
)
DNA_SUBJECT = (
    "GGGGGGGGATTACAGGCTTAACGTCCATGTGCTAGGATCGCATCCATGACCTGAAGTCCGATAGCTTGCANGTCAAGGCTATCGTACCGTTAGCA"
    "ATGCCTAGGCCC"
)


def other_strand(sequence):
    return reverse_complement(np.frombuffer(sequence.encode(), np.uint8)).tobytes().decode()


def search(queries, subjects, scoring, min_score=30, statistics=(None, None), mask=False):
    """Every subject that reaches `min_score`, in database order, and the report's context."""
    queries, database = SequenceSet.of(queries, "query.fa"), SequenceSet.of(subjects, "db.fa")
    results = []
    for query in range(len(queries)):
        hits = [
            _better_strand(queries, query, database, subject, scoring, statistics, mask)
            for subject in range(len(database))
        ]
        results.append(
            QueryResult(
                queries.id(query),
                queries.title(query),
                queries.residues(query),
                [hit for hit in hits if hit.score >= min_score],
                np.array([hit.score for hit in hits]),
            )
        )
    return results, ReportContext(database, scoring)


def _better_strand(queries, query, database, subject, scoring, statistics, mask):
    codes = scoring.alphabet.codes(mask_lowercase=mask)
    strands = {"+": codes[queries.residues(query)]}
    if scoring.alphabet.name == "dna":
        strands["-"] = codes[reverse_complement(queries.residues(query))]
    costs = scoring.table, scoring.gap_first, scoring.gap_extend
    subject_codes = codes[database.residues(subject)][None]
    scores = {strand: best_scores(strands[strand], subject_codes, *costs)[0] for strand in strands}
    strand = max(scores, key=scores.get)
    return Hit(
        query_id=queries.id(query),
        query_title=queries.title(query),
        subject_id=database.id(subject),
        subject_title=database.title(subject),
        subject_index=subject,
        score=scores[strand],
        bit_score=statistics[0],
        evalue=statistics[1],
        strand=strand,
        query_letters=queries.residues(query),
        subject_letters=database.residues(subject),
        query_codes=strands[strand],
        subject_code_table=codes,
        scoring=scoring,
    )


def protein_search():
    queries = [("q1 first query", PROTEIN_QUERY), ("q2", "PPPPPPPP")]
    subjects = [("s1 first subject", PROTEIN_SUBJECT), ("s2", "CCCCC")]
    return search(queries, subjects, Scoring(), statistics=(221.09, 5.13e-81))


def dna_search():
    subjects = [("plus forward", DNA_SUBJECT), ("minus reverse", other_strand(DNA_SUBJECT))]
    return search([("read1", DNA_QUERY)], subjects, Scoring.dna(), statistics=(144.65, 1e-39))


def report(spec, results, context):
    stream = io.StringIO()
    parse_format(spec).write(results, stream, context)
    return stream.getvalue()
