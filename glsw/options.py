"""What a user can ask of a search, checked in one place. Light enough for `--help` to import."""

import math
import numbers
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path

from glsw.errors import OptionError

KERNELS = ("diagonal", "tiled", "wavefront")
SCANS = ("auto", "exact", "bound")
STRANDS = ("both", "plus", "minus")
MASKS = ("none", "lowercase", "low-complexity", "both", "soft")
MODES = ("local", "global", "semiglobal")
ORDERS = ("score", "evalue")
COMPOSITIONS = ("none", "adjust")
TRANSLATIONS = ("auto", "none", "query", "database")
GENETIC_CODES = (*range(1, 7), *range(9, 17), *range(21, 34))  # NCBI's numbers
DEVICES = ("auto", "gl", "cpu")
ALL_DEVICES = "all"  # for searches only, which then run on a private pool

LOOPBACK = "127.0.0.1"
DEFAULT_POOL_WAIT = 300.0
DEFAULT_TASK_SECONDS = 1.0
DEFAULT_CACHE_BYTES = 10 << 30
DEFAULT_BATCH_SIZE = 2048
# Intel's driver resets the GPU after 640 ms, the shortest watchdog known.
LONGEST_BUDGET_MS = 500.0
_BUDGET_WITH_DISPLAY_MS = 16.0
_BUDGET_WITHOUT_DISPLAY_MS = 250.0
_LEAST_MEMORY = 1 << 20
_OR_A_NUMBER = " or a number from `glsw devices`"


@dataclass(frozen=True)
class HitLimits:
    top: int = 25
    ties: bool = False
    evalue: float = 10.0
    min_score: int = 1
    max_hsps: int = field(default=1, kw_only=True)
    min_identity: float = field(default=0, kw_only=True)
    min_query_cover: float = field(default=0, kw_only=True)
    min_subject_cover: float = field(default=0, kw_only=True)
    order: str = field(default="score", kw_only=True)

    def __post_init__(self) -> None:
        require_whole("top", self.top, 0)
        require_whole("min-score", self.min_score, 0)
        require_positive("evalue", self.evalue)
        require_whole("max-hsps", self.max_hsps, 0)
        require_choice("order", self.order, ORDERS)
        for name in "min_identity", "min_query_cover", "min_subject_cover":
            value = getattr(self, name)
            if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 100:
                name = name.replace("_", "-")  # noqa: PLW2901
                raise OptionError(f"{name} is {value!r}. Give a percentage, from 0 to 100.")

    @property
    def has_filters(self) -> bool:
        return bool(self.min_identity or self.min_query_cover or self.min_subject_cover)


@dataclass(frozen=True)
class QueryOptions:
    strand: str = "both"
    mask: str = "none"
    translate: str = field(default="auto", kw_only=True)
    genetic_code: int = field(default=1, kw_only=True)
    composition: str = field(default="none", kw_only=True)
    dbsize: int | None = field(default=None, kw_only=True)
    profile: bool = field(default=False, kw_only=True)
    iterations: int = field(default=1, kw_only=True)
    inclusion_evalue: float = field(default=0.002, kw_only=True)

    def __post_init__(self) -> None:
        require_choice("strand", self.strand, STRANDS)
        require_choice("mask", self.mask, MASKS)
        require_choice("translate", self.translate, TRANSLATIONS)
        require_choice("composition", self.composition, COMPOSITIONS)
        if self.genetic_code not in GENETIC_CODES:
            raise OptionError(
                f"genetic-code is {self.genetic_code!r}. "
                "Give the number of one of NCBI's tables: 1 to 6, 9 to 16, or 21 to 33."
            )
        if self.dbsize is not None:
            require_whole("dbsize", self.dbsize, 1)
        require_whole("iterations", self.iterations, 1)
        require_positive("inclusion-evalue", self.inclusion_evalue)
        if self.uses_profiles and self.mask == "soft":
            raise OptionError("--mask soft is not for profiles. Give --mask low-complexity.")
        if self.uses_profiles:  # a biased hit would teach a profile to find more of its kind
            object.__setattr__(self, "composition", "adjust")

    @property
    def uses_profiles(self) -> bool:
        return bool(self.profile) or self.iterations > 1


@dataclass(frozen=True)
class SearchOptions:
    """All that decides which scores a search needs, beside its sequences and its scoring."""

    queries: QueryOptions
    limits: HitLimits
    all_scores: int = 0  # keep every score of this many queries

    @property
    def rescores(self) -> bool:
        return self.queries.composition != "none" or self.queries.mask == "soft"

    @property
    def looks_further(self) -> bool:
        """Whether more than a subject's best alignment can matter."""
        return self.limits.max_hsps != 1 or self.rescores

    @property
    def may_demote(self) -> bool:
        """Whether a subject can lose its place once it is aligned."""
        return self.limits.has_filters or self.rescores

    @property
    def needs_alignments(self) -> bool:
        return self.looks_further or self.may_demote

    @property
    def scans_for_top(self) -> bool:
        """Whether each query's highest scores are all that its hits need."""
        limits = self.limits
        return limits.top > 0 and limits.order == "score" and not self.needs_alignments

    def identity(self) -> str:
        """Names a pool's journal, which another search must not resume."""
        return f"({', '.join(_identity(getattr(self, each.name)) for each in fields(self))})"


