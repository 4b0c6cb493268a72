"""Alignments for the phylo benchmark, and how glsw and MrBayes are timed on them."""

import argparse
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
from harness import ToolError, cpu_seconds, progress

import glsw
from glsw.phylo.estimates import estimate
from glsw.phylo.io.newick import format_tree
from glsw.phylo.likelihood.models import parse_model
from glsw.phylo.mcmc.tree import Tree
from glsw.phylo.samples import Samples

MODEL = "GTR+G4"
TRUE_MODEL = "GTR{1.5,6.0,0.8,0.4,9.0}+F{0.32,0.29,0.11,0.28}+G4{0.5}"
BURNIN = 0.25
NEVER = 1_000_000_000  # generations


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
        return cls(generation, time.perf_counter(), cpu_seconds(pid))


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
        first, last = marks[0], marks[-1]
        tables = [np.array(rows[int(len(rows) * BURNIN) :], np.float64) for rows in runs]
        ess = {
            name: float(np.nan_to_num(estimate([t[:, n] for t in tables]).ess_by_run, nan=1).sum())
            for n, name in enumerate(columns)
            if name not in ("Gen", "LnPr")
        }
        return cls(
            tool,
            last.generation - first.generation,
            last.seconds - first.seconds,
            last.cpu_seconds - first.cpu_seconds,
            float(tables[0][-1, 1]),
            ess,
        )

    @property
    def rates(self) -> list[float]:
        median = float(np.median(list(self.ess.values())))
        counts = self.generations, self.ess["LnL"], self.ess["TL"], median, min(self.ess.values())
        return [count / self.seconds for count in counts]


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


def simulate(taxa: int, sites: int, folder: Path) -> Workload:
    """On a random tree, whose branches average 0.05."""
    rng = np.random.default_rng(1)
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
