"""Sums and products of eight-bit tensors. Their results have 32 bits, and wrap around as TensorFlow's do."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import I32, QINT32, QUINT8, DType
from tensorkiln.ops.array.operands import require_least_rank, require_rank
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import rounded_product
from tensorkiln.ops.math.products import mat_mul
from tensorkiln.ops.nn.windows import NHWC, place_windows
from tensorkiln.ops.quantized.ranges import CodeRange, Ranged, range_of, require_type, symmetric_range
from tensorkiln.primitives import Tensor

# How many times wider than its terms' ranges the range of a sum is.
_ADD_HEADROOM, _BIAS_ADD_HEADROOM = 2**14, 2**17


def _operand_ranges(a: Tensor, b: Tensor, ends: Sequence[Tensor], result_type: DType) -> tuple[CodeRange, CodeRange]:
    """`ends` has the minimum and the maximum of `a`, then those of `b`."""
    for operand in (a, b):
        require_type(operand.dtype, QUINT8, "each operand")
    require_type(result_type, QINT32, "the result")
    return range_of(a, *ends[:2]), range_of(b, *ends[2:])


def _zero_code(given: CodeRange) -> Tensor:
    return p.convert(given.unclamped_code(0), I32)


def _centred(codes: Tensor, given: CodeRange) -> Tensor:
    """How many steps each value is from zero."""
    return p.convert(codes, I32) - _zero_code(given)


def _product_range(a: CodeRange, b: CodeRange) -> CodeRange:
    step_a, step_b = ((each.high - each.low) / each.steps for each in (a, b))
    return symmetric_range(rounded_product(step_a, step_b) * 2.0**31)


@tf_op("QuantizedMul")
def multiply(x: Tensor, y: Tensor, *ends: Tensor, Toutput: DType) -> Ranged:
    of_x, of_y = _operand_ranges(x, y, ends, Toutput)
    of_x.require_width("x")
    of_y.require_width("y")
    return _product_range(of_x, of_y).holding(_centred(x, of_x) * _centred(y, of_y))


@tf_op("QuantizedMatMul")
def matrix_product(a: Tensor, b: Tensor, *ends: Tensor, Toutput: DType, transpose_a: bool, transpose_b: bool) -> Ranged:
    of_a, of_b = _operand_ranges(a, b, ends, Toutput)
    of_a.require_width("a")
    of_b.require_width("b")
    totals = mat_mul(_centred(a, of_a), _centred(b, of_b), transpose_a=transpose_a, transpose_b=transpose_b)
    return _product_range(of_a, of_b).holding(totals)


@tf_op("QuantizedConv2D")
def convolution(
    x: Tensor,
    filter: Tensor,
    *ends: Tensor,
    out_type: DType,
    strides: Sequence[int],
    padding: str,
    dilations: Sequence[int],
) -> Ranged:
    of_x, of_filter = _operand_ranges(x, filter, ends, out_type)
    require_rank(x, 4, "the input")
    require_rank(filter, 4, "the filter")
    steps = NHWC.spatial(strides, "strides")
    p.require(steps[0] == steps[1], "the strides of rows and columns must be equal, not {}", steps)
    p.require(set(dilations) == {1}, "dilations must be 1, not {}", dilations)
    windows = place_windows(x.shape[1:3], filter.shape[:2], steps, padding)
    # The border is filled with the low byte of zero's code, which is not zero if the whole range is negative.
    zero = _zero_code(of_x)
    padded = windows.pad(_centred(x, of_x), p.select(zero > 255, (zero & 255) - zero, 0))
    # Unlike Conv2D, this op centres its windows when long strides leave part of the input unread.
    for axis, (count, taps) in enumerate(zip(windows.counts, windows.taps, strict=True), 1):
        covered = (count - 1) * steps[0] + taps
        if steps[0] > 2:
            skipped = sizes.maximum(padded.shape[axis] - covered - (1 if padding == "VALID" else 0), 0) // 2
            padded = p.slice_axis(padded, axis, skipped, covered)
    totals = p.conv(padded, _centred(filter, of_filter), steps)
    return _product_range(of_x, of_filter).holding(windows.one_each(totals, x.shape[0], filter.shape[3]))


def _addend(codes: Tensor, given: CodeRange, total: CodeRange) -> Tensor:
    """Codes in the range of a sum. TensorFlow converts codes 0 and 1, and continues the line through them."""
    first, second = (total.unclamped_code(given.value(p.constant(code))) for code in (0, 1))
    return p.convert(first + p.convert(codes, dtypes.I64) * (second - first), I32)


@tf_op("QuantizedAdd")
def add(x: Tensor, y: Tensor, *ends: Tensor, Toutput: DType) -> Ranged:
    of_x, of_y = _operand_ranges(x, y, ends, Toutput)
    of_x.require_width("x")
    of_y.require_width("y")
    largest = p.maximum(abs(p.minimum(of_x.low, of_y.low)), abs(p.maximum(of_x.high, of_y.high)))
    total = symmetric_range(largest * _ADD_HEADROOM)
    # One operand of a single element, the first if both are, is converted exactly.
    if p.decide(sizes.equal(x.size, 1)):
        return total.holding(total.code(of_x.value(x)) + _addend(y, of_y, total))
    if p.decide(sizes.equal(y.size, 1)):
        return total.holding(_addend(x, of_x, total) + total.code(of_y.value(y)))
    return total.holding(_addend(x, of_x, total) + _addend(y, of_y, total))


@tf_op("QuantizedBiasAdd")
def bias_add(x: Tensor, bias: Tensor, *ends: Tensor, out_type: DType) -> Ranged:
    require_type(out_type, QINT32, "the result")
    require_least_rank(x, 2, "the input")
    bias = p.with_shape(bias, x.shape[-1:], "the bias")
    of_x, of_bias = range_of(x, *ends[:2]), range_of(bias, *ends[2:])
    largest = functools.reduce(p.maximum, [of_x.high, -of_x.low, of_bias.high, -of_bias.low])
    total = symmetric_range(largest * _BIAS_ADD_HEADROOM)
    terms = total.code_in_float32(of_x.value_in_float32(x)), total.code_in_float32(of_bias.value_in_float32(bias))
    return total.holding(terms[0] + (terms[1] + total.code(0)))
