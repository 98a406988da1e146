"""What the kernels on batches of matrices share."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from tensorkiln.ir import dtypes
from tensorkiln.ops.core.registry import host_op
from tensorkiln.primitives import require

matrix_op = functools.partial(host_op, reason="dense factorisations are left to LAPACK")


def matrices(x: np.ndarray) -> np.ndarray:
    """`x`, checked, in a dtype that LAPACK takes."""
    require(x.ndim >= 2, "expected a batch of matrices, not shape {}", x.shape)
    return x.astype(dtypes.widened(x.dtype), copy=False)


def square_matrices(x: np.ndarray) -> np.ndarray:
    x = matrices(x)
    require(x.shape[-1] == x.shape[-2], "the matrices must be square, not of shape {}", x.shape)
    return x


def adjoint_of(x: np.ndarray) -> np.ndarray:
    return x.mT.conj()


def per_matrix(function: Callable[..., np.ndarray], shape: tuple[int, ...], *operands: np.ndarray) -> np.ndarray:
    """Apply a function that NumPy does not batch to each matrix in turn. `shape` is that of one result."""
    results = np.zeros((*operands[0].shape[:-2], *shape), operands[0].dtype)
    for index in np.ndindex(results.shape[:-2]) if results.size else ():
        results[index] = function(*(operand[index] for operand in operands))
    return results
