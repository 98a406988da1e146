"""Matrix products."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor


def _transposed(x: Tensor) -> Tensor:
    return p.move_axis(x, -1, -2)


@tf_op("MatMul")
def mat_mul(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    p.require(a.rank == b.rank == 2, "expected two matrices, not shapes {} and {}", a.shape, b.shape)
    return p.dot(_transposed(a) if transpose_a else a, _transposed(b) if transpose_b else b)


@tf_op("SparseMatMul")
def sparse_mat_mul(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    """The operands are dense: their sparseness is only a hint."""
    return mat_mul(p.convert(a, dtypes.F32), p.convert(b, dtypes.F32), transpose_a=transpose_a, transpose_b=transpose_b)


@tf_op("BatchMatMulV2", "BatchMatMulV3")
def batch_mat_mul(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool, Tout: DType | None = None) -> Tensor:
    if Tout is not None:  # the third version's operands may differ in type
        x, y = p.convert(x, Tout), p.convert(y, Tout)
    p.require(min(x.rank, y.rank) >= 2, "expected batches of matrices, not shapes {} and {}", x.shape, y.shape)
    if x.rank >= y.rank and all(size == 1 for size in y.shape[:-2]):
        y = p.reshape(y, y.shape[-2:])  # one matrix serves every row
    return p.dot(p.conj(_transposed(x)) if adj_x else x, p.conj(_transposed(y)) if adj_y else y)


@tf_op("BatchMatMul")
def batch_mat_mul_without_broadcasting(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool) -> Tensor:
    y = p.with_shape(y, (*x.shape[:-2], *y.shape[-2:]), "a second operand")
    return batch_mat_mul(x, y, adj_x=adj_x, adj_y=adj_y)
