"""`glsw phylo` against MrBayes: log-likelihoods, a posterior, and speed."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import psutil
from harness import BENCH, CORES, ToolError, existing, positive, progress, table, write_report

import glsw
from glsw.host.options import DeviceOptions, parse_device
from glsw.phylo.alignment import read_alignment
from glsw.phylo.chain import Chain
from glsw.phylo.estimates import estimate
from glsw.phylo.likelihood import Likelihood, NumpyLikelihood
from glsw.phylo.models import parse_model
from glsw.phylo.newick import format_tree, read_tree
from glsw.phylo.options import KERNELS, ChainOptions, Hardware
from glsw.phylo.patterns import Patterns
from glsw.phylo.running import with_likelihood
from glsw.phylo.sampler import Sampler
from glsw.phylo.samples import Samples
from glsw.phylo.shader_likelihood import ShaderLikelihood
from glsw.phylo.tree import Tree

MODEL = "GTR+G4"
TRUE_MODEL = "GTR{1.5,6.0,0.8,0.4,9.0}+F{0.32,0.29,0.11,0.28}+G4{0.5}"
BURNIN = 0.25
NEVER = 1_000_000_000  # generations

Report = tuple[Any, list[str], bool]  # the data, the text, and whether all is within its bounds


@dataclass(frozen=True)
class Workload:
    name: str
    alignment: Path
    sample_every: int
    tree: str | None = None  # to start from


class Mark(NamedTuple):
    """A moment in a run. Speed is taken between two, so that starting up is not counted."""

    generation: int
    seconds: float
    cpu_seconds: float

    @classmethod
    def now(cls, generation: int, pid: int | None = None) -> "Mark":
        times = psutil.Process(pid).cpu_times()
        return cls(generation, time.perf_counter(), times.user + times.system)


@dataclass(frozen=True)
class Speed:
    tool: str
    generations: int
    seconds: float
    cpu_seconds: float
    final_lnl: float
    ess: dict[str, float]  # of both runs together

    @classmethod
    def of(cls, tool: str, marks: list[Mark], columns: list[str], runs: list[Any]) -> "Speed":
        if len(marks) < 2 or marks[-1].generation == marks[0].generation:
            raise ToolError(f"{tool} drew too few samples. Give more --seconds.")
        spans: list[Any] = [last - first for first, last in zip(marks[0], marks[-1], strict=True)]
        generations, seconds, cpu_seconds = spans
        tables = [np.array(rows[int(len(rows) * BURNIN) :], np.float64) for rows in runs]
        ess = {
            name: float(np.nan_to_num(estimate([t[:, n] for t in tables]).ess_by_run, nan=1).sum())
            for n, name in enumerate(columns)
            if name not in ("Gen", "LnPr")
        }
        return cls(tool, generations, seconds, cpu_seconds, float(tables[0][-1, 1]), ess)

    @property
    def rates(self) -> list[float]:
        median = float(np.median(list(self.ess.values())))
        counts = self.generations, self.ess["LnL"], self.ess["TL"], median, min(self.ess.values())
        return [count / self.seconds for count in counts]


def likelihoods(options: argparse.Namespace, _folder: Path) -> Report:
    back_ends = {"NumPy": {"device": "cpu"}}
    back_ends |= {
        kernel: {"device": options.device, "kernel": kernel} for kernel in options.kernels
    }
    rows, errors = [], []
    for name, case in reference(options).items():
        alignment = read_alignment(options.examples / case["file"])
        for model, values in case["models"].items():
            arguments: Any = alignment, case["newick"], values["iqtree_model"]
            settings: list[Any] = list(back_ends.values())
            found = [glsw.score_tree(*arguments, **each) - values["lnL"] for each in settings]
            rows.append([f"{name}, {model}", values["lnL"], *(f"{each:+.4f}" for each in found)])
            errors += found
    worst = float(np.abs(errors).max())
    text = table(["Case", "IQ-TREE", *back_ends], rows)
    return rows, [text, f"The largest error is {worst:.4f}; the bound is 0.02."], worst <= 0.02


def posterior(options: argparse.Namespace, folder: Path) -> Report:
    case = reference(options)["replicase"]
    theirs = case["mrbayes_posterior"]
    data = read_alignment(options.examples / case["file"])
    alignment = write_nexus(folder / "data.nex", data.names, data.states)
    ours = glsw.sample_trees(alignment, MODEL, generations=options.generations, prefix=alignment)
    summary, splits = (
        ours.summary,
        {frozenset(s["taxa"]): s["probability"] for s in theirs["splits"]},
    )
    # The reference lists only the splits that reach 0.1.
    splits |= {taxa: 0.0 for taxa, p in summary.splits.items() if p >= 0.15 and taxa not in splits}
    rows, passed = [], True
    for taxa, expected in splits.items():
        found = summary.splits.get(taxa, 0.0)
        rows.append([" ".join(sorted(taxa)), expected, found, f"{found - expected:+.3f}"])
        passed &= abs(found - expected) <= 0.05
    for name, values in theirs["parameters"].items():
        found = summary.parameters[name].mean
        deviations = (found - values["mean"]) / values["sd"]
        rows.append([name, values["mean"], found, f"{deviations:+.2f} SD"])
        passed &= abs(deviations) <= 0.25 or name not in ("TL", "alpha")
    shown = [[name, f"{a:.4f}", f"{b:.4f}", difference] for name, a, b, difference in rows]

    with start_mrbayes(options, folder, "execute data.nex; sump; sumt;") as process:
        if process.wait() or not (folder / "data.nex.tstat").exists():
            raise ToolError(f"sump or sumt failed: {(folder / 'mb.log').read_text()[-1000:]}")
    length = float(rows_of(folder / "data.nex.pstat")[1][1])
    shares = sorted((float(row[2]) for row in rows_of(folder / "data.nex.tstat")[1:]), reverse=True)
    pairs = zip(shares, summary.splits.values(), strict=False)
    gap = max(abs(length - summary.parameters["TL"].mean), *(abs(a - b) for a, b in pairs))
    text = [
        f"replicase.nex, {options.generations:,} generations, on {ours.device}",
        table(["Split or parameter", "MrBayes", "glsw", "Difference"], shown),
        f"On our files, sump's TL and sumt's {len(shares)} splits are off by up to {gap:.0e}.",
    ]
    return rows, text, passed and gap < 1e-3


def simulated(options: argparse.Namespace, folder: Path) -> Report:
    return speeds(options, folder, simulate(options, folder), [options.device])


def primates(options: argparse.Namespace, folder: Path) -> Report:
    data = read_alignment(options.examples / "primates.nex")
    alignment = write_nexus(folder / "primates.nex", data.names, data.states)
    return speeds(
        options, folder, Workload("primates.nex", alignment, 100), ["auto", options.device]
    )


def generation(options: argparse.Namespace, folder: Path) -> Report:
    """Where a generation's time goes on the device, and how far its answers are from float64."""
    workload = simulate(options, folder)
    data = read_alignment(workload.alignment)
    patterns, start = Patterns.of(data.states), read_tree(workload.tree or "", data.names)

    def work(likelihood: Likelihood, _stop: object) -> list[Any]:
        assert isinstance(likelihood, ShaderLikelihood)
        sampler = Sampler(patterns.taxa, parse_model(MODEL), ChainOptions(), start)
        sampler.begin(likelihood)
        submissions: list[float] = []
        likelihood.scheduler.on_submission = lambda _kind, _cells, ms: submissions.append(ms)
        started = time.perf_counter()
        while (seconds := time.perf_counter() - started) < options.seconds / 10:
            sampler.step(likelihood)
        errors = []
        exact = NumpyLikelihood(patterns, 4, 1)
        for chain in sampler.runs[0].chains:
            (value,) = exact.evaluate([Chain(0, chain.tree, chain.model).whole_request()])
            errors.append(abs(value - chain.log_likelihood))
        total, submitted = (
            1e6 * s / sampler.generation for s in (seconds, sum(submissions) / 1000)
        )
        shares = (f"{each:,.0f}" for each in (total, submitted, total - submitted))
        return [likelihood.name, sampler.generation, *shares, f"{max(errors):.4f}"]

    device = DeviceOptions(parse_device(options.device))
    rows = [with_likelihood(work, patterns, 4, 8, Hardware(device, k)) for k in options.kernels]
    header = ["Device", "Generations", "us each", "In submissions", "On the host", "Error in LnL"]
    return rows, [f"{workload.name}, {len(patterns):,} patterns", table(header, rows)], True


