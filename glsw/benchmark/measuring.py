"""The test loop."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

from glsw.benchmark.checks import Checker, raw_scores
from glsw.benchmark.contenders import Contender
from glsw.benchmark.grid import Grid, Scenario
from glsw.benchmark.workloads import Workloads
from glsw.host.scores import Wanted
from glsw.host.sequences import Bytes, Indices, SequenceSet
from glsw.kernels.engine import Engine
from glsw.kernels.protocol import SCAN
from glsw.kernels.scanner import Scanner


@dataclass(frozen=True)
class Measurement:
    scenario: Scenario
    total_cells: int  # with the padding that the kernel computed as well
    seconds: float  # of one run
    checked: int  # scores set against the CPU's

    @property
    def total_cups(self) -> int:
        return round(self.total_cells / self.seconds)

    @property
    def relevant_cups(self) -> int:
        return round(self.scenario.cells / self.seconds)


@dataclass(frozen=True)
class Series:
    """All that one kernel measured."""

    kernel: str
    device: str
    measurements: list[Measurement]

    def best(self, count: int | None = None) -> Measurement:
        among = self.measurements if count is None else self.layer(count).values()
        return max(among, key=lambda measurement: measurement.relevant_cups)

    def layer(self, count: int) -> dict[tuple[int, int], Measurement]:
        """Those with `count` sequences, by query and subject length."""
        return {m.scenario[:2]: m for m in self.measurements if m.scenario.sequences == count}

    @property
    def overall_cups(self) -> int:
        cells = sum(measurement.scenario.cells for measurement in self.measurements)
        return round(cells / sum(measurement.seconds for measurement in self.measurements))


def measure(
    contender: Contender,
    grid: Grid,
    workloads: Workloads,
    iterations: int,
    clock: Callable[[], float] = time.perf_counter,
) -> Iterator[Measurement]:
    """Raises ShaderError at the first wrong score."""
    engine, checker = contender.engine, Checker(contender)
    for (length, count), scenarios in groupby(grid.scenarios(), lambda scenario: scenario[1:]):
        subjects = workloads.subjects(count, length)
        for scenario in scenarios:
            query = workloads.query(scenario.query_length)
            # This untimed run also compiles whatever shader these lengths need.
            raw = raw_scores(engine, query, subjects)
            scores, cells, seconds = _timed(engine, query, subjects, iterations, clock)
            checked = checker.check(query, subjects, raw, scores, str(scenario))
            yield Measurement(scenario, cells // iterations, seconds / iterations, checked)


def _timed(
    engine: Engine, query: Bytes, subjects: SequenceSet, iterations: int, clock: Callable[[], float]
) -> tuple[list[Indices], int, float]:
    """Each run's scores, and the cells and seconds of all the runs together."""
    submitted = []
    engine.scheduler.on_submission = lambda kind, cells, _: submitted.append(cells * (kind == SCAN))
    scanner = Scanner(engine, subjects)
    try:
        scanner.preload([query])
        started = clock()
        runs = [scanner.scan([query], [Wanted()])[0] for _ in range(iterations)]
        seconds = clock() - started
    finally:
        scanner.release()
        engine.scheduler.on_submission = lambda *_: None
    return [found.dense(len(subjects)) for found in runs], sum(submitted), seconds
