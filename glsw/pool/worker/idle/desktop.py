"""Time since the last key or mouse event, on whichever desktop this machine has.

X11 and Wayland have files of their own. Windows, macOS and GNOME each answer one call.
"""

import ctypes
import math
import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from glsw.pool.worker.idle.probes import Probe, ProbeError
from glsw.pool.worker.idle.wayland import WaylandInput
from glsw.pool.worker.idle.x11 import X11Input, XwaylandError

LOGIND_SESSIONS = Path("/run/systemd/sessions")
RETRY_SECONDS = 1.0


# Windows
TICK_RANGE = 1 << 32
# An event may be stamped slightly after the tick count that is read next.
FUTURE_TICKS = 60_000
SERVICES_SESSION = 0

# macOS
CORE_GRAPHICS = "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics"
HID_SYSTEM_STATE = 1
ANY_INPUT_EVENT = 0xFFFFFFFF


# GNOME
MUTTER_SERVICE = "org.gnome.Mutter.IdleMonitor"
MUTTER_PATH = "/org/gnome/Mutter/IdleMonitor/Core"
REPLY_SECONDS = 1.0
# Each call wakes the bus and the compositor.
CALL_SECONDS = 0.008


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


class _LastInputInfo(ctypes.Structure):
    _fields_ = (("size", ctypes.c_uint32), ("tick", ctypes.c_uint32))


class WindowsInput:
    """Reads the seconds since the last input of this login."""

    def __init__(self, libraries: Any = None) -> None:
        self._libraries = libraries or vars(ctypes)["windll"]
        session = ctypes.c_uint32(SERVICES_SESSION)
        self._libraries.kernel32.ProcessIdToSessionId(os.getpid(), ctypes.pointer(session))
        if session.value == SERVICES_SESSION:
            raise ProbeError(
                "a Windows service sees no input. Start the worker at the user's login"
            )

    def read(self) -> float:
        last_input = _LastInputInfo(size=ctypes.sizeof(_LastInputInfo))
        if not self._libraries.user32.GetLastInputInfo(ctypes.pointer(last_input)):
            raise ProbeError("GetLastInputInfo failed. Start the worker at the user's login")
        # Both counts wrap around after 49.7 days.
        elapsed: int = (self._libraries.kernel32.GetTickCount() - last_input.tick) % TICK_RANGE
        return 0.0 if elapsed > TICK_RANGE - FUTURE_TICKS else elapsed / 1000

    def close(self) -> None:
        """Nothing is held."""


class MacInput:
    """Reads the seconds since the last event from any input device."""

    def __init__(self, core_graphics: Any = None) -> None:
        try:
            library = core_graphics or ctypes.CDLL(CORE_GRAPHICS)
        except OSError:
            raise ProbeError("CoreGraphics did not load. Start the worker at login") from None
        self._seconds_since = library.CGEventSourceSecondsSinceLastEventType
        self._seconds_since.argtypes = [ctypes.c_int32, ctypes.c_uint32]
        self._seconds_since.restype = ctypes.c_double

    def read(self) -> float:
        return float(self._seconds_since(HID_SYSTEM_STATE, ANY_INPUT_EVENT))

    def close(self) -> None:
        """Nothing is held."""


class MutterInput:
    """Reads the seconds since the last input from Mutter's IdleMonitor, on the session bus."""

    def __init__(self, bus_address: str) -> None:
        try:
            from jeepney import DBusAddress, MessageFlag, new_method_call
            from jeepney.io.blocking import open_dbus_connection
        except ImportError:
            raise ProbeError("on GNOME, run: pip install jeepney") from None
        self._call = new_method_call(
            DBusAddress(MUTTER_PATH, MUTTER_SERVICE, MUTTER_SERVICE), "GetIdletime"
        )
        self._call.header.flags |= MessageFlag.no_auto_start
        self._asked = -math.inf
        self._seconds = 0.0
        try:
            self._bus = open_dbus_connection(bus_address)
        except (OSError, RuntimeError, ValueError):
            raise ProbeError("on GNOME, check DBUS_SESSION_BUS_ADDRESS") from None
        try:
            self.read()
        except ProbeError:
            self.close()
            raise

    def read(self) -> float:
        if time.monotonic() - self._asked >= CALL_SECONDS:
            self._seconds = self._ask()
            self._asked = time.monotonic()
        return self._seconds + time.monotonic() - self._asked

    def close(self) -> None:
        self._bus.close()

    def _ask(self) -> float:
        from jeepney.wrappers import DBusErrorResponse, unwrap_msg

        try:
            reply = self._bus.send_and_get_reply(self._call, timeout=REPLY_SECONDS)
            milliseconds: int = unwrap_msg(reply)[0]
        except (OSError, DBusErrorResponse):
            raise ProbeError("GNOME's IdleMonitor does not answer") from None
        return milliseconds / 1000
