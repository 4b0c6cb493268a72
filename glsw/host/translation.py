"""DNA as protein, in its reading frames, by one of NCBI's genetic codes."""

from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

from glsw.host.alphabets import DNA, complement
from glsw.host.io.spool import concatenate
from glsw.host.scheduling.batches import groups_within
from glsw.host.sequences import Bytes, Indices, SequenceSet, Views, gathered, offsets_of, translated

CODON = 3
_LOWER_CASE = 0x20
_BASES_AT_ONCE = 1 << 22


def frames(letters: Bytes, offsets: Indices, strands: str, code: int) -> tuple[Bytes, Views]:
    """Frames 1, 2 and 3 of each strand of each sequence, end to end. Some may be empty.

    A stop is "*". A codon with a lower-case base gives a lower-case letter, to keep the mask.
    """
    views = frame_views(np.diff(offsets), strands)
    counts = frame_lengths(views, np.diff(offsets))
    # Every frame is a run of one of these six.
    sides = _every_codon(letters, code), _every_codon(complement(letters)[::-1], code)
    phases = [side[phase::CODON] for side in sides for phase in range(CODON)]
    firsts = offsets[views.records] + views.origins
    firsts = np.where(views.is_minus, len(letters) - 1 - firsts, firsts)
    starts = offsets_of(map(len, phases))[views.is_minus * CODON + firsts % CODON] + firsts // CODON
    return gathered(np.concatenate(phases), starts, counts), views


def frame_views(lengths: Indices, strands: str) -> Views:
    records = np.repeat(np.arange(len(lengths)), CODON * len(strands))
    skipped = np.tile(np.arange(CODON), len(strands) * len(lengths))
    is_minus = np.tile(np.repeat([strand == "-" for strand in strands], CODON), len(lengths))
    origins = np.where(is_minus, lengths[records] - 1 - skipped, skipped)
    return Views(records, origins, np.where(is_minus, -CODON, CODON))


def frame_lengths(views: Views, lengths: Indices) -> Indices:
    bases = np.where(views.is_minus, views.origins + 1, lengths[views.records] - views.origins)
    return np.asarray(np.maximum(bases, 0) // CODON)


def translated_set(sequences: SequenceSet, strands: str, code: int) -> tuple[SequenceSet, Views]:
    """The frames that hold a codon. There must be one."""

    def chunks() -> Iterator[SequenceSet]:
        for some in groups_within(sequences.lengths(), _BASES_AT_ONCE):
            bases, offsets = sequences.part(some.start, some.stop)
            letters, views = frames(bases, offsets, strands, code)
            counts = frame_lengths(views, np.diff(offsets))
            yield SequenceSet.unnamed(letters, offsets_of(counts[counts > 0]), sequences.source)

    every = frame_views(sequences.lengths(), strands)
    kept = np.flatnonzero(frame_lengths(every, sequences.lengths()))
    return concatenate(chunks()), every.take(kept)


def _every_codon(letters: Bytes, code: int) -> Bytes:
    """The amino acid that starts at each base but the last two."""
    bases = translated(letters, DNA.codes()).astype(np.uint16)
    codons = (bases[:-2] * DNA.size + bases[1:-1]) * DNA.size + bases[2:]
    case = (letters[:-2] | letters[1:-1] | letters[2:]) & _LOWER_CASE
    amino_acids = _codon_table(code)[codons]
    return np.where(amino_acids == ord("*"), amino_acids, amino_acids | case)


@cache
def _codon_table(code: int) -> Bytes:
    """As in BLAST, a codon with ambiguity codes is X unless all that it stands for agree."""
    from Bio.Data.CodonTable import unambiguous_dna_by_id
    from Bio.Data.IUPACData import ambiguous_dna_values

    table, letters = unambiguous_dna_by_id[code].forward_table, []
    for codon in product([ambiguous_dna_values[letter] for letter in DNA.letters], repeat=CODON):
        meanings = {table.get("".join(bases), "*") for bases in product(*codon)}
        letters.append(meanings.pop() if len(meanings) == 1 else "X")
    return np.frombuffer("".join(letters).encode(), np.uint8)
