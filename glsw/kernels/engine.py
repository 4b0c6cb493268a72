"""A kernel, the device it runs on, and the scheduler that paces it."""

import logging
import pathlib
from collections.abc import Callable, Sequence

import numpy as np

from glsw.buffers.contexts import has_display
from glsw.buffers.device import Device
from glsw.buffers.memory import Arena
from glsw.errors import DeviceMemoryError, ShaderError
from glsw.host.alignment.gotoh import best_scores
from glsw.host.paths import Path
from glsw.host.scheduling.scheduler import Job, Result, Scheduler
from glsw.host.sequences import Indices
from glsw.kernels.aligner import Aligner
from glsw.kernels.cpu import CpuKernel
from glsw.kernels.fragment import FragmentKernel
from glsw.kernels.pairs import Pair
from glsw.kernels.protocol import Costs, Kernel
from glsw.kernels.selection import open_kernel
from glsw.options import DEFAULT_BATCH_SIZE, DeviceOptions
from glsw.threads import core_count

_log = logging.getLogger("glsw")

_ASSUMED_MEMORY = 1 << 30  # where the driver does not say, and for the CPU
_SHARE_OF_FREE_MEMORY = 0.75


class Engine:
    def __init__(
        self,
        device: Device | None,
        costs: Costs,
        budget_ms: float,
        kernel: str | pathlib.Path = "auto",
        batch_size: int = DEFAULT_BATCH_SIZE,
        memory_cap: int | None = None,
    ) -> None:
        """With no device, the CPU does the work."""
        self.costs = costs
        self.kernel: Kernel
        self._arena = Arena(device) if device else None
        memory = _ASSUMED_MEMORY
        if self._arena is None:
            self.kernel = CpuKernel(costs)
            self.device_name = f"CPU, {core_count()} cores"
            self.scheduler = Scheduler(lambda: None, budget_ms)
        else:
            device = self._arena.device
            device.memory_cap = memory_cap
            self.kernel = open_kernel(self._arena, costs, kernel, batch_size)
            self.device_name = device.name
            self.scheduler = Scheduler(device.finish, budget_ms)
            if free := device.free_bytes():
                memory = int(free * _SHARE_OF_FREE_MEMORY)
            memory = memory_cap or memory
        # Half is for jobs to work in, and as much again for the parts of the database that stay.
        self.workspace = memory // 2
        self.can_align = self.kernel.name == "wavefront"
        self._aligner: Aligner | None = None
        # Whether several queries together run much faster than each in turn.
        self.packs_queries = self.kernel.name == "wavefront" and not (device and device.is_software)

    @classmethod
    def of(cls, device: Device | None, costs: Costs, options: DeviceOptions) -> "Engine":
        budget_ms = options.budget_ms(has_display() and device is not None)
        engine = cls(
            device, costs, budget_ms, options.kernel, options.batch_size, options.gpu_memory
        )
        if isinstance(engine.kernel, FragmentKernel):
            engine.kernel.render_to_texture = options.render_to_texture
        return engine

    def wide_scores(self, pairs: Sequence[Pair]) -> Indices:
        """Exact scores of pairs that reached the kernel's ceiling."""
        scores = self._on_device(lambda aligner: aligner.scores(pairs, self.workspace))
        if scores is not None:
            return scores
        scheme = self.costs.table, self.costs.gap_first, self.costs.gap_extend
        return np.concatenate([best_scores(q, subject[None], *scheme) for q, subject in pairs])

    def paths(self, pairs: Sequence[Pair]) -> list[Path | None]:
        """The alignments that the device can make; None for those that are left to the CPU."""
        paths = self._on_device(lambda aligner: aligner.paths(pairs, self.workspace))
        return paths or [None] * len(pairs)

    def _on_device(self, job: Callable[[Aligner], Job[Result]]) -> Result | None:
        if self._arena is None or not self.can_align:
            return None
        try:
            self._aligner = self._aligner or Aligner(self._arena, self.costs)
            return self.scheduler.run(job(self._aligner))
        except DeviceMemoryError:
            return None
        except ShaderError as error:
            _log.warning("%s; the CPU will do its work", error)
            self.can_align = False
            return None

    def close(self) -> None:
        if self._arena is not None:
            self._arena.close()
