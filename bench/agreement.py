"""Checks glsw's hits, scores and statistics against blastp, ssearch36 and blastn.

The default paths are those of Debian's mmseqs2-examples and bowtie-examples. The exit code is 1 if
any check fails.
"""

import argparse
import gzip
import logging
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from Bio import SeqIO
from Bio.Seq import reverse_complement

import glsw

SIGNIFICANT = 1e-3
SMALLEST_COMPARED_EVALUE = 1e-10
EVALUE_TOLERANCE = 0.1
LEAST_SHARE_OF_CLOSE_EVALUES = 0.9

DNA_SUBJECTS, DNA_SUBJECT_LENGTH, DNA_QUERIES = 500, 2000, 200
COLUMNS = "6 qseqid sseqid score bitscore evalue sstrand"
BLOSUM62 = Path(__file__).resolve().parents[1] / "assets" / "blosum" / "BLOSUM62"
MMSEQS_DATA = Path("/usr/share/doc/mmseqs2/example-data")
E_COLI = Path("/usr/share/doc/bowtie/examples/genomes/NC_008253.fna.gz")


class Row(NamedTuple):
    score: int
    bits: str  # as printed
    evalue: float
    strand: str


class Check(NamedTuple):
    peer: str
    what: str
    agreeing: int
    compared: int
    least_share: float = 1.0

    @property
    def passes(self) -> bool:
        return self.compared > 0 and self.agreeing >= self.least_share * self.compared


Rows = dict[tuple[str, str], Row]


def main() -> int:
    options = parse_options()
    logging.getLogger("glsw").setLevel(logging.ERROR)  # no tool masks here, on purpose
    with tempfile.TemporaryDirectory() as folder:
        checks = [] if options.only == "dna" else protein_checks(options, Path(folder))
        checks += [] if options.only == "protein" else dna_checks(options, Path(folder))
    for check in checks:
        counts = f"{check.agreeing:,} of {check.compared:,}"
        print(f"{check.peer:<10} {check.what:<48} {counts:>22}  {'ok' if check.passes else 'FAIL'}")
    return 0 if all(check.passes for check in checks) else 1


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--queries", type=Path, default=MMSEQS_DATA / "QUERY.fasta.gz", help="protein FASTA")
    add("--count", type=int, default=50, help="how many of the protein queries to use (50)")
    add("--database", type=Path, default=MMSEQS_DATA / "DB.fasta.gz", help="protein FASTA")
    add("--genome", type=Path, default=E_COLI, help="FASTA to cut DNA queries and subjects from")
    add("--only", choices=("protein", "dna"))
    add("--device", default="auto", help="glsw's --device")
    add("--seed", type=int, default=1)
    peers = ("makeblastdb", "blastp", "blastn", "ssearch36")
    for peer in peers:
        add(f"--{peer}", default=peer, metavar="PATH")
    options = parser.parse_args()
    for peer in peers:
        if not shutil.which(getattr(options, peer)):
            parser.error(f"{peer} is missing. Install ncbi-blast+ and fasta3, or give --{peer}.")
    for name in ("queries", "database", "genome"):
        if not getattr(options, name).is_file():
            parser.error(f"{getattr(options, name)} is missing. Give --{name}.")
    return options


def protein_checks(options: argparse.Namespace, folder: Path) -> list[Check]:
    queries = read_fasta(options.queries)[: options.count]
    query_file = write_fasta(folder / "proteins-query.fa", queries)
    database = write_fasta(folder / "proteins.fa", read_fasta(options.database))
    run(options.makeblastdb, "-in", database, "-dbtype", "prot")
    theirs = blast([options.blastp, "-comp_based_stats", "0", "-seg", "no"], query_file, database)
    ours = glsw_rows(query_file, database, options.device)
    return [*compare_rows("blastp", ours, theirs), ssearch_check(options, queries, database)]


def dna_checks(options: argparse.Namespace, folder: Path) -> list[Check]:
    rng = np.random.default_rng(options.seed)
    genome = read_fasta(options.genome)[0][: DNA_SUBJECTS * DNA_SUBJECT_LENGTH]
    starts = range(0, len(genome), DNA_SUBJECT_LENGTH)
    subjects = [genome[start : start + DNA_SUBJECT_LENGTH] for start in starts]
    queries = [mutated_piece(rng, genome) for _ in range(DNA_QUERIES)]
    queries[1::2] = [reverse_complement(query) for query in queries[1::2]]
    query_file = write_fasta(folder / "dna-query.fa", queries)
    database = write_fasta(folder / "dna.fa", subjects)
    run(options.makeblastdb, "-in", database, "-dbtype", "nucl")
    theirs = blast([options.blastn, "-task", "blastn", "-dust", "no"], query_file, database)
    ours = glsw_rows(query_file, database, options.device)
    strands = [
        pair in ours and ours[pair].strand == row.strand
        for pair, row in significant(theirs).items()
    ]
    return [
        *compare_rows("blastn", ours, theirs),
        tally("blastn", "significant pairs on the same strand", strands),
    ]


