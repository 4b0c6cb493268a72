"""The speed of each kernel, and of the CPU engine, on one device in one run.

The exit code is 1 if any score differs from pyopal's.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

import harness
import numpy as np
from harness import ToolError

import glsw

KERNELS = ("diagonal", "tiled", "wavefront", "cpu")
BASELINE = "baseline tiled"
# A first pass compiles shaders, so a second one is timed. Only the slow kernel is spared it.
LONG_PASS_SECONDS = 3.0


@dataclass
class Speed:
    device: str = ""
    each_gcups: list[float] = field(default_factory=list)
    wrong_scores: int = 0

    @property
    def gcups(self) -> float:
        return median(self.each_gcups)


def main() -> int:
    options = parse_options()
    queries, subjects = harness.read_workload(options)
    expected = np.tile(harness.pyopal_scores(queries, subjects)[0], options.copies)
    speeds = {name: Speed() for name in options.kernels}
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        harness.write_fasta(Path(folder, "queries.fa"), queries)
        harness.write_fasta(Path(folder, "database.fa"), subjects, options.copies)
        # Kernels take turns, so that a drifting machine treats them alike.
        for name in options.kernels * options.repeats:
            try:
                if name in speeds:
                    add_sample(speeds[name], name, options, Path(folder), expected)
            except ToolError as error:
                errors.append(f"FAILED: {name}: {error}")
                del speeds[name]
    title = f"{harness.describe(queries, subjects, options.copies)}; {harness.CORES} CPU cores."
    data = {"title": title, "kernels": {name: asdict(speed) for name, speed in speeds.items()}}
    sections = [title, table(speeds), *ratios(speeds), *errors]
    harness.write_report(options.out / "kernels", {**data, "errors": errors}, sections)
    if speeds:
        plot(speeds, options.out / "kernels.png")
    return int(bool(errors) or any(speed.wrong_scores for speed in speeds.values()))


def parse_options() -> argparse.Namespace:
    parser = harness.common_parser(__doc__, query_count=1, subjects=2048)
    add, positive = parser.add_argument, harness.positive
    add("--kernels", nargs="+", choices=KERNELS, help="(all; tiled with --baseline)")
    add("--copies", type=positive, default=1, help="of the subjects; a GPU needs many (1)")
    add("--repeats", type=positive, help="runs of each kernel (1; 5 with --baseline)")
    add("--baseline", type=harness.existing, metavar="DIR", help="another checkout of glsw")
    options = parser.parse_args()
    names = options.kernels or ([] if options.baseline else list(KERNELS))
    names += ["tiled", BASELINE] if options.baseline else []
    options.kernels = list(dict.fromkeys(names))
    options.repeats = options.repeats or (5 if options.baseline else 1)
    return options


def add_sample(
    speed: Speed, name: str, options: argparse.Namespace, folder: Path, expected: harness.Scores
) -> None:
    checkout = options.baseline if name == BASELINE else harness.BENCH.parent
    kernel = "tiled" if name == BASELINE else name
    command = [sys.executable, __file__, "--child", folder, kernel, options.device]
    result = json.loads(harness.run(*command, checkout=checkout).output)
    if Path(result["package"]) != (checkout / "glsw").resolve():
        raise ToolError(f"{checkout} holds no glsw; Python took {result['package']}")
    speed.device = result["device"]
    speed.each_gcups.append(result["gcups"])
    speed.wrong_scores += int(np.sum(np.load(folder / "scores.npy") != expected))
    harness.progress(f"{name}: {harness.rate(result['gcups'])} GCUPS")


def child(folder: Path, kernel: str, device: str) -> None:
    """Each kernel has a process of its own, so that it can come from any checkout."""
    device, kernel = ("cpu", "auto") if kernel == "cpu" else (device, kernel)
    queries = harness.read_fasta(folder / "queries.fa")
    with glsw.Searcher(folder / "database.fa", device=device, kernel=kernel) as searcher:
        # The first release kept these in a private place.
        stats = (searcher if hasattr(searcher, "stats") else vars(searcher)["_search"]).stats
        for _ in range(2):
            cells, seconds = stats.cells, stats.seconds
            scores = [searcher.scores(query.residues) for query in queries]
            cells, seconds = stats.cells - cells, stats.seconds - seconds
            if seconds > LONG_PASS_SECONDS and kernel == "diagonal":
                break
    np.save(folder / "scores.npy", scores)
    package = str(Path(glsw.__file__).resolve().parent)
    print(json.dumps({"package": package, "device": stats.device, "gcups": cells / seconds / 1e9}))


def table(speeds: dict[str, Speed]) -> str:
    rows = []
    for name, speed in speeds.items():
        verdict = f"FAIL: {speed.wrong_scores:,} differ" if speed.wrong_scores else "equal"
        rows.append([name, speed.device, harness.rate(speed.gcups), verdict])
    return harness.table(["Kernel", "Device", "GCUPS", "Scores against pyopal"], rows)


def ratios(speeds: dict[str, Speed]) -> list[str]:
    return [
        f"tiled / {other}: {speeds['tiled'].gcups / speeds[other].gcups:.2f}x"
        for other in ("diagonal", BASELINE)
        if {"tiled", other} <= speeds.keys()
    ]


def plot(speeds: dict[str, Speed], path: Path) -> None:
    figure = harness.new_figure(7, 3)
    axes = figure.subplots()
    gcups = [speed.gcups for speed in speeds.values()]
    bars = axes.barh(list(speeds), gcups, log=True)
    axes.bar_label(bars, [harness.rate(each) for each in gcups], padding=3)
    axes.set(xlabel="GCUPS", xlim=(min(gcups) / 3, max(gcups) * 3))
    axes.set_title(next(iter(speeds.values())).device, fontsize=10)
    axes.invert_yaxis()
    figure.savefig(path)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(Path(sys.argv[2]), *sys.argv[3:])
    else:
        sys.exit(main())
