"""Checks that pip can install glsw, with its extras plot and pool, and compile nothing.

pip takes a package's newest version even if that comes only as source. So the versions are chosen
twice, as pip would and from wheels alone, and must agree. The exit code is 1 if the table is
not as the guide says. It needs uv, and asks the package index:

    python bench/wheels.py
"""

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import harness
from harness import ToolError

PYTHONS = "3.10", "3.11", "3.12", "3.13", "3.14"
SYSTEMS = {
    "Windows, x86-64": "x86_64-pc-windows-msvc",
    "macOS, Intel": "x86_64-apple-darwin",
    "macOS, Apple": "aarch64-apple-darwin",
    "Linux, x86-64": "x86_64-manylinux_2_28",
    "Linux, Arm": "aarch64-manylinux_2_28",
}
# The guide's Install section says what to do about these. Every other cell must be "yes".
KNOWN = {("macOS, Intel", "3.14"): "no"} | {("Linux, Arm", each): "CPU only" for each in PYTHONS}


def chosen(system: str, python: str, *options: str) -> set[str]:
    """Each as name==version. pip itself would apply this machine's markers, and not the other's."""
    command = [
        "uv", "pip", "compile", "pyproject.toml", "--extra=plot", "--extra=pool", "--quiet",
        "--no-header", "--no-annotate", f"--python-platform={SYSTEMS[system]}",
        f"--python-version={python}", *options,
    ]  # fmt: skip
    root, environment = harness.BENCH.parent, os.environ | {"MACOSX_DEPLOYMENT_TARGET": "13.0"}
    done = subprocess.run(
        command, cwd=root, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise ToolError(done.stderr)
    return set(done.stdout.split())


def verdict(system: str, python: str) -> str:
    try:
        wheels = chosen(system, python, "--only-binary=:all:")
        sources = chosen(system, python) - wheels
    except ToolError as error:
        harness.progress(f"{system}, Python {python}: {error}")
        return "no"
    if sources:
        return f"compiles {' '.join(sorted(sources))}"
    return "yes" if any(each.startswith("moderngl==") for each in wheels) else "CPU only"


def main() -> int:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.parse_args()
    if not shutil.which("uv"):
        parser.error("install uv first.")
    with ThreadPoolExecutor(len(SYSTEMS)) as threads:
        rows = list(threads.map(lambda name: [verdict(name, each) for each in PYTHONS], SYSTEMS))
    named = ([name, *row] for name, row in zip(SYSTEMS, rows, strict=True))
    print(harness.table(["Python", *PYTHONS], named))
    return int(rows != [[KNOWN.get((name, each), "yes") for each in PYTHONS] for name in SYSTEMS])


if __name__ == "__main__":
    sys.exit(main())