def mutated_piece(rng: np.random.Generator, genome: str) -> str:
    """40 to 400 bases with 2% to 25% of them changed; a fifth of the changes are indels."""
    length, rate = int(rng.integers(40, 401)), rng.uniform(0.02, 0.25)
    start = int(rng.integers(len(genome) - length))
    bases = list(genome[start : start + length])
    for position in np.flatnonzero(rng.random(length) < rate):
        other = str(rng.choice([base for base in "ACGT" if base != bases[position]]))
        bases[position] = rng.choice([other, "", bases[position] + other], p=[0.8, 0.1, 0.1])
    return "".join(bases)


def compare_rows(peer: str, ours: Rows, theirs: Rows) -> list[Check]:
    found = [
        pair in ours and ours[pair].score >= row.score for pair, row in significant(theirs).items()
    ]
    equal = [
        (ours[pair], row)
        for pair, row in theirs.items()
        if pair in ours and ours[pair].score == row.score
    ]
    close = [
        abs(our.evalue / their.evalue - 1) <= EVALUE_TOLERANCE
        for our, their in equal
        if their.evalue > SMALLEST_COMPARED_EVALUE
    ]
    print(
        f"{peer}: {len(significant(theirs)):,} pairs with E <= {SIGNIFICANT:g}; glsw has "
        f"{len(significant(ours)):,}, of which {len(significant(ours).keys() - theirs.keys()):,} "
        f"are not in {peer}'s report at E <= 10"
    )
    return [
        tally(peer, "significant pairs found, score at least as high", found),
        tally(peer, "equal scores with equal bits", [our.bits == its.bits for our, its in equal]),
        tally(peer, "their E-values above 1e-10, within 10%", close, LEAST_SHARE_OF_CLOSE_EVALUES),
    ]


def ssearch_check(options: argparse.Namespace, queries: list[str], database: Path) -> Check:
    """Every pair, not only the hits: -R lists ssearch's score for each subject."""
    query_file, listing = database.with_name("one.fa"), database.with_name("scores.txt")
    scoring = ["-s", str(BLOSUM62), "-f", "-11", "-g", "-1"]
    report = ["-b", "1", "-d", "0", "-R", str(listing)]
    same: list[bool] = []
    with glsw.Searcher(database, glsw.Scoring(), device=options.device) as searcher:
        for query in queries:
            write_fasta(query_file, [query])
            run(options.ssearch36, "-q", "-p", *scoring, *report, query_file, database)
            theirs = np.full(len(searcher), -1)
            for fields in map(str.split, listing.read_text().splitlines()):
                if fields and fields[0].startswith("n"):
                    theirs[int(fields[0][1:])] = int(fields[5])
            same += (searcher.scores(query) == theirs).tolist()
    return tally("ssearch36", "raw scores equal, all pairs", same)


def tally(peer: str, what: str, outcomes: Sequence[bool], least_share: float = 1.0) -> Check:
    return Check(peer, what, sum(outcomes), len(outcomes), least_share)


def significant(rows: Rows) -> Rows:
    return {pair: row for pair, row in rows.items() if row.evalue <= SIGNIFICANT}


def blast(program: list[str], queries: Path, database: Path) -> Rows:
    report = ["-outfmt", COLUMNS, "-max_target_seqs", "1000000"]
    return parse_rows(run(*program, "-query", queries, "-db", database, *report))


def glsw_rows(queries: Path, database: Path, device: str) -> Rows:
    # Twice BLAST's limit, so that an E-value just past it is compared rather than dropped.
    options = ["--outfmt", COLUMNS, "--top", "0", "--evalue", "20", "--device", device]
    return parse_rows(run(sys.executable, "-m", "glsw", "compare", queries, database, *options))


def parse_rows(text: str) -> Rows:
    """The best of each pair's alignments; BLAST may list several."""
    rows: Rows = {}
    for query, subject, score, bits, evalue, strand in map(str.split, text.splitlines()):
        if (query, subject) not in rows or int(score) > rows[query, subject].score:
            rows[query, subject] = Row(int(score), bits, float(evalue), strand)
    return rows


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed: {result.stderr.strip()}")
    return result.stdout


def read_fasta(path: Path) -> list[str]:
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as stream:
        return [str(record.seq).upper() for record in SeqIO.parse(stream, "fasta")]


def write_fasta(path: Path, sequences: list[str]) -> Path:
    """Under plain numbers, because each tool shortens real ids in its own way."""
    path.write_text("".join(f">n{index}\n{text}\n" for index, text in enumerate(sequences)))
    return path


if __name__ == "__main__":
    sys.exit(main())
