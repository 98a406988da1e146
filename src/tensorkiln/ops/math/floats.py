"""Small formulas on floating-point tensors that definitions share."""

from __future__ import annotations

import math

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import DType
from tensorkiln.primitives import Operand, Tensor


def widen(x: Tensor) -> Tensor:
    """A 16-bit float as float32, for formulas that must round only once."""
    return p.convert(x, dtypes.widened(x.dtype))


def bits_of(x: Tensor) -> Tensor:
    """The signed integer with the same bits."""
    return p.bitcast(x, np.dtype(f"i{x.dtype.itemsize}"))


def is_inf(x: Tensor) -> Tensor:
    return p.eq(abs(x), math.inf)


def is_finite(x: Tensor) -> Tensor:
    return abs(x) < math.inf


def sign(x: Tensor) -> Tensor:
    return p.select(x > 0, 1, p.select(x < 0, -1, x))


def copy_sign(magnitude: Tensor, signed: Tensor) -> Tensor:
    """A magnitude that is not negative, with the sign of `signed`, which may be -0.0."""
    return p.select(bits_of(signed) < 0, -magnitude, magnitude)


def truncate(x: Tensor) -> Tensor:
    return p.select(x < 0, p.ceil(x), p.floor(x))


def times_unless_zero(factor: Tensor, growth: Tensor) -> Tensor:
    """`factor * growth`, but zero where `factor` is, even if `growth` has overflowed."""
    return p.select(p.eq(factor, 0), factor, factor * growth)


def hypot(x: Tensor, y: Tensor) -> Tensor:
    """sqrt(x² + y²), free of overflow and underflow. An infinity wins over NaN."""
    if x.dtype == dtypes.F32:
        wide_x, wide_y = p.convert(x, dtypes.F64), p.convert(y, dtypes.F64)
        length = p.convert(p.sqrt(wide_x * wide_x + wide_y * wide_y), x.dtype)
    else:
        large, small = p.maximum(abs(x), abs(y)), p.minimum(abs(x), abs(y))
        ratio = p.select(p.eq(large, 0), 0, small / large)
        length = large * p.sqrt(1 + ratio * ratio)
    return p.select(is_inf(x) | is_inf(y), math.inf, length)


def log_add_exp(x: Tensor, y: Tensor) -> Tensor:
    large, small = p.maximum(x, y), p.minimum(x, y)
    return p.select(is_inf(large), large, large + p.log1p(p.exp(small - large)))


def lowest(dtype: DType) -> Operand:
    """The least finite value, from which many of TensorFlow's running maxima start."""
    return dtypes.float_info(dtype).min if dtypes.is_float(dtype) else dtypes.extremes(dtype)[0]


def at_least(x: Tensor, start: Operand) -> Tensor:
    """`x` as a running maximum from `start` sees it. Such a maximum passes over NaN, so NaN becomes `start`."""
    return p.select(x > start, x, start) if dtypes.is_float(x.dtype) else x


# Rounding exactly as TensorFlow's kernels do, for results that jump when the last bit changes


def rounded_product(a: Tensor, b: Operand) -> Tensor:
    """`a * b`, rounded to `a`'s dtype so that no later sum can be fused with it. Going through float64 is exact."""
    return p.convert(p.convert(a, dtypes.F64) * p.convert(p.as_tensor(b, a.dtype), dtypes.F64), a.dtype)


def round_half_up(x: Tensor) -> Tensor:
    below = p.floor(x)
    return p.select(x - below >= 0.5, below + 1, below)


def round_half_away(x: Tensor) -> Tensor:
    """C's `round`."""
    return p.select(x < 0, -round_half_up(-x), round_half_up(x))
