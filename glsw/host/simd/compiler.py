"""A program that turns one Numba function into object code: `compiler FUNCTION TYPE...`."""

import pkgutil
import sys

import llvmlite.binding as llvm
import numba
import numpy as np

from glsw.host.simd.processor import Processor, this_processor
from glsw.host.simd.records import ENTRY


def llvm_ir(name: str, kinds: list[str]) -> str:
    """Each of `kinds` is "int", or the type of an array's items: "void" for records."""
    types = numba.types
    others = {"int": types.int64, "void": types.voidptr}
    arguments = [others.get(k) or types.CPointer(numba.from_dtype(np.dtype(k))) for k in kinds]
    compile_as_c = numba.cfunc(types.void(*arguments), error_model="numpy")
    function = compile_as_c(pkgutil.resolve_name(f"glsw.host.simd.{name}"))
    return str(function.inspect_llvm().replace(function.native_name, ENTRY))


def object_code(ir: str, processor: Processor) -> bytes:
    """Of the entry alone: what Numba puts round it needs Numba in order to load."""
    module, machine = llvm.parse_assembly(ir), processor.target_machine()
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name != ENTRY and not symbol.is_declaration:
            symbol.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
    builder.getModulePassManager().run(module, builder)
    needed = [each.name for each in module.functions if each.is_declaration]
    if outside := [name for name in needed if not name.startswith("llvm.")]:
        raise RuntimeError(f"the compiled code calls {', '.join(outside)}")
    return bytes(machine.emit_object(module))


if __name__ == "__main__":
    # On a line of its own, as Python's start-up may have printed something.
    print("\n" + object_code(llvm_ir(sys.argv[1], sys.argv[2:]), this_processor()).hex())
