"""An alignment as a path through the matrix, apart from its letters.

Of co-optimal alignments, every engine reports the same one:
- It ends in the best cell that is earliest in the subject, and then earliest in the query.
- Going back from there, it stops where H is 0. Otherwise it prefers a pair of letters, then a gap
  in the query, then a gap in the subject.
- Inside a gap, it prefers having opened the gap to having extended it.
"""

from dataclasses import dataclass

from glsw.host.sequences import Bytes

PAIR = 1
GAP_IN_QUERY = 2  # takes a subject letter only
GAP_IN_SUBJECT = 3


@dataclass(frozen=True, eq=False)
class Path:
    query_start: int  # counted from 0
    subject_start: int
    moves: Bytes  # one for each column of the alignment
