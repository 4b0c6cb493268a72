"""The direct comparison: what compare.glsl and its compiled twin read, and the CPU's driver."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from glsw.host.sequences import Bytes, Indices, SequenceSet
from glsw.host.simd import native
from glsw.host.simd.cores import Cores
from glsw.host.simd.placing_layout import HIT_FIELDS, LEAST_ROOM, TILE_SITES, TILE_WORDS
from glsw.mapping.motifs import IUPAC_SETS, PLAIN_SETS, Pam, partners
from glsw.mapping.options import LONGEST_READ, MapOptions
from glsw.mapping.packing import Chunk, PackedReads, Words
from glsw.mapping.selection import Selection

_ANY_BASE = 15
_READS_IN_A_TASK = 2048
_HITS_IN_A_CALL = 1 << 16


@dataclass(frozen=True, eq=False)
class Sites:
    """A chunk and its anchors, after a spare word for windows that end at an early anchor."""

    start: int
    owned: int
    planes: Words
    anchors: Words  # [word, strand]

    @classmethod
    def of(cls, genome: SequenceSet, chunk: Chunk, pam: Pam) -> "Sites":
        words = (chunk.owned + LONGEST_READ - 1) // 32 + 1
        anchors = np.stack([pam.anchors(genome, chunk, minus)[:words] for minus in (0, 1)], axis=1)
        return cls(chunk.start, chunk.owned, np.pad(chunk.planes, ((1, 0), (0, 0))), anchors)


@dataclass(frozen=True, eq=False)
class Patterns:
    """Reads as they would lie on the genome: for each base, a plane of where it is a mismatch."""

    reads: Indices  # their numbers in the batch
    lengths: Indices
    bodies: Words  # [strand, read, word, base]
    heads: Words  # [strand, read, base]: the 32 bases nearest the anchor
    pam: Pam

    @classmethod
    def of(cls, reads: PackedReads, some: Indices, options: MapOptions) -> "Patterns":
        pam, lengths = Pam.of(options), reads.lengths[some]
        words = -(-int(lengths.max()) // 32)
        bodies = np.empty((2, len(some), words, 4), np.uint32)
        heads = np.empty((2, len(some), 4), np.uint32)
        table = IUPAC_SETS if options.iupac else PLAIN_SETS
        for length in np.unique(lengths).tolist():
            rows = np.flatnonzero(lengths == length)
            forward = table[reads.letters[some[rows], :length]]
            for minus, sets in enumerate([forward, partners(forward[:, ::-1])]):
                padded = np.full((len(rows), 32 + 32 * words), _ANY_BASE, np.uint8)
                padded[:, 32 : 32 + length] = sets
                head = length if pam.is_at_end(minus) else 32
                bodies[minus, rows] = _refusals(padded[:, 32:])
                heads[minus, rows] = _refusals(padded[:, head : head + 32])[:, 0]
        return cls(some, lengths, bodies, heads, pam)

    def __len__(self) -> int:
        return len(self.reads)

    def limits(self, selection: Selection) -> Words:
        """[read, (length, allowance)]"""
        return np.stack([self.lengths, selection.allowances()[self.reads]], 1).astype(np.uint32)


def _refusals(sets: Bytes) -> Words:
    planes = [np.packbits(sets & np.uint8(1 << code) == 0, axis=1) for code in range(4)]
    return np.stack([plane.view(">u4") for plane in planes], axis=2).astype(np.uint32)


def compare_on_cpu(
    sites: Sites, patterns: Patterns, selection: Selection, should_stop: Callable[[], bool]
) -> None:
    """Add the chunk's hits to `selection`."""
    limits, tiles = patterns.limits(selection), -(-len(sites.anchors) // TILE_WORDS)

    def work(minus: int, some: slice, control: Indices) -> None:
        hits = np.empty((LEAST_ROOM + _HITS_IN_A_CALL, HIT_FIELDS), np.int64)
        state = np.array([0, -1, 0])
        scratch = np.zeros((3, TILE_SITES + 64), np.int32)
        while True:
            native.call(
                "placing:compare",
                should_stop,
                *(control, state, sites.planes, sites.anchors, len(sites.anchors), sites.owned),
                *(minus, patterns.pam.is_at_end(minus), len(limits[some]), limits[some]),
                *(patterns.heads[minus, some], patterns.bodies[minus, some]),
                *(patterns.bodies.shape[2], *scratch, hits, len(hits)),
            )
            reads, mismatches, starts = hits[: state[0]].T
            strands = np.full_like(reads, minus)
            selection.add(patterns.reads[some][reads], mismatches, sites.start + starts, strands)
            if state[1] < 0:
                return

    with Cores(should_stop) as cores:
        for first in range(0, len(patterns), _READS_IN_A_TASK):
            some = slice(first, first + _READS_IN_A_TASK)
            for minus in (0, 1):
                cores.share(partial(work, minus, some), tiles, sites.owned * len(limits[some]))
