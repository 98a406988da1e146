"""Rounds the operands of float32 products with constant weights to bfloat16. Their sums stay float32."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import F32
from tensorkiln.ir.graph import Function
from tensorkiln.passes.rules import Pattern as P
from tensorkiln.passes.rules import Rules
from tensorkiln.primitives.core import Application, Tensor, bind

RULES = Rules()
_FEWEST_COLUMNS = 4


def use_bfloat16(function: Function) -> Function:
    return RULES.apply(function)


@RULES.rule(P("dot", "x", "weights"), P("conv", "x", "weights"))
def multiply_in_pairs(x: Tensor, weights: Tensor, source: Application) -> Tensor | None:
    """The instructions take two channels at once, so an odd number, as of a depthwise layer or an image, is left."""
    if weights.array is None or (x.dtype, weights.dtype) != (F32, F32):
        return None
    channels, columns = weights.array.shape[-2:]
    if channels % 2 or columns < _FEWEST_COLUMNS * source.params.get("groups", 1):
        return None
    return bind(source.primitive, *(p.convert(each, dtypes.BF16) for each in (x, weights)), **source.params, sums=F32)


@RULES.rule(*(P("convert", P(name, private=True), dtype="dtype") for name in ("pad", "concat")))
def round_before_moving(dtype: dtypes.DType, source: Application) -> Tensor | None:
    """A pad or a concat moves rounded parts, so that whatever computes a part writes it as bfloat16."""
    moved = source.operands[0].source
    if not moved or not dtypes.is_bfloat16(dtype):
        return None
    return bind(moved.primitive, *(p.convert(part, dtype) for part in moved.operands), **moved.params)
