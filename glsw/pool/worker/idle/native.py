"""Time since the last input on Windows and macOS, where one system call gives it."""

import ctypes
import os
from typing import Any

from glsw.pool.worker.idle.probe import ProbeError

TICK_RANGE = 1 << 32
# An event may be stamped slightly after the tick count that is read next.
FUTURE_TICKS = 60_000
SERVICES_SESSION = 0

CORE_GRAPHICS = "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics"
HID_SYSTEM_STATE = 1
ANY_INPUT_EVENT = 0xFFFFFFFF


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
