"""Host kernels for histograms whose result is sparse."""

from __future__ import annotations

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.sparse.coordinates import REASON, Sparse, group_rows, sparse
from tensorkiln.ops.sparse.ragged import nested_lengths


def _count(
    rows: tuple[np.ndarray, int] | None, values: np.ndarray, weights: np.ndarray, least: int, most: int, binary: bool
) -> Sparse:
    """A sparse histogram. With `rows`, each value's row and their number, there is one for each row."""
    p.require(weights.size == 0 or weights.shape == values.shape, "the weights must have shape {}", values.shape)
    p.require(bool((values >= 0).all()), "the values to count must not be negative")
    values, batch = values.ravel(), [rows[1]] if rows else []
    kept = (values < most) | (most < 0)
    bins, which = group_rows(np.column_stack([rows[0], values] if rows else [values])[kept])
    totals = np.full(len(bins), 1 if binary else 0, weights.dtype)
    if not binary:
        np.add.at(totals, which, weights.ravel()[kept] if weights.size else 1)
    width = most if most >= 0 else max(int(values.max(initial=0)) + 1, least)
    return Sparse(bins, totals, np.array([*batch, width]))


@host_op("DenseCountSparseOutput", reason=REASON)
def dense_count(
    values: np.ndarray, weights: np.ndarray, *, minlength: int, maxlength: int, binary_output: bool
) -> Sparse:
    p.require(values.ndim in (1, 2), "the values must be a vector or a matrix, not of shape {}", values.shape)
    rows = (np.arange(len(values)).repeat(values.shape[1]), len(values)) if values.ndim == 2 else None
    return _count(rows, values, weights, minlength, maxlength, binary_output)


@host_op("SparseCountSparseOutput", reason=REASON)
def sparse_count(*operands: np.ndarray, minlength: int, maxlength: int, binary_output: bool) -> Sparse:
    x = sparse(*operands[:3])
    p.require(len(x.shape) > 0, "a sparse tensor must have at least one axis")
    x.check_bounds()
    rows = (x.indices[:, 0], int(x.shape[0])) if len(x.shape) > 1 else None
    return _count(rows, x.values, operands[3], minlength, maxlength, binary_output)


@host_op("RaggedCountSparseOutput", reason=REASON)
def ragged_count(
    splits: np.ndarray, values: np.ndarray, weights: np.ndarray, *, minlength: int, maxlength: int, binary_output: bool
) -> Sparse:
    (lengths,) = nested_lengths([splits], values.ravel())
    rows = (np.arange(len(lengths)).repeat(lengths), len(lengths))
    return _count(rows, values, weights, minlength, maxlength, binary_output)
