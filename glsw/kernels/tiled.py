"""The same pipeline over tiles of cells: the fast path where there are no compute shaders."""

import numpy as np
from numpy.typing import NDArray

from glsw.buffers.memory import Arena
from glsw.buffers.programs import FragmentProgram
from glsw.host.scoring.profiles import (
    LETTERS,
    PADDING_SCORE,
    Costs,
)
from glsw.host.sequences import Bytes
from glsw.kernels.fragment import FragmentKernel, Geometry
from glsw.options import DeviceOptions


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

    def __init__(self, arena: Arena, costs: Costs, options: DeviceOptions) -> None:
        table = _mildly_padded(costs.table)
        self._type = np.dtype("i1" if np.array_equal(table.astype(np.int8), table) else "<i2")
        program = FragmentProgram(arena, "tiled.frag", {"SCORE_BITS": 8 * self._type.itemsize})
        gap_bits = costs.gap_first.bit_length()
        self.ceiling = 1 << min(32 - gap_bits, 30)  # clear of the sign bit
        program.set(gapBits=gap_bits)
        super().__init__(arena, program, costs, options)

    def profile_texels(self, scores: NDArray[np.int32]) -> NDArray[np.int32]:
        narrow = _mildly_padded(scores).astype(self._type)
        by_texel = narrow.reshape(-1, 16 // narrow.itemsize, LETTERS).swapaxes(1, 2)
        return np.ascontiguousarray(by_texel).view("<i4")

    def subject_texels(self, codes: Bytes) -> NDArray[np.uint32]:
        return codes.view("<u4")


def _mildly_padded(scores: NDArray[np.int32]) -> NDArray[np.int32]:
    """Padding lies only past the ends, where any negative score leaves the best as it is."""
    return np.where(scores == PADDING_SCORE, -1, scores)
