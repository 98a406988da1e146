"""Inverses, and solutions of dense linear systems."""

from __future__ import annotations

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ops.linalg.matrices import adjoint_of, matrices, matrix_op, per_matrix, square_matrices
from tensorkiln.primitives import broadcast_shapes, require, static


def _right_hand_sides(matrix: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    rhs = matrices(rhs)
    require(matrix.shape[:-1] == rhs.shape[:-1], "a system of shape {} cannot have sides {}", matrix.shape, rhs.shape)
    return rhs


def _solve(matrix: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    if not rhs.size:
        return rhs
    require(not np.isnan(matrix).any(), "the input matrix is not invertible: it holds NaN")
    try:
        return np.linalg.solve(matrix, rhs)
    except np.linalg.LinAlgError:
        raise InvalidArgumentError("the input matrix is not invertible") from None


@matrix_op("MatrixSolve", "BatchMatrixSolve")
def solve(matrix: np.ndarray, rhs: np.ndarray, *, adjoint: bool) -> np.ndarray:
    matrix = square_matrices(matrix)
    return _solve(adjoint_of(matrix) if adjoint else matrix, _right_hand_sides(matrix, rhs)).astype(rhs.dtype)


@matrix_op("MatrixInverse", "BatchMatrixInverse")
def inverse(x: np.ndarray, *, adjoint: bool) -> np.ndarray:
    identity = np.eye(square_matrices(x).shape[-1], dtype=x.dtype)
    return solve(x, np.broadcast_to(identity, x.shape), adjoint=adjoint)


@np.errstate(all="ignore")
def substitute(matrix: np.ndarray, rhs: np.ndarray, lower: bool) -> np.ndarray:
    """Solves a triangular system, reading only that triangle. Halving it leaves the work to matrix products."""
    size = matrix.shape[-1]
    if size <= 1:
        return rhs / matrix if size else rhs
    top, bottom = slice(size // 2), slice(size // 2, None)
    first, second = (top, bottom) if lower else (bottom, top)
    solution = np.empty(rhs.shape, rhs.dtype)
    solution[..., first, :] = substitute(matrix[..., first, first], rhs[..., first, :], lower)
    rest = rhs[..., second, :] - matrix[..., second, first] @ solution[..., first, :]
    solution[..., second, :] = substitute(matrix[..., second, second], rest, lower)
    return solution


@matrix_op("MatrixTriangularSolve", "BatchMatrixTriangularSolve")
def triangular_solve(matrix: np.ndarray, rhs: np.ndarray, *, lower: bool, adjoint: bool) -> np.ndarray:
    """The batches broadcast. A zero on the diagonal gives infinities, not an error."""
    matrix, sides = square_matrices(matrix), matrices(rhs)
    matrix = adjoint_of(matrix) if adjoint else matrix
    batch = tuple(map(static, broadcast_shapes(matrix.shape[:-2], sides.shape[:-2])))
    matrix, sides = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (matrix, sides))
    return substitute(matrix, _right_hand_sides(matrix, sides), lower != adjoint).astype(rhs.dtype)


def _by_normal_equations(matrix: np.ndarray, rhs: np.ndarray, regularizer: float) -> np.ndarray:
    tall, adjoint = matrix.shape[-2] >= matrix.shape[-1], adjoint_of(matrix)
    gram = adjoint @ matrix if tall else matrix @ adjoint
    try:
        factor = np.linalg.cholesky(gram + regularizer * np.eye(gram.shape[-1], dtype=gram.dtype))
    except np.linalg.LinAlgError:
        raise InvalidArgumentError("the matrix is rank deficient: set fast=False or a larger l2_regularizer") from None
    solution = substitute(adjoint_of(factor), substitute(factor, adjoint @ rhs if tall else rhs, True), False)
    return solution if tall else adjoint @ solution


def _of_least_norm(matrix: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    if not np.isfinite(matrix).all():
        return np.array(np.nan)
    return np.linalg.lstsq(matrix, rhs, rcond=np.finfo(matrix.dtype).eps * min(matrix.shape))[0]


@matrix_op("MatrixSolveLs", "BatchMatrixSolveLs")
def least_squares(matrix: np.ndarray, rhs: np.ndarray, l2_regularizer: np.ndarray, *, fast: bool) -> np.ndarray:
    """Only the fast method heeds the regulariser."""
    matrix = matrices(matrix)
    sides = _right_hand_sides(matrix, rhs)
    require(l2_regularizer.ndim == 0 and bool(l2_regularizer >= 0), "l2_regularizer must be a scalar of at least 0")
    if fast and sides.size:
        return _by_normal_equations(matrix, sides, float(l2_regularizer)).astype(rhs.dtype)
    return per_matrix(_of_least_norm, (matrix.shape[-1], sides.shape[-1]), matrix, sides).astype(rhs.dtype)
