"""One search as the client sees it: what is left to do, and how it is cut into tasks."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from glsw.host.queries import Query
from glsw.host.scheduling.parts import reach_of
from glsw.host.scores import Wanted
from glsw.host.sequences import Indices, SequenceSet
from glsw.pool.blocks import Block, Pace, corner
from glsw.pool.messages import Method, Needs, Task
from glsw.pool.shards import Shard
from glsw.search import MOST_BATCH_ROWS, MOST_BATCH_SCORES, Request
from glsw.version import __version__

_MOST_QUERIES = 4096  # in one task


class PreparedQueries:
    """Queries by number, for two threads. Each is prepared once, and kept until it is reported."""

    def __init__(self, queries: Iterator[Query]) -> None:
        self._waiting = enumerate(queries)
        self._ready: dict[int, Query] = {}
        self._lock = threading.Lock()

    def __getitem__(self, number: int) -> Query:
        with self._lock:
            while number not in self._ready:
                self._ready.update([next(self._waiting)])
            return self._ready[number]

    def forget(self, number: int) -> None:
        del self._ready[number]


@dataclass(eq=False)
class Job:
    label: str
    database: SequenceSet
    queries: PreparedQueries
    rows: Indices  # of each query, over its strands
    wanted: Callable[[int], Wanted]  # by a query's number
    request: Request
    digests: dict[Shard, str]
    method: Method
    needs: Needs
    shards: list[Shard] = field(init=False)

    def __post_init__(self) -> None:
        self.shards = list(self.digests)

    def blocks(self) -> list[Block]:
        return [Block(0, len(self.rows), n, 0, len(s.letters)) for n, s in enumerate(self.shards)]

    def cells(self, block: Block) -> int:
        return int(self.rows[block.first : block.end].sum()) * (block.stop - block.start)

    def cut(self, block: Block, pace: Pace) -> Task:
        """The first task in `block`, for a worker of this pace."""
        shard, costs, first = self.shards[block.shard], self.method.costs, block.first
        most = _MOST_QUERIES
        if self.request.limits.top == 0 or first < self.request.all_scores:
            most = min(most, max(1, MOST_BATCH_SCORES // len(shard.offsets)))
        rows = self.rows[first : min(block.end, first + most)]
        rows = rows[: 1 + rows.cumsum().searchsorted(MOST_BATCH_ROWS)]

        def reach(count: int) -> int:
            strands = (s for n in range(count) for s in self.queries[first + n].strands.values())
            return max(reach_of(codes, costs.table, costs.gap_extend) for codes in strands)

        block = corner(block, rows, shard.offsets, pace, reach)
        numbers = range(block.first, block.end)
        strands = [list(self.queries[number].strands.values()) for number in numbers]
        wanted = list(map(self.wanted, numbers))
        return Task(block, self.digests[shard], self.method, strands, wanted)

    def fingerprint(self, queries: SequenceSet, options: object) -> str:
        """Covers all that decides the scores, and nothing that decides only their speed."""
        costs, request = self.method.costs, self.request
        facts = (
            __version__,
            list(self.digests.values()),
            (costs.gap_first, costs.gap_extend, len(queries)),
            (options, request.limits, request.all_scores),
        )
        digest = hashlib.sha256(repr(facts).encode())
        for array in (costs.table, costs.codes, queries.offsets, queries.letters):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
