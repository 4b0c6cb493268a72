"""Waiting for other threads, and letting them run a little ahead."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, wait
from functools import partial
from typing import TypeVar

from glsw.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_POLL_SECONDS = 0.05  # on Windows, Ctrl-C does not interrupt a wait


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def result_of(future: "Future[Result]") -> Result:
    while not wait([future], _POLL_SECONDS).done:
        pass
    return future.result()


def in_background(function: Callable[[], Result]) -> "Future[Result]":
    """On a thread of its own. Unlike an executor's, that does not keep Python from exiting."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:  # noqa: BLE001 - whoever waits for the future raises it
            future.set_exception(error)

    threading.Thread(target=run, name="glsw", daemon=True).start()
    return future


def ahead(
    submit: Callable[[Callable[[], Result]], "Future[Result]"],
    function: Callable[[Item], Result],
    items: Iterable[Item],
    depth: int,
) -> Generator[Result, None, None]:
    """Like `map`, in the order of its results and errors, with up to `depth` more under way."""
    running: deque[Future[Result]] = deque()
    source, fault = iter(items), None
    try:
        while True:
            try:
                running.append(submit(partial(function, next(source))))
            except StopIteration:
                break
            except InputError as error:  # what came before it is still good
                fault = error
                break
            while len(running) > depth or (running and running[0].done()):
                yield result_of(running.popleft())
        while running:
            yield result_of(running.popleft())
        if fault:
            raise fault
    finally:
        for future in running:
            future.cancel()
