"""Fills tiles of pairs' matrices in compiled code, on every core."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from glsw.host.scoring.profiles import LETTERS, Pairs
from glsw.host.sequences import Bytes, Indices
from glsw.host.simd import native
from glsw.host.simd.cores import Cores
from glsw.host.simd.processor import this_processor
from glsw.host.simd.records import TILE, Integer

Tiles = NDArray[np.void]

MOST_LANES = 32
_NO_MOVES = np.zeros(0, np.uint8)


def tiles_of(tops: Indices, heights: Indices, lefts: Indices, widths: Indices) -> Tiles:
    tiles = np.zeros(len(tops), TILE)
    tiles["top"], tiles["height"], tiles["left"], tiles["width"] = tops, heights, lefts, widths
    return tiles


class Filler:
    """For any tiles of the rows and letters that `pairs` point into."""

    def __init__(self, pairs: Pairs, kind: Integer, cores: Cores) -> None:
        self.kind, self.cores, self.costs = kind, cores, pairs.costs
        limits, table = np.iinfo(kind), pairs.costs.table
        self.best_score = max(0, int(table.max()))
        self.table = np.full((LETTERS, len(table) + 1), limits.min, kind)
        self.table[:, :-1] = table.T.astype(np.int64).clip(limits.min, limits.max)
        self.rows = np.ascontiguousarray(pairs.rows, np.uint32)
        self.letters = np.ascontiguousarray(pairs.letters)

    def fill(
        self, tiles: Tiles, edges: NDArray[Any] | None = None, moves: Bytes | None = None
    ) -> None:
        """Note each tile's best cell in it. With `moves` to write in, walk back as well."""
        if not len(tiles):
            return
        kind, costs = self.kind, self.costs
        lanes = this_processor().lanes(kind)
        segments = -(-tiles["height"] // lanes)
        columns = 1 if moves is None else tiles["width"] + 1
        most_segments, matrix = int(segments.max()), int(((2 * segments + 1) * columns).max())

        def work(control: Indices) -> None:
            native.call(
                "striped:fill",
                self.cores.should_stop,
                *(control, tiles, len(tiles), self.table, self.table.shape[1]),
                *(self.rows, self.letters, costs.codes, costs.gap_first, costs.gap_extend),
                *(edges is not None, np.zeros(0, kind) if edges is None else edges),
                *(moves is not None, _NO_MOVES if moves is None else moves),
                np.empty(most_segments * lanes, np.uint32),
                native.scratch(most_segments * LETTERS, kind),
                native.scratch(matrix, kind),
            )

        self.cores.share(work, len(tiles), lanes * int(segments @ tiles["width"]))
