"""Matrix factorisations and determinants."""

from __future__ import annotations

import math

import numpy as np

from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.linalg.matrices import adjoint_of, matrices, matrix_op, per_matrix, square_matrices
from tensorkiln.ops.linalg.solvers import substitute
from tensorkiln.primitives import require


def _cholesky_or_nan(x: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        return np.tril(np.full_like(x, np.nan)) if x.ndim == 2 else per_matrix(_cholesky_or_nan, x.shape[-2:], x)


@matrix_op("Cholesky", "BatchCholesky")
def cholesky(x: np.ndarray) -> np.ndarray:
    """Reads the lower triangle. A matrix that is not positive definite gives NaN, not an error."""
    return _cholesky_or_nan(square_matrices(x)).astype(x.dtype)


@matrix_op("CholeskyGrad", "BatchCholeskyGrad")
def cholesky_grad(factor: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    require(factor.shape == gradient.shape, "the shapes {} and {} differ", factor.shape, gradient.shape)
    factor = np.tril(square_matrices(factor))
    inverse = substitute(factor, np.broadcast_to(np.eye(factor.shape[-1], dtype=factor.dtype), factor.shape), True)
    product = factor.mT @ np.tril(gradient)
    return inverse.mT @ (np.tril(product) + np.tril(product, -1).mT) @ inverse / 2


@matrix_op("Lu")
def lu(x: np.ndarray, *, output_idx_type: DType) -> tuple[np.ndarray, np.ndarray]:
    """Both triangles in one matrix, and the order of its rows. NumPy does not expose LAPACK's routine."""
    size = square_matrices(x).shape[-1]
    packed = x.reshape(math.prod(x.shape[:-2]), size, size).copy()
    batch = np.arange(len(packed))
    order = np.tile(np.arange(size, dtype=output_idx_type), (len(packed), 1))
    for k in range(size):
        # Crout's order, in which the work is matrix products.
        packed[:, k:, k : k + 1] -= packed[:, k:, :k] @ packed[:, :k, k : k + 1]
        pivot = k + np.abs(packed[:, k:, k]).argmax(axis=1)
        for rows in (packed, order):
            rows[batch, k], rows[batch, pivot] = rows[batch, pivot], rows[batch, k]
        require(bool((np.abs(packed[:, k, k]) > 0).all()), "the input is not invertible")
        packed[:, k + 1 :, k] /= packed[:, k, k, None]
        packed[:, k : k + 1, k + 1 :] -= packed[:, k : k + 1, :k] @ packed[:, :k, k + 1 :]
    return packed.reshape(x.shape), order.reshape(x.shape[:-1])


@matrix_op("Qr")
def qr(x: np.ndarray, *, full_matrices: bool) -> tuple[np.ndarray, ...]:
    q, r = np.linalg.qr(matrices(x), "complete" if full_matrices else "reduced")
    return q.astype(x.dtype), r.astype(x.dtype)


def _unwanted(dtype: DType) -> np.ndarray:
    """What TensorFlow gives for an output that was not asked for."""
    return np.zeros((), dtype)


@matrix_op("Svd", "BatchSvd")
def svd(x: np.ndarray, *, compute_uv: bool, full_matrices: bool) -> tuple[np.ndarray, ...]:
    """A matrix that is not finite gives NaN. LAPACK would not converge on it."""
    finite = np.isfinite(matrices(x)).all(axis=(-2, -1), keepdims=True)
    clean = np.where(finite, matrices(x), 0)
    if not compute_uv:
        return np.where(finite[..., 0], np.linalg.svdvals(clean), np.nan).astype(x.dtype), *[_unwanted(x.dtype)] * 2
    left, values, right = np.linalg.svd(clean, full_matrices)
    vectors = [np.where(finite, side, np.nan).astype(x.dtype) for side in (left, adjoint_of(right))]
    return np.where(finite[..., 0], values, np.nan).astype(x.dtype), *vectors


def _finite(x: np.ndarray) -> np.ndarray:
    require(bool(np.isfinite(x).all()), "a matrix that is not finite has no eigendecomposition")
    return x


@matrix_op("SelfAdjointEigV2", "BatchSelfAdjointEigV2")
def self_adjoint_eig(x: np.ndarray, *, compute_v: bool) -> tuple[np.ndarray, np.ndarray]:
    """Reads the lower triangle."""
    lower = _finite(np.tril(square_matrices(x)))
    values, vectors = np.linalg.eigh(lower) if compute_v else (np.linalg.eigvalsh(lower), _unwanted(x.dtype))
    return values.astype(x.dtype), vectors.astype(x.dtype)


@matrix_op("SelfAdjointEig", "BatchSelfAdjointEig")
def stacked_self_adjoint_eig(x: np.ndarray) -> np.ndarray:
    values, vectors = self_adjoint_eig(x, compute_v=True)
    return np.concatenate([values[..., None, :], vectors], axis=-2)


@matrix_op("Eig")
def eig(x: np.ndarray, *, compute_v: bool, Tout: DType) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues come by rising magnitude. TensorFlow promises no order, but has this one for complex matrices."""
    values, vectors = np.linalg.eig(_finite(square_matrices(x)))
    order = np.argsort(np.abs(values), kind="stable")
    vectors = np.take_along_axis(vectors, order[..., None, :], -1) if compute_v else _unwanted(Tout)
    return np.take_along_axis(values, order, -1).astype(Tout), vectors.astype(Tout)


@matrix_op("LogMatrixDeterminant")
def log_determinant(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(all="ignore"):
        sign, logarithm = np.linalg.slogdet(square_matrices(x))
    return np.asarray(np.where(np.isnan(logarithm), np.nan, sign), x.dtype), np.asarray(logarithm, x.dtype)


@matrix_op("MatrixDeterminant", "BatchMatrixDeterminant")
def determinant(x: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(np.linalg.det(square_matrices(x)), x.dtype)
