"""Host kernels that combine and reduce the values of sparse tensors."""

from __future__ import annotations

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import widened
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.sparse.coordinates import REASON, Sparse, densified, group_rows, sparse


def _aligned(parts: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For two sparse tensors: the indices that either has, a row of values for each tensor, and which both have."""
    a, b = sparse(*parts[:3]), sparse(*parts[3:])
    p.require(np.array_equal(a.shape, b.shape), "shapes {} and {} differ", a.shape.tolist(), b.shape.tolist())
    p.require(len(a.shape) > 0, "a sparse tensor must have at least one axis")
    union, which = group_rows(np.concatenate([a.indices, b.indices]))
    values = np.zeros((2, len(union)), a.values.dtype)
    values[0, which[: len(a.values)]], values[1, which[len(a.values) :]] = a.values, b.values
    return union, values, np.bincount(which) > 1


@host_op("SparseAdd", reason=REASON)
def sparse_add(*operands: np.ndarray) -> Sparse:
    threshold = operands[6]
    p.require(threshold.ndim == 0, "the threshold must be a scalar, not of shape {}", threshold.shape)
    indices, (a, b), in_both = _aligned(operands[:6])
    with np.errstate(all="ignore"):
        return Sparse(indices, a + b, operands[2]).taken(~in_both | (threshold <= abs(a + b)))


def _define_extremum(name: str, function: np.ufunc) -> None:
    @host_op(name, reason=REASON)
    def extremum(*operands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        indices, values, _ = _aligned(operands)
        return indices, function(*values)


_define_extremum("SparseSparseMaximum", np.maximum)
_define_extremum("SparseSparseMinimum", np.minimum)


@np.errstate(all="ignore")
def _reduce_groups(values: np.ndarray, which: np.ndarray, count: int, function: np.ufunc) -> np.ndarray:
    """Reduce the values of each of `count` groups. `which` gives each value's group, and no group is empty."""
    order = which.argsort(kind="stable")
    starts = np.searchsorted(which[order], np.arange(count))
    return function.reduceat(values[order], starts, dtype=widened(values.dtype))


def _reduce(x: Sparse, axes: np.ndarray, keep_dims: bool, function: np.ufunc) -> Sparse:
    p.require(axes.ndim <= 1, "the axes must be a scalar or a vector, not of shape {}", axes.shape)
    x.check_bounds()
    kept = np.ones(len(x.shape), bool)
    kept[[p.normalize_axis(axis, len(kept)) for axis in axes.ravel().tolist()]] = False
    indices = np.where(kept, x.indices, 0) if keep_dims else x.indices[:, kept]
    shape = np.where(kept, x.shape, 1) if keep_dims else x.shape[kept]
    groups, which = group_rows(indices)
    return Sparse(groups, _reduce_groups(x.values, which, len(groups), function), shape)


def _define_reductions(name: str, function: np.ufunc) -> None:
    @host_op(f"{name}Sparse", reason=REASON)
    def to_sparse(*operands: np.ndarray, keep_dims: bool) -> Sparse:
        return _reduce(sparse(*operands[:3]), operands[3], keep_dims, function)

    @host_op(name, reason=REASON)
    def to_dense(*operands: np.ndarray, keep_dims: bool) -> np.ndarray:
        return densified(*to_sparse(*operands, keep_dims=keep_dims))


_define_reductions("SparseReduceSum", np.add)
_define_reductions("SparseReduceMax", np.maximum)


@host_op("SparseSoftmax", reason=REASON)
def sparse_softmax(sp_indices: np.ndarray, sp_values: np.ndarray, sp_shape: np.ndarray) -> np.ndarray:
    """The result is in the order of the sorted indices, as TensorFlow's is."""
    x = sparse(sp_indices, sp_values, sp_shape).ordered()
    p.require(len(x.shape) >= 2, "the input must have rank 2 or more, not {}", len(x.shape))
    rows, which = group_rows(x.indices[:, :-1])
    with np.errstate(all="ignore"):
        powers = np.exp(x.values - _reduce_groups(x.values, which, len(rows), np.maximum)[which])
        return powers / _reduce_groups(powers, which, len(rows), np.add)[which]
