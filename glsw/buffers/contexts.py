"""Finding OpenGL: headless EGL, the system's native context, or a hidden GLFW window."""

import ctypes
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from glsw.buffers.device import Device
from glsw.errors import DeviceError

_ROUTE_VARIABLE = "GLSW_CONTEXT"
_MOST_EGL_DEVICES = 64
_EGL_PLATFORM_DEVICE = 0x313F
_openers_of_opengl: set[int] = set()  # processes
_RENDER_NODES = Path("/dev/dri")
# OpenGL does not say whether a GPU is a card of its own, but its name does.
_DISCRETE = re.compile(
    r"NVIDIA|GeForce|Quadro|Tesla|Instinct|FirePro|Arc\S* (Pro )?[AB]\d"
    r"|Radeon\S* (RX (?!Vega \d+ Graphics)|(AI )?Pro|VII)",
    re.IGNORECASE,
)


def no_device_error(failures: list[str]) -> DeviceError:
    causes = "; ".join(failures) or "no driver offers one"
    return DeviceError(f"no OpenGL 3.3 device ({causes}). {_installation_advice()}")


def _installation_advice() -> str:
    if find_spec("moderngl") is None:  # left out where it has no wheel
        return "Install a C++ compiler, and run: pip install moderngl"
    if sys.platform == "win32":
        return "Install your GPU maker's driver; Remote Desktop may hide it."
    if sys.platform == "darwin":
        return "Run glsw from a logged-in desktop."
    return (
        "Install your GPU's driver, or Mesa: "
        "sudo apt-get install libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri"
    )


def open_device(index: int | None = None) -> Device:
    """Device `index`, or else a discrete GPU, or else the first GPU, or else software OpenGL.

    The context is current on the calling thread, and only that thread may use it.
    """
    failures: list[str] = []
    count, gpus = 0, []
    with closing(each_device(failures)) as devices:
        for device in devices:
            if count == index or (index is None and _is_best(device)):
                return device
            gpus += [] if device.is_software else [count]
            device.close()
            count += 1
    if count == 0:
        raise no_device_error(failures)
    if index is None:
        return open_device(gpus[0] if gpus else 0)
    raise DeviceError(f"there is no device {index}, only 0 to {count - 1}. See `glsw devices`.")


def _is_best(device: Device) -> bool:
    """Opening a device takes time, so a built-in GPU is passed over only if there is another."""
    if device.is_software:
        return False
    if device.route != "egl" or _DISCRETE.search(device.name):
        return True
    return len(list(_RENDER_NODES.glob("renderD*"))) < 2


def each_device(failures: list[str]) -> Generator[Device, None, None]:
    """Open every device in turn. The caller closes each before it asks for the next."""
    if _openers_of_opengl - {os.getpid()}:
        raise DeviceError(
            "OpenGL does not work in a process that was forked after using it. Start processes "
            'with multiprocessing.get_context("spawn"), or give device="cpu".'
        )
    _openers_of_opengl.add(os.getpid())
    found_gpu = found_any = False
    for route in _routes():
        if found_gpu:
            return
        for opener in _OPENERS[route]():
            try:
                device = _newest(opener)
            except Exception as error:  # noqa: BLE001 - moderngl and glfw raise plain Exception
                failure = f"{route}: {' '.join(str(error).split())}"
                if failure not in failures:
                    failures.append(failure)
                continue
            if device.is_software and found_any and route != "egl":
                device.close()  # the same software renderer, reached another way
                continue
            found_any = True
            found_gpu = found_gpu or not device.is_software
            yield device


def has_display() -> bool:
    if sys.platform in ("win32", "darwin"):
        return True
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _routes() -> list[str]:
    if forced := os.environ.get(_ROUTE_VARIABLE):
        if forced not in _OPENERS:
            raise DeviceError(f"{_ROUTE_VARIABLE} is {forced!r}. Use egl, native or glfw.")
        return [forced]
    if sys.platform in ("win32", "darwin"):
        return ["native", "glfw"]
    return ["egl", "glfw"] if has_display() else ["egl"]


def _newest(opener: Callable[[int], Device]) -> Device:
    """NVIDIA gives exactly the version that is asked for, so compute shaders must be asked for."""
    if sys.platform != "darwin":  # which stops at 4.1, and dislikes repeated attempts
        with suppress(Exception):
            return opener(430)
    return opener(330)


def _standalone(route: str, version: int, **settings: Any) -> Device:
    import moderngl

    return Device(moderngl.create_context(require=version, standalone=True, **settings), route)


def _egl_openers() -> Iterator[Callable[[int], Device]]:
    # Naming the libraries spares two runs of ldconfig, and works where that is missing.
    libraries: dict[str, Any] = {"libgl": "libGL.so.1", "libegl": "libEGL.so.1"}
    for index in _started_egl_devices():
        yield partial(_standalone, "egl", backend="egl", device_index=index, **libraries)


def _started_egl_devices() -> Iterator[int]:
    """Start each device's driver through ctypes, which frees the GIL; moderngl would hold it."""
    pointer = ctypes.c_void_p
    devices, count = (pointer * _MOST_EGL_DEVICES)(), ctypes.c_int()
    with suppress(OSError):
        egl = ctypes.CDLL("libEGL.so.1")
        egl.eglGetProcAddress.restype = pointer
        query = egl.eglGetProcAddress(b"eglQueryDevicesEXT")
        display_of = egl.eglGetProcAddress(b"eglGetPlatformDisplayEXT")
        if query and display_of:
            query = ctypes.CFUNCTYPE(ctypes.c_uint, ctypes.c_int, pointer, pointer)(query)
            display_of = ctypes.CFUNCTYPE(pointer, ctypes.c_uint, pointer, pointer)(display_of)
            query(len(devices), devices, ctypes.byref(count))
    for index in range(count.value):
        display = display_of(_EGL_PLATFORM_DEVICE, devices[index], None)
        egl.eglInitialize(pointer(display), None, None)
        yield index
    if count.value == 0:
        yield 0  # let moderngl say what is missing


def _hidden_window(version: int) -> Device:
    if sys.platform == "darwin" and threading.current_thread() is not threading.main_thread():
        raise DeviceError("macOS makes windows on the main thread only")
    import glfw
    import moderngl

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glfw.GLFWError)  # reported below, once
        if not glfw.init():
            raise DeviceError("no display")
        glfw.window_hint(glfw.VISIBLE, glfw.FALSE)
        glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, version // 100)
        glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, version // 10 % 10)
        glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
        glfw.window_hint(glfw.OPENGL_FORWARD_COMPAT, glfw.TRUE)
        window = glfw.create_window(16, 16, "glsw", None, None)
    if not window:
        raise DeviceError("the display offers no OpenGL 3.3")
    glfw.make_context_current(window)
    moderngl.init_context()
    return Device(moderngl.get_context(), "glfw", partial(glfw.destroy_window, window))


_OPENERS: dict[str, Callable[[], Iterator[Callable[[int], Device]]]] = {
    "egl": _egl_openers,
    "native": lambda: iter([partial(_standalone, "native")]),
    "glfw": lambda: iter([_hidden_window]),
}
