import io

import pytest
from Bio import Align
from hit_making import (
    DNA_QUERY,
    DNA_SUBJECT,
    dna_search,
    other_strand,
    protein_search,
    report,
    search,
)

from glsw.errors import InputError, OptionError
from glsw.host.scoring import Scoring
from glsw.host.sequences import SequenceSet
from glsw.reports import parse_format
from glsw.reports import sam as sam_header
from glsw.reports.sam import read_name, reference_names


def records(searched):
    lines = report("sam", *searched).splitlines()
    return [line.split("\t") for line in lines if not line.startswith("@")]


def test_records_on_both_strands():
    unpaired, tags = ["*", "0", "0"], ["*", "NM:i:7", "AS:i:159"]
    plus, minus = records(dna_search())
    assert plus[:6] == ["read1", "0", "plus", "8", "255", "5S36M3D38M2I20M4S"]
    assert minus[:6] == ["read1", "272", "minus", "4", "255", "4S20M2I38M3D36M5S"]
    assert plus[6:] == [*unpaired, DNA_QUERY, *tags]
    assert minus[6:] == [*unpaired, other_strand(DNA_QUERY), *tags]


def test_biopython_reads_back_the_alignments():
    results, context = dna_search()
    parsed = Align.parse(io.StringIO(report("sam", results, context)), "sam")
    assert [(found.coordinates.tolist(), len(found.target)) for found in parsed] == [
        (hit.alignment.coordinates.tolist(), hit.subject_length) for hit in results[0].hits
    ]


def test_unmapped_queries_with_one_long_name():
    queries = [("r" * 300, "acguXr"), ("r" * 300, "UU")]
    first, second = records(search(queries, [("s", DNA_SUBJECT)], Scoring.dna()))
    assert first == ["r" * 254, "4", "*", "0", "0", "*", "*", "0", "0", "ACGTNR", "*"]
    assert (second[0], second[9]) == ("r" * 252 + "_2", "TT")


def test_read_names():
    assert [read_name(name) for name in ("a/1", "@a@β", "*", "*a")] == ["a/1", "_a__", "_", "*a"]


def test_reference_names_are_plain_and_distinct(caplog):
    ids = ["a", "a", "a_2", "b,", "b_", "*c*", "=", "gi|1|x.2", ""]
    names = reference_names(SequenceSet.of([(name, "A") for name in ids], "db.fa"))
    assert names == ["a", "a_3", "a_2", "b__2", "b_", "_c*", "_", "gi|1|x.2", "sequence_9"]
    (message,) = caplog.messages
    assert "record 2 (a) is called a_3, and 3 more" in message


def test_a_reference_that_is_too_long(monkeypatch):
    monkeypatch.setattr(sam_header, "LONGEST_REFERENCE", 100)
    with pytest.raises(InputError, match=r"db\.fa, record 1 \(plus\)"):
        report("sam", *dna_search())


def test_proteins_are_refused():
    with pytest.raises(OptionError, match="only DNA"):
        parse_format("sam").check(protein_search()[1])
