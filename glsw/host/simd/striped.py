"""One tile at a time, with its rows striped across the lanes (Farrar 2007), and the walk back.

Lane k holds the `segments` rows from k * segments on. A column is filled with only the vertical
gaps that start in the same lane. Those that come from earlier lanes, the `carry`, take one running
maximum, and are put in as the column is read (Snytsar 2019). So the time does not depend on the
scores, as it does with Farrar's lazy loop.

In `matrix` a column is H and E for each segment, and then its carry. The first column is the edge
before the tile. The caller chooses integers that no score can overflow.
"""

from typing import Any

from numba import carray

from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, PAIR
from glsw.host.simd.records import TILE
from glsw.host.simd.vectors import (
    Pointer,
    add,
    claim_task,
    compiled,
    first_above,
    highest,
    is_stopped,
    lane_count,
    largest,
    last_lane,
    load,
    maximum,
    offset,
    running_maximum,
    shift,
    splat,
    store,
    subtract,
    subtract_to_zero,
)

Pointers = tuple[Pointer, ...]


def fill(
    control: Pointer,
    tiles: Pointer,
    tile_count: int,
    table: Pointer,  # [code, row]; the last row fills out a tile
    row_count: int,
    rows: Pointer,
    letters: Pointer,
    codes: Pointer,
    gap_first: int,
    gap_extend: int,
    has_edges: int,
    edges: Pointer,
    walks: int,
    moves: Pointer,
    striped_rows: Pointer,  # this and the rest are one thread's scratch
    profile: Pointer,
    matrix: Pointer,
) -> None:
    lanes, gaps = lane_count(table), (gap_first, gap_extend)
    top = height = known = 0
    while not is_stopped(control):
        number = claim_task(control)
        if number >= tile_count:
            return
        tile = carray(tiles, tile_count, TILE)[number]
        if has_edges and _skip(tile, edges):
            continue
        segments = (tile.height + lanes - 1) // lanes
        if tile.top != top or tile.height != height:
            top, height, known = tile.top, tile.height, 0
            for place in range(segments * lanes):
                row = place % lanes * segments + place // lanes
                striped_rows[place] = rows[top + row] if row < height else row_count - 1
        subject = offset(letters, tile.left)
        for column in range(tile.width):  # the profile gets only the letters that occur
            code = codes[subject[column]]
            if not known >> code & 1:
                known |= 1 << code
                scores, line = offset(table, code * row_count), code * segments * lanes
                for place in range(segments * lanes):
                    profile[line + place] = scores[striped_rows[place]]

        stride = (2 * segments + 1) * lanes if walks else 0
        cells = matrix, segments, stride
        _start(tile, cells, has_edges, edges)
        _fill(control, tile, cells, (profile, subject, codes), gaps, has_edges, edges)
        if walks and not is_stopped(control):
            _walk(tile, cells, (profile, subject, codes), gaps, has_edges, edges, moves)
        elif has_edges:
            for row in range(height):
                score, gap = _cell(cells, row, 0, gap_extend)
                edges[tile.after + 2 * row], edges[tile.after + 2 * row + 1] = score, gap


@compiled
def _skip(tile: Any, edges: Pointer) -> bool:
    """Zeros underrate some cells, but none on the path, so every choice on it stays the same."""
    most = 0
    for place in range(2 * tile.width):
        most = max(most, edges[tile.above + place])
    for place in range(2 * tile.height):
        most = max(most, edges[tile.before + place])
    if most >= tile.least_edge:
        return False
    for place in range(2 * tile.width):
        edges[tile.below + place] = 0
    for place in range(2 * tile.height):
        edges[tile.after + place] = 0
    return True


@compiled
def _start(tile: Any, cells: Any, has_edges: int, edges: Pointer) -> None:
    matrix, segments, _ = cells
    lanes = lane_count(matrix)
    for place in range(2 * segments + 1):
        store(matrix, place, splat(matrix, 0))
    for row in range(tile.height if has_edges else 0):
        at = 2 * (row % segments) * lanes + row // segments
        matrix[at], matrix[at + lanes] = (
            edges[tile.before + 2 * row],
            edges[tile.before + 2 * row + 1],
        )


