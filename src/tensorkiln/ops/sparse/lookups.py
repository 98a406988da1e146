"""The native ops that prepare sparse ids for an embedding lookup: reshaping, and filling empty rows."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import BOOL, I64
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.gathers import take
from tensorkiln.ops.array.operands import count_of, flatten, require_rank, shape_from, vector_sizes
from tensorkiln.ops.array.scatters import occurrences, ravel, unravel
from tensorkiln.ops.array.selection import count_true
from tensorkiln.ops.array.shapes import resolve_shape
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor


@tf_op("SparseReshape")
def sparse_reshape(input_indices: Tensor, input_shape: Tensor, new_shape: Tensor) -> tuple[Tensor, Tensor]:
    require_rank(input_indices, 2, "indices")
    old, wanted = shape_from(input_shape), vector_sizes(new_shape, "the new shape")
    new, count = resolve_shape(old, wanted), input_indices.shape[0]
    # The product is negative if a size is left open, unless another one is 0.
    for size in wanted:
        inferable = sizes.any_of(size >= 0, sizes.product(wanted) < 0)
        p.require(inferable, "cannot infer the missing size of {} beside a size of 0", wanted)
    indices = p.with_shape(input_indices, (count, len(old)), "indices")
    if new != old:
        flat = ravel(p.unstack(indices, 1), old) if old else p.zeros([count], I64)
        indices = p.stack(unravel(flat, new), 1) if new else p.zeros((count, 0), I64)
    return indices, p.from_sizes(new, I64)


def _ranks(keys: Tensor) -> Tensor:
    """Each key's place in their stable order. Rows nearly always come in order, and then no sort is needed."""
    places = p.iota(keys.shape[0])
    is_disordered = p.reduce_max(p.gather(keys, places - 1) > keys)
    return p.case(is_disordered, [lambda: [places], lambda: [p.scatter(places, places, p.argsort(keys))]])[0]


def _fill_empty_rows(indices: Tensor, values: Tensor, row_count: Dim, default: Tensor) -> tuple[Tensor, ...]:
    """The entries in the order of their rows, with one more at the start of each row that had none."""
    require_rank(default, 0, "default_value")
    count, rank = indices.shape
    rows = indices[:, 0]
    p.check_indices(rows, row_count, "row")
    lengths = occurrences(rows, row_count)
    is_empty = p.eq(lengths, 0)
    added = p.scan(p.convert(is_empty, I64), "add", 0)
    places = _ranks(rows) + p.gather(added, rows)
    total = count + count_true(is_empty)
    # Each row's last place gets the index [row, 0, ...]. Real entries then overwrite all but those of empty rows.
    last_places = p.scan(lengths, "add", 0) + added - 1
    fillers = p.scatter(p.zeros((total, rank), I64), p.iota(row_count), last_places, p.constant(0, I64))
    filled_values = p.scatter(p.broadcast(default, [total]), p.with_shape(values, [count], "values"), places)
    return p.scatter(fillers, indices, places), filled_values, is_empty, places


@tf_op("SparseFillEmptyRows")
def sparse_fill_empty_rows(
    indices: Tensor, values: Tensor, dense_shape: Tensor, default_value: Tensor
) -> tuple[Tensor, ...]:
    require_rank(indices, 2, "indices")
    require_rank(dense_shape, 1, "dense_shape")
    rank = p.static(dense_shape.shape[0])
    p.require(rank > 0, "a sparse tensor must have at least one axis")
    indices = p.with_shape(indices, (indices.shape[0], rank), "indices")
    return _fill_empty_rows(indices, values, count_of(dense_shape[0], "the number of rows"), default_value)


@tf_op("RaggedFillEmptyRows")
def ragged_fill_empty_rows(
    value_rowids: Tensor, values: Tensor, nrows: Tensor, default_value: Tensor
) -> tuple[Tensor, ...]:
    require_rank(value_rowids, 1, "value_rowids")
    indices, *rest = _fill_empty_rows(p.expand_dims(value_rowids, 1), values, count_of(nrows, "nrows"), default_value)
    return flatten(indices), *rest


@tf_op("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad")
def fill_empty_rows_grad(reverse_index_map: Tensor, grad_values: Tensor) -> tuple[Tensor, Tensor]:
    require_rank(reverse_index_map, 1, "reverse_index_map")
    require_rank(grad_values, 1, "grad_values")
    was_added = p.scatter(p.full(grad_values.shape, True, BOOL), p.constant(False), reverse_index_map)
    return take(grad_values, reverse_index_map), p.reduce_sum(p.select(was_added, grad_values, 0))