def speeds(
    options: argparse.Namespace, folder: Path, workload: Workload, devices: list[str]
) -> Report:
    found, failures = [], []
    for number, settings in enumerate(options.mrbayes_set or ["usebeagle=yes"]):
        try:
            found.append(time_mrbayes(options, folder / f"mb{number}", workload, settings))
        except ToolError as error:
            failures.append(str(error))
    peers = len(found)
    for number, device in enumerate(dict.fromkeys(devices)):
        found.append(time_glsw(options, folder / f"glsw{number}", workload, device))
    header = ["Tool", "Generations", "Last LnL", "Cores busy", "Generations/s"]
    header += [f"ESS/s, {name}" for name in ("LnL", "TL", "median", "least")]
    rows = [
        [s.tool, f"{s.generations:,}", f"{s.final_lnl:.1f}", f"{s.cpu_seconds / s.seconds:.1f}"]
        + [f"{s.rates[0]:,.1f}", *(f"{rate:.3g}" for rate in s.rates[1:])]
        for s in found
    ]
    for ours in found[peers:]:
        for peer in found[:peers]:
            ratios = [f"{a / b:.2f}x" for a, b in zip(ours.rates, peer.rates, strict=True)]
            rows.append([f"{ours.tool}, over {peer.tool}", "", "", "", *ratios])
    title = (
        f"{workload.name}, {MODEL}, 2 runs of 4 chains, {options.seconds} s a tool, {CORES} cores"
    )
    return [asdict(each) for each in found], [title, table(header, rows), *failures], not failures


