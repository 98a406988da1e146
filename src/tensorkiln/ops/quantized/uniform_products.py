"""Matrix products and convolutions of uniformly quantised tensors.

A hybrid op takes floats on the left, quantises each item of the batch to its own range, and gives floats.
"""

from __future__ import annotations

from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln import protos
from tensorkiln.errors import UnimplementedError
from tensorkiln.ir.dtypes import F32, F64, I32, I64
from tensorkiln.ops.array.operands import require_least_rank, require_rank
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import round_half_away, rounded_product
from tensorkiln.ops.nn.windows import place_windows
from tensorkiln.ops.quantized.uniform import on_axis, quantized, rescaled, scaling_of
from tensorkiln.ops.xla.dimensions import other_axes, parse_numbers
from tensorkiln.ops.xla.products import conv
from tensorkiln.primitives import Tensor

_FIRST, _LAST = -128, 127  # the codes to which a hybrid op quantises its input


class _Axes(NamedTuple):
    """Where a product has the batch, and where the output channels."""

    lhs_batch: int
    rhs_channels: int
    output_batch: int
    output_channels: int


class _MatrixProduct:
    axes = _Axes(0, 1, 0, 1)

    def __call__(self, lhs: Tensor, rhs: Tensor) -> Tensor:
        for operand in (lhs, rhs):
            require_rank(operand, 2, "each operand")
        return p.dot(lhs, rhs)


class _UniformConvolution:
    """A convolution of centred codes. Its attributes are XlaConvV2's operands under other names, with defaults."""

    def __init__(self, lhs: Tensor, context: Context) -> None:
        require_least_rank(lhs, 2, "lhs")
        self._attrs, space = context.op.attrs, range(2, lhs.rank)
        self._numbers = numbers = protos.message_class("ConvolutionDimensionNumbers", "xla")()
        if given := self._attrs["dimension_numbers"]:
            parsed = parse_numbers("UniformQuantizedConvolutionDimensionNumbersAttr", given, "tensorflow")
            numbers.MergeFrom(type(numbers)(**{field.name: value for field, value in parsed.ListFields()}))
        else:  # the batch or the output channels, then the channels, then space
            numbers.input_feature_dimension = numbers.output_feature_dimension = 1
            numbers.kernel_input_feature_dimension = 1
            for tensor in ("input", "kernel", "output"):
                getattr(numbers, f"{tensor}_spatial_dimensions").extend(space)
        self.axes = _Axes(
            numbers.input_batch_dimension,
            numbers.kernel_output_feature_dimension,
            numbers.output_batch_dimension,
            numbers.output_feature_dimension,
        )

    def __call__(self, lhs: Tensor, rhs: Tensor) -> Tensor:
        attrs, numbers, rank = self._attrs, self._numbers, lhs.rank - 2
        strides = attrs["window_strides"] or [1] * rank
        spacing, dilations = attrs["lhs_dilation"] or [1] * rank, attrs["rhs_dilation"] or [1] * rank
        margins = attrs["explicit_padding"] if attrs["padding"] == "EXPLICIT" else [0] * (2 * rank)
        lists = strides, spacing, dilations, numbers.input_spatial_dimensions, numbers.kernel_spatial_dimensions
        p.require(set(map(len, lists)) == {rank} and len(margins) == 2 * rank, "it must describe {} spatial axes", rank)
        if attrs["padding"] == "SAME":
            other_axes(lhs.rank, numbers.input_spatial_dimensions)
            other_axes(rhs.rank, numbers.kernel_spatial_dimensions)
            spans = zip(numbers.input_spatial_dimensions, spacing, strict=True)
            space = [(lhs.shape[axis] - 1) * step + 1 for axis, step in spans]
            taps = [rhs.shape[axis] for axis in numbers.kernel_spatial_dimensions]
            windows = place_windows(space, taps, strides, "SAME", dilations)
            margins = [amount for pair in zip(windows.low, windows.high, strict=True) for amount in pair]
        return conv(
            lhs,
            rhs,
            p.constant(strides, I64),
            p.reshape(p.from_sizes(margins, I64), (rank, 2)),
            p.constant(spacing, I64),
            p.constant(dilations, I64),
            p.constant(attrs["feature_group_count"]),
            dimension_numbers=numbers.SerializeToString().decode(errors="surrogateescape"),
            preferred_element_type=I32,
            batch_group_count=attrs["batch_group_count"],
        )


