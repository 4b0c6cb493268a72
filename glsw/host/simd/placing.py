"""Compares reads with every anchored site of a chunk. compare.glsl explains the terms."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from glsw.host.simd.placing_layout import HIT_FIELDS, LEAST_ROOM, TILE_WORDS
from glsw.host.simd.vectors import (
    Pointer,
    bit_count,
    claim_task,
    compiled,
    first_above,
    is_stopped,
    lane_count,
    load,
    offset,
    splat,
)

_WORD = 0xFFFFFFFF


def _ones(builder: Any, bits: Any) -> Any:
    kind = bits.type
    name = f"v{kind.count}i32" if isinstance(kind, ir.VectorType) else "i64"
    function = ir.FunctionType(kind, [kind])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function, f"llvm.ctpop.{name}"), [bits]
    )


def _typed_mismatches(_: Any, high: Any, low: Any, a: Any, c: Any, t: Any, g: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        def either(bits: Any, if_clear: Any, if_set: Any) -> Any:
            return builder.xor(if_clear, builder.and_(bits, builder.xor(if_clear, if_set)))

        high, low, a, c, t, g = values
        return _ones(builder, either(high, either(low, a, c), either(low, t, g)))

    return high(*[high] * 6), generate


_mismatches = intrinsic(_typed_mismatches)  # of integers, or in each lane of vectors


def compare(
    control: Pointer,
    state: Pointer,  # hits found; and if they filled the room, the tile and read to go on from
    planes: Pointer,
    anchors: Pointer,
    anchor_words: int,
    owned: int,
    minus: int,
    is_at_end: int,
    read_count: int,
    limits: Pointer,
    heads: Pointer,
    bodies: Pointer,
    words_per_read: int,
    places: Pointer,  # this and the next two are one thread's scratch
    highs: Pointer,
    lows: Pointer,
    hits: Pointer,
    room: int,
) -> None:
    tile, first_read, found, lanes = state[1], state[2], 0, lane_count(highs)
    state[1] = -1
    while not is_stopped(control):
        if tile < 0:
            tile, first_read = claim_task(control), 0
        if tile * TILE_WORDS >= anchor_words:
            break
        count = 0
        for word in range(tile * TILE_WORDS, min((tile + 1) * TILE_WORDS, anchor_words)):
            bits = anchors[2 * word + minus] & _WORD
            while bits:
                anchor = 32 * word + 31 - bit_count(~bits & bits - 1)
                bits &= bits - 1
                places[count] = anchor
                highs[count] = _window(planes, anchor - 32 * is_at_end)
                lows[count] = _window(offset(planes, 1), anchor - 32 * is_at_end)
                count += 1
        for read in range(first_read, read_count):
            if found + LEAST_ROOM > room:
                state[0], state[1], state[2] = found, tile, read
                return
            length, allowance = limits[2 * read] & _WORD, limits[2 * read + 1] & _WORD
            head, bound = offset(heads, 4 * read), splat(highs, allowance)
            a, c = splat(highs, head[0]), splat(highs, head[1])
            t, g = splat(highs, head[2]), splat(highs, head[3])
            for vector in range((count + lanes - 1) // lanes):
                counts = _mismatches(load(highs, vector), load(lows, vector), a, c, t, g)
                lane = first_above(bound, counts)
                if lane == lanes:
                    continue
                body = offset(bodies, 4 * read * words_per_read)
                for site in range(vector * lanes + lane, min((vector + 1) * lanes, count)):
                    start = places[site] - length * is_at_end
                    mismatches = _whole(planes, start, owned, body, length, allowance)
                    if mismatches < allowance:
                        hit = offset(hits, HIT_FIELDS * found)
                        hit[0], hit[1], hit[2] = read, mismatches, start
                        found += 1
        tile = -1
    state[0] = found


@compiled
def _window(plane: Pointer, start: int) -> Any:
    at, shift = 4 * ((start >> 5) + 1), start & 31
    return ((plane[at] & _WORD) << shift | (plane[at + 4] & _WORD) >> 32 - shift) & _WORD


@compiled
def _whole(
    planes: Pointer, start: int, owned: int, body: Pointer, length: int, allowance: int
) -> Any:
    """The read's mismatches, or at least `allowance` if it does not fit."""
    if start < 0 or start >= owned:
        return allowance
    mismatches = 0
    for done in range(0, length, 32):
        at, word = start + done, offset(body, done >> 3)
        high, low = _window(planes, at), _window(offset(planes, 1), at)
        a, c, t, g = word[0] & _WORD, word[1] & _WORD, word[2] & _WORD, word[3] & _WORD
        mismatches += _mismatches(high, low, a, c, t, g)
        if mismatches >= allowance:
            break
        firsts = _window(offset(planes, 3), at) & (_WORD if done else _WORD >> 1)
        if (_window(offset(planes, 2), at) | firsts) >> max(0, 32 - length + done):
            return allowance
    return mismatches
