"""XLA's decompositions. It iterates to a tolerance where LAPACK converges fully, and a vector's sign may differ."""

from __future__ import annotations

import numpy as np

from tensorkiln.ops.linalg import factorisations
from tensorkiln.ops.linalg.matrices import adjoint_of, matrix_op, square_matrices


@matrix_op("XlaSelfAdjointEig")
def self_adjoint_eig(a: np.ndarray, *, lower: bool) -> tuple[np.ndarray, np.ndarray]:
    a = square_matrices(a)
    return factorisations.self_adjoint_eig(a if lower else adjoint_of(a), compute_v=True)


@matrix_op("XlaSvd")
def svd(a: np.ndarray) -> tuple[np.ndarray, ...]:
    return factorisations.svd(a, compute_uv=True, full_matrices=True)
