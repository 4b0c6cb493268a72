"""What a user can ask of a search, checked in one place. Light enough for `--help` to import."""

import math
import numbers
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from glsw.errors import OptionError

KERNELS = ("diagonal", "tiled", "wavefront")
STRANDS = ("both", "plus", "minus")
MASKS = ("none", "lowercase", "low-complexity")
DEVICES = ("auto", "gl", "cpu")

DEFAULT_BATCH_SIZE = 2048
# Intel's driver resets the GPU after 640 ms, the shortest watchdog known.
LONGEST_BUDGET_MS = 500.0
_BUDGET_WITH_DISPLAY_MS = 16.0
_BUDGET_WITHOUT_DISPLAY_MS = 250.0
_LEAST_MEMORY = 1 << 20


@dataclass(frozen=True)
class HitLimits:
    top: int = 25
    ties: bool = False
    evalue: float = 10.0
    min_score: int = 1

    def __post_init__(self) -> None:
        require_whole("top", self.top, 0)
        require_whole("min-score", self.min_score, 0)
        require_positive("evalue", self.evalue)


@dataclass(frozen=True)
class QueryOptions:
    strand: str = "both"
    mask: str = "none"

    def __post_init__(self) -> None:
        require_choice("strand", self.strand, STRANDS)
        require_choice("mask", self.mask, MASKS)


@dataclass(frozen=True)
class DeviceOptions:
    device: str | int = "auto"
    kernel: str | Path = "auto"  # a path is a user's shader for `diagonal`
    frame_budget: float | None = None
    gpu_memory: int | None = None
    batch_size: int = DEFAULT_BATCH_SIZE
    render_to_texture: bool = True  # False is the thesis's `nortt`

    def __post_init__(self) -> None:
        if isinstance(self.device, str):
            require_choice("device", self.device, DEVICES, " or a number from `glsw devices`")
        else:
            require_whole("device", self.device, 0)
        if not isinstance(self.kernel, Path):
            require_choice("kernel", self.kernel, ("auto", *KERNELS))
        if self.device == "cpu" and self.kernel != "auto":
            raise OptionError(
                f"--kernel {self.kernel} runs on OpenGL, not on --device cpu. Drop one of the two."
            )
        if self.frame_budget is not None:
            require_positive("frame-budget", self.frame_budget)
        if self.gpu_memory is not None:
            require_whole("gpu-memory, in bytes,", self.gpu_memory, _LEAST_MEMORY)
        require_whole("batch-size", self.batch_size, 1)

    @property
    def needs_opengl(self) -> bool:
        return self.device not in ("auto", "cpu") or self.kernel != "auto"

    def budget_ms(self, has_display: bool) -> float:
        if self.frame_budget is not None:
            return min(self.frame_budget, LONGEST_BUDGET_MS)
        return _BUDGET_WITH_DISPLAY_MS if has_display else _BUDGET_WITHOUT_DISPLAY_MS


def parse_device(text: str | int) -> str | int:
    return int(text) if isinstance(text, str) and text.isdecimal() else text


def parse_memory(text: str) -> int:
    """Bytes, from "512M" or "1.5G". A bare number counts megabytes."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([KMGT])(?:I?B)?)?\s*", text.upper())
    if not match:
        raise OptionError(f"gpu-memory is {text!r}. Give a size such as 512M or 2G.")
    return int(float(match[1]) * (1 << 10 * ("KMGT".index(match[2] or "M") + 1)))


def require_choice(name: str, value: object, choices: Sequence[str], more: str = "") -> None:
    if value not in choices:
        raise OptionError(f"{name} is {value!r}. Choose from {', '.join(choices)}{more}.")


def require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise OptionError(f"{name} is {value!r}. Give a whole number, {least:,} or more.")


def require_positive(name: str, value: object) -> None:
    if not isinstance(value, numbers.Real) or math.isnan(value) or float(value) <= 0:
        raise OptionError(f"{name} is {value!r}. Give a number above 0.")
