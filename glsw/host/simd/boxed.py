"""A pair's further alignments: each is the best that uses no cell in the box of an earlier one.

As in Waterman and Eggert (1987), only what a new box changes is computed again. The matrix is cut
into tiles, whose edges and best cells are kept. A tile is filled again if the box touches it, or if
an edge that comes into it has changed. A tournament of the tiles gives the best cell.

A cell in a box holds zeros, which no alignment can build on.
"""

from typing import Any, NamedTuple

from numba import carray

from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, PAIR
from glsw.host.simd.records import BOX, BOXED_PAIR
from glsw.host.simd.vectors import (
    Pointer,
    add,
    add_saturating,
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
)
from glsw.host.simd.vectors import subtract_to_zero as minus

_SCORE, _COLUMN, _ROW, _IS_STALE, _NOTE = range(5)


class Matrix(NamedTuple):
    height: int  # a multiple of the lanes
    rows: int  # of those, the query's
    width: int
    side: int
    down: int  # tiles in a band, which is a column of tiles
    tile_count: int
    gap_first: int
    gap_extend: int
    profile: Pointer  # [code, row]
    subject: Pointer
    codes: Pointer
    above: Pointer  # [row of tiles, column]: the corner and the F for the tile's first cell
    before: Pointer  # [band, H or E, row]
    cells: Pointer  # of one tile: [column, H or E, row], from the edge before it
    walls: Pointer  # of that tile, as [column, row]: the highest integer in a box, and else 0
    notes: Pointer  # for each tile
    winners: Pointer  # a binary tree whose leaves are the tiles
    lists: Pointer  # each band's first link; then the links, as (box, next link)
    boxes: Any


def further(
    control: Pointer,
    pairs: Pointer,
    pair_count: int,
    table: Pointer,  # [code, row]
    row_count: int,
    code_count: int,
    rows: Pointer,
    letters: Pointer,
    codes: Pointer,
    gap_first: int,
    gap_extend: int,
    boxes: Pointer,
    moves: Pointer,
    profile: Pointer,  # this and the rest are one thread's scratch
    edges: Pointer,
    cells: Pointer,
    walls: Pointer,
    numbers: Pointer,
) -> None:
    lanes = lane_count(table)
    while not is_stopped(control):
        number = claim_task(control)
        if number >= pair_count:
            return
        pair = carray(pairs, pair_count, BOXED_PAIR)[number]
        height, width, side = (pair.height + lanes - 1) // lanes * lanes, pair.width, pair.side
        down, across = (height + side - 1) // side, (width + side - 1) // side
        for code in range(code_count):
            for row in range(pair.height):
                profile[code * height + row] = table[code * row_count + rows[pair.top + row]]
        count, before = down * across, offset(edges, 2 * width * (down + 1))
        sizes = height, pair.height, width, side, down, count, gap_first, gap_extend
        memory = profile, offset(letters, pair.left), codes, edges, before, cells, walls
        books = numbers, offset(numbers, _NOTE * count), offset(numbers, (_NOTE + 2) * count)
        matrix = Matrix(*sizes, *memory, *books, carray(boxes, pair.end_box, BOX))
        _start(matrix)
        pair.found = _search(control, matrix, pair, moves)


