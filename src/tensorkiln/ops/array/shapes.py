"""Ops that report a shape, or change it and keep the elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import I32, I64, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import MOST_AXES, checked_shape, flatten, require_rank, shape_from, vector_sizes
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Dims, Tensor, Tensors


def _require_fit(dims: Sequence[Dim], dtype: DType) -> None:
    for size in dims:
        if dtype != I64 and not p.assume(is_small := size <= dtypes.extremes(dtype)[1]):
            p.require(is_small, "the size {} does not fit in {}", size, dtype)


@tf_op("Shape")
def shape_of(input: Tensor, *, out_type: DType) -> Tensor:
    _require_fit(input.shape, out_type)
    return p.from_sizes(input.shape, out_type)


@tf_op("ShapeN")
def shape_n(input: Tensors, *, out_type: DType) -> list[Tensor]:
    return [shape_of(x, out_type=out_type) for x in input]


@tf_op("Size")
def element_count(input: Tensor, *, out_type: DType) -> Tensor:
    _require_fit([input.size], out_type)
    return p.from_sizes(input.size, out_type)


@tf_op("Rank")
def rank_of(input: Tensor) -> Tensor:
    return p.constant(input.rank, I32)


def _missing_size(shape: Dims, others: Dims) -> Dim:
    """The size that -1 stands for, when a tensor of `shape` is reshaped and `others` are the remaining sizes."""
    total, known = sizes.product(shape), sizes.product(others)
    missing = sizes.floor_div(total, known)
    if known != 0 and (missing * known == total or p.decide(known > 0)):
        return missing
    # With no elements on either side, TensorFlow matches up the axes that are not empty.
    filled = [sizes.product(sizes.maximum(size, 1) for size in dims) for dims in (shape, others)]
    return sizes.floor_div(*filled)


def resolve_shape(shape: Dims, wanted: Sequence[Dim]) -> Dims:
    """`wanted`, in which one size may be -1, as a shape with as many elements as `shape`."""
    open_axes = [axis for axis, size in enumerate(wanted) if p.decide(sizes.equal(size, -1))]
    p.require(len(open_axes) <= 1, "only one size may be -1 in {}", wanted)
    resolved = list(checked_shape([size for axis, size in enumerate(wanted) if axis not in open_axes]))
    if open_axes:
        resolved.insert(open_axes[0], _missing_size(shape, tuple(resolved)))
    p.require(sizes.equal(sizes.product(shape), sizes.product(resolved)), "cannot reshape {} to {}", shape, wanted)
    return tuple(resolved)


@tf_op("Reshape")
def reshape(tensor: Tensor, shape: Tensor) -> Tensor:
    wanted = vector_sizes(shape if shape.rank else flatten(shape), "the shape")
    return p.reshape(tensor, resolve_shape(tensor.shape, wanted))


@tf_op("ExpandDims")
def expand_dims(input: Tensor, dim: Tensor) -> Tensor:
    p.require(input.rank < MOST_AXES, "a tensor may have at most {} axes", MOST_AXES)
    return p.expand_dims(input, p.int_of(dim))


@tf_op("Squeeze")
def squeeze(input: Tensor, *, squeeze_dims: Sequence[int]) -> Tensor:
    axes = {p.normalize_axis(axis, input.rank) for axis in squeeze_dims}
    for axis in sorted(axes):
        p.require(sizes.equal(input.shape[axis], 1), "cannot squeeze axis {} of shape {}", axis, input.shape)
    axes = axes or {axis for axis, size in enumerate(input.shape) if p.decide(sizes.equal(size, 1))}
    input = p.with_shape(input, [1 if axis in axes else size for axis, size in enumerate(input.shape)])
    return p.reshape(input, [size for axis, size in enumerate(input.shape) if axis not in axes])


@tf_op("EnsureShape")
def ensure_shape(input: Tensor, *, shape: Sequence[int | None] | None) -> Tensor:
    if shape is None:
        return input
    require_rank(input, len(shape), "the tensor")
    return p.with_shape(input, [have if want is None else want for have, want in zip(input.shape, shape, strict=True)])


@tf_op("BroadcastTo")
def broadcast_to(input: Tensor, shape: Tensor) -> Tensor:
    return p.broadcast(input, shape_from(shape))


def _paired_sizes(s0: Tensor, s1: Tensor) -> list[tuple[Dim, Dim]]:
    """Two shapes that must broadcast, lined up at their ends."""
    first, second = shape_from(s0), shape_from(s1)
    pairs = list(itertools.zip_longest(first[::-1], second[::-1], fillvalue=1))[::-1]
    for a, b in pairs:
        compatible = sizes.any_of(sizes.equal(a, b), sizes.equal(a, 1), sizes.equal(b, 1))
        p.require(compatible, "shapes {} and {} do not broadcast", first, second)
    return pairs


@tf_op("BroadcastArgs")
def broadcast_args(s0: Tensor, s1: Tensor) -> Tensor:
    return p.from_sizes(p.broadcast_shapes(shape_from(s0), shape_from(s1)), s0.dtype)


@tf_op("BroadcastGradientArgs")
def broadcast_gradient_args(s0: Tensor, s1: Tensor) -> tuple[Tensor, ...]:
    pairs = _paired_sizes(s0, s1)
    if p.static(s0.size) == p.static(s1.size) and all(p.decide(sizes.equal(a, b)) for a, b in pairs):
        return (p.from_sizes([], s0.dtype),) * 2
    return tuple(
        p.from_sizes([axis for axis, pair in enumerate(pairs) if p.decide(sizes.equal(pair[side], 1))], s0.dtype)
        for side in (0, 1)
    )
