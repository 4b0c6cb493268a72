"""The first stage: queries become batches of profiles, one for each view of each query."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from glsw.host.alphabets import DNA, PROTEIN, complement
from glsw.host.scoring.masking import low_complexity, suspects
from glsw.host.scoring.profiles import Profiles
from glsw.host.sequences import Bytes, Flags, Indices, Views, gathered, offsets_of, translated
from glsw.host.translation import frame_lengths, frames
from glsw.search.request import Search

_log = logging.getLogger("glsw")

_MOST_ROWS = 1 << 22
_MOST_HITS = 1 << 16
_MOST_SCORES = 1 << 24
_MOST_WARNINGS = 3


@dataclass(frozen=True, eq=False)
class Batch:
    """Queries `first` to `end`. A query's views lie together, the plus strand first."""

    first: int
    end: int
    views: Views
    letters: Bytes  # of each view, unmasked, and laid out as its profile's rows are
    profiles: Profiles
    is_empty: Flags  # a frame with no codon, which has an X instead
    softly_masked: Bytes | None  # the rows by which an alignment must pass as well


def batches(search: Search, rows_wanted: Callable[[], float]) -> Iterator[range]:
    """`rows_wanted` is asked afresh for each batch, as the backend learns its own speed."""
    offsets, first, warnings = search.queries.offsets, 0, 0
    options = search.options.queries
    is_unguarded = options.mask == options.composition == "none" and options.translate != "query"
    while first < len(search.queries):
        letters = max(1, int(min(rows_wanted(), _MOST_ROWS)) // len(search.database.strands))
        end = min(int(offsets.searchsorted(offsets[first] + letters)), _furthest_end(search, first))
        if is_unguarded and warnings < _MOST_WARNINGS:
            warnings = _warn_of_low_complexity(search, first, end, warnings)
        yield range(first, end)
        first = end


def _furthest_end(search: Search, first: int) -> int:
    """Bounds the memory that a batch's scores and hits take."""
    options, subjects = search.options, len(search.database.searched)
    most = _MOST_HITS // min(options.limits.top or 1, subjects)
    if not options.scans_for_top or first < options.all_scores:
        most = min(most, _MOST_SCORES // subjects)
    if first < options.all_scores:
        most = min(most, options.all_scores - first)
    return min(first + max(most, 1), len(search.queries))


def prepare(search: Search, numbers: range) -> Batch:
    first, end, database = numbers.start, numbers.stop, search.database
    letters, offsets = search.queries.part(first, end)
    if database.translated == "query":
        letters, views = frames(letters, offsets, database.strands, database.options.genetic_code)
        lengths = frame_lengths(views, np.diff(offsets))
        # Every query has equally many profiles, and none of them is empty.
        letters = np.insert(letters, offsets_of(lengths)[:-1][lengths == 0], ord("X"))
        masked = _masked(search, letters, offsets_of(np.maximum(lengths, 1)))
    else:
        records = np.repeat(np.arange(end - first), search.views_per_query)
        lengths, starts = np.diff(offsets)[records], offsets[records]
        is_minus = np.tile([strand == "-" for strand in database.strands], end - first)
        views, masked = Views.strands(records, lengths, is_minus), _masked(search, letters, offsets)
        is_plain = masked is letters
        letters = _on_strands(letters, starts, lengths, is_minus)
        masked = letters if is_plain else _on_strands(masked, starts, lengths, is_minus)
    costs, is_soft = database.costs, database.options.mask == "soft"

    def rows_of(letters: Bytes) -> Bytes:
        rows = translated(letters, costs.codes)
        if costs.minus_rows:
            rows[views.is_minus.repeat(lengths)] += costs.minus_rows
        return rows

    profiles = Profiles(costs, rows_of(letters if is_soft else masked), offsets_of(lengths.clip(1)))
    if search.pssms is not None:
        start, count = search.queries.offsets[first], len(letters)
        is_masked = profiles.rows != PROTEIN.encode(letters)
        table = search.pssms.take(slice(start, start + count)).costs(costs, is_masked)
        profiles = Profiles(table, np.arange(count, dtype=np.uint32), profiles.offsets)
    numbered, soft = (
        views._replace(records=first + views.records),
        rows_of(masked) if is_soft else None,
    )
    return Batch(first, end, numbered, letters, profiles, lengths == 0, soft)


def _masked(search: Search, letters: Bytes, offsets: Indices) -> Bytes:
    if search.options.queries.mask in ("none", "lowercase"):
        return letters
    alphabet = search.database.scoring.alphabet
    unknown = np.uint8(ord(alphabet.letters[alphabet.unknown]))
    return np.where(low_complexity(letters, offsets, alphabet), unknown, letters)


def _on_strands(letters: Bytes, starts: Indices, lengths: Indices, is_minus: Flags) -> Bytes:
    if not is_minus.any():
        return letters
    both = np.append(letters, complement(letters)[::-1])
    return gathered(both, np.where(is_minus, len(both) - starts - lengths, starts), lengths)


def _warn_of_low_complexity(search: Search, first: int, end: int, warnings: int) -> int:
    """Takes and returns the number of warnings so far."""
    queries, alphabet = search.queries, search.database.scoring.alphabet
    found = first + suspects(*queries.part(first, end), alphabet)
    for number in found[: _MOST_WARNINGS - warnings].tolist():
        warnings += 1
        _log.warning(
            "%s has low-complexity parts, which draw false hits. Try %s.%s",
            queries.id(number),
            "--mask low-complexity" + ("" if alphabet == DNA else " or --composition adjust"),
            " Further such queries are not named." if warnings == _MOST_WARNINGS else "",
        )
    return warnings
