"""Runs a spread of commands with this checkout and with another, and compares them byte for byte.

Exit codes, standard output, the files written and the number of warnings must be equal. Warnings
count because a kernel that fails its self-test falls back with one, and its output is still right.
The exit code is 1 if anything differs.

    python bench/same_output.py 2a0570e --cache build/outputs
"""

import argparse
import hashlib
import io
import itertools
import os
import pickle
import random
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import harness
from harness import Record, ToolError

ROOT = harness.BENCH.parent
PROTEIN, DNA = "ACDEFGHIKLMNPQRSTVWY", "ACGT"
COLUMNS = (
    "qseqid qacc qaccver qlen sseqid sallseqid sacc saccver sallacc slen stitle salltitles score "
    "bitscore evalue sstrand qframe sframe frames qstart qend sstart send length nident pident "
    "positive ppos mismatch gaps gapopen qcovhsp qcovs qseq sseq btop"
)
ENGINES = {
    "cpu": "--device cpu",
    **{kernel: f"--kernel {kernel}" for kernel in ("diagonal", "tiled", "wavefront")},
    "pool-cpu": "--pool ../pool-cpu",
    "pool-gl": "--pool ../pool-gl",
}
OPENGL_3_3 = ("MESA_GL_VERSION_OVERRIDE", "3.3"), ("MESA_GLSL_VERSION_OVERRIDE", "330")
POOL_START_SECONDS = 60

Outcome = dict[str, bytes]  # by what is compared


@dataclass(frozen=True)
class Case:
    """Commands that run in turn in an empty folder. `@name` is one of the inputs."""

    name: str
    commands: str  # with "; " between them
    exit_code: int = 0  # of the last; without it, two checkouts that both fail would agree
    variables: tuple[tuple[str, str], ...] = ()

    @property
    def inputs(self) -> list[str]:
        return re.findall(r"@([\w.]+)", self.commands)


def cases(has_real_files: bool) -> Iterator[Case]:
    yield from search_cases(has_real_files)
    yield from option_cases()
    yield from other_cases()


def search_cases(has_real_files: bool) -> Iterator[Case]:
    """JSON has every digit of the E-values, and the alignments themselves."""
    searches = {
        "protein": "@query.fa @db.fa --outfmt json",
        "dna": "@dna_queries.fa @dna.fa --outfmt json --top 3 --ties",
        "long": "@long_queries.fa @long.fa --outfmt json",
        # Past what 16-bit floats and 16-bit integers hold.
        "overflow": "@big_queries.fa @big.fa --match 100 --mismatch -150 --gap-open 250 "
        "--gap-extend 100 --outfmt json",
        "masked": "@repeat_queries.fa @repeats.fa --mask low-complexity --outfmt json --top 0",
    }
    if has_real_files:
        searches["real"] = "@real_queries @real_database --outfmt json"
    for (engine, where), (name, search) in itertools.product(ENGINES.items(), searches.items()):
        yield Case(f"{name}/{engine}", f"compare {search} {where}")
    yield Case("dna/opengl-3.3", f"compare {searches['dna']} --device gl", variables=OPENGL_3_3)
    # Scores on both sides of 2,048, where 16-bit floats stop counting exactly.
    yield Case("half-overflow/wavefront", "compare @titan.fa @titans.fa --kernel wavefront")
    # And past 2 ** 24, where 32-bit floats do.
    huge = "compare @huge.fa @huge.fa --match 9999 --mismatch -9999 --strand plus --outfmt 6"
    for kernel in ("diagonal", "tiled", "wavefront"):
        yield Case(f"float-overflow/{kernel}", f"{huge} --kernel {kernel}")


