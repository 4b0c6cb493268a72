"""Writes the large database: a real one, and mutated copies of it.

Identical copies would flatter any threshold, because a query's best hits would all tie. From
MMseqs2's example database, the defaults give 460,000 subjects.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import harness
import numpy as np
from harness import Record

COPIES = 23
REDRAWN = 0.4, 0.9  # the least and the greatest share of a subject's letters
MOST_CUT = 0.1  # of a subject, from its end


def write_large_database(
    path: Path, subjects: Sequence[Record], copies: int = COPIES, seed: int = 1
) -> Path:
    """The first copy is `subjects` itself. The ids in copy n start with `cn_`."""
    rng = np.random.default_rng(seed)
    letters = np.frombuffer("".join(s.residues for s in subjects).encode("latin-1"), np.uint8)
    lengths = np.array([len(subject.residues) for subject in subjects])
    starts = lengths.cumsum() - lengths
    headers = [subject.header.encode("latin-1") for subject in subjects]
    # Drawing from this follows the database's composition, and it fits the processor's cache.
    sample = np.sort(letters)[np.linspace(0, len(letters) - 1, 1 << 16, dtype=np.int64)]
    harness.write_fasta(path, subjects)
    with path.open("ab") as file:
        for copy in range(1, copies):
            shares = (rng.uniform(*REDRAWN, len(subjects)) * (1 << 16)).astype(np.uint16)
            chances, picks = rng.integers(1 << 16, size=(2, len(letters)), dtype=np.uint16)
            text = np.where(chances < shares.repeat(lengths), sample[picks], letters).tobytes()
            cuts = (rng.uniform(0, MOST_CUT, len(subjects)) * lengths).astype(np.int64)
            spans = zip(headers, starts.tolist(), (starts + lengths - cuts).tolist(), strict=True)
            file.writelines(b">c%d_%s\n%s\n" % (copy, name, text[a:b]) for name, a, b in spans)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("output", type=Path, help="the FASTA file to write")
    add("--database", type=harness.existing, default=str(harness.DEBIAN_DATABASE))
    add("--copies", type=harness.positive, default=COPIES, help=f"with the original ({COPIES})")
    add("--seed", type=int, default=1, help="(1)")
    options = parser.parse_args()
    if options.output.resolve() == options.database:
        parser.error(f"{options.output} is the database itself. Give another name.")
    subjects = harness.read_fasta(options.database)
    write_large_database(options.output, subjects, options.copies, options.seed)
    harness.progress(f"{options.output}: {len(subjects) * options.copies:,} subjects")


if __name__ == "__main__":
    main()
