"""The test loop. Speed counts only if the scores are the CPU's."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from glsw.benchmark.grid import Grid, Scenario, Workloads
from glsw.benchmark.kernels import TimedKernel
from glsw.errors import ShaderError
from glsw.host.alignment.gotoh import best_scores
from glsw.host.scheduling.parts import plan_parts
from glsw.host.scoring.profiles import Profiles
from glsw.host.scoring.scores import Scores, Thresholds
from glsw.host.sequences import Bytes, Indices, SequenceSet
from glsw.kernels.engine import Engine
from glsw.kernels.protocol import SCAN
from glsw.kernels.scanner import Scanner
from glsw.options import DeviceOptions

_RANDOM_SAMPLES = 12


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
    timed: TimedKernel,
    grid: Grid,
    workloads: Workloads,
    iterations: int,
    clock: Callable[[], float] = time.perf_counter,
) -> Iterator[Measurement]:
    """Raises ShaderError at the first wrong score."""
    engine, checker = timed.engine, Checker(timed)
    for (length, count), scenarios in groupby(grid.scenarios(), lambda scenario: scenario[1:]):
        subjects = workloads.subjects(count, length)
        for scenario in scenarios:
            query = Profiles.of(engine.costs, [workloads.query(scenario.query_length)])
            # This untimed run also compiles whatever shader these lengths need.
            raw = raw_scores(engine, query, subjects)
            scores, cells, seconds = _timed(engine, query, subjects, iterations, clock)
            checked = checker.check(query, subjects, raw, scores, str(scenario))
            yield Measurement(scenario, cells // iterations, seconds / iterations, checked)


def _timed(
    engine: Engine,
    query: Profiles,
    subjects: SequenceSet,
    iterations: int,
    clock: Callable[[], float],
) -> tuple[list[Indices], int, float]:
    """Each run's scores, and the cells and seconds of all the runs together."""
    submitted = []
    engine.scheduler.on_submission = lambda kind, cells, _: submitted.append(cells * (kind == SCAN))
    scanner = Scanner(engine, subjects)
    try:
        scanner.preload(query)
        started = clock()
        runs = [scanner.scan(query, Thresholds.none(1)) for _ in range(iterations)]
        seconds = clock() - started
    finally:
        scanner.release()
        engine.scheduler.on_submission = lambda *_: None
    return [found.dense(1, len(subjects))[0] for found in runs], sum(submitted), seconds


class Checker:
    def __init__(self, timed: TimedKernel) -> None:
        self._timed, self._engine = timed, timed.engine
        # The CPU engine cannot vouch for itself. The slower NumPy recurrence checks less of it.
        is_cpu = self._engine.kernel.name == "cpu"
        self._reference = None if is_cpu else Engine(None, self._engine.costs, DeviceOptions())
        self._samples = 1 if is_cpu else _RANDOM_SAMPLES
        self._rng = np.random.default_rng(0)

    def check(
        self, query: Profiles, subjects: SequenceSet, raw: Indices, final: list[Indices], where: str
    ) -> int:
        """Check `raw_scores` and the timed runs' scores; returns how many subjects it sampled."""
        count = len(subjects)
        sample = [0, count - 1, *self._rng.integers(count, size=self._samples)]
        for scores in final:
            # Runs that disagree cannot all be right, and a stray score is likely an extreme one.
            sample += [*np.flatnonzero(np.minimum(scores, self._engine.kernel.ceiling) != raw)[:1]]
        indices = np.unique([*sample, raw.argmin(), raw.argmax()])
        self._compare(query, subjects, indices, raw, final, where)
        return len(indices)

    def _compare(
        self,
        query: Profiles,
        subjects: SequenceSet,
        indices: Indices,
        raw: Indices,
        final: list[Indices],
        where: str,
    ) -> None:
        expected = self._expected(query, [subjects.residues(index) for index in indices])
        capped = np.minimum(expected, self._engine.kernel.ceiling)
        for scores, right in ((raw, capped), *((each, expected) for each in final)):
            for place in np.flatnonzero(scores[indices] != right):
                raise ShaderError(
                    f"{self._timed.name} gives wrong scores on {self._engine.device_name}: in "
                    f"{where}, sequence {indices[place] + 1} scores {scores[indices[place]]:,}, "
                    f"but the CPU finds {expected[place]:,}. Correct it, or choose another fp."
                )

    def _expected(self, query: Profiles, subjects: list[Bytes]) -> Indices:
        if self._reference:
            records = (("", letters.tobytes().decode()) for letters in subjects)
            return raw_scores(self._reference, query, SequenceSet.of(records, "the sample"))
        costs = query.costs
        return np.concatenate(
            [best_scores(costs, query.rows, costs.codes[s][None]) for s in subjects]
        )


def raw_scores(engine: Engine, query: Profiles, subjects: SequenceSet) -> Indices:
    """The kernel's own answers, up to its ceiling.

    A Scanner computes those at the ceiling again, which would mend a shader that returns huge ones.
    """
    kernel, scheduler = engine.kernel, engine.scheduler
    reach = query.reach()
    found = []
    for part in plan_parts(subjects, kernel.part_letters(engine.workspace), reach):
        pieces = part.pieces(subjects)
        resident = scheduler.run(kernel.load(pieces))
        try:
            with np.errstate(invalid="ignore"):  # a wrong shader may return NaN or infinity
                table = scheduler.run(resident.scan(query, engine.workspace, bounded=False))
                each = scheduler.run(table.above(Thresholds.none(1)))
        finally:
            resident.release()
        found.append(each._replace(subjects=pieces.subjects[each.subjects]))
    return np.asarray(
        np.minimum(Scores.joined(found).distinct().dense(1, len(subjects))[0], kernel.ceiling)
    )
