"""Windows at positions that come from data, padding, and cutting a tensor into a grid of shards."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import checked_shape, count_of, nonnegative, require_rank
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.xla.dimensions import per_axis, require_fit
from tensorkiln.primitives import Dims, Operand, Tensor, Tensors


def _corner(starts: Tensor, window: Sequence[Dim], shape: Dims) -> list[Dim]:
    """Where a window starts. XLA moves one that sticks out back inside, and reports nothing."""
    require_fit(window, shape)
    wanted = per_axis(starts, len(shape), "start indices")
    return [
        sizes.clamp(start, 0, sizes.maximum(whole - size, 0))
        for start, size, whole in zip(wanted, window, shape, strict=True)
    ]


@tf_op("XlaDynamicSlice")
def dynamic_slice(input: Tensor, start_indices: Tensor, size_indices: Tensor) -> Tensor:
    window = checked_shape(per_axis(size_indices, input.rank, "sizes"))
    return p.slice(input, _corner(start_indices, window, input.shape), window)


@tf_op("XlaDynamicUpdateSlice")
def dynamic_update_slice(input: Tensor, update: Tensor, indices: Tensor) -> Tensor:
    return p.update_slice(input, update, _corner(indices, update.shape, input.shape))


def pad_or_crop(x: Tensor, fill: Operand, low: Sequence[Dim], high: Sequence[Dim], interior: Sequence[int]) -> Tensor:
    """Padding as XLA has it, where a negative amount removes elements once the interior is filled."""
    p.require(min(interior, default=0) >= 0, "interior padding must not be negative, but is {}", interior)
    spread = [size + gap * sizes.maximum(size - 1, 0) for size, gap in zip(x.shape, interior, strict=True)]
    shape = checked_shape([sum(parts) for parts in zip(low, spread, high, strict=True)])
    before, after = ([sizes.maximum(amount, 0) for amount in side] for side in (low, high))
    checked_shape([sum(parts) for parts in zip(before, spread, after, strict=True)])
    return p.slice(p.pad(x, before, after, fill, interior), [sizes.maximum(-amount, 0) for amount in low], shape)


@tf_op("XlaPad")
def pad(
    input: Tensor, padding_value: Tensor, padding_low: Tensor, padding_high: Tensor, padding_interior: Tensor
) -> Tensor:
    require_rank(padding_value, 0, "the padding value")
    low, high, interior = (per_axis(x, input.rank, "padding") for x in (padding_low, padding_high, padding_interior))
    return pad_or_crop(input, padding_value, low, high, list(map(p.static, interior)))


@tf_op("XlaSetDynamicDimensionSize")
def set_dynamic_dimension_size(input: Tensor, dim_index: Tensor, size: Tensor) -> Tensor:
    axis, count = p.normalize_axis(p.int_of(dim_index), input.rank), count_of(size, "the size")
    require_fit(p.replaced(input.shape, axis, count), input.shape)
    return p.slice_axis(input, axis, 0, count)


def _grid(counts: Sequence[int], paddings: Sequence[int], rank: int, shards: int) -> Sequence[int]:
    """Checks a grid of shards, and returns the padding at the end of each axis."""
    paddings = paddings or [0] * rank
    is_valid = len(counts) == rank and min(counts, default=1) >= 1 and math.prod(counts) == shards
    p.require(is_valid, "{} is not a grid of {} shards of rank {}", counts, shards, rank)
    p.require(len(paddings) == rank and min(paddings, default=0) >= 0, "{} is no padding for rank {}", paddings, rank)
    return paddings


@tf_op("XlaSplitND")
def split_nd(input: Tensor, *, N: int, num_splits: tuple[int, ...], paddings: tuple[int, ...]) -> list[Tensor]:
    padded = p.pad(input, [0] * input.rank, _grid(num_splits, paddings, input.rank, N))
    for size, count in zip(padded.shape, num_splits, strict=True):
        p.require(sizes.equal(size % count, 0), "shape {} does not split evenly into {}", padded.shape, num_splits)
    shard = [size // count for size, count in zip(padded.shape, num_splits, strict=True)]
    corners = ([at * size for at, size in zip(cell, shard, strict=True)] for cell in np.ndindex(num_splits))
    return [p.slice(padded, corner, shard) for corner in corners]


@tf_op("XlaConcatND")
def concat_nd(inputs: Tensors, *, num_concats: tuple[int, ...], paddings: tuple[int, ...]) -> Tensor:
    excess = _grid(num_concats, paddings, inputs[0].rank, len(inputs))
    parts = [p.with_shape(shard, inputs[0].shape, "a shard") for shard in inputs]
    for axis, count in reversed(list(enumerate(num_concats))):
        parts = [p.concat(parts[at : at + count], axis) for at in range(0, len(parts), count)]
    (whole,) = parts
    shape = [nonnegative(size - cut, "a size without padding") for size, cut in zip(whole.shape, excess, strict=True)]
    return p.slice(whole, [0] * whole.rank, shape)