def _identity(value: object) -> str:
    """A new option is keyword-only, and counts only where it is set, so older journals resume."""
    if not is_dataclass(value):
        return repr(value)
    given = [(each, getattr(value, each.name)) for each in fields(value)]
    shown = [f"{f.name}={v!r}" for f, v in given if not (f.kw_only and v == f.default)]
    return f"{type(value).__name__}({', '.join(shown)})"


@dataclass(frozen=True)
class DeviceOptions:
    device: str | int = "auto"
    kernel: str | Path = "auto"  # a path is a user's shader for `diagonal`
    frame_budget: float | None = None
    gpu_memory: int | None = None
    batch_size: int = DEFAULT_BATCH_SIZE
    render_to_texture: bool = True  # False is the thesis's `nortt`
    scan: str = "auto"

    def __post_init__(self) -> None:
        require_choice("scan", self.scan, SCANS)
        if isinstance(self.device, str):
            require_choice("device", self.device, DEVICES, _OR_A_NUMBER)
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

    def on_worker(self, own: "DeviceOptions") -> "DeviceOptions":
        """A pool's worker keeps its `own` choice of device, and of how much of it to lend."""
        return replace(
            self, device=own.device, frame_budget=own.frame_budget, gpu_memory=own.gpu_memory
        )

    def budget_ms(self, has_display: bool) -> float:
        if self.frame_budget is not None:
            return min(self.frame_budget, LONGEST_BUDGET_MS)
        return _BUDGET_WITH_DISPLAY_MS if has_display else _BUDGET_WITHOUT_DISPLAY_MS


@dataclass(frozen=True)
class PoolOptions:
    pool: object = None  # a pool's folder, or a distributed.Client
    all_devices: bool = False
    min_opengl: float | str | None = None
    min_video_memory: int | None = None
    wait: float = DEFAULT_POOL_WAIT

    def __post_init__(self) -> None:
        if self.min_opengl is not None and not re.fullmatch(r"\d(\.\d)?", str(self.min_opengl)):
            raise OptionError(f"min-opengl is {self.min_opengl!r}. Give a version such as 4.3.")
        if self.min_video_memory is not None:
            require_whole("min-video-memory, in bytes,", self.min_video_memory, 1)
        if self.wait != 0:
            require_positive("pool-wait", self.wait)
        is_choosy = (self.min_opengl, self.min_video_memory) != (None, None)
        if self.pool is None and (is_choosy or self.wait != DEFAULT_POOL_WAIT):
            raise OptionError("--min-opengl, --min-video-memory and --pool-wait need --pool DIR.")

    @property
    def opengl_code(self) -> int:
        return round(100 * float(self.min_opengl or 0))

    def check(self, options: DeviceOptions) -> None:
        """A pool's workers choose their own devices, and how much of them to lend."""
        if isinstance(options.kernel, Path) and (self.pool is not None or self.all_devices):
            raise OptionError("a shader file runs on one device only. Name a built-in kernel.")
        if self.pool is None:
            return
        if self.all_devices or options.device not in ("auto", "gl"):
            raise OptionError("with --pool, --device is auto, or gl for workers with OpenGL only.")
        is_limited = (options.frame_budget, options.gpu_memory) != (None, None)
        if is_limited and isinstance(self.pool, str | os.PathLike):
            raise OptionError(
                "each worker sets its own --frame-budget and --gpu-memory. "
                "Give them to `glsw pool work`."
            )


def split_device(text: str | int) -> tuple[str | int, bool]:
    """A search's --device: what to use if there is one device, and whether to use every GPU."""
    device = parse_device(text)
    if isinstance(device, str):
        require_choice("device", device, (*DEVICES, ALL_DEVICES), _OR_A_NUMBER)
    return ("auto", True) if device == ALL_DEVICES else (device, False)


def checked_threads(threads: int | None) -> int | None:
    if threads is not None:
        require_whole("threads", threads, 1)
    return threads


def parse_device(text: str | int) -> str | int:
    return int(text) if isinstance(text, str) and text.isdecimal() else text


def bytes_of(size: int | str | None, name: str = "gpu-memory") -> int | None:
    return parse_memory(size, name) if isinstance(size, str) else size


def parse_memory(text: str, name: str = "gpu-memory") -> int:
    """Bytes, from "512M" or "1.5G". A bare number counts megabytes."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([KMGT])(?:I?B)?)?\s*", text.upper())
    if not match:
        raise OptionError(f"{name} is {text!r}. Give a size such as 512M or 2G.")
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
