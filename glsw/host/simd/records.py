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
