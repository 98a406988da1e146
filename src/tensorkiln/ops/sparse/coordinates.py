"""Sparse tensors as the host kernels see them: checked lists of coordinates and values."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import I64
from tensorkiln.ops.array.operands import MOST_AXES

REASON = "it sorts and merges the entries of sparse tensors"


class Sparse(NamedTuple):
    indices: np.ndarray
    values: np.ndarray
    shape: np.ndarray

    def taken(self, which: np.ndarray) -> Sparse:
        return Sparse(self.indices[which], self.values[which], self.shape)

    def ordered(self) -> Sparse:
        return self.taken(row_order(self.indices))

    def check_bounds(self) -> None:
        outside = ((self.indices < 0) | (self.indices >= self.shape)).any(1)
        if outside.any():
            index = self.indices[outside.argmax()].tolist()
            p.require(False, "index {} is out of bounds for shape {}", index, self.shape.tolist())

    def check_order(self) -> None:
        steps = np.diff(self.indices, axis=0)
        ascending = np.take_along_axis(steps, (steps != 0).argmax(1)[:, None], 1) > 0
        p.require(bool(ascending.all()), "the indices are out of order, or repeated")


def sparse(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> Sparse:
    """A sparse tensor from an op's three operands. Requires that their shapes agree, but does not check the indices."""
    agree = values.ndim == shape.ndim == 1 and indices.shape == (len(values), len(shape))
    message = "indices, values and shape of shapes {}, {} and {} do not make a sparse tensor"
    p.require(agree, message, indices.shape, values.shape, shape.shape)
    sizes = shape.tolist()
    p.require(min(sizes, default=0) >= 0, "the shape {} has a negative size", sizes)
    return Sparse(indices, values, shape)


def row_order(rows: np.ndarray) -> np.ndarray:
    """The stable, lexical order of a matrix's rows."""
    return np.lexsort(rows.T[::-1]) if rows.shape[1] else np.arange(len(rows))


def group_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of a matrix in lexical order, and which of them each row is."""
    order = row_order(rows)
    ordered = rows[order]
    is_new = np.ones(len(rows), bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(1)
    which = np.empty(len(rows), I64)
    which[order] = is_new.cumsum() - 1
    return ordered[is_new], which


def places_in_runs(ids: np.ndarray) -> np.ndarray:
    """For each element of a vector, how many equal ones come directly before it."""
    at = np.arange(len(ids))
    starts = at.copy()
    starts[1:][ids[1:] == ids[:-1]] = 0
    return at - np.maximum.accumulate(starts)


def densified(indices: np.ndarray, values: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Zeros, with each value at its index, which is in bounds."""
    dense = allocate(shape.tolist(), 0, values.dtype)
    dense[np.newaxis][(np.zeros(len(values), I64), *indices.T)] = values  # the extra axis serves a scalar too
    return dense


def allocate(shape: list[int], fill: np.ndarray | int, dtype: np.dtype) -> np.ndarray:
    """`np.full` for a shape that comes from data."""
    p.require(len(shape) < MOST_AXES, "a tensor may have at most {} axes", MOST_AXES)
    is_small = math.prod(size or 1 for size in shape) * dtype.itemsize < 2**63
    p.require(is_small, "the shape {} has too many elements", shape)
    return np.full(shape, fill, dtype)
