"""Finds the alignment that `paths` describes, on the CPU.

Small pairs are filled side by side and kept whole, which takes one pass. For a large pair, a first
pass finds the last cell; a second covers only the columns that can hold the path, and keeps
checkpoint rows from which the walk back refills one block at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from glsw.host.alignment.traceback_rows import Row, Rules, best_possible_score, border, fill, sweep
from glsw.host.alignment.traceback_walk import Walk
from glsw.host.paths import Path
from glsw.host.sequences import Bytes, offsets_of

MOST_CELLS = 1 << 24  # in a block, and in one level of checkpoints
CACHED_COLUMNS = 1 << 15  # rows this wide stay in the processor's cache
_MOST_CHECKPOINTS = 64
_MOST_BATCH_ROWS = 8192  # a longer query is quicker along the columns
_WINDOW_TO_REACH = 8


def trace(
    query: Bytes, subject: Bytes, table: NDArray[np.int32], gap_first: int, gap_extend: int
) -> Path:
    """The best local alignment of two sequences of codes, whose score must be positive."""
    return trace_many(query, [subject], table, gap_first, gap_extend)[0]


def trace_many(
    query: Bytes,
    subjects: Sequence[Bytes],
    table: NDArray[np.int32],
    gap_first: int,
    gap_extend: int,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[Path]:
    """`trace` for each subject. Raises CancelledError once `should_stop` returns true."""
    rules = Rules(table, gap_first - gap_extend, gap_extend, should_stop)
    width = min(CACHED_COLUMNS, MOST_CELLS // (len(query) + 1))
    if len(query) > _MOST_BATCH_ROWS:
        width = 0
    paths: dict[int, Path] = {}
    for batch in _batches(subjects, width):
        traced = _trace_side_by_side(query, [subjects[index] for index in batch], rules)
        paths.update(zip(batch, traced, strict=True))
    return [
        paths.get(index) or _trace_large(query, subject, rules)
        for index, subject in enumerate(subjects)
    ]


def _batches(subjects: Sequence[Bytes], width: int) -> Iterator[list[int]]:
    """The subjects that fit in `width` columns, in groups that do."""
    batch: list[int] = []
    used = 0
    for index, subject in enumerate(subjects):
        if len(subject) >= width:
            continue
        if used + len(subject) >= width:
            yield batch
            batch, used = [], 0
        batch.append(index)
        used += len(subject) + 1
    if batch:
        yield batch


def _trace_side_by_side(query: Bytes, subjects: list[Bytes], rules: Rules) -> Iterator[Path]:
    edges = offsets_of(len(subject) + 1 for subject in subjects).tolist()
    top = border(edges[-1])
    matrix = fill(query, subjects, rules, top)
    column_bests = matrix.max(axis=0)
    for subject, start, stop in zip(subjects, edges, edges[1:], strict=False):
        block = matrix[:, start:stop]
        column = int(column_bests[start:stop].argmax())
        row = int(block[:, column].argmax())
        walk = Walk(query, subject, rules, True, row, column, int(block[row, column]))
        walk.cross(block, top.vertical_gaps, 0, 0)
        yield walk.path()


def _trace_large(query: Bytes, subject: Bytes, rules: Rules) -> Path:
    # Each row is a step in Python, so the shorter sequence takes the rows.
    if len(query) <= len(subject):
        walk = _find_end(query, subject, rules, query_is_rows=True)
    else:
        walk = _find_end(subject, query, replace(rules, table=rules.table.T), query_is_rows=False)
    _walk_up_to(walk, border(walk.column + 1), 0, 0)
    return walk.path()


def _find_end(rows: Bytes, columns: Bytes, rules: Rules, query_is_rows: bool) -> Walk:
    """A walk that stands on the last cell. Windows overlap, so one holds the alignment whole."""
    reach = len(columns)
    if rules.gap_extend:
        reach = len(rows) + best_possible_score(rows, rules.table) // rules.gap_extend
    window = max(CACHED_COLUMNS, _WINDOW_TO_REACH * reach)
    best, end = 0, (0, 0)  # the end is (in the subject, in the query): the order that breaks ties
    for left in range(0, max(1, len(columns) - reach), window - reach):
        piece = columns[left : left + window]
        for index, row in enumerate(sweep(rows, [piece], rules, border(len(piece) + 1)), 1):
            score = int(row.scores.max())
            if score >= best:
                column = left + int(row.scores.argmax())
                cell = (column, index) if query_is_rows else (index, column)
                if score > best or cell < end:
                    best, end = score, cell
    last_row, last_column = end[::-1] if query_is_rows else end
    return Walk(rows, columns, rules, query_is_rows, last_row, last_column, best)


def _walk_up_to(walk: Walk, checkpoint: Row, top: int, left: int) -> None:
    """Advance the walk to row `top`, which `checkpoint` holds from column `left` on."""
    if not walk.score:
        return
    rows, rules = walk.rows[top : walk.row], walk.rules
    first = left
    if rules.gap_extend:
        # Horizontal gaps are paid for from what the path can have gained beyond its score.
        at_top = int(checkpoint.scores[: walk.column - left + 1].max())
        spare = at_top + best_possible_score(rows, rules.table) - walk.score
        first = max(left, walk.column - len(rows) - spare // rules.gap_extend - 1)
    checkpoint = checkpoint.cut(first - left, walk.column - left + 1)
    columns = [walk.columns[first : walk.column]]
    width = len(checkpoint.scores)
    if len(rows) == 1 or len(rows) * width <= MOST_CELLS:
        walk.cross(fill(rows, columns, rules, checkpoint), checkpoint.vertical_gaps, top, first)
        return

    count = max(2, min(_MOST_CHECKPOINTS, MOST_CELLS // (2 * width)))
    spacing = -(-len(rows) // count)
    above_last_block = rows[: (len(rows) - 1) // spacing * spacing]
    checkpoints = [checkpoint]
    for index, row in enumerate(sweep(above_last_block, columns, rules, checkpoint), 1):
        if index % spacing == 0:
            checkpoints.append(row.cut(0, width))
    while checkpoints:
        block_top = top + (len(checkpoints) - 1) * spacing
        _walk_up_to(walk, checkpoints.pop(), block_top, first)
