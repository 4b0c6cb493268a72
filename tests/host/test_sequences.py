import numpy as np
import pytest

from glsw.host.sequences import flipped, gathered, offsets_of


@pytest.mark.parametrize("size", [1, 31, 32, 33, 64, 500])
def test_runs_are_gathered_and_flipped_up_to_either_end(size):
    rng = np.random.default_rng(size)
    values = rng.integers(256, size=size, dtype=np.uint8)
    starts, stops = np.sort(rng.choice([0, size, *rng.integers(size, size=9)], (2, 200)), axis=0)
    runs = [values[start:stop] for start, stop in zip(starts, stops, strict=True)]
    joined = gathered(values, starts, stops - starts)
    assert np.array_equal(joined, np.concatenate(runs))
    which, table = rng.random(200) < 0.5, np.arange(256, dtype=np.uint8) ^ 7
    expected = [table[run[::-1]] if flip else run for run, flip in zip(runs, which, strict=True)]
    found = flipped(joined, offsets_of(stops - starts), which, table)
    assert np.array_equal(found, np.concatenate(expected))
