"""`glsw align` on many pairs of proteins, with alignments, beside pyopal and parasail.

Each tool is a whole process that reads two FASTA files, and writes a score and an alignment for
each pair. The peers get a process for each core. The exit code is 1 if any score differs.
"""

import argparse
import importlib.util
import sys
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import harness
import numpy as np
from harness import CORES, Record

PEERS = "pyopal", "parasail"
USUAL = set("ARNDCQEGHILKMFPSTWYV")  # the tools score other letters differently


def peer_rows(peer: str, mode: str, pairs: list[tuple[str, str]]) -> str:
    tool = importlib.import_module(peer)
    if peer == "parasail":
        kind = {"local": "sw", "global": "nw", "semiglobal": "sg"}[mode]
        align = getattr(tool, f"{kind}_trace_{'striped' if mode == 'local' else 'scan'}_16")
        found = (align(a, b, 12, 1, tool.blosum62) for a, b in pairs)
        return "".join(f"{each.score}\t{each.cigar.decode.decode()}\n" for each in found)
    aligner, kind = tool.Aligner("BLOSUM62", 12, 1), {"local": "sw", "global": "nw"}.get(mode, "ov")
    found = (aligner.align(a, tool.Database([b]), mode="full", algorithm=kind)[0] for a, b in pairs)
    return "".join(f"{each.score}\t{each.cigar()}\n" for each in found)


def peer_process(peer: str, mode: str, *files: str) -> None:
    sides = ([record.residues for record in harness.read_fasta(Path(name))] for name in files)
    pairs = list(zip(*sides, strict=True))
    with ProcessPoolExecutor(CORES) as processes:
        shares = (pairs[start : start + 500] for start in range(0, len(pairs), 500))
        sys.stdout.writelines(processes.map(partial(peer_rows, peer, mode), shares))


def made_pairs(database: Path, count: int) -> tuple[list[Record], list[Record]]:
    """Each protein, and itself with 30% of its letters redrawn and 3% lost."""
    rng = np.random.default_rng(1)
    usable = [
        r
        for r in harness.read_fasta(database)
        if len(r.residues) <= 2000 and set(r.residues) <= USUAL
    ]
    firsts, seconds = [usable[n] for n in rng.integers(len(usable), size=count)], []
    for header, residues in firsts:
        letters, chances = np.frombuffer(residues.encode(), np.uint8), rng.random(len(residues))
        changed = np.where(
            chances < 0.3, letters[rng.integers(len(letters), size=len(letters))], letters
        )
        seconds.append(Record(header, changed[chances < 0.97].tobytes().decode()))
    return firsts, seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--database", type=harness.existing, default=harness.DEBIAN_DATABASE)
    add("--count", type=harness.positive, default=100_000, help="of pairs (100,000)")
    add("--mode", choices=("local", "global", "semiglobal"), default="local")
    add("--peers", nargs="*", choices=PEERS, default=list(filter(importlib.util.find_spec, PEERS)))
    add("--device", default="auto", help="glsw's --device")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sides = made_pairs(given.database, given.count)
        files = [harness.write_fasta(Path(folder, f"{n}.fa"), side) for n, side in enumerate(sides)]
        options = "--mode", given.mode, "--outfmt", "6 score cigar", "--device", given.device, "-q"
        runs = {"glsw": harness.run_glsw("align", *files, *options)}
        for peer in given.peers:
            runs[peer] = harness.run(sys.executable, __file__, "peer", peer, given.mode, *files)
    scores = {
        tool: [row.split("\t")[0] for row in run.output.splitlines()] for tool, run in runs.items()
    }
    wrong = {tool: int(np.not_equal(each, scores["glsw"]).sum()) for tool, each in scores.items()}
    rows = ([t, f"{r.seconds:.1f}", f"{r.cpu_seconds:.1f}", wrong[t]] for t, r in runs.items())
    print(
        harness.table(
            [f"{given.count:,} pairs, {CORES} cores", "s", "CPU s", "Scores that differ"], rows
        )
    )

    import glsw

    one = partial(
        glsw.align, sides[0][0].residues[:100], sides[1][0].residues[:100], None, given.mode
    )
    milliseconds = np.median(timeit.repeat(one, number=1, repeat=200)) * 1e3
    print(f"One short pair from Python: {milliseconds:.2f} ms")
    return int(any(wrong.values()))


if __name__ == "__main__":
    if sys.argv[1:2] == ["peer"]:
        peer_process(*sys.argv[2:])
    else:
        sys.exit(main())
