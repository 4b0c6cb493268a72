"""The same pipeline over tiles of cells: the fast path where there are no compute shaders."""

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.memory import Arena
from glsw.buffers.programs import FragmentProgram
from glsw.host.sequences import Bytes
from glsw.kernels.fragment import FLOAT_CEILING, FragmentKernel, Geometry
from glsw.kernels.protocol import LETTERS, Costs


class TiledKernel(FragmentKernel):
    name = "tiled"
    geometry = Geometry(
        rows=16,
        columns=12,
        letters_per_texel=4,
        ring_depth=2,
        attachments=8,
        dtype="u4",
        best_component=0,
    )

    def __init__(self, arena: Arena, costs: Costs, batch_size: int) -> None:
        super().__init__(arena, FragmentProgram(arena, "tiled.frag", {}), costs, batch_size)
        gap_bits = costs.gap_first.bit_length()
        self.ceiling = min(FLOAT_CEILING, 1 << (32 - gap_bits))
        self.program.set(gapBits=gap_bits)

    def profile(self, query: Bytes) -> NDArray[np.float32]:
        return self.costs.table.astype(np.float32)[query].reshape(-1, 4, LETTERS).swapaxes(1, 2)