def option_cases() -> Iterator[Case]:
    protein, dna = "compare @query.fa @db.fa", "compare @dna_queries.fa @dna.fa"
    repeats = "compare @repeat_queries.fa @repeats.fa"
    commands = {
        "format/table": f"{protein}; {dna}",
        "format/pairwise": f"{protein} --outfmt pairwise; {dna} --outfmt pairwise",
        "format/6": f"{protein} --outfmt '6 {COLUMNS}' -o hits.tsv; {dna} --outfmt 6",
        "format/7": f"{dna} --outfmt '7 {COLUMNS}'",
        "format/sam": f"{dna} --outfmt sam",
        "format/scores": f"{dna} --outfmt '6 qseqid sseqid score sstrand' --top 0 --evalue inf",
        "limits/top": f"{dna} --top 1",
        "limits/evalue": f"{protein} --top 0 --evalue 1e-5",
        "limits/min-score": f"{protein} --min-score 40 --evalue inf",
        "limits/no-hits": f"{protein} --min-score 100000 --outfmt 7",
        "strand/plus": f"{dna} --strand plus",
        "strand/minus": f"{dna} --strand minus",
        "mask/none": f"{repeats} --outfmt pairwise",
        "mask/lowercase": f"{repeats} --mask lowercase --outfmt pairwise",
        "mask/dna": f"{dna} --mask low-complexity --outfmt json",
        "scoring/matrix": f"{protein} --matrix PAM30 --outfmt json",
        "scoring/fitted-protein": f"{protein} --gap-open 14 --gap-extend 3 --outfmt json",
        "scoring/fitted-dna": f"{dna} --match 3 --mismatch -5 --gap-open 9 --outfmt json",
        "scoring/no-statistics": f"{dna} --match 1 --mismatch 0 --top 2 --outfmt 6",
        "device/batches": f"{dna} --kernel tiled --batch-size 7 --gpu-memory 8M",
        "thesis/nortt": "-c f1=@dna_queries.fa f2=@dna.fa nortt",
        "makedb": "makedb @db.fa db.glsw; compare @query.fa db.glsw --outfmt 7",
    }
    yield from itertools.starmap(Case, commands.items())
    yield Case("error/input", "compare @query.fa missing.fa -o hits.tsv", exit_code=1)
    yield Case("error/option", f"{protein} --outfmt sam", exit_code=2)


def other_cases() -> Iterator[Case]:
    for device in ("cpu", "gl"):
        reads = f"map @long.fa @reads.fq --device {device}"
        yield Case(f"map/{device}", f"{reads}; {reads} --all --mismatches 3 -o all.bed")
    reads = "map @long.fa @reads.fq --device gl --all --max-hits 2"
    yield Case("map/opengl-3.3", reads, variables=OPENGL_3_3)
    sample = "phylo @alignment.nex --seed 7 --chains 2 --sample-every 10 --prefix run"
    resumed = f"{sample} --device cpu --model GTR+I+G4 --generations"
    yield Case("phylo/cpu", f"{resumed} 100; {resumed} 200")
    for kernel in ("compute", "fragment"):
        yield Case(f"phylo/{kernel}", f"{sample} --kernel {kernel} --generations 100")
    yield Case("phylo/score", "phylo @alignment.nex --score --tree @tree.nwk --model K80{4}")


