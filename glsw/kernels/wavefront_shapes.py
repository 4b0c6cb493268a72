"""The shapes of the wavefront kernel that suit a device. tuning.py may choose among them."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.device import Device
from glsw.host.scoring.profiles import LETTERS, SCORE_LIMIT, Costs, Rows
from glsw.host.sequences import Indices

HALF_CEILING = 2048  # 16-bit floats count exactly up to here
# The bound needs few registers, so its profile's shared memory limits how many groups run at once.
_MOST_BOUND_ROWS = 24
_LARGEST_HALF_SCORE = 64  # with more for one letter, ordinary pairs would overflow
_LEAST_ROWS = 8
_STEP_OVERHEAD_ROWS = 2.5  # what a lane spends on each column beside its rows


class Half(IntEnum):
    """Where 16-bit floats come from; wavefront.comp uses the same numbers."""

    NONE = 0
    NVIDIA = 1
    AMD = 2
    EMULATED = 3


class Shape(NamedTuple):
    lanes: int
    rows: int

    def cost(self, lengths: Indices) -> float:
        lanes_used = int((-(-lengths // self.rows)).sum())
        return -(-lanes_used // self.lanes) * self.lanes * (self.rows + _STEP_OVERHEAD_ROWS)


@dataclass(frozen=True)
class Variant:
    half: Half
    shuffle: bool
    tracks: int
    shapes: tuple[Shape, ...]  # the first is the best for long queries
    segment_words: tuple[int, int]  # least and most
    filling_words: int  # in a track; a shorter one is scanned by several streams at once
    stream_strips: int = 4  # fewer would not repay a stream's memory
    bound_shapes: tuple[Shape, ...] = ()  # where they are not the lower of `shapes`
    rolled: bool = False  # a word's two columns are a loop, which takes fewer registers

    def __str__(self) -> str:
        arithmetic = "16-bit floats" if self.half else "32-bit integers"
        return f"{arithmetic}, {'shuffles' if self.shuffle else 'shared memory'}"

    @property
    def ceiling(self) -> int:
        return HALF_CEILING if self.half else SCORE_LIMIT

    @property
    def pair_bytes(self) -> int:
        return 4 if self.half else 8

    def shapes_for(self, bounded: bool) -> tuple[Shape, ...]:
        low = tuple(shape for shape in self.shapes if shape.rows <= _MOST_BOUND_ROWS)
        return (self.bound_shapes or low or self.shapes) if bounded else self.shapes

    def rivals(self, bounded: bool) -> list[Shape]:
        """The shapes to time: the usual one, and lower ones for a device with few registers."""
        lanes, most = self.shapes_for(bounded)[0]
        heights = (max(most * quarters // 16 * 4, _LEAST_ROWS) for quarters in (4, 3, 2))
        return [Shape(lanes, rows) for rows in dict.fromkeys(heights)]

    def on_offer(self, bounded: bool) -> list[Shape]:
        return sorted({*self.shapes_for(bounded), *self.rivals(bounded)}, reverse=True)

    def defines(self, shape: Shape, bounded: bool) -> dict[str, int]:
        return {
            "BOUND": bounded,
            # Compilers built on glslang declare the 16-bit functions only from GLSL 4.50 on.
            "VERSION": 450 if self.half == Half.AMD else 430,
            "THREADS": self.tracks * shape.lanes,
            "LANES": shape.lanes,
            "ROWS": shape.rows,
            "TRACKS": self.tracks,
            "LETTERS": LETTERS,
            "HALF": self.half,
            "SHUFFLE": self.shuffle,
            "ROLLED": self.rolled,
        }

    def cost_word(self, cost: int) -> int:
        if not self.half:
            return cost
        return int(_halves(np.array([cost, cost])).view(np.uint32)[0])

    def profiles(self, costs: Costs, rows: Rows) -> NDArray[np.uint32]:
        """The table, a word for each score; and then the rows' numbers."""
        table = _halves(costs.table).view(np.uint16) if self.half else costs.table
        return np.concatenate([table.ravel(), rows.ravel()], dtype=np.uint32, casting="unsafe")


def _halves(scores: NDArray[np.integer]) -> NDArray[np.float16]:
    # No score is above the ceiling, so a larger penalty has the same effect as this one.
    return np.asarray(np.clip(scores, -HALF_CEILING, HALF_CEILING) / HALF_CEILING, np.float16)


def variants_for(device: Device, costs: Costs) -> list[Variant]:
    """The likely fastest first. The last needs nothing beyond OpenGL 4.3."""
    halves = [Half.NONE]
    if device.half_float_extension and costs.table.max() <= _LARGEST_HALF_SCORE:
        halves.insert(0, Half.NVIDIA if "_NV_" in device.half_float_extension else Half.AMD)
    shuffles = [True, False] if device.shuffle_width >= 8 else [False]
    return [variant_of(device, half, shuffle) for shuffle in shuffles for half in halves]


def variant_of(device: Device, half: Half, shuffle: bool) -> Variant:
    if device.is_software:
        # A work group is one core's task, and must fit a frame. llvmpipe also ends a shader's
        # loops silently after 65,535 iterations.
        return Variant(half, shuffle, 2, (Shape(8, 16),), (64, 128), 1 << 12)
    # Eight lanes fit every maker's subgroups, and the largest profile fits the 32 KB of shared
    # memory that OpenGL promises. Past these rows, registers limit how many groups run at once.
    shapes = tuple(Shape(8, rows) for rows in range(32 if half else 16, 8, -4))
    variant = Variant(half, shuffle, 16, shapes, (128, 1 << 13), 1 << 21)
    if "Mesa" not in device.driver:
        return variant
    # Otherwise Mesa's compilers spill registers: see bench/spills.py.
    if "Intel" in device.name:
        low = Shape(8, 8)
        return replace(variant, shapes=(low,), bound_shapes=(Shape(8, 12), low), rolled=True)
    return replace(variant, rolled="AMD" in device.name or "Radeon" in device.name)
