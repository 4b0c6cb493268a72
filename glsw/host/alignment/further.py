"""The alignments that follow each pair's best, on the CPU. `simd/boxed.py` has the method."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.alignment.tiles import MOST_LANES, Filler
from glsw.host.paths import Paths, ScatteredPaths
from glsw.host.scheduling.batches import groups_within, longest_first
from glsw.host.scoring.profiles import LETTERS, Pairs
from glsw.host.sequences import Bytes, Flags, Indices, offsets_of, spans
from glsw.host.simd import native
from glsw.host.simd.records import BOX, BOXED_PAIR

SMALLEST_SIDE = 256  # of a tile
_MOST_MOVES = 1 << 26  # in one call
_LETTERS_TO_A_BOX, _GROWTH = 64, 8  # a pair that runs out of room starts again with more


class Further(NamedTuple):
    owners: Indices  # each one's pair
    scores: Indices
    paths: Paths

    @classmethod
    def joined(cls, parts: list["Further"]) -> "Further":
        nothing = np.zeros(0, np.int64)
        owners, scores = (np.concatenate([nothing, *(p[n] for p in parts)]) for n in (0, 1))
        return cls(owners, scores, Paths.joined([part.paths for part in parts]))


def further_alignments(
    filler: Filler, pairs: Pairs, firsts: Paths, floors: Indices, most: int
) -> Further:
    """Up to `most` for each pair, after its first, that score at least its floor."""
    parts, left, room = [], longest_first(pairs.heights * pairs.widths), 2
    while len(left):
        moves, again = room * (pairs.heights + pairs.widths)[left], []
        for group in groups_within(moves, _MOST_MOVES):
            some = left[group]
            task = pairs[some], firsts.take(some), floors[some], most, moves[group]
            found, is_done = _attempt(filler, *task)
            parts.append(found._replace(owners=some[found.owners]))
            again.append(some[~is_done])
        left, room = np.concatenate(again), room * _GROWTH
    return Further.joined(parts)


def _attempt(
    filler: Filler, pairs: Pairs, firsts: Paths, floors: Indices, most: int, move_counts: Indices
) -> tuple[Further, Flags]:
    room = np.minimum(move_counts // _LETTERS_TO_A_BOX + 2, most) + 1
    box_offsets, move_offsets = offsets_of(room), offsets_of(move_counts)
    # This evens out the memory of the tiles' edges and of one tile's cells.
    sides = 1 << np.log2(np.minimum(pairs.heights, pairs.widths) ** (2 / 3)).astype(np.int64)
    fields = pairs.tops, pairs.heights, pairs.lefts, pairs.widths, sides.clip(SMALLEST_SIDE), floors
    ranges = box_offsets[:-1], box_offsets[1:], move_offsets[:-1], move_offsets[1:], 0 * room
    tasks = np.stack([*fields, *ranges], axis=1).view(BOXED_PAIR)[:, 0]
    boxes, moves = np.empty(box_offsets[-1], BOX), np.empty(move_offsets[-1], np.uint8)
    given = firsts.query_starts, firsts.query_ends, firsts.subject_starts, firsts.subject_ends
    for name, values in zip(("top", "bottom", "left", "right"), given, strict=True):
        boxes[name][box_offsets[:-1]] = values
    _run(filler, tasks, boxes, moves)

    is_done = (tasks["found"] > 0) & ((tasks["found"] < room) | (room > most))
    counts = np.where(is_done, tasks["found"] - 1, 0)
    new = boxes[spans(box_offsets[:-1] + 1, counts)]
    scattered = ScatteredPaths(new["top"], new["left"], moves, new["first_move"], new["move_count"])
    owners = np.repeat(np.arange(len(pairs)), counts)
    return Further(owners, new["score"], scattered.gathered()), is_done


def _run(filler: Filler, tasks: NDArray[np.void], boxes: NDArray[np.void], moves: Bytes) -> None:
    heights, widths, sides = tasks["height"] + MOST_LANES, tasks["width"], tasks["side"]
    down, across = -(-heights // sides), -(-widths // sides)
    tall = np.minimum(sides, heights)
    sizes = (
        LETTERS * heights,
        2 * (widths * (down + 1) + heights * (across + 1)),
        2 * tall * (np.minimum(sides, widths) + 1),
        tall * np.minimum(sides, widths),
    )
    # A box is listed in each band of tiles that it touches, and is no wider than its moves.
    links = 2 * (tasks["end_box"] - tasks["first_box"]) + across
    links += (tasks["end_move"] - tasks["first_move"]) // sides
    numbers, costs = int((6 * down * across + across + 2 * links).max()), filler.costs

    def work(control: Indices) -> None:
        native.call(
            "boxed:further",
            filler.cores.should_stop,
            *(control, tasks, len(tasks), filler.table, filler.table.shape[1], LETTERS),
            *(filler.rows, filler.letters, costs.codes, costs.gap_first, costs.gap_extend),
            *(boxes, moves, *(np.zeros(size.max(), filler.kind) for size in sizes)),
            np.zeros(numbers, np.int64),
        )

    filler.cores.share(work, len(tasks), int(heights @ widths))
