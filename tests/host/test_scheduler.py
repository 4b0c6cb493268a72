"""The scheduler against a simulated device, on an injected clock."""

import numpy as np
import pytest

from glsw.host.scheduling.scheduler import WAIT, CancelledError, Scheduler, Step
from glsw.host.sequences import offsets_of


class Simulation:
    def __init__(self, budget_ms, cells_per_second, seconds_per_call=2e-5, noise=0.03):
        self.speed, self.per_call, self.noise = cells_per_second, seconds_per_call, noise
        self.now = self.queued = 0.0
        self.rng = np.random.default_rng(1)
        self.times, self.done = [], []
        self.scheduler = Scheduler(self.finish, budget_ms, lambda: self.now)
        self.scheduler.on_submission = lambda _kind, _cells, ms: self.times.append(ms / budget_ms)

    def finish(self):
        self.now += 1e-4 + self.queued * np.exp(self.rng.normal(0, self.noise))
        self.queued = 0.0

    def step(self, units, cells, kind="scan"):
        def run(start, stop):
            self.done.append((start, stop))
            self.queued += self.per_call + step.cells_between(start, stop) / self.speed

        step = Step(kind, run, units, cells)
        return step

    def run(self, passes, units, cells):
        """Each submission's time, as a share of the budget."""
        self.times.clear()
        self.scheduler.run(self.step(units, cells) for _ in range(passes))
        return np.array(self.times)


@pytest.mark.parametrize("budget_ms", [16, 100])
@pytest.mark.parametrize(
    ("speed", "passes", "units", "cells"),
    [
        (4e12, 1000, 4000, 2 * 10**7),
        (5e10, 20, 4000, 2 * 10**7),
        (2e7, 100, 2000, 2048),
        (1e9, 200_000, 4, 16),
    ],
    ids=["large GPU", "laptop", "software", "one long pair"],
)
def test_submissions_fill_the_budget_and_keep_to_it(budget_ms, speed, passes, units, cells):
    times = Simulation(budget_ms, speed).run(passes, units, cells)
    assert np.percentile(times, 95) <= 1.1
    assert np.median(times) > 0.7
    assert times.max() < 1.5


def test_it_recovers_at_once_when_the_device_slows_and_soon_when_it_speeds_up():
    simulation = Simulation(16, 1e12)
    simulation.run(50, 4000, 10**7)
    simulation.speed /= 5
    assert np.count_nonzero(simulation.run(10, 4000, 10**7) > 1.1) == 1
    simulation.speed *= 5
    assert np.median(simulation.run(50, 4000, 10**7)[2:10]) > 0.7


def test_it_tells_the_cost_of_calls_from_the_cost_of_cells():
    simulation = Simulation(16, 1e11, seconds_per_call=2e-4)
    for _ in range(3):
        few_large, many_small = simulation.run(10, 4000, 10**6), simulation.run(2000, 1, 100)
    assert max(few_large.max(), many_small.max()) < 1.3


def test_a_noisy_device_gets_a_wider_margin():
    times = Simulation(16, 1e10, noise=0.12).run(200, 4000, 10**5)
    assert np.percentile(times, 95) <= 1.1


def test_every_unit_runs_once_and_in_order():
    simulation = Simulation(1, 1e6)
    cells = offsets_of(np.random.default_rng(2).integers(1, 3000, 500)) + 77
    simulation.scheduler.run(step for step in [simulation.step(500, cells)])
    assert [unit for span in simulation.done for unit in range(*span)] == list(range(500))


def test_waiting_drains_the_device_and_the_job_returns_its_answer():
    simulation = Simulation(16, 1e9)

    def job():
        yield simulation.step(1, 1)
        before = simulation.queued
        yield WAIT
        return before > 0, simulation.queued

    assert simulation.scheduler.run(job()) == (True, 0)


def test_a_stop_takes_effect_after_the_submission_in_hand():
    simulation = Simulation(16, 1e9)
    simulation.scheduler.should_stop = lambda: simulation.now > 1
    with pytest.raises(CancelledError):
        simulation.run(1, 10**6, 10**5)
    assert simulation.now < 1 + 0.016 * 1.1
