"""What Python and the compiled code both have to know."""

from typing import Any

import numpy as np

Integer = type[np.signedinteger[Any]]  # what a lane holds

ENTRY = "glsw_entry"  # the one symbol of a file of object code

# The threads of one call share two integers.
NEXT_TASK, STOP = 0, 1

CODES = 32  # scores in a row of a table: two halves for a byte shuffle
STRIP = 8  # columns that a scan takes at a time

# Some profiles, against a bundle: as many subjects as a vector has lanes.
UNIT = np.dtype(
    [
        ("first_profile", np.int64),
        ("end_profile", np.int64),
        ("first_row", np.int64),  # of the table; these profiles use the rows from it to `end_row`
        ("end_row", np.int64),
        ("first_slot", np.int64),
        ("end_slot", np.int64),
    ]
)

# A pair's matrix, or a rectangle of it.
TILE = np.dtype(
    [
        ("top", np.int64),
        ("height", np.int64),
        ("left", np.int64),
        ("width", np.int64),
        # Where its edges are. Each row has (H, E) of its last cell; each column has the corner and
        # the F for its next cell.
        ("above", np.int64),
        ("before", np.int64),
        ("below", np.int64),
        ("after", np.int64),
        ("least_edge", np.int64),  # unless something this high comes in, it is skipped
        # Its best cell; or, after a walk, the cell where that stopped and the score left to walk.
        ("score", np.int64),
        ("row", np.int64),
        ("column", np.int64),
        ("move", np.int64),  # the walk's latest. If there is one, it goes on from the last cell
        ("moves_at", np.int64),  # and where that was written: they go backwards
    ]
)

# A pair whose further alignments are wanted. Their boxes and moves go to ranges of shared arrays.
BOXED_PAIR = np.dtype(
    [
        *((name, np.int64) for name in ("top", "height", "left", "width")),
        ("side", np.int64),  # of its tiles
        ("floor", np.int64),  # the lowest score that is wanted
        ("first_box", np.int64),  # that one is given
        ("end_box", np.int64),  # after the last that is wanted, or that there is room for
        ("first_move", np.int64),  # they go backwards from `end_move`
        ("end_move", np.int64),
        ("found", np.int64),  # boxes, with the first; or -1 if the moves ran out
    ]
)

# An alignment's ranges in its pair's matrix, without their ends.
BOX = np.dtype(
    [
        (name, np.int64)
        for name in ("top", "bottom", "left", "right", "score", "first_move", "move_count")
    ]
)

AMINO_ACIDS = 20  # higher codes are ambiguous
FULL_SCALE = 256  # for composition, a matrix is scaled by a whole number of these parts
