"""`glsw phylo` against MrBayes: log-likelihoods, a posterior, and speed."""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from harness import BENCH, CORES, ToolError, existing, positive, progress, table, write_report
from numpy.typing import NDArray
from phylo_tools import (
    MODEL,
    Workload,
    rows_of,
    simulate,
    start_mrbayes,
    time_glsw,
    time_mrbayes,
    write_nexus,
)

import glsw
from glsw.options import DeviceOptions, parse_device
from glsw.phylo.backends import with_likelihood
from glsw.phylo.io.alignment import read_alignment
from glsw.phylo.io.newick import Edges, read_tree
from glsw.phylo.likelihood import Likelihood, NumpyLikelihood, Patterns
from glsw.phylo.likelihood.models import parse_model
from glsw.phylo.likelihood.shaders import ShaderLikelihood
from glsw.phylo.mcmc import Sampler, whole_request
from glsw.phylo.mcmc.parsimony import Parsimony
from glsw.phylo.options import KERNELS, ChainOptions, Hardware
from glsw.phylo.scheme import Scheme

Report = tuple[Any, list[str], bool]  # the data, the text, and whether all is within its bounds


def likelihoods(options: argparse.Namespace, _folder: Path) -> Report:
    back_ends = {"CPU": {"device": "cpu"}}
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
    return speeds(options, folder, simulate(options.taxa, options.sites, folder), [options.device])


def primates(options: argparse.Namespace, folder: Path) -> Report:
    data = read_alignment(options.examples / "primates.nex")
    alignment = write_nexus(folder / "primates.nex", data.names, data.states)
    return speeds(
        options, folder, Workload("primates.nex", alignment, 100), [options.device, "cpu"]
    )


def generation(options: argparse.Namespace, folder: Path) -> Report:
    """Where a generation's time goes on the device, and how far its answers are from float64."""
    workload = simulate(options.taxa, options.sites, folder)
    patterns, start = _inputs(workload)

    def work(likelihood: Likelihood, _stop: object) -> list[Any]:
        assert isinstance(likelihood, ShaderLikelihood)
        sampler = _begun(start, patterns.states, likelihood)
        submissions: list[float] = []
        likelihood.scheduler.on_submission = lambda _kind, _cells, ms: submissions.append(ms)
        seconds = _step_for(options.seconds / 10, sampler, likelihood)
        errors = []
        exact = NumpyLikelihood(patterns, 4, 1)
        for chain in sampler.runs[0].chains:
            (value,) = exact.evaluate([whole_request(chain.tree, chain.models[0])])
            errors.append(abs(value - chain.log_likelihood))
        total, submitted = (
            1e6 * s / sampler.generation for s in (seconds, sum(submissions) / 1000)
        )
        shares = (f"{each:,.0f}" for each in (total, submitted, total - submitted))
        return [likelihood.name, sampler.generation, *shares, f"{max(errors):.4f}"]

    device = DeviceOptions(parse_device(options.device))
    rows = [with_likelihood(work, [(patterns, 4)], 8, Hardware(device, k)) for k in options.kernels]
    header = ["Device", "Generations", "us each", "In submissions", "On the host", "Error in LnL"]
    return rows, [f"{workload.name}, {len(patterns):,} patterns", table(header, rows)], True


def sizes(options: argparse.Namespace, folder: Path) -> Report:
    """Each back end's speed on small alignments, from which `--device auto` has its limits."""
    device = DeviceOptions(parse_device(options.device))
    back_ends = {"CPU": Hardware(DeviceOptions("cpu"))}
    back_ends |= {kernel: Hardware(device, kernel) for kernel in options.kernels}
    rows = []
    for taxa, sites in product((4, 12, 50), (50, 200, 800, 3200, 12800)):
        patterns, start = _inputs(simulate(taxa, sites, folder))
        work = partial(_generations_per_second, start, patterns.states, options.seconds / 60)
        rates = [with_likelihood(work, [(patterns, 4)], 8, each) for each in back_ends.values()]
        rows.append([taxa, f"{len(patterns):,}", *(f"{rate:,.0f}" for rate in rates)])
    return rows, ["Generations a second", table(["Taxa", "Patterns", *back_ends], rows)], True


def _inputs(workload: Workload) -> tuple[Patterns, Edges]:
    data = read_alignment(workload.alignment)
    return Patterns.of(data.states), read_tree(workload.tree or "", data.names)


def _begun(start: Edges, states: NDArray[np.uint8], likelihood: Likelihood) -> Sampler:
    sampler = Sampler(Parsimony(states), Scheme.of(parse_model(MODEL)), ChainOptions(), start)
    sampler.begin(likelihood)
    return sampler


def _step_for(seconds: float, sampler: Sampler, likelihood: Likelihood) -> float:
    """Returns the seconds that it took, to the end of the last generation."""
    started = time.perf_counter()
    while (spent := time.perf_counter() - started) < seconds:
        sampler.step(likelihood)
    return spent


def _generations_per_second(
    start: Edges, states: NDArray[np.uint8], seconds: float, likelihood: Likelihood, _stop: object
) -> float:
    sampler = _begun(start, states, likelihood)
    spent = _step_for(seconds, sampler, likelihood)
    return sampler.generation / spent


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
        [s.tool, f"{s.generations:,}", f"{s.final_lnl:.1f}"]
        + [f"{rate:,.1f}" for rate in (s.cpu_seconds / s.seconds, s.rates[0])]
        + [f"{rate:.3g}" for rate in s.rates[1:]]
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


def reference(options: argparse.Namespace) -> dict[str, Any]:
    datasets: dict[str, Any] = json.loads(options.reference.read_text())["datasets"]
    return datasets


PARTS: dict[str, Callable[[argparse.Namespace, Path], Report]] = {
    part.__name__: part for part in (likelihoods, posterior, generation, sizes, simulated, primates)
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
        "--kernels",
        nargs="+",
        choices=KERNELS,
        default=KERNELS,
        help="where a part has several",
    )
    add(
        "--seconds",
        type=positive,
        default=60,
        help="a tool; 1/10 for generation, 1/60 for sizes",
    )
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
