"""What goes to stderr: notices, warnings and the progress bar."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from glsw.host.text import printable

_BAR = "{percentage:3.0f}% |{bar}| {elapsed} gone, {remaining} left"
_ERASE_LINE = "\r\x1b[K"

_log = logging.getLogger("glsw")


def say(message: str) -> None:
    erase = _ERASE_LINE if sys.stderr.isatty() else ""
    print(f"{erase}glsw: {printable(message)}", file=sys.stderr, flush=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def reporting(quiet: bool) -> Iterator[None]:
    handler, level = _Handler(), _log.level
    _log.addHandler(handler)
    _log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        yield
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)


class Progress:
    """A bar on a terminal, and nothing anywhere else."""

    def __init__(self, total: int) -> None:
        self._bar = None
        if sys.stderr.isatty() and _log.isEnabledFor(logging.INFO):
            from tqdm import tqdm

            self._bar = tqdm(total=total, bar_format=_BAR, leave=False, delay=0.3, miniters=1)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """While results are written, in case they go to the same terminal."""
        if self._bar is None or not sys.stdout.isatty():
            yield
            return
        with self._bar.get_lock():
            self._bar.clear(nolock=True)
            yield
