"""Keyboard and mouse, on servers that the tests start: Xvfb, Sway, D-Bus and a mock compositor."""

import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest

from glsw.pool.worker.idle import IdleMonitor, IdleRules, Probes
from glsw.pool.worker.idle.desktop import InputProbe, open_desktop
from glsw.pool.worker.idle.probes import ProbeError
from glsw.pool.worker.idle.x11 import X11Input

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux desktops")


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@contextmanager
def running(*command, **options):
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """The mock compositor is slow on a loaded machine."""
    monkeypatch.setattr("glsw.pool.worker.idle.wayland.REPLY_SECONDS", 30)


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def runtime():
    """Short enough for a socket's name, which pytest's own folders may not be."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def watch(stack, runtime):
    def start(**environment):
        environment["XDG_RUNTIME_DIR"] = str(runtime)
        probe = InputProbe(lambda: open_desktop(environment, "linux", runtime / "sessions"))
        monitor = IdleMonitor(IdleRules(0.5, None, None), probes=Probes(input=probe))
        return stack.enter_context(closing(monitor))

    return start


def wait_for_reason(monitor, words):
    wait_until(lambda: words in monitor.poll().reason)


def assert_notices(monitor, act):
    """It acts again every second, since a stalled test could miss the moment."""
    next_act = 0.0

    def is_noticed():
        nonlocal next_act
        if time.monotonic() >= next_act:
            next_act = time.monotonic() + 1
            act()
        return monitor.poll().reason == "keyboard or mouse in use"

    wait_until(lambda: monitor.poll().idle)
    wait_until(is_noticed)
    wait_until(lambda: monitor.poll().idle)


def start_xvfb(stack, *options):
    server = stack.enter_context(running("Xvfb", "-displayfd", "1", "-nolisten", "tcp", *options))
    return server, ":" + server.stdout.readline().strip()


@needs("Xvfb", "xdotool")
@pytest.mark.parametrize("action", [["key", "a"], ["mousemove_relative", "5", "5"]])
def test_x11_input_is_noticed(stack, watch, action):
    _, display = start_xvfb(stack)
    act = partial(running, "xdotool", *action, env={"DISPLAY": display, "PATH": os.environ["PATH"]})
    assert_notices(watch(DISPLAY=display), lambda: stack.enter_context(act()))


@needs("Xvfb")
def test_a_frozen_x_server_means_busy(stack, watch):
    server, display = start_xvfb(stack)
    monitor = watch(DISPLAY=display)
    wait_until(lambda: monitor.poll().idle)
    server.send_signal(signal.SIGSTOP)
    wait_for_reason(monitor, "does not answer")
    server.send_signal(signal.SIGCONT)
    wait_until(lambda: monitor.poll().idle)


@needs("Xvfb")
def test_the_process_outlives_a_killed_x_server(stack):
    server, display = start_xvfb(stack)
    with closing(X11Input(display)) as probe:
        assert probe.read() < 60
        server.kill()
        server.wait()
        for _ in range(2):
            with pytest.raises(ProbeError, match="has gone"):
                probe.read()


@needs("Xvfb")
def test_an_x_server_without_the_extension_means_busy(stack, watch):
    _, display = start_xvfb(stack, "-extension", "MIT-SCREEN-SAVER")
    wait_for_reason(watch(DISPLAY=display), "lacks MIT-SCREEN-SAVER")


@needs("Xvfb")
def test_xwayland_is_not_believed(stack, watch, monkeypatch):
    _, display = start_xvfb(stack)
    wait_for_reason(watch(DISPLAY=display, WAYLAND_DISPLAY="absent"), "Check WAYLAND_DISPLAY")
    # With no hint in the environment, the server gives itself away by its XWAYLAND extension.
    monkeypatch.setattr(X11Input, "_extension_opcode", lambda _, name: name == b"XWAYLAND")
    wait_for_reason(watch(DISPLAY=display), "Check WAYLAND_DISPLAY")


@needs("sway", "wtype")
def test_sway(stack, watch, runtime):
    environment = {"PATH": os.environ["PATH"], "XDG_RUNTIME_DIR": str(runtime)}
    # Sway will not run as root.
    user = {"user": 65534, "group": 65534} if os.getuid() == 0 else {}
    if user:
        shutil.chown(runtime, **user)
    (runtime / "config").write_text("xwayland disable\n")
    headless = environment | {"WLR_BACKENDS": "headless", "WLR_RENDERER": "pixman"}
    sway = stack.enter_context(running("sway", "-c", runtime / "config", env=headless, **user))
    wait_until((runtime / "wayland-1").exists)
    monitor = watch(WAYLAND_DISPLAY="wayland-1")
    typing = partial(running, "wtype", "a", env=environment | {"WAYLAND_DISPLAY": "wayland-1"})
    assert_notices(monitor, lambda: stack.enter_context(typing()))
    sway.kill()
    wait_for_reason(monitor, "unknown")


class Compositor:
    """Serves one client, a byte at a time, and notes what it asks to be told about."""

    def __init__(self, path, interfaces):
        self.interfaces = interfaces
        self.objects = {1: "wl_display"}
        self.watches = []
        self.lock = threading.Lock()
        self.listener = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self.serve, daemon=True).start()

    def send(self, sender, opcode, body=b""):
        with self.lock:
            for byte in struct.pack("=II", sender, (8 + len(body)) << 16 | opcode) + body:
                self.client.send(bytes([byte]))

    def serve(self):
        with self.listener:
            self.client, _ = self.listener.accept()
        with suppress(OSError), self.client, self.client.makefile("rb") as stream:
            while header := stream.read(8):
                target, word = struct.unpack("=II", header)
                body = stream.read((word >> 16) - 8)
                self.answer(self.objects[target], word & 0xFFFF, *memoryview(body).cast("I"))

    def answer(self, interface, opcode, *words):
        if (interface, opcode) == ("wl_display", 0):
            self.send(words[0], 0, bytes(4))
            self.send(1, 1, struct.pack("=I", words[0]))
        elif (interface, opcode) == ("wl_display", 1):
            self.objects[words[0]] = "wl_registry"
            for name, text in enumerate(self.interfaces):
                layout = f"=II{len(text) // 4 * 4 + 4}sI"
                self.send(words[0], 0, struct.pack(layout, name, len(text) + 1, text.encode(), 1))
        elif (interface, opcode) == ("wl_registry", 0):
            self.objects[words[-1]] = self.interfaces[words[0]]
        elif (interface, opcode) == ("ext_idle_notifier_v1", 1):
            new_id, timeout, seat = words
            self.watches.append((new_id, timeout, self.objects[seat]))


def open_compositor(stack, runtime, *interfaces):
    compositor = Compositor(runtime / "wayland-0", interfaces)
    probe = open_desktop({"XDG_SESSION_TYPE": "wayland", "XDG_RUNTIME_DIR": str(runtime)})
    return compositor, stack.enter_context(closing(probe))


def test_ext_idle_notify_needs_every_seat_idle(stack, runtime):
    compositor, probe = open_compositor(
        stack, runtime, "wl_seat", "org_kde_kwin_idle", "ext_idle_notifier_v1", "wl_seat"
    )
    assert [watch[1:] for watch in compositor.watches] == [(50, "wl_seat")] * 2
    first, second = (watch[0] for watch in compositor.watches)
    compositor.send(first, 0)
    assert probe.read() == 0
    compositor.send(second, 0)
    assert probe.read() >= 0.049
    compositor.send(first, 1)
    assert probe.read() == 0


def test_a_protocol_error_is_passed_on(stack, runtime):
    compositor, probe = open_compositor(stack, runtime, "wl_seat", "ext_idle_notifier_v1")
    compositor.send(1, 0, struct.pack("=III8s", 1, 0, 7, b"denied"))
    with pytest.raises(ProbeError, match="denied"):
        probe.read()


def test_a_compositor_with_no_idle_protocol_says_what_to_install(stack, runtime, monkeypatch):
    monkeypatch.setitem(sys.modules, "jeepney", None)
    with pytest.raises(ProbeError, match=r"lacks ext-idle-notify.*pip install jeepney"):
        open_compositor(stack, runtime, "wl_seat")


BUS_CONFIG = """<busconfig><listen>{}</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""

