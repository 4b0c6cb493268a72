"""What the speed benchmarks share: workloads, measured processes, reference scores and reports."""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BENCH = Path(__file__).resolve().parent
BLOSUM62 = BENCH.parent / "assets" / "blosum" / "BLOSUM62"
DEBIAN_DATABASE = Path("/usr/share/doc/mmseqs2/example-data/DB.fasta.gz")
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
SCORES_ALONE = "6 qseqid sseqid score"
TOP = 25

Scores = NDArray[np.int64]
TopScores = list[list[int]]  # for each query, best first


class Record(NamedTuple):
    header: str
    residues: str


class ToolError(Exception):
    """A program failed, or printed something that cannot be read."""


def common_parser(
    description: str | None, query_count: int | None = None, subjects: int | None = None
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--queries", type=existing, default=str(BENCH / "data" / "standard_queries.fa"))
    add("--database", type=existing, default=str(DEBIAN_DATABASE), help="FASTA, plain or gzip")
    subsets = ("--query-count", "queries", query_count), ("--subjects", "subjects", subjects)
    for option, what, count in subsets:
        add(option, type=positive, default=count, help=f"use the first {what} ({count or 'all'})")
    add("--device", default="gl", help="glsw's --device (gl)")
    add("--out", type=Path, required=True, help="folder for the JSON, the table and the plot")
    return parser


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} is missing")
    return Path(text).resolve()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def read_workload(options: argparse.Namespace) -> tuple[list[Record], list[Record]]:
    """Queries and subjects. Queries are named by number, which every tool prints unchanged."""
    options.out.mkdir(parents=True, exist_ok=True)  # a bad folder must fail before the long part
    queries = read_fasta(options.queries)[: options.query_count]
    numbered = [Record(f"q{number}", query.residues) for number, query in enumerate(queries)]
    return numbered, read_fasta(options.database)[: options.subjects]


