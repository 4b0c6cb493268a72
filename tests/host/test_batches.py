import numpy as np
import pytest

from glsw.host.scheduling.batches import Staircase


@pytest.mark.parametrize("shift", [0, 2])
@pytest.mark.parametrize("rows", [1, 9, 70])
def test_a_staircase_covers_every_cell_once_and_little_else(rows, shift):
    lengths = np.random.default_rng(rows).lognormal(3, 0.8, 1500).astype(np.int64) + 1
    columns = np.sort(lengths)[::-1]
    staircase = Staircase(columns, rows, shift)
    row, drawn_in_all = np.arange(rows)[:, None], 0
    for diagonal in staircase.diagonals:
        drawn = np.zeros((rows, len(columns)), int)
        for top, lines, subjects in staircase.rectangles(diagonal):
            drawn[top << shift : (top + lines) << shift, :subjects] += 1
        needed = (row <= diagonal) & (diagonal - row < columns)
        assert drawn.max() == 1 == drawn[needed].min()
        assert not drawn[-1, diagonal - (rows - 1) >= columns].any()
        drawn_in_all += drawn.sum()
    assert rows * columns.sum() <= drawn_in_all < 1.4 * rows * columns.sum()
    assert columns[0] > 5 * columns.mean()


def test_subjects_of_one_length_take_one_draw_a_pass():
    staircase = Staircase(np.full(2048, 3), rows=2, shift=0)
    assert [list(staircase.rectangles(diagonal)) for diagonal in staircase.diagonals] == [
        [(0, 1, 2048)],
        [(0, 2, 2048)],
        [(0, 2, 2048)],
        [(1, 1, 2048)],
    ]
