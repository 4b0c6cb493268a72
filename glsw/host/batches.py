"""Length-sorted batches of subjects, each padded to its longest: one texture's worth."""

from collections.abc import Callable, Iterator

import numpy as np

from glsw.host.parts import Pieces
from glsw.host.sequences import Bytes, Indices, offsets_of


def longest_first(lengths: Indices) -> Indices:
    if lengths.max() < 1 << 16:  # NumPy sorts 16-bit keys by radix, several times faster
        return np.argsort(~lengths.astype(np.uint16), kind="stable")
    return np.argsort(-lengths, kind="stable")


def plan_batches(lengths: Indices, most_subjects: Callable[[int], int]) -> Iterator[Indices]:
    """The members of each batch; `most_subjects` is told the length of a batch's longest."""
    order = longest_first(lengths)
    start = 0
    while start < len(order):
        stop = start + max(1, most_subjects(int(lengths[order[start]])))
        yield order[start:stop]
        start = stop


def padded_codes(pieces: Pieces, members: Indices, codes: Bytes, width: int, padding: int) -> Bytes:
    """A [member, position] table of letter codes."""
    positions = np.arange(width)
    letters = pieces.letters.take(pieces.starts[members, None] + positions, mode="clip")
    table = codes[letters]
    table[positions >= pieces.lengths[members, None]] = padding
    return table


def groups_within(sizes: Indices, room: int) -> Iterator[slice]:
    """Consecutive items whose sizes add up to at most `room`; one that is larger goes alone."""
    totals = offsets_of(sizes)
    start = 0
    while start < len(sizes):
        stop = max(start + 1, int(totals.searchsorted(totals[start] + room, side="right")) - 1)
        yield slice(start, stop)
        start = stop