def write_inputs(folder: Path) -> None:
    rng = random.Random(1)

    def drawn(letters: str, length: int) -> str:
        return "".join(rng.choices(letters, k=length))

    def mutated(text: str, letters: str, share: float, lengths: str = "0111111123") -> str:
        """Each changed letter gives way to as many as one of the digits of `lengths` says."""
        return "".join(
            drawn(letters, int(rng.choice(lengths))) if rng.random() < share else letter
            for letter in text
        )

    def opposite(text: str) -> str:
        return text[::-1].translate(str.maketrans("ACGT", "TGCA"))

    def write(name: str, sequences: Iterable[str]) -> None:
        stem = name.removesuffix(".fa")
        records = (Record(f"{stem}{n} number {n}", text) for n, text in enumerate(sequences))
        harness.write_fasta(folder / name, records)

    folder.mkdir()
    for name in ("query.fa", "db.fa", "alignment.nex"):
        shutil.copy(ROOT / "examples" / name, folder)
    (folder / "tree.nwk").write_text(
        "(Alder:.1,Birch:.08,((Cedar:.06,Dogwood:.09):.07,"
        "((Elm:.05,Fir:.04):.08,(Ginkgo:.12,Hazel:.1):.01):.05):.06);\n"
    )

    genes = [drawn(DNA, rng.randint(100, 300)) for _ in range(6)]
    half = drawn(DNA, 30)
    genes += [half + opposite(half), drawn(DNA, 50) + "CA" * 30 + drawn(DNA, 50)]
    kin = [mutated(gene, DNA + "N", share) for gene in genes for share in (0.05, 0.1, 0.25)]
    kin = [opposite(text) if n % 2 else text for n, text in enumerate(kin)]
    write("dna.fa", [*kin, genes[6], "A", *kin])  # twice, so that scores tie
    write("dna_queries.fa", [*genes, genes[0].lower().replace("t", "u"), "NNNN", "G"])

    repeat = drawn(DNA, 200)
    contigs = [drawn(DNA, 45_000) + repeat, repeat + drawn(DNA, 90_000) + repeat, drawn(DNA, 500)]
    write("long.fa", contigs)
    pieces = contigs[1][39_950:40_070], opposite(contigs[1][70_000:70_090]), repeat[-70:]
    write("long_queries.fa", [mutated(piece, DNA, 0.08) for piece in pieces])
    with (folder / "reads.fq").open("w") as file:
        for number in range(2000):
            source, length = rng.choice([*contigs, repeat]), rng.randint(20, 120)
            start = rng.randrange(len(source) - length)
            read = mutated(source[start : start + length], DNA + "N", 0.03, lengths="1")
            read = opposite(read) if number % 2 else read
            file.write(f"@read{number}\n{read}\n+\n{drawn('5?FI', length)}\n")

    big = drawn(DNA, 900)
    write("big_queries.fa", [big, big[:40]])
    write("big.fa", [big, opposite(mutated(big, DNA, 0.05)), big[:330], drawn(DNA, 300)])
    titan = drawn(PROTEIN, 2500)
    write("titan.fa", [titan])
    write("titans.fa", [mutated(titan, PROTEIN, 0.1), *(titan[:n] for n in range(340, 380, 5))])
    write("huge.fa", [drawn(DNA, 1701)])

    flanks = [(drawn(PROTEIN, 60), drawn(PROTEIN, 60)) for _ in range(3)]
    middles = "Q" * 30, "PGS" * 12, drawn(PROTEIN, 30).lower() + "BZXUO*"
    proteins = [middle.join(pair) for middle, pair in zip(middles, flanks, strict=True)]
    write("repeat_queries.fa", proteins)
    write("repeats.fa", [mutated(text, PROTEIN, 0.2) for text in proteins * 4] + ["Q" * 80])


