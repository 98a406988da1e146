"""Ops that pick elements by indices that come from data."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ops.array.operands import require_least_rank, require_rank, with_leading_shape, with_rank, zero
from tensorkiln.ops.array.scatters import check_coordinates, coordinates, ignores_bad_indices, inside
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor


def gather_in_rows(x: Tensor, indices: Tensor) -> Tensor:
    """NumPy's `take_along_axis` on the last axis, for indices that are in range."""
    return p.gather(x, *(p.positions(indices.shape, axis) for axis in range(x.rank - 1)), indices)


def _gather_batches(params: Tensor, indices: Tensor, axis: int, batch_dims: int) -> Tensor:
    """A gather in which the first `batch_dims` axes of `indices` pair up with those of `params`."""
    outer, picked = params.shape[:axis], indices.shape[batch_dims:]
    indices = p.reshape(indices, (*outer[:batch_dims], *[1] * (axis - batch_dims), *picked))
    return p.gather(params, *(p.positions((*outer, *picked), at) for at in range(axis)), indices)


def take(params: Tensor, indices: Tensor, axis: int = 0, batch_dims: int = 0) -> Tensor:
    """TensorFlow's `gather`. An index out of range is an error."""
    require_least_rank(params, 1, "params")
    axis = p.normalize_axis(axis, params.rank)
    if batch_dims:
        p.require(abs(batch_dims) <= indices.rank, "batch_dims {} exceeds the indices' rank", batch_dims)
        batch_dims = batch_dims + indices.rank if batch_dims < 0 else batch_dims
        p.require(batch_dims <= axis, "batch_dims {} must not exceed the axis {}", batch_dims, axis)
        indices = with_leading_shape(indices, params.shape[:batch_dims], "indices")
    shape = (*params.shape[:axis], *indices.shape[batch_dims:], *params.shape[axis + 1 :])
    if 0 in shape:
        return p.zeros(shape, params.dtype)
    p.check_indices(indices, params.shape[axis])
    if not indices.rank:
        return p.reshape(p.slice_axis(params, axis, p.size_of(indices), 1), shape)
    return _gather_batches(params, indices, axis, batch_dims) if batch_dims else p.gather(params, indices, axis=axis)


@tf_op("Gather", "GatherV2")
def gather(params: Tensor, indices: Tensor, axis: Tensor | None = None, *, batch_dims: int = 0) -> Tensor:
    if axis is not None:
        require_rank(axis, 0, "the axis")
    return take(params, indices, 0 if axis is None else p.int_of(axis), batch_dims)


@tf_op("GatherNd")
def gather_nd(params: Tensor, indices: Tensor, *, bad_indices_policy: str = "") -> Tensor:
    require_least_rank(params, 1, "params")
    columns = coordinates(indices, params.shape)
    count = sizes.product(indices.shape[:-1])
    p.require(sizes.any_of(count <= 0, params.size > 0), "cannot gather from the empty shape {}", params.shape)
    if not columns:
        return p.broadcast(params, (*indices.shape[:-1], *params.shape))
    if not ignores_bad_indices(bad_indices_policy):
        check_coordinates(columns, params.shape)
        return p.gather(params, *columns)
    picked = p.gather(params, *columns)
    return p.select(with_rank(inside(columns, params.shape), picked.rank), picked, zero(params.dtype))
