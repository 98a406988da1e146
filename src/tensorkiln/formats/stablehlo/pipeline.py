"""The passes that prepare a function of primitives for `write_module`, in order.

There are few, because whoever compiles the StableHLO simplifies and fuses it.
"""

from __future__ import annotations

import time

from tensorkiln.formats.stablehlo.expand import expand_for_stablehlo
from tensorkiln.ir.debug import finish_stage, run_passes
from tensorkiln.ir.graph import Function
from tensorkiln.passes.dead_code import remove_dead_code
from tensorkiln.primitives.verification import check_primitive

PIPELINE = (remove_dead_code, expand_for_stablehlo, remove_dead_code)


def optimize_for_stablehlo(function: Function) -> Function:
    """Return `function` with only the primitives that StableHLO has. The argument is used up."""
    finish_stage("lower", function, time.perf_counter(), check_primitive)
    return run_passes(function, PIPELINE, check_primitive)
