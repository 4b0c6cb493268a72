"""BLAST's command lines and formats. The expected figures are those of BLAST+ 2.12."""

import csv
import io
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from Bio import Blast, SearchIO
from Bio.Seq import reverse_complement
from hit_making import DNA_QUERY, DNA_SUBJECT, PROTEIN_QUERY
from oracle import random_sequence

from glsw import threads
from glsw.host.simd import cores

GENE = "ATGCGAGTGTTGAAGTTCGGCGGTACATCAGTGGCAAATGCAGAACGTTTTCTGCGGGTTGCCGATATTCTGGAAAGCAATGCC"
PROTEIN = "MRVLKFGGTSVANAERFLRVADILESNA"
ODD = '=x,"y <&> \x01é'


@pytest.fixture(autouse=True)
def files(in_a_folder_of_examples):
    Path("gene.fa").write_text(f">gene\nCC{reverse_complement(GENE)}A\n")
    Path("protein.fa").write_text(f">{ODD}\n{PROTEIN}\n>other\n{PROTEIN_QUERY}\n", "utf-8")
    Path("read.fa").write_text(f">read\n{DNA_QUERY}\n")
    Path("dna.fa").write_text(f">dna\n{reverse_complement(DNA_SUBJECT)}\n")


PLAIN = "-comp_based_stats", "0", "-seg", "no", "-evalue", "1e-5"
RANGES = "6 qstart qend sstart send frames score bitscore"
SEARCHES = {
    "blastp": ("-query", "protein.fa", "-subject", "protein.fa", *PLAIN),
    "blastn": ("-query", "read.fa", "-subject", "dna.fa", "-task", "blastn", "-evalue", "1e-5"),
    "blastx": ("-query", "gene.fa", "-subject", "protein.fa", *PLAIN),
    "tblastn": ("-query", "protein.fa", "-subject", "gene.fa", *PLAIN),
}


@pytest.mark.parametrize(
    ("program", "row"),
    [
        ("blastp", "1 28 1 28 1/1 134 56.2"),
        ("blastx", "86 3 1 28 -2/0 134 56.2"),
        ("tblastn", "1 28 86 3 0/-2 134 56.2"),
    ],
)
def test_ranges_frames_and_bits(glsw, program, row):
    assert glsw(program, *SEARCHES[program], "-outfmt", RANGES).rows[0] == row.split()


@pytest.mark.parametrize("program", SEARCHES)
def test_biopython_reads_xml_as_it_reads_the_table(glsw, program):
    xml, table = (glsw(program, *SEARCHES[program], "-outfmt", name).out for name in "57")
    found = [
        [(hsp.query_range, hsp.hit_range) for result in results for hsp in result.hsps]
        for results in (
            SearchIO.parse(io.StringIO(xml), "blast-xml"),
            SearchIO.parse(io.StringIO(table), "blast-tab", comments=True),
        )
    ]
    assert found[0] == found[1] != []
    records = Blast.parse(io.BytesIO(xml.encode()))
    assert records.program == program
    assert sum(len(hit) for record in records for hit in record) == len(found[0])


def test_users_text_stays_text(glsw):
    xml = glsw("blastx", *SEARCHES["blastx"], "-outfmt", "5").out
    assert Blast.read(io.BytesIO(xml.encode()))[0].target.description == '=x,"y <&> \\x01é'
    text = glsw("blastx", *SEARCHES["blastx"], "-outfmt", "10 sseqid qframe").out
    assert list(csv.reader(io.StringIO(text))) == [['\\x3dx,"y', "-2"]]


def test_the_default_is_blasts_text(glsw):
    lines = glsw("blastx", *SEARCHES["blastx"]).out.splitlines()
    assert lines[0].startswith("BLASTX ")
    assert {"Query= gene", " Frame = -2", f"Query  86  {PROTEIN}  3"} <= set(lines)


def test_megablast_doubles_its_scheme_and_coverage_is_the_union(glsw):
    genome = random_sequence(np.random.default_rng(1), 1000, "ACGT")
    Path("dna.fa").write_text(f">circle\n{genome}\n")
    Path("read.fa").write_text(f">turned\n{genome[400:]}{genome[:400]}\n")
    columns = "6 score bitscore qcovhsp qcovs scovhsp cigar"
    files = "-query", "read.fa", "-db", "dna.fa", "-evalue", "1e-9", "-dust", "no"
    assert glsw("blastn", *files, "-outfmt", columns).rows == [
        ["1200", "1109", "60", "100", "60", "600M"],
        ["800", "739", "40", "100", "40", "400M"],
    ]


def test_a_heuristic_is_noted_once_and_anything_else_is_refused_by_name(glsw):
    search = "blastp", *SEARCHES["blastp"]
    outcome = glsw(*search, "-word_size", "2", "-threshold", "9")
    assert (outcome.code, outcome.err.count("-word_size, -threshold")) == (0, 1)
    for option in "-remote", "-culling_limit", "-eval", "-dust":
        code, out, err = glsw(*search, option, "1")
        assert (code, out, f"does not take {option}" in err) == (2, "", True)


def test_several_databases_are_one(glsw):
    Path("both.fa").write_bytes(Path("db.fa").read_bytes() + Path("protein.fa").read_bytes())
    joined = glsw("compare", "query.fa", "both.fa", "--outfmt", "6").rows
    assert glsw("compare", "query.fa", "db.fa", "protein.fa", "--outfmt", "6").rows == joined
    code, _, err = glsw("compare", "query.fa", "db.fa", "dna.fa")
    assert (code, "dna.fa looks like DNA, but db.fa" in err) == (1, True)


@pytest.mark.skipif(not shutil.which("makeblastdb"), reason="needs BLAST+")
def test_a_blast_database_is_read(glsw, monkeypatch):
    for name, kind in ("db.fa", "prot"), ("dna.fa", "nucl"):
        made = ["makeblastdb", "-in", name, "-dbtype", kind, "-out", "made/twins"]
        subprocess.run(made, check=True, capture_output=True)
    os.rename("made", "my databases")
    monkeypatch.setenv("BLASTDB", "my databases")
    for program, query, fasta in ("blastp", "query.fa", "db.fa"), ("blastn", "read.fa", "dna.fa"):
        search = program, "-query", query, "-outfmt", "6", "-db"
        assert glsw(*search, "twins").rows == glsw(*search, fasta).rows != []
    Path("my databases/twins.pin").write_bytes(b"rot")
    code, _, err = glsw("compare", "query.fa", "my databases/twins")
    assert (code, "blastdbcmd cannot read it" in err) == (1, True)


def test_threads_holds_in_every_stage_and_ends_with_the_command(compare, monkeypatch):
    counts, before = [], threads.core_count()
    monkeypatch.setattr(cores, "core_count", lambda: counts.append(threads.core_count()) or 1)
    assert "CPU, 1 core" in compare("--threads", "1", "--device", "cpu", "--max-hsps", "0").err
    assert (set(counts), threads.core_count()) == ({1}, before)
    assert compare("--threads", "0").code == 2
