"""Turns the 8-bit weights that `use_integers` has left into floats, and drops each `levels`. Assumes no dead code."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import DType
from tensorkiln.ir.graph import Function, has_op
from tensorkiln.passes.int8.use_integers import has_integer_weights
from tensorkiln.passes.rules import Pattern as P
from tensorkiln.passes.rules import Rules
from tensorkiln.primitives.core import Tensor

RULES = Rules()


def finish_codes(function: Function) -> Function:
    return RULES.apply(function) if has_op(function, "levels") or has_integer_weights(function) else function


@RULES.rule(P("levels", "levels"))
def drop_mark(levels: Tensor) -> Tensor:
    return levels


@RULES.rule(P("convert", "x", dtype="dtype"))
def widen_weights(x: Tensor, dtype: DType) -> Tensor | None:
    return p.constant(x.array, dtype) if x.array is not None and x.dtype.itemsize == 1 else None
