"""Runs whole jobs, from FASTA to the finished file, beside the peers that it is given.

Each job's output must equal that of `--scan exact`, and its first query's rows those of the CPU
engine. The exit code is 1 if a check or a tool fails.
"""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import median

import harness
import workloads
from harness import CORES, Record, Run, ToolError, run

AS_BLAST = [
    *("--outfmt", "6", "--top", "500", "--max-hsps", "0", "--order", "evalue"),
    *("--composition", "adjust", "--mask", "low-complexity"),
]
Command = list[object]


@dataclass
class Job:
    queries: list[Record]
    database: Path
    options: list[str]
    peers: list[str] = field(default_factory=list)
    is_planted: bool = False  # each query names its source, which must be its first hit


class Jobs:
    """A method for each job. `scale` shrinks the number of cells."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._folder = options, folder

    def standard(self) -> Job:
        """20 standard queries, large database"""
        queries = harness.read_fasta(harness.BENCH / "data" / "standard_queries.fa")
        queries = self._some(queries)
        return Job(queries, self._large, ["--outfmt", harness.SCORES_ALONE], ["CUDASW++4.0"])

    def many(self) -> Job:
        """500 queries, large database"""
        options = ["--outfmt", "6", "--top", "500", "--evalue", "1e-3"]
        queries = self._some(harness.read_fasta(self._options.queries))
        return Job(queries, self._large, options, ["CUDASW++4.0", "DIAMOND"])

    def adjusted(self) -> Job:
        """500 queries, large database, adjusted for composition"""
        job = self.many()
        return replace(job, options=[*job.options, "--composition", "adjust"], peers=["unadjusted"])

    def all_against_all(self) -> Job:
        """20,000 proteins against themselves"""
        proteins = self._some(self._proteins)
        options = ["--outfmt", "6", "--top", "0", "--evalue", "1e-3"]
        return Job(proteins, self._file(proteins), options, ["DIAMOND"])

    def scop40(self) -> Job:
        """SCOP40 against itself"""
        domains = self._some(harness.read_fasta(self._options.scop40))
        options = ["--outfmt", "6 qseqid sseqid evalue", "--top", "0"]
        return Job(domains, self._file(domains), options, ["blastp"])

    def peptides(self) -> Job:
        """50,000 peptides of 12, against 20,000 proteins"""
        proteins = self._some(self._proteins)
        peptides = workloads.pieces(proteins, self._count(50_000), 12)
        options = ["--matrix", "PAM30", "--top", "5", "--outfmt", "6"]
        return Job(peptides, self._file(proteins), options)

    def genes(self) -> Job:
        """500 pieces of 1 kb, against a genome"""
        genome = [self._genome._replace(residues=self._some_letters(self._genome.residues))]
        genes = workloads.other_strands(workloads.pieces(genome, self._count(500), 1000))
        return Job(genes, self._file(genome), ["--outfmt", "6"], ["blastn"], is_planted=True)

    def blastx(self) -> Job:
        """500 pieces of 1 kb, against 20,000 proteins"""
        genes = workloads.other_strands(workloads.pieces([self._genome], self._count(500), 1000))
        return Job(genes, self._file(self._some(self._proteins)), AS_BLAST, ["blastx"])

    def tblastn(self) -> Job:
        """500 proteins, against a genome"""
        genome = [self._genome._replace(residues=self._some_letters(self._genome.residues))]
        queries = self._some(harness.read_fasta(self._options.queries))
        return Job(queries, self._file(genome), AS_BLAST, ["tblastn"])

    def tandem(self) -> Job:
        """A repeat of 170, against 50,000 copies of it"""
        unit = workloads.pieces([self._genome], 1, 170)
        copies = workloads.mutated(unit * math.ceil(50_000 * self._options.scale), 0.05)
        array = Record("array", "".join(copy.residues for copy in copies))
        return Job(unit, self._file([array]), ["--outfmt", "6", "--max-hsps", "0"])

    def reads(self) -> Job:
        """200,000 reads of 150, against 48 amplicons"""
        pieces = workloads.pieces([self._genome], 48, 1200, seed=2)
        amplicons = [piece._replace(header=f"amplicon{n}") for n, piece in enumerate(pieces)]
        reads = workloads.pieces(amplicons, math.ceil(200_000 * self._options.scale), 150)
        reads = workloads.other_strands(workloads.mutated(reads, 0.01))
        return Job(reads, self._file(amplicons), ["--top", "1", "--outfmt", "6"], ["blastn"], True)

    def long_pair(self) -> Job:
        """Two sequences of 100 kb, 99% alike"""
        return self._pair(self._count(100_000), 0.01)

    def hundred(self) -> Job:
        """100 queries, against 20,000 proteins"""
        queries = self._some(harness.read_fasta(self._options.queries)[:100])
        database = self._file(self._some(self._proteins))
        return Job(queries, database, ["--outfmt", "6"], ["blastp", "ssearch36"])

    def ribosomal(self) -> Job:
        """One 16S gene, against a genome"""
        gene = Record("16S", self._genome.residues[workloads.RIBOSOMAL_GENE])
        return Job([gene], self._file([self._genome]), ["--outfmt", "6"], ["scores alone"])

    def phages(self) -> Job:
        """Two sequences of 48.5 kb, 90% alike"""
        return self._pair(self._count(48_502), 0.1)

    def _pair(self, length: int, share: float) -> Job:
        first = workloads.pieces([self._genome], 1, length)
        second = self._file(workloads.mutated(first, share))
        return Job(first, second, ["--outfmt", "6"], ["stretcher"])

    @cached_property
    def _proteins(self) -> list[Record]:
        return harness.read_fasta(self._options.database)

    @cached_property
    def _genome(self) -> Record:
        return harness.read_fasta(self._options.genome)[0]

    @cached_property
    def _large(self) -> Path:
        return workloads.write_large_database(self._folder / "large.fa", self._some(self._proteins))

    def _count(self, count: int) -> int:
        return math.ceil(count * math.sqrt(self._options.scale))

    def _some(self, records: list[Record]) -> list[Record]:
        return records[: self._count(len(records))]

    def _some_letters(self, letters: str) -> str:
        return letters[: self._count(len(letters))]

    def _file(self, records: list[Record]) -> Path:
        return harness.write_fasta(self._folder / "subjects.fa", records)


JOBS: dict[str, Callable[[Jobs], Job]] = {
    name.replace("_", "-"): method for name, method in vars(Jobs).items() if name[0] != "_"
}


def commands(
    job: Job, queries: Path, out: Path, given: argparse.Namespace
) -> Iterator[tuple[str, list[Command]]]:
    """Each tool's steps from the same two FASTA files. Peers get every core and glsw's limits."""
    limits = {"--top": "25", "--evalue": "10", **dict(zip(*[iter(job.options)] * 2, strict=True))}
    top, evalue = int(limits["--top"]) or 100_000, limits["--evalue"]
    made, database = out.with_name("made"), job.database
    glsw = glsw_command(job, queries, out, given.device)
    steps: dict[str, list[Command]] = {"scores alone": [[*glsw, "--outfmt", harness.SCORES_ALONE]]}
    steps["unadjusted"] = [[*glsw, "--composition", "none"]]
    if given.cudasw:
        search = ["--query", queries, "--db", made, "--dpx", "--uploadFull", "--top", top]
        steps["CUDASW++4.0"] = [
            [given.cudasw / "makedb", database, made],
            [given.cudasw / "align", *search, "--tsv", "--of", out],
        ]
    if given.diamond:
        search = ["-q", queries, "-d", database, "-k", top, "-e", evalue, "-o", out, "--quiet"]
        steps["DIAMOND"] = [[given.diamond, "blastp", "--ultra-sensitive", *search]]
    for program in ("blastp", "blastn", "blastx", "tblastn") if given.blast else ():
        kind = "nucl" if program.endswith("blastn") else "prot"
        search = ["-query", queries, "-db", made, "-outfmt", 6, "-out", out, "-evalue", evalue]
        steps[program] = [
            [given.blast / "makeblastdb", "-in", database, "-dbtype", kind, "-out", made],
            [given.blast / program, *search, "-max_target_seqs", top, "-num_threads", CORES],
        ]
    if given.ssearch36:
        report = ["-q", "-m", 8, "-b", top, "-E", evalue, "-T", CORES, "-O", out]
        steps["ssearch36"] = [[given.ssearch36, "-s", "BP62", *report, queries, database]]
    if given.stretcher:
        steps["stretcher"] = [[given.stretcher, "-auto", queries, database, out]]
    return ((peer, steps[peer]) for peer in job.peers if peer in steps)


def glsw_command(job: Job, queries: Path, out: Path, device: str) -> Command:
    options = [*job.options, "--device", device, "-o", out, "--quiet"]
    return [sys.executable, "-m", "glsw", "compare", queries, job.database, *options]


@dataclass
class Result:
    job: str
    runs: dict[str, list[Run]] = field(default_factory=dict)  # by tool
    stats: dict[str, dict[str, object]] = field(default_factory=dict)
    rows: int = 0
    faults: list[str] = field(default_factory=list)


def measure(job: Job, result: Result, folder: Path, given: argparse.Namespace) -> None:
    queries = harness.write_fasta(folder / "queries.fa", job.queries)
    out, stats = folder / "hits", folder / "stats.json"
    ours = [*glsw_command(job, queries, out, given.device), "--stats", stats]

    def timed(tool: str, steps: list[Command], checkout: Path = harness.BENCH.parent) -> None:
        runs = [run(*step, checkout=checkout) for step in steps]
        memory = max(r.peak_rss for r in runs), max(r.peak_private for r in runs)
        whole = Run(sum(r.seconds for r in runs), sum(r.cpu_seconds for r in runs), *memory)
        result.runs.setdefault(tool, []).append(whole)
        harness.progress(f"{result.job}: {tool}, {whole.seconds:.2f} s")

    def output_of(tool: str, more: Command, checkout: Path = harness.BENCH.parent) -> str:
        timed(tool, [[*ours, *more]], checkout)
        result.stats[tool] = json.loads(stats.read_text()) | {"submissions_ms": None}
        return out.read_text()

    for _ in range(given.repeats):  # tools take turns, so that a drifting machine treats them alike
        text = output_of("glsw", [])
        if given.earlier and output_of("earlier glsw", [], given.earlier) != text:
            result.faults.append("the earlier glsw's output differs")
        for peer, steps in commands(job, queries, out, given):
            timed(peer, steps)
    result.rows = text.count("\n")
    if output_of("--scan exact", ["--scan", "exact"]) != text:
        result.faults.append("the exact scan's output differs")
    result.faults += faults(job, text, folder)


def faults(job: Job, text: str, folder: Path) -> Iterator[str]:
    first, out = harness.write_fasta(folder / "first.fa", job.queries[:1]), folder / "first"
    run(*glsw_command(job, first, out, "cpu"), "--scan", "exact")
    name = job.queries[0].header.split()[0]
    if [
        row for row in text.splitlines() if row.startswith(f"{name}\t")
    ] != out.read_text().splitlines():
        yield "the CPU engine's rows for the first query differ"
    if job.is_planted:
        firsts = dict(row.split("\t")[:2] for row in reversed(text.splitlines()))
        if lost := sum(firsts.get(name) != name.split(":")[1] for name, _ in job.queries):
            yield f"{lost} queries did not find their source"


def row(result: Result, clock: str) -> list[object]:
    seconds = {tool: median(getattr(r, clock) for r in runs) for tool, runs in result.runs.items()}
    ours, exact = seconds.pop("glsw"), seconds.pop("--scan exact")
    peers = "; ".join(
        f"{tool} {value:.1f} ({value / ours:.2f}x)" for tool, value in seconds.items()
    )
    memory = harness.megabytes(max(each.peak_rss for each in result.runs["glsw"]))
    return [result.job, f"{ours:.1f}", f"{exact:.1f}", f"{result.rows:,}", memory, peers or "-"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, existing = parser.add_argument, harness.existing
    add("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)} (all)")
    add("--out", type=Path, required=True, help="folder for the JSON and the table")
    add("--device", default="auto", help="glsw's --device; with cpu, times are CPU seconds (auto)")
    add("--scale", type=float, default=1, help="share of each job's cells, such as 0.001 (1)")
    add("--repeats", type=harness.positive, default=1, help="runs of each tool (1)")
    add("--database", type=Path, default=harness.DEBIAN_DATABASE, help="MMseqs2's DB.fasta.gz")
    add("--queries", type=Path, default=harness.DEBIAN_DATABASE.with_name("QUERY.fasta.gz"))
    add("--genome", type=Path, default=workloads.DEBIAN_GENOME, help="E. coli NC_008253")
    add("--scop40", type=existing, help="as FASTA; without it, that job is left out")
    add("--earlier", type=existing, metavar="DIR", help="a checkout of another glsw")
    add("--cudasw", type=existing, metavar="DIR", help="holds align and makedb")
    add("--blast", type=existing, metavar="DIR", help="holds the programs of BLAST+")
    for program in ("diamond", "ssearch36", "stretcher"):
        add(f"--{program}", nargs="?", const=program, metavar="PATH")
    options = parser.parse_args()
    if unknown := [name for name in options.jobs if name not in JOBS]:
        parser.error(f"there is no job {unknown[0]}. Choose from {', '.join(JOBS)}.")
    if "scop40" in options.jobs and not options.scop40:
        parser.error("the job scop40 needs --scop40 FILE.")
    options.jobs = options.jobs or [name for name in JOBS if name != "scop40" or options.scop40]
    return options


def main() -> int:
    options, results = parse_options(), []
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        jobs = Jobs(options, Path(folder))
        for name in options.jobs:
            results.append(result := Result(str(JOBS[name].__doc__)))
            try:
                measure(JOBS[name](jobs), result, Path(folder), options)
            except (ToolError, OSError) as error:
                result.faults.append(str(error))
    done = [result for result in results if "--scan exact" in result.runs]
    clock, unit = ("cpu_seconds", "CPU s") if options.device == "cpu" else ("seconds", "s")
    header = ["Job", f"glsw, {unit}", "With `--scan exact`", "Rows", "Peak MB", f"Peers, {unit}"]
    device = done[0].stats["glsw"]["device"] if done else "no device"
    sections = [
        f"{device}; {CORES} CPU cores; {options.scale:g} of each job's cells.",
        harness.table(header, [row(result, clock) for result in done]),
        *(f"FAILED: {each.job}: {fault}" for each in results for fault in each.faults),
    ]
    harness.write_report(options.out / "jobs", list(map(asdict, results)), sections)
    return int(any(result.faults for result in results))


if __name__ == "__main__":
    sys.exit(main())