class _TimeIsUpError(Exception):
    pass


def time_glsw(options: argparse.Namespace, prefix: Path, workload: Workload, device: str) -> Speed:
    marks: list[Mark] = []
    samples: list[Samples] = []

    def watch(generation: int, runs: list[Samples]) -> None:
        marks.append(Mark.now(generation))
        samples[:] = runs
        if marks[-1].seconds - marks[0].seconds >= options.seconds:
            raise _TimeIsUpError

    progress(f"glsw, --device {device}")
    with suppress(_TimeIsUpError):
        glsw.sample_trees(
            workload.alignment,
            MODEL,
            generations=NEVER,
            sample_every=workload.sample_every,
            tree=workload.tree,
            prefix=prefix,
            device=device,
            on_progress=watch,
        )
    return Speed.of(f"glsw ({device})", marks, samples[0].columns, [run.rows for run in samples])


def time_mrbayes(
    options: argparse.Namespace, folder: Path, workload: Workload, settings: str
) -> Speed:
    """Timed by watching its samples appear, and stopped when the time is up."""
    folder.mkdir()
    shutil.copy(workload.alignment, folder / "data.nex")
    commands = f"set seed=1 swapseed=1 {settings}; execute data.nex; lset nst=6 rates=gamma; "
    if workload.tree:
        model = parse_model(TRUE_MODEL).fixed()
        block = f"begin trees; tree start = [&U] {workload.tree}\nend;\n"
        (folder / "data.nex").write_text(workload.alignment.read_text() + block)
        commands += (
            f"mcmcp nruns=2 nchains=4; startvals tau=start V=start Alpha=({model.alpha}) "
            f"Revmat={model.rates} Pi={model.frequencies}; "
        )
    commands += (
        f"mcmc ngen={NEVER} nruns=2 nchains=4 samplefreq={workload.sample_every} "
        "printfreq=100000 diagnfreq=100000 checkpoint=no;"
    )
    progress(f"MrBayes, {settings}")
    files = [folder / f"data.nex.run{run}.p" for run in (1, 2)]
    marks: list[Mark] = []
    with start_mrbayes(options, folder, commands) as process:
        try:
            deadline = time.perf_counter() + options.seconds + 30
            while process.poll() is None and time.perf_counter() < deadline:
                reached = last_generation(files[1])
                if reached is not None and (not marks or reached > marks[-1].generation):
                    marks.append(Mark.now(reached, process.pid))
                    deadline = marks[0].seconds + options.seconds
                time.sleep(0.02)
            ended = process.poll() is not None
        finally:
            process.kill()
    log = (folder / "mb.log").read_text("latin-1")
    (options.out / f"mrbayes-{workload.alignment.stem}-{folder.name}.log").write_text(log)
    if ended or not marks:
        raise ToolError(f"MrBayes ({settings}) failed: {log[-1000:]}")
    if "usebeagle=no" not in settings and "Using BEAGLE" not in log:
        raise ToolError(f"MrBayes ({settings}) did not use BEAGLE: {log[-1000:]}")
    runs = [rows_of(file) for file in files]
    return Speed.of(f"MrBayes ({settings})", marks, runs[0][0], [rows[1:] for rows in runs])


def start_mrbayes(
    options: argparse.Namespace, folder: Path, commands: str
) -> "subprocess.Popen[bytes]":
    commands = commands.replace("; ", ";\n")  # MrBayes drops the rest of a line after `execute`
    script = (
        f"#NEXUS\nbegin mrbayes;\nset autoclose=yes nowarn=yes quitonerror=yes;\n{commands}\nend;\n"
    )
    (folder / "commands.nex").write_text(script)
    command = [options.mrbayes, "commands.nex"]
    with (folder / "mb.log").open("wb") as log:
        return subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )


