from itertools import count

import numpy as np
import pytest
from scanning import engine_of

from glsw.benchmark.grid import Grid, Scenario, Workloads
from glsw.benchmark.kernels import TimedKernel
from glsw.benchmark.measuring import Measurement, Series, measure
from glsw.benchmark.pictures import draw
from glsw.errors import ShaderError
from glsw.host.alphabets import PROTEIN
from glsw.host.scoring import Scoring
from glsw.kernels.scanner import Scanner

ONE_SCENARIO = Grid([20], [30], [500], [(20, 30)])


def measured(device, kernel, iterations=1, **options):
    with engine_of(device, kernel, Scoring()) as engine:
        timed, workloads = TimedKernel(kernel, engine, 0), Workloads(PROTEIN, random=True)
        (measurement,) = measure(timed, ONE_SCENARIO, workloads, iterations, **options)
    return measurement


@pytest.mark.parametrize(("kernel", "padded"), [("tiled", 32 * 36 * 500), ("cpu", 20 * 32 * 512)])
def test_total_counts_padding_and_both_are_averaged(device, kernel, padded):
    measurement = measured(device, kernel, iterations=3, clock=count(step=6).__next__)
    assert measurement.seconds == 2
    assert measurement.relevant_cups == 20 * 30 * 500 / 2
    assert measurement.total_cups == padded / 2


@pytest.mark.parametrize("kernel", ["tiled", "cpu"])
def test_one_wrong_score_in_a_timed_run_is_caught(device, kernel, monkeypatch):
    def scan(*arguments, real=Scanner.scan):
        found = real(*arguments)
        return found._replace(values=found.values + (found.subjects == 321))

    monkeypatch.setattr(Scanner, "scan", scan)
    with pytest.raises(ShaderError, match="in ref=20 comp=30 n=500, sequence 322 scores"):
        measured(device, kernel)


def test_ordered_and_random_sequences():
    ordered = Workloads(PROTEIN, random=False)
    assert ordered.subjects(22, 4).letters.tobytes()[:8] == b"ARNDRNDC"
    assert ordered.subjects(22, 4).residues(21).tobytes() == b"RNDC"
    assert ordered.query(22).tolist() == [*range(20), 0, 1]
    first, second = (Workloads(PROTEIN, random=True).subjects(30, 50) for _ in range(2))
    assert np.array_equal(first.letters, second.letters)
    assert len({first.residues(n).tobytes() for n in range(30)}) == 30


def test_the_picture_shows_the_measurements():
    grid = Grid([1000, 2000], [1000, 3000], [1], [(1000, 1000), (2000, 1000), (2000, 3000)])
    measurements = [Measurement(Scenario(*pair, 1), 0, 1.0, 0) for pair in grid.pairs]
    by_length, by_count, heat_map, _ = draw(grid, [Series("tiled", "GPU", measurements)]).axes
    assert by_length.lines[0].get_xydata().tolist() == [[1000, 1], [2000, 6]]
    assert by_count.lines[0].get_xydata().tolist() == [[1, 6]]
    assert heat_map.images[0].get_array().tolist() == [[1, 2], [None, 6]]
