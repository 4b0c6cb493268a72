"""Small searches whose statistics are made up, and their reports."""

import io
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import glsw
from glsw.host.alphabets import reverse_complement
from glsw.host.scoring import Scoring
from glsw.host.sequences import SequenceSet
from glsw.options import HitLimits
from glsw.reports import parse_format
from glsw.search.rank import HitTable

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


class Result(NamedTuple):
    table: HitTable
    hits: list


def search(queries, subjects, scoring, min_score=30, statistics=(None, None), mask=False):
    """For each query, every subject that reaches `min_score`; and the database."""
    queries, database = SequenceSet.of(queries, "query.fa"), SequenceSet.of(subjects, "db.fa")
    options = {"device": "cpu", "mask": "lowercase" if mask else "none"}
    results = []
    with (
        patch("glsw.search.prepare._MOST_ROWS", 1),
        glsw.Searcher(database, scoring, **options) as searcher,
    ):
        limits = HitLimits(0, False, np.inf, min_score)
        for table in searcher._tables(searcher._search(queries, limits, np.inf, len(queries))):
            bits, evalues = ([value] * len(table) for value in statistics)
            table = replace(table, bit_scores=bits, evalues=evalues)  # noqa: PLW2901
            results.append(Result(table, table.hits()))
    return results, results[0].table.database


def protein_search():
    queries = [("q1 first query", PROTEIN_QUERY), ("q2", "PPPPPPPP")]
    subjects = [("s1 first subject", PROTEIN_SUBJECT), ("s2", "CCCCC")]
    return search(queries, subjects, Scoring(), statistics=(221.09, 5.13e-81))


def dna_search():
    subjects = [("plus forward", DNA_SUBJECT), ("minus reverse", other_strand(DNA_SUBJECT))]
    return search([("read1", DNA_QUERY)], subjects, Scoring.dna(), statistics=(144.65, 1e-39))


def report(spec, results, context):
    stream = io.StringIO()
    parse_format(spec).write([result.table for result in results], stream, context, HitLimits())
    return stream.getvalue()
