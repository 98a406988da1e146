import functools
import itertools

import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow

from tensorkiln.ops.linalg import functions

ops = tf.raw_ops
matches = functools.partial(assert_matches_tensorflow, symbolic=True)
FLAGS = list(itertools.product([False, True], repeat=2))
DTYPES = [np.float64, np.complex128]


def sample(shape, dtype=np.float64):
    real, imaginary = np.random.default_rng(sum(shape)).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def positive_definite(x):
    return x @ x.mT.conj() + np.eye(x.shape[-1], dtype=x.dtype)


@pytest.mark.parametrize("shape", [(2, 5, 5), (1, 1), (0, 3, 3), (2, 0, 0)])
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_square_matrices(dtype, shape):
    def function(x, definite):
        factors = [ops.Cholesky(input=definite), ops.Lu(input=x), ops.MatrixSquareRoot(input=definite)]
        inverses = [ops.MatrixInverse(input=x, adjoint=True), ops.MatrixSolve(matrix=definite, rhs=x)]
        return [*factors, *inverses, ops.MatrixDeterminant(input=x), ops.LogMatrixDeterminant(input=x)]

    x = sample(shape, dtype)
    matches(function, x, positive_definite(x))


@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 4)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_rectangular_matrices(dtype, shape):
    def function(x, rhs):
        values, left, right = ops.Svd(input=x)
        solutions = [ops.MatrixSolveLs(matrix=x, rhs=rhs, l2_regularizer=0.5, fast=fast) for fast in (False, True)]
        singular = [(left * values[..., None, :]) @ tf.linalg.adjoint(right), ops.Svd(input=x, compute_uv=False).s]
        return [*solutions, *singular, ops.Qr(input=x), ops.Qr(input=x, full_matrices=True)]

    matches(function, sample(shape, dtype), sample((*shape[:-1], 2), dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_eigenvectors_up_to_their_phase(dtype):
    def function(x, definite):
        values, vectors = ops.SelfAdjointEigV2(input=definite)
        general, directions = ops.Eig(input=x, Tout=tf.complex128)
        return (
            values,
            tf.abs(vectors),
            tf.sort(tf.abs(general)),
            tf.cast(x, tf.complex128) @ directions - directions * general[:, None],
        )

    x = sample((2, 4, 4), dtype)
    matches(function, x, np.tril(positive_definite(x)))


def test_cholesky_gradient():
    matches(lambda x, dy: ops.CholeskyGrad(l=x, grad=dy), sample((2, 4, 4)), sample((2, 4, 5))[..., :4])


@pytest.mark.parametrize("dtype", DTYPES)
def test_triangular_systems_broadcast(dtype):
    def function(matrix, rhs):
        solvers = [(ops.MatrixTriangularSolve, matrix), (ops.BandedTriangularSolve, matrix[..., :3, :])]
        return [f(matrix=x, rhs=rhs, lower=lower, adjoint=adjoint) for f, x in solvers for lower, adjoint in FLAGS]

    matches(function, sample((2, 1, 5, 5), dtype), sample((3, 5, 2), dtype))


@pytest.mark.parametrize(("dtype", "size"), [(np.float64, 1), (np.float64, 6), (np.complex128, 4)])
def test_tridiagonal_systems(dtype, size):
    def function(diagonals, rhs):
        above, main, below = tf.split(diagonals, 3, -2)
        solutions = [ops.TridiagonalSolve(diagonals=diagonals, rhs=rhs, partial_pivoting=on) for on in (False, True)]
        return [*solutions, ops.TridiagonalMatMul(superdiag=above, maindiag=main, subdiag=below, rhs=rhs)]

    matches(function, sample((2, 3, size), dtype), sample((2, size, 2), dtype), require_native=True)


def test_singular_matrices_that_are_no_error():
    def function(ones, sides):
        tridiagonal = [ops.TridiagonalSolve(diagonals=ones, rhs=sides, perturb_singular=on) for on in (False, True)]
        factor = tf.linalg.band_part(ops.Cholesky(input=-sides), -1, 0)
        return [*tridiagonal, factor, ops.MatrixSquareRoot(input=-sides), ops.LogMatrixDeterminant(input=ones[:2])]

    matches(function, np.ones((3, 2)), np.eye(2))


@pytest.mark.parametrize(
    "x",
    [
        sample((6, 6), np.complex128),
        positive_definite(sample((6, 6))),
        sample((4, 4)) @ (2 * np.eye(4) + np.eye(4, k=1)) @ np.linalg.inv(sample((4, 4))),
        3 * np.eye(5) + np.eye(5, k=-1),
    ],
    ids=["general", "definite", "nearly defective", "defective"],
)
def test_matrix_functions(x):
    root = functions.square_root(x)
    np.testing.assert_allclose(root @ root, x, atol=1e-12)
    np.testing.assert_allclose(functions.exponential(x), scipy.linalg.expm(x), rtol=1e-11, atol=1e-12)
    matches(lambda x: [ops.MatrixSquareRoot(input=x), ops.MatrixLogarithm(input=tf.cast(x, tf.complex128))], x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.MatrixInverse(input=x),
        lambda x: ops.MatrixInverse(input=x * np.nan),
        lambda x: ops.MatrixSolve(matrix=x, rhs=x),
        lambda x: ops.MatrixSolve(matrix=x, rhs=x[:1]),
        lambda x: ops.Lu(input=x),
        lambda x: ops.Cholesky(input=x[:1]),
        lambda x: ops.MatrixDeterminant(input=x[0]),
        lambda x: ops.SelfAdjointEigV2(input=x * np.nan),
        lambda x: ops.MatrixSolveLs(matrix=x * 0, rhs=x, l2_regularizer=0.0),
        lambda x: ops.BandedTriangularSolve(matrix=x * 0, rhs=x),
        lambda x: ops.TridiagonalSolve(diagonals=x, rhs=x[:2]),
    ],
)
def test_errors(function):
    assert_fails_like_tensorflow(function, np.ones((3, 3)), symbolic=True)
