"""What the two OpenGL likelihoods share: pacing, proof of work, and the float64 end of the sum."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import inf, log

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.device import LOST_ADVICE
from glsw.buffers.memory import Arena
from glsw.errors import DeviceError
from glsw.host.scheduling.scheduler import Job, Scheduler
from glsw.phylo.likelihood import UPDATE_SIZE, Request

# Shaders add up weight x exponent in 32 bits.
HEAVIEST_PATTERN = 1024
# llvmpipe silently ends a shader's loops after 65,535 turns, those over categories included.
MOST_UPDATES = 1024

_STAMPS = 1 << 20
_IMPOSSIBLE = -1e25  # see siteLog in phylo_pruning.glsl
_LN2 = log(2)

Sums = NDArray[np.float32]  # [request, component, part]; see `record` in phylo_pruning.glsl


class ShaderLikelihood(ABC):
    kernel: str

    def __init__(self, arena: Arena, budget_ms: float) -> None:
        self._device = arena.device
        self.name = f"{arena.device.name}, {self.kernel} kernel"
        self.scheduler = Scheduler(self._finish, budget_ms)
        self._stamp = 0

    def evaluate(self, requests: Sequence[Request]) -> list[float]:
        limit = MOST_UPDATES * UPDATE_SIZE
        while any(len(updates) > limit for _, updates in requests):
            self._run([(model, each[:limit]) for model, each in requests if len(each) > limit])
            requests = [(m, each[limit:] if len(each) > limit else each) for m, each in requests]
        return self._run(requests)

    def _run(self, requests: Sequence[Request]) -> list[float]:
        # Each part signs its sum with this, so that neither an old nor a missing one can pass.
        self._stamp = stamp = self._stamp % _STAMPS + 1
        sums = self.scheduler.run(self._job(requests, stamp))
        values = []
        for logs, high, low, stamps in sums.sum(axis=2, dtype=np.float64).tolist():
            if stamps != stamp * sums.shape[2] or logs != logs:
                raise DeviceError(f"{self._device.name} cut a job short. {LOST_ADVICE}")
            values.append(logs + (high * 65536 + low) * _LN2 if logs > _IMPOSSIBLE else -inf)
        return values

    @abstractmethod
    def _job(self, requests: Sequence[Request], stamp: int) -> Job[Sums]:
        """Work in units of patterns, which are independent."""

    def _finish(self) -> None:
        self._device.finish()
