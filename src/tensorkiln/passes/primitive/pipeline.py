"""The passes over primitives, in order."""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence

from tensorkiln.ir.debug import Pass, finish_stage, run_passes
from tensorkiln.ir.dtypes import DType
from tensorkiln.ir.graph import Function
from tensorkiln.passes.dead_code import remove_dead_code
from tensorkiln.passes.int8.divert_nan import divert_nan
from tensorkiln.passes.int8.finish_codes import finish_codes
from tensorkiln.passes.int8.use_integers import use_integers
from tensorkiln.passes.primitive.bands import split_into_bands
from tensorkiln.passes.primitive.hoist_from_loops import hoist_from_loops
from tensorkiln.passes.primitive.multiply_in_parts import multiply_in_parts
from tensorkiln.passes.primitive.narrow_slices import narrow_slices
from tensorkiln.passes.primitive.simplify import simplify
from tensorkiln.passes.primitive.split_complex import split_complex
from tensorkiln.passes.primitive.unify_sizes import unify_sizes
from tensorkiln.passes.primitive.use_bfloat16 import use_bfloat16
from tensorkiln.primitives.verification import check_primitive

PIPELINE = (
    split_complex,
    unify_sizes,
    remove_dead_code,  # before simplify, whose rules count uses
    simplify,
    remove_dead_code,
    narrow_slices,
    remove_dead_code,
    multiply_in_parts,  # after narrow_slices, which leaves a product as the only user of a cache's concat
    remove_dead_code,
    hoist_from_loops,  # after simplify, which lays bare the slices that loops take
    remove_dead_code,
)


def optimize(function: Function) -> Function:
    """The function itself is used up."""
    finish_stage("lower", function, time.perf_counter(), check_primitive)
    return run_passes(function, PIPELINE, check_primitive)


def specialize(function: Function, codes: DType, bfloat16: bool = False) -> Function:
    """The passes after `optimize`, which depend on what a target multiplies. They leave the function as it is."""
    passes: Sequence[Pass] = (
        divert_nan,
        remove_dead_code,  # before use_integers, which counts uses
        functools.update_wrapper(functools.partial(use_integers, storage=codes), use_integers),
        remove_dead_code,  # before finish_codes, which would turn unused weights into floats
        finish_codes,
        *[use_bfloat16] * bfloat16,
        remove_dead_code,
        split_into_bands,  # last, because no rule sees across its loops
    )
    return run_passes(function, passes, check_primitive)
