"""Ops that write elements at indices that come from data, and the unpacking of such indices."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import BOOL, I64, DType, extremes, is_float
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_least_rank, require_rank, shape_from
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Dims, Tensor, Tensors


def coordinates(indices: Tensor, shape: Dims) -> list[Tensor]:
    """`[..., depth]` indices into `shape` as one tensor for each of its first `depth` axes."""
    require_least_rank(indices, 1, "indices")
    p.require(indices.shape[-1] <= len(shape), "indices of shape {} are too deep for shape {}", indices.shape, shape)
    return p.unstack(indices, -1)


def check_coordinates(columns: Tensors, shape: Dims) -> None:
    for column, size in zip(columns, shape, strict=False):
        p.check_indices(column, size)


def inside(columns: Tensors, shape: Dims) -> Tensor:
    """A mask of the coordinates that are in range."""
    tests = ((column >= 0) & (p.convert(column, I64) < size) for column, size in zip(columns, shape, strict=False))
    return functools.reduce(operator.and_, tests)


def unravel(flat: Tensor, shape: Sequence[Dim]) -> list[Tensor]:
    """Row-major positions in `shape` as coordinates."""
    columns = []
    for size in shape[:0:-1]:
        columns.append(flat % size)
        flat = flat // size
    return [flat, *columns[::-1]] if shape else []


def ravel(columns: Tensors, shape: Sequence[Dim]) -> Tensor:
    """The inverse of `unravel`, for one axis or more."""
    flat = p.convert(columns[0], I64)
    for column, size in zip(columns[1:], shape[1:], strict=True):
        flat = flat * size + p.convert(column, I64)
    return flat


def occurrences(indices: Tensor, size: Dim, dtype: DType = I64) -> Tensor:
    """How often each number in `[0, size)` occurs."""
    return p.scatter(p.zeros([size], dtype), p.as_tensor(1, dtype), indices, combine="add")


def ignores_bad_indices(policy: str) -> bool:
    p.require(policy in ("", "DEFAULT", "ERROR", "IGNORE"), "unknown bad_indices_policy '{}'", policy)
    return policy == "IGNORE"


def combine_at(x: Tensor, updates: Tensor, *indices: Tensor, combine: str) -> Tensor:
    """`p.scatter` that also subtracts (`sub`), and adds booleans by "or"."""
    if combine == "sub":
        updates, combine = -updates, "add"
    return p.scatter(x, updates, *indices, combine="max" if combine == "add" and x.dtype == BOOL else combine)


def scatter_slices(x: Tensor, indices: Tensor, updates: Tensor, combine: str, bad_indices_policy: str = "") -> Tensor:
    """What every `ScatterNd` op does. `combine` is set, add, sub, max or min."""
    require_least_rank(x, 1, "the target")
    if indices.size == updates.size == 0:
        return x
    columns = coordinates(p.expand_dims(indices, 1) if indices.rank == 1 else indices, x.shape)
    p.require(len(columns) > 0, "indices of shape {} name no axis", indices.shape)
    p.require(sizes.any_of(indices.size <= 0, x.size > 0), "cannot update the empty shape {}", x.shape)
    updates = p.with_shape(updates, (*columns[0].shape, *x.shape[len(columns) :]), "updates")
    if not ignores_bad_indices(bad_indices_policy):
        check_coordinates(columns, x.shape)
    if combine in ("max", "min") and is_float(x.dtype):  # TensorFlow keeps the old value rather than a NaN
        updates = p.select(p.is_nan(updates), p.identity(combine, x.dtype), updates)
    return combine_at(x, updates, *columns, combine=combine)


def _define_tensor_scatter(combine: str, *names: str) -> None:
    @tf_op(*names)
    def tensor_scatter(tensor: Tensor, indices: Tensor, updates: Tensor, *, bad_indices_policy: str) -> Tensor:
        return scatter_slices(tensor, indices, updates, combine, bad_indices_policy)


_define_tensor_scatter("set", "TensorScatterUpdate")
_define_tensor_scatter("add", "TensorScatterAdd", "ScatterNdNonAliasingAdd")
_define_tensor_scatter("sub", "TensorScatterSub")
_define_tensor_scatter("max", "TensorScatterMax")
_define_tensor_scatter("min", "TensorScatterMin")


@tf_op("ScatterNd")
def scatter_nd(indices: Tensor, updates: Tensor, shape: Tensor, *, bad_indices_policy: str) -> Tensor:
    return scatter_slices(p.zeros(shape_from(shape), updates.dtype), indices, updates, "add", bad_indices_policy)


def _define_inplace(combine: str, name: str) -> None:
    @tf_op(name)
    def inplace(x: Tensor, i: Tensor, v: Tensor) -> Tensor:
        require_rank(i, 1, "i")
        require_least_rank(x, 1, "x")
        rows = p.with_shape(v, (*i.shape, *x.shape[1:]), "rows")
        return combine_at(x, rows, i % sizes.maximum(x.shape[0], 1), combine=combine)


_define_inplace("set", "InplaceUpdate")
_define_inplace("add", "InplaceAdd")
_define_inplace("sub", "InplaceSub")


@tf_op("UnravelIndex")
def unravel_index(indices: Tensor, dims: Tensor) -> Tensor:
    p.require(indices.rank <= 1, "indices must be a scalar or a vector, not of shape {}", indices.shape)
    p.require(indices.size > 0, "indices must not be empty")
    shape = shape_from(dims, "dims")
    total = sizes.product(shape)
    p.require(total > 0, "the sizes {} must be positive", shape)
    p.require(total <= extremes(dims.dtype)[1], "the shape {} has too many elements for {}", shape, dims.dtype)
    p.check_indices(indices, total)
    return p.stack(unravel(indices, shape)) if shape else p.zeros((0, *indices.shape), dims.dtype)
