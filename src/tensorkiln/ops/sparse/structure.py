"""Host kernels that reorder, join and cut sparse tensors."""

from __future__ import annotations

import itertools

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.sparse.coordinates import REASON, Sparse, group_rows, sparse


@host_op("SparseReorder", reason=REASON)
def sparse_reorder(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, ...]:
    return sparse(indices, values, shape).ordered()[:2]


@host_op("SparseConcat", reason=REASON)
def sparse_concat(
    indices: list[np.ndarray], values: list[np.ndarray], shapes: list[np.ndarray], *, concat_dim: int
) -> Sparse:
    parts = list(map(sparse, indices, values, shapes))
    first = parts[0].shape.tolist()
    axis = p.normalize_axis(concat_dim, len(first))
    for part in parts:
        other = part.shape.tolist()
        agree = len(other) == len(first) and p.replaced(other, axis, 0) == p.replaced(first, axis, 0)
        p.require(agree, "cannot join shapes {} and {} on axis {}", first, other, axis)
    *offsets, total = itertools.accumulate((int(part.shape[axis]) for part in parts), initial=0)
    p.require(total < 2**63, "the joined axis is too long")
    joined = np.concatenate(indices)
    joined[:, axis] += np.repeat(offsets, [len(part.values) for part in parts])
    return Sparse(joined, np.concatenate(values), np.array(p.replaced(first, axis, total))).ordered()


def _window(x: Sparse, start: np.ndarray, size: np.ndarray) -> Sparse:
    moved = x.indices - start
    kept = ((moved >= 0) & (moved < size)).all(1)
    return Sparse(moved[kept], x.values[kept], np.clip(x.shape - start, 0, size))


@host_op("SparseSlice", reason=REASON)
def sparse_slice(
    indices: np.ndarray, values: np.ndarray, shape: np.ndarray, start: np.ndarray, size: np.ndarray
) -> Sparse:
    x = sparse(indices, values, shape)
    p.require(start.shape == size.shape == shape.shape, "start and size must each have {} entries", len(shape))
    p.require(bool((size >= 0).all()), "the size {} must not be negative", size.tolist())
    return _window(x, start, size)


@host_op("SparseSplit", reason=REASON)
def sparse_split(
    split_dim: np.ndarray, indices: np.ndarray, values: np.ndarray, shape: np.ndarray, *, num_split: int
) -> tuple[tuple[np.ndarray, ...], ...]:
    x = sparse(indices, values, shape)
    x.check_bounds()
    p.require(split_dim.ndim == 0, "the axis must be a scalar, not of shape {}", split_dim.shape)
    axis = p.normalize_axis(int(split_dim), len(shape))
    p.require(1 <= num_split <= int(shape[axis]), "cannot split {} in {}", shape[axis], num_split)
    length, longer = divmod(int(shape[axis]), num_split)  # the first pieces share the remainder
    pieces = []
    for at in range(num_split):
        start = p.replaced([0] * len(shape), axis, at * length + min(at, longer))
        size = p.replaced(shape.tolist(), axis, length + 1 if at < longer else length)
        pieces.append(_window(x, np.array(start), np.array(size)))
    return tuple(zip(*pieces, strict=True))


def _values_at(wanted: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The values of a sparse tensor at the `wanted` indices, which are zero where it has none."""
    agree = wanted.ndim == 2 and values.ndim == 1 and indices.shape == (len(values), wanted.shape[1])
    p.require(agree, "indices of shapes {} and {} do not suit a gradient {}", wanted.shape, indices.shape, values.shape)
    union, which = group_rows(np.concatenate([indices, wanted]))
    table = np.zeros(len(union), values.dtype)
    table[which[: len(values)]] = values
    return table[which[len(values) :]]


@host_op("SparseSliceGrad", reason=REASON)
def sparse_slice_grad(
    backprop_val_grad: np.ndarray, input_indices: np.ndarray, input_start: np.ndarray, output_indices: np.ndarray
) -> np.ndarray:
    agree = input_start.shape == input_indices.shape[1:]
    p.require(agree, "a start of shape {} does not suit indices of shape {}", input_start.shape, input_indices.shape)
    return _values_at(input_indices - input_start, output_indices, backprop_val_grad)


@host_op("SparseAddGrad", reason=REASON)
def sparse_add_grad(
    backprop_val_grad: np.ndarray, a_indices: np.ndarray, b_indices: np.ndarray, sum_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return _values_at(a_indices, sum_indices, backprop_val_grad), _values_at(b_indices, sum_indices, backprop_val_grad)
