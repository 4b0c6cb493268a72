"""Text in bulk, with no Python loop over lines.

A column is a [line, character] table in which zeros fill what a line does not use.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from glsw.host.sequences import Bytes, Indices

_DIGITS_AT_ONCE = 4


def rows_of(text: Bytes, starts: Indices, width: int) -> Bytes:
    """The `width` bytes from each start. Past either end of the text, they are arbitrary."""
    last = len(text) - width
    if last < 0:
        return text.take(starts[:, None] + np.arange(width), mode="clip")
    rows: Bytes = sliding_window_view(text, width)[np.clip(starts, 0, last)]
    outside = np.flatnonzero((starts < 0) | (starts > last))
    rows[outside] = text.take(starts[outside, None] + np.arange(width), mode="clip")
    return rows


def cut(rows: Bytes, lengths: Indices) -> Bytes:
    """Blank each row from its length on."""
    if lengths.min() < rows.shape[1]:
        rows *= np.arange(rows.shape[1], dtype=np.int32) < lengths.astype(np.int32)[:, None]
    return rows


def text_column(text: Bytes, starts: Indices, lengths: Indices) -> Bytes:
    return cut(rows_of(text, starts, max(1, int(lengths.max()))), lengths)


def choice_column(choices: Sequence[bytes] | Bytes, chosen: NDArray[np.generic]) -> Bytes:
    table = choices if isinstance(choices, np.ndarray) else table_of(choices)
    return table.take(chosen.astype(np.intp), axis=0)


def table_of(texts: Sequence[bytes]) -> Bytes:
    return np.array(texts, "S").view(np.uint8).reshape(len(texts), -1)


def number_column(values: Indices) -> Bytes:
    """Decimal digits; a negative value leaves its line blank."""
    base = 10**_DIGITS_AT_ONCE
    groups: list[Bytes] = []
    rest, is_blank = np.maximum(values, 0), values < 0
    while not groups or rest.any():
        rest, group = np.divmod(rest, base)
        groups.append(
            _digit_groups().take(np.where(is_blank, -1, group + base * (rest > 0)), axis=0)
        )
        is_blank = rest == 0
    digits = len(str(max(0, values.max())))
    return np.hstack(groups[::-1])[:, -digits:]


@cache
def _digit_groups() -> Bytes:
    """Each group of digits as a number's first, then as a later one, then a blank."""
    groups = [b"%d" % value for value in range(10**_DIGITS_AT_ONCE)]
    padded = [group.rjust(_DIGITS_AT_ONCE, fill) for fill in (b"\0", b"0") for group in groups]
    return table_of([*padded, b""])


def joined(columns: Sequence[Bytes | bytes]) -> Bytes:
    """The lines, end to end. A `bytes` is the same on every line."""
    count = next(len(column) for column in columns if isinstance(column, np.ndarray))
    table = np.hstack(
        [
            np.broadcast_to(np.frombuffer(column, np.uint8), (count, len(column)))
            if isinstance(column, bytes)
            else column
            for column in columns
        ]
    ).ravel()
    return np.asarray(table[table != 0])
