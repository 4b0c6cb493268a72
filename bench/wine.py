"""Runs glsw's wheel on Windows' Python under Wine: its commands, and then a part of the tests.

Each command's output must equal Linux's: byte for byte ("same"), or once long decimals are
"rounded". The exit code is 1 if any differs or a test fails. It needs wine, micromamba and uv, and
a display on which Wine can reach Mesa:

    xvfb-run -a python bench/wine.py
"""

import argparse
import gzip
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import same_output
from harness import ToolError
from same_output import ROOT, Case, Checkout, Outcome

# Before 3.13, Dask waits for Windows' clock to stand still between ticks, and Wine's never does.
PYTHON = "3.13"
# Wine 8 lacks a function that later builds of cryptography call.
PACKAGES = "pytest", "pyopal", "cryptography==42.0.5"
SHARED_CASES = (
    "protein/cpu dna/cpu long/cpu overflow/cpu protein/wavefront dna/tiled dna/diagonal "
    "format/table format/6 format/sam makedb error/input "
    "map/cpu map/gl phylo/cpu phylo/compute phylo/score"
)
TESTS = "tests/host tests/kernels/test_cpu.py tests/pool/test_pool_storage.py"
# NumPy needs Microsoft's C library, which conda-forge's Python brings. Wine's WMI crashes Python's
# `platform`, and the other three would open a window and wait.
LIBRARIES = "ucrtbase=n,b;wbemprox,mscoree,mshtml,winedbg.exe="
# Python does not start under Wine unless its three streams are pipes.
LAUNCHER = """#!/bin/bash
unset PYTHONPATH GLSW_CACHE GLSW_CONTEXT
exec wine {python} "$@" < <(:) > >(cat) 2> >(cat >&2)
"""


def cases() -> Iterator[Case]:
    shared = {case.name: case for case in same_output.cases(has_real_files=False)}
    yield from (shared[name] for name in SHARED_CASES.split())
    protein = "compare @query.fa @db.fa --device cpu --outfmt 6"
    yield Case("further", f"{protein} --max-hsps 0")
    yield Case("composition", f"{protein} --composition adjust")
    yield Case("translated", "blastx -query @dna_queries.fa -subject @db.fa -outfmt 6")
    yield Case("test", "test ref=63 comp=63 s=32 n=32 constN fp=all csv=a.csv plot=a.png")
    # Last, as a pool runs to the end, and is busy under Wine even when idle.
    yield from (shared["protein/pool-cpu"], shared["dna/pool-gl"])


def comparable(case: Case, outcome: Outcome) -> Outcome:
    """`glsw test` writes timings, so only the names of its outputs can be compared."""
    if case.name != "test":
        return outcome
    return {name: b"" if name.startswith(("file", "stdout")) else outcome[name] for name in outcome}


def rounded(case: Case, outcome: Outcome) -> Outcome:
    """To ten digits, as two C libraries' exp and log differ in the last ones."""
    form = b"%.5g" if case.name == "phylo/compute" else b"%.10g"  # it computes in 32 bits

    def cut(name: str, data: bytes) -> bytes:
        data = gzip.decompress(data) if name.endswith(".checkpoint") else data
        data = re.sub(rb"\[ID: \d+\]", b"", data)  # phylo's checksum of unrounded numbers
        data = data.replace(b"\r\n", b"\n") if case.name == "phylo/score" else data  # a `print`
        return re.sub(rb"\d+\.\d{9,}(e[-+]\d+)?", lambda long: form % float(long[0]), data)

    return {name: cut(name, data) for name, data in outcome.items()}


def install(folder: Path, stack: ExitStack) -> Path:
    """Gives a program that stands for Windows' Python, with this checkout's wheel installed."""

    def run(*command: object) -> None:
        subprocess.run([str(word) for word in command], cwd=ROOT, check=True)

    python, launcher = folder / "python", folder / "python.sh"
    if not python.exists():
        conda = "--platform", "win-64", "--override-channels", "-c", "conda-forge"
        run("micromamba", "create", "-qy", "-p", python, *conda, f"python={PYTHON}")
    built = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", built)
    (wheel,) = built.glob("*.whl")
    run("uv", "pip", "install", "-q", "--python-platform=windows", f"--python-version={PYTHON}",
        "--only-binary=:all:", "--reinstall-package=glsw", f"--target={python}/Lib/site-packages",
        f"{wheel}[plot,pool]", *PACKAGES)  # fmt: skip
    # Wine 8 lacks this function too, and shutil does without it.
    (python / "Lib/site-packages/wine.pth").write_text("import _winapi; del _winapi.CopyFile2\n")
    launcher.write_text(LAUNCHER.format(python=shlex.quote(str(python / "python.exe"))))
    launcher.chmod(0o755)

    (folder / "wine").mkdir(exist_ok=True)
    os.environ.update(WINEPREFIX=str(folder / "wine"), WINEDEBUG="-all", WINEDLLOVERRIDES=LIBRARIES)
    # Otherwise the first command would start Wine's services, and they would hold its pipes.
    run("wineserver", "--persistent")
    stack.callback(subprocess.call, ["wineserver", "--kill"])  # of this WINEPREFIX alone
    run("wine", "wineboot")
    return launcher


def count_differing(chosen: list[Case], windows_python: Path, stack: ExitStack) -> int:
    sides = []
    for python in (str(windows_python), sys.executable):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        same_output.write_inputs(folder / "inputs")
        sides.append(Checkout(ROOT, python, folder, stack))
    differing = 0
    for case in chosen:
        started = time.perf_counter()
        windows, linux = (comparable(case, side.outcome(case)) for side in sides)
        lines = list(same_output.differences(case, rounded(case, windows), rounded(case, linux)))
        is_exact = not any(same_output.differences(case, windows, linux))
        verdict = "same" if is_exact else "DIFFERS" if lines else "rounded"
        print(f"{verdict:<8}{case.name:<28}{time.perf_counter() - started:5.1f} s", flush=True)
        if lines:
            differing += 1
            said = windows["stderr"].decode(errors="replace").splitlines()[-10:]
            print("    'this' is Windows", *lines, *said, sep="\n    ", flush=True)
    print(f"{differing} of {len(chosen)} cases differ", flush=True)
    return differing


def main() -> int:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    add("--folder", type=Path, default=ROOT / "build" / "wine", help="keeps Python and Wine's disk")
    add("--only", nargs="*", default=[""], metavar="TEXT", help="cases with any in their names")
    add("--tests", nargs="*", default=TESTS.split(), metavar="PATH", help="tests to run instead")
    options = parser.parse_args()
    if missing := [tool for tool in ("wine", "micromamba", "uv") if not shutil.which(tool)]:
        parser.error(f"install {' and '.join(missing)} first.")
    chosen = [case for case in cases() if any(text in case.name for text in options.only)]
    if not chosen and (options.only or not options.tests):
        parser.error("no case is left.")
    try:
        with ExitStack() as stack:
            python = install(options.folder.resolve(), stack)
            with ExitStack() as pools:
                failures = count_differing(chosen, python, pools) if chosen else 0
            if options.tests:
                # -P keeps the checkout off the path, so that the tests import the wheel.
                pytest = [str(python), "-P", "-m", "pytest", "-q", "--tb=short", *options.tests]
                failures += subprocess.call(pytest, cwd=ROOT) != 0
    except (ToolError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
