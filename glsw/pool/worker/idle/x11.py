"""Time since the last input on X11, from the MIT-SCREEN-SAVER extension.

This goes through libxcb, which reports a lost server where Xlib would end the process.
"""

import ctypes
import struct
from ctypes import POINTER, Structure, c_char_p, c_int, c_size_t, c_uint, c_uint8, c_void_p
from typing import Any

from glsw.pool.worker.idle.probes import ProbeError

QUERY_EXTENSION = 98
SCREEN_SAVER_QUERY_INFO = 1
XCB_REQUEST_CHECKED_AND_RAW = 1 | 2
REPLY_BYTES = 32


class XwaylandError(ProbeError):
    """The X server sees only the input that goes to X programs."""


class _Buffer(Structure):
    _fields_ = (("base", c_char_p), ("length", c_size_t))


class _Request(Structure):
    _fields_ = (("count", c_size_t), ("ext", c_void_p), ("opcode", c_uint8), ("isvoid", c_uint8))


class _ScreenIterator(Structure):
    # A screen starts with the id of its root window.
    _fields_ = (("root", POINTER(ctypes.c_uint32)), ("remaining", c_int), ("index", c_int))


def _load_xcb() -> ctypes.CDLL:
    try:
        xcb = ctypes.CDLL("libxcb.so.1")
    except OSError:
        raise ProbeError("libxcb is missing. Install libxcb1 (Debian) or libxcb (Fedora)") from None
    signatures: tuple[tuple[Any, Any, list[Any]], ...] = (
        (xcb.xcb_connect, c_void_p, [c_char_p, c_void_p]),
        (xcb.xcb_connection_has_error, c_int, [c_void_p]),
        (xcb.xcb_disconnect, None, [c_void_p]),
        (xcb.xcb_get_setup, c_void_p, [c_void_p]),
        (xcb.xcb_setup_roots_iterator, _ScreenIterator, [c_void_p]),
        (xcb.xcb_send_request, c_uint, [c_void_p, c_int, c_void_p, c_void_p]),
        (xcb.xcb_wait_for_reply, c_void_p, [c_void_p, c_uint, c_void_p]),
        (xcb.free, None, [c_void_p]),
    )
    for function, result, arguments in signatures:
        function.restype, function.argtypes = result, arguments
    return xcb


class X11Input:
    """Reads the seconds since the last key or mouse event on one display."""

    def __init__(self, display: str) -> None:
        self._display = display
        self._xcb = _load_xcb()
        self._connection = self._xcb.xcb_connect(display.encode(), None)
        try:
            self._query = self._prepare_query()
        except ProbeError:
            self.close()
            raise

    def read(self) -> float:
        milliseconds: int = struct.unpack_from("=I", self._ask(self._query), 16)[0]
        return milliseconds / 1000

    def close(self) -> None:
        if self._connection:
            self._xcb.xcb_disconnect(self._connection)
            self._connection = None

    def _prepare_query(self) -> bytes:
        if self._xcb.xcb_connection_has_error(self._connection):
            raise ProbeError(f"cannot open X display {self._display}. Check DISPLAY and XAUTHORITY")
        if self._extension_opcode(b"XWAYLAND"):
            raise XwaylandError(f"{self._display} is XWayland. Set WAYLAND_DISPLAY")
        opcode = self._extension_opcode(b"MIT-SCREEN-SAVER")
        if not opcode:
            raise ProbeError(f"X display {self._display} lacks MIT-SCREEN-SAVER. Enable it")
        screens = self._xcb.xcb_setup_roots_iterator(self._xcb.xcb_get_setup(self._connection))
        return struct.pack("=BBHI", opcode, SCREEN_SAVER_QUERY_INFO, 2, screens.root[0])

    def _extension_opcode(self, name: bytes) -> int | None:
        padded = name + bytes(-len(name) % 4)
        header = struct.pack("=BxHH2x", QUERY_EXTENSION, 2 + len(padded) // 4, len(name))
        present, opcode = self._ask(header + padded)[8:10]
        return opcode if present else None

    def _ask(self, request: bytes) -> bytes:
        # libxcb uses the two buffers before the one that it is given.
        buffers = (_Buffer * 3)(_Buffer(), _Buffer(), _Buffer(request, len(request)))
        sequence = self._xcb.xcb_send_request(
            self._connection,
            XCB_REQUEST_CHECKED_AND_RAW,
            ctypes.byref(buffers[2]),
            ctypes.byref(_Request(count=1, opcode=request[0])),
        )
        reply = sequence and self._xcb.xcb_wait_for_reply(self._connection, sequence, None)
        if not reply:
            raise ProbeError(f"X display {self._display} has gone. Log in again")
        try:
            return ctypes.string_at(reply, REPLY_BYTES)
        finally:
            self._xcb.free(reply)
