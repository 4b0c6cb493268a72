"""Low-complexity stretches, which align well by chance: SEG for protein, and DUST for DNA."""

import functools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from glsw.host.alphabets import DNA, PROTEIN, Alphabet
from glsw.host.scoring.matrices import load_matrix
from glsw.host.sequences import Bytes, Indices, distinct, gathered, offsets_of, spans, translated

Mask = NDArray[np.bool_]

_CHUNK = 1 << 16  # keeps temporary arrays in the cache
_BYTE_CHUNK = 1 << 19
_PROTEIN_CODES, _DNA_CODES = PROTEIN.codes(), DNA.codes()
_AMINO_ACIDS, _BASES = 20, 4  # higher codes are ambiguous

# The defaults of NCBI's segmasker. Entropies are in bits.
_SEG_WINDOW = 12
_SEG_TRIGGER_ENTROPY = 2.2
_SEG_EXTENSION_ENTROPY = 2.5
_SEG_LONGEST_TRIM = 50
# How much n * log2(n) grows when a letter that was seen n times is seen again.
_ENTROPY_STEPS = np.diff([n * math.log2(max(n, 1)) for n in range(_SEG_WINDOW + 1)])

# The defaults of NCBI's dustmasker.
_DUST_WINDOW = 64
_DUST_THRESHOLD = 2.0

_SHORTEST_SUSPECT = 30
_SUSPECT_DUST_THRESHOLD = 4.0  # reached by 30 letters of a triplet repeat
# A stretch above it must make up for its first triplets, which cannot repeat that often. Those of
# a run of one base fall short by 6, and those of two bases by 16. Less excess masks under 30 bases.
_LEAST_EXCESS = 16
# A protein is judged in windows of 128 letters. The limit was chosen on reversed real proteins,
# whose hits are all false.
_BIAS_BLOCK = 16
_BIAS_BLOCKS_PER_WINDOW = 8
_LARGEST_BIAS = 64
_MEAN_UNBIASED_SCORE = -0.95  # in BLOSUM62


def low_complexity(letters: Bytes, offsets: Indices, alphabet: Alphabet) -> Mask:
    """Which ASCII letters of some sequences, end to end, lie in a low-complexity stretch."""
    if alphabet == DNA:
        codes, is_letter = _kept_apart(_DNA_CODES[letters], offsets, _DUST_WINDOW)
        return _dust(codes, _DUST_THRESHOLD)[is_letter]
    codes, is_letter = _kept_apart(_PROTEIN_CODES[letters], offsets, 1)
    mask = np.zeros(len(codes), np.bool_)
    for start, stop in _seg_stretches(codes):
        mask[start:stop] = True
    return mask[is_letter]


def suspects(letters: Bytes, offsets: Indices, alphabet: Alphabet) -> Indices:
    """Those of some queries that are likely to draw significant hits from unrelated sequences."""
    lengths = np.diff(offsets)
    if not (is_long := lengths >= _SHORTEST_SUSPECT).any():
        return np.zeros(0, np.int64)
    if alphabet == PROTEIN:
        biases = _strongest_biases(_PROTEIN_CODES[letters], offsets)
        return np.flatnonzero(is_long & (biases > _LARGEST_BIAS))
    codes = translated(letters, _DNA_CODES)
    excess = np.add.reduceat(_excess_repeats(codes), offsets[:-1], dtype=np.uint32)
    likely = np.flatnonzero(is_long & (excess >= _LEAST_EXCESS))
    codes, offsets = gathered(codes, offsets[likely], lengths[likely]), offsets_of(lengths[likely])
    codes, _ = _kept_apart(codes, offsets, _DUST_WINDOW)
    starts, stops = _runs(_dust(codes, _SUSPECT_DUST_THRESHOLD)).T
    ends = offsets[1:] + _DUST_WINDOW * np.arange(len(likely))
    return likely.take(distinct(ends.searchsorted(starts[stops - starts >= _SHORTEST_SUSPECT])))


