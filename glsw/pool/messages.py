"""What the client, the scheduler and the workers tell each other. Dask carries it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from glsw.host.paths import Paths
from glsw.host.scoring.profiles import Pairs, Profiles
from glsw.host.scoring.scores import Scores, Tally, Thresholds
from glsw.options import DeviceOptions
from glsw.pool.blocks import Block, Pace
from glsw.version import __version__

TASK_NAME = "glsw_score"
STARTING, LENT, BUSY, FAILED = "starting", "lent", "busy", "failed"


def slot_of(version: str) -> str:
    """The Dask resource that each task takes: a worker has one, while its device is lent."""
    return f"glsw-{version}"


def opengl_name(version: int) -> str:
    return f"{version // 100}.{version // 10 % 10}"


@dataclass(frozen=True)
class WorkerInfo:
    """A worker, as the pool lists it. It travels as a dict, which any version can read."""

    name: str
    version: str = __version__
    state: str = STARTING
    reason: str = ""  # why it is busy, or failed
    idle_seconds: float = 0.0  # infinite if it is always lent
    device: str = ""
    opengl: int = 0  # such as 430; 0 for the CPU engine
    video_mb: int = 0  # 0 if the driver does not say
    pace: tuple[float, int, int] = (1, 1, 1)
    tasks_done: int = 0

    @classmethod
    def of(cls, entries: Mapping[str, Any]) -> "WorkerInfo":
        return cls(**{f.name: entries[f.name] for f in fields(cls) if f.name in entries})

    def resources(self) -> dict[str, float]:
        return Requirements(self.opengl, self.video_mb).resources()


@dataclass(frozen=True)
class Requirements:
    """What a job asks of a worker."""

    opengl: int = 0
    video_mb: int = 0

    def resources(self) -> dict[str, float]:
        amounts = {"glsw-opengl": self.opengl, "glsw-video-mb": self.video_mb}
        return {slot_of(__version__): 1, **{name: n for name, n in amounts.items() if n}}

    def objection(self, info: WorkerInfo) -> str:
        """Why this worker cannot take the job, even when idle; empty if it may."""
        if info.version != __version__:
            return f"has glsw {info.version}, not {__version__}"
        if info.state == FAILED:
            return f"failed: {info.reason.rstrip('.')}"
        if info.state == STARTING:
            return ""
        if info.opengl < self.opengl:
            has = f"OpenGL {opengl_name(info.opengl)}" if info.opengl else "no OpenGL"
            return f"has {has}, and the job needs {opengl_name(self.opengl)}"
        if info.video_mb < self.video_mb:
            has = f"{info.video_mb:,} MB" if info.video_mb else "an unknown amount"
            return f"has {has} of video memory, and the job needs {self.video_mb:,} MB"
        return ""


@dataclass(frozen=True, eq=False)
class ScanTask:
    options: DeviceOptions
    block: Block
    digest: str  # of the shard
    profiles: Profiles  # equally many for each of the block's queries
    thresholds: Thresholds


@dataclass(frozen=True, eq=False)
class Scored:
    """A slow worker does only a corner of a task, and the client hands out the rest again."""

    block: Block
    scores: Scores  # profiles count from the block's first, and subjects from the shard's
    worker: str
    device: str
    kernel: str
    pace: Pace
    padded_cells: int
    seconds: float
    submissions_ms: list[float]
    tally: Tally


@dataclass(frozen=True, eq=False)
class AlignTask:
    """It brings its subjects along, and is answered with Paths."""

    options: DeviceOptions
    pairs: Pairs


@dataclass(frozen=True)
class Failed:
    reason: str


class ShardMissing:
    """Neither the worker nor the scheduler has the shard, so the client must send it."""


class Stopped:
    """The device is no longer lent."""


Answer = Scored | Paths | ShardMissing | Failed
