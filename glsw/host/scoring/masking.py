"""Low-complexity stretches, which align well by chance: SEG for protein, and DUST for DNA."""

import functools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from glsw.host.alphabets import DNA, PROTEIN, Alphabet
from glsw.host.scoring.matrices import load_matrix
from glsw.host.sequences import Bytes, Indices

Mask = NDArray[np.bool_]

_CHUNK = 1 << 16  # keeps temporary arrays in the cache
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
# A protein is judged in windows of 128 letters. The limit was chosen on reversed real proteins,
# whose hits are all false.
_BIAS_BLOCK = 16
_BIAS_BLOCKS_PER_WINDOW = 8
_LARGEST_BIAS = 64
_MEAN_UNBIASED_SCORE = -0.95  # in BLOSUM62


def low_complexity(letters: Bytes, alphabet: Alphabet) -> Mask:
    """Which of one sequence's ASCII letters lie in a low-complexity stretch."""
    if alphabet == DNA:
        return _dust(letters, _DUST_THRESHOLD)
    mask = np.zeros(len(letters), np.bool_)
    for start, stop in _seg_stretches(_PROTEIN_CODES[letters]):
        mask[start:stop] = True
    return mask


def looks_low_complexity(letters: Bytes, alphabet: Alphabet) -> bool:
    """Whether a query is likely to draw significant hits from unrelated sequences."""
    if len(letters) < _SHORTEST_SUSPECT:
        return False
    if alphabet == PROTEIN:
        return _strongest_bias(_PROTEIN_CODES[letters]) > _LARGEST_BIAS
    starts, stops = _runs(_dust(letters, _SUSPECT_DUST_THRESHOLD)).T
    return bool((stops - starts >= _SHORTEST_SUSPECT).any())


def _strongest_bias(codes: Bytes) -> float:
    """The most that composition alone adds to a window's score against a shuffle of itself.

    Unlike entropy, this sees long mild biases, and those towards similar letters such as E and K.
    """
    cells = np.arange(len(codes)) // _BIAS_BLOCK * PROTEIN.size + codes
    blocks = math.ceil(len(codes) / _BIAS_BLOCK)
    by_block = np.bincount(cells + PROTEIN.size, minlength=(blocks + 1) * PROTEIN.size)
    totals = by_block.reshape(-1, PROTEIN.size)[:, :_AMINO_ACIDS].cumsum(axis=0)
    width = min(blocks, _BIAS_BLOCKS_PER_WINDOW)
    counts = totals[width:] - totals[:-width]
    table = load_matrix("BLOSUM62").table[:_AMINO_ACIDS, :_AMINO_ACIDS]
    of_all_pairs = (counts @ table * counts).sum(axis=1) - counts @ table.diagonal()
    lengths = counts.sum(axis=1)
    return float((of_all_pairs / np.maximum(lengths - 1, 1) - _MEAN_UNBIASED_SCORE * lengths).max())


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


def _dust(letters: Bytes, threshold: float) -> Mask:
    mask = np.zeros(len(letters), np.bool_)
    for start in range(0, len(letters), _CHUNK):
        part = slice(start, start + _CHUNK + _DUST_WINDOW)
        mask[part] |= _repetitive_stretches(_DNA_CODES[letters[part]], threshold)
    return mask


def _repetitive_stretches(codes: Bytes, threshold: float) -> Mask:
    """Symmetric DUST: stretches rich in repeated triplets, with no part that is richer still.

    Each round makes every stretch one triplet longer. Arrays go by the stretch's first letter.
    """
    triplets = (codes[:-2] * _BASES + codes[1:-1]) * _BASES + codes[2:]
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
