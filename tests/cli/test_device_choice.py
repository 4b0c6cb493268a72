"""`glsw devices`, and the --device auto rule."""

import json
import logging
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from glsw.devices import choose_device
from glsw.kernels import engine
from glsw.options import DeviceOptions

BEST = ("--top", "1", "--outfmt", "6 score")
NO_OPENGL = {"__EGL_VENDOR_LIBRARY_FILENAMES": "missing.json", "GLSW_CONTEXT": "egl"}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="hides drivers through libglvnd")


@pytest.mark.parametrize(
    ("is_software", "cells", "options", "on_opengl", "notice"),
    [
        (False, 1, {}, True, "using the GPU, Card"),
        (False, 10**15, {}, True, "using the GPU, Card"),
        (True, 10**9, {}, True, "using software OpenGL, Card"),
        (True, 10**9 + 1, {}, False, "using the CPU"),
        (True, 10**15, {"device": "gl"}, True, ""),
        (True, 10**15, {"device": 0}, True, ""),
        (True, 10**15, {"kernel": "tiled"}, True, ""),
        (False, 1, {"device": "cpu"}, False, ""),
    ],
)
def test_the_rule(is_software, cells, options, on_opengl, notice, caplog):
    card = SimpleNamespace(name="Card", is_software=is_software)
    objection = partial(engine.software_objection, cells=cells)
    with caplog.at_level(logging.INFO, "glsw"):
        chosen = choose_device(DeviceOptions(**options), lambda: card, objection)
    assert chosen is (card if on_opengl else None)
    assert "".join(caplog.messages).split(":")[0] == notice


@pytest.mark.parametrize(("limit", "is_large"), [(13_911_994, False), (13_911_993, True)])
def test_the_command_counts_the_cells_of_all_queries(compare, device, monkeypatch, limit, is_large):
    monkeypatch.setattr(engine, "MOST_SOFTWARE_CELLS", limit)
    outcome = compare(*BEST, "--stats", "stats.json")
    assert outcome.rows == [["2407"], ["1112"], ["434"]]
    assert outcome.err.count("glsw: using ") == 1
    on_cpu = json.loads(Path("stats.json").read_text())["kernel"] == "cpu"
    assert on_cpu == (is_large and device.is_software)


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
