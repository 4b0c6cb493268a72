"""Small searches with known answers: from Biopython with NCBI's matrices, and from blastn."""

import json
import re
from pathlib import Path

import pytest

from glsw.cli.main import main

MATRICES = Path(__file__).parents[1] / "assets" / "blosum"
ENGINES = ["--kernel diagonal", "--kernel tiled", "--kernel wavefront", "--device cpu"]
BASES = "ACGTACGTTAGCCGATAGGCTAACGT"
AMBIGUOUS_SCORES = {"AN": -2, "AR": -1}  # with 2/-3

# Query, subject, options, and what the hit must hold.
CASES = {
    "the thesis example": (
        *("GTCTATCAC", "ATCTCGTATGATG"),
        "--match 2 --mismatch -1 --gap-open 0 --gap-extend 1 --strand plus",
        {"score": 10, "aligned_query": "TC-TATCA", "aligned_subject": "TCGTATGA"},
    ),
    "short peptide": (
        *("MKWCHYF", "GGGGSSSSMKWCHYFGGGGSSSS", ""),
        {"score": 51, "subject_start": 9, "subject_end": 15},
    ),
    "minus strand": (
        *("GATTACAGGC", "TTGCCTGTAATCTT", ""),
        {"score": 20, "subject_start": 12, "subject_end": 3},
    ),
    "past the fp16 ceiling": ("W" * 187, "W" * 187, "", {"score": 2057}),
    "past 16 bits": ("W" * 3000, "W" * 3000, "", {"score": 33000}),
    "gap convention": ("WWWCCC", "WWWAACCC", "", {"score": 47}),
    "linear gaps": ("WWWCCC", "WWWAACCC", "--gap-open 0 --gap-extend 1", {"score": 58}),
    "gap after the first residue": (
        *("WCHMKY", "WACHMKY", "--gap-open 3 --gap-extend 1"),
        {"score": 41, "aligned_query": "W-CHMKY"},
    ),
    "stop codon": ("MKWC*HYFW", "MKWC*HYFW", "", {"score": 63}),
    "selenocysteine": ("MKWUHYF", "MKWCHYF", "", {"score": 51}),
    "leucine or isoleucine": ("MKWJHYF", "MKWLHYF", "", {"score": 45}),
    "protein that looks like DNA": ("GATTACA", "GATTACA", "--alphabet protein", {"score": 37}),
    "N in DNA": (BASES, "ACGTACGTTAGCCGNTAGGCTAACGT", "", {"score": 48}),
    "R in DNA": (BASES, "ACGTACGTTAGCCGRTAGGCTAACGT", "", {"score": 49}),
}


def pair_scorer(scoring):
    """Made without glsw's own tables."""
    if scoring["alphabet"] == "dna":
        match, mismatch = scoring["match"], scoring["mismatch"]
        return lambda a, b: match if a == b else AMBIGUOUS_SCORES.get(a + b, mismatch)
    lines = (MATRICES / scoring["matrix"]).read_text().splitlines()
    letters, *rows = (line.split() for line in lines if not line.startswith("#"))
    table = {row[0] + b: int(n) for row in rows for b, n in zip(letters, row[1:], strict=True)}
    return lambda a, b: table[(a + b).replace("U", "C")]


def rescored(hit, scoring):
    rows = hit["aligned_query"], hit["aligned_subject"]
    score_of = pair_scorer(scoring)
    pairs = sum(score_of(*column) for column in zip(*rows, strict=True) if "-" not in column)
    gaps = re.findall("-+", " ".join(rows))
    return pairs - sum(scoring["gap_open"] + len(gap) * scoring["gap_extend"] for gap in gaps)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_reference_case(tmp_path, capsys, name, engine):
    query, subject, options, expected = CASES[name]
    files = [tmp_path / "query.fa", tmp_path / "db.fa"]
    for file, sequence in zip(files, (query, subject), strict=True):
        file.write_text(f">{file.stem}\n{sequence}\n")

    assert main(["compare", *map(str, files), *f"{options} {engine} --outfmt json".split()]) == 0

    out, err = capsys.readouterr()
    assert f"{engine.split()[1]} kernel" in err
    report = json.loads(out)
    (hit,) = report["queries"][0]["hits"]
    assert {field: hit[field] for field in expected} == expected
    assert rescored(hit, report["scoring"]) == hit["score"]
    assert hit["aligned_query"].replace("-", "") == query[hit["query_start"] - 1 : hit["query_end"]]
