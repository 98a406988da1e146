"""What a code means within its range, and the ops that move codes to another range.

TensorFlow converts in two ways: one element at a time in float64, and whole tensors in float32. They round differently,
and a code that is off by one is a visible error, so both are here, with each step in TensorFlow's precision.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln.errors import UnimplementedError
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import F32, F64, I32, I64, QUINT8, U8, DType
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import round_half_away, rounded_product
from tensorkiln.primitives import Operand, Tensor

Ranged = tuple[Tensor, Tensor, Tensor]  # codes, and the two ends of their range
_GREATEST_INT32_IN_FLOAT32 = 2**31 - 128
_FRACTION_BITS = 16


def _wide(x: Tensor) -> Tensor:
    return p.convert(x, F64)


def _unfused(product: Tensor) -> Tensor:
    """A float64 product that is rounded before a sum takes it. Code generation cannot fuse across the selection."""
    return p.select(p.is_nan(product), math.nan, product)


class CodeRange(NamedTuple):
    """The codes of the integer type `dtype` are spread evenly from `low` to `high`, which are float32 scalars."""

    low: Tensor
    high: Tensor
    dtype: DType

    @property
    def is_point(self) -> Tensor:
        return p.eq(self.low, self.high)

    @property
    def first_code(self) -> int:
        return dtypes.extremes(self.dtype)[0]

    @property
    def steps(self) -> int:
        return 2 ** (8 * self.dtype.itemsize) - 1

    @property
    def _padded_width(self) -> Tensor:
        """The width plus one step, in float64."""
        return _wide(self.high - self.low) * ((self.steps + 1) / self.steps)

    def _start(self, step: Tensor) -> Tensor:
        """The value of the first code: `low` moved to a whole number of steps, so that zero has a code."""
        return p.select(self.is_point, self.low, rounded_product(round_half_away(self.low / step), step))

    def holding(self, codes: Tensor) -> Ranged:
        return p.convert(codes, self.dtype), self.low, self.high

    def require_width(self, what: str) -> None:
        p.check(self.high > self.low, "the maximum of {} must be greater than its minimum", what)

    def value(self, codes: Tensor) -> Tensor:
        step = self._padded_width / (self.steps + 1)
        height = _unfused((_wide(codes) - self.first_code) * step)
        return p.convert(_wide(self._start(p.convert(step, F32))) + height, F32)

    def unclamped_code(self, values: Operand) -> Tensor:
        """The code of each value as an int64, which lies outside `dtype` for a value outside the range."""
        scale = (self.steps + 1) / self._padded_width
        level, origin = (round_half_away(_unfused(_wide(x) * scale)) for x in (p.as_tensor(values, F32), self.low))
        return p.convert(p.select(self.is_point, 0, level - origin), I64) + self.first_code

    def code(self, values: Operand) -> Tensor:
        return p.convert(p.clip(self.unclamped_code(values), *dtypes.extremes(self.dtype)), self.dtype)

    def value_in_float32(self, codes: Tensor) -> Tensor:
        step = p.convert(_wide(self.high - self.low) / self.steps, F32)
        return (self._start(step) - step * self.first_code) + rounded_product(p.convert(codes, F32), step)

    def code_in_float32(self, values: Tensor) -> Tensor:
        scale = p.select(self.is_point, 0, p.convert(self.steps / _wide(self.high - self.low), F32))
        origin = round_half_away(rounded_product(self.low, scale)) - self.first_code
        codes = round_half_away(rounded_product(values, scale)) - origin
        last = min(dtypes.extremes(self.dtype)[1], _GREATEST_INT32_IN_FLOAT32)
        return p.convert(p.clip(codes, self.first_code, last), self.dtype)


def range_of(codes: Tensor, low: Tensor, high: Tensor) -> CodeRange:
    """The range that an op is given for one of its inputs."""
    for end in (low, high):
        p.require(sizes.equal(end.size, 1), "each end of a range must be one number, not of shape {}", end.shape)
    return CodeRange(p.reshape(low, ()), p.reshape(high, ()), codes.dtype)


def require_type(dtype: DType, supported: DType, what: str) -> None:
    message = "{} must be {}: TensorFlow has no plain CPU kernel for other types"
    is_supported = dtypes.storage(dtype) == dtypes.storage(supported)
    p.require(is_supported, message, what, dtypes.NAMES[supported], error=UnimplementedError)


def _to_eight_bits(codes: Tensor, old: CodeRange, new: CodeRange) -> Ranged:
    """32-bit codes of the range `old` as 8-bit codes of `new`, in TensorFlow's fixed-point arithmetic."""
    one, width = 2**_FRACTION_BITS, _wide(new.high - new.low)

    def fixed(x: Tensor) -> Tensor:
        return p.convert(p.select(new.is_point, 0, x), I64)

    scale = fixed(_wide(old.high - old.low) * (255.0 * one) / width)
    middle = fixed(rounded_product((old.low + old.high) / 2, p.convert(255 / width, F32)) * one)
    origin = fixed(round_half_away(_wide(new.low) * (255.0 * one) / width))
    levels = ((p.convert(codes, I64) * scale) >> 32) + (middle - origin + one // 2)
    return new.holding(p.clip(levels >> _FRACTION_BITS, 0, 255))


@tf_op("RequantizationRange")
def requantization_range(input: Tensor, input_min: Tensor, input_max: Tensor) -> tuple[Tensor, Tensor]:
    given = range_of(input, input_min, input_max)
    return p.minimum(given.value(p.reduce_min(input)), 0), given.value(p.reduce_max(input))


@tf_op("Requantize")
def requantize(
    input: Tensor, input_min: Tensor, input_max: Tensor, new_min: Tensor, new_max: Tensor, *, out_type: DType
) -> Ranged:
    require_type(input.dtype, dtypes.QINT32, "the input")
    require_type(out_type, QUINT8, "out_type")
    new = range_of(input, new_min, new_max)._replace(dtype=U8)
    p.check(new.low <= 0, "requested_output_min must not be positive")
    p.check(new.high >= new.low, "requested_output_max must not be less than requested_output_min")
    return _to_eight_bits(input, range_of(input, input_min, input_max), new)


@tf_op("QuantizeDownAndShrinkRange")
def quantize_down(input: Tensor, input_min: Tensor, input_max: Tensor, *, out_type: DType) -> Ranged:
    require_type(input.dtype, dtypes.QINT32, "the input")
    require_type(out_type, QUINT8, "out_type")
    used = CodeRange(*requantization_range(input, input_min, input_max), U8)
    return _to_eight_bits(input, range_of(input, input_min, input_max), used)


def symmetric_range(limit: Operand) -> CodeRange:
    """A range of 32-bit codes in which code 0 stands for zero."""
    high = p.as_tensor(limit, F32)
    return CodeRange(-high, high, I32)
