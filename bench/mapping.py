"""`glsw map` beside bowtie: agreement, speed, and guide searches, one on a genome of human size.

Reads are simulated from the genome, with up to five substitutions and a few Ns. bowtie's times
leave out building its index. The exit code is 1 if a check fails.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
from harness import existing, megabytes, positive, progress, run, run_glsw, table, write_report

import glsw
from glsw.host.alphabets import reverse_complement
from glsw.host.io.columns import joined, number_column, rows_of
from glsw.host.io.reading import read_sequences
from glsw.host.sequences import Bytes
from glsw.mapping.gpu import GpuEngine

DEBIAN_GENOME = "/usr/share/doc/bowtie/examples/genomes/NC_008253.fna.gz"
BASES = np.frombuffer(b"ACGT", np.uint8)
BOWTIE_OPTIONS = ("-v", 3, "-k", 2, "--best", "--strata", "-S")
CONTIG_BASES = 125_000_000
GUIDE_BASES = 20
SITE_BASES = 23  # with a PAM

Outcome = tuple[str, bool]  # a section of the report, and whether its checks passed


def simulate_reads(genome: Bytes, count: int, path: Path, length: int = 36) -> Path:
    rng = np.random.default_rng(1)
    with path.open("wb") as file:
        for first in range(0, count, 100_000):
            size = min(100_000, count - first)
            reads = rows_of(genome, rng.integers(len(genome) - length, size=size), length)
            changes = rng.integers(6, size=size)
            for change in range(5):
                rows = np.flatnonzero(changes > change)
                letters = rng.choice(list(b"ACGTN"), len(rows), p=[0.245] * 4 + [0.02])
                reads[rows, rng.integers(length, size=len(rows))] = letters
            reads[::2] = reverse_complement(reads[::2].ravel()).reshape(-1, length)
            qualities = rng.integers(ord("#"), ord("J"), reads.shape, np.uint8)
            names = number_column(np.arange(first, first + size))
            file.write(joined([b"@read_", names, b"\n", reads, b"\n+\n", qualities, b"\n"]).data)
    return path


def outcomes(sam: Path, is_bowtie: bool) -> dict[str, tuple[str, ...]]:
    """For each read: its status, and for a unique one its strand, place and MD tag."""
    records = defaultdict(list)
    with sam.open() as lines:
        for fields in (line.split() for line in lines if not line.startswith("@")):
            records[fields[0]].append(fields)
    found: dict[str, tuple[str, ...]] = {}
    for name, (first, *further) in records.items():
        if first[1] == "4":
            found[name] = ("unmapped",)
        elif further if is_bowtie else first[4] == "0":
            found[name] = ("ambiguous",)
        else:
            found[name] = ("unique", *first[1:4], *(f for f in first[11:] if f.startswith("MD:")))
    return found


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._folder = options, folder
        genome = read_sequences(options.genome)
        self._letters = genome.letters
        self._genome = folder / "genome.fa"
        self._genome.write_bytes(b">genome\n" + genome.letters.tobytes() + b"\n")
        self._ours, self._theirs = folder / "glsw.sam", folder / "bowtie.sam"
        self._index = folder / "index"
        if {"agreement", "speed"} & set(options.parts):
            run(options.bowtie_build, "--threads", os.cpu_count(), self._genome, self._index)

    def _reads(self, count: int) -> Path:
        return simulate_reads(self._letters, count, self._folder / f"{count}.fq")

    def _glsw(self, reads: Path) -> tuple[float, int]:
        self._ours.unlink(missing_ok=True)
        settings = "--mismatches", 3, "--device", self._options.device, "-o", self._ours
        result = run_glsw("map", self._genome, reads, *settings)
        return result.seconds, result.peak_rss

    def _bowtie(self, reads: Path, threads: int) -> tuple[float, int]:
        self._theirs.unlink(missing_ok=True)
        files = "-x", self._index, reads, self._theirs
        result = run(self._options.bowtie, *BOWTIE_OPTIONS, "--quiet", "-p", threads, *files)
        return result.seconds, result.peak_rss

    def agreement(self) -> Outcome:
        reads = self._reads(200_000)
        self._glsw(reads)
        self._bowtie(reads, os.cpu_count() or 1)
        ours, theirs = outcomes(self._ours, False), outcomes(self._theirs, True)
        rows = []
        for status in ("unique", "ambiguous", "unmapped"):
            names = [name for name, outcome in theirs.items() if outcome[0] == status]
            same = sum(ours[name] == theirs[name] for name in names)
            rows.append((status, f"{len(names):,}", f"{same:,}"))
        return table(("Reads", "bowtie", "The same in glsw"), rows), ours == theirs

    def samtools(self) -> Outcome:
        files = self._genome, self._reads(200_000), "-o", self._ours
        run_glsw("map", *files, "--all", "--mismatches", 3, "--device", self._options.device)
        bam = self._folder / "sorted.bam"
        commands: list[tuple[str | Path, ...]] = [
            ("sort", "-o", bam, self._ours),
            ("index", bam),
            ("flagstat", bam),
            ("calmd", bam, self._genome),
        ]
        rows = []
        for command in commands:
            words = [self._options.samtools, *command]
            result = subprocess.run(words, capture_output=True, text=True, check=False)
            rows.append((command[0], result.stderr[:200] or result.returncode or "silent"))
        return table(("samtools", "Warnings"), rows), all(row[1] == "silent" for row in rows)

    def speed(self) -> Outcome:
        options, cores = self._options, os.cpu_count() or 1
        reads = self._reads(options.reads)
        runs = [self._glsw(reads) for _ in range(3)]
        ours = statistics.median(seconds for seconds, _ in runs)
        few = min(options.reads, options.one_thread_reads)
        alone, alone_memory = self._bowtie(self._reads(few), 1)
        label = "bowtie, 1 thread" + (f" (scaled from {few:,} reads)" * (few < options.reads))
        results = {
            "glsw (median of 3)": (ours, max(memory for _, memory in runs)),
            label: (alone * options.reads / few, alone_memory),
            f"bowtie, {cores} threads": self._bowtie(reads, cores),
        }
        rows = [
            (name, f"{seconds:.2f}", f"{seconds / ours:.1f}x", megabytes(memory))
            for name, (seconds, memory) in results.items()
        ]
        header = f"{options.reads:,} reads", "Seconds", "Of glsw's time", "Peak RSS, MB"
        return table(header, rows), True

    def small(self) -> Outcome:
        """100 guides from the genome, with six mismatches and no GPU. Each must find itself."""
        starts = np.random.default_rng(3).integers(len(self._letters) - GUIDE_BASES, size=100)
        guides, bed = self._folder / "guides.txt", self._folder / "guides.bed"
        guides.write_bytes(joined([rows_of(self._letters, starts, GUIDE_BASES), b"\n"]).data)
        settings = "--mismatches", 6, "--all", "--device", "cpu", "-o", bed
        times = [run_glsw("map", self._genome, guides, *settings).seconds for _ in range(3)]
        hits = [line.split() for line in bed.read_text().splitlines()]
        exact = {int(hit[1]) for hit in hits if hit[4] == "0"}
        row = f"{statistics.median(times):.2f}", f"{len(hits):,}"
        return table(("Seconds, median of 3", "Hits"), [row]), exact >= set(starts.tolist())

    def guides(self) -> Outcome:
        return self._planted(300, 5)

    def pam(self) -> Outcome:
        return self._planted(1000, 6, "--pam", "NGG")

    def _planted(self, count: int, mismatches: int, *more: str) -> Outcome:
        """Each guide is planted once with the most mismatches, so that a missed hit would show."""
        rng, bases = np.random.default_rng(2), self._options.large_genome
        codes = rng.integers(4, size=(count, GUIDE_BASES))
        guides, genome, bed = (self._folder / name for name in ("g.fa", "large.fa", "g.bed"))
        guides.write_bytes(
            joined([b">", number_column(np.arange(count)), b"\n", BASES[codes], b"\n"]).data
        )
        starts = range(0, bases, CONTIG_BASES)
        planted = set()
        with genome.open("wb") as file:
            for contig, start in enumerate(starts):
                size = min(CONTIG_BASES, bases - start)
                letters = bytearray(rng.bytes(size).translate(b"ACGT" * 64))
                for guide in range(contig, count, len(starts)):
                    site, at = codes[guide].copy(), guide * (size - SITE_BASES) // (count - 1)
                    site[rng.choice(GUIDE_BASES, mismatches, replace=False)] ^= 1
                    letters[at : at + SITE_BASES] = BASES[site].tobytes() + b"TGG"
                    planted.add(f"chr{contig}\t{at}\t{at + GUIDE_BASES}\t{guide}\t{mismatches}\t+")
                file.writelines([b">chr%d\n" % contig, letters, b"\n"])
        settings = (
            "--mismatches",
            mismatches,
            *more,
            "--all",
            "--device",
            self._options.device,
            "-o",
            bed,
        )
        result = run_glsw("map", genome, guides, *settings)
        hits = bed.read_text().splitlines()
        found = len(planted.intersection(hits))
        header = "Genome", "Seconds", "Peak private, MB", "Peak RSS, MB", "Hits", "Planted found"
        memory = megabytes(result.peak_private), megabytes(result.peak_rss)
        row = (
            f"{bases:,} bases",
            f"{result.seconds:.1f}",
            *memory,
            f"{len(hits):,}",
            f"{found} of {count}",
        )
        return table(header, [row]), found == count

    def sides(self) -> Outcome:
        """Seconds with each side indexed, and with the side that glsw picks."""
        rows = []
        for count in (1000, 30_000, 150_000):
            reads = self._reads(count)
            seconds = []
            for side in (False, True, None):
                choice = GpuEngine._should_index if side is None else mock.Mock(return_value=side)
                with mock.patch.object(GpuEngine, "_should_index", choice):
                    seconds.append(min(self._timed(reads) for _ in range(2)))
            rows.append((f"{count:,}", *(f"{each:.2f}" for each in seconds)))
        return table(("Reads", "Genome indexed, s", "Reads indexed, s", "As chosen, s"), rows), True

    def _timed(self, reads: Path) -> float:
        """Until the first read comes back, by when its whole batch is mapped."""
        started = time.perf_counter()
        next(glsw.map_reads(self._genome, reads, mismatches=3, device=self._options.device))
        return time.perf_counter() - started


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    parts = ["agreement", "samtools", "speed", "small", "guides", "pam", "sides"]
    add("--parts", nargs="+", choices=parts, default=parts)
    add("--genome", type=existing, default=DEBIAN_GENOME, help="one contig")
    add("--reads", type=positive, default=4_000_000)
    add("--one-thread-reads", type=positive, default=4_000_000, help="fewer, to save time")
    add("--large-genome", type=positive, default=3_000_000_000, metavar="BASES")
    for tool in ("bowtie", "bowtie-build", "samtools"):
        add(f"--{tool}", default=tool, metavar="PATH")
    add("--device", default="gl")
    add("--out", type=Path, required=True, help="folder for the report")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    results: dict[str, Outcome] = {}
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        for part in options.parts:
            results[part] = getattr(bench, part)()
            progress(f"{part}: {'ok' if results[part][1] else 'FAILED'}\n{results[part][0]}")
    write_report(options.out / "mapping", results, [text for text, _ in results.values()])
    return 0 if all(passed for _, passed in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
