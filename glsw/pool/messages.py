"""What the client, the scheduler and the workers tell each other. Dask carries it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from glsw.host.paths import Path
from glsw.host.scores import Found, Wanted
from glsw.host.sequences import Bytes
from glsw.kernels.pairs import Pair
from glsw.kernels.protocol import Costs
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
class Card:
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
    def of(cls, entries: Mapping[str, Any]) -> "Card":
        return cls(**{f.name: entries[f.name] for f in fields(cls) if f.name in entries})

    def resources(self) -> dict[str, float]:
        return Needs(self.opengl, self.video_mb).resources()


@dataclass(frozen=True)
class Needs:
    """What a job asks of a worker."""

    opengl: int = 0
    video_mb: int = 0

    def resources(self) -> dict[str, float]:
        amounts = {"glsw-opengl": self.opengl, "glsw-video-mb": self.video_mb}
        return {slot_of(__version__): 1, **{name: n for name, n in amounts.items() if n}}

    def objection(self, card: Card) -> str:
        """Why this worker cannot take the job, even when idle; empty if it may."""
        if card.version != __version__:
            return f"has glsw {card.version}, not {__version__}"
        if card.state == FAILED:
            return f"failed: {card.reason.rstrip('.')}"
        if card.state == STARTING:
            return ""
        if card.opengl < self.opengl:
            has = f"OpenGL {opengl_name(card.opengl)}" if card.opengl else "no OpenGL"
            return f"has {has}, and the job needs {opengl_name(self.opengl)}"
        if card.video_mb < self.video_mb:
            has = f"{card.video_mb:,} MB" if card.video_mb else "an unknown amount"
            return f"has {has} of video memory, and the job needs {self.video_mb:,} MB"
        return ""


@dataclass(frozen=True, eq=False)
class Method:
    """How a job is scored."""

    costs: Costs
    kernel: str
    batch_size: int
    render_to_texture: bool

    def key(self) -> tuple[object, ...]:
        costs = self.costs
        scheme = costs.table.tobytes(), costs.codes.tobytes(), costs.gap_first, costs.gap_extend
        return *scheme, self.kernel, self.batch_size, self.render_to_texture


@dataclass(frozen=True, eq=False)
class Task:
    block: Block
    digest: str  # of the shard
    method: Method
    queries: list[list[Bytes]]  # the codes of each strand
    wanted: list[Wanted]


@dataclass(frozen=True, eq=False)
class Scored:
    """A slow worker does only a corner of a task, and the client hands out the rest again."""

    block: Block
    found: list[Found]  # for each strand of each query; subjects count from the shard's first
    worker: str
    device: str
    kernel: str
    pace: Pace
    padded_cells: int
    seconds: float
    submissions_ms: list[float]


@dataclass(frozen=True, eq=False)
class Tracing:
    """A task of the other kind: align these pairs. It brings its subjects along."""

    method: Method
    pairs: list[Pair]


@dataclass(frozen=True, eq=False)
class Traced:
    paths: list[Path | None]  # None where the device cannot


@dataclass(frozen=True)
class Failed:
    reason: str


class ShardMissing:
    """Neither the worker nor the scheduler has the shard, so the client must send it."""


class Stopped:
    """The device is no longer lent."""


Answer = Scored | Traced | ShardMissing | Failed
