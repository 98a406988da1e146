"""Conversions between floats and the quantised integer types."""

from __future__ import annotations

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import F32, F64, DType
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import round_half_away, rounded_product
from tensorkiln.ops.quantized.fake import levels_per_unit, range_ends
from tensorkiln.primitives import Tensor

_MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")


@tf_op("QuantizeV2")
def quantize(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    T: DType,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> tuple[Tensor, Tensor, Tensor]:
    p.require(mode in _MODES, "unknown mode {}", mode)
    to_even = round_mode == "HALF_TO_EVEN"
    p.require(round_mode == "HALF_AWAY_FROM_ZERO" or (to_even and mode == "SCALED"), "bad round mode {}", round_mode)
    low, high = range_ends(x, low, high, axis)
    p.check(~(high < low), "max_range must not be less than min_range")
    least_width = p.maximum(p.maximum(abs(low), abs(high)), 1) * ensure_minimum_range
    low = p.minimum(low, 0)
    high = p.maximum(p.maximum(high, low + least_width), 0)

    storage = dtypes.storage(T)
    first, last = dtypes.extremes(storage)
    scale = p.convert((last - first) / p.convert(high - low, F64), F32)
    if mode == "SCALED":
        bottom, top = p.constant(first + 1 if narrow_range else first, F32), p.constant(last, F32)
        scale = p.minimum(levels_per_unit(bottom, low), levels_per_unit(top, high))
        low, high = bottom / scale, top / scale
        levels = (p.round if to_even else round_half_away)(p.clip(x, low, high) * scale)
    elif mode == "MIN_FIRST":
        levels = round_half_away(x * scale) - (round_half_away(low * scale) - first)
        levels = p.clip(levels, first, min(last, np.nextafter(np.float32(2**31), np.float32(0))))
    else:
        height = rounded_product(p.clip(x, low, high) - low, scale)
        levels = round_half_away(height + first) if first else height + 0.5
    shape = () if axis < 0 else (x.shape[axis],)
    return p.convert(levels, storage), p.reshape(low, shape), p.reshape(high, shape)


@tf_op("Dequantize")
def dequantize(
    x: Tensor, low: Tensor, high: Tensor, *, mode: str, narrow_range: bool, axis: int, dtype: DType
) -> Tensor:
    p.require(mode in _MODES, "unknown mode {}", mode)
    low, high = range_ends(x, low, high, axis)
    first, last = dtypes.extremes(x.dtype)
    levels, step = p.convert(x, F32), (high - low) / (last - first)
    if mode == "SCALED":
        values = levels * (
            p.maximum(low / (first + 1 if narrow_range else first), high / last) if first else high / last
        )
    elif mode == "MIN_FIRST":
        start = p.select(p.eq(low, high), low, round_half_away(low / step) * step)
        values = start - first * step + levels * step
    else:
        values = (levels - first) * step + low
    return p.convert(values, dtype)
