"""The thesis design: one anti-diagonal of cells per pass, through three float framebuffers."""

import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.memory import Arena
from glsw.buffers.programs import FragmentProgram
from glsw.errors import ShaderError
from glsw.host.scoring.profiles import (
    Costs,
)
from glsw.kernels.fragment import FLOAT_CEILING, FragmentKernel, Geometry
from glsw.options import DeviceOptions


class DiagonalKernel(FragmentKernel):
    name = "diagonal"
    ceiling = FLOAT_CEILING
    geometry = Geometry(
        rows=1,
        columns=1,
        letters_per_texel=1,
        ring_depth=3,
        attachments=1,
        dtype="f4",
        best_component=3,
    )

    def __init__(self, arena: Arena, costs: Costs, options: DeviceOptions) -> None:
        """A kernel that `options` give as a path stands in for diagonal.frag."""
        if not isinstance(shader := options.kernel, Path):
            super().__init__(arena, FragmentProgram(arena, "diagonal.frag", {}), costs, options)
            return
        program = FragmentProgram(arena, shader.resolve(), {})
        try:
            super().__init__(arena, program, costs, options)
        except (struct.error, TypeError, AssertionError) as error:  # moderngl's, for a uniform
            raise ShaderError(
                f"{shader}: a uniform has the wrong type or size, or half of `earlier` is unused. "
                "Declare and use them as glsw/shaders/search/diagonal.frag does."
            ) from error
        except ShaderError as error:
            raise ShaderError(f"{shader}: {error}. Correct it, or choose another fp.") from error

    def profile_texels(self, scores: NDArray[np.int32]) -> NDArray[np.float32]:
        return scores.astype(np.float32)[:, :, None]
