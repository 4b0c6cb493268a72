"""How many cores to use; waiting for other threads, and letting them run a little ahead."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import partial
from typing import NamedTuple, TypeVar

from glsw.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS_VARIABLE = "GLSW_THREADS"
_POLL_SECONDS = 0.05  # on Windows, Ctrl-C does not interrupt a wait


class Allowance(NamedTuple):
    cores: int
    turns: threading.Semaphore  # for compiled loops, whichever stage they serve


_allowance: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def allowance_of(threads: int | None) -> Allowance | None:
    return None if threads is None else Allowance(threads, threading.Semaphore(threads))


@contextmanager
def keeping_to(allowance: Allowance | None) -> Iterator[None]:
    """It also holds on the threads that glsw starts from here."""
    token = _allowance.set(allowance or _allowance.get())
    try:
        yield
    finally:
        _allowance.reset(token)


def core_count() -> int:
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    if (most := os.environ.get(THREADS_VARIABLE, "")).isdecimal() and int(most):
        cores = min(cores, int(most))
    return min(cores, allowance.cores) if (allowance := _allowance.get()) else cores


def core_turns() -> AbstractContextManager[object]:
    return allowance.turns if (allowance := _allowance.get()) else nullcontext()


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

    threading.Thread(target=copy_context().run, args=[run], name="glsw", daemon=True).start()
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
