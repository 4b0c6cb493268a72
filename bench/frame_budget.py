"""How well submissions keep to --frame-budget, what that costs, and what other programs see.

Submissions and throughput come from searches that have the device to themselves. One more search
then runs beside a process that draws at 60 Hz. On software OpenGL, cut the work down with
--copies, --query-count and --subjects. The exit code is 1 if the scores depend on the budget.
"""

import argparse
import math
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import harness
import numpy as np

import glsw
from glsw.buffers.contexts import open_device
from glsw.buffers.sources import shader_source
from glsw.options import LONGEST_BUDGET_MS

FRAME_SECONDS = 1 / 60
SCENE_SIZE = (1280, 720)
IDLE_SECONDS = 1.5


@dataclass
class Frames:
    starts: list[float] = field(default_factory=list)  # seconds into the recording
    milliseconds: list[float] = field(default_factory=list)  # from each start until it is drawn
    seconds: float = 0.0


@dataclass
class Trial:
    budget: float
    device: str
    gcups: float
    submissions_ms: list[float]
    frames: Frames | None
    gcups_while_drawing: float | None


class Drawer:
    """The second process. It draws only while it is being recorded."""

    def __init__(self, device_index: int | None) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        context.Process(target=draw_on_request, args=(far_end, device_index), daemon=True).start()
        far_end.close()
        self.device: str = self._pipe.recv()

    @contextmanager
    def recording(self) -> Iterator[Frames]:
        frames = Frames()
        self._pipe.send("start")
        yield frames
        self._pipe.send("stop")
        frames.starts, frames.milliseconds, frames.seconds = self._pipe.recv()


def draw_on_request(pipe: Connection, device_index: int | None) -> None:
    device = open_device(device_index)
    context = device.context
    sources = shader_source("cover.vert", {}), shader_source(harness.BENCH / "scene.frag", {})
    program = context.program(*sources)
    clock: Any = program["seconds"]
    triangle = context.vertex_array(program, [])
    target = context.simple_framebuffer(SCENE_SIZE)
    target.use()

    def draw(seconds: float) -> None:
        clock.value = seconds
        triangle.render(vertices=3)
        device.finish()

    draw(0.0)  # compiles the shader
    pipe.send(device.name)
    while pipe.recv():
        origin = time.perf_counter()
        starts: list[float] = []
        milliseconds = []
        while not starts or not pipe.poll():
            starts.append(time.perf_counter() - origin)
            draw(starts[-1])
            drawn = time.perf_counter() - origin
            milliseconds.append((drawn - starts[-1]) * 1000)
            # As with vertical sync, a late frame waits for the next refresh.
            time.sleep(math.ceil(drawn / FRAME_SECONDS) * FRAME_SECONDS - drawn)
        pipe.recv()
        pipe.send((starts, milliseconds, time.perf_counter() - origin))


