"""Ambiguity codes, and the motif that must lie beside a site."""

from dataclasses import dataclass

import numpy as np

from glsw.host.sequences import Bytes, Flags, Indices, SequenceSet
from glsw.mapping.options import IUPAC, MapOptions
from glsw.mapping.packing import Chunk, Words


def _sets(letters: str) -> Bytes:
    """For each byte, a bit for each base that it stands for, in the order of the packed codes."""
    sets = np.zeros(256, np.uint8)
    for letter in letters:
        sets[[ord(letter), ord(letter.lower())]] = sum(1 << "ACTG".index(b) for b in IUPAC[letter])
    return sets


PLAIN_SETS, IUPAC_SETS = _sets("ACGTU"), _sets("".join(IUPAC))
IS_CODE = PLAIN_SETS != IUPAC_SETS


def partners(sets: Bytes) -> Bytes:
    return np.asarray(sets >> np.uint8(2) | (sets & np.uint8(3)) << np.uint8(2))


@dataclass(frozen=True, eq=False)
class Pam:
    """A site's anchor is its edge beside the motif: its start, or its end as in BED."""

    sets: Bytes  # empty if any site will do
    is_after: bool  # on the read's own strand

    @classmethod
    def of(cls, options: MapOptions) -> "Pam":
        letters = np.frombuffer((options.pam or "").encode(), np.uint8)
        return cls(IUPAC_SETS[letters], int(options.pam_side) == 3)

    def __len__(self) -> int:
        return len(self.sets)

    @property
    def share(self) -> float:
        """Of the places on one strand of a random genome."""
        return float(np.prod([each.bit_count() / 4 for each in self.sets.tolist()]))

    def is_at_end(self, minus: int) -> bool:
        return bool(len(self)) and self.is_after != bool(minus)

    def allows(
        self, genome: SequenceSet, starts: Indices, lengths: Indices, minus: Indices
    ) -> Flags:
        allowed = np.zeros(len(starts), np.bool_)
        for strand in (0, 1):
            some = np.flatnonzero(minus == strand)
            anchors = starts[some] + lengths[some] * self.is_at_end(strand)
            allowed[some] = self._is_beside(genome, anchors, strand)
        return allowed

    def anchors(self, genome: SequenceSet, chunk: Chunk, minus: int) -> Words:
        """A bit plane of the chunk's anchors on one strand."""
        high, low, unknown, firsts = (np.ascontiguousarray(plane) for plane in chunk.planes.T)
        if not len(self):
            return ~unknown
        is_at_end = self.is_at_end(minus)
        bases = ~high & ~low, ~high & low, high & ~low, high & low
        anchors = ~np.zeros_like(high)
        for place, wanted in enumerate(self._on_genome(minus).tolist()):
            fits = np.bitwise_or.reduce([bases[code] for code in range(4) if wanted >> code & 1])
            offset = place if is_at_end else place - len(self)
            anchors &= _from(fits & ~unknown, offset) & ~_from(firsts, offset + (not is_at_end))
        # The motif of one of the first anchors may lie in the chunk before.
        first_word = self._is_beside(genome, chunk.start + np.arange(32), minus)
        anchors[0] = np.packbits(first_word).view(">u4")[0]
        return anchors

    def _on_genome(self, minus: int) -> Bytes:
        return partners(self.sets[::-1]) if minus else self.sets

    def _is_beside(self, genome: SequenceSet, anchors: Indices, minus: int) -> Flags:
        is_at_end = self.is_at_end(minus)
        starts = anchors if is_at_end else anchors - len(self)
        # The motif and the site's nearest base must be in one contig.
        first = starts - is_at_end
        contigs = genome.offsets.searchsorted([first, first + len(self)], "right")
        fits: Flags = (contigs[0] == contigs[1]) & (first >= 0) & (first < genome.residue_count)
        for place, wanted in enumerate(self._on_genome(minus)):
            fits &= PLAIN_SETS[genome.letters.take(starts + place, mode="clip")] & wanted != 0
        return fits


def _from(plane: Words, offset: int) -> Words:
    """At each position, the bit that lies `offset` further on. That is less than a word."""
    padded = np.pad(plane, 1)
    word, shift = divmod(32 + offset, 32)
    here, following = padded[word:][: len(plane)], padded[word + 1 :][: len(plane)]
    return np.asarray(here << np.uint32(shift) | following >> np.uint32(1) >> np.uint32(31 - shift))
