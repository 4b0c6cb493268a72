"""What the monitor asks of a source of readings."""

from typing import NamedTuple, Protocol, TypeVar

from glsw.errors import GlswError

Reading_co = TypeVar("Reading_co", covariant=True)


class ProbeError(GlswError):
    """There is something to watch, but no way to see it. The machine then counts as busy."""


class Probe(Protocol[Reading_co]):
    """Used from one thread only. `read` may block, and may raise ProbeError."""

    def read(self) -> Reading_co: ...

    def close(self) -> None: ...


class CpuSeconds(NamedTuple):
    """Running totals over all cores; only their differences have a meaning."""

    others: float
    capacity: float


class VideoMemory(NamedTuple):
    """Video memory in use, over all GPUs."""

    used_bytes: int
    own_excluded: bool
    """False if the driver does not say which part is ours, or we hold none."""
