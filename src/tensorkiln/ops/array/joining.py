"""Ops that join tensors along an axis, split them again, or repeat them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import checked_shape, nonnegative, require_rank, vector_sizes
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Dims, Tensor, Tensors


@tf_op("ConcatV2")
def concat_v2(values: Tensors, axis: Tensor) -> Tensor:
    p.require(axis.rank <= 1, "the axis must be a scalar, not of shape {}", axis.shape)
    return p.concat(values, p.int_of(axis))


@tf_op("Concat")
def concat(concat_dim: Tensor, values: Tensors) -> Tensor:
    return concat_v2(values, concat_dim)


@tf_op("ConcatOffset")
def concat_offset(concat_dim: Tensor, shape: Tensors) -> list[Tensor]:
    require_rank(concat_dim, 0, "the axis")
    first, *rest = shapes = [vector_sizes(dims, "a shape") for dims in shape]
    axis = p.normalize_axis(p.int_of(concat_dim), len(first))
    for other in rest:
        agree = [sizes.equal(a, b) for at, (a, b) in enumerate(zip(first, other, strict=False)) if at != axis]
        for fact in (len(first) == len(other), *agree):
            p.require(fact, "cannot join shapes {} and {} on axis {}", first, other, axis)
    offsets = itertools.accumulate((dims[axis] for dims in shapes[:-1]), initial=0)
    return [p.from_sizes(p.replaced([0] * len(first), axis, offset), shape[0].dtype) for offset in offsets]


@tf_op("ParallelConcat")
def parallel_concat(values: Tensors) -> Tensor:
    return p.concat(values)


@tf_op("Pack")
def pack(values: Tensors, *, axis: int) -> Tensor:
    for value in values:
        p.require(value.rank == values[0].rank, "cannot stack shapes {} and {}", values[0].shape, value.shape)
    shape = p.common_dims([value.shape for value in values])
    return p.stack([p.with_shape(value, shape, "tensors") for value in values], axis)


@tf_op("Unpack")
def unpack(value: Tensor, *, num: int, axis: int) -> list[Tensor]:
    axis = p.normalize_axis(axis, value.rank)
    value = p.with_shape(value, p.replaced(value.shape, axis, num))
    return [value[(*[slice(None)] * axis, at)] for at in range(num)]


def _pieces(value: Tensor, axis: int, lengths: Sequence[Dim]) -> list[Tensor]:
    starts = itertools.accumulate(lengths, initial=0)
    return [p.slice_axis(value, axis, start, length) for start, length in zip(starts, lengths, strict=False)]


@tf_op("Split")
def split(split_dim: Tensor, value: Tensor, *, num_split: int) -> list[Tensor]:
    require_rank(split_dim, 0, "the axis")
    axis = p.normalize_axis(p.int_of(split_dim), value.rank)
    size = value.shape[axis]
    p.require(num_split > 0 and sizes.equal(size % num_split, 0), "cannot split {} evenly in {}", size, num_split)
    return _pieces(value, axis, [size // num_split] * num_split)


@tf_op("SplitV")
def split_v(value: Tensor, size_splits: Tensor, split_dim: Tensor, *, num_split: int) -> list[Tensor]:
    axis = p.normalize_axis(p.int_of(split_dim), value.rank)
    size, given = value.shape[axis], p.sizes_of(p.with_shape(size_splits, [num_split], "size_splits"))
    open_pieces = [at for at, length in enumerate(given) if p.decide(sizes.equal(length, -1))]
    p.require(len(open_pieces) <= 1, "only one size may be -1 in {}", given)
    rest = size - (sizes.total(given) + 1)  # the total includes the open piece's -1
    lengths = [nonnegative(rest if at in open_pieces else length, "a size") for at, length in enumerate(given)]
    p.require(sizes.equal(sizes.total(lengths), size), "the sizes {} do not add up to {}", given, size)
    return _pieces(value, axis, lengths)


def _repeats(x: Tensor, multiples: Tensor) -> Dims:
    return tuple(
        nonnegative(count, "a multiple") for count in p.sizes_of(p.with_shape(multiples, [x.rank], "multiples"))
    )


def _interleaved(outer: Sequence[Dim], inner: Sequence[Dim]) -> list[Dim]:
    return [size for pair in zip(outer, inner, strict=True) for size in pair]


@tf_op("Tile")
def tile(input: Tensor, multiples: Tensor) -> Tensor:
    repeats = _repeats(input, multiples)
    shape = checked_shape([count * size for count, size in zip(repeats, input.shape, strict=True)])
    if all(1 in pair for pair in zip(repeats, input.shape, strict=True)):
        return p.broadcast(input, shape)
    spread = p.reshape(input, _interleaved([1] * input.rank, input.shape))
    return p.reshape(p.broadcast(spread, _interleaved(repeats, input.shape)), shape)


@tf_op("TileGrad")
def tile_grad(input: Tensor, multiples: Tensor) -> Tensor:
    repeats = _repeats(input, multiples)
    shape = [sizes.floor_div(size, count) for count, size in zip(repeats, input.shape, strict=True)]
    for count, size, whole in zip(repeats, shape, input.shape, strict=True):
        p.require(sizes.all_of(count > 0, sizes.equal(count * size, whole)), "{} does not divide {}", count, whole)
    return p.reduce_sum(p.reshape(input, _interleaved(repeats, shape)), range(0, 2 * input.rank, 2))
