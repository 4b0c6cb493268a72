import pytest

from glsw.benchmark.grid import plan_grid
from glsw.benchmark.settings import Settings
from glsw.errors import OptionError


def grid_of(words, affordable_cells=1e9):
    return plan_grid(Settings.of(words.split()), affordable_cells)


def test_lengths_and_counts_rise_by_the_step_to_their_maxima():
    grid = grid_of("ref=63 comp=40 s=16 n=35")
    assert grid.query_lengths == [16, 32, 48, 63]
    assert grid.subject_lengths == [16, 32, 40]
    assert grid.counts == [1, 16, 32, 35]
    assert len(set(grid.scenarios())) == len(grid) == 48
    assert grid.cells == sum(scenario.cells for scenario in grid.scenarios()) == 159 * 88 * 84


def test_the_thesis_example_has_256_scenarios():
    grid = grid_of("ref=2047 comp=2047 n=2048 step=128 defaults constN")
    assert (len(grid), grid.counts, grid.pairs[-1]) == (256, [2048], (2047, 2047))


@pytest.mark.parametrize(
    ("words", "pairs"),
    [
        ("square", [(10, 10), (20, 20), (30, 30)]),
        ("filter", [(20, 10), (30, 10), (10, 20), (30, 20), (10, 30), (20, 30)]),
        ("stripe sp=40 sw=19", [(30, 10), (20, 20), (10, 30)]),
        ("stripe sp=25 sw=10", [(10, 10), (20, 10), (10, 20)]),
        ("stripe sp=40 sw=0 filter", [(30, 10), (10, 30)]),
        ("constSL", [(30, 30)]),
    ],
)
def test_which_pairs_of_lengths_run(words, pairs):
    assert grid_of(f"ref=30 comp=30 s=10 {words}").pairs == pairs


def test_long_names_in_any_case_mean_the_same():
    short = "ref=9 comp=8 n=7 s=6 i=5 stripe sp=4 sw=3 r=x constN"
    long = (
        "refLen=9 complen=8 numSeq=7 step=6 iterations=5 stripePos=4 stripeWidth=3 result=x constn"
    )
    assert Settings.of(short.split()) == Settings.of(long.split())


@pytest.mark.parametrize("length", [1, 255, 2047, 20_000])
def test_open_settings_fit_what_is_affordable(length):
    grid = grid_of(f"ref={length} comp={length}")
    assert grid.cells <= 1e9
    assert grid.pairs[-1] == (length, length)
    assert grid.counts[-1] == 2048 or grid.cells > 1e9 / 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("reff=3", r"unknown argument 'reff' \(did you mean ref\?\)"),
        ("cnstN", r"did you mean constN\?"),
        ("ref", "ref needs a value"),
        ("square=1", "takes no value"),
        ("ref=0", "whole number from 1"),
        ("n=2.5", "whole number from 1"),
        ("ref=3 refLen=4", "ref is given twice"),
        ("rtt nortt", "rtt cannot go with nortt"),
        ("stripe sp=5", "needs both sp and sw"),
        ("square filter", "leave no scenario"),
        ("s=1 n=2048", "scenarios. Raise s"),
        ("fp=tiles", r"neither a kernel nor a file \(did you mean tiled\?\)"),
    ],
)
def test_mistakes(words, message):
    with pytest.raises(OptionError, match=message):
        grid_of(words)
