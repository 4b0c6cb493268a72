import itertools
import tracemalloc

import numpy as np
import pytest
from oracle import aligner_for, mutated, random_sequence

from glsw.host.alignment import traceback, traceback_rows
from glsw.host.alignment.traceback import trace, trace_many
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, PAIR
from glsw.host.scheduling.scheduler import CancelledError
from glsw.host.scoring import Scoring

GAP_COSTS = [(0, 0), (1, 0), (4, 0), (1, 1), (2, 1), (3, 3), (7, 2)]  # first, extend


def textbook_path(query, subject, table, first, extend):
    """(query start, subject start, moves) from all three whole matrices."""
    rows, columns = range(len(query) + 1), range(len(subject) + 1)
    h = [[0 for _ in columns] for _ in rows]
    e, f = ([[-(10**9) for _ in columns] for _ in rows] for _ in range(2))
    for i, j in itertools.product(rows[1:], columns[1:]):
        e[i][j] = max(h[i][j - 1] - first, e[i][j - 1] - extend)
        f[i][j] = max(h[i - 1][j] - first, f[i - 1][j] - extend)
        h[i][j] = max(0, h[i - 1][j - 1] + table[query[i - 1]][subject[j - 1]], e[i][j], f[i][j])
    j, i = max(itertools.product(columns, rows), key=lambda cell: h[cell[1]][cell[0]])
    moves, state = [], h
    while state is not h or h[i][j]:
        if state is e:
            moves.append(GAP_IN_QUERY)
            state, j = (h if e[i][j] == h[i][j - 1] - first else e), j - 1
        elif state is f:
            moves.append(GAP_IN_SUBJECT)
            state, i = (h if f[i][j] == h[i - 1][j] - first else f), i - 1
        elif h[i][j] == h[i - 1][j - 1] + table[query[i - 1]][subject[j - 1]]:
            moves.append(PAIR)
            i, j = i - 1, j - 1
        else:
            state = e if h[i][j] == e[i][j] else f
    return i, j, moves[::-1]


def plain(path):
    return path.query_start, path.subject_start, path.moves.tolist()


def rescored(path, query, subject, scoring):
    i, j, total = path.query_start, path.subject_start, 0
    for move, run in itertools.groupby(path.moves.tolist()):
        length = len(list(run))
        if move == PAIR:
            total += int(scoring.table[query[i : i + length], subject[j : j + length]].sum())
        else:
            total -= scoring.gap_open + length * scoring.gap_extend
        i += length * (move != GAP_IN_QUERY)
        j += length * (move != GAP_IN_SUBJECT)
    return total


def traced(query, subject, scoring):
    query, subject = scoring.alphabet.encode(query), scoring.alphabet.encode(subject)
    path = trace(query, subject, scoring.table, scoring.gap_first, scoring.gap_extend)
    return path, rescored(path, query, subject, scoring)


@pytest.mark.parametrize(("first", "extend"), GAP_COSTS)
@pytest.mark.parametrize(
    ("most_cells", "cached_columns"),
    [(1 << 24, 1 << 15), (1 << 24, 70), (600, 1), (1, 1)],
    ids=["one batch", "batches", "checkpoints", "single rows"],
)
def test_ties_break_as_in_the_textbook(monkeypatch, first, extend, most_cells, cached_columns):
    monkeypatch.setattr(traceback, "MOST_CELLS", most_cells)
    monkeypatch.setattr(traceback, "CACHED_COLUMNS", cached_columns)
    monkeypatch.setattr(traceback_rows, "SHORTEST_DOUBLED_ROW", 20)
    rng = np.random.default_rng([first, extend, most_cells, cached_columns])

    def sequence(length):
        """Three letters tie often. Every sequence has a 0, so every score is positive."""
        return rng.permutation(np.r_[0, rng.integers(3, size=length - 1)]).astype(np.uint8)

    for query_length in (1, 2, 3, 4, 9, 20, 33, 45, 150):
        table = rng.integers(-6, 1, size=(3, 3), dtype=np.int32)
        np.fill_diagonal(table, rng.integers(1, 6, size=3))
        query = sequence(query_length)
        lengths = [1, 3, 8, 21, 40, 200 if query_length < 10 else 30]
        subjects = [sequence(length) for length in lengths]
        paths = trace_many(query, subjects, table, first, extend)
        assert [plain(path) for path in paths] == [
            textbook_path(query, subject, table.tolist(), first, extend) for subject in subjects
        ]


@pytest.mark.parametrize(
    "scoring", [Scoring(), Scoring("PAM30"), Scoring("BLOSUM62", 0, 4), Scoring.dna()], ids=str
)
@pytest.mark.parametrize("most_cells", [1 << 24, 5000])
def test_paths_rescore_to_biopythons_optimum(monkeypatch, scoring, most_cells):
    monkeypatch.setattr(traceback, "MOST_CELLS", most_cells)
    rng = np.random.default_rng(2)
    letters = scoring.alphabet.letters[: 4 if scoring.match else 20]
    for length in (30, 300, 900):
        query = random_sequence(rng, length, letters)
        subject = random_sequence(rng, 40, letters) + mutated(rng, query, letters)
        for pair in ((query, subject), (subject, query)):
            assert traced(*pair, scoring)[1] == aligner_for(scoring).score(*pair)


def test_scores_beyond_32_bits():
    table = np.array([[1 << 28, -1], [-1, 1 << 28]], np.int32)
    query = np.random.default_rng(3).integers(2, size=40).astype(np.uint8)
    subjects = [np.delete(query, [7, 8, 20]), query[5:]]
    assert [plain(path) for path in trace_many(query, subjects, table, 9, 2)] == [
        textbook_path(query, subject, table.tolist(), 9, 2) for subject in subjects
    ]


def test_the_first_of_two_copies_is_found_across_a_window_edge():
    genome = random_sequence(np.random.default_rng(4), 70_000, "ACGT")
    start = traceback.CACHED_COLUMNS - 30
    read = genome[start : start + 60]
    path, _ = traced(read, genome + read, Scoring.dna())
    assert plain(path) == (0, start, [PAIR] * 60)
    path, _ = traced(genome + read, read, Scoring.dna())
    assert plain(path) == (start, 0, [PAIR] * 60)


def test_a_long_pair_takes_little_memory(monkeypatch):
    monkeypatch.setattr(traceback, "MOST_CELLS", 1 << 18)
    rng = np.random.default_rng(5)
    query = random_sequence(rng, 4000, "ACGT")
    subject = mutated(rng, query, "ACGT")
    tracemalloc.start()
    try:
        _, score = traced(query, subject, Scoring.dna())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert score == aligner_for(Scoring.dna()).score(query, subject)
    assert peak < len(query) * len(subject) / 4


def test_stops_inside_a_pair():
    scoring, asked = Scoring.dna(), itertools.count()
    codes = scoring.alphabet.encode("ACGT" * 50)
    with pytest.raises(CancelledError):
        trace_many(codes, [codes], scoring.table, 7, 2, should_stop=lambda: next(asked) == 20)
