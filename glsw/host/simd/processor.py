"""The processor that code is compiled for."""

import os
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from glsw.host.simd.records import Integer

# The feature that has each byte shuffle, the size of its vectors, and LLVM's name for it.
_SHUFFLES = (
    ("+avx512bw", 64, "llvm.x86.avx512.pshuf.b.512"),
    ("+avx2", 32, "llvm.x86.avx2.pshuf.b"),
    ("+ssse3", 16, "llvm.x86.ssse3.pshuf.b.128"),
)
NEON_SHUFFLE = "llvm.aarch64.neon.tbl1.v16i8"


class Processor(NamedTuple):
    triple: str
    name: str
    features: str
    vector_bytes: int
    shuffle: str  # empty if it has none

    @classmethod
    def of(cls, triple: str, name: str, features: str) -> "Processor":
        if triple.startswith(("aarch64", "arm64")):
            return cls(triple, name, features, 16, NEON_SHUFFLE)
        for feature, vector_bytes, shuffle in _SHUFFLES:
            if feature in features.split(","):
                return cls(triple, name, features, vector_bytes, shuffle)
        return cls(triple, name, features, 16, "")

    def lanes(self, kind: Integer) -> int:
        return self.vector_bytes // np.dtype(kind).itemsize

    def target_machine(self) -> Any:
        """With the settings of Numba's own, which LLVM can load on every system."""
        import llvmlite.binding as llvm

        target = llvm.Target.from_triple(self.triple)
        reloc = "static" if target.name.startswith("x86") else "default"
        return target.create_target_machine(self.name, self.features, 3, reloc, jit=True)


@cache
def this_processor() -> Processor:
    """Numba's variables NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can name a lesser one."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    try:
        features = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # some systems do not say
        features = ""
    features = os.environ.get("NUMBA_CPU_FEATURES", features)
    return Processor.of(llvm.get_process_triple(), name, features)
