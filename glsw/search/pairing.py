"""Pairs that are given, and so need no scan: `prepare`, align, and a table with a row for each."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

import numpy as np

from glsw.errors import InputError
from glsw.host.alignment.aligner import path_scores
from glsw.host.alignment.end_to_end import bonuses, marked, unmarked
from glsw.host.paths import Paths
from glsw.host.scheduling.batches import groups_within
from glsw.host.scoring.profiles import Pairs
from glsw.host.scoring.scores import Scores
from glsw.host.sequences import Indices, SequenceSet, distinct
from glsw.search.prepare import prepare
from glsw.search.rank import HitTable
from glsw.search.request import Search
from glsw.search.select import evalues
from glsw.threads import ahead, in_background

Trace = Callable[[Pairs], Paths]

_BATCH_LETTERS = 1 << 22
_DEPTH = 3


def partners(firsts: SequenceSet, seconds: SequenceSet) -> tuple[Indices, Indices]:
    """Each pair's two records."""
    if len(firsts) != len(seconds) and 1 not in (len(firsts), len(seconds)):
        raise InputError(
            f"{firsts.source} has {len(firsts):,} sequences, and {seconds.source} has "
            f"{len(seconds):,}. Give equally many, or just one on either side."
        )
    numbers = np.arange(max(len(firsts), len(seconds)))
    return numbers % len(firsts), numbers % len(seconds)


def pair_cells(firsts: SequenceSet, seconds: SequenceSet) -> int:
    ones, others = partners(firsts, seconds)
    return int(firsts.lengths(ones) @ seconds.lengths(others))


def align_pairs(search: Search, mode: str, trace: Trace) -> Generator[HitTable, None, None]:
    subjects = search.database.subjects
    ones, others = partners(search.queries, subjects)
    sizes = search.queries.lengths(ones) + subjects.lengths(others)
    done = [0]

    def table_of(some: slice) -> HitTable:
        batch = prepare(search, range(ones[some][0], ones[some][-1] + 1))
        views = np.arange(search.views_per_query)
        profiles = ((ones[some] - batch.first)[:, None] * len(views) + views).ravel()
        records = others[some].repeat(len(views))
        sides = subjects.letters, subjects.offsets[records], subjects.lengths(records)
        pairs = batch.profiles.against(profiles, *sides)
        parts = list(_in_groups(pairs, mode, trace))
        paths = parts[0] if len(parts) == 1 else Paths.joined(parts)
        found = Scores(profiles, records, path_scores(pairs, paths, mode == "semiglobal"))
        if len(views) > 1:
            best = found.values.reshape(-1, 2).argmax(axis=1) + np.arange(0, len(pairs), 2)
            found, paths = found.take(best), paths.take(best)
        done[0] += int(pairs.heights @ pairs.widths) // len(views)
        search.on_progress(done[0])
        unknown = [None] * len(paths)
        table = HitTable(
            search.queries, search.database, batch, *found[:3], paths, unknown, unknown
        )
        if search.statistics is None or (expected := evalues(search, batch, found)) is None:
            return table
        bits = search.statistics.bit_scores(found.values)
        return replace(table, bit_scores=bits.tolist(), evalues=expected.tolist())

    # A query's rows are written together, so a lone query makes one batch.
    batches = list(groups_within(sizes, _BATCH_LETTERS if len(search.queries) > 1 else sizes.sum()))
    if len(batches) == 1:
        yield table_of(batches[0])
    else:
        yield from ahead(in_background, table_of, batches, _DEPTH)


def _in_groups(pairs: Pairs, mode: str, trace: Trace) -> Iterator[Paths]:
    for some in groups_within(pairs.heights + pairs.widths, 4 * _BATCH_LETTERS):
        group = pairs[some]
        if mode == "local":
            yield trace(group)
            continue
        needed, parts = bonuses(group), []
        for bonus in distinct(needed).tolist():
            members = np.flatnonzero(needed == bonus)
            paths = trace(marked(group[members], bonus, mode == "semiglobal"))
            parts.append((members, unmarked(paths, group[members])))
        yield parts[0][1] if len(parts) == 1 else Paths.placed(len(group), parts)
