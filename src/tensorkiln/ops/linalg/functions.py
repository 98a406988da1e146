"""Functions of square matrices. Roots and logarithms go through the complex Schur form."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tensorkiln.ir.dtypes import C128, is_complex
from tensorkiln.ops.linalg.matrices import adjoint_of, matrix_op, per_matrix, square_matrices
from tensorkiln.ops.linalg.solvers import substitute

_PADE_DEGREE, _PADE_RADIUS = 8, 0.25  # exact in float64 for a matrix that close to the identity
_TAYLOR_DEGREE = 18  # and this for a norm up to 1


def _schur(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A unitary `u` and an upper triangular `t` with `x = u t uᴴ`, which NumPy does not offer.

    Orthonormalised eigenvectors are Schur vectors. Where they were nearly dependent, and so leave something below
    the diagonal, the rest of the matrix is factored again. The first one is always good.
    """
    size, done = len(x), 0
    t, u = x.astype(C128), np.eye(size, dtype=C128)
    negligible = 4 * size * np.finfo(C128).eps * np.abs(x).max()
    while done < size:
        rest = t[done:, done:]
        basis, _ = np.linalg.qr(np.linalg.eig(rest if rest.imag.any() else rest.real).eigenvectors)
        t[:, done:], u[:, done:] = t[:, done:] @ basis, u[:, done:] @ basis
        t[done:] = adjoint_of(basis) @ t[done:]
        residues = np.abs(np.tril(t, -1)).max(axis=0)
        done = next((column for column in range(done + 1, size) if residues[column] > negligible), size)
    # Rounding must not push a negative eigenvalue to the lower side of the branch cut.
    values = t.diagonal()
    is_real = np.abs(values.imag) <= np.where(values.real < 0, negligible, 0)
    return u, np.triu(t, 1) + np.diag(np.where(is_real, values.real, values))


def _triangular_sqrt(t: np.ndarray) -> np.ndarray:
    """The square root of an upper triangular matrix, by Björck and Hammarling's recurrence, a diagonal at a time."""
    roots = np.sqrt(t.diagonal())
    result = np.diag(roots)
    for offset in range(1, len(t)):
        known = np.einsum("ik,ki->i", result[:-offset], result[:, offset:])
        np.fill_diagonal(result[:, offset:], (t.diagonal(offset) - known) / (roots[:-offset] + roots[offset:]))
    return result


def _triangular_log(t: np.ndarray) -> np.ndarray:
    """Takes square roots until the matrix is near the identity, then integrates x / (1 + sx) over s in [0, 1]."""
    if not t.diagonal().all():
        return np.full_like(t, np.nan)
    identity, root, halvings = np.eye(len(t)), t, 0
    while np.linalg.norm(root - identity, 1) > _PADE_RADIUS:
        root, halvings = _triangular_sqrt(root), halvings + 1
    x = root - identity
    nodes, weights = np.polynomial.legendre.leggauss(_PADE_DEGREE)
    terms = [substitute(identity + (node + 1) / 2 * x, x, lower=False) for node in nodes]
    result = np.tensordot(weights, terms, 1) * np.exp2(halvings - 1)
    np.fill_diagonal(result, np.log(t.diagonal()))
    return result


@np.errstate(all="ignore")
def _apply(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """A function of triangular matrices, extended to all. A real matrix whose result would be complex gives NaN."""

    def of_matrix(matrix: np.ndarray) -> np.ndarray:
        if not np.isfinite(matrix).all():
            return np.array(np.nan)
        u, t = _schur(matrix)
        result = u @ function(t) @ adjoint_of(u)
        if is_complex(x.dtype):
            return result
        has_negative_eigenvalue = ((t.diagonal().real < 0) & (t.diagonal().imag == 0)).any()
        return np.array(np.nan) if has_negative_eigenvalue else result.real

    return per_matrix(of_matrix, x.shape[-2:], square_matrices(x)).astype(x.dtype)


@matrix_op("MatrixSquareRoot")
def square_root(x: np.ndarray) -> np.ndarray:
    return _apply(_triangular_sqrt, x)


@matrix_op("MatrixLogarithm")
def logarithm(x: np.ndarray) -> np.ndarray:
    return _apply(_triangular_log, x)


def _exponential(x: np.ndarray) -> np.ndarray:
    """Halves the matrix until its Taylor series is short, and squares the result as often."""
    halvings = max(math.frexp(np.linalg.norm(x, 1))[1], 0)
    small, identity = x * np.exp2(-halvings), np.eye(len(x))
    result = identity
    for degree in range(_TAYLOR_DEGREE, 0, -1):
        result = identity + small @ result / degree
    return np.linalg.matrix_power(result, 2**halvings)


@matrix_op("MatrixExponential")
def exponential(x: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return per_matrix(_exponential, x.shape[-2:], square_matrices(x)).astype(x.dtype)
