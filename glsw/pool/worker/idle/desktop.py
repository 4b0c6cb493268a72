"""Finds this machine's desktop, and the way to ask it about the keyboard and mouse."""

import math
import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from glsw.pool.worker.idle.mutter import MutterInput
from glsw.pool.worker.idle.native import MacInput, WindowsInput
from glsw.pool.worker.idle.probe import Probe, ProbeError
from glsw.pool.worker.idle.wayland import WaylandInput
from glsw.pool.worker.idle.x11 import X11Input, XwaylandError

LOGIND_SESSIONS = Path("/run/systemd/sessions")
RETRY_SECONDS = 1.0


def open_desktop(
    environment: Mapping[str, str] = os.environ,
    platform: str = sys.platform,
    sessions: Path = LOGIND_SESSIONS,
) -> Probe[float] | None:
    """A probe of the seconds since the last input, or None if there is no desktop."""
    if platform == "win32":
        return WindowsInput()
    if platform == "darwin":
        return MacInput()
    if environment.get("WAYLAND_DISPLAY") or environment.get("XDG_SESSION_TYPE") == "wayland":
        return _open_wayland(environment)
    display = environment.get("DISPLAY", "")
    # A display with a host name, as ssh -X sets, is another machine's keyboard.
    if display.startswith((":", "unix:")):
        try:
            return X11Input(display)
        except XwaylandError:
            return _open_wayland(environment)
    if environment.get("XDG_SESSION_TYPE") == "x11" or _has_desktop_login(sessions):
        raise ProbeError("someone is logged in to a desktop. Start the worker from that desktop")
    return None


def _open_wayland(environment: Mapping[str, str]) -> Probe[float]:
    runtime = environment.get("XDG_RUNTIME_DIR", "")
    try:
        name = environment.get("WAYLAND_DISPLAY") or "wayland-0"
        return WaylandInput(os.path.join(runtime, name))
    except ProbeError as compositor_error:
        bus = environment.get("DBUS_SESSION_BUS_ADDRESS")
        try:
            return MutterInput(bus or f"unix:path={os.path.join(runtime, 'bus')}")
        except ProbeError as gnome_error:
            raise ProbeError(f"{compositor_error}; {gnome_error}") from None


def _has_desktop_login(sessions: Path) -> bool:
    # Beside the sessions' files lie pipes, which would block a read.
    for path in sessions.glob("*"):
        with suppress(OSError):
            facts = set(path.read_text().splitlines()) if path.is_file() else set()
            graphical = facts & {"TYPE=x11", "TYPE=wayland"}
            if graphical and "CLASS=user" in facts and "STATE=closing" not in facts:
                return True
    return False


class InputProbe:
    """Follows the desktop as it comes and goes. Reads None while there is none."""

    def __init__(
        self,
        open_probe: Callable[[], Probe[float] | None] = open_desktop,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._open_probe = open_probe
        self._clock = clock
        self._probe: Probe[float] | None = None
        self._failure = ""
        self._next_attempt = -math.inf

    def read(self) -> float | None:
        try:
            if self._probe is None and self._clock() >= self._next_attempt:
                self._next_attempt = self._clock() + RETRY_SECONDS
                self._probe = self._open_probe()
                self._failure = ""
            if self._probe is not None:
                return self._probe.read()
        except ProbeError as error:
            self._failure = str(error)
            self.close()
        if self._failure:
            raise ProbeError(self._failure)
        return None

    def close(self) -> None:
        if self._probe is not None:
            self._probe.close()
            self._probe = None
