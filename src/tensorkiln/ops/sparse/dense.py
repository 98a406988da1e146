"""Native ops between a sparse tensor and a dense one."""

from __future__ import annotations

from collections.abc import Callable

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I64, widened
from tensorkiln.ops.array.counting import count_bins
from tensorkiln.ops.array.operands import checked_shape, neighbours, require_rank, shape_from
from tensorkiln.ops.array.scatters import check_coordinates, ravel
from tensorkiln.ops.array.searching import bisect
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.arithmetic import divide
from tensorkiln.primitives import Dims, Tensor


def entries(indices: Tensor, values: Tensor, shape: Dims) -> tuple[list[Tensor], Tensor]:
    """The coordinates and the values of a sparse tensor, which must agree and lie in its shape."""
    require_rank(values, 1, "the values of a sparse tensor")
    p.require(len(shape) > 0, "a sparse tensor must have at least one axis")
    columns = p.unstack(p.with_shape(indices, (values.shape[0], len(shape)), "indices"), 1)
    check_coordinates(columns, shape)
    return columns, values


@tf_op("SparseToDense")
def sparse_to_dense(
    sparse_indices: Tensor,
    output_shape: Tensor,
    sparse_values: Tensor,
    default_value: Tensor,
    *,
    validate_indices: bool,
) -> Tensor:
    p.require(sparse_indices.rank <= 2, "indices must have at most 2 axes, not shape {}", sparse_indices.shape)
    require_rank(default_value, 0, "default_value")
    shape, indices = shape_from(output_shape), p.reshape(sparse_indices, (*sparse_indices.shape, 1, 1)[:2])
    values = sparse_values if sparse_values.rank else p.broadcast(sparse_values, indices.shape[:1])
    if not shape:
        p.with_shape(indices, (values.shape[0], 0), "indices")
        p.require(not validate_indices or values.size <= 1, "a scalar has only one element")
        return p.concat([p.expand_dims(default_value, 0), values])[-1]
    columns, values = entries(indices, values, shape)
    if validate_indices:
        p.check(p.lt(*neighbours(ravel(columns, shape))), "the indices are out of order, or repeated")
    return p.scatter(p.broadcast(default_value, shape), values, *columns)


@tf_op("SparseTensorDenseAdd")
def sparse_tensor_dense_add(a_indices: Tensor, a_values: Tensor, a_shape: Tensor, b: Tensor) -> Tensor:
    p.with_shape(b, shape_from(a_shape), "a dense operand")
    columns, values = entries(a_indices, a_values, b.shape)
    return p.scatter(b, values, *columns, combine="add")


@tf_op("SparseTensorDenseMatMul")
def sparse_tensor_dense_mat_mul(
    a_indices: Tensor, a_values: Tensor, a_shape: Tensor, b: Tensor, *, adjoint_a: bool, adjoint_b: bool
) -> Tensor:
    require_rank(b, 2, "the dense operand")
    shape = shape_from(p.with_shape(a_shape, [2], "a shape"))
    columns, values = entries(a_indices, a_values, shape)
    if adjoint_a:
        shape, columns, values = shape[::-1], columns[::-1], p.conj(values)
    if adjoint_b:
        b = p.conj(p.transpose(b, (1, 0)))
    p.require(sizes.equal(shape[1], b.shape[0]), "inner sizes differ: shapes {} and {}", shape, b.shape)
    wide = widened(b.dtype)
    products = p.convert(p.expand_dims(values, 1), wide) * p.convert(p.gather(b, columns[1]), wide)
    start = p.zeros(checked_shape([shape[0], b.shape[1]]), wide)
    return p.convert(p.scatter(start, products, columns[0], combine="add"), b.dtype)


def _define_elementwise(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @tf_op(name)
    def elementwise(sp_indices: Tensor, sp_values: Tensor, sp_shape: Tensor, dense: Tensor) -> Tensor:
        shape = shape_from(sp_shape)
        columns, values = entries(sp_indices, sp_values, shape)
        p.require(dense.rank <= len(shape), "shape {} does not broadcast to {}", dense.shape, shape)
        for have, want in zip(dense.shape[::-1], shape[::-1], strict=False):
            broadcasts = sizes.any_of(sizes.equal(have, 1), sizes.equal(have, want))
            p.require(broadcasts, "shape {} does not broadcast to {}", dense.shape, shape)
        # Gathering clamps its indices, which broadcasts the axes of size 1.
        return function(values, p.gather(dense, *columns[-dense.rank :]) if dense.rank else dense)


_define_elementwise("SparseDenseCwiseAdd", p.add)
_define_elementwise("SparseDenseCwiseMul", p.mul)
_define_elementwise("SparseDenseCwiseDiv", divide)


@tf_op("SparseBincount")
def sparse_bincount(
    indices: Tensor, values: Tensor, dense_shape: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool
) -> Tensor:
    shape = shape_from(dense_shape)
    columns, values = entries(indices, values, shape)
    return count_bins(values, size, weights, binary_output, (columns[0], shape[0]) if len(shape) > 1 else None)


@tf_op("RaggedBincount")
def ragged_bincount(splits: Tensor, values: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool) -> Tensor:
    require_rank(splits, 1, "splits")
    p.require(splits.shape[0] > 0, "splits must not be empty")
    spans_values = p.eq(splits[0], 0) & p.eq(splits[-1], values.size)
    p.check(spans_values, "splits must run from 0 to the number of values, {}", values.size)
    rows = bisect(splits, p.reshape(p.iota(values.size, I64), values.shape), right=True) - 1
    return count_bins(values, size, weights, binary_output, (rows, sizes.maximum(splits.shape[0] - 1, 0)))
