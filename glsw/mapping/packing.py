"""Bases as map.glsl reads them: bit planes, and keys of 16 bases.

Bits 1 and 2 of an ASCII letter tell the bases apart in either case: A 0, C 1, T and U 2, G 3.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glsw.host.io.columns import rows_of
from glsw.host.io.reads import Reads
from glsw.host.sequences import Bytes, Indices, SequenceSet
from glsw.mapping.options import LONGEST_READ, SHORTEST_READ

Words = NDArray[np.uint32]

KEY_BASES = 16
COMPLEMENT = np.uint8(2)  # a code XOR this is its partner's
_WORD_BASES = 32
_CACHED_WORDS = 1 << 15  # packed at a time, so that the work stays in the processor's cache


def codes_of(letters: Bytes) -> Bytes:
    return (letters >> np.uint8(1)) & np.uint8(3)


def is_unknown(letters: Bytes) -> NDArray[np.bool_]:
    upper = letters & 0xDF
    unknown: NDArray[np.bool_] = (upper | 1) != ord("U")  # neither T nor U
    for base in b"ACG":
        unknown &= upper != base
    return unknown


def _planes(letters: Bytes) -> Words:
    """[word, plane], with a spare word at each end for windows to read into."""
    planes = np.zeros((letters.size // _WORD_BASES + 2, 4), np.uint32)
    flat, words = letters.ravel(), planes[1:-1]
    for start in range(0, len(words), _CACHED_WORDS):
        some = flat[start * _WORD_BASES : (start + _CACHED_WORDS) * _WORD_BASES]
        bits_by_plane = [some & np.uint8(4), some & np.uint8(2), is_unknown(some).view(np.uint8)]
        for plane, bits in enumerate(bits_by_plane):
            words[start : start + _CACHED_WORDS, plane] = np.packbits(bits).view(">u4")
    return planes


def _whole_words(bases: int) -> int:
    return -(-bases // _WORD_BASES) * _WORD_BASES


@dataclass(frozen=True, eq=False)
class Chunk:
    """A stretch of the genome. A hit belongs to the chunk in whose owned part it starts."""

    start: int
    owned: int
    letters: Bytes  # runs on past the owned part, and ends in unknown bases
    contig_starts: Indices
    planes: Words

    @classmethod
    def of(cls, genome: SequenceSet, start: int, size: int) -> "Chunk":
        owned = min(size, genome.residue_count - start)
        letters = np.zeros(_whole_words(owned + LONGEST_READ + KEY_BASES), np.uint8)
        known = genome.letters[start : start + owned + LONGEST_READ]
        letters[: len(known)] = known
        first, last = genome.offsets.searchsorted([start, start + len(known)])
        contig_starts = genome.offsets[first:last] - start
        planes = _planes(letters)[1:]
        words, places = np.divmod(contig_starts, _WORD_BASES)
        np.bitwise_or.at(planes[:, 3], words, (1 << 31 >> places).astype(np.uint32))
        return cls(start, owned, letters, contig_starts, planes)


@dataclass(frozen=True, eq=False)
class PackedReads:
    letters: Bytes  # [read, position]
    lengths: Indices  # 0 for a read that is too short or too long to map
    planes: Words

    @classmethod
    def of(cls, reads: Reads) -> "PackedReads":
        fits = (reads.lengths >= SHORTEST_READ) & (reads.lengths <= LONGEST_READ)
        lengths = np.where(fits, reads.lengths, 0)
        letters = rows_of(reads.text, reads.starts, _whole_words(max(1, int(lengths.max()))))
        planes = _planes(letters)
        planes[1 : -1 : letters.shape[1] // _WORD_BASES, 3] = lengths
        return cls(letters, lengths, planes)

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def words_per_read(self) -> int:
        return int(self.letters.shape[1]) // _WORD_BASES

    def oriented(
        self, reads: Indices, minus: bool, offsets: Indices, width: int
    ) -> tuple[Bytes, NDArray[np.bool_]]:
        """Codes of `width` bases of each read as it would lie on the genome, and which are N."""
        firsts = self.lengths[reads] - offsets - width if minus else offsets
        letters = rows_of(self.letters.ravel(), reads * self.letters.shape[1] + firsts, width)
        if minus:
            return codes_of(letters[:, ::-1]) ^ COMPLEMENT, is_unknown(letters[:, ::-1])
        return codes_of(letters), is_unknown(letters)


def keys_of(codes: Bytes) -> Words:
    """The key of each row of up to 16 codes."""
    keys = np.zeros(len(codes), np.uint32)
    for place, column in enumerate(codes.T):
        keys |= column.astype(np.uint32) << (30 - 2 * place)
    return keys


def running_keys(letters: Bytes) -> Words:
    """The key that starts at each position, by doubling."""
    codes = codes_of(letters)
    twos = codes[:-1] * np.uint8(4) | codes[1:]
    fours = twos[:-2] * np.uint8(16) | twos[2:]
    eights = fours[:-4].astype(np.uint16) << 8 | fours[4:]
    return np.asarray(eights[:-8].astype(np.uint32) << 16 | eights[8:], np.uint32)
