"""Instruction and spill counts from Mesa's Intel and AMD compilers, with no card.

    python bench/spills.py --shim libintel_noop_drm_shim.so --gpu skl tgl
    python bench/spills.py --shim libamdgpu_noop_drm_shim.so --gpu polaris10 navi21

A shim is one of Mesa's drm-shim libraries (meson's -Dtools=drm-shim). It lets the real driver
compile, but nothing runs. Exits with 1 if a shader that glsw would use spills registers.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from glsw.buffers.contexts import open_device
from glsw.buffers.memory import Arena
from glsw.buffers.programs import ComputeProgram
from glsw.host.scoring import Scoring
from glsw.host.scoring.profiles import Costs
from glsw.kernels.pairs import PairKernel, PairMemory
from glsw.kernels.wavefront_shapes import variants_for

MARK = "@@ "
DUMPS = {
    "INTEL_DEBUG": "cs",
    "AMD_DEBUG": "cs,asm,stats,nonir,noir",
    "MESA_SHADER_CACHE_DISABLE": "true",
}


def compile_each() -> None:
    """The driver writes its listing of each shader to stderr, after our mark."""

    def mark(name: str) -> None:
        print(f"\n{MARK}{name}", file=sys.stderr, flush=True)

    device = open_device()
    mark(f"{device.name}, {device.driver}")
    arena = Arena(device)
    for variant in variants_for(device, Costs.of(Scoring())):
        for bounded in (False, True):
            for shape in variant.on_offer(bounded):
                mark(f"{'bound' if bounded else 'exact'}, {variant}, {shape.rows} rows")
                ComputeProgram(arena, "wavefront.comp", variant.defines(shape, bounded))
    for directions in (False, True):
        mark(f"pairs.comp{', with directions' * directions}")
        PairKernel(arena, PairMemory(arena), directions)


def counts(listing: str) -> tuple[int, int]:
    """Instructions and spills. Intel's are stores, in its widest code; AMD's are registers."""
    if intel := re.findall(r"SIMD\d+ shader: (\d+) instructions.* (\d+):\d+ spills", listing):
        return int(intel[-1][0]), int(intel[-1][1])
    if spilled := re.findall(r"Spilled [SV]GPRs: (\d+)", listing):
        return len(re.findall(r"^\t\w+.*; [0-9A-Fa-f]{8}", listing, re.MULTILINE)), sum(
            map(int, spilled)
        )
    sys.exit("The driver listed no shader. Check --shim and --gpu.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shim", type=Path, required=True)
    parser.add_argument("--gpu", nargs="+", required=True, help="as the shim names them")
    arguments, spills = parser.parse_args(), 0
    for gpu in arguments.gpu:
        settings = {"INTEL_STUB_GPU_PLATFORM": gpu, "AMDGPU_GPU_ID": gpu, **DUMPS}
        settings["LD_PRELOAD"] = str(arguments.shim.resolve())
        child = subprocess.run(
            [
                sys.executable,
                "-c",
                f"from runpy import *; run_path({__file__!r})['compile_each']()",
            ],
            env=os.environ | settings,
            capture_output=True,
            text=True,
            check=False,
        )
        if child.returncode:
            sys.exit(child.stderr[-2000:])
        _, driver, *listings = child.stderr.split(f"\n{MARK}")
        print(f"{driver.splitlines()[0]}\n{'instructions':>58}{'spills':>8}")
        for listing in listings:
            instructions, spilled = counts(listing)
            print(f"  {listing.splitlines()[0]:<48}{instructions:>8}{spilled:>8}")
            spills += spilled
    return int(spills > 0)


if __name__ == "__main__":
    sys.exit(main())
