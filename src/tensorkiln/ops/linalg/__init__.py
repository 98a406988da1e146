"""Linear algebra on batches of matrices.

`factorisations`, `solvers` and `functions` are host kernels over NumPy's LAPACK, and share the checks in `matrices`.
The ops in `banded` are definitions over primitives.
"""
