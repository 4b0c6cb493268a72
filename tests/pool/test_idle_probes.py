"""CPU time and priority with real processes; NVML, sysfs, Windows and macOS with fakes."""

import ctypes
import os
import subprocess
import sys
from collections import namedtuple
from types import SimpleNamespace

import psutil
import pytest

from glsw.pool.worker.idle import lower_priority, own_process_tree
from glsw.pool.worker.idle.desktop import MacInput, WindowsInput
from glsw.pool.worker.idle.probes import CpuProbe, ProbeError, VideoMemory, VideoMemoryProbe

BURN_TWICE = """
import time
for until in (0.3, 0.6):
    while time.process_time() < until:
        pass
    print(flush=True)
    input()
"""


def test_machine_time_less_ours_is_the_others(monkeypatch):
    times = namedtuple("times", "user nice system idle iowait guest")
    readings = iter([times(10, 1, 2, 100, 5, 3), times(13, 2, 3, 114, 6, 5)])
    monkeypatch.setattr(psutil, "cpu_times", lambda: next(readings))
    probe = CpuProbe(set)
    before, after = probe.read(), probe.read()
    assert (after.others - before.others, after.capacity - before.capacity) == (5, 20)


@pytest.mark.parametrize("seen_alive", [True, False])
def test_a_child_that_comes_and_goes_is_counted_once(monkeypatch, seen_alive):
    # With the machine's total held still, whatever is ours shows as a fall.
    frozen = psutil.cpu_times()
    monkeypatch.setattr(psutil, "cpu_times", lambda: frozen)
    tree = {os.getpid()}
    probe = CpuProbe(lambda: tree)
    before, started = probe.read(), sum(os.times()[:4])
    with subprocess.Popen(
        [sys.executable, "-c", BURN_TWICE], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        assert child.pid in own_process_tree()
        tree.add(child.pid)
        if seen_alive:
            assert before.others - probe.read().others > 0.25
        child.communicate(b"\n\n")
    ours = before.others - probe.read().others
    assert ours > 0.55
    assert ours == pytest.approx(sum(os.times()[:4]) - started, abs=0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="threads have priorities on Linux only")
def test_priority_falls_for_threads_that_run_already():
    script = """
import os, threading
from glsw.pool.worker.idle import lower_priority
thread = threading.Thread(target=threading.Event().wait, daemon=True)
thread.start()
lower_priority()
print(os.getpriority(os.PRIO_PROCESS, 0), os.getpriority(os.PRIO_PROCESS, thread.native_id))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"19", b"19"]


@pytest.mark.parametrize(("platform", "priority"), [("win32", 0x4000), ("darwin", 19)])
def test_priority_on_other_systems(monkeypatch, platform, priority):
    asked = []
    monkeypatch.setattr(psutil, "Process", lambda: SimpleNamespace(nice=asked.append))
    lower_priority(platform)
    assert asked == [priority]


class NvmlError(Exception):
    pass


def fail(*_):
    raise NvmlError


def fake_nvml(graphics, compute, **replaced):
    def listing(sizes):
        return lambda _: [SimpleNamespace(pid=pid, usedGpuMemory=n) for pid, n in sizes.items()]

    functions = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 1,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetMemoryInfo": lambda _: SimpleNamespace(used=1000),
        "nvmlDeviceGetGraphicsRunningProcesses": listing(graphics),
        "nvmlDeviceGetComputeRunningProcesses": listing(compute),
    }
    return SimpleNamespace(NVMLError=NvmlError, **functions | replaced)


@pytest.mark.parametrize(
    ("nvml", "expected"),
    [
        (fake_nvml({7: 600, 8: 100}, {8: 100, 9: 50}), VideoMemory(150, True)),
        (fake_nvml({90007: 600}, {}), VideoMemory(1000, False)),
        (fake_nvml({7: None, 8: None}, {}), VideoMemory(1000, False)),
        (fake_nvml({}, {}, nvmlDeviceGetGraphicsRunningProcesses=fail), VideoMemory(1000, False)),
        (fake_nvml({}, {}, nvmlDeviceGetMemoryInfo=fail), None),
        (fake_nvml({}, {}, nvmlInit=fail), None),
    ],
    ids=["listed", "container", "windows", "no list", "no total", "no driver"],
)
def test_nvml(tmp_path, nvml, expected):
    probe = VideoMemoryProbe(lambda: {7}, nvml, tmp_path)
    assert probe.read() == expected
    probe.close()


def test_the_fake_nvml_uses_the_real_names():
    import pynvml

    assert set(vars(fake_nvml({}, {}))) <= set(dir(pynvml))


def test_amd_counts_each_of_our_clients_once(tmp_path):
    client = "pos:\t0\ndrm-driver:\tamdgpu\ndrm-client-id:\t{}\n{}\n"
    for name, text in {
        "sys/class/drm/card0/device/mem_info_vram_used": f"{100 << 20}\n",
        "proc/7/fdinfo/0": "pos:\t0\n",
        "proc/7/fdinfo/4": client.format(1, "drm-memory-vram:\t10240 KiB"),
        "proc/7/fdinfo/5": client.format(1, "drm-memory-vram:\t10240 KiB"),
        "proc/7/fdinfo/6": client.format(2, "drm-resident-vram:\t5 MiB"),
        "proc/8/fdinfo/4": client.format(3, "drm-memory-vram:\t40960 KiB"),
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    no_nvidia = fake_nvml({}, {}, nvmlInit=fail)
    assert VideoMemoryProbe(lambda: {7, 99}, no_nvidia, tmp_path).read() == (85 << 20, True)
    assert VideoMemoryProbe(lambda: {99}, no_nvidia, tmp_path).read() == (100 << 20, False)


def fake_windows(last_input, now, session=1, works=True):
    def get_last_input(info):
        info.contents.tick = last_input
        return works and info.contents.size == 8

    def get_session(_, found):
        found[0] = session

    # ctypes returns a signed int unless told otherwise.
    kernel32 = SimpleNamespace(
        GetTickCount=lambda: ctypes.c_int32(now).value, ProcessIdToSessionId=get_session
    )
    return SimpleNamespace(
        kernel32=kernel32, user32=SimpleNamespace(GetLastInputInfo=get_last_input)
    )


@pytest.mark.parametrize(
    ("last_input", "now", "seconds"),
    [(1000, 3500, 2.5), (2**31 - 500, 2**31 + 500, 1), (2**32 - 500, 1500, 2), (1016, 1000, 0)],
)
def test_windows_ticks_wrap_and_may_run_ahead(last_input, now, seconds):
    assert WindowsInput(fake_windows(last_input, now)).read() == seconds


def test_windows_does_not_guess():
    with pytest.raises(ProbeError, match="service"):
        WindowsInput(fake_windows(0, 0, session=0))
    with pytest.raises(ProbeError, match="GetLastInputInfo failed"):
        WindowsInput(fake_windows(0, 0, works=False)).read()


def test_macos_is_asked_about_any_hardware_event():
    def seconds_since(state, event):
        return {(1, 0xFFFFFFFF): 4.5}[state, event]

    assert (
        MacInput(SimpleNamespace(CGEventSourceSecondsSinceLastEventType=seconds_since)).read()
        == 4.5
    )
    assert seconds_since.restype is ctypes.c_double
