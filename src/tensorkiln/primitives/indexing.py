"""Primitives whose indices come from data. None can reach out of bounds: `check_indices` makes that an error."""

from __future__ import annotations

import numpy as np

from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I32, I64, is_integer
from tensorkiln.ir.graph import TensorType
from tensorkiln.ir.sizes import Dim, Size
from tensorkiln.primitives.control import require, size_of
from tensorkiln.primitives.conversion import convert
from tensorkiln.primitives.core import Primitive, Tensor, Tensors, bind, expect
from tensorkiln.primitives.elementwise import maximum
from tensorkiln.primitives.reductions import COMBINERS, reduce_max, reduce_min
from tensorkiln.primitives.shaping import broadcast, broadcast_shapes


def _gather_type(x: TensorType, *indices: TensorType, axis: int) -> TensorType:
    expect(len({index.dims for index in indices}) == 1 and axis + len(indices) <= len(x.dims), "bad gather")
    return TensorType(x.dtype, (*x.dims[:axis], *indices[0].dims, *x.dims[axis + len(indices) :]))


def _gather(x: np.ndarray, *indices: np.ndarray, axis: int) -> np.ndarray:
    indexed = x.shape[axis : axis + len(indices)]
    if not all(indexed):
        return np.zeros((*x.shape[:axis], *indices[0].shape, *x.shape[axis + len(indices) :]), x.dtype)
    clamped = [np.clip(index.astype(I64), 0, size - 1) for index, size in zip(indices, indexed, strict=True)]
    return x[(*[slice(None)] * axis, *clamped, ...)]


def _gather_sizes(x: np.ndarray, *indices: np.ndarray, axis: int) -> np.ndarray | None:
    known = not any(isinstance(item, Size) for index in indices for item in index.flat)
    return _gather(x, *indices, axis=axis) if known else None


def _scatter_type(x: TensorType, updates: TensorType, *indices: TensorType, combine: str) -> TensorType:
    expect(updates == _gather_type(x, *indices, axis=0), "bad scatter")
    return x


def _scatter(x: np.ndarray, updates: np.ndarray, *indices: np.ndarray, combine: str) -> np.ndarray:
    inside = np.all([(index >= 0) & (index < size) for index, size in zip(indices, x.shape, strict=False)], axis=0)
    where, result = tuple(index[inside] for index in indices), x.copy()
    if combine == "set":
        result[where] = updates[inside]
    else:
        COMBINERS[combine].at(result, where, updates[inside])
    return result


GATHER = Primitive("gather", _gather_type, _gather, _gather_sizes)
SCATTER = Primitive("scatter", _scatter_type, _scatter)


def _as_indices(indices: Tensors) -> list[Tensor]:
    shape = broadcast_shapes(*(index.shape for index in indices))
    for index in indices:
        require(is_integer(index.dtype), "indices must be integers, not {}", index.dtype)
    return [broadcast(index if index.dtype == I32 else convert(index, I64), shape) for index in indices]


def gather(x: Tensor, *indices: Tensor, axis: int = 0) -> Tensor:
    """`x[:, ..., indices[0], indices[1], ...]` from `axis` on, as in NumPy, with each index clamped into range."""
    axis, chosen = axis % x.rank, _as_indices(indices)
    count = sizes.product(_gather_type(x.type, *(index.type for index in chosen), axis=axis).dims)
    for size in x.shape[axis : axis + len(indices)]:
        require(sizes.any_of(size >= 1, count <= 0), "cannot index into the empty tensor of shape {}", x.shape)
    return bind(GATHER, x, *chosen, axis=axis)


def scatter(x: Tensor, updates: Tensor, *indices: Tensor, combine: str = "set") -> Tensor:
    """`x` with `x[indices]` set to, or combined with, `updates`, in row-major order. Indices out of range are skipped.

    `combine` is set, add, mul, max or min. The updates broadcast to the shape of `x[indices]`.
    """
    chosen = _as_indices(indices)
    require(x.dtype == updates.dtype, "cannot update {} with {}", x.dtype, updates.dtype)
    return bind(SCATTER, x, broadcast(updates, (*chosen[0].shape, *x.shape[len(chosen) :])), *chosen, combine=combine)


def check_indices(indices: Tensor, size: Dim, what: str = "index") -> None:
    """Raise an `InvalidArgumentError` unless every index is in `[0, size)`."""
    indices = indices if indices.dtype == I32 else convert(indices, I64)
    lowest = size_of(reduce_min(indices))
    # The maximum of no indices is the least integer, with which the comparison would overflow.
    highest = size_of(maximum(reduce_max(indices), -1) if indices.rank else indices)
    require(lowest >= 0, "{} {} is not in [0, {})", what, lowest, size)
    require(highest < size, "{} {} is not in [0, {})", what, highest, size)
