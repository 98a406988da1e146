"""Activations, pools, normalisation and changes of shape, on quantised tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I32, I64, QINT32, QUINT8, U8, DType
from tensorkiln.ops.array.joining import concat
from tensorkiln.ops.array.operands import require_rank
from tensorkiln.ops.array.shapes import reshape
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.image.resizing import Stretch
from tensorkiln.ops.image.sampling import height_and_width, lerp, require_images
from tensorkiln.ops.math.floats import rounded_product
from tensorkiln.ops.nn import pooling
from tensorkiln.ops.quantized.ranges import CodeRange, Ranged, range_of, require_type, symmetric_range
from tensorkiln.primitives import Operand, Tensor, Tensors

_BATCH_NORM_LIMIT = 2**20
_WEIGHT_BITS = {U8: 7, I32: 30}  # of the fixed-point weights with which each type of code is resized


def _clipped(features: Tensor, given: CodeRange, ceiling: Operand | None, out_type: DType) -> Ranged:
    require_type(features.dtype, out_type, "the input, like out_type,")
    codes = p.maximum(features, given.code(0))
    return given.holding(codes if ceiling is None else p.minimum(codes, given.code(ceiling)))


@tf_op("QuantizedRelu")
def relu(features: Tensor, low: Tensor, high: Tensor, *, out_type: DType) -> Ranged:
    return _clipped(features, range_of(features, low, high), None, out_type)


@tf_op("QuantizedRelu6")
def relu6(features: Tensor, low: Tensor, high: Tensor, *, out_type: DType) -> Ranged:
    return _clipped(features, range_of(features, low, high), 6, out_type)


@tf_op("QuantizedReluX")
def relu_x(features: Tensor, max_value: Tensor, low: Tensor, high: Tensor, *, out_type: DType) -> Ranged:
    require_rank(max_value, 0, "max_value")
    return _clipped(features, range_of(features, low, high), max_value, out_type)


@tf_op("QuantizedMaxPool")
def max_pool(
    x: Tensor, low: Tensor, high: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str
) -> Ranged:
    pooled = pooling.max_pool(x, ksize=ksize, strides=strides, padding=padding, data_format="NHWC")
    return range_of(x, low, high).holding(pooled)


@tf_op("QuantizedAvgPool")
def average_pool(
    x: Tensor, low: Tensor, high: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str
) -> Ranged:
    pooled = pooling.avg_pool(p.convert(x, I32), ksize=ksize, strides=strides, padding=padding, data_format="NHWC")
    return range_of(x, low, high).holding(pooled)


@tf_op("QuantizedReshape")
def reshape_codes(tensor: Tensor, shape: Tensor, low: Tensor, high: Tensor) -> Ranged:
    return range_of(tensor, low, high).holding(reshape(tensor, shape))


@tf_op("QuantizedConcat")
def concat_codes(axis: Tensor, values: Tensors, lows: Tensors, highs: Tensors) -> Ranged:
    ranges = list(map(range_of, values, lows, highs))
    low = functools.reduce(p.minimum, [each.low for each in ranges], p.constant(0, F32))
    joint = CodeRange(low, functools.reduce(p.maximum, [each.high for each in ranges]), values[0].dtype)
    if joint.dtype == I32:
        joint = symmetric_range(p.maximum(-joint.low, abs(joint.high)))

    def moved(codes: Tensor, given: CodeRange) -> Tensor:
        is_same = p.eq(given.low, joint.low) & p.eq(given.high, joint.high)
        return p.select(is_same, codes, joint.code_in_float32(given.value_in_float32(codes)))

    return joint.holding(concat(axis, list(map(moved, values, ranges))))


@tf_op("QuantizedResizeBilinear")
def resize_bilinear(
    images: Tensor, size: Tensor, low: Tensor, high: Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> Ranged:
    require_images(images)
    given, old, new = range_of(images, low, high), images.shape[1:3], height_and_width(size)
    if all(p.decide(sizes.equal(*pair)) for pair in zip(old, new, strict=True)):
        return given.holding(images)
    (above, below, down), (left, right, across) = (
        Stretch(*pair, align_corners, half_pixel_centers).neighbours() for pair in zip(old, new, strict=True)
    )
    down, across = down[:, None, None], across[:, None]
    corners = [[p.gather(p.gather(images, y, axis=1), x, axis=2) for x in (left, right)] for y in (above, below)]
    if images.dtype == F32:
        top, bottom = (lerp(a, b, across) for a, b in corners)
        return given.holding(lerp(top, bottom, down))
    p.require(images.dtype in _WEIGHT_BITS, "the images must be quint8, qint32 or float32")
    one = 2 ** _WEIGHT_BITS[images.dtype]
    down, across = p.convert(down * one, I64), p.convert(across * one, I64)
    wide = [[p.convert(corner, I64) for corner in row] for row in corners]
    top, bottom = (a * one + (b - a) * across for a, b in wide)
    return given.holding(p.div(top + p.div(bottom - top, one) * down + one // 2, one))


@tf_op("QuantizedBatchNormWithGlobalNormalization")
def batch_norm(*operands: Tensor, out_type: DType, variance_epsilon: float, scale_after_normalization: bool) -> Ranged:
    """The operands are the input, mean, variance, beta and gamma, each followed by the ends of its range."""
    require_type(out_type, QINT32, "the result")
    require_rank(operands[0], 4, "the input")
    x, *vectors = (range_of(*operands[at : at + 3]).value(operands[at]) for at in range(0, len(operands), 3))
    mean, variance, beta, gamma = (p.with_shape(vector, x.shape[-1:], "a statistic") for vector in vectors)
    scale = 1 / p.sqrt(variance + variance_epsilon)
    if scale_after_normalization:
        scale = rounded_product(scale, gamma)
    result = symmetric_range(_BATCH_NORM_LIMIT)
    offset = result.code(beta - rounded_product(mean, scale))
    return result.holding(p.div(result.code(x) * result.code(scale), result.code(1)) + offset)


@tf_op("QuantizedInstanceNorm")
def instance_norm(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    output_range_given: bool,
    given_y_min: float,
    given_y_max: float,
    variance_epsilon: float,
    min_separation: float,
) -> Ranged:
    require_type(x.dtype, QUINT8, "the input")
    require_rank(x, 4, "the input")
    given = range_of(x, low, high)
    given.require_width("x")

    def mean(values: Tensor) -> Tensor:
        return p.reduce_sum(values, (1, 2), keepdims=True) / p.as_tensor(x.shape[1] * x.shape[2], F32)

    levels = p.convert(x, F32)
    centred = (levels - mean(levels)) * ((given.high - given.low) / given.steps)
    normal = centred * (1 / p.sqrt(mean(centred * centred) + variance_epsilon))
    if output_range_given:
        p.require(given_y_min < given_y_max, "given_y_min must be less than given_y_max")
        least, most = p.constant(given_y_min, F32), p.constant(given_y_max, F32)
    else:
        least, most = p.reduce_min(normal), p.reduce_max(normal)
    result = CodeRange(least, p.select(most - least < min_separation, least + min_separation, most), U8)
    return result.holding(result.code_in_float32(normal))
