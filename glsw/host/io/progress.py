"""The progress bar."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_BAR = "{percentage:3.0f}% |{bar}| {elapsed} gone, {remaining} left"

_log = logging.getLogger("glsw")


class Progress:
    """A bar on a terminal, and nothing anywhere else."""

    def __init__(self, total: int, is_wanted: bool | None = None) -> None:
        """Unless `is_wanted` says, it shows where notices do."""
        self._bar = None
        if is_wanted is None:
            is_wanted = _log.isEnabledFor(logging.INFO)
        if is_wanted and sys.stderr.isatty():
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
