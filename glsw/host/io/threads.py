"""Work on the next few blocks while the caller deals with this one."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from glsw.host.io import limits
from glsw.threads import ahead, core_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    function: Callable[[Item], Result], items: Iterator[Item]
) -> Generator[Result, None, None]:
    """Like `map`, in the order of its results and errors, but on threads if the input is long."""
    yield from map(function, islice(items, limits.BLOCKS_BEFORE_THREADS))
    threads = min(core_count(), limits.MAX_THREADS)
    if threads < 2:
        yield from map(function, items)
        return

    with ThreadPoolExecutor(threads, "glsw-reading") as pool:
        yield from ahead(pool.submit, function, items, 2 * threads)
