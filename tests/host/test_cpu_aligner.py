import itertools
import threading
import tracemalloc

import numpy as np
import pytest
from oracle import aligner_for, mutated, random_sequence
from scanning import pairs_of

from glsw.host.alignment.aligner import CpuAligner
from glsw.host.paths import GAP_IN_QUERY, GAP_IN_SUBJECT, PAIR
from glsw.host.scheduling import parts
from glsw.host.scheduling.scheduler import CancelledError
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import LETTERS, PADDING_SCORE, Costs, Profiles
from glsw.host.sequences import offsets_of
from glsw.host.simd import cores

GAP_COSTS = [(0, 0), (1, 0), (4, 0), (1, 1), (2, 1), (3, 3), (7, 2), (20_000, 10_000)]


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


def rescored(path, pairs, number):
    (query, subject), costs = pairs.sides(number), pairs.costs
    i, j, total = path.query_start, path.subject_start, 0
    for move, run in itertools.groupby(path.moves.tolist()):
        length = len(list(run))
        if move == PAIR:
            total += int(costs.table[query[i : i + length], subject[j : j + length]].sum())
        else:
            total -= costs.gap_first + (length - 1) * costs.gap_extend
        i += length * (move != GAP_IN_QUERY)
        j += length * (move != GAP_IN_SUBJECT)
    return total


def coded_pairs(table, first, extend, sides):
    whole = np.full((len(table) + 1, LETTERS), PADDING_SCORE, np.int32)
    whole[:-1, : table.shape[1]] = table
    costs = Costs(whole, first, extend, np.arange(256, dtype=np.uint8))
    queries, subjects = zip(*sides, strict=True)
    offsets = offsets_of(map(len, subjects))
    letters = np.concatenate(subjects).astype(np.uint8), offsets[:-1], np.diff(offsets)
    profiles = Profiles.of(costs, [query.astype(np.uint16) for query in queries])
    return profiles.against(np.arange(len(sides)), *letters)


def check_against_textbook(table, first, extend, sides):
    pairs = coded_pairs(table, first, extend, sides)
    expected = [textbook_path(*each, table.tolist(), first, extend) for each in sides]
    for narrowest, side in itertools.product((np.int16, np.int32), (32, 1024)):
        aligner = CpuAligner(narrowest=narrowest, side=side)
        scores = aligner.scores(pairs)
        for paths in aligner.paths(pairs), aligner.paths(pairs, scores):
            assert [plain(paths[n]) for n in range(len(pairs))] == expected
        assert scores.tolist() == [rescored(paths[n], pairs, n) for n in range(len(pairs))]


@pytest.mark.parametrize(("first", "extend"), GAP_COSTS)
def test_ties_break_as_in_the_textbook(monkeypatch, first, extend):
    monkeypatch.setattr(parts, "LONGEST_WHOLE_SUBJECT", 100)
    monkeypatch.setattr(parts, "_SHORTEST_WINDOW", 16)
    monkeypatch.setattr(cores, "_CELLS_WORTH_A_THREAD", 1000)
    rng = np.random.default_rng([first, extend])
    table = rng.integers(-6, 1, size=(3, 3))  # three letters tie often
    np.fill_diagonal(table, rng.integers(1, 6, size=3))
    shapes = itertools.product((1, 2, 9, 16, 17, 33, 64, 97), (1, 3, 21, 65))
    shapes = [*shapes, (3, 900), (900, 3), (300, 230)]
    sides = [(rng.integers(3, size=rows), rng.integers(3, size=width)) for rows, width in shapes]
    check_against_textbook(table, first, extend, sides)


@pytest.mark.parametrize(("first", "extend"), [(9, 0), (5, 1)])
def test_a_profile_with_gaps_longer_than_a_tile(first, extend):
    rng = np.random.default_rng(first)
    table, best = rng.integers(-9, 0, size=(300, 25)), rng.integers(25, size=300)
    table[np.arange(300), best] = 8
    rows, cut = np.arange(300), range(90, 200)
    sides = [(rows, np.delete(best, cut)), (np.delete(rows, cut), best)]
    check_against_textbook(table, first, extend, sides)


@pytest.mark.parametrize("match", [1057, 1058, 1 << 28], ids=["16 bits", "32 bits", "64 bits"])
def test_scores_at_the_end_of_an_integers_range(match):
    table = np.array([[match, -40_000], [-1, match]])
    query = np.random.default_rng(3).integers(2, size=31)  # 31 x 1057 is 2^15 - 1
    sides = [(query, query), (query, np.delete(query, [7, 8, 20])), (query, query[5:])]
    check_against_textbook(table, 9, 2, sides)


@pytest.mark.parametrize(
    "scoring", [Scoring(), Scoring("PAM30"), Scoring("BLOSUM62", 0, 4), Scoring.dna()], ids=str
)
def test_paths_rescore_to_biopythons_optimum(scoring):
    rng, texts = np.random.default_rng(2), []
    letters = scoring.alphabet.letters[: 4 if scoring.match else 20]
    for length in (30, 300, 1500):
        query = random_sequence(rng, length, letters)
        subject = random_sequence(rng, 40, letters) + mutated(rng, query, letters)
        texts += [(query, subject), (subject, query), (query, subject[::-1])]
    pairs, expected = pairs_of(scoring, texts), [aligner_for(scoring).score(*t) for t in texts]
    whole, tiled = CpuAligner().paths(pairs), CpuAligner(side=32).paths(pairs, np.array(expected))
    assert CpuAligner(side=32).scores(pairs).tolist() == expected
    for number, score in enumerate(expected):
        assert rescored(whole[number], pairs, number) == score
        assert plain(tiled[number]) == plain(whole[number])


def test_the_first_of_two_copies_in_a_genome_is_found():
    genome = random_sequence(np.random.default_rng(4), 70_000, "ACGT")
    read = genome[2020:2080]
    texts = [(read, genome + read), (genome + read, read), ("A" * 60, "C" * 70_000)]
    paths = CpuAligner().paths(pairs_of(Scoring.dna(), texts))
    assert plain(paths[0]) == (0, 2020, [PAIR] * 60)
    assert plain(paths[1]) == (2020, 0, [PAIR] * 60)
    assert plain(paths[2]) == (0, 0, [])


def test_a_long_pair_takes_linear_memory():
    rng, aligner = np.random.default_rng(5), CpuAligner(side=64)
    query = random_sequence(rng, 6000, "ACGT")
    pairs = pairs_of(Scoring.dna(), [(query, mutated(rng, query, "ACGT"))])
    score = aligner.scores(pairs)
    tracemalloc.start()
    try:
        path = aligner.paths(pairs)[0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rescored(path, pairs, 0) == score
    assert peak < 200 * len(query)


@pytest.mark.parametrize(("count", "length"), [(1, 1_000_000), (20_000, 8000)])
def test_stops_in_the_middle_and_leaves_no_thread_working(count, length):
    pairs = pairs_of(Scoring.dna(), [("ACGT" * (length // 4),) * 2])[np.zeros(count, np.int64)]
    asked, before = itertools.count(), set(threading.enumerate())
    with pytest.raises(CancelledError):
        CpuAligner(should_stop=lambda: next(asked) >= 3).scores(pairs)
    for thread in set(threading.enumerate()) - before:
        thread.join()
