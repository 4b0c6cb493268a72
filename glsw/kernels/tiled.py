"""The same pipeline over tiles of cells: the fast path where there are no compute shaders."""

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.memory import Arena
from glsw.buffers.programs import FragmentProgram
from glsw.host.sequences import Bytes
from glsw.kernels.fragment import FragmentKernel, Geometry
from glsw.kernels.protocol import LETTERS, PADDING_SCORE, Costs


class TiledKernel(FragmentKernel):
    name = "tiled"
    geometry = Geometry(
        rows=16,
        columns=12,
        letters_per_texel=12,
        ring_depth=2,
        attachments=8,
        dtype="u4",
        best_component=0,
    )

    def __init__(self, arena: Arena, costs: Costs, batch_size: int) -> None:
        # Padding lies only past the ends, where any negative score leaves the best as it is.
        table = np.where(costs.table == PADDING_SCORE, -1, costs.table)
        fits_bytes = np.array_equal(table.astype(np.int8), table)
        self._table = table.astype("i1" if fits_bytes else "<i2")
        program = FragmentProgram(arena, "tiled.frag", {"SCORE_BITS": 8 * self._table.itemsize})
        super().__init__(arena, program, costs, batch_size)
        gap_bits = costs.gap_first.bit_length()
        self.ceiling = 1 << min(32 - gap_bits, 30)  # clear of the sign bit
        self.program.set(gapBits=gap_bits)

    def profile(self, query: Bytes) -> NDArray[np.int32]:
        rows_per_texel = 16 // self._table.itemsize
        scores = self._table[query].reshape(-1, rows_per_texel, LETTERS).swapaxes(1, 2)
        return np.ascontiguousarray(scores).view("<i4")

    def subject_texels(self, codes: Bytes) -> NDArray[np.uint32]:
        return codes.view("<u4")