@compiled
def _cell(cells: Any, row: int, column: int, gap_extend: int) -> tuple[int, int]:
    """H and E."""
    matrix, segments, stride = cells
    lanes, segment = lane_count(matrix), row % segments
    lane = offset(matrix, (column + 1) * stride + row // segments)
    carried = lane[2 * segments * lanes] - segment * gap_extend
    return max(lane[2 * segment * lanes], carried), lane[(2 * segment + 1) * lanes]


@compiled
def _fill(
    control: Pointer,
    tile: Any,
    cells: Any,
    sides: Pointers,
    gaps: tuple[int, int],
    has_edges: int,
    edges: Pointer,
) -> None:
    (matrix, segments, stride), (profile, subject, codes) = cells, sides
    lanes, zero = lane_count(matrix), splat(matrix, 0)
    first, extend = splat(matrix, gaps[0]), splat(matrix, gaps[1])
    to_last_segment = splat(matrix, min((segments - 1) * gaps[1], highest(matrix)))
    to_next_lane = splat(matrix, min(segments * gaps[1], highest(matrix)))
    carry = best = zero
    best_row = best_column = -1
    for column in range(tile.width):
        if is_stopped(control):
            return
        last = maximum(load(matrix, 2 * segments - 2), subtract_to_zero(carry, to_last_segment))
        corner, down, top = shift(last, zero), zero, zero
        if has_edges:
            corner = shift(last, splat(matrix, edges[tile.above + 2 * column]))
            down = shift(zero, splat(matrix, edges[tile.above + 2 * column + 1]))

        scores = offset(profile, codes[subject[column]] * segments * lanes)
        before, matrix = matrix, offset(matrix, stride)
        for segment in range(segments):
            left = maximum(load(before, 2 * segment), carry)
            across = subtract_to_zero(load(before, 2 * segment + 1), extend)
            across = maximum(across, subtract(left, first))
            score = maximum(add(corner, load(scores, segment)), across)
            store(matrix, 2 * segment, maximum(score, down))
            store(matrix, 2 * segment + 1, across)
            down = maximum(subtract(down, extend), subtract(score, first))
            corner, carry, top = left, subtract_to_zero(carry, extend), maximum(top, score)

        down = running_maximum(maximum(down, zero), to_next_lane)
        carry = shift(down, zero)
        store(matrix, 2 * segments, carry)
        if has_edges:
            edges[tile.below + 2 * column] = last_lane(last)
            edges[tile.below + 2 * column + 1] = last_lane(down)
        if first_above(top, best) < lanes:
            most = largest(top)
            lane, segment = first_above(top, splat(matrix, most - 1)), 0
            while matrix[2 * segment * lanes + lane] < most:
                segment += 1
            best, best_row, best_column = splat(matrix, most), lane * segments + segment, column
    if not tile.move:
        tile.score, tile.row, tile.column = last_lane(best), best_row, best_column


@compiled
def _walk(
    tile: Any,
    cells: Any,
    sides: Pointers,
    gaps: tuple[int, int],
    has_edges: int,
    edges: Pointer,
    moves: Pointer,
) -> None:
    """Back to the alignment's start or off the tile, by the rules in `paths`."""
    (profile, subject, codes), (first, extend) = sides, gaps
    segments, lanes = cells[1], lane_count(profile)
    score, row, column, move = tile.score, tile.row, tile.column, tile.move or PAIR
    while score and row >= 0 and column >= 0:
        here, across = _cell(cells, row, column, extend)
        if move != PAIR and here - first != score:
            score += extend
        else:
            corner = edges[tile.above + 2 * column] if has_edges else 0
            if row:
                corner = _cell(cells, row - 1, column - 1, extend)[0]
            place = (codes[subject[column]] * segments + row % segments) * lanes + row // segments
            if here == corner + profile[place]:
                move, score = PAIR, corner
            else:
                move, score = GAP_IN_QUERY if here == across else GAP_IN_SUBJECT, here
        tile.moves_at -= 1
        moves[tile.moves_at] = move
        row -= move != GAP_IN_QUERY
        column -= move != GAP_IN_SUBJECT
    tile.score, tile.row, tile.column, tile.move = score, row, column, move