def rows_of(path: Path) -> list[list[str]]:
    """The whole lines of one of MrBayes's tables, from its header on."""
    lines = path.read_text().split("\n")[:-1]
    return [line.split() for line in lines if line.strip() and not line.startswith("[ID")]


def last_generation(path: Path) -> int | None:
    if not path.exists():
        return None
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1000))
        words = [line.split(b"\t")[0] for line in file.read().split(b"\n")[1:-1]]
    return int(words[-1]) if words and words[-1].isdigit() else None


def simulate(options: argparse.Namespace, folder: Path) -> Workload:
    """On a random tree, whose branches average 0.05."""
    rng, taxa, sites = np.random.default_rng(1), options.taxa, options.sites
    edges, model = Tree.random(taxa, 0.0, Random(1)).edges(), parse_model(TRUE_MODEL).fixed()
    edges.lengths = (0.005 + rng.exponential(0.045, len(edges.lengths))).tolist()
    decays, projections, _ = model.spectrum
    categories = rng.integers(0, 4, sites)
    root, *others = edges.top_down()
    bases = {root: rng.choice(4, sites, p=model.frequencies)}
    for node in others:
        matrices = np.eye(4) + (np.expm1(decays * edges.lengths[node]) @ projections).reshape(
            4, 4, 4
        )
        limits = matrices.cumsum(axis=2)[categories, bases[edges.parents[node]], :3]
        bases[node] = (rng.random((sites, 1)) > limits).sum(axis=1)
    names = [f"t{tip}" for tip in range(taxa)]
    states = np.array([1 << bases[tip] for tip in range(taxa)], np.uint8)
    alignment = write_nexus(folder / "simulated.nex", names, states)
    return Workload(f"{taxa} taxa x {sites:,} sites", alignment, 20, format_tree(edges, names))


def write_nexus(path: Path, names: list[str], states: Any) -> Path:
    """Interleaved, since MrBayes limits a word's length; and with no commands."""
    letters = np.frombuffer(b"?ACMGRSVTWYHKDB?", np.uint8)[states]
    lines = ["#NEXUS", f"begin data; dimensions ntax={len(names)} nchar={states.shape[1]};"]
    lines.append("format datatype=dna interleave=yes gap=- missing=?; matrix")
    for start in range(0, states.shape[1], 1000):
        rows = zip(names, letters[:, start : start + 1000], strict=True)
        lines += [*(f"{name} {row.tobytes().decode()}" for name, row in rows), ""]
    path.write_text("\n".join([*lines, ";", "end;", ""]))
    return path


def reference(options: argparse.Namespace) -> dict[str, Any]:
    datasets: dict[str, Any] = json.loads(options.reference.read_text())["datasets"]
    return datasets


PARTS: dict[str, Callable[[argparse.Namespace, Path], Report]] = {
    part.__name__: part for part in (likelihoods, posterior, generation, simulated, primates)
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="+", choices=PARTS)
    add(
        "--out", type=Path, required=True, help="folder for the JSON, the tables and MrBayes's logs"
    )
    add("--reference", type=existing, default=BENCH / "data" / "phylo.json", help="peers' results")
    add("--examples", type=Path, default="/usr/share/doc/mrbayes/examples", help="MrBayes's")
    add("--mrbayes", default="mb", help="the program (mb)")
    add(
        "--mrbayes-set",
        action="append",
        help="for its `set`; repeat to time several (usebeagle=yes)",
    )
    add("--device", default="gl", help="glsw's --device (gl)")
    add(
        "--kernels", nargs="+", choices=KERNELS, default=KERNELS, help="for likelihoods, generation"
    )
    add("--seconds", type=positive, default=60, help="for each tool; a tenth for generation (60)")
    add("--generations", type=positive, default=200_000, help="for posterior (200000)")
    add("--taxa", type=positive, default=50)
    add("--sites", type=positive, default=20_000)
    options = parser.parse_args()
    if {"posterior", "simulated", "primates"} & set(options.parts):
        if not (program := shutil.which(options.mrbayes)):
            parser.error(f"{options.mrbayes} is missing. Install MrBayes, or give --mrbayes")
        options.mrbayes = Path(program).resolve()
    options.out.mkdir(parents=True, exist_ok=True)
    return options


def main() -> int:
    options, failed = parse_options(), []
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            try:
                data, text, passed = PARTS[name](options, Path(folder))
            except (ToolError, glsw.GlswError) as error:  # the other parts may still work
                data, text, passed = None, [str(error)], False
        write_report(options.out / f"phylo-{name}", data, [f"## {name}", *text])
        failed += [] if passed else [name]
    if failed:
        progress(f"failed: {', '.join(failed)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
