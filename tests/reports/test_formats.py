import csv
import io
import json
from dataclasses import replace

import pytest
from Bio import SearchIO
from hit_making import DNA_QUERY, DNA_SUBJECT, dna_search, protein_search, report, search

from glsw.errors import OptionError
from glsw.host.scoring import Scoring
from glsw.options import HitLimits
from glsw.reports import parse_format
from glsw.reports.tabular import COLUMNS

ODD_HEADER = '"a\x1b[2J\u202e\x00 b\tc\rd\x85e\u2028 \\ {0} β'


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("pairwse", "Did you mean pairwise?"),
        ("17", "Did you mean sam?"),
        ("", "Choose table"),
        ("6 qseqid evalu", "'evalu'. Did you mean evalue?"),
        ("7 xyz", "Choose from std, qseqid"),
        ("json score", "fixed columns"),
    ],
)
def test_bad_formats(spec, message):
    with pytest.raises(OptionError) as error:
        parse_format(spec)
    assert message in str(error.value)


@pytest.mark.parametrize(
    "spec", ["table", "pairwise", "json", "sam", "7", *(f"6 {name}" for name in COLUMNS)]
)
def test_a_format_knows_whether_it_needs_alignments(spec):
    results, database = dna_search()
    unaligned = [each._replace(table=replace(each.table, paths=None)) for each in results]
    if parse_format(spec).needs_alignments:
        with pytest.raises(AssertionError, match="did not ask for alignments"):
            report(spec, unaligned, database)
    else:
        assert report(spec, unaligned, database) == report(spec, results, database)


def test_each_batch_is_flushed_before_the_next_is_searched():
    results, context = protein_search()
    file = io.BytesIO()
    stream, seen = io.TextIOWrapper(file, newline=""), []

    def searching():
        for result in results:
            seen.append(file.getvalue())
            yield result.table

    parse_format("6 qseqid score").write(searching(), stream, context, HitLimits())
    assert seen == [b"", b"q1\t562\n"]


def interrupted(spec):
    results, context = protein_search()

    def searching():
        yield results[0].table
        raise KeyboardInterrupt

    stream = io.StringIO()
    with pytest.raises(KeyboardInterrupt):
        parse_format(spec).write(searching(), stream, context, HitLimits())
    return io.StringIO(stream.getvalue())


def test_interrupted_output_still_parses():
    document = json.load(interrupted("json"))
    assert (len(document["queries"]), document["complete"]) == (1, False)
    assert SearchIO.read(interrupted("7"), "blast-tab", comments=True).hit_keys == ["s1"]


def test_json():
    results, context = protein_search()
    results[0].table.evalues[0] = float("nan")
    document = json.loads(report("json", results, context))
    first, second = document["queries"]
    expected = {"subject_id": "s1", "score": 562, "evalue": None, "subject_end": 125, "gaps": 7}
    assert expected.items() <= first["hits"][0].items()
    assert second == {"query_id": "q2", "query_title": "q2", "query_length": 8, "hits": []}
    assert document["complete"]
    assert json.loads(report("json", [], context))["queries"] == []


def test_table():
    assert report("table", *protein_search()).splitlines() == [
        "Query: q1 first query (124 letters)",
        "#  Subject  Score  Bits  E-value  Identity  Query range  Subject range  Description",
        "1  s1         562   221    5e-81     89.6%        3-124          5-125  first subject",
        "",
        "Query: q2 (8 letters)",
        "No hits found.",
    ]


def test_pairwise_protein_is_blasts():
    text = report("pairwise", *protein_search())
    assert (
        " Score = 221 bits (562),  Expect = 5e-81\n"
        " Identities = 112/125 (90%), Positives = 116/125 (93%), Gaps = 7/125 (6%)\n\n"
        "Query  3    MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQ---APILSRVGDGTQDNLSGAEKAVQV  59\n"
        "            MKTAYIAKQRQISFV+SHFSRQLE+RLGLIEVQ   APILSRVGDGTQDNLSG EKAVQV\n"
        "Sbjct  5    MKTAYIAKQRQISFVRSHFSRQLEDRLGLIEVQWWWAPILSRVGDGTQDNLSGCEKAVQV  64\n"
    ) in text
    assert text.endswith("Query= q2\n\nLength=8\n\n***** No hits found *****\n")


def test_pairwise_minus_strand_is_blasts():
    assert report("pairwise", *dna_search()).endswith(
        " Identities = 93/99 (94%), Gaps = 5/99 (5%)\n"
        " Strand=Plus/Minus\n\n"
        "Query  6    GATTACAGGCTTAACGTCCATGAGCTAGGATCGCAT---TGACCTGAAGTCCGATAGCTT  62\n"
        "            |||||||||||||||||||||| |||||||||||||   |||||||||||||||||||||\n"
        "Sbjct  100  GATTACAGGCTTAACGTCCATGTGCTAGGATCGCATCCATGACCTGAAGTCCGATAGCTT  41\n\n"
        "Query  63   GCANGTCAAGGCTATCGGATACCGTTAGCAATGCCTAGG  101\n"
        "            |||||||||||||||||  ||||||||||||||||||||\n"
        "Sbjct  40   GCANGTCAAGGCTATCG--TACCGTTAGCAATGCCTAGG  4\n"
    )


def odd_search():
    return search([(f"#{ODD_HEADER}", DNA_QUERY)], [(ODD_HEADER, DNA_SUBJECT)], Scoring.dna())


@pytest.mark.parametrize("spec", ["table", "pairwise", "json", "sam", "7 std stitle"])
def test_headers_stay_text(spec):
    assert report(spec, *odd_search()).replace("\t", "").replace("\n", "").isprintable()


def test_headers_break_no_row_and_survive_json():
    text = report("6 qseqid sseqid stitle score", *odd_search())
    (row,) = csv.reader(io.StringIO(text), delimiter="\t")
    assert (row[0], row[1], row[3]) == (
        r'\x23"a\x1b[2J\u202e\x00',
        r"\x22a\x1b[2J\u202e\x00",
        "159",
    )
    (query,) = json.loads(report("json", *odd_search()))["queries"]
    assert query["hits"][0]["subject_title"] == ODD_HEADER
