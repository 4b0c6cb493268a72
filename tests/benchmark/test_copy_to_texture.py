import numpy as np
import pytest
from oracle import oracle_scores, random_sequence, relative_of_length
from scanning import engine_of, scan_with

from glsw.host.scoring import Scoring


@pytest.mark.parametrize("kernel", ["diagonal", "tiled"])
@pytest.mark.parametrize(("budget_ms", "max_size"), [(250, 1024), (0.001, 1024), (250, 64)])
def test_copying_each_pass_gives_the_same_scores(device, kernel, budget_ms, max_size, monkeypatch):
    monkeypatch.setattr(device, "max_texture_size", max_size)
    called, call = [], device.call
    monkeypatch.setattr(
        device, "call", lambda f, *args: called.append(f.__name__) or call(f, *args)
    )
    scoring, rng = Scoring(), np.random.default_rng(1)
    queries = [random_sequence(rng, 70), "W"]
    subjects = [relative_of_length(rng, queries[0], n) for n in range(5, 90, 4)]
    expected = oracle_scores(scoring, queries, subjects)
    for rendered in (True, False):
        with engine_of(device, kernel, scoring, budget_ms, render_to_texture=rendered) as engine:
            assert np.array_equal(scan_with(engine, scoring, queries, subjects), expected)
        assert ("glCopyTexSubImage2D" in called) != rendered