def _product_for(lhs: Tensor, context: Context) -> _MatrixProduct | _UniformConvolution:
    product = _UniformConvolution(lhs, context) if "Convolution" in context.op.name else _MatrixProduct()
    allowed = {"lhs": -1, "rhs": product.axes.rhs_channels, "output": product.axes.output_channels}
    for tensor, channels in allowed.items():
        axis = context.op.attrs.get(f"{tensor}_quantization_axis", -1)
        p.require(axis in (-1, channels), "{} cannot be quantised on_axis axis {}", tensor, axis)
    return product


@tf_op("UniformQuantizedDot", "UniformQuantizedConvolution")
def product_of_codes(
    lhs: Tensor,
    rhs: Tensor,
    *scalings: Tensor,
    rhs_quantization_axis: int,
    output_quantization_axis: int,
    output_quantization_min_val: int,
    output_quantization_max_val: int,
    context: Context,
) -> Tensor:
    product = _product_for(lhs, context)
    left = scaling_of(lhs.shape, scalings[0], scalings[1], -1)
    right = scaling_of(rhs.shape, scalings[2], scalings[3], rhs_quantization_axis)
    totals = product(left.centred(lhs), right.centred(rhs))
    wanted = scaling_of(totals.shape, scalings[4], scalings[5], output_quantization_axis)
    right_scale = on_axis(right.scale, product.axes.output_channels, totals.rank)
    factor = p.convert(left.scale, F64) * p.convert(right_scale, F64) / p.convert(wanted.scale, F64)
    return p.clip(rescaled(totals, factor) + wanted.zero, output_quantization_min_val, output_quantization_max_val)


def _quantized_items(x: Tensor, batch_axis: int) -> tuple[Tensor, Tensor]:
    """Each item of the batch as steps from zero, in eight bits that span its own values, and the size of its step."""
    axes = other_axes(x.rank, [batch_axis])
    low = p.convert(p.minimum(p.reduce_min(x, axes, keepdims=True), 0), F64)
    high = p.convert(p.maximum(p.reduce_max(x, axes, keepdims=True), 0), F64)
    scale, inverse = p.convert((high - low) / (_LAST - _FIRST), F32), p.convert((_LAST - _FIRST) / (high - low), F32)
    below, above = low / p.convert(scale, F64), high / p.convert(scale, F64)
    # The zero point is found from whichever end of the range has the smaller rounding error.
    exact_zero = p.select(-_FIRST - below < _LAST + above, _FIRST - below, _LAST - above)
    zero = p.convert(round_half_away(p.clip(exact_zero, _FIRST, _LAST)), I32)
    is_flat = p.eq(scale, 0) | ~(inverse < float("inf"))
    return p.select(is_flat, 0, quantized(x, inverse, zero, _FIRST, _LAST) - zero), p.select(is_flat, 1, scale)


@tf_op("UniformQuantizedDotHybrid", "UniformQuantizedConvolutionHybrid")
def hybrid_product(
    lhs: Tensor, rhs: Tensor, scales: Tensor, zero_points: Tensor, *, rhs_quantization_axis: int, context: Context
) -> Tensor:
    is_plain = context.op.attrs.get("batch_group_count", 1) == 1
    p.require(is_plain, "a hybrid convolution must have one batch group", error=UnimplementedError)
    product, right = _product_for(lhs, context), scaling_of(rhs.shape, scales, zero_points, rhs_quantization_axis)
    steps, step = _quantized_items(lhs, product.axes.lhs_batch)
    totals = p.convert(product(steps, right.centred(rhs)), F32)
    scaled = rounded_product(totals, on_axis(step, product.axes.output_batch, totals.rank))
    return scaled * on_axis(right.scale, product.axes.output_channels, totals.rank)
