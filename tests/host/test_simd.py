"""Compiling for the CPU: the cache, other processors, and what stays unimported."""

import logging
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import pytest

from glsw.errors import DeviceError
from glsw.host.scheduling.scheduler import CancelledError
from glsw.host.simd import native
from glsw.host.simd.processor import this_processor

# The self-tests of the bound, of the exact scan in both its sizes, and of the aligner.
SELF_TESTS = """
import sys, numpy as np
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import Costs
from glsw.kernels.cpu import aligner, kernel
cpu = kernel.CpuKernel(Costs.of(Scoring()))
cpu._test_once(np.int8, True)
cpu._test_once(np.int16, False)
aligner._test_once(lambda: False, np.int16)
assert "numba" not in sys.modules
print(cpu.width)
"""

FOR_ANOTHER = """
import sys
import llvmlite.binding as llvm
from glsw.host.simd import processor
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
other = processor.Processor.of(*sys.argv[1:4])
# Numba also makes code for this processor, which lacks the other's shuffle.
llvm.add_symbol("stand_in", 1)
processor.this_processor = lambda: other._replace(shuffle="stand_in")
from glsw.host.simd import compiler
for name, *kinds in map(str.split, sys.argv[4:]):
    ir = compiler.llvm_ir(name, kinds).replace("stand_in", other.shuffle)
    assert compiler.object_code(ir, other)
"""


def python(*arguments, **environment):
    command, environment = [sys.executable, "-c", *arguments], os.environ | environment
    return subprocess.check_output(command, env=environment, text=True).strip()


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """A list of the names that reach the compiler."""
    names = []
    monkeypatch.setenv("GLSW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(native, "_compile", lambda name, *_: names.append(name) or b"code")
    return names


def code():
    return native.cached_code("a:b", ("int",), lambda: False)


def test_code_is_compiled_once_and_again_if_its_file_is_damaged(compiled, tmp_path):
    assert (code(), code(), len(compiled)) == (b"code", b"code", 1)
    (kept,) = (tmp_path / "cache" / "cpu").iterdir()
    kept.write_bytes(kept.read_bytes()[:-1])
    assert (code(), code(), len(compiled)) == (b"code", b"code", 2)


def test_another_processor_or_source_is_compiled_afresh(compiled, monkeypatch):
    code()
    monkeypatch.setattr(native, "this_processor", lambda: this_processor()._replace(name="other"))
    code()
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda p: read(p) + b"#" * (p.name == "vectors.py"))
    code()
    assert len(compiled) == 3


def test_a_cache_that_cannot_be_written_is_done_without(compiled, tmp_path):
    (tmp_path / "cache").touch()
    assert code() == b"code"


def test_compiling_is_announced_and_can_be_stopped(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("GLSW_CACHE", str(tmp_path))
    monkeypatch.setattr(logging.getLogger("glsw"), "propagate", True)
    native._announce.cache_clear()
    deadline = time.monotonic() + 0.1
    with caplog.at_level("INFO", "glsw"), pytest.raises(CancelledError):
        native.cached_code("bundles:scan", (), lambda: time.monotonic() > deadline)
    assert time.monotonic() < deadline + 1
    assert "compiling for this processor" in caplog.text


def test_a_failure_to_compile_is_one_line():
    with pytest.raises(DeviceError, match=r"^the CPU engine did not compile: .*simd.a'"):
        code()


def test_numba_stays_out_of_the_process_and_its_settings_do_no_harm():
    assert python(SELF_TESTS, NUMBA_DISABLE_JIT="1") == str(this_processor().vector_bytes)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names x86 features")
@pytest.mark.parametrize("features", ["", "+ssse3"], ids=["SSE2", "SSSE3"])
def test_older_processors_get_the_same_scores(features):
    assert python(SELF_TESTS, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features) == "16"


@pytest.mark.slow
@pytest.mark.parametrize(
    "processor",
    [
        ("arm64-apple-darwin", "apple-m1", ""),
        ("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512bw"),
    ],
    ids=["NEON", "AVX-512"],
)
def test_it_compiles_for_other_processors(processor):
    scan = "bundles:scan i8 void int X u4 i8 u1 u1 i8 i8 int int int int int i4 int X X X X"
    fill = "striped:fill i8 void int X int u4 u1 u1 int int int X int u1 u4 X X"
    kinds = (scan, "i1"), (scan, "i2"), (fill, "i2"), (fill, "i4")
    python(FOR_ANOTHER, *processor, *(entry.replace("X", kind) for entry, kind in kinds))
