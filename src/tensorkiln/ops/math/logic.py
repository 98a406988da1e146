"""Comparisons, choices, and operations on booleans and bits."""

from __future__ import annotations

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ops.array.operands import with_rank
from tensorkiln.ops.core.registry import Effect, tf_op
from tensorkiln.ops.math.floats import is_inf
from tensorkiln.primitives import Tensor

tf_op("Less")(lambda x, y: x < y)
tf_op("LessEqual")(lambda x, y: x <= y)
tf_op("Greater")(lambda x, y: x > y)
tf_op("GreaterEqual")(lambda x, y: x >= y)
tf_op("LogicalAnd", "BitwiseAnd")(lambda x, y: x & y)
tf_op("LogicalOr", "BitwiseOr")(lambda x, y: x | y)
tf_op("LogicalNot", "Invert")(lambda x: ~x)
tf_op("BitwiseXor")(lambda x, y: x ^ y)
tf_op("LeftShift")(lambda x, count: x << _shift_count(count))
tf_op("RightShift")(lambda x, count: x >> _shift_count(count))
tf_op("SelectV2")(lambda condition, t, e: p.select(condition, t, e))


def _shift_count(count: Tensor) -> Tensor:
    """TensorFlow clamps a shift to the width of its type, where C leaves it undefined."""
    return p.clip(count, 0, 8 * count.dtype.itemsize - 1)


def _broadcastable(x: Tensor, y: Tensor) -> bool:
    pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
    return all(p.decide(sizes.any_of(sizes.equal(a, b), sizes.equal(a, 1), sizes.equal(b, 1))) for a, b in pairs)


@tf_op("Equal")
def equal(x: Tensor, y: Tensor, *, incompatible_shape_error: bool) -> Tensor:
    return p.eq(x, y) if incompatible_shape_error or _broadcastable(x, y) else p.constant(False)


@tf_op("NotEqual")
def not_equal(x: Tensor, y: Tensor, *, incompatible_shape_error: bool) -> Tensor:
    return p.ne(x, y) if incompatible_shape_error or _broadcastable(x, y) else p.constant(True)


@tf_op("ApproximateEqual")
def approximate_equal(x: Tensor, y: Tensor, *, tolerance: float) -> Tensor:
    return abs(x - p.with_shape(y, x.shape, "a second operand")) <= tolerance


@tf_op("Select")
def select(condition: Tensor, t: Tensor, e: Tensor) -> Tensor:
    """The condition is a scalar, has the shape of the others, or is a vector that chooses whole rows."""
    e = p.with_shape(e, t.shape, "an else operand")
    if condition.rank == 1 and t.rank > 1:
        condition = with_rank(p.with_shape(condition, t.shape[:1], "a condition"), t.rank)
    elif condition.rank:
        condition = p.with_shape(condition, t.shape, "a condition")
    return p.select(condition, t, e)


@tf_op("PopulationCount")
def population_count(x: Tensor) -> Tensor:
    """Sums the bits in pairs, then in nibbles; a multiplication adds up the bytes in the highest one."""
    bits = p.convert(x, np.dtype(f"u{x.dtype.itemsize}"))
    each_byte = dtypes.extremes(bits.dtype)[1] // 0xFF
    pairs = bits - ((bits >> 1) & 0x55 * each_byte)
    nibbles = (pairs & 0x33 * each_byte) + ((pairs >> 2) & 0x33 * each_byte)
    octets = (nibbles + (nibbles >> 4)) & 0x0F * each_byte
    return p.convert((octets * each_byte) >> 8 * (x.dtype.itemsize - 1), dtypes.U8)


@tf_op("CheckNumerics", "CheckNumericsV2", effect=Effect.REPORTS)
def check_numerics(tensor: Tensor, *, message: str) -> Tensor:
    p.check(~p.is_nan(tensor), "{} : Tensor had NaN values", message)
    p.check(~is_inf(tensor), "{} : Tensor had Inf values", message)
    return tensor
