"""Kernels scan many subjects side by side. When there are few, the queries take that place."""

from dataclasses import dataclass, replace

import numpy as np

from glsw.host.scheduling.parts import Pieces
from glsw.host.scheduling.scheduler import Job
from glsw.host.scoring.profiles import LETTERS, Profiles
from glsw.host.sequences import Indices, gathered, offsets_of, translated
from glsw.kernels.protocol import HostTable, Kernel, Table

_LANE_ROWS = 32  # the most padding that a profile gets
_PACKING_CELLS = 2000  # what it costs to put a letter on the device
_HANDICAP = 1.15  # its whole table comes back to the host


def most_words(workspace: int) -> int:
    """That one scan's table and rows should have. OpenGL promises no buffer above 128 MB."""
    return min(workspace // 4, 1 << 27) // 4


def scan_words(kernel: Kernel, lengths: Indices, piece_count: int) -> Indices:
    """The larger of what each profile's rows and its scores take."""
    return np.maximum(lengths + _LANE_ROWS, piece_count + kernel.width)


def padded_cells(kernel: Kernel, packed: Indices, rows: int) -> float:
    """What a scan of `rows` costs, if sequences of these lengths lie side by side."""
    return float(np.sort(packed)[:: -kernel.width].sum()) * kernel.width * rows


def swapped_cells(kernel: Kernel, pieces: Pieces, profiles: Profiles, workspace: int) -> float:
    """What a scan costs the other way round."""
    costs = profiles.costs  # a position-specific row stands for no letter
    has_letters = costs.plain is None and len(costs.table) == LETTERS
    rows = pieces.letter_count
    words = scan_words(kernel, pieces.lengths, len(profiles))
    fits = len(profiles.rows) <= kernel.part_letters(workspace) and words.sum() <= most_words(
        workspace
    )
    if not (has_letters and fits):
        return np.inf
    return padded_cells(kernel, profiles.lengths, rows + _PACKING_CELLS) * _HANDICAP


@dataclass(frozen=True, eq=False)
class Swapped:
    """Takes a Resident's place. A score is the same whichever sequence runs down the rows."""

    kernel: Kernel
    pieces: Pieces

    def scan(self, profiles: Profiles, workspace: int, bounded: bool) -> Job[Table]:
        costs, pieces = profiles.costs, self.pieces
        spelling = np.zeros(256, np.uint8)
        spelling[costs.codes[::-1]] = np.arange(256)[::-1]
        numbers = np.arange(len(profiles))
        queries = Pieces(
            translated(profiles.rows, spelling), profiles.offsets[:-1], profiles.lengths, numbers
        )
        subjects = Profiles(
            replace(costs, table=np.ascontiguousarray(costs.table.T)),
            translated(gathered(pieces.letters, pieces.starts, pieces.lengths), costs.codes),
            offsets_of(pieces.lengths),
        )
        resident = yield from self.kernel.load(queries)
        try:
            table = yield from resident.scan(subjects, workspace, bounded)
            return HostTable(np.ascontiguousarray((yield from table.whole()).T))
        finally:
            resident.release()

    def release(self) -> None:
        pass
