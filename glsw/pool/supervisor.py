"""Starts the child that holds the device, talks to it, and notices when it dies or hangs."""

import logging
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from glsw.pool.child import BEAT_SECONDS, Notice, Settings, Signal
from glsw.pool.messages import Failed

_log = logging.getLogger("glsw")

# Not multiprocessing: it reruns the user's script, and Dask's daemon workers may not use it.
_START = "import sys; sys.path[:] = sys.argv[1:]; from glsw.pool.child import main; main()"


class Child:
    def __init__(self, settings: Settings, on_memory_change: Callable[[], None]) -> None:

        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._on_memory_change = on_memory_change
        self._orders: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._heard = threading.Event()
        self.send(settings)
        for target in (self._write, self._read):
            threading.Thread(target=target, name="glsw-child", daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, order: object) -> None:
        """Never blocks, even if the child is frozen."""
        self._orders.put(order)

    def answer(self, patience: float) -> Any:
        """The next answer, or Failed once the child has died or been silent for `patience`."""
        # Silence is counted in waits, so that time spent suspended along with the child is not.
        silence = 0.0
        while silence < patience:
            with suppress(queue.Empty):
                return self._answers.get(timeout=BEAT_SECONDS)
            silence = 0.0 if self._heard.is_set() else silence + BEAT_SECONDS
            self._heard.clear()
        return Failed(f"the device's process did not answer for {patience:g} s.")

    def close(self) -> None:
        self._process.kill()
        self.send(None)
        with suppress(subprocess.TimeoutExpired):  # it may be stuck inside the driver
            self._process.wait(5)

    def _write(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError), self._process.stdin as pipe:
            while (order := self._orders.get()) is not None:
                pickle.dump(order, pipe, pickle.HIGHEST_PROTOCOL)
                pipe.flush()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with suppress(OSError, EOFError, pickle.UnpicklingError), self._process.stdout as pipe:
            while True:
                message = pickle.load(pipe)
                self._heard.set()
                if isinstance(message, Notice):
                    _log.log(message.level, "%s", message.text)
                elif message is Signal.MEMORY:
                    self._on_memory_change()
                elif message is not Signal.BEAT:
                    self._answers.put(message)
        self._answers.put(Failed(f"the device's process ended with status {self._process.wait()}."))
