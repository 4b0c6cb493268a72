"""Checks glsw's alignments, scores and statistics against BLAST+'s four programs and ssearch36.

Each BLAST command line is run as it is, and then with `glsw` before it. The default paths are those
of Debian's mmseqs2-examples, bowtie-examples and bowtie2-examples. The exit code is 1 if any check
fails.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
import workloads
from harness import Record, run

import glsw

SIGNIFICANT = 1e-5
NEARBY = 3  # the same letters further off are another copy of a repeat
LAMBDA = Path("/usr/share/doc/bowtie2/examples/reference/lambda_virus.fa.gz")
COLUMNS = "6 qseqid sseqid frames qstart qend sstart send score bitscore evalue btop qcovs"
PROTEIN = "-comp_based_stats", "0", "-seg", "no"
DNA = "-task", "blastn", "-dust", "no"


class Row(NamedTuple):
    matrix: tuple[str, ...]  # query, subject and frames
    ends: tuple[int, ...]
    score: int
    bits: str  # as printed
    evalue: float
    btop: str
    cover: int

    def overlaps(self, other: "Row") -> bool:
        sides = ((sorted(self.ends[n : n + 2]), sorted(other.ends[n : n + 2])) for n in (0, 2))
        return all(a[0] <= b[1] and b[0] <= a[1] for a, b in sides)


class Check(NamedTuple):
    peer: str
    what: str
    agreeing: int
    compared: int
    least_share: float = 1.0

    @classmethod
    def of(cls, peer: str, what: str, outcomes: Iterable[bool], share: float = 1.0) -> "Check":
        counts = Counter(outcomes)
        return cls(peer, what, counts[True], counts.total(), share)

    @property
    def passes(self) -> bool:
        return self.compared > 0 and self.agreeing >= self.least_share * self.compared


class Comparison:
    def __init__(self, given: argparse.Namespace, folder: Path) -> None:
        self._given, self._folder = given, folder
        self._queries = numbered(harness.read_fasta(given.queries)[: given.count])
        self._proteins = numbered(harness.read_fasta(given.database))
        self._genome = numbered(harness.read_fasta(given.genome)[:1])
        pieces = workloads.pieces(self._genome, given.count, 1000, given.seed)
        self._genes = numbered(workloads.other_strands(pieces))

    def blastp(self) -> Iterator[Check]:
        return compared("blastp", *self._both("blastp", self._queries, self._proteins, *PROTEIN))

    def blastn(self) -> Iterator[Check]:
        genes = workloads.mutated(self._genes, 0.15, self._given.seed)
        return compared("blastn", *self._both("blastn", genes, self._genome, *DNA))

    def blastx(self) -> Iterator[Check]:
        return compared("blastx", *self._both("blastx", self._genes, self._proteins, *PROTEIN))

    def tblastn(self) -> Iterator[Check]:
        return compared("tblastn", *self._both("tblastn", self._queries, self._genome, *PROTEIN))

    def copies(self) -> Iterator[Check]:
        gene = [Record("16S", self._genome[0].residues[workloads.RIBOSOMAL_GENE])]
        theirs, ours = self._both("blastn", gene, self._genome, "-evalue", SIGNIFICANT)
        places = [{row.ends for row in rows} for rows in (theirs, ours)]
        yield Check(
            "blastn", "copies of a 16S gene", len(places[0] & places[1]), len(places[0] | places[1])
        )
        (phage,) = numbered(harness.read_fasta(self._given.phage))
        turned = phage._replace(residues=phage.residues[22_000:] + phage.residues[:22_000])
        theirs, ours = self._both("blastn", [turned], [phage])
        yield Check("blastn", "qcovs of rotated lambda", ours[0].cover, theirs[0].cover)

    def reciprocal(self) -> Iterator[Check]:
        """With blastp's defaults. The tools adjust for composition differently, so a few differ."""
        sides = self._queries, self._proteins[:2000]
        options = "-max_target_seqs", 1, "-max_hsps", 1, "-evalue", SIGNIFICANT
        there, back = (self._both("blastp", *sides[::way], *options) for way in (1, -1))
        theirs, ours = (
            {row.matrix[:2] for row in one} & {row.matrix[1::-1] for row in other}
            for one, other in zip(there, back, strict=True)
        )
        yield Check("blastp", "reciprocal best hits", len(theirs & ours), len(theirs | ours), 0.8)

    def ssearch36(self) -> Iterator[Check]:
        """Every pair, not only the hits: -R lists ssearch's score for each subject."""
        database = harness.write_fasta(self._folder / "subjects.fa", self._proteins)
        listing, same = self._folder / "scores.txt", []
        options = "-q", "-p", "-s", harness.BLOSUM62, "-f", -11, "-g", -1, "-b", 1, "-d", 0
        with glsw.Searcher(database, glsw.Scoring(), device=self._given.device) as searcher:
            for query in self._queries:
                file = harness.write_fasta(self._folder / "one.fa", [query])
                run(self._given.ssearch36, *options, "-R", listing, file, database)
                theirs = np.full(len(searcher), -1)
                for fields in map(str.split, listing.read_text().splitlines()):
                    if fields and fields[0].startswith("n"):
                        theirs[int(fields[0][1:])] = int(fields[5])
                same += (searcher.scores(query.residues) == theirs).tolist()
        yield Check.of("ssearch36", "raw scores equal, all pairs", same)

    def _both(
        self, program: str, queries: list[Record], subjects: list[Record], *options: object
    ) -> tuple[list[Row], list[Row]]:
        """BLAST's rows, and glsw's."""
        blast, made = self._given.blast, self._folder / "made"
        query_file = harness.write_fasta(self._folder / "queries.fa", queries)
        kind = "nucl" if program.endswith("blastn") else "prot"
        harness.write_fasta(made, subjects)
        run(blast / "makeblastdb", "-in", made, "-dbtype", kind)
        search = ["-query", query_file, "-db", made, "-outfmt", COLUMNS, *options]
        search += [] if "-max_target_seqs" in options else ["-max_target_seqs", 1_000_000]
        # By default, these two give neighbouring alignments one E-value between them.
        alone = ("-sum_stats", "false") if program in ("blastx", "tblastn") else ()
        theirs = run(blast / program, *search, *alone, "-num_threads", harness.CORES)
        ours = harness.run_glsw(program, *search, "--device", self._given.device, "--quiet")
        return rows_of(theirs.output), rows_of(ours.output)


