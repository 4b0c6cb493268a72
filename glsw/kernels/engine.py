"""A kernel, the device it runs on, and the scheduler that paces it."""

import logging
from functools import cached_property
from pathlib import Path

from glsw.buffers.device import Device
from glsw.buffers.memory import Arena
from glsw.errors import ShaderError
from glsw.host.options import DEFAULT_BATCH_SIZE
from glsw.host.scheduler import Scheduler
from glsw.kernels.cpu import CpuKernel, core_count
from glsw.kernels.pairs import PairKernel
from glsw.kernels.protocol import Costs, Kernel
from glsw.kernels.selection import open_kernel

_log = logging.getLogger("glsw")

_ASSUMED_MEMORY = 1 << 30  # where the driver does not say, and for the CPU
_SHARE_OF_FREE_MEMORY = 0.75


class Engine:
    def __init__(
        self,
        device: Device | None,
        costs: Costs,
        budget_ms: float,
        kernel: str | Path = "auto",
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
        # Whether several queries together run much faster than each in turn.
        self.packs_queries = self.kernel.name == "wavefront" and not (device and device.is_software)

    @cached_property
    def pair_kernel(self) -> PairKernel | None:
        """None where single pairs are left to the CPU."""
        if self._arena is None or self.kernel.name != "wavefront":
            return None
        try:
            return PairKernel(self._arena, self.costs)
        except ShaderError as error:
            _log.warning("%s; the CPU will do its work", error)
            return None

    def close(self) -> None:
        if self._arena is not None:
            self._arena.close()