MOCK_MUTTER = """
import os, sys, time
from jeepney import HeaderFields, message_bus, new_method_return
from jeepney.io.blocking import open_dbus_connection

name = "org.gnome.Mutter.IdleMonitor"
bus = open_dbus_connection(sys.argv[1])
bus.send_and_get_reply(message_bus.RequestName(name))
print(flush=True)
while True:
    call = bus.receive()
    asked = [call.header.fields.get(HeaderFields[key]) for key in ("path", "interface", "member")]
    if asked == ["/org/gnome/Mutter/IdleMonitor/Core", name, "GetIdletime"]:
        idle = max(0, time.time() - os.path.getmtime(sys.argv[2]))
        bus.send(new_method_return(call, "t", (int(1000 * idle),)))
"""


@needs("dbus-daemon")
def test_gnome_is_followed_as_it_comes_and_goes(stack, watch, runtime):
    address, config, key = f"unix:path={runtime}/bus", runtime / "bus.conf", runtime / "key"
    config.write_text(BUS_CONFIG.format(address))
    key.touch()
    bus = stack.enter_context(running("dbus-daemon", f"--config-file={config}", "--print-address"))
    bus.stdout.readline()
    monitor = watch(WAYLAND_DISPLAY="wayland-0", DBUS_SESSION_BUS_ADDRESS=address)
    wait_for_reason(monitor, "IdleMonitor does not answer")
    with running(sys.executable, "-c", MOCK_MUTTER, address, key):
        assert_notices(monitor, key.touch)
    wait_for_reason(monitor, "IdleMonitor does not answer")


def test_a_login_screen_is_no_desktop_but_a_login_is(runtime):
    (runtime / "c1").write_text("TYPE=wayland\nCLASS=greeter\n")
    (runtime / "2").write_text("TYPE=tty\nCLASS=user\n")
    os.mkfifo(runtime / "2.ref")
    assert open_desktop({}, "linux", runtime) is None
    (runtime / "3").write_text("TYPE=x11\nCLASS=user\nSTATE=active\n")
    with pytest.raises(ProbeError, match="Start the worker from that desktop"):
        open_desktop({}, "linux", runtime)


def test_a_forwarded_display_is_not_this_machines(runtime, monkeypatch):
    monkeypatch.setattr("glsw.pool.worker.idle.desktop.X11Input", pytest.fail)
    assert open_desktop({"DISPLAY": "localhost:10.0"}, "linux", runtime) is None
