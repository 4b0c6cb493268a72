"""A pair that is too large for one core, or to keep whole.

A sweep fills its tiles an anti-diagonal at a time. It keeps the edges of a few blocks of tiles, and
the walk back treats each block that it enters as a smaller pair. So memory is linear in the
lengths, and the walk adds about a tenth to the time.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.alignment.tiles import MOST_LANES, Filler, Tiles, tiles_of
from glsw.host.paths import PAIR, Path
from glsw.host.sequences import Indices

_BLOCKS = 12  # along the longer side


class Region(NamedTuple):
    top: int
    height: int
    left: int
    width: int
    above: NDArray[Any] | int = 0  # the edges that come into it
    before: NDArray[Any] | int = 0


def can_keep_whole(heights: Indices | int, widths: Indices | int, side: int) -> Any:
    return (heights <= 8 * side) & ((heights + MOST_LANES) * widths <= 4 * side * side)


class Sweep:
    """Tiles are `side` letters square, which must be a multiple of the lanes."""

    def __init__(self, filler: Filler, region: Region, side: int, blocks: int = 1) -> None:
        self._filler, self._region, self._side = filler, region, side
        _, height, _, width, above, before = region
        self._block = -(-max(height, width) // (blocks * side)) * side
        # A block's tiles write over one another's edges, which leaves those of its last tiles.
        down, across = (-(-length // self._block) + 1 for length in (height, width))
        self._edges = np.zeros(2 * (down * width + across * height), filler.kind)
        self._above = self._edges[: 2 * down * width].reshape(down, width, 2)
        self._before = self._edges[2 * down * width :].reshape(across, height, 2)
        self._above[0], self._before[0] = above, before

    def best_cell(self, known_score: int) -> tuple[int, int, int]:
        """Its score, column and row. Tiles from which no path can score as much are skipped."""
        region, side = self._region, self._side
        down, across = -(-region.height // side), -(-region.width // side)
        best = (0, 1, 1)
        for diagonal in range(down + across - 1):
            tops = side * np.arange(max(0, diagonal - across + 1), min(down, diagonal + 1))
            lefts = side * diagonal - tops
            tiles = self._tiles(tops, lefts)
            gains = np.minimum(region.height - tops, region.width - lefts) * self._filler.best_score
            tiles["least_edge"] = max(known_score, best[0]) - gains
            self._filler.fill(tiles, self._edges)
            cells = tiles["score"], -lefts - tiles["column"], -tops - tiles["row"]
            best = max(best, *zip(*(each.tolist() for each in cells), strict=True))
        return best[0], -best[1], -best[2]

    def block_up_to(self, row: int, column: int) -> Region:
        """The part of a block that ends in this cell of the region."""
        top, left = row - row % self._block, column - column % self._block
        above = self._above[top // self._block, left : column + 1]
        before = self._before[left // self._block, top : row + 1]
        top, left = self._region.top + top, self._region.left + left
        return Region(top, len(before), left, len(above), above, before)

    def _tiles(self, tops: Indices, lefts: Indices) -> Tiles:
        (top, height, left, width, _, _), side, block = self._region, self._side, self._block
        heights, widths = np.minimum(side, height - tops), np.minimum(side, width - lefts)
        tiles = tiles_of(top + tops, heights, left + lefts, widths)
        tiles["above"] = 2 * (-(-tops // block) * width + lefts)
        tiles["below"] = 2 * ((tops // block + 1) * width + lefts)
        tiles["before"] = 2 * (-(-lefts // block) * height + tops) + self._above.size
        tiles["after"] = 2 * ((lefts // block + 1) * height + tops) + self._above.size
        return tiles


class Walk:
    def __init__(self, filler: Filler, region: Region, side: int) -> None:
        self._filler, self._region, self._side = filler, region, side
        self._moves = np.empty(region.height + region.width, np.uint8)
        self._moves_at, self._move = len(self._moves), PAIR
        self._score = self._row = self._column = 0

    def path(self, known_score: int) -> Path:
        region = self._region
        sweep = Sweep(self._filler, region, self._side, _BLOCKS)
        self._score, column, row = sweep.best_cell(known_score)
        self._row, self._column = region.top + row, region.left + column
        self._cross_blocks(region, sweep)
        starts = self._row + 1 - region.top, self._column + 1 - region.left
        return Path(*starts, self._moves[self._moves_at :].copy())

    def _cross_blocks(self, region: Region, sweep: Sweep) -> None:
        while self._score and self._row >= region.top and self._column >= region.left:
            block = sweep.block_up_to(self._row - region.top, self._column - region.left)
            if can_keep_whole(block.height, block.width, self._side):
                self._cross_tile(block)
            else:
                inner = Sweep(self._filler, block, self._side, _BLOCKS)
                inner.best_cell(self._score)
                self._cross_blocks(block, inner)

    def _cross_tile(self, block: Region) -> None:
        tiles = tiles_of(*np.array(block[:4])[:, None])
        tile = tiles[0]
        tile["before"] = 2 * block.width
        tile["below"] = 2 * (block.width + block.height)
        tile["score"], tile["row"], tile["column"] = self._score, block.height - 1, block.width - 1
        tile["move"], tile["moves_at"] = self._move, self._moves_at
        edges = np.concatenate([block.above, block.before, block.above])
        self._filler.fill(tiles, edges, self._moves)
        self._score, row, column, self._move, self._moves_at = tile.item()[-5:]
        self._row, self._column = block.top + row, block.left + column