PARTS = [name for name in vars(Comparison) if name[0] != "_"]


def numbered(records: list[Record]) -> list[Record]:
    """Each tool shortens real ids in its own way."""
    return [Record(f"n{number}", record.residues) for number, record in enumerate(records)]


def rows_of(text: str) -> list[Row]:
    return [
        Row(tuple(f[:3]), tuple(map(int, f[3:7])), int(f[7]), f[8], float(f[9]), f[10], int(f[11]))
        for f in map(str.split, text.splitlines())
    ]


def compared(peer: str, theirs: list[Row], ours: list[Row]) -> Iterator[Check]:
    by_matrix = defaultdict(list)
    for row in ours:
        by_matrix[row.matrix].append(row)
    significant = [row for row in theirs if row.evalue <= SIGNIFICANT]
    missed = [
        row
        for row in significant
        if not any(own.score >= row.score and own.overlaps(row) for own in by_matrix[row.matrix])
    ]
    for row in missed:
        harness.progress(
            f"{peer} has {row[:5]}, and glsw {[r[1:3] for r in by_matrix[row.matrix]]}"
        )
    counts = len(significant) - len(missed), len(significant)
    yield Check(peer, f"E <= {SIGNIFICANT:g}: overlapped by one as good", *counts)
    equal = [
        (own, row)
        for row in theirs
        for own in by_matrix[row.matrix]
        if own.btop == row.btop and np.abs(np.subtract(own.ends, row.ends)).max() <= NEARBY
    ]
    same = [(a.ends, a.score, a.bits) == (b.ends, b.score, b.bits) for a, b in equal]
    for (own, row), is_same in zip(equal, same, strict=True):
        if not is_same:
            harness.progress(f"{peer} has {row}, and glsw {own}")
    yield Check.of(peer, "equal alignments: equal ends and bits", same)
    close = (abs(a.evalue - b.evalue) <= 0.1 * b.evalue for a, b in equal if b.evalue > 1e-100)
    yield Check.of(peer, "their E-values within 10%", close, 0.9)
    harness.progress(f"{peer}: glsw has {sum(r.evalue <= SIGNIFICANT for r in ours):,} significant")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add, existing = parser.add_argument, harness.existing
    add("--only", nargs="+", choices=PARTS, default=PARTS)
    add("--blast", type=existing, default="/usr/bin", metavar="DIR", help="holds its programs")
    add("--ssearch36", default="ssearch36", metavar="PATH")
    add("--queries", type=existing, default=harness.DEBIAN_DATABASE.with_name("QUERY.fasta.gz"))
    add("--count", type=harness.positive, default=50, help="of the queries of each kind (50)")
    add("--database", type=existing, default=harness.DEBIAN_DATABASE, help="proteins")
    add("--genome", type=existing, default=workloads.DEBIAN_GENOME, help="E. coli NC_008253")
    add("--phage", type=Path, default=LAMBDA)
    add("--device", default="auto", help="glsw's --device")
    add("--seed", type=int, default=1)
    given, is_good = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(given, Path(folder))
        for check in (check for part in given.only for check in getattr(comparison, part)()):
            counts = f"{check.agreeing:,} of {check.compared:,}"
            verdict = "ok" if check.passes else "FAIL"
            print(f"{check.peer:<10} {check.what:<44} {counts:>22}  {verdict}")
            is_good &= check.passes
    return int(not is_good)


if __name__ == "__main__":
    sys.exit(main())
