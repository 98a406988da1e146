"""From the text of an LLVM module to an object file."""

from __future__ import annotations

import functools
import time
from typing import TYPE_CHECKING

from tensorkiln.codegen.llvm.builder import Module
from tensorkiln.codegen.targets import AARCH64, Target
from tensorkiln.errors import InternalError
from tensorkiln.ir.debug import dump

if TYPE_CHECKING:
    from llvmlite.binding import TargetMachine


@functools.cache
def _machine(triple: str, features: tuple[str, ...]) -> TargetMachine:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    cpu, enabled = "generic" if triple == AARCH64 else "x86-64", ",".join(f"+{name}" for name in features)
    return binding.Target.from_triple(triple).create_target_machine(cpu, enabled, opt=2, reloc="pic", codemodel="small")


def compile_module(module: Module, target: Target, name: str) -> bytes:
    from llvmlite import binding

    start, machine = time.perf_counter(), _machine(target.triple, target.features)
    bits = 8 * target.vector_bytes
    attributes = (
        f'nounwind "tune-cpu"="{target.tuning}" "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
    )
    header = f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    text = f"{header}\n{module}\nattributes #0 = {{ {attributes} }}\n"
    dump("llvm", name, lambda: text, start)
    try:
        parsed = binding.parse_assembly(text, binding.create_context())
        parsed.verify()
    except RuntimeError as problem:
        raise InternalError(f"invalid LLVM IR for '{name}': {problem}") from problem
    # The builder hoists and shares as it goes, so variables only need to become registers.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(parsed, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    dump("assembly", name, lambda: machine.emit_assembly(parsed.clone()), start)
    return machine.emit_object(parsed)
