"""False hits among reversed proteins, and true ones in SCOP40 and in families, beside BLAST+.

A SCOP40 pair is true if its labels name one superfamily. Sensitivity is the share of the true pairs
that rank before 0.1, or 1, false pairs a query. The exit code is 1 if glsw falls short of its peer.
"""

import argparse
import gzip
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import harness
import numpy as np
from Bio import AlignIO
from harness import CORES, Record, run

PARTS = "decoys", "scop40", "iterations", "families"
TOOLS = "glsw", "glsw, adjusted", "blastp"
ITERATED = "glsw, 3 iterations", "psiblast, 3 iterations"
SAMPLES, QUERIES, DECOYS = 5, 100, 4000
ERRORS_A_QUERY = 0.1, 1


def best_evalues(
    tool: str, queries: Path, database: Path, evalue: float, given: argparse.Namespace
) -> dict[tuple[str, str], float]:
    columns = "6 qseqid sseqid evalue"
    program, _, how = tool.partition(", ")
    if program != "glsw":
        run(given.blast / "makeblastdb", "-in", database, "-dbtype", "prot")
        limits = "-evalue", evalue, "-max_target_seqs", 100_000, "-num_threads", CORES
        files = "-query", queries, "-db", database, "-outfmt", columns
        more = {"": (), "profile": (), "3 iterations": ("-num_iterations", 3)}[how]
        files = ("-in_msa" if how == "profile" else "-query", *files[1:])
        done = run(given.blast / program, *files, *limits, *more)
    else:
        adjusting = {
            "": (),
            "adjusted": ("--composition", "adjust"),
            "profile": ("--profile",),
            "3 iterations": ("--iterations", 3),
        }[how]
        options = "--evalue", evalue, "--top", 0, "--outfmt", columns, "--device", given.device
        done = harness.run_glsw("compare", queries, database, *options, *adjusting, "--quiet")
    harness.progress(f"{tool}: {done.seconds:.1f} s")
    found: dict[str, dict[str, float]] = defaultdict(dict)
    latest = "", ""
    for query, subject, value in (
        line.split("\t") for line in done.output.splitlines() if "\t" in line
    ):
        # psiblast lists every round. A subject that comes again, but not at once, starts the next.
        if subject in found[query] and (query, subject) != latest:
            found[query] = {}
        found[query].setdefault(subject, float(value))
        latest = query, subject
    return {(q, s): value for q, subjects in found.items() for s, value in subjects.items()}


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


def family_hits(path: Path, given: argparse.Namespace, folder: Path) -> list[int]:
    """Subjects with E <= 0.001: glsw's, psiblast's and hmmsearch's; and glsw's among decoys."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as stream:
        rows = [Record(row.id, str(row.seq).upper()) for row in AlignIO.read(stream, "stockholm")]
    aligned = harness.write_fasta(folder / "family.fa", rows)
    subjects = harness.read_fasta(given.database)
    database = harness.write_fasta(folder / "subjects.fa", subjects)
    tools = "glsw, profile", "psiblast, profile"
    counts = [len(best_evalues(tool, aligned, database, 1e-3, given)) for tool in tools]
    run("hmmbuild", "--amino", folder / "hmm", path)
    run("hmmsearch", "-E", 1e-3, "--tblout", folder / "table", folder / "hmm", database)
    counts.append(sum(line[0] != "#" for line in (folder / "table").read_text().splitlines()))
    harness.write_fasta(database, (Record(name, letters[::-1]) for name, letters in subjects))
    return [*counts, len(best_evalues(tools[0], aligned, database, 1e-3, given))]


def sensitivities(
    tools: Sequence[str], given: argparse.Namespace, folder: Path
) -> dict[str, list[float]]:
    domains = harness.read_fasta(given.scop40)
    families = [domain.header.split("/")[-1].rsplit(".", 1)[0] for domain in domains]
    numbered = [Record(f"d{n}", domain.residues) for n, domain in enumerate(domains)]
    queries = harness.write_fasta(folder / "queries.fa", numbered[:: given.every])
    database = harness.write_fasta(folder / "domains.fa", numbered)
    sizes, asked = Counter(families), families[:: given.every]
    true_pairs, results = sum(sizes[family] - 1 for family in asked), {}
    for tool in tools:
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
    add("--families", type=existing, nargs="+", default=[], help="in Stockholm; these need HMMER")
    add("--only", nargs="+", choices=PARTS, default=PARTS)
    add("--device", default="auto", help="glsw's --device")
    given, is_good = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as folder:
        if "decoys" in given.only:
            counts = false_hits(given, Path(folder))
            rows = ([tool, ", ".join(map(str, each))] for tool, each in counts.items())
            print(harness.table(["Tool", "Decoys with E <= 0.001, in each sample"], rows))
            is_good &= bool((np.subtract(counts[TOOLS[1]], counts["blastp"]) <= 1).all())
        for part, tools in ("scop40", TOOLS), ("iterations", ITERATED):
            if given.scop40 and part in given.only:
                shares = sensitivities(tools, given, Path(folder))
                header = ["Tool", *(f"Sensitivity at {errors:g}" for errors in ERRORS_A_QUERY)]
                print(harness.table(header, ([t, *map("{:.4f}".format, shares[t])] for t in tools)))
                is_good &= shares[tools[-2]][0] >= shares[tools[-1]][0]
        if given.families and "families" in given.only:
            hits = {path.name: family_hits(path, given, Path(folder)) for path in given.families}
            header = ["Family", "glsw", "psiblast", "hmmsearch", "glsw, on decoys"]
            print(harness.table(header, ([name, *each] for name, each in hits.items())))
            is_good &= all(each[0] >= 0.95 * each[1] and each[3] <= 1 for each in hits.values())
    return int(not is_good)


if __name__ == "__main__":
    sys.exit(main())
