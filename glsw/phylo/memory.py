"""Refuses an analysis that cannot fit in the machine's memory, before it starts."""

import os
from contextlib import suppress
from math import inf
from pathlib import Path

from glsw.errors import OptionError

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def machine_bytes() -> float:
    """Its memory, or its container's limit; infinite where the system does not say."""
    limits = [inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(name).read_text()))
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: int, what: str, cure: str) -> None:
    if needed > (limit := machine_bytes()):
        raise OptionError(
            f"{what} need {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{limit / 1e9:,.1f} GB. {cure}."
        )
