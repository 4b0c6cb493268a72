"""Felsenstein's pruning for four states, in double precision.

A tile holds PATTERNS site patterns of one node and rate category: a row for each state, then a row
that counts how often each pattern was scaled up by 2 ** SCALE_BITS. LLVM vectorises along the rows.
A block of patterns goes through all of a request's updates, so that its tiles stay in the cache.
"""

from typing import Any

from glsw.host.simd.pruning_layout import (
    EIGENVALUES,
    FREQUENCIES,
    LEFT,
    MODEL_SIZE,
    PATTERNS,
    PINV,
    RATES,
    SCALE_BITS,
    TILE,
)
from glsw.host.simd.vectors import Pointer, compiled, offset

_UP, _DOWN = 2.0**SCALE_BITS, 2.0**-SCALE_BITS
_COUNTS = 4 * PATTERNS


@compiled
def _exp_minus_one(x: float) -> float:
    """For x <= 0, without libm: a series at a small fraction of x, which is then doubled."""
    if x < -40.0:
        return -1.0
    doublings = 0
    while x < -1 / 64:
        x *= 0.5
        doublings += 1
    value = 1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040)))
    value = x + x * x * (1 / 2 + x * (1 / 6 + x * value))
    for _ in range(doublings):
        value *= value + 2.0
    return value


@compiled
def _transition(model: Pointer, length: float, matrix: Pointer) -> None:
    for at in range(16):
        matrix[at] = 1.0 if at % 5 == 0 else 0.0
    for k in range(3):
        decay = _exp_minus_one(model[EIGENVALUES + k] * length)
        for at in range(16):
            matrix[at] += decay * model[4 * k + at // 4] * model[LEFT + 4 * k + at % 4]
    for at in range(16):
        matrix[at] = abs(matrix[at])  # 0 may round below 0


@compiled
def _row(values: Pointer, at: int, step: int) -> Any:
    return values[at], values[at + step], values[at + 2 * step], values[at + 3 * step]


@compiled
def _dot(a: Any, b: Any) -> Any:
    return (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])


@compiled
def _join(p: Pointer, first: Pointer, q: Pointer, second: Pointer, result: Pointer) -> None:
    pa, pc, pg, pt = _row(p, 0, 1), _row(p, 4, 1), _row(p, 8, 1), _row(p, 12, 1)
    qa, qc, qg, qt = _row(q, 0, 1), _row(q, 4, 1), _row(q, 8, 1), _row(q, 12, 1)
    for at in range(PATTERNS):
        x, y = _row(first, at, PATTERNS), _row(second, at, PATTERNS)
        count = first[_COUNTS + at] + second[_COUNTS + at]
        a, c = _dot(pa, x) * _dot(qa, y), _dot(pc, x) * _dot(qc, y)
        g, t = _dot(pg, x) * _dot(qg, y), _dot(pt, x) * _dot(qt, y)
        # Each child may be nearly a whole scaling down, so their product may need two.
        total = (a + c) + (g + t)
        once, twice = total < _DOWN, total < _DOWN * _DOWN
        factor = (_UP if once else 1.0) * (_UP if twice else 1.0)
        result[at], result[PATTERNS + at] = a * factor, c * factor
        result[2 * PATTERNS + at], result[3 * PATTERNS + at] = g * factor, t * factor
        result[_COUNTS + at] = count + (1.0 if once else 0.0) + (1.0 if twice else 0.0)


@compiled
def _sites(
    model: Pointer, root: Pointer, shared: Pointer, categories: int, sites: Pointer, counts: Pointer
) -> None:
    """Each pattern's likelihood, at the scale of its largest term."""
    frequencies, pinv = _row(model, FREQUENCIES, 1), model[PINV]
    share = (1.0 - pinv) / categories
    for at in range(PATTERNS):
        sites[at] = pinv * _dot(frequencies, _row(shared, at, PATTERNS))
        counts[at] = 0.0
    for category in range(categories):
        tile = offset(root, category * TILE)
        for at in range(PATTERNS):
            term, total = share * _dot(frequencies, _row(tile, at, PATTERNS)), sites[at]
            own, so_far = tile[_COUNTS + at], counts[at]
            leads = (total == 0.0) | ((term > 0.0) & (own < so_far))
            gap = abs(own - so_far)
            factor = (_DOWN if gap > 0 else 1.0) * (_DOWN if gap > 1 else 1.0) * (gap < 3)
            sites[at] = term + total * factor if leads else total + term * factor
            counts[at] = own if leads else so_far


def prune(
    partials: Pointer,  # [slot, block, category, tile]
    tips: Pointer,  # [tip, block, tile]; then the states that all tips share
    taxa: int,
    blocks: int,
    categories: int,
    requests: Pointer,  # each has its model, the number of its updates, and those
    request_count: int,
    matrices: Pointer,  # scratch: [update, child, category, from, to]
    root: Pointer,  # scratch: [category, tile]
    sites: Pointer,  # out: [request, likelihood or count of scalings, pattern]
) -> None:
    model = requests
    for request in range(request_count):
        count, updates = int(model[MODEL_SIZE]), offset(model, MODEL_SIZE + 1)
        for branch in range(2 * count):
            length = updates[5 * (branch // 2) + 3 + branch % 2]
            for category in range(categories):
                matrix = offset(matrices, 16 * (branch * categories + category))
                _transition(model, length * model[RATES + category], matrix)
        for block in range(blocks):
            for update in range(count):
                slot = int(updates[5 * update])
                one, other = int(updates[5 * update + 1]), int(updates[5 * update + 2])
                for category in range(categories):
                    at, size = (block * categories + category) * TILE, blocks * categories * TILE
                    first, second = (
                        offset(partials, one * size + at),
                        offset(partials, other * size + at),
                    )
                    if one < 0:
                        first = offset(tips, (~one * blocks + block) * TILE)
                    if other < 0:
                        second = offset(tips, (~other * blocks + block) * TILE)
                    result = offset(root, category * TILE)
                    if slot >= 0:
                        result = offset(partials, slot * size + at)
                    p = offset(matrices, 16 * (2 * update * categories + category))
                    _join(p, first, offset(p, 16 * categories), second, result)
            shared = offset(tips, (taxa * blocks + block) * TILE)
            own = offset(sites, (2 * request * blocks + block) * PATTERNS)
            _sites(model, root, shared, categories, own, offset(own, blocks * PATTERNS))
        model = offset(updates, 5 * count)