def _kept_apart(codes: Bytes, offsets: Indices, gap: int) -> tuple[Bytes, Mask]:
    """With `gap` ambiguous letters after each sequence; and which letters are the sequences'."""
    counts = np.stack([np.diff(offsets), np.full(len(offsets) - 1, gap)], axis=1).ravel()
    is_letter = np.repeat(np.arange(len(counts)) % 2 == 0, counts)
    spread = np.full(len(is_letter), _AMINO_ACIDS, np.uint8)
    spread[is_letter] = codes
    return spread, is_letter


def _strongest_biases(codes: Bytes, offsets: Indices) -> NDArray[np.float64]:
    """The most that composition alone adds to a window's score against a shuffle of itself.

    Unlike entropy, this sees long mild biases, and those towards similar letters such as E and K.
    """
    blocks = -(-np.diff(offsets) // _BIAS_BLOCK)
    first_blocks = offsets_of(blocks)
    cells = spans((first_blocks[:-1] + 1) * _BIAS_BLOCK, np.diff(offsets)) // _BIAS_BLOCK
    size = (int(first_blocks[-1]) + 1) * PROTEIN.size
    by_block = np.bincount(cells * PROTEIN.size + codes, minlength=size)
    totals = by_block.reshape(-1, PROTEIN.size)[:, :_AMINO_ACIDS].cumsum(axis=0)
    widths = np.minimum(blocks, _BIAS_BLOCKS_PER_WINDOW)
    windows = blocks - widths + 1
    starts = spans(first_blocks[:-1], windows)
    counts = totals[starts + np.repeat(widths, windows)] - totals[starts]
    table = load_matrix("BLOSUM62").table[:_AMINO_ACIDS, :_AMINO_ACIDS]
    of_all_pairs = (counts @ table * counts).sum(axis=1) - counts @ table.diagonal()
    lengths = counts.sum(axis=1)
    biases = of_all_pairs / np.maximum(lengths - 1, 1) - _MEAN_UNBIASED_SCORE * lengths
    return np.asarray(np.maximum.reduceat(biases, offsets_of(windows)[:-1]))


def _excess_repeats(codes: Bytes) -> Bytes:
    """How far each triplet's repeats in DUST's window exceed the suspects' threshold."""
    excess, least = np.zeros(len(codes), np.uint8), int(_SUSPECT_DUST_THRESHOLD)
    for start in range(0, len(codes), _BYTE_CHUNK):
        first = max(start - _DUST_WINDOW, 0)
        triplets = _triplets(codes[first : start + _BYTE_CHUNK + 2] & np.uint8(_BASES - 1))
        repeats = np.zeros(len(triplets), np.uint8)
        for back in range(1, _DUST_WINDOW - 2):
            repeats[back:] += (triplets[back:] == triplets[:-back]).view(np.uint8)
        excess[start : first + len(repeats)] = np.maximum(repeats[start - first :], least) - least
    return excess


def _triplets(codes: Bytes) -> Bytes:
    return (codes[:-2] * _BASES + codes[1:-1]) * _BASES + codes[2:]


def _runs(mask: Mask) -> Indices:
    """A row of (start, stop) for each run of True."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _seg_stretches(codes: Bytes) -> Iterator[tuple[int, int]]:
    """Wootton and Federhen's SEG: grow each simple window, then trim to the least likely part."""
    entropies = _window_entropies(codes)
    triggers = np.flatnonzero(entropies <= _SEG_TRIGGER_ENTROPY)
    if not len(triggers):
        return
    runs = _runs(entropies <= _SEG_EXTENSION_ENTROPY)
    triggered = np.diff(np.searchsorted(triggers, runs)).ravel() > 0
    pending = [(first, end + _SEG_WINDOW - 1) for first, end in runs[triggered].tolist()]
    while pending:
        start, stop = pending.pop()
        left, right = _least_likely_part(codes[start:stop])
        yield start + left, start + right
        for first, end in ((start, start + left), (start + right, stop)):
            windows = entropies[first : max(first, end - _SEG_WINDOW + 1)]
            if (windows <= _SEG_TRIGGER_ENTROPY).any():
                pending.append((first, end))


def _window_entropies(codes: Bytes) -> NDArray[np.float32]:
    """By the window's start. One that holds an ambiguous letter is infinitely complex."""
    entropies = np.empty(max(len(codes) - _SEG_WINDOW + 1, 0), np.float32)
    for start in range(0, len(entropies), _CHUNK):
        part = codes[start : start + _CHUNK + _SEG_WINDOW - 1]
        count = len(part) - _SEG_WINDOW + 1
        repeats = np.zeros(len(part), np.uint8)  # of each letter, among the `back` before it
        order, highest = np.zeros(count), part[:count].copy()
        for back in range(1, _SEG_WINDOW):
            repeats[back:] += part[back:] == part[:-back]
            order += _ENTROPY_STEPS.take(repeats[back : back + count])
            np.maximum(highest, part[back : back + count], out=highest)
        bits = math.log2(_SEG_WINDOW) - order / _SEG_WINDOW
        entropies[start : start + count] = np.where(highest < _AMINO_ACIDS, bits, np.inf)
    return entropies


def _least_likely_part(codes: Bytes) -> tuple[int, int]:
    """The part whose pattern of letter counts is rarest among random sequences of its length."""
    left, right = _trims(min(len(codes) - 1, _SEG_LONGEST_TRIM))
    kinds = np.eye(_AMINO_ACIDS, dtype=np.int32)
    head, tail = (
        np.cumsum(kinds[end], axis=0) - kinds[end]
        for end in (codes[:_SEG_LONGEST_TRIM], codes[::-1][:_SEG_LONGEST_TRIM])
    )
    counts = np.sort(np.bincount(codes, minlength=_AMINO_ACIDS) - head[left] - tail[right])
    lengths = len(codes) - left - right
    log_factorials = _log_factorials(max(len(codes), _AMINO_ACIDS).bit_length())

    # Letters with equal counts can be swapped: a run of n divides the choices of letters by n!.
    columns = np.arange(1, _AMINO_ACIDS)
    run_starts = np.maximum.accumulate(columns * (counts[:, 1:] != counts[:, :-1]), axis=1)
    log_swaps = np.log(np.arange(1, _AMINO_ACIDS + 1))[columns - run_starts].sum(axis=1)
    log_orders = log_factorials[lengths] - log_factorials[counts].sum(axis=1)
    log_chances = log_orders - log_swaps - lengths * math.log(_AMINO_ACIDS)
    best = np.argmax(log_chances <= log_chances.min() + 1e-6)
    return int(left[best]), len(codes) - int(right[best])


@functools.cache
def _trims(limit: int) -> tuple[Indices, Indices]:
    """Every way to cut fewer than `limit` letters from the two ends, the gentlest first."""
    total, left = np.tril_indices(limit)
    return left, total - left


@functools.cache
def _log_factorials(bits: int) -> NDArray[np.float64]:
    return np.cumsum(np.log(np.maximum(np.arange(1 << bits), 1)), dtype=np.float64)


def _dust(codes: Bytes, threshold: float) -> Mask:
    mask = np.zeros(len(codes), np.bool_)
    for start in range(0, len(codes), _CHUNK):
        part = slice(start, start + _CHUNK + _DUST_WINDOW)
        mask[part] |= _repetitive_stretches(codes[part], threshold)
    return mask


def _repetitive_stretches(codes: Bytes, threshold: float) -> Mask:
    """Symmetric DUST: stretches rich in repeated triplets, with no part that is richer still.

    Each round makes every stretch one triplet longer. Arrays go by the stretch's first letter.
    """
    triplets = _triplets(codes)
    is_known = np.maximum(np.maximum(codes[:-2], codes[1:-1]), codes[2:]) < _BASES
    triplets[~is_known] = 255
    repeats = np.zeros(len(triplets), np.uint8)  # of each triplet, among the `back` before it
    pairs = np.zeros(len(triplets), np.float32)
    best = np.full(len(triplets), np.nextafter(np.float32(threshold), np.float32(np.inf)))
    ends = np.zeros(len(codes), np.int64)
    for back in range(1, min(_DUST_WINDOW - 2, len(triplets))):
        repeats[back:] += (triplets[back:] == triplets[:-back]) & is_known[back:]
        pairs = pairs[:-1] + repeats[back:]
        scores = pairs / np.float32(back)
        best = np.maximum(np.maximum(best[:-1], best[1:]), scores)
        starts = np.flatnonzero(scores == best)
        ends[starts] = starts + back + 3
    return np.maximum.accumulate(ends) > np.arange(len(codes))
