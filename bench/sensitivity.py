"""False hits among reversed proteins, and true ones in SCOP40, beside blastp with its defaults.

A SCOP40 pair is true if its labels name one superfamily. Sensitivity is the share of the true pairs
that rank before 0.1, or 1, false pairs a query. The exit code is 1 if the adjusted search has over
one more false hit than blastp in any sample, or is less sensitive.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import harness
import numpy as np
from harness import CORES, Record, run

TOOLS = "glsw", "glsw, adjusted", "blastp"
SAMPLES, QUERIES, DECOYS = 5, 100, 4000
ERRORS_A_QUERY = 0.1, 1


def best_evalues(
    tool: str, queries: Path, database: Path, evalue: float, given: argparse.Namespace
) -> dict[tuple[str, str], float]:
    columns = "6 qseqid sseqid evalue"
    if tool == "blastp":
        run(given.blast / "makeblastdb", "-in", database, "-dbtype", "prot")
        limits = "-evalue", evalue, "-max_target_seqs", 100_000, "-num_threads", CORES
        files = "-query", queries, "-db", database, "-outfmt", columns
        done = run(given.blast / "blastp", *files, *limits)
    else:
        adjusting = "--composition", "adjust" if "adjusted" in tool else "none"
        options = "--evalue", evalue, "--top", 0, "--outfmt", columns, "--device", given.device
        done = harness.run_glsw("compare", queries, database, *options, *adjusting, "--quiet")
    harness.progress(f"{tool}: {done.seconds:.1f} s")
    rows = map(str.split, reversed(done.output.splitlines()))
    return {(query, subject): float(value) for query, subject, value in rows}


def false_hits(given: argparse.Namespace, folder: Path) -> dict[str, list[int]]:
    queries, subjects = harness.read_fasta(given.queries), harness.read_fasta(given.database)
    counts: dict[str, list[int]] = {tool: [] for tool in TOOLS}
    for sample in range(SAMPLES):
        some = subjects[sample::SAMPLES][:DECOYS]
        decoys = [Record(f"decoy{n}", each.residues[::-1]) for n, each in enumerate(some)]
        files = (
            harness.write_fasta(folder / "queries.fa", queries[sample::SAMPLES][:QUERIES]),
            harness.write_fasta(folder / "decoys.fa", decoys),
        )
        for tool in TOOLS:
            counts[tool].append(len(best_evalues(tool, *files, 1e-3, given)))
    return counts


def sensitivities(given: argparse.Namespace, folder: Path) -> dict[str, list[float]]:
    domains = harness.read_fasta(given.scop40)
    families = [domain.header.split("/")[-1].rsplit(".", 1)[0] for domain in domains]
    numbered = [Record(f"d{n}", domain.residues) for n, domain in enumerate(domains)]
    queries = harness.write_fasta(folder / "queries.fa", numbered[:: given.every])
    database = harness.write_fasta(folder / "domains.fa", numbered)
    sizes, asked = Counter(families), families[:: given.every]
    true_pairs, results = sum(sizes[family] - 1 for family in asked), {}
    for tool in TOOLS:
        found = best_evalues(tool, queries, database, 10, given)
        pairs = sorted((pair for pair in found if pair[0] != pair[1]), key=lambda p: (found[p], p))
        is_true = np.array([families[int(a[1:])] == families[int(b[1:])] for a, b in pairs])
        errors = np.cumsum(~is_true) / len(asked)
        results[tool] = [
            float(is_true[errors < most].sum() / true_pairs) for most in ERRORS_A_QUERY
        ]
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add, existing = parser.add_argument, harness.existing
    add("--blast", type=existing, required=True, metavar="DIR", help="holds blastp and makeblastdb")
    add("--queries", type=existing, default=harness.DEBIAN_DATABASE.with_name("QUERY.fasta.gz"))
    add("--database", type=existing, default=harness.DEBIAN_DATABASE, help="to be reversed")
    add("--scop40", type=existing, help="as FASTA, with headers such as d1dlwa_/a.1.1.1")
    add("--every", type=harness.positive, default=1, metavar="N", help="Nth domain is a query (1)")
    add("--only", choices=("decoys", "scop40"))
    add("--device", default="auto", help="glsw's --device")
    given, is_good = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as folder:
        if given.only != "scop40":
            counts = false_hits(given, Path(folder))
            rows = ([tool, ", ".join(map(str, each))] for tool, each in counts.items())
            print(harness.table(["Tool", "Decoys with E <= 0.001, in each sample"], rows))
            is_good &= bool((np.subtract(counts[TOOLS[1]], counts["blastp"]) <= 1).all())
        if given.scop40 and given.only != "decoys":
            shares = sensitivities(given, Path(folder))
            header = ["Tool", *(f"Sensitivity at {errors:g}" for errors in ERRORS_A_QUERY)]
            print(harness.table(header, ([t, *map("{:.4f}".format, s)] for t, s in shares.items())))
            is_good &= bool(np.greater_equal(shares[TOOLS[1]], shares["blastp"]).all())
    return int(not is_good)


if __name__ == "__main__":
    sys.exit(main())
