"""Times glsw and its peers in one run, and checks that the exact tools agree.

glsw also runs the CPU peers' smaller workload, so every ratio is between runs of the same work.
The exit code is 1 if a check or a tool fails.
"""

import argparse
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from statistics import median

import harness
import numpy as np
from harness import TOP, Record, Scores, ToolError, TopScores, progress
from peer_tools import PEERS, Sample, Workload, cudasw_scoring, glsw_sample

import glsw
from glsw.options import HitLimits

PARTS = ("processes", "lengths", "all-scores", "alignments", "help")
MOST_LENGTHS = 20


@dataclass
class Timing:
    """Medians of the times and maxima of the memory, over one tool's runs of one workload."""

    tool: str
    workload: str
    gcups: float | None
    seconds: float
    peak_rss: int
    peak_private: int
    each_seconds: list[float]

    @classmethod
    def of(cls, tool: str, workload: Workload, samples: list[Sample]) -> "Timing":
        scans = [sample.scan_seconds for sample in samples if sample.scan_seconds]
        seconds = [sum(step.seconds for step in sample.steps) for sample in samples]
        steps = [step for sample in samples for step in sample.steps]
        gcups = workload.cells / median(scans) / 1e9 if scans else None
        memory = max(step.peak_rss for step in steps), max(step.peak_private for step in steps)
        return cls(tool, workload.name, gcups, median(seconds), *memory, seconds)


@dataclass
class Check:
    what: str
    agreeing: int
    compared: int
    exact: bool = True

    @property
    def fails(self) -> bool:
        return self.exact and self.agreeing < self.compared


