"""Matrix products and convolutions whose axes may be in any order."""

from __future__ import annotations

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.einsum import einsum
from tensorkiln.ops.xla.dimensions import margins_from, other_axes, parse_numbers, permutation, steps_from
from tensorkiln.ops.xla.windows import Sliding
from tensorkiln.primitives import Tensor


@tf_op("XlaEinsum")
def xla_einsum(a: Tensor, b: Tensor, *, equation: str) -> Tensor:
    return einsum([a, b], equation=equation)


def _in_dtype_of_sums(lhs: Tensor, rhs: Tensor, preferred: DType | None) -> tuple[Tensor, Tensor, DType]:
    """The operands in the widest of the three dtypes, and the result's dtype: the preferred one, even if narrower."""
    wanted = lhs.dtype if preferred is None else preferred
    dtype = max(wanted, lhs.dtype, rhs.dtype, key=lambda each: (each.kind not in "iu", each.itemsize))
    return p.convert(lhs, dtype), p.convert(rhs, dtype), wanted


@tf_op("XlaDot", "XlaDotV2")
def dot(lhs: Tensor, rhs: Tensor, *, dimension_numbers: str, preferred_element_type: DType | None = None) -> Tensor:
    """The result has the batch axes, then the other axes of `lhs`, then those of `rhs`."""
    lhs, rhs, dtype = _in_dtype_of_sums(lhs, rhs, preferred_element_type)
    numbers = parse_numbers("DotDimensionNumbers", dimension_numbers)
    left = numbers.lhs_batch_dimensions, numbers.lhs_contracting_dimensions
    right = numbers.rhs_batch_dimensions, numbers.rhs_contracting_dimensions
    p.require(list(map(len, left)) == list(map(len, right)), "the operands name different numbers of axes")
    row_axes, column_axes = other_axes(lhs.rank, *left), other_axes(rhs.rank, *right)
    batch, depth, rows = ([lhs.shape[axis] for axis in axes] for axes in (*left, row_axes))
    columns = [rhs.shape[axis] for axis in column_axes]
    a = p.transpose(lhs, [*left[0], *row_axes, *left[1]])
    b = p.with_shape(p.transpose(rhs, [*right[0], *right[1], *column_axes]), [*batch, *depth, *columns], "an operand")
    m, k, n = map(sizes.product, (rows, depth, columns))
    product = p.dot(p.reshape(a, [*batch, m, k]), p.reshape(b, [*batch, k, n]))
    return p.convert(p.reshape(product, [*batch, *rows, *columns]), dtype)


@tf_op("XlaConv", "XlaConvV2")
def conv(
    lhs: Tensor,
    rhs: Tensor,
    window_strides: Tensor,
    padding: Tensor,
    lhs_dilation: Tensor,
    rhs_dilation: Tensor,
    feature_group_count: Tensor,
    *,
    dimension_numbers: str,
    preferred_element_type: DType | None = None,
    batch_group_count: int = 1,
) -> Tensor:
    numbers = parse_numbers("ConvolutionDimensionNumbers", dimension_numbers)
    p.require(lhs.rank == rhs.rank, "the input and the kernel differ in rank: shapes {} and {}", lhs.shape, rhs.shape)
    input_axes = [numbers.input_batch_dimension, *numbers.input_spatial_dimensions, numbers.input_feature_dimension]
    output_axes = [numbers.output_batch_dimension, *numbers.output_spatial_dimensions, numbers.output_feature_dimension]
    channel_axes = [numbers.kernel_input_feature_dimension, numbers.kernel_output_feature_dimension]
    x, kernel, dtype = _in_dtype_of_sums(lhs, rhs, preferred_element_type)
    x = p.transpose(x, permutation(x.rank, input_axes))
    kernel = p.transpose(kernel, permutation(x.rank, numbers.kernel_spatial_dimensions, channel_axes))

    groups = p.int_of(feature_group_count)
    fewer, more = sorted([groups, batch_group_count])
    p.require(fewer == 1, "of the group counts {} and {}, one must be 1 and the other positive", fewer, more)
    outputs = kernel.shape[-1]
    p.require(sizes.equal(outputs % more, 0), "{} outputs do not divide into {} groups", outputs, more)
    if batch_group_count > 1:
        x = _batch_groups_as_channels(x, batch_group_count)

    space = x.rank - 2
    strides, dilations = steps_from(window_strides, space, "strides"), steps_from(rhs_dilation, space, "dilations")
    low, high = margins_from(padding, space)
    spacing = steps_from(lhs_dilation, space, "dilations")
    sliding = Sliding(
        [1, *kernel.shape[:-2], 1], [1, *strides, 1], [1, *dilations, 1], [1, *spacing, 1], [0, *low, 0], [0, *high, 0]
    )
    result = p.conv(sliding.pad(x, 0), kernel, strides, dilations, more)
    result = p.slice(result, [0] * x.rank, [*sliding.counts(x.shape)[:-1], outputs])
    return p.convert(p.transpose(result, np.argsort(permutation(x.rank, output_axes))), dtype)


def _batch_groups_as_channels(x: Tensor, groups: int) -> Tensor:
    """Each group of the batch meets its own share of the outputs, as a group of channels does."""
    batch, *space, channels = x.shape
    p.require(sizes.equal(batch % groups, 0), "a batch of {} does not divide into {} groups", batch, groups)
    grouped = p.move_axis(p.reshape(x, [groups, batch // groups, *space, channels]), 0, -2)
    return p.reshape(grouped, [batch // groups, *space, groups * channels])
