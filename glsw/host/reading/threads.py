"""Work on the next few blocks while the caller deals with this one."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from itertools import islice
from typing import TypeVar

from glsw.errors import InputError
from glsw.host.reading import limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    function: Callable[[Item], Result], items: Iterator[Item]
) -> Generator[Result, None, None]:
    """Like `map`, in the order of its results and errors, but on threads if the input is long."""
    yield from map(function, islice(items, limits.BLOCKS_BEFORE_THREADS))
    threads = min(_core_count(), limits.MAX_THREADS)
    if threads < 2:
        yield from map(function, items)
        return

    from concurrent.futures import Future, ThreadPoolExecutor

    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, "glsw-reading") as pool:
        while True:
            try:
                pending.append(pool.submit(function, next(items)))
            except StopIteration:
                break
            except InputError:  # a fault in an earlier block is the one to report
                yield from (future.result() for future in pending)
                raise
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
