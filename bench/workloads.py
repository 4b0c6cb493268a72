"""Sequences made from seeds. As a program, it writes the large database.

That is a real database, and mutated copies of it. Identical copies would flatter any threshold,
because a query's best hits would all tie. MMseqs2's example database gives 460,000 subjects.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import harness
import numpy as np
from harness import Record

DEBIAN_GENOME = Path("/usr/share/doc/bowtie/examples/genomes/NC_008253.fna.gz")
RIBOSOMAL_GENE = slice(227_936, 229_440)  # the first 16S gene of that genome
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


def pieces(sources: Sequence[Record], count: int, length: int, seed: int = 1) -> list[Record]:
    """Each is named by its number, its source's id and its start there, from 1."""
    rng = np.random.default_rng(seed)
    long = [source for source in sources if len(source.residues) >= length]
    made = []
    for number, (header, residues) in enumerate(
        long[n] for n in rng.integers(len(long), size=count)
    ):
        start = int(rng.integers(len(residues) - length + 1))
        name = f"{number}:{header.split()[0]}:{start + 1}"
        made.append(Record(name, residues[start : start + length]))
    return made


def mutated(records: Sequence[Record], share: float, seed: int = 1) -> list[Record]:
    """DNA with that share of its bases changed: eight in ten replaced, one lost, one doubled."""
    rng, made = np.random.default_rng(seed), []
    swaps = np.frombuffer(bytes.maketrans(b"ACGT", b"CGTA"), np.uint8)
    for header, residues in records:
        letters = np.frombuffer(residues.encode(), np.uint8)
        chances = rng.random(len(letters)) / share
        copies = 1 - (chances < 0.1) + ((chances >= 0.9) & (chances < 1))
        letters = np.where(chances < 0.9, swaps[letters], letters).repeat(copies)
        made.append(Record(header, letters.tobytes().decode()))
    return made


def other_strands(records: Sequence[Record]) -> list[Record]:
    """Every second record becomes its reverse complement."""
    table = str.maketrans("ACGT", "TGCA")
    return [
        Record(header, residues[::-1].translate(table) if number % 2 else residues)
        for number, (header, residues) in enumerate(records)
    ]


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
