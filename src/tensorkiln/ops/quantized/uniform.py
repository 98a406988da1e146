"""The `Uniform*` ops of TensorFlow 2's quantiser, whose codes come with scales and zero points instead of ranges."""

from __future__ import annotations

from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import F32, F64, I32, I64, DType
from tensorkiln.ops.array.operands import flatten, with_rank
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import rounded_product
from tensorkiln.primitives import Dims, Operand, Tensor

_MANTISSA_BITS, _EXPONENT_OF_A_HALF = 52, 1022  # of a float64
_MULTIPLIER_BITS = 31


class Scaling(NamedTuple):
    """A code stands for `(code - zero) * scale`. Both broadcast against the codes."""

    scale: Tensor
    zero: Tensor

    def centred(self, codes: Tensor) -> Tensor:
        return p.convert(codes, I32) - self.zero


def on_axis(values: Tensor, axis: int, rank: int) -> Tensor:
    """One value, or one for each position along an axis, shaped to broadcast against a tensor of this rank."""
    return with_rank(flatten(values), rank - axis) if values.rank else values


def scaling_of(shape: Dims, scales: Tensor, zero_points: Tensor, axis: int) -> Scaling:
    """For a tensor of this shape. An axis of -1 means one scale for all of it."""
    p.require(-1 <= axis < len(shape), "the quantisation axis {} is not -1 or an axis of shape {}", axis, shape)
    count = () if axis < 0 else (shape[axis],)
    scales, zero_points = p.with_shape(scales, count, "scales"), p.with_shape(zero_points, count, "zero points")
    p.check(scales > 0, "scales must be positive")
    return Scaling(on_axis(scales, axis, len(shape)), on_axis(zero_points, axis, len(shape)))


def quantized(x: Tensor, inverse_scale: Tensor, zero: Tensor, first: Operand, last: Operand) -> Tensor:
    return p.clip(p.convert(p.floor(rounded_product(x, inverse_scale) + 0.5), I32) + zero, first, last)


def rescaled(steps: Tensor, factor: Tensor) -> Tensor:
    """`steps` times a positive float64, which TensorFlow rounds to a 31-bit multiplier and a shift."""
    bits, dropped = p.bitcast(factor, I64), _MANTISSA_BITS + 1 - _MULTIPLIER_BITS
    bits = bits + 2 ** (dropped - 1)  # a carry from this rounding goes into the exponent
    exponent = (bits >> _MANTISSA_BITS) - _EXPONENT_OF_A_HALF
    multiplier = ((bits & (2**_MANTISSA_BITS - 1)) | 2**_MANTISSA_BITS) >> dropped
    multiplier = p.select(exponent < -31, 0, p.select(exponent > 30, 2**_MULTIPLIER_BITS - 1, multiplier))
    shift = _MULTIPLIER_BITS - p.clip(exponent, -31, 30)
    product = (((p.convert(steps, I64) * multiplier) >> (shift - 1)) + 1) >> 1
    return p.convert(p.clip(product, *dtypes.extremes(I32)), I32)


def _in_steps_of(codes: Tensor, given: Scaling, wanted: Scaling) -> Tensor:
    return rescaled(given.centred(codes), p.convert(given.scale, F64) / p.convert(wanted.scale, F64))


@tf_op("UniformQuantize")
def quantize(
    x: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    *,
    Tout: DType,
    quantization_axis: int,
    quantization_min_val: int,
    quantization_max_val: int,
) -> Tensor:
    scale, zero = scaling_of(x.shape, scales, zero_points, quantization_axis)
    return p.convert(quantized(x, 1 / scale, zero, quantization_min_val, quantization_max_val), dtypes.storage(Tout))


@tf_op("UniformDequantize")
def dequantize(codes: Tensor, scales: Tensor, zero_points: Tensor, *, quantization_axis: int) -> Tensor:
    given = scaling_of(codes.shape, scales, zero_points, quantization_axis)
    return p.convert(given.centred(codes), F32) * given.scale


@tf_op("UniformRequantize")
def requantize(
    codes: Tensor,
    *scalings: Tensor,
    Tout: DType,
    input_quantization_axis: int,
    output_quantization_axis: int,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> Tensor:
    axes = {input_quantization_axis, output_quantization_axis} - {-1}
    p.require(len(axes) <= 1, "the input and the output must be quantised along the same axis")
    given = scaling_of(codes.shape, scalings[0], scalings[1], input_quantization_axis)
    wanted = scaling_of(codes.shape, scalings[2], scalings[3], output_quantization_axis)
    moved = _in_steps_of(codes, given, wanted) + wanted.zero
    return p.convert(p.clip(moved, output_quantization_min_val, output_quantization_max_val), dtypes.storage(Tout))


@tf_op("UniformQuantizedClipByValue")
def clip(
    codes: Tensor, low: Tensor, high: Tensor, scales: Tensor, zero_points: Tensor, *, quantization_axis: int
) -> Tensor:
    per_axis = scaling_of(codes.shape, scales, zero_points, quantization_axis).scale.shape
    low, high = (p.reshape(p.with_shape(end, scales.shape, "a bound"), per_axis) for end in (low, high))
    return p.minimum(p.maximum(codes, low), high)


@tf_op("UniformQuantizedAdd")
def add(
    lhs: Tensor,
    rhs: Tensor,
    *scalings: Tensor,
    lhs_quantization_axis: int,
    rhs_quantization_axis: int,
    output_quantization_axis: int,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
) -> Tensor:
    left = scaling_of(lhs.shape, scalings[0], scalings[1], lhs_quantization_axis)
    right = scaling_of(rhs.shape, scalings[2], scalings[3], rhs_quantization_axis)
    wanted = scaling_of(p.broadcast_shapes(lhs.shape, rhs.shape), scalings[4], scalings[5], output_quantization_axis)
    total = _in_steps_of(lhs, left, wanted) + _in_steps_of(rhs, right, wanted) + wanted.zero
    return p.clip(total, output_quantization_min_val, output_quantization_max_val)
