"""How glsw's time and host memory grow with the database, from FASTA and from a made database.

The exit code is 1 if the top scores differ from those that one copy of the database predicts.
"""

import argparse
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

import harness
from harness import Record, TopScores, megabytes

SOURCES = {"fasta": "FASTA", "made": "made database"}


@dataclass
class Point:
    source: str
    copies: int
    seconds: float
    scan_seconds: float
    peak_rss: int
    peak_private: int
    agrees: bool
    makedb_seconds: float | None = None
    makedb_private: int = 0


def main() -> int:
    parser = harness.common_parser(__doc__)
    add, positive = parser.add_argument, harness.positive
    add("--copies", type=positive, default=23, help="of the database, in the smaller size (23)")
    add("--factor", type=positive, default=10, help="the larger size over the smaller (10)")
    add("--sources", nargs="+", choices=SOURCES, default=list(SOURCES))
    add("--repeats", type=positive, default=1, help="runs of each search (1)")
    options = parser.parse_args()
    queries, subjects = harness.read_workload(options)
    with tempfile.TemporaryDirectory() as folder:
        try:
            device, points = measure(options, Path(folder), queries, subjects)
        except harness.ToolError as error:
            sys.exit(str(error))
    title = f"{device}. {harness.describe(queries, subjects)} in each copy."
    data = {"title": title, "points": [asdict(point) for point in points]}
    harness.write_report(options.out / "scaling", data, [title, table(points)])
    plot(points, options.out / "scaling.png")
    return 0 if all(point.agrees for point in points) else 1


def measure(
    options: argparse.Namespace, folder: Path, queries: list[Record], subjects: list[Record]
) -> tuple[str, list[Point]]:
    query_file = harness.write_fasta(folder / "queries.fa", queries)
    fasta = harness.write_fasta(folder / "database.fa", subjects)
    made = folder / "database.glsw"
    # This run also fills the shader cache, whose cost would flatter the ratio.
    process, stats = harness.run_compare(query_file, fasta, options.device)
    one_copy = harness.parse_top_scores(process.output, len(queries))
    points = []
    for copies in (options.copies, options.copies * options.factor):
        harness.write_fasta(fasta, subjects, copies)
        if "made" in options.sources:
            made.unlink(missing_ok=True)
            makedb = harness.run_glsw("makedb", fasta, made)
            points.append(search(options, query_file, made, "made", copies, one_copy))
            points[-1].makedb_seconds = makedb.seconds
            points[-1].makedb_private = makedb.peak_private
        if "fasta" in options.sources:
            points.append(search(options, query_file, fasta, "fasta", copies, one_copy))
    points.sort(key=lambda point: point.source)
    return f"{stats['device']}, {stats['kernel']} kernel", points


def search(
    options: argparse.Namespace,
    queries: Path,
    database: Path,
    source: str,
    copies: int,
    one_copy: TopScores,
) -> Point:
    runs = [harness.run_compare(queries, database, options.device) for _ in range(options.repeats)]
    expected = harness.top_scores(one_copy, copies)
    point = Point(
        source,
        copies,
        median(process.seconds for process, _ in runs),
        median(stats["seconds"] for _, stats in runs),
        max(process.peak_rss for process, _ in runs),
        max(process.peak_private for process, _ in runs),
        all(harness.parse_top_scores(each.output, len(expected)) == expected for each, _ in runs),
    )
    harness.progress(f"{SOURCES[source]}, {copies} copies: {point.seconds:.2f} s")
    return point


def table(points: list[Point]) -> str:
    rows = []
    for point in points:
        base = next(each for each in points if each.source == point.source)
        makedb = "-"
        if point.makedb_seconds is not None:
            makedb = f"{point.makedb_seconds:.2f} s, {megabytes(point.makedb_private)} MB private"
        rows.append(
            [
                SOURCES[point.source],
                point.copies,
                f"{point.seconds:.2f} ({point.seconds / base.seconds:.2f}x)",
                f"{point.scan_seconds:.2f} ({point.scan_seconds / base.scan_seconds:.2f}x)",
                megabytes(point.peak_private),
                megabytes(point.peak_rss),
                makedb,
                "ok" if point.agrees else "FAIL",
            ]
        )
    header = ["From", "Copies", "Process, s", "Scan, s", "Peak private, MB", "Peak RSS, MB"]
    return harness.table([*header, "makedb", "Top scores"], rows)


def plot(points: list[Point], path: Path) -> None:
    figure = harness.new_figure(8, 3.5)
    time_axes, memory_axes = figure.subplots(1, 2)
    for source, label in SOURCES.items():
        if own := [point for point in points if point.source == source]:
            copies = [point.copies for point in own]
            time_axes.plot(copies, [point.seconds for point in own], "o-", label=label)
            memory_axes.plot(copies, [point.peak_private / 1e6 for point in own], "o-")
    for axes, label in (time_axes, "Whole process, s"), (memory_axes, "Peak private memory, MB"):
        axes.set(xlabel="Copies of the database", ylabel=label, xlim=(0, None), ylim=(0, None))
        axes.grid(alpha=0.3)
    time_axes.legend()
    figure.savefig(path)


if __name__ == "__main__":
    sys.exit(main())