class Checkout:
    """Runs cases in `folder`, so that the paths in their output are alike for every checkout."""

    def __init__(self, root: Path, python: str, folder: Path, stack: ExitStack) -> None:
        self.root, self._python, self._folder, self._stack = root, python, folder, stack
        self._environment = os.environ | {
            "PYTHONPATH": str(root),
            "GLSW_CACHE": str(folder / "cache"),
        }
        self._pool_logs: dict[str, BinaryIO] = {}

    def check_import(self) -> None:
        """An installed glsw in its place would be compared with itself."""
        found = self._run(["-c", "import glsw; print(glsw.__file__)"], self._folder)
        if not Path(found.stdout.decode().strip()).is_relative_to(self.root):
            raise ToolError(f"{self._python} does not import glsw from {self.root}.")

    def outcome(self, case: Case) -> Outcome:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        outcome: Outcome = {}
        for number, command in enumerate(case.commands.split("; "), 1):
            words = shlex.split(command.replace("@", "../inputs/"))
            pool = Path(words[words.index("--pool") + 1]).name if "--pool" in words else None
            if pool and pool not in self._pool_logs:
                self._pool_logs[pool] = self._start_pool(pool)
            done = self._run(["-m", "glsw", *words], folder, dict(case.variables))
            said = done.stderr + (self._pool_logs[pool].read() if pool else b"")
            outcome[f"stdout {number}"] = done.stdout
            outcome[f"warnings {number}"] = b"%d" % said.count(b"glsw: warning:")
            outcome["stderr"], outcome["exit code"] = said, b"%d" % done.returncode
            if done.returncode:
                break
        return outcome | {f"file {path.name}": path.read_bytes() for path in folder.iterdir()}

    def _run(
        self, words: list[str], folder: Path, variables: dict[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        environment = self._environment | (variables or {})
        command = [self._python, *words]
        return subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, check=False
        )

    def _start_pool(self, name: str) -> BinaryIO:
        """Gives its log. It has one worker, whose short tasks cut a search into many blocks."""
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        pool, log = ["-m", "glsw", "pool"], self._folder / f"{name}.log"
        self._run([*pool, "init", name, "--port", str(port)], self._folder)
        work = ["--always", "--device", name.removeprefix("pool-"), "--task-seconds", "0.002"]
        deadline = time.monotonic() + POOL_START_SECONDS
        # A client that came before the worker is ready would warn.
        for words, ready in ((["serve", name], b"Pool at"), (["work", name, *work], b" lent")):
            with log.open("ab") as file:
                command = [self._python, *pool, *words]
                process = subprocess.Popen(
                    command, cwd=self._folder, env=self._environment, stderr=file
                )
            self._stack.callback(process.wait)
            self._stack.callback(process.kill)
            while ready not in self._run([*pool, "status", name], self._folder).stdout:
                if time.monotonic() > deadline or process.poll() is not None:
                    raise ToolError(f"the pool of {self.root} did not start:\n{log.read_text()}")
        return self._stack.enter_context(log.open("rb"))


class Cache:
    """A checkout's outcomes, named by its code, the case and the case's inputs."""

    def __init__(self, checkout: Checkout, folder: Path, inputs: Path) -> None:
        self._checkout, self._folder, self._inputs = checkout, folder, inputs
        folder.mkdir(parents=True, exist_ok=True)
        files = (p for top in ("glsw", "assets") for p in (checkout.root / top).rglob("*"))
        self._code = digest(sorted(p for p in files if p.is_file() and p.suffix != ".pyc"))

    def outcome(self, case: Case) -> Outcome:
        key = f"{self._code} {case} {digest(self._inputs / name for name in case.inputs)}"
        path = self._folder / f"{hashlib.sha256(key.encode()).hexdigest()}.pickle"
        if path.exists():
            return dict(pickle.loads(path.read_bytes()))
        outcome = self._checkout.outcome(case)
        if int(outcome["exit code"]) == case.exit_code:
            partial = path.with_suffix(f".{os.getpid()}")
            partial.write_bytes(pickle.dumps(outcome))
            partial.replace(path)
        return outcome


def digest(paths: Iterable[Path]) -> str:
    whole = hashlib.sha256()
    for path in paths:
        whole.update(hashlib.sha256(path.read_bytes()).digest())
    return whole.hexdigest()


def differences(case: Case, ours: Outcome, theirs: Outcome) -> Iterator[str]:
    for side, outcome in (("this", ours), ("the other", theirs)):
        if int(outcome["exit code"]) != case.exit_code:
            yield f"{side} checkout ended with {int(outcome['exit code'])}, not {case.exit_code}"
    for name in sorted({*ours, *theirs} - {"stderr"}):
        if name not in ours or name not in theirs:
            yield f"{name}: only from {'this' if name in ours else 'the other'} checkout"
        elif ours[name] != theirs[name]:
            same = len(os.path.commonprefix([ours[name], theirs[name]]))  # noqa: RUF071 - no paths
            line, near = ours[name].count(b"\n", 0, same) + 1, slice(max(0, same - 50), same + 50)
            yield f"{name}, line {line}:"
            yield f"  this:  {ours[name][near]!r}"
            yield f"  other: {theirs[name][near]!r}"


def find_checkout(other: str, folder: Path) -> Path:
    """`other` if it is a checkout. A revision is exported to `folder`."""
    if Path(other, "glsw").is_dir():
        return Path(other).resolve()
    command = ["git", "-C", str(ROOT), "archive", "--format=zip", other, "glsw", "assets"]
    exported = subprocess.run(command, capture_output=True, check=False)
    if exported.returncode:
        raise ToolError(f"{other} is neither a checkout of glsw nor a revision of this one.")
    with zipfile.ZipFile(io.BytesIO(exported.stdout)) as archive:
        archive.extractall(folder)
    return folder


def count_differing(options: argparse.Namespace, chosen: list[Case], stack: ExitStack) -> int:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
    other_root = find_checkout(options.other, folder / "exported")
    checkouts = []
    for name, root, python in (("a", ROOT, sys.executable), ("b", other_root, options.python)):
        inputs = folder / name / "inputs"
        inputs.parent.mkdir()
        write_inputs(inputs)
        for source, copy in zip(
            options.real or (), ("real_queries", "real_database"), strict=False
        ):
            shutil.copy(source, inputs / copy)
        checkouts.append(Checkout(root, python, folder / name, stack))
        checkouts[-1].check_import()
    this, other = checkouts
    cached = Cache(other, options.cache or folder / "outcomes", inputs)
    thread = stack.enter_context(ThreadPoolExecutor(1))
    differing = 0
    for case in chosen:
        started, theirs = time.perf_counter(), thread.submit(cached.outcome, case)
        ours = this.outcome(case)
        lines = list(differences(case, ours, theirs.result()))
        verdict = "DIFFERS" if lines else "same"
        print(f"{verdict:<8}{case.name:<28}{time.perf_counter() - started:5.1f} s", flush=True)
        if lines:
            differing += 1
            said = ours["stderr"].decode(errors="replace").splitlines()[-10:]
            print("", f"glsw {case.commands}", *lines, *said, sep="\n    ", end="\n\n", flush=True)
    return differing


def main() -> int:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    add("other", help="the folder of another checkout, or a git revision")
    add("--python", default=sys.executable, help="the other checkout's interpreter (this one)")
    add("--cache", type=Path, metavar="DIR", help="keeps the other's output, for this machine")
    add("--only", nargs="+", default=[""], metavar="TEXT", help="cases with any in their names")
    add("--skip", nargs="+", default=[], metavar="TEXT", help="cases to leave out, likewise")
    add("--real", nargs=2, type=harness.existing, metavar=("QUERY", "DB"),
        help="also search these on every engine, as the cases real/...")  # fmt: skip
    add("--list", action="store_true", help="print the cases, and run nothing")
    options = parser.parse_args()
    if not (python := shutil.which(options.python)):
        parser.error(f"{options.python} is missing, or is not executable.")
    options.python = os.path.abspath(
        python
    )  # resolving its links would leave a virtual environment
    chosen = [
        case
        for case in cases(bool(options.real))
        if any(text in case.name for text in options.only)
        and not any(text in case.name for text in options.skip)
    ]
    if not chosen:
        parser.error("no case is left. See --list.")
    if options.list:
        print(*(f"{case.name:<28}{case.commands}" for case in chosen), sep="\n")
        return 0
    try:
        with ExitStack() as stack:
            differing = count_differing(options, chosen, stack)
    except ToolError as error:
        sys.exit(str(error))
    print(f"{differing} of {len(chosen)} cases differ")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
