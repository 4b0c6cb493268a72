"""How each tool is run from FASTA files, and how its times and scores are read.

Run as a program (QUERIES DATABASE OUT), this is pyopal's process.
"""

import argparse
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import harness
import numpy as np
import workloads
from harness import BLOSUM62, CORES, TOP, Record, Run, Scores, ToolError, TopScores, run

if TYPE_CHECKING:
    from glsw import Scoring

STANDARD_LETTERS = "ARNDCQEGHILKMFPSTWYV"
_SSEARCH_HIT = re.compile(r"\( *\d+\) *(\d+) *$", re.MULTILINE)  # ends with (length) score


@dataclass
class Workload:
    name: str
    folder: Path
    queries: list[Record]
    subjects: list[Record]  # the first copy; the others are mutated
    copies: int

    @cached_property
    def query_file(self) -> Path:
        return harness.write_fasta(self.folder / f"{self.name}-queries.fa", self.queries)

    @cached_property
    def database_file(self) -> Path:
        return workloads.write_large_database(
            self.folder / f"{self.name}.fa", self.subjects, self.copies
        )

    @cached_property
    def database(self) -> list[Record]:
        return harness.read_fasta(self.database_file)

    @cached_property
    def residues(self) -> int:
        return harness.residue_count(self.database)

    @property
    def cells(self) -> int:
        return harness.residue_count(self.queries) * self.residues

    @property
    def description(self) -> str:
        return harness.describe(self.queries, self.database)

    def empty_folder(self) -> Path:
        """For a made database: no run may profit from the one before."""
        folder = self.folder / "made"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder


@dataclass
class Sample:
    """One run of one tool."""

    steps: list[Run]
    top: TopScores
    scan_seconds: float | None = None  # where the tool tells
    query_seconds: list[float] = field(default_factory=list)
    all_scores: Scores | None = None
    device: str = ""


def glsw_sample(work: Workload, options: argparse.Namespace) -> Sample:
    process, stats = harness.run_compare(work.query_file, work.database_file, options.device)
    if stats["cells"] != work.cells:
        raise ToolError(f"glsw counts {stats['cells']:,} cells, not {work.cells:,}")
    top = harness.parse_top_scores(process.output, len(work.queries))
    device = f"{stats['device']}, {stats['kernel']} kernel"
    return Sample([process], top, stats["seconds"], device=device)


def cudasw_sample(work: Workload, options: argparse.Namespace, flags: list[str]) -> Sample:
    folder = work.empty_folder()
    database, hits = folder / "db", folder / "hits.tsv"
    makedb = run(options.cudasw / "makedb", work.database_file, database)
    search = ["--query", work.query_file, "--db", database, *flags, "--uploadFull"]
    align = run(options.cudasw / "align", *search, "--verbose", "--top", TOP, "--tsv", "--of", hits)
    seconds = [float(text) for text in re.findall(r"Scan time: (\S+) s", align.output)]
    if len(seconds) != len(work.queries):
        raise ToolError(f"align timed {len(seconds)} queries: {align.output[-1000:]}")
    rows = (line.split("\t") for line in hits.read_text("latin-1").splitlines()[1:])
    top = harness.parse_top_scores("".join(f"{row[0]}\t{row[4]}\n" for row in rows), len(seconds))
    return Sample([makedb, align], top, sum(seconds), seconds)


def cudasw_scoring(folder: Path) -> "Scoring":
    """What CUDASW++4.0 computes.

    It reads --gop but never passes it on, so gaps cost 10/1 in BLAST's terms. Any letter but the
    standard twenty scores -4, even against itself.
    """
    from glsw import Scoring

    lines = [line for line in BLOSUM62.read_text().splitlines() if not line.startswith("#")]
    letters, *rows = map(str.split, lines)
    text = [" ".join(letters)]
    for letter, *scores in rows:
        kept = (letter in STANDARD_LETTERS and other in STANDARD_LETTERS for other in letters)
        changed = (score if keep else "-4" for score, keep in zip(scores, kept, strict=True))
        text.append(" ".join([letter, *changed]))
    path = folder / "cudasw-matrix"
    path.write_text("\n".join(text) + "\n")
    return Scoring(str(path), gap_open=10, gap_extend=1)


def pyopal_sample(work: Workload, _options: argparse.Namespace) -> Sample:
    path = work.folder / "pyopal.npz"
    process = run(sys.executable, __file__, work.query_file, work.database_file, path)
    with np.load(path) as saved:
        scores, seconds = saved["scores"], saved["seconds"].tolist()
    top = harness.top_scores(scores)
    return Sample([process], top, sum(seconds), seconds, scores)


def pyopal_process(queries: Path, database: Path, out: Path) -> None:
    scores, seconds = harness.pyopal_scores(*map(harness.read_fasta, (queries, database)))
    np.savez(out, scores=scores, seconds=seconds)


def ssearch_sample(work: Workload, options: argparse.Namespace) -> Sample:
    scoring = ["-p", "-s", BLOSUM62, "-f", -11, "-g", -1]
    report = ["-q", "-z", -1, "-b", TOP, "-d", 0, "-T", CORES]  # no statistics: ranked by score
    process = run(options.ssearch36, *scoring, *report, work.query_file, work.database_file)
    lists = process.output.split("\nThe best scores are:")[1:]
    if len(lists) != len(work.queries):
        raise ToolError(f"ssearch36 lists hits for {len(lists)} queries: {process.output[-1000:]}")
    top = [list(map(int, _SSEARCH_HIT.findall(text)))[:TOP] for text in lists]
    return Sample([process], top)


def blastp_sample(work: Workload, options: argparse.Namespace) -> Sample:
    database = work.empty_folder() / "db"
    makeblastdb = Path(shutil.which(options.blastp) or options.blastp).with_name("makeblastdb")
    made = run(makeblastdb, "-in", work.database_file, "-dbtype", "prot", "-out", database)
    scoring = ["-comp_based_stats", 0, "-seg", "no", "-num_threads", CORES]
    report = ["-max_target_seqs", TOP, "-max_hsps", 1, "-outfmt", harness.SCORES_ALONE]
    process = run(options.blastp, "-query", work.query_file, "-db", database, *scoring, *report)
    return Sample([made, process], harness.parse_top_scores(process.output, len(work.queries)))


PEERS: dict[str, Callable[[Workload, argparse.Namespace], Sample]] = {
    "CUDASW++4.0 --dpx": partial(cudasw_sample, flags=["--dpx"]),
    "CUDASW++4.0": partial(cudasw_sample, flags=[]),
    "pyopal": pyopal_sample,
    "ssearch36": ssearch_sample,
    "blastp": blastp_sample,
}

if __name__ == "__main__":
    pyopal_process(*map(Path, sys.argv[1:]))
