"""The same search in NumPy, for machines with no OpenGL."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from glsw.host.io.columns import rows_of
from glsw.host.scheduling.batches import numbered
from glsw.host.sequences import Bytes, Indices
from glsw.mapping.packing import KEY_BASES, Chunk, PackedReads, codes_of, is_unknown, keys_of
from glsw.mapping.selection import Selection
from glsw.mapping.tables import KeyTable, genome_table

_BASES_AT_ONCE = 1 << 22
_NEVER_EQUAL = 4


class CpuChunk:
    def __init__(self, chunk: Chunk, table: KeyTable | None) -> None:
        table = table or genome_table(chunk)
        self._chunk = chunk
        self._positions, self._keys = table.pairs[:, 0], np.ascontiguousarray(table.pairs[:, 1])
        self._codes = codes_of(chunk.letters)
        self._is_unknown = unknown = is_unknown(chunk.letters)
        # A hit cannot run into the start of a contig, or of a run of Ns.
        run_starts = np.flatnonzero(unknown[1:] & ~unknown[:-1]) + 1
        self._barriers = np.union1d(run_starts, chunk.contig_starts)

    def search(self, reads: PackedReads, allowances: Bytes, selection: Selection) -> Iterator[None]:
        """Add the chunk's hits to `selection`, pausing often so that it can be stopped."""
        groups = reads.lengths * 8 + allowances
        for group in np.unique(groups[allowances > 0]).tolist():
            members = np.flatnonzero(groups == group)
            for minus in (False, True):
                codes, unknown = reads.oriented(members, minus, 0 * members, group // 8)
                codes[unknown] = _NEVER_EQUAL
                for found, mismatches, positions in self._hits(codes, group % 8):
                    strands = np.full(len(found), int(minus))
                    selection.add(
                        members[found], mismatches, self._chunk.start + positions, strands
                    )
                    yield

    def _hits(self, codes: Bytes, allowance: int) -> Iterator[tuple[Indices, Indices, Indices]]:
        """For reads of one length: which read, its mismatches and its position."""
        length = codes.shape[1]
        stride = length // allowance
        seed_bases = min(stride, KEY_BASES)
        for seed in range(allowance):
            seeds = codes[:, seed * stride :][:, :seed_bases]
            lowest = keys_of(seeds & np.uint8(3))
            lows = self._keys.searchsorted(lowest)
            highs = self._keys.searchsorted(
                lowest | np.uint32(4 ** (KEY_BASES - seed_bases) - 1), "right"
            )
            counts = np.where((seeds == _NEVER_EQUAL).any(axis=1), 0, highs - lows)
            for reads, numbers in numbered(counts, _BASES_AT_ONCE // length):
                positions = self._positions[lows[reads] + numbers].astype(np.int64) - seed * stride
                differs = rows_of(self._codes, positions, length) != codes[reads]
                mismatches = differs.sum(axis=1)
                kept = np.flatnonzero(mismatches < allowance)
                kept = kept[self._is_clear(positions[kept], length)]
                for earlier in range(seed):  # the first seed that matches reports the hit
                    kept = kept[differs[kept, earlier * stride :][:, :seed_bases].any(axis=1)]
                yield reads[kept], mismatches[kept], positions[kept]

    def _is_clear(self, positions: Indices, length: int) -> NDArray[np.bool_]:
        owned = (positions >= 0) & (positions < self._chunk.owned)
        passed = self._barriers.searchsorted(positions, "right")
        unbroken = passed == self._barriers.searchsorted(positions + length)
        return np.asarray(owned & unbroken & ~self._is_unknown.take(positions, mode="clip"))
