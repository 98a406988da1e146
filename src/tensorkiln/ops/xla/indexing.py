"""XLA's gather and scatter, which move a window for each vector of start indices.

Both work on an arrangement `[*batch, *window]`. The batch axes are those of the indices, and the window has an axis for
each of the operand's, of size 1 where the dimension numbers leave it out.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I64
from tensorkiln.ir.graph import FunctionRef
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import checked_shape, flatten, with_rank
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.xla.computations import Computation
from tensorkiln.ops.xla.dimensions import other_axes, parse_numbers, per_axis, require_fit
from tensorkiln.primitives import Dims, Tensor, Tensors


def _starts(
    shape: Dims,
    indices: Tensor,
    vector_axis: int,
    indexed_axes: Sequence[int],
    batching_axes: Sequence[int],
    batching_axes_of_indices: Sequence[int],
) -> tuple[Dims, dict[int, Tensor]]:
    """The batch's shape, and where its windows start along each axis of the operand on which they move."""
    p.require(0 <= vector_axis <= indices.rank, "indices of shape {} have no axis {}", indices.shape, vector_axis)
    indices = p.convert(indices[..., None] if vector_axis == indices.rank else indices, I64)
    other_axes(len(shape), indexed_axes, batching_axes)
    other_axes(indices.rank, [vector_axis], batching_axes_of_indices)
    p.require(len(batching_axes) == len(batching_axes_of_indices), "the numbers of batching axes differ")
    vectors = p.with_shape(indices, p.replaced(indices.shape, vector_axis, len(indexed_axes)), "indices")
    batch = (*indices.shape[:vector_axis], *indices.shape[vector_axis + 1 :])
    starts = dict(zip(indexed_axes, p.unstack(vectors, vector_axis), strict=True))
    for axis, paired in zip(batching_axes, batching_axes_of_indices, strict=True):
        p.require(sizes.equal(shape[axis], indices.shape[paired]), "batches differ: {} and {}", shape, indices.shape)
        starts[axis] = p.positions(batch, paired - 1 if paired > vector_axis else paired)
    return batch, starts


def _element_indices(batch: Dims, starts: dict[int, Tensor], window: Sequence[Dim], shape: Dims) -> list[Tensor]:
    """The index of every element along the operand's first axes. The last ones, if taken whole, need none."""
    moving = [axis for axis in range(len(shape)) if axis in starts or window[axis] != shape[axis]]
    grid = (*batch, *window[: max(moving, default=0) + 1])
    offsets = [p.positions(grid, axis) for axis in range(len(batch), len(grid))]
    return [
        p.broadcast(offset + with_rank(starts[axis], len(grid)) if axis in starts else offset, grid)
        for axis, offset in enumerate(offsets)
    ]


@tf_op("XlaGather")
def gather(operand: Tensor, start_indices: Tensor, slice_sizes: Tensor, *, dimension_numbers: str) -> Tensor:
    """A window that sticks out is moved back inside."""
    numbers = parse_numbers("GatherDimensionNumbers", dimension_numbers)
    window = checked_shape(per_axis(slice_sizes, operand.rank, "slice sizes"))
    require_fit(window, operand.shape)
    batch, starts = _starts(
        operand.shape,
        start_indices,
        numbers.index_vector_dim,
        numbers.start_index_map,
        numbers.operand_batching_dims,
        numbers.start_indices_batching_dims,
    )
    kept = other_axes(operand.rank, numbers.collapsed_slice_dims, numbers.operand_batching_dims)
    for axis in other_axes(operand.rank, kept):
        p.require(sizes.equal(window[axis], 1), "the collapsed axis {} of a window {} must have size 1", axis, window)
    p.require(len(kept) == len(numbers.offset_dims), "offset_dims must place the windows' {} axes", len(kept))
    starts = {axis: p.clip(start, 0, operand.shape[axis] - window[axis]) for axis, start in starts.items()}
    if operand.rank:
        windows = p.gather(operand, *_element_indices(batch, starts, window, operand.shape))
    else:
        windows = p.broadcast(operand, batch)
    result = p.reshape(windows, [*batch, *(window[axis] for axis in kept)])
    return p.transpose(result, np.argsort([*other_axes(result.rank, numbers.offset_dims), *numbers.offset_dims]))


@tf_op("XlaScatter")
def scatter(
    operand: Tensor,
    scatter_indices: Tensor,
    updates: Tensor,
    *,
    update_computation: FunctionRef,
    dimension_numbers: str,
    context: Context,
) -> Tensor:
    """A window that sticks out is skipped whole."""
    numbers = parse_numbers("ScatterDimensionNumbers", dimension_numbers)
    batch, starts = _starts(
        operand.shape,
        scatter_indices,
        numbers.index_vector_dim,
        numbers.scatter_dims_to_operand_dims,
        numbers.input_batching_dims,
        numbers.scatter_indices_batching_dims,
    )
    window_axes = numbers.update_window_dims
    kept = other_axes(operand.rank, numbers.inserted_window_dims, numbers.input_batching_dims)
    p.require(len(kept) == len(window_axes), "the windows have {} axes, which update_window_dims must name", len(kept))
    updates = p.transpose(updates, [*other_axes(updates.rank, window_axes), *window_axes])
    extents = updates.shape[updates.rank - len(kept) :]
    updates = p.with_shape(updates, [*batch, *extents], "updates")
    window = [extents[kept.index(axis)] if axis in kept else 1 for axis in range(operand.rank)]
    require_fit(extents, tuple(operand.shape[axis] for axis in kept))

    target = operand if operand.rank else operand[None]  # a scalar becomes a vector, so that it can be indexed
    window = window or [1]
    first, *others = _element_indices(batch, starts, window, target.shape)
    for axis, start in starts.items():
        is_inside = (start >= 0) & (start <= target.shape[axis] - window[axis])
        first = p.select(with_rank(is_inside, first.rank), first, -1)
    combine = Computation(update_computation, [operand.dtype] * 2, [operand.dtype], context)
    result = scatter_with(combine, target, p.reshape(updates, [*batch, *window]), [first, *others])
    return p.reshape(result, operand.shape)


def scatter_with(combine: Computation, x: Tensor, updates: Tensor, indices: Tensors) -> Tensor:
    """`p.scatter` with any function of the old value and the update. The indices have one shape."""
    if name := "set" if combine.gives_last_argument else combine.combiner:
        return p.scatter(x, updates, *indices, combine=name)
    if p.decide(sizes.equal(x.size, 0)):
        return x
    count, places = indices[0].size, list(map(flatten, indices))
    rows = p.reshape(updates, [count, *x.shape[len(indices) :]])

    def update_one(number: Dim, state: Tensors) -> Tensors:
        place = [index[number] for index in places]
        return [p.scatter(state[0], combine(p.gather(state[0], *place), rows[number])[0], *place)]

    return p.for_loop(count, update_one, [x])[0]
