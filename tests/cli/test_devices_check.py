"""`glsw devices --check`, and which of several GPUs is taken."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from driver_faults import break_shader

from glsw.buffers import contexts
from glsw.cli import checks
from glsw.errors import ShaderError
from glsw.kernels.wavefront_shapes import Variant

INTEL, ARC = "Mesa Intel(R) Arc(tm) Graphics (MTL)", "Mesa Intel(R) Arc(tm) A770M Graphics (DG2)"
VEGA, RADEON = "AMD Radeon RX Vega 10 Graphics (raven)", "AMD Radeon RX 6800M (navi22)"


@pytest.mark.parametrize(
    ("names", "index", "taken", "openings"),
    [
        ([INTEL, ARC, "llvmpipe"], None, ARC, 2),
        ([VEGA, RADEON, "llvmpipe"], None, RADEON, 2),
        ([VEGA, RADEON, "llvmpipe"], 0, VEGA, 1),
        (["NVIDIA GeForce RTX 4060", INTEL], None, "NVIDIA GeForce RTX 4060", 1),
        ([INTEL, "llvmpipe"], None, INTEL, 1),
        (["llvmpipe", INTEL, VEGA], None, INTEL, 5),
    ],
)
def test_a_discrete_gpu_comes_first(monkeypatch, tmp_path, names, index, taken, openings):
    opened = []

    def each_device(_failures):
        for name in names:
            opened.append(name)
            is_software = name == "llvmpipe"
            yield SimpleNamespace(name=name, is_software=is_software, route="egl", close=list)

    for number in range(len(set(names) - {"llvmpipe"})):
        (tmp_path / f"renderD{128 + number}").touch()
    monkeypatch.setattr(contexts, "_RENDER_NODES", tmp_path)
    monkeypatch.setattr(contexts, "each_device", each_device)
    assert (contexts.open_device(index).name, len(opened)) == (taken, openings)


def test_the_report_names_each_fault_and_no_path(glsw, monkeypatch):
    def fail():
        raise ShaderError(f"cannot read {Path.home() / 'cache'} or 'C:\\Users\\ann\\x'")

    monkeypatch.setattr(checks.cpu_aligner, "test_all", fail)
    monkeypatch.setattr(checks, "time_wavefront", lambda *_: {"32-bit exact, 16 rows": 1234.5})
    monkeypatch.setattr(Variant, "on_offer", lambda self, bounded: self.shapes_for(bounded)[:1])
    break_shader(monkeypatch, "collect.comp", "four[n] < enough", "four[n] <= enough")
    outcome = glsw("devices", "--check")
    lines = [" ".join(line.split()) for line in outcome.out.splitlines()]
    assert outcome.code == 1
    assert lines[0].startswith("glsw ")
    assert {"tiled: ok", "aligner: ok", "map, compute: ok", "phylo, fragment: ok"} < set(lines)
    assert "wavefront, 32-bit exact, 16 rows: 1,234.50 GCUPS" in lines
    assert "aligner: FAILED: ShaderError: cannot read <path> or '<path>'" in lines
    assert {line.split(":")[0] for line in lines if "FAILED" in line} == {"collector", "aligner"}