@dataclass
class Results:
    device: str = ""
    workloads: dict[str, str] = field(default_factory=dict)
    timings: list[Timing] = field(default_factory=list)
    gcups_by_length: dict[str, dict[int, float]] = field(default_factory=dict)
    glsw_seconds: dict[str, float] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class Comparison:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        queries, self.subjects = harness.read_workload(options)
        self.full = Workload("full", folder, queries, self.subjects, options.copies)
        few = queries[: options.cpu_query_count]
        self.small = Workload("small", folder, few, self.subjects, options.cpu_copies)
        self.results = Results()
        self._pyopal_scores: Scores | None = None

    def measure(self) -> None:
        """A failure is noted, and costs only the figures of its own step."""
        steps: list[tuple[str, Callable[[], None]]] = [
            ("processes", self._time_gpu_tools),
            ("processes", self._time_cpu_tools),
            ("alignments", self._time_alignments),
            ("help", self._time_help),
            ("lengths", self._time_lengths),
            ("all-scores", self._check_all_scores),
        ]
        for part, step in steps:
            if part in self.options.parts:
                self._attempt(step)
        if "searcher" in vars(self):
            self.searcher.close()

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:  # noqa: BLE001 - the figures so far were costly
            progress(str(error) if isinstance(error, ToolError) else traceback.format_exc())
            self.results.errors.append(str(error))

    @cached_property
    def searcher(self) -> glsw.Searcher:
        return glsw.Searcher(self.full.database_file, device=self.options.device)

    @cached_property
    def reference(self) -> Scores:
        """pyopal's scores for the CPU peers' queries against their database."""
        if self._pyopal_scores is not None:
            return self._pyopal_scores
        return harness.pyopal_scores(self.small.queries, self.small.database)[0]

    @cached_property
    def _cudasw_reference(self) -> TopScores:
        database, scoring = self.full.database_file, cudasw_scoring(self.folder)
        with glsw.Searcher(database, scoring, device=self.options.device) as searcher:
            found = searcher.search_many(self.full.query_file, top=TOP, evalue=float("inf"))
            return [[hit.score for hit in hits] for hits in found]

    def _time_gpu_tools(self) -> None:
        peers = [f"CUDASW++4.0{flag}" for flag in self.options.cudasw_flags]
        samples = self._take_turns(self.full, peers, self.options.repeats)
        for tool in peers:
            if samples[tool]:
                expected = self._cudasw_reference
                self._check(f"{tool} = glsw, both with its scoring", samples[tool], expected)

    def _time_cpu_tools(self) -> None:
        peers = [peer for peer in ("pyopal", "ssearch36", "blastp") if getattr(self.options, peer)]
        samples = self._take_turns(self.small, peers, self.options.cpu_repeats) if peers else {}
        if samples.get("pyopal"):
            self._pyopal_scores = samples.pop("pyopal")[0].all_scores
        for tool, runs in samples.items():
            expected = harness.top_scores(self.reference)
            self._check(f"{tool} = pyopal, small workload", runs, expected, tool != "blastp")

    def _take_turns(
        self, work: Workload, peers: list[str], repeats: int
    ) -> dict[str, list[Sample]]:
        """Tools alternate, so that a drifting machine treats them alike."""
        self.results.workloads[work.name] = work.description
        samples: dict[str, list[Sample]] = {tool: [] for tool in ("glsw", *peers)}

        def add_sample(tool: str) -> None:
            sample = (glsw_sample if tool == "glsw" else PEERS[tool])(work, self.options)
            samples[tool].append(sample)
            self.results.device = sample.device or self.results.device
            seconds = " + ".join(f"{step.seconds:.2f}" for step in sample.steps)
            progress(f"{tool}, {work.name} workload: {seconds} s {sample.device}")

        for turn in range(repeats):
            for tool in samples:
                if len(samples[tool]) == turn:  # one that failed is not tried again
                    self._attempt(partial(add_sample, tool))
        for tool, runs in samples.items():
            if runs:
                self.results.timings.append(Timing.of(tool, work, runs))
            if runs and runs[0].query_seconds:
                seconds = np.median([sample.query_seconds for sample in runs], axis=0)
                self._note_lengths(tool, work, dict(enumerate(seconds.tolist())))
        return samples

    def _check(self, what: str, runs: list[Sample], wanted: TopScores, exact: bool = True) -> None:
        same = [all(run.top[number] == top for run in runs) for number, top in enumerate(wanted)]
        if not runs:
            return
        self.results.checks.append(
            Check(f"{what}: queries' top {TOP}", sum(same), len(same), exact)
        )
        if exact and not all(same):
            number = same.index(False)
            progress(f"{what}? Query {number}: {runs[-1].top[number]}, not {wanted[number]}")

    @cached_property
    def _spread(self) -> list[int]:
        """Some queries, from the shortest to the longest."""
        lengths = [len(query.residues) for query in self.full.queries]
        _, by_length = np.unique(lengths, return_index=True)
        places = np.linspace(0, len(by_length) - 1, min(MOST_LENGTHS, len(by_length)))
        return [int(by_length[round(place)]) for place in places]

    def _note_lengths(self, tool: str, work: Workload, seconds: dict[int, float]) -> None:
        lengths = {n: len(work.queries[n].residues) for n in self._spread if n in seconds}
        self.results.gcups_by_length[tool] = {
            length: length * work.residues / seconds[n] / 1e9 for n, length in lengths.items()
        }

    def _time_lengths(self) -> None:
        """The best of three searches, because one may compile a shader for that length."""
        stats = self.searcher.stats

        def scan_seconds(query: Record) -> float:
            before = stats.seconds
            self.searcher.search(query.residues, top=TOP, evalue=float("inf"))
            return stats.seconds - before

        queries = self.full.queries
        seconds = {n: min(scan_seconds(queries[n]) for _ in range(3)) for n in self._spread}
        self._note_lengths("glsw", self.full, seconds)
        self.results.device = f"{stats.device}, {stats.kernel} kernel"
        self.results.workloads["full"] = self.full.description

    def _check_all_scores(self) -> None:
        """Queries go in together, so that they take the same kernels as in the timed process."""
        queries = self.searcher._queries(self.small.query_file)
        search = self.searcher._search(queries, HitLimits(), all_scores=len(queries))
        scores = np.vstack([np.asarray(t.all_scores) for t in self.searcher._tables(search)])
        shared = min(scores.shape[1], self.reference.shape[1])  # the databases start alike
        same = scores[:, :shared] == self.reference[:, :shared]
        what = f"glsw = pyopal: every score of {len(queries)} queries"
        self.results.checks.append(Check(what, int(same.sum()), same.size))

    def _time_alignments(self) -> None:
        def seconds(outfmt: str) -> float:
            files = self.full.query_file, self.full.database_file
            runs = [
                harness.run_compare(*files, self.options.device, outfmt)[0]
                for _ in range(self.options.repeats)
            ]
            return median(each.seconds for each in runs)

        timed = [t for t in self.results.timings if (t.tool, t.workload) == ("glsw", "full")]
        alone = timed[0].seconds if timed else seconds(harness.SCORES_ALONE)
        self.results.glsw_seconds.update({"scores alone": alone, "--outfmt 6": seconds("6")})
        self.results.workloads["full"] = self.full.description

    def _time_help(self) -> None:
        runs = [harness.run_glsw("--help") for _ in range(5)]
        self.results.glsw_seconds["--help"] = median(each.seconds for each in runs)


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(options, Path(folder))
        comparison.measure()
    results = comparison.results
    harness.write_report(options.out / "peers", asdict(results), sections(results))
    if results.gcups_by_length:
        plot(results, options.out / "peers.png")
    return int(bool(results.errors) or any(check.fails for check in results.checks))