@compiled
def _start(m: Matrix) -> None:
    for place in range(2 * m.width):
        m.above[place] = 0
    for place in range(2 * m.height):
        m.before[place] = 0
    for tile in range(m.tile_count):
        m.notes[_NOTE * tile + _IS_STALE] = 1
        m.winners[tile], m.winners[m.tile_count + tile] = 0, tile
    for band in range(m.tile_count // m.down):
        m.lists[band] = 0


@compiled
def _search(control: Pointer, m: Matrix, pair: Any, moves: Pointer) -> int:
    link, at = m.tile_count // m.down, pair.end_move
    for number in range(pair.first_box, pair.end_box - 1):
        box, is_first = m.boxes[number], number == pair.first_box
        for band in range(box.left // m.side, (box.right - 1) // m.side + 1):
            m.lists[link], m.lists[link + 1], m.lists[band] = number, m.lists[band], link
            link += 2
            for line in range(box.top // m.side, (box.bottom - 1) // m.side + 1):
                m.notes[_NOTE * (band * m.down + line) + _IS_STALE] = 1
        _refresh(control, m, 0 if is_first else box.left // m.side)
        best, new = offset(m.notes, _NOTE * m.winners[1]), m.boxes[number + 1]
        if is_stopped(control) or best[_SCORE] < pair.floor:
            return int(number + 1 - pair.first_box)
        new.score, new.bottom, new.right = best[_SCORE], best[_ROW] + 1, best[_COLUMN] + 1
        if not _walk(control, m, new, moves, pair.first_move, at):
            return -1
        at = new.first_move
    return int(pair.end_box - pair.first_box)


@compiled
def _refresh(control: Pointer, m: Matrix, first_band: int) -> None:
    for band in range(first_band, m.tile_count // m.down):
        was_stale = False
        for tile in range(band * m.down, (band + 1) * m.down):
            if m.notes[_NOTE * tile + _IS_STALE]:
                was_stale = True
                _fill(control, m, tile, 0)
                _play(m, tile)
        if is_stopped(control) or not was_stale:
            return


@compiled
def _play(m: Matrix, tile: int) -> None:
    """Of equal cells, the one earliest in the subject wins, and then the earliest in the query."""
    node = (m.tile_count + tile) // 2
    while node:
        one, other = m.winners[2 * node], m.winners[2 * node + 1]
        a, b = offset(m.notes, _NOTE * one), offset(m.notes, _NOTE * other)
        is_first = (-a[_SCORE], a[_COLUMN], a[_ROW]) <= (-b[_SCORE], b[_COLUMN], b[_ROW])
        m.winners[node] = one if is_first else other
        node //= 2


@compiled
def _raise_walls(m: Matrix, top: int, height: int, left: int, right: int) -> int:
    """Returns their stride, which is 0 in a tile that no box touches."""
    for row in range(height):
        m.walls[row] = highest(m.walls) if top + row >= m.rows else 0
    link, stride = m.lists[left // m.side], 0
    while link:
        box, link = m.boxes[m.lists[link]], m.lists[link + 1]
        if box.bottom <= top or box.top >= top + height:
            continue
        if not stride:
            stride, vectors = height, height // lane_count(m.walls)
            for vector in range(vectors, vectors * (right - left)):
                store(m.walls, vector, load(m.walls, vector - vectors))
        for column in range(max(box.left, left), min(box.right, right)):
            walls = offset(m.walls, (column - left) * stride)
            for row in range(max(box.top - top, 0), min(box.bottom - top, height)):
                walls[row] = highest(walls)
    return stride


@compiled
def _fill(control: Pointer, m: Matrix, tile: int, stride: int) -> None:
    """With a `stride`, every column stays in `cells`."""
    band, line, lanes = tile // m.down, tile % m.down, lane_count(m.cells)
    top, left, note = line * m.side, band * m.side, offset(m.notes, _NOTE * tile)
    height, cells = min(m.side, m.height - top), m.cells
    above, before = offset(m.above, 2 * line * m.width), offset(m.before, 2 * band * m.height + top)
    below, after = offset(above, 2 * m.width), offset(before, 2 * m.height)
    for row in range(height):
        cells[row], cells[height + row] = before[row], before[m.height + row]
    note[_SCORE] = note[_COLUMN] = note[_ROW] = note[_IS_STALE] = 0
    moves_below = moves_after = False
    right = min(left + m.side, m.width)
    wall_stride = _raise_walls(m, top, height, left, right)
    for column in range(left, right):
        if is_stopped(control):
            return
        walls = offset(m.walls, (column - left) * wall_stride)
        scores = offset(m.profile, m.codes[m.subject[column]] * m.height + top)
        corner, down = splat(cells, above[2 * column]), splat(cells, above[2 * column + 1])
        corner, down, best = _column(
            m, cells, stride, height // lanes, (scores, walls), corner, down
        )
        cells, edge = offset(cells, stride), (last_lane(corner), last_lane(down))
        moves_below |= (below[2 * column], below[2 * column + 1]) != edge
        below[2 * column], below[2 * column + 1] = edge
        if first_above(best, splat(cells, note[_SCORE])) < lanes:
            most, row = largest(best), 0
            while cells[row] < most:
                row += 1
            note[_SCORE], note[_COLUMN], note[_ROW] = most, column, top + row
    for row in range(height):
        moves_after |= (after[row], after[m.height + row]) != (cells[row], cells[height + row])
        after[row], after[m.height + row] = cells[row], cells[height + row]
    if moves_below and line + 1 < m.down:
        note[_NOTE + _IS_STALE] = 1
    if moves_after and tile + m.down < m.tile_count:
        note[_NOTE * m.down + _IS_STALE] = 1


@compiled
def _column(
    m: Matrix, cells: Pointer, stride: int, vectors: int, given: Any, corner: Any, down: Any
) -> tuple[Any, Any, Any]:
    """The last lanes of `corner` and `down` come in from above, and go out below."""
    first, extend = splat(cells, m.gap_first), splat(cells, m.gap_extend)
    new, zero, one = offset(cells, stride), splat(cells, 0), splat(cells, 1)
    best, (scores, walls) = zero, given
    for vector in range(vectors):
        left, wall = load(cells, vector), load(walls, vector)
        if first_above(one, wall) == lane_count(cells):
            score = across = down = zero
        else:
            across = maximum(minus(load(cells, vectors + vector), extend), minus(left, first))
            score = minus(maximum(add(shift(left, corner), load(scores, vector)), across), wall)
            across, opened = minus(across, wall), minus(score, first)
            down = running_maximum(minus(shift(opened, down), wall), add_saturating(wall, extend))
            score, down = maximum(score, down), maximum(minus(down, extend), opened)
        store(new, vector, score)
        store(new, vectors + vector, across)
        corner, best = left, maximum(best, score)
    return corner, down, best


@compiled
def _walk(control: Pointer, m: Matrix, box: Any, moves: Pointer, least: int, end: int) -> bool:
    """From the box's last cell, by the rules in `paths`. False if there is no room."""
    score, row, column, move, at = box.score, box.bottom - 1, box.right - 1, PAIR, end
    top, left, height = m.height, m.width, 0
    while score:
        if row < top or column < left:
            top, left = row - row % m.side, column - column % m.side
            height = min(m.side, m.height - top)
            _fill(control, m, left // m.side * m.down + top // m.side, 2 * height)
        if at == least or is_stopped(control):
            return False
        cell = offset(m.cells, 2 * height * (column - left + 1) + row - top)
        if move != PAIR and cell[0] - m.gap_first != score:
            score += m.gap_extend
        else:
            corner = m.above[2 * (top // m.side * m.width + column)]
            if row > top:
                corner = offset(cell, -2 * height - 1)[0]
            if cell[0] == corner + m.profile[m.codes[m.subject[column]] * m.height + row]:
                move, score = PAIR, corner
            else:
                move, score = GAP_IN_QUERY if cell[0] == cell[height] else GAP_IN_SUBJECT, cell[0]
        at -= 1
        moves[at] = move
        row -= move != GAP_IN_QUERY
        column -= move != GAP_IN_SUBJECT
    box.top, box.left, box.first_move, box.move_count = row + 1, column + 1, at, end - at
    return True