def read_fasta(path: Path) -> list[Record]:
    data = path.read_bytes()
    text = (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode("latin-1")
    entries = (entry.partition("\n") for entry in f"\n{text}".split("\n>")[1:])
    records = [Record(header.strip(), "".join(body.split()).upper()) for header, _, body in entries]
    if not records:
        sys.exit(f"{path} holds no sequences. Give a FASTA file.")
    return records


def write_fasta(path: Path, records: Iterable[Record], copies: int = 1) -> Path:
    data = "".join(f">{header}\n{residues}\n" for header, residues in records).encode("latin-1")
    with path.open("wb") as file:
        file.writelines([data] * copies)
    return path


def residue_count(records: Iterable[Record]) -> int:
    return sum(len(record.residues) for record in records)


def describe(queries: list[Record], subjects: list[Record], copies: int = 1) -> str:
    return (
        f"{len(queries):,} {'query' if len(queries) == 1 else 'queries'} "
        f"({residue_count(queries):,} residues) against "
        f"{len(subjects) * copies:,} subjects ({residue_count(subjects) * copies:,} residues)"
    )


@dataclass
class Run:
    """One process. Its memory is sampled from /proc, and is 0 where there is none."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0  # 0 on Windows
    peak_rss: int = 0
    peak_private: int = 0  # anonymous memory: without mapped files
    output: str = ""


def child_environment(checkout: Path = BENCH.parent) -> dict[str, str]:
    """`checkout` is where a Python child finds glsw."""
    paths = [str(checkout), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def cpu_seconds(pid: int | None = None) -> float:
    """Of all threads of a process: this one by default."""
    import psutil

    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def run(*command: object, checkout: Path = BENCH.parent) -> Run:
    words, environment = [str(word) for word in command], child_environment(checkout)
    result, ended = Run(), threading.Event()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started, spent = time.perf_counter(), sum(os.times()[2:4])
        try:
            # `python -m` looks in the working folder first, and would find this checkout there.
            folder = None if checkout == BENCH.parent else checkout
            process = subprocess.Popen(
                words, stdout=output, stderr=errors, env=environment, cwd=folder
            )
        except OSError as error:
            raise ToolError(f"{words[0]} does not start: {error.strerror}") from error
        threading.Thread(target=_watch, args=(process.pid, result, ended), daemon=True).start()
        status = process.wait()
        result.seconds = time.perf_counter() - started
        result.cpu_seconds = sum(os.times()[2:4]) - spent
        ended.set()
        output.seek(0)
        errors.seek(0)
        result.output, complaints = output.read().decode("latin-1"), errors.read().decode("latin-1")
    if status:
        last_words = (complaints or result.output).strip()[-1000:]
        raise ToolError(f"{' '.join(words)} ended with status {status}: {last_words}")
    sys.stderr.write(complaints)  # a warning may explain a slow figure
    return result


def _watch(pid: int, result: Run, ended: threading.Event) -> None:
    """Sampled, because a child's ru_maxrss starts from the size of its parent."""
    pause = 0.002
    while not ended.wait(pause):
        started = time.perf_counter()
        with suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_text("latin-1")
            rss = _bytes_in(status, "VmHWM:") or _bytes_in(status, "VmRSS:")
            result.peak_rss = max(result.peak_rss, rss)
            # Old kernels and gVisor tell this only mapping by mapping, which is slower.
            private = _bytes_in(status, "RssAnon:") or _bytes_in(
                Path(f"/proc/{pid}/smaps").read_text("latin-1"), "Anonymous:"
            )
            result.peak_private = max(result.peak_private, private)
        pause = min(0.25, max(0.01, 20 * (time.perf_counter() - started)))


def _bytes_in(text: str, label: str) -> int:
    return 1024 * sum(int(line.split()[1]) for line in text.splitlines() if line.startswith(label))


def run_glsw(*arguments: object) -> Run:
    return run(sys.executable, "-m", "glsw", *arguments)


def run_with_stats(queries: Path, database: Path, *options: object) -> tuple[Run, dict[str, Any]]:
    """`glsw compare`: the process and its --stats."""
    stats = queries.with_name("stats.json")
    process = run_glsw("compare", queries, database, *options, "--stats", stats, "--quiet")
    return process, json.loads(stats.read_text())


def run_compare(
    queries: Path, database: Path, device: str, outfmt: str = SCORES_ALONE
) -> tuple[Run, dict[str, Any]]:
    """With no E-value filter, so that every query has all of its hits."""
    hits = ("--top", TOP, "--evalue", "inf", "--outfmt", outfmt)
    return run_with_stats(queries, database, *hits, "--device", device)


def parse_top_scores(table: str, query_count: int) -> TopScores:
    """From rows that start with a numbered query and end with a score."""
    scores: TopScores = [[] for _ in range(query_count)]
    for fields in (line.split("\t") for line in table.splitlines()):
        scores[int(fields[0].removeprefix("q"))].append(int(fields[-1]))
    return [sorted(each, reverse=True)[:TOP] for each in scores]


def top_scores(scores: Iterable[Sequence[int] | Scores], copies: int = 1) -> TopScores:
    """Each query's best, if every subject occurs `copies` times."""
    return [np.sort(each)[::-1][:TOP].repeat(copies)[:TOP].tolist() for each in scores]


def pyopal_scores(queries: list[Record], subjects: list[Record]) -> tuple[Scores, list[float]]:
    """Every score under BLOSUM62 11/1, from pyopal alone on all cores, and each query's seconds."""
    import pyopal
    from scoring_matrices.lib import ScoringMatrix

    with BLOSUM62.open() as file:
        matrix = ScoringMatrix.from_file(file)
    aligner = pyopal.Aligner(matrix, gap_open=12, gap_extend=1)
    rare = str.maketrans("UO", "CX")
    # Subjects are dealt out by length, so that the threads finish together.
    order = np.argsort([-len(subject.residues) for subject in subjects], kind="stable")
    shares = [order[core::CORES] for core in range(min(CORES, len(subjects)))]
    databases = [
        pyopal.Database([subjects[i].residues.translate(rare) for i in share], matrix.alphabet)
        for share in shares
    ]
    scores, seconds = np.zeros((len(queries), len(subjects)), np.int64), []
    with ThreadPoolExecutor(len(shares)) as threads:
        for row, query in zip(scores, queries, strict=True):
            started = time.perf_counter()
            align = partial(aligner.align, query.residues.translate(rare), algorithm="sw")
            results = list(threads.map(align, databases))
            seconds.append(time.perf_counter() - started)
            for share, found in zip(shares, results, strict=True):
                row[share] = [result.score for result in found]
    return scores, seconds


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def rate(gcups: float) -> str:
    return f"{gcups:,.0f}" if gcups >= 100 else f"{gcups:.3g}"


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f}" if count else "-"


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=120, layout="constrained")


def write_report(stem: Path, data: object, sections: Iterable[str]) -> None:
    text = "\n\n".join(sections)
    print(text, flush=True)
    stem.with_suffix(".md").write_text(text + "\n")
    stem.with_suffix(".json").write_text(json.dumps(data) + "\n")
