"""Sorted key tables, of the genome or of the reads, and which of the two to build."""

from dataclasses import dataclass

import numpy as np

from glsw.host.sequences import Indices
from glsw.mapping.packing import (
    KEY_BASES,
    Chunk,
    PackedReads,
    Words,
    is_unknown,
    keys_of,
    running_keys,
)

_LONGEST_PREFIX = 10
# One key sorted on the host, and one look-up on the device, each in candidates examined.
_KEY_COST_ON_GPU = 300
_KEY_COST_IN_SOFTWARE = 2
_LOOK_UP_COST = 4


@dataclass(frozen=True, eq=False)
class KeyTable:
    pairs: Words  # [place, (entry, key)], by key
    prefix_bases: int
    directory: Words  # where each prefix starts, and where the last ends
    seed_bases: int  # the most that a look-up may use

    @classmethod
    def of(cls, keys: Words, entries: Indices, seed_bases: int) -> "KeyTable":
        pairs = np.empty((len(keys), 2), "<u4")
        pairs[:, 0], pairs[:, 1] = entries, keys
        together = pairs.view("<u8").ravel()
        together.sort()
        prefix_bases = int(
            np.clip(len(keys).bit_length() // 2, 1, min(_LONGEST_PREFIX, seed_bases))
        )
        prefixes = np.arange(4**prefix_bases, dtype=np.uint64) << np.uint64(64 - 2 * prefix_bases)
        directory = np.append(together.searchsorted(prefixes), len(keys)).astype(np.uint32)
        return cls(pairs, prefix_bases, directory, seed_bases)


def genome_table(chunk: Chunk) -> KeyTable:
    """An entry is a position. Runs of N are left out, or they would look like one huge repeat."""
    positions = np.flatnonzero(~is_unknown(chunk.letters))
    return KeyTable.of(running_keys(chunk.letters)[positions], positions, KEY_BASES)


def reads_table(reads: PackedReads, seed_count: int) -> KeyTable:
    """An entry is a read, a strand and a seed. All seeds are as long as the shortest."""
    mappable = np.flatnonzero(reads.lengths)
    strides = reads.lengths[mappable] // seed_count
    seed_bases = int(strides.min(initial=KEY_BASES))
    keys, entries = [], []
    for minus in (False, True):
        for seed in range(seed_count):
            codes, unknown = reads.oriented(mappable, minus, seed * strides, seed_bases)
            usable = ~unknown.any(axis=1)
            keys.append(keys_of(codes)[usable])
            entries.append(mappable[usable] << 4 | minus << 3 | seed)
    return KeyTable.of(np.concatenate(keys), np.concatenate(entries), seed_bases)


def should_index_reads(lengths: Indices, seed_count: int, bases: int, is_software: bool) -> bool:
    """Whether that is likely to be quicker than sorting a key for each of the genome's `bases`."""
    seed_bases = np.minimum(lengths[lengths > 0] // seed_count, KEY_BASES)
    seeds = 2 * seed_count * len(seed_bases)
    key_cost = _KEY_COST_IN_SOFTWARE if is_software else _KEY_COST_ON_GPU
    own_seeds = (
        2 * seed_count * float(np.bincount(seed_bases, minlength=17) @ 0.25 ** np.arange(17))
    )
    shortest_seeds = seeds * 0.25 ** int(seed_bases.min(initial=KEY_BASES))
    by_reads = seeds * key_cost + bases * (_LOOK_UP_COST + shortest_seeds)
    by_genome = bases * key_cost + seeds * _LOOK_UP_COST + bases * own_seeds
    return bool(by_reads < by_genome)
