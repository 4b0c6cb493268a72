"""The thesis design: one anti-diagonal of cells per pass, through three float framebuffers."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.memory import Arena
from glsw.buffers.programs import FragmentProgram
from glsw.host.sequences import Bytes
from glsw.kernels.fragment import FLOAT_CEILING, FragmentKernel, Geometry
from glsw.kernels.protocol import Costs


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

    def __init__(
        self, arena: Arena, costs: Costs, batch_size: int, shader: Path | None = None
    ) -> None:
        """`shader` stands in for diagonal.frag."""
        program = FragmentProgram(arena, shader.resolve() if shader else "diagonal.frag", {})
        super().__init__(arena, program, costs, batch_size)

    def profile(self, query: Bytes) -> NDArray[np.float32]:
        return self.costs.table.astype(np.float32)[query, :, None]
