"""Time since the last input on Wayland, by ext-idle-notify or KDE's older idle protocol.

A few messages are all it takes, so they are packed here and no compiled binding is needed.
"""

import socket
import struct
import time
from collections.abc import Iterator
from itertools import count

from glsw.pool.worker.idle.probes import ProbeError

DISPLAY, REGISTRY, CALLBACK = 1, 2, 3
SYNC, GET_REGISTRY, BIND = 0, 1, 0
GET_IDLE_NOTIFICATION, KDE_GET_IDLE_TIMEOUT = 1, 0
ERROR, GLOBAL, IDLED = 0, 0, 0
HEADER = struct.Struct("=II")
EXT_IDLE, KDE_IDLE = "ext_idle_notifier_v1", "org_kde_kwin_idle"

# The compositor tells when a pause reaches this length, and when it ends.
PAUSE_MS = 50
REPLY_SECONDS = 1.0
# Silence means "still idle" only from a compositor that is known to be running.
PING_SECONDS = 0.5


def _string(text: str) -> bytes:
    data = text.encode() + b"\0"
    return struct.pack("=I", len(data)) + data + bytes(-len(data) % 4)


class WaylandInput:
    """Reads the seconds since the last input on any seat, counted from the connection at most."""

    def __init__(self, socket_path: str) -> None:
        self._ids = count(CALLBACK + 1)
        self._received = b""
        self._globals: list[tuple[str, int]] = []
        self._idle_since: dict[int, float | None] = {}
        self._pinged = 0.0
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.settimeout(REPLY_SECONDS)
            self._socket.connect(socket_path)
            self._subscribe()
        except OSError as error:
            self.close()
            raise ProbeError(f"cannot use {socket_path} ({error}). Check WAYLAND_DISPLAY") from None
        except ProbeError:
            self.close()
            raise

    def read(self) -> float:
        try:
            if time.monotonic() - self._pinged >= PING_SECONDS:
                self._round_trip()
            self._socket.settimeout(0)
            while True:
                self._receive()
        except BlockingIOError:
            now = time.monotonic()
            return min(0.0 if since is None else now - since for since in self._idle_since.values())
        except OSError as error:
            raise ProbeError(f"the Wayland compositor has gone ({error}). Log in again") from None

    def close(self) -> None:
        self._socket.close()

    def _subscribe(self) -> None:
        self._send(DISPLAY, GET_REGISTRY, REGISTRY)
        self._round_trip()
        offered = dict(self._globals)
        protocol = next((name for name in (EXT_IDLE, KDE_IDLE) if name in offered), None)
        if protocol is None:
            raise ProbeError("the compositor lacks ext-idle-notify. Install a version that has it")
        seats = [self._bind(*entry) for entry in self._globals if entry[0] == "wl_seat"]
        if not seats:
            raise ProbeError("the compositor has no seat. Attach a keyboard or a mouse")
        notifier = self._bind(protocol, offered[protocol])
        for seat in seats:
            watch = next(self._ids)
            self._idle_since[watch] = None
            if protocol == EXT_IDLE:
                self._send(notifier, GET_IDLE_NOTIFICATION, watch, PAUSE_MS, seat)
            else:
                self._send(notifier, KDE_GET_IDLE_TIMEOUT, watch, seat, PAUSE_MS)
        self._round_trip()

    def _bind(self, interface: str, name: int) -> int:
        bound = next(self._ids)
        self._send(REGISTRY, BIND, name, interface, 1, bound)
        return bound

    def _round_trip(self) -> None:
        """The compositor frees the callback's id as it answers, so one id serves every time."""
        self._socket.settimeout(REPLY_SECONDS)
        self._send(DISPLAY, SYNC, CALLBACK)
        while CALLBACK not in self._receive():
            pass
        self._pinged = time.monotonic()

    def _send(self, target: int, opcode: int, *arguments: int | str) -> None:
        body = b"".join(
            _string(each) if isinstance(each, str) else struct.pack("=I", each)
            for each in arguments
        )
        self._socket.sendall(HEADER.pack(target, (HEADER.size + len(body)) << 16 | opcode) + body)

    def _receive(self) -> set[int]:
        """Handle the events that have come, and return their senders."""
        data = self._socket.recv(65536)
        if not data:
            raise ConnectionError("it closed the connection")
        self._received += data
        senders = set()
        for sender, opcode, body in self._whole_events():
            senders.add(sender)
            if sender in self._idle_since:
                pause_start = time.monotonic() - PAUSE_MS / 1000
                self._idle_since[sender] = pause_start if opcode == IDLED else None
            elif (sender, opcode) == (REGISTRY, GLOBAL):
                name, length = struct.unpack_from("=II", body)
                self._globals.append((body[8 : 8 + length - 1].decode(), name))
            elif (sender, opcode) == (DISPLAY, ERROR):
                raise ConnectionError(body[12:].partition(b"\0")[0].decode(errors="replace"))
        return senders

    def _whole_events(self) -> Iterator[tuple[int, int, bytes]]:
        while len(self._received) >= HEADER.size:
            sender, word = HEADER.unpack_from(self._received)
            size = word >> 16
            if size < HEADER.size:
                raise ConnectionError("it sent a malformed message")
            if size > len(self._received):
                return
            body, self._received = self._received[HEADER.size : size], self._received[size:]
            yield sender, word & 0xFFFF, body