def main() -> int:
    options = parse_options()
    queries, subjects = harness.read_workload(options)
    outcomes: set[tuple[tuple[int, int], ...]] = set()
    drawer = idle = None
    if not options.no_drawing:
        drawer = Drawer(int(options.device) if options.device.isdecimal() else None)
        with drawer.recording() as idle:
            time.sleep(IDLE_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        query_file = harness.write_fasta(Path(folder, "queries.fa"), queries)
        database = harness.write_fasta(Path(folder, "database.fa"), subjects, options.copies)
        trials = [
            measure(options, budget, query_file, database, drawer, outcomes)
            for budget in sorted(set(options.budgets))
        ]
    title = f"{trials[0].device}. {harness.describe(queries, subjects, options.copies)}."
    sections = [title, submission_table(trials)]
    if drawer and idle:
        sections += [f"A second process draws at 60 Hz on {drawer.device}:"]
        sections += [frame_table(idle, trials)]
    agrees = len(outcomes) == 1
    sections.append("Every search gave the same hits." if agrees else "FAIL: the hits differ.")
    data = {"title": title, "idle": idle and asdict(idle), "trials": list(map(asdict, trials))}
    harness.write_report(options.out / "frame_budget", data, sections)
    plot(idle, trials, options.out / "frame_budget.png")
    return 0 if agrees else 1


def parse_options() -> argparse.Namespace:
    parser = harness.common_parser(__doc__)
    add, positive = parser.add_argument, harness.positive
    add("--budgets", nargs="+", type=positive, default=[16, 100, 500], metavar="MS")
    add("--copies", type=positive, default=23, help="of the database (23)")
    add("--repeats", type=positive, default=2, help="searches a budget; the fastest counts (2)")
    add("--kernel", default="auto", help="glsw's --kernel")
    add("--no-drawing", action="store_true", help="leave out the second process")
    options = parser.parse_args()
    if max(options.budgets) > LONGEST_BUDGET_MS:
        parser.error(f"glsw keeps every submission under {LONGEST_BUDGET_MS:g} ms.")
    return options


def measure(
    options: argparse.Namespace,
    budget: float,
    queries: Path,
    database: Path,
    drawer: Drawer | None,
    outcomes: set[tuple[tuple[int, int], ...]],
) -> Trial:
    """Every submission counts, also those of a scheduler that is still fitting itself."""
    with glsw.Searcher(
        database, device=options.device, kernel=options.kernel, frame_budget=budget
    ) as searcher:
        stats = searcher.stats

        def search() -> float:
            cells, seconds = stats.cells, stats.seconds
            found = searcher.search_many(queries, top=harness.TOP, evalue=math.inf)
            outcomes.add(tuple((hit.subject_index, hit.score) for hits in found for hit in hits))
            return (stats.cells - cells) / (stats.seconds - seconds) / 1e9

        gcups = max(search() for _ in range(options.repeats))
        submissions = list(stats.submissions_ms)
        with drawer.recording() if drawer else nullcontext() as frames:
            shared_gcups = search() if drawer else None
    harness.progress(f"{budget} ms: {harness.rate(gcups)} GCUPS")
    device = f"{stats.device}, {stats.kernel} kernel"
    return Trial(budget, device, gcups, submissions, frames, shared_gcups)


def submission_table(trials: list[Trial]) -> str:
    longest = trials[-1]
    rows = []
    for trial in trials:
        shares = np.percentile(trial.submissions_ms, [50, 95, 100]) / trial.budget
        figures = [f"{share:.2f}x" for share in shares]
        speed = harness.rate(trial.gcups), f"{1 - trial.gcups / longest.gcups:.1%}"
        rows.append([f"{trial.budget} ms", len(trial.submissions_ms), *figures, *speed])
    header = ["Budget", "Submissions", "Median", "95th percentile", "Longest", "GCUPS"]
    return harness.table([*header, f"Lost against {longest.budget} ms"], rows)


def frame_table(idle: Frames, trials: list[Trial]) -> str:
    def row(name: str, frames: Frames, gcups: float | None) -> list[str]:
        times = [f"{each:.1f}" for each in np.percentile(frames.milliseconds, [50, 95, 100])]
        per_second = f"{len(frames.starts) / frames.seconds:.0f}"
        return [name, per_second, *times, harness.rate(gcups) if gcups else "-"]

    rows = [row("no search", idle, None)]
    rows += [row(f"{t.budget} ms", t.frames, t.gcups_while_drawing) for t in trials if t.frames]
    times = ["Median frame, ms", "95th percentile, ms", "Longest, ms"]
    return harness.table(["Budget", "Frames a second", *times, "Search, GCUPS"], rows)


def plot(idle: Frames | None, trials: list[Trial], path: Path) -> None:
    figure = harness.new_figure(10 if idle else 5.5, 4)
    figure.suptitle(trials[0].device, fontsize=10)
    panels = figure.subplots(1, 2 if idle else 1, squeeze=False)[0]
    for trial in trials:
        shares = np.sort(trial.submissions_ms) / trial.budget
        ranks = np.arange(1, len(shares) + 1) / len(shares)
        panels[0].step(shares, ranks, where="post", label=f"{trial.budget} ms budget")
    panels[0].axvline(1, color="black", linestyle=":")
    panels[0].set(xlabel="Submission time / budget", ylabel="Share of submissions", xlim=(0, 2))
    panels[0].legend()
    if idle:
        axes = panels[1]
        for trial in trials:
            if frames := trial.frames:
                axes.plot(frames.starts, frames.milliseconds, ".-", linewidth=0.7, markersize=3)
        axes.plot(idle.starts, idle.milliseconds, color="grey", label="no search")
        axes.axhline(FRAME_SECONDS * 1000, color="black", linestyle=":", label="60 Hz")
        axes.set(xlabel="Seconds", ylabel="The second process's frame time, ms", yscale="log")
        axes.legend()
    figure.savefig(path)


if __name__ == "__main__":
    sys.exit(main())
