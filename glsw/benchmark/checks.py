"""Sets a kernel's scores against the CPU's, so that speed counts only if they are right."""

import numpy as np

from glsw.benchmark.contenders import Contender, blaming_uniforms
from glsw.benchmark.workloads import Workloads
from glsw.errors import ShaderError
from glsw.host.alignment.gotoh import best_scores
from glsw.host.scheduling.parts import plan_parts, reach_of
from glsw.host.scores import Found, Wanted
from glsw.host.sequences import Bytes, Indices, SequenceSet
from glsw.kernels.engine import Engine
from glsw.options import LONGEST_BUDGET_MS

_RANDOM_SAMPLES = 12


class Checker:
    def __init__(self, contender: Contender) -> None:
        self._contender, self._engine = contender, contender.engine
        # The CPU engine cannot vouch for itself. The slower NumPy recurrence checks less of it.
        is_cpu = self._engine.kernel.name == "cpu"
        self._reference = None if is_cpu else Engine(None, self._engine.costs, LONGEST_BUDGET_MS)
        self._samples = 1 if is_cpu else _RANDOM_SAMPLES
        self._rng = np.random.default_rng(0)

    def check_trial(self, workloads: Workloads) -> None:
        query, subjects = workloads.trial()
        with blaming_uniforms(self._contender.kernel):
            scores = raw_scores(self._engine, query, subjects)
        self._compare(query, subjects, np.arange(len(subjects)), scores, [], "the first trial")

    def check(
        self, query: Bytes, subjects: SequenceSet, raw: Indices, final: list[Indices], where: str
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
        query: Bytes,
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
                    f"{self._contender.name} gives wrong scores on {self._engine.device_name}: in "
                    f"{where}, sequence {indices[place] + 1} scores {scores[indices[place]]:,}, "
                    f"but the CPU finds {expected[place]:,}. Correct it, or choose another fp."
                )

    def _expected(self, query: Bytes, subjects: list[Bytes]) -> Indices:
        if self._reference:
            records = (("", letters.tobytes().decode()) for letters in subjects)
            return raw_scores(self._reference, query, SequenceSet.of(records, "the sample"))
        costs = self._engine.costs
        scheme = costs.table, costs.gap_first, costs.gap_extend
        return np.concatenate([best_scores(query, costs.codes[s][None], *scheme) for s in subjects])


def raw_scores(engine: Engine, query: Bytes, subjects: SequenceSet) -> Indices:
    """The kernel's own answers, up to its ceiling.

    A Scanner computes those at the ceiling again, which would mend a shader that returns huge ones.
    """
    kernel, scheduler = engine.kernel, engine.scheduler
    reach = max(1, reach_of(query, engine.costs.table, engine.costs.gap_extend))
    found = []
    for part in plan_parts(subjects, kernel.part_letters(engine.workspace), reach):
        pieces = part.pieces(subjects)
        resident = scheduler.run(kernel.load(pieces))
        try:
            with np.errstate(invalid="ignore"):  # a wrong shader may return NaN or infinity
                (each,) = scheduler.run(resident.score([query], [Wanted()], engine.workspace))
        finally:
            resident.release()
        found.append(Found(pieces.subjects[each.indices], each.scores))
    return np.minimum(Found.best_of(found).dense(len(subjects)), kernel.ceiling)