def parse_options() -> argparse.Namespace:
    parser = harness.common_parser(__doc__)
    add, positive = parser.add_argument, harness.positive
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to measure (all)")
    add("--copies", type=positive, default=23, help="of the database, in the full workload (23)")
    add("--repeats", type=positive, default=3, help="runs of each process (3)")
    add("--cudasw", type=harness.existing, metavar="DIR", help="holds align and makedb")
    add("--dpx-only", action="store_true", help="leave out CUDASW++'s default kernel")
    add("--pyopal", action="store_true", help="time pyopal as a peer")
    add("--ssearch36", nargs="?", const="ssearch36", metavar="PATH")
    add("--blastp", nargs="?", const="blastp", metavar="PATH", help="makeblastdb lies beside it")
    add("--cpu-copies", type=positive, default=1, help="--copies for the CPU peers (1)")
    add("--cpu-repeats", type=positive, default=1, help="--repeats for the CPU peers (1)")
    add("--cpu-query-count", type=positive, help="queries for the CPU peers and pyopal's checks")
    options = parser.parse_args()
    programs = [options.ssearch36, options.blastp]
    programs += [options.cudasw / name for name in ("align", "makedb") if options.cudasw]
    for program in filter(None, programs):
        if not shutil.which(program):
            parser.error(f"{program} is missing, or is not executable.")
    flags = [" --dpx"] if options.dpx_only else [" --dpx", ""]
    options.cudasw_flags = flags if options.cudasw else []
    return options


def sections(results: Results) -> list[str]:
    parts = [f"{results.device or 'glsw'}; {harness.CORES} CPU cores."]
    for name, description in results.workloads.items():
        parts.append(f"The {name} workload: {description}.")
        if timings := [timing for timing in results.timings if timing.workload == name]:
            parts.append(timing_table(timings))
    if results.timings:
        parts.append("In brackets: glsw's figure divided by the peer's.")
    if results.gcups_by_length:
        parts += ["Effective GCUPS of single queries:", length_table(results.gcups_by_length)]
    if seconds := results.glsw_seconds:
        rows = [[what, f"{value:.3f}"] for what, value in seconds.items()]
        if "--outfmt 6" in seconds:
            ratio = seconds["--outfmt 6"] / seconds["scores alone"]
            rows.insert(2, ["--outfmt 6 / scores alone", f"{ratio:.2f}x"])
        parts.append(harness.table(["glsw, whole process", "Seconds"], rows))
    if results.checks:
        rows = [
            [check.what, f"{check.agreeing:,} of {check.compared:,}", verdict(check)]
            for check in results.checks
        ]
        parts.append(harness.table(["Check", "Equal", "Result"], rows))
    return parts + [f"FAILED: {error}" for error in results.errors]


def verdict(check: Check) -> str:
    return "FAIL" if check.fails else "ok" if check.exact else "heuristic"


def timing_table(timings: list[Timing]) -> str:
    columns: list[tuple[str, str, Callable[..., str]]] = [
        ("Effective GCUPS", "gcups", harness.rate),
        ("From FASTA, s", "seconds", "{:.2f}".format),
        ("Peak RSS, MB", "peak_rss", harness.megabytes),
        ("Peak private, MB", "peak_private", harness.megabytes),
    ]
    ours = next((timing for timing in timings if timing.tool == "glsw"), None)

    def cell(timing: Timing, name: str, show: Callable[..., str]) -> str:
        value, our_value = getattr(timing, name), getattr(ours, name, None)
        if not value:
            return "-"
        compared = our_value and timing is not ours
        return f"{show(value)} ({our_value / value:.2f}x)" if compared else show(value)

    rows = [[t.tool, *(cell(t, name, show) for _, name, show in columns)] for t in timings]
    return harness.table(["Tool", *(title for title, _, _ in columns)], rows)


def length_table(curves: dict[str, dict[int, float]]) -> str:
    ours = curves.get("glsw", {})
    tools = sorted(curves, key=lambda tool: tool != "glsw")

    def cell(tool: str, length: int) -> str:
        if (gcups := curves[tool].get(length)) is None:
            return "-"
        # pyopal's workload is smaller, so it gets no ratio.
        compared = length in ours and tool not in ("glsw", "pyopal")
        return harness.rate(gcups) + (f" ({ours[length] / gcups:.2f}x)" if compared else "")

    lengths = sorted({length for curve in curves.values() for length in curve})
    rows = [[f"{length:,}", *(cell(tool, length) for tool in tools)] for length in lengths]
    return harness.table(["Query length", *map(label, tools)], rows)


def label(tool: str) -> str:
    return f"{tool} (small workload)" if tool == "pyopal" else tool


def plot(results: Results, path: Path) -> None:
    from matplotlib.ticker import LogLocator

    figure = harness.new_figure(7, 4)
    axes = figure.subplots()
    for tool, curve in sorted(results.gcups_by_length.items(), key=lambda item: item[0] != "glsw"):
        axes.plot(list(curve), list(curve.values()), marker="o", markersize=4, label=label(tool))
    axes.set(xlabel="Query length", ylabel="Effective GCUPS", xscale="log", ylim=(0, None))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.set_title(f"One query at a time\n{results.device}", fontsize=10)
    axes.grid(alpha=0.3, which="both")
    axes.legend()
    figure.savefig(path)


if __name__ == "__main__":
    sys.exit(main())
