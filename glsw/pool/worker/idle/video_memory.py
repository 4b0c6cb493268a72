"""Other programs' video memory, from NVIDIA's NVML or AMD's sysfs files."""

import importlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from glsw.pool.worker.idle.probe import VideoMemory

UNIT_BYTES = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20}


class VideoMemoryProbe:
    """Adds up every GPU that can be read; with none, the reading is None."""

    def __init__(
        self, own_pids: Callable[[], set[int]], nvml: Any = None, root: Path = Path("/")
    ) -> None:
        self._own_pids = own_pids
        self._vendors: list[_Nvidia | _Amd] = [_Nvidia(nvml), _Amd(root)]

    def read(self) -> VideoMemory | None:
        readings = [found for vendor in self._vendors if (found := vendor.read(self._own_pids))]
        if not readings:
            return None
        return VideoMemory(
            sum(reading.used_bytes for reading in readings),
            any(reading.own_excluded for reading in readings),
        )

    def close(self) -> None:
        for vendor in self._vendors:
            vendor.close()


class _Nvidia:
    def __init__(self, nvml: Any) -> None:
        self._nvml = nvml
        self._started: bool | None = None

    def read(self, own_pids: Callable[[], set[int]]) -> VideoMemory | None:
        if self._started is None:
            self._started = self._start()
        if not self._started:
            return None
        nvml = self._nvml
        try:
            gpus = [nvml.nvmlDeviceGetHandleByIndex(i) for i in range(nvml.nvmlDeviceGetCount())]
            listed = [entry for gpu in gpus for entry in self._processes(gpu).items()]
            own = own_pids()
            if any(pid in own for pid, _ in listed):
                return VideoMemory(sum(used for pid, used in listed if pid not in own), True)
            return VideoMemory(sum(nvml.nvmlDeviceGetMemoryInfo(gpu).used for gpu in gpus), False)
        except nvml.NVMLError:
            return None

    def close(self) -> None:
        if self._started:
            with suppress(self._nvml.NVMLError):
                self._nvml.nvmlShutdown()
        self._started = False

    def _start(self) -> bool:
        try:
            self._nvml = self._nvml or importlib.import_module("pynvml")
        except ImportError:
            return False
        try:
            self._nvml.nvmlInit()
        except self._nvml.NVMLError:
            return False
        return True

    def _processes(self, gpu: object) -> dict[int, int]:
        """Bytes by process id. A process may be on both lists; Windows gives no sizes."""
        nvml = self._nvml
        found = []
        for listing in (
            nvml.nvmlDeviceGetGraphicsRunningProcesses,
            nvml.nvmlDeviceGetComputeRunningProcesses,
        ):
            with suppress(nvml.NVMLError):
                found += listing(gpu)
        return {each.pid: each.usedGpuMemory for each in found if each.usedGpuMemory is not None}


class _Amd:
    def __init__(self, root: Path) -> None:
        self._proc = root / "proc"
        counters = root.glob("sys/class/drm/card*/device/mem_info_vram_used")
        self._counters = {counter.resolve() for counter in counters}

    def read(self, own_pids: Callable[[], set[int]]) -> VideoMemory | None:
        if not self._counters:
            return None
        pids = own_pids()
        own = self._held_by(pids)
        try:
            used = sum(int(counter.read_text()) for counter in self._counters)
        except (OSError, ValueError):
            return None
        # The two figures do not belong together if we allocated between them.
        return VideoMemory(used - own, own > 0 and own == self._held_by(pids))

    def close(self) -> None:
        self._counters.clear()

    def _held_by(self, pids: set[int]) -> int:
        """From the kernel's DRM usage statistics, where several descriptors may be one client."""
        clients = {}
        for fields in (fields for pid in pids for fields in self._descriptors(pid)):
            size = fields.get("drm-resident-vram") or fields.get("drm-memory-vram")
            if size and fields.get("drm-driver") == "amdgpu":
                number, _, unit = size.partition(" ")
                client = fields.get("drm-pdev"), fields.get("drm-client-id")
                clients[client] = int(number) * UNIT_BYTES[unit]
        return sum(clients.values())

    def _descriptors(self, pid: int) -> list[dict[str, str]]:
        found = []
        with suppress(OSError):
            for path in (self._proc / str(pid) / "fdinfo").iterdir():
                with suppress(OSError):
                    lines = (line.partition(":") for line in path.read_text().splitlines())
                    found.append({key: value.strip() for key, _, value in lines})
        return found
