"""The first stage: queries become batches of profiles, one for each view of each query."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from glsw.host.alphabets import complement
from glsw.host.scoring.masking import looks_low_complexity, low_complexity
from glsw.host.scoring.profiles import Profiles
from glsw.host.sequences import Bytes, Views, offsets_of, spans
from glsw.search.request import Search

_log = logging.getLogger("glsw")

_MOST_ROWS = 1 << 20
_MOST_HITS = 1 << 16
_MOST_SCORES = 1 << 24
_MOST_WARNINGS = 3


@dataclass(frozen=True, eq=False)
class Batch:
    """Queries `first` to `end`. A query's views lie together, the plus strand first."""

    first: int
    end: int
    views: Views
    profiles: Profiles


def batches(search: Search, rows_wanted: Callable[[], float]) -> Iterator[Batch]:
    """`rows_wanted` is asked afresh for each batch, as the backend learns its own speed."""
    totals, first, warnings = offsets_of(search.rows), 0, 0
    while first < len(search.queries):
        rows = max(1, int(min(rows_wanted(), _MOST_ROWS)))
        end = min(int(totals.searchsorted(totals[first] + rows)), _furthest_end(search, first))
        if search.options.queries.mask == "none":
            warnings = _warn_of_low_complexity(search, range(first, end), warnings)
        yield _batch(search, first, end)
        first = end


def _furthest_end(search: Search, first: int) -> int:
    """Bounds the memory that a batch's scores and hits take."""
    options, subjects = search.options, len(search.database.subjects)
    most = _MOST_HITS // min(options.limits.top or 1, subjects)
    if options.limits.top == 0 or first < options.all_scores:
        most = min(most, _MOST_SCORES // subjects)
    if first < options.all_scores:
        most = min(most, options.all_scores - first)
    return min(first + max(most, 1), len(search.queries))


def _batch(search: Search, first: int, end: int) -> Batch:
    queries, database = search.queries, search.database
    records = np.repeat(np.arange(first, end), search.views_per_query)
    lengths = queries.lengths(records)
    is_minus = np.tile([strand == "-" for strand in database.strands], end - first)
    views = Views.strands(records, lengths, is_minus)
    starts = queries.offsets[records] - queries.offsets[first] + views.origins
    letters = _masked(search, first, end)[spans(starts, lengths, is_minus)]
    letters = np.where(np.repeat(is_minus, lengths), complement(letters), letters)
    profiles = Profiles(database.costs, database.costs.codes[letters], offsets_of(lengths))
    return Batch(first, end, views, profiles)


def _masked(search: Search, first: int, end: int) -> Bytes:
    queries, alphabet = search.queries, search.database.scoring.alphabet
    letters = np.array(queries.letters[queries.offsets[first] : queries.offsets[end]])
    if search.options.queries.mask == "low-complexity":
        masks = [low_complexity(queries.residues(n), alphabet) for n in range(first, end)]
        letters[np.concatenate(masks)] = ord(alphabet.letters[alphabet.unknown])
    return letters


def _warn_of_low_complexity(search: Search, numbers: range, warnings: int) -> int:
    """Takes and returns the number of warnings so far."""
    queries, alphabet = search.queries, search.database.scoring.alphabet
    suspects = (n for n in numbers if looks_low_complexity(queries.residues(n), alphabet))
    for number in islice(suspects, _MOST_WARNINGS - warnings):
        warnings += 1
        _log.warning(
            "%s has low-complexity parts, which draw false hits. Try --mask low-complexity.%s",
            queries.id(number),
            " Further such queries are not named." if warnings == _MOST_WARNINGS else "",
        )
    return warnings
