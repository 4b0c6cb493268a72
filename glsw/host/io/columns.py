"""Text in bulk, with no Python loop over lines.

A column of about one width is a [line, character] table in which zeros fill what a line does not
use. `Cells` hold a column of any widths.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from glsw.host.sequences import Bytes, Indices, gathered, offsets_of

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


class Cells(NamedTuple):
    text: Bytes  # UTF-8
    starts: Indices
    lengths: Indices

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Cells":
        """None may hold a line break."""
        text = np.frombuffer("\n".join([*texts, ""]).encode(), np.uint8)
        ends = np.flatnonzero(text == ord("\n"))
        lengths = np.diff(ends, prepend=-1) - 1
        return cls(text, ends - lengths, lengths)

    @classmethod
    def showing(cls, values: ArrayLike, show: Callable[[Any], str] = str) -> "Cells":
        """Each distinct value is shown once."""
        distinct, which = np.unique(values, return_inverse=True)
        return cls.of(map(show, distinct.tolist())).take(which)

    def take(self, rows: Indices) -> "Cells":
        return Cells(self.text, self.starts[rows], self.lengths[rows])


def tab_separated(columns: Sequence[Cells]) -> tuple[Bytes, Indices]:
    """The lines, end to end, and their offsets."""
    texts = [column.text for column in columns]
    starts = np.stack([column.starts for column in columns], axis=1)
    sizes = np.stack([column.lengths for column in columns], axis=1) + 1  # a byte for the tab
    starts += offsets_of(map(len, texts))[:-1]
    text = gathered(np.concatenate([*texts, np.zeros(1, np.uint8)]), starts.ravel(), sizes.ravel())
    ends = offsets_of(sizes.ravel())
    text[ends[1:] - 1] = ord("\t")
    text[ends[len(columns) :: len(columns)] - 1] = ord("\n")
    return text, ends[:: len(columns)]
