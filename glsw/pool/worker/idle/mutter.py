"""Time since the last input on GNOME, from Mutter's IdleMonitor on the session bus."""

import math
import time

from glsw.pool.worker.idle.probe import ProbeError

SERVICE = "org.gnome.Mutter.IdleMonitor"
PATH = "/org/gnome/Mutter/IdleMonitor/Core"
REPLY_SECONDS = 1.0
# Each call wakes the bus and the compositor.
CALL_SECONDS = 0.008


class MutterInput:
    """Reads the seconds since the last key or mouse event."""

    def __init__(self, bus_address: str) -> None:
        try:
            from jeepney import DBusAddress, MessageFlag, new_method_call
            from jeepney.io.blocking import open_dbus_connection
        except ImportError:
            raise ProbeError("on GNOME, run: pip install jeepney") from None
        self._call = new_method_call(DBusAddress(PATH, SERVICE, SERVICE), "GetIdletime")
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
