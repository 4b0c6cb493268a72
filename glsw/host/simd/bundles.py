"""The scan, with a subject in each lane (Rognes 2011).

It takes a strip of columns at a time: looks up their scores for each row of the table, and then
runs down the profiles with four columns in registers. `edges` carries each row's H and gap to the
next four. Values are kept as their distance above the lowest integer, so that saturation is the
floor of zero, and the highest integer marks an overflow.
"""

from numba import carray

from glsw.host.simd.records import CODES, STRIP, UNIT
from glsw.host.simd.vectors import (
    Pointer,
    Vector,
    claim_task,
    compiled,
    highest,
    is_stopped,
    lane_count,
    load,
    look_up,
    maximum,
    offset,
    splat,
    store,
)
from glsw.host.simd.vectors import add_saturating as plus
from glsw.host.simd.vectors import subtract_saturating as minus

Vectors = tuple[Vector, ...]


@compiled
def _cell(paired: Vector, down: Vector, across: Vector, costs: Vectors) -> Vectors:
    """Gotoh's recurrence: H, and the gaps that go on down and across."""
    _, first, extend, _ = costs
    score = maximum(maximum(paired, down), across)
    opened = minus(score, first)
    return score, maximum(minus(down, extend), opened), maximum(minus(across, extend), opened)


@compiled
def _exact(
    rows: Pointer, height: int, scores: Pointer, edges: Pointer, best: Vector, costs: Vectors
) -> Vector:
    corner = h0 = h1 = h2 = down0 = down1 = down2 = down3 = costs[0]
    for row in range(height):
        at = offset(scores, rows[row])
        m0, m1 = plus(corner, load(at, 0)), plus(h0, load(at, 1))
        m2, m3 = plus(h1, load(at, 2)), plus(h2, load(at, 3))
        best = maximum(best, maximum(maximum(m0, m1), maximum(m2, m3)))
        corner, across = load(edges, 2 * row), load(edges, 2 * row + 1)
        h0, down0, across = _cell(m0, down0, across, costs)
        h1, down1, across = _cell(m1, down1, across, costs)
        h2, down2, across = _cell(m2, down2, across, costs)
        h3, down3, across = _cell(m3, down3, across, costs)
        store(edges, 2 * row, h3)
        store(edges, 2 * row + 1, across)
    return best


@compiled
def _bound(
    rows: Pointer, height: int, scores: Pointer, edges: Pointer, best: Vector, costs: Vectors
) -> Vector:
    """The recurrence of wavefront_column.glsl, transposed: a row's four cells share their gaps."""
    _, first, extend, crossing = costs
    opening = minus(first, extend)
    corner = h0 = h1 = h2 = down = costs[0]
    for row in range(height):
        at = offset(scores, rows[row])
        m0, m1 = plus(corner, load(at, 0)), plus(h0, load(at, 1))
        m2, m3 = plus(h1, load(at, 2)), plus(h2, load(at, 3))
        top = maximum(maximum(m0, m1), maximum(m2, m3))
        corner, across = load(edges, 2 * row), load(edges, 2 * row + 1)
        best, entering = maximum(best, top), maximum(down, across)
        gap = maximum(entering, minus(top, opening))
        h0, h1, h2 = maximum(m0, entering), maximum(m1, gap), maximum(m2, gap)
        across = maximum(minus(across, crossing), minus(top, first))
        down = minus(gap, extend)
        store(edges, 2 * row, maximum(m3, gap))
        store(edges, 2 * row + 1, across)
    return best


@compiled
def _read_strip(
    subjects: tuple[Pointer, ...], slot: int, count: int, column: int, strip: Pointer
) -> None:
    letters, codes, starts, lengths = subjects
    lanes = lane_count(strip)
    for place in range(STRIP):
        store(strip, place, splat(strip, CODES - 1))
    for lane in range(count):
        start = starts[slot + lane] + column
        for place in range(min(STRIP, lengths[slot + lane] - column)):
            strip[place * lanes + lane] = codes[letters[start + place]]


def scan(
    control: Pointer,
    units: Pointer,
    unit_count: int,
    table: Pointer,  # [row, code]; the last code fills out subjects
    rows: Pointer,  # where each profile position's row is in `scores`
    offsets: Pointer,
    letters: Pointer,
    codes: Pointer,
    starts: Pointer,  # by slot, the longest first
    lengths: Pointer,
    gap_first: int,
    gap_extend: int,
    bounded: int,
    limit: int,  # a value this high is written as `overflow`
    overflow: int,
    values: Pointer,  # [profile, slot]
    slot_count: int,
    strip: Pointer,  # this and the rest are one thread's scratch
    scores: Pointer,
    edges: Pointer,
    bests: Pointer,
) -> None:
    lanes, lowest = lane_count(table), -highest(table) - 1
    zero, crossing = splat(table, lowest), splat(table, min(gap_first, 4 * gap_extend))
    costs = zero, splat(table, gap_first), splat(table, gap_extend), crossing
    while True:
        number = claim_task(control)
        if number >= unit_count:
            return
        unit = carray(units, unit_count, UNIT)[number]
        bounds, profiles = (
            offset(offsets, unit.first_profile),
            unit.end_profile - unit.first_profile,
        )
        for slot in range(unit.first_slot, unit.end_slot, lanes):
            count = min(lanes, unit.end_slot - slot)
            for place in range(2 * (bounds[profiles] - bounds[0])):
                store(edges, place, zero)
            for profile in range(profiles):
                store(bests, profile, zero)

            for column in range(0, lengths[slot], STRIP):
                if is_stopped(control):
                    return
                _read_strip((letters, codes, starts, lengths), slot, count, column, strip)
                _look_up_strip(table, unit.first_row, unit.end_row, strip, scores)
                _run_down(rows, bounds, profiles, scores, edges, bests, costs, bounded)

            for profile in range(profiles):
                line = offset(values, (unit.first_profile + profile) * slot_count + slot)
                for lane in range(count):
                    value = bests[profile * lanes + lane] - lowest
                    line[lane] = value if value < limit else overflow


@compiled
def _look_up_strip(table: Pointer, first: int, end: int, strip: Pointer, scores: Pointer) -> None:
    for place in range(STRIP):
        codes = load(strip, place)
        for row in range(end - first):
            store(scores, row * STRIP + place, look_up(offset(table, (first + row) * CODES), codes))


@compiled
def _run_down(
    rows: Pointer,
    bounds: Pointer,
    profiles: int,
    scores: Pointer,
    edges: Pointer,
    bests: Pointer,
    costs: Vectors,
    bounded: int,
) -> None:
    lanes = lane_count(scores)
    for profile in range(profiles):
        own, height = offset(rows, bounds[profile]), bounds[profile + 1] - bounds[profile]
        best = load(bests, profile)
        for column in range(0, STRIP, 4):  # more at once would not fit in 16 registers
            four = offset(scores, column * lanes)
            if bounded:
                best = _bound(own, height, four, edges, best, costs)
            else:
                best = _exact(own, height, four, edges, best, costs)
        store(bests, profile, best)
        edges = offset(edges, 2 * height * lanes)
