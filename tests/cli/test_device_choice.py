"""`glsw devices`, and the --device auto rule."""

import json
import logging
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from driver_faults import disguise

from glsw.devices import choose_device
from glsw.kernels import speed
from glsw.options import DeviceOptions

BEST = ("--top", "1", "--outfmt", "6 score")
NO_OPENGL = {"__EGL_VENDOR_LIBRARY_FILENAMES": "missing.json", "GLSW_CONTEXT": "egl"}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="hides drivers through libglvnd")


@pytest.mark.parametrize(
    ("is_software", "options", "on_opengl", "notice"),
    [
        (False, {}, True, "using the GPU, Card"),
        (True, {}, False, "using the CPU"),
        (True, {"device": "gl"}, True, ""),
        (True, {"device": 0}, True, ""),
        (True, {"kernel": "tiled"}, True, ""),
        (False, {"device": "cpu"}, False, ""),
    ],
)
def test_the_rule(is_software, options, on_opengl, notice, caplog):
    card = SimpleNamespace(name="Card", is_software=is_software)
    with caplog.at_level(logging.INFO, "glsw"):
        chosen = choose_device(DeviceOptions(**options), lambda: card, speed.software_objection)
    assert chosen is (card if on_opengl else None)
    assert "".join(caplog.messages).split(":")[0] == notice


@pytest.mark.parametrize(
    ("least_cells", "core_speed", "on_cpu"),
    [(13_911_995, 1e15, False), (13_911_994, 1e15, True), (1, 1, False)],
)
def test_a_gpu_that_is_slower_leaves_large_searches_to_the_cpu(
    compare, monkeypatch, least_cells, core_speed, on_cpu
):
    disguise(monkeypatch, is_software=False, has_compute=False)
    monkeypatch.setattr("glsw.search.scan.LEAST_TIMED_CELLS", least_cells)
    monkeypatch.setattr(speed, "_CELLS_PER_CORE", core_speed)
    monkeypatch.setattr(speed, "_SUBJECTS", 64)
    outcome = compare(*BEST, "--stats", "stats.json")
    assert outcome.rows == [["2407"], ["1112"], ["434"]]
    assert outcome.err.count("glsw: using ") == 1
    assert (json.loads(Path("stats.json").read_text())["kernel"] == "cpu") == on_cpu


def test_devices_lists_the_device_and_its_kernels(glsw, device):
    outcome = glsw("devices")
    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.out.startswith("0: ")
    assert all(word in outcome.out for word in (device.name, "tiled", "diagonal", "cpu: "))


@linux_only
def test_with_no_opengl_the_cpu_searches(spawn):
    process = spawn("compare", "query.fa", "db.fa", *BEST, env=NO_OPENGL)
    out, err = process.communicate()
    assert (process.returncode, out) == (0, "2407\n1112\n434\n")
    assert err.startswith("glsw: using the CPU: no OpenGL 3.3 device")


@linux_only
@pytest.mark.parametrize(
    "argv",
    ["devices", "compare query.fa db.fa --device gl", "compare query.fa db.fa --kernel tiled"],
)
def test_with_no_opengl_asking_for_it_says_what_to_install(spawn, argv):
    process = spawn(*argv.split(), env=NO_OPENGL)
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert "apt-get install libegl1" in line
