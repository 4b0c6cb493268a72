"""Exact scores and paths for lists of pairs, on the CPU."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from glsw.host.alignment.further import Further, further_alignments
from glsw.host.alignment.long_pairs import Region, Sweep, Walk, can_keep_whole
from glsw.host.alignment.tiles import Filler, tiles_of
from glsw.host.paths import Path, Paths
from glsw.host.scheduling.parts import windows
from glsw.host.scoring.profiles import LETTERS, Pairs
from glsw.host.sequences import Indices, gathered, offsets_of
from glsw.host.simd import native
from glsw.host.simd.cores import Cores
from glsw.host.simd.records import Integer

_INTEGERS: tuple[Integer, ...] = np.int16, np.int32, np.int64


@dataclass(frozen=True)
class CpuAligner:
    """Any thread may use it. It raises CancelledError once `should_stop` returns true."""

    should_stop: Callable[[], bool] = lambda: False
    before_using: Callable[[Integer], None] = lambda _: None  # the place for a self-test
    narrowest: Integer = np.int16
    side: int = 1024  # of a tile, whose columns then stay in the first cache

    def scores(self, pairs: Pairs) -> Indices:
        scores = np.zeros(len(pairs), np.int64)
        with Cores(self.should_stop) as cores:
            for members, filler in self._by_integer(pairs, cores):
                scores[members] = self._best_cells(pairs[members], filler)[0]
        return scores

    def paths(self, pairs: Pairs, scores: Indices | None = None) -> Paths:
        """Their exact `scores`, if known, save much of the work on long pairs."""
        parts = []
        with Cores(self.should_stop) as cores:
            for members, filler in self._by_integer(pairs, cores):
                known = np.zeros(len(members), np.int64) if scores is None else scores[members]
                parts.append((members, self._paths(pairs[members], known, filler)))
        return Paths.placed(len(pairs), parts)

    def further(self, pairs: Pairs, firsts: Paths, floors: Indices, most: int) -> Further:
        """Up to `most` alignments for each pair, after its first, that reach its floor."""
        parts = []
        with Cores(self.should_stop) as cores:
            for members, filler in self._by_integer(pairs, cores):
                task = pairs[members], firsts.take(members), floors[members], most
                found = further_alignments(filler, *task)
                parts.append(found._replace(owners=members[found.owners]))
        return Further.joined(parts)

    def _by_integer(self, pairs: Pairs, cores: Cores) -> Iterator[tuple[Indices, Filler]]:
        """The pairs that each size of integer is the first to hold."""
        kinds, costs = _INTEGERS[_INTEGERS.index(self.narrowest) :], pairs.costs
        needs = np.maximum(pairs.best_possible(), costs.gap_first + costs.gap_extend)
        choices = np.searchsorted([np.iinfo(kind).max for kind in kinds], needs)
        choices[(pairs.heights == 0) | (pairs.widths == 0)] = -1
        for number, kind in enumerate(kinds):
            if len(members := np.flatnonzero(choices == number)):
                self.before_using(kind)
                yield members, Filler(pairs, kind, cores)

    def _best_cells(self, pairs: Pairs, filler: Filler) -> Indices:
        """Their scores, columns and rows. A genome goes in windows, which run side by side."""
        (owners, lefts, _), widths = windows(pairs.widths, _reach(pairs, 1))
        pieces = replace(pairs[owners], lefts=pairs.lefts[owners] + lefts, widths=widths)
        is_long = (pieces.heights > 8 * self.side) | (pieces.heights * widths > 64 * self.side**2)
        cells = np.zeros((3, len(pieces)), np.int64)

        short = np.flatnonzero(~is_long)
        short = short[np.argsort(pieces.tops[short], kind="stable")]  # so profiles are reused
        tiles = tiles_of(*_ranges(pieces[short]))
        filler.fill(tiles)
        cells[:, short] = tiles["score"], tiles["column"], tiles["row"]

        def best_cell(region: Region) -> tuple[int, int, int]:
            return Sweep(filler, region, self.side).best_cell(0)

        if len(long := np.flatnonzero(is_long)):
            cells.T[long] = filler.cores.map(best_cell, _regions(pieces[long]))
        if len(pieces) == len(pairs):
            return cells
        cells[1] += lefts
        order = np.lexsort((cells[2], cells[1], -cells[0], owners))
        return cells[:, order[np.searchsorted(owners, np.arange(len(pairs)))]]

    def _paths(self, pairs: Pairs, scores: Indices, filler: Filler) -> Paths:
        regions, scores = self._narrowed(pairs, scores, filler)
        is_short = can_keep_whole(regions.heights, regions.widths, self.side)
        short, long = np.flatnonzero(is_short & (regions.heights > 0)), np.flatnonzero(~is_short)

        def path(task: tuple[Region, int]) -> Path:
            return Walk(filler, task[0], self.side).path(task[1])

        tasks = zip(_regions(regions[long]), scores[long].tolist(), strict=True)
        parts = [
            (short, _short_paths(regions[short], filler)),
            (long, Paths.of(filler.cores.map(path, tasks))),
        ]
        paths = Paths.placed(len(pairs), parts)
        paths.subject_starts[:] += regions.lefts - pairs.lefts
        return paths

    def _narrowed(self, pairs: Pairs, scores: Indices, filler: Filler) -> tuple[Pairs, Indices]:
        """Of a subject that is far longer than an alignment can be, keep what leads to the end."""
        is_large = ~can_keep_whole(pairs.heights, pairs.widths, self.side)
        if not len(wide := np.flatnonzero(is_large & (pairs.widths > 8 * _reach(pairs, 1)))):
            return pairs, scores
        heights, lefts, widths, scores = (each.copy() for each in (*_ranges(pairs)[1:], scores))
        scores[wide], columns, rows = self._best_cells(pairs[wide], filler)
        heights[wide] = rows + 1
        reach = _reach(replace(pairs[wide], heights=rows + 1), scores[wide])
        widths[wide] = np.minimum(columns + 1, reach)
        lefts[wide] += columns + 1 - widths[wide]
        return replace(pairs, heights=heights, lefts=lefts, widths=widths), scores


def path_scores(pairs: Pairs, paths: Paths, has_free_ends: bool) -> Indices:
    costs, scores = pairs.costs, np.empty(len(pairs), np.int64)
    starts = pairs.tops + paths.query_starts, pairs.lefts + paths.subject_starts
    ranges = np.stack([*starts, pairs.tops + pairs.heights, pairs.lefts + pairs.widths], axis=1)
    sides = np.ascontiguousarray(pairs.rows, np.uint8), np.ascontiguousarray(pairs.letters)
    native.call(
        "rescaling:totals",
        lambda: False,
        *(len(pairs), ranges, paths.offsets, paths.moves, *sides, costs.codes, costs.table),
        *(LETTERS, costs.gap_first, costs.gap_extend, has_free_ends, scores),
    )
    return scores


def _short_paths(pairs: Pairs, filler: Filler) -> Paths:
    offsets, tiles = offsets_of(pairs.heights + pairs.widths), tiles_of(*_ranges(pairs))
    tiles["moves_at"], moves = offsets[1:], np.empty(offsets[-1], np.uint8)
    filler.fill(tiles, moves=moves)
    counts = offsets[1:] - tiles["moves_at"]
    moves = gathered(moves, tiles["moves_at"], counts)
    return Paths(tiles["row"] + 1, tiles["column"] + 1, moves, offsets_of(counts))


def _reach(pairs: Pairs, scores: Indices | int) -> Indices:
    """The most subject letters that an alignment with such a score can span."""
    return pairs.costs.reach(pairs.heights, pairs.best_possible() - scores)


def _ranges(pairs: Pairs) -> tuple[Indices, Indices, Indices, Indices]:
    return pairs.tops, pairs.heights, pairs.lefts, pairs.widths


def _regions(pairs: Pairs) -> Iterator[Region]:
    return map(Region, *(each.tolist() for each in _ranges(pairs)))
