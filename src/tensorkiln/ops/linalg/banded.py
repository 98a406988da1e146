"""Systems and products whose matrices are given as a few diagonals."""

from __future__ import annotations

import math

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import pad_axis
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor, Tensors


def _require_matrices(*operands: Tensor) -> None:
    for x in operands:
        p.require(x.rank >= 2, "expected a batch of matrices, not shape {}", x.shape)


def _row(x: Tensor, index: Dim) -> Tensor:
    return p.slice_axis(x, -2, index, 1)


def _with_row(x: Tensor, index: Dim, row: Tensor) -> Tensor:
    return p.update_slice(x, row, p.replaced([0] * x.rank, -2, index))


def _columns_of(above: Tensor, main: Tensor, below: Tensor) -> list[Tensor]:
    """Three `[..., 1, size]` diagonals as each row's elements from left to right, with zeros outside the matrix."""
    at, size = p.positions(main.shape, -1), main.shape[-1]
    return [p.move_axis(x, -1, -2) for x in (p.select(at > 0, below, 0), main, p.select(at < size - 1, above, 0))]


@tf_op("TridiagonalMatMul")
def tridiagonal_mat_mul(above: Tensor, main: Tensor, below: Tensor, rhs: Tensor) -> Tensor:
    _require_matrices(rhs)
    size = rhs.shape[-2]
    diagonals = [p.with_shape(x, (*rhs.shape[:-2], 1, size), "a diagonal") for x in (above, main, below)]
    left, middle, right = _columns_of(*diagonals)
    padded = pad_axis(rhs, -2, 1, 1)
    return left * p.slice_axis(padded, -2, 0, size) + middle * rhs + right * p.slice_axis(padded, -2, 2, size)


def _substitute_forward(bands: Tensor, rhs: Tensor) -> Tensor:
    """Solves the system whose element `(i, i - d)` is `bands[..., d, i]`. `rhs` has the whole batch."""
    reach, size = bands.shape[-2] - 1, bands.shape[-1]
    bands = p.select(p.positions(bands.shape, -2) <= p.positions(bands.shape, -1), bands, 0)

    def step(i: Dim, state: Tensors) -> Tensors:
        row = p.reverse(p.slice_axis(bands, -1, i, 1), [-2])
        known = p.reduce_sum(p.slice_axis(row, -2, 0, reach) * p.slice_axis(state[0], -2, i, reach), -2, keepdims=True)
        return [_with_row(state[0], reach + i, (_row(rhs, i) - known) / _row(row, reach))]

    (solution,) = p.for_loop(size, step, [pad_axis(rhs, -2, reach, 0)])
    return p.slice_axis(solution, -2, reach, size)


def _substitute_backward(bands: Tensor, rhs: Tensor) -> Tensor:
    """Solves the system whose element `(i, i + d)` is `bands[..., d, i]`."""
    return p.reverse(_substitute_forward(p.reverse(bands, [-1]), p.reverse(rhs, [-2])), [-2])


@tf_op("BandedTriangularSolve")
def banded_triangular_solve(bands: Tensor, rhs: Tensor, *, lower: bool, adjoint: bool) -> Tensor:
    """The bands run from the highest diagonal down, and each column of them holds a row of the matrix."""
    _require_matrices(bands, rhs)
    for size in (*bands.shape, *rhs.shape):
        p.require(size >= 1, "the shapes {} and {} must not be empty", bands.shape, rhs.shape)
    rhs = p.with_shape(rhs, p.replaced(rhs.shape, -2, bands.shape[-1]), "right-hand sides")
    batch = p.broadcast_shapes(bands.shape[:-2], rhs.shape[:-2])
    bands, rhs = (p.broadcast(x, (*batch, *x.shape[-2:])) for x in (bands, rhs))
    bands = bands if lower else p.reverse(bands, [-2])
    p.check(abs(_row(bands, 0)) > 0, "the input matrix is not invertible")
    if adjoint:
        distance, row = p.iota(bands.shape[-2])[:, None], p.iota(bands.shape[-1])
        bands = p.conj(p.gather(bands, distance, row + distance if lower else row - distance, axis=-2))
    return (_substitute_forward if lower != adjoint else _substitute_backward)(bands, rhs)


def _eliminate(rows: Tensor, pivoting: bool) -> Tensor:
    """Gaussian elimination. A row holds three elements of the matrix, then its right-hand sides.

    The elements start left of the diagonal in the operand, and on the diagonal in the result.
    """
    padded = pad_axis(rows, -2, 0, 1)

    def without_first(row: Tensor) -> Tensor:
        return p.concat([row[..., 1:3], p.zeros((*row.shape[:-1], 1), row.dtype), row[..., 3:]], -1)

    def step(i: Dim, state: Tensors) -> Tensors:
        (done, pivot), other = state, _row(padded, i + 1)
        if pivoting:
            swap = abs(other[..., :1]) > abs(pivot[..., :1])
            pivot, other = p.select(swap, other, pivot), p.select(swap, pivot, other)
        factor = p.select(p.eq(pivot[..., :1], 0), 0, other[..., :1] / pivot[..., :1])
        return [_with_row(done, i, pivot), without_first(other - factor * pivot)]

    return p.for_loop(rows.shape[-2], step, [rows, without_first(_row(padded, 0))])[0]


def _perturbed(bands: Tensor) -> Tensor:
    """The bands with each negligible pivot moved away from zero."""
    limits, magnitudes = np.finfo(bands.dtype), abs(bands)
    least = p.maximum(limits.eps * p.reduce_max(magnitudes, [-2, -1], keepdims=True), limits.tiny)
    nudge = p.select(p.convert(bands, least.dtype) < 0, -least, least)
    negligible = p.eq(p.positions(bands.shape, -2), 0) & (magnitudes <= least)
    return p.select(negligible, bands + p.convert(nudge, bands.dtype), bands)


@tf_op("TridiagonalSolve")
def tridiagonal_solve(diagonals: Tensor, rhs: Tensor, *, partial_pivoting: bool, perturb_singular: bool) -> Tensor:
    """A singular system gives NaN, not an error."""
    _require_matrices(rhs)
    p.require(partial_pivoting or not perturb_singular, "perturb_singular needs partial_pivoting")
    diagonals = p.with_shape(diagonals, (*rhs.shape[:-2], 3, rhs.shape[-2]), "diagonals")
    columns = _columns_of(*(_row(diagonals, index) for index in range(3)))
    rows = _eliminate(p.concat([*columns, rhs], -1), partial_pivoting)
    # Only swapping rows fills the third band. Its zeros would turn an infinite solution into NaN.
    bands = p.move_axis(rows[..., : 3 if partial_pivoting else 2], -1, -2)
    bands = _perturbed(bands) if perturb_singular else bands
    singular = p.reduce_max(p.eq(_row(bands, 0), 0), -1, keepdims=True)
    return p.select(singular, math.nan, _substitute_backward(bands, rows[..., 3:]))
