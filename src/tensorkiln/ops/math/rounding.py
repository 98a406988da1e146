"""Rounding exactly as TensorFlow's kernels do, for results that jump when the last bit changes."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F64
from tensorkiln.primitives import Operand, Tensor


def rounded_product(a: Tensor, b: Operand) -> Tensor:
    """`a * b`, rounded to `a`'s dtype so that no later sum can be fused with it. Going through float64 is exact."""
    return p.convert(p.convert(a, F64) * p.convert(p.as_tensor(b, a.dtype), F64), a.dtype)


def round_half_up(x: Tensor) -> Tensor:
    below = p.floor(x)
    return p.select(x - below >= 0.5, below + 1, below)


def round_half_away(x: Tensor) -> Tensor:
    """C's `round`."""
    return p.select(x < 0, -round_half_up(-x), round_half_up(x))
