"""Reductions over the rows that share a segment id."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import I64, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.gathers import take
from tensorkiln.ops.array.operands import (
    checked_shape,
    count_of,
    neighbours,
    require_least_rank,
    require_rank,
    with_leading_shape,
    with_rank,
)
from tensorkiln.ops.array.scatters import occurrences
from tensorkiln.ops.array.selection import distinct
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Operand, Tensor

_BLOCK = 1024  # the rows of a long segment that are summed on their own first


def reduce_segments(data: Tensor, ids: Tensor, count: Dim, combine: str, initial: Operand) -> Tensor:
    """Row `i` combines `initial` with the slices of `data` whose id is `i`. Ids outside `[0, count)` are dropped."""
    data = with_leading_shape(data, ids.shape, "data")
    start = p.full(checked_shape([count, *data.shape[ids.rank :]]), initial, data.dtype)
    return p.scatter(start, data, ids, combine=combine)


def _sum_sorted(rows: Tensor, ids: Tensor, count: Dim) -> Tensor:
    """The sum of each segment, for ids that ascend within `[0, count)`.

    Added one by one, a million float32 terms would be 1% off. So a block of rows that lies within one segment is summed
    into a spare row, which is then added to the segment's.
    """
    length = ids.shape[0]
    if dtypes.is_integer(rows.dtype) or sizes.greatest(length) <= _BLOCK:
        return reduce_segments(rows, ids, count, "add", 0)
    starts = p.iota(sizes.ceil_div(length, _BLOCK)) * _BLOCK
    owners, block = p.gather(ids, starts), p.iota(length) // _BLOCK
    is_in_one_segment = p.gather(p.eq(owners, p.gather(ids, starts + (_BLOCK - 1))), block)
    targets = p.select(is_in_one_segment, count + block, p.convert(ids, I64))
    sums = reduce_segments(rows, targets, count + starts.size, "add", 0)
    return p.scatter(p.slice_axis(sums, 0, 0, count), p.slice_axis(sums, 0, count, starts.size), owners, combine="add")


def _finite_identity(combine: str, dtype: DType) -> Operand:
    """The value of an empty unsorted segment. For a maximum or a minimum it is finite, as in TensorFlow."""
    if combine in ("max", "min") and dtypes.is_float(dtype):
        greatest = float(dtypes.float_info(dtype).max)
        return greatest if combine == "min" else -greatest
    return p.identity(combine, dtype)


def _given_count(ids: Tensor, num_segments: Tensor) -> Dim:
    count = count_of(num_segments, "num_segments")
    p.check(p.convert(ids, I64) < count, "a segment id is not below the number of segments, {}", count)
    return count


def _sorted_count(ids: Tensor, num_segments: Tensor | None) -> Dim:
    """How many segments there are. Requires that the ids ascend from 0 or more."""
    require_rank(ids, 1, "segment_ids")
    p.check(ids >= 0, "segment ids must not be negative")
    p.check(p.le(*neighbours(ids)), "segment ids must be sorted")
    if num_segments is None:
        return sizes.maximum(p.size_of(p.maximum(p.reduce_max(ids), -1)) + 1, 0)
    return _given_count(ids, num_segments)


def _define_reductions(name: str, combine: str) -> None:
    @tf_op(f"UnsortedSegment{name}", f"Segment{name}V2")
    def unsorted_segment(data: Tensor, segment_ids: Tensor, num_segments: Tensor) -> Tensor:
        count = _given_count(segment_ids, num_segments)
        return reduce_segments(data, segment_ids, count, combine, _finite_identity(combine, data.dtype))

    @tf_op(f"Segment{name}")
    def sorted_segment(data: Tensor, segment_ids: Tensor) -> Tensor:
        count = _sorted_count(segment_ids, None)
        if combine == "add":
            return _sum_sorted(data, segment_ids, count)
        result = reduce_segments(data, segment_ids, count, combine, p.identity(combine, data.dtype))
        if combine == "mul":
            return result
        # The maximum or minimum of an empty sorted segment is 0.
        return p.select(with_rank(occurrences(segment_ids, count) > 0, result.rank), result, 0)


_define_reductions("Sum", "add")
_define_reductions("Prod", "mul")
_define_reductions("Max", "max")
_define_reductions("Min", "min")


def _weighted(rows: Tensor, ids: Tensor, count: Dim, kind: str) -> Tensor:
    """`rows`, one for each segment, divided by the segment's length (Mean), by its root (SqrtN), or not at all."""
    if kind == "Sum":
        return rows
    lengths = with_rank(p.convert(p.maximum(occurrences(ids, count), 1), rows.dtype), rows.rank)
    return rows / (lengths if kind == "Mean" else p.sqrt(lengths))


def _sorted_average(rows: Tensor, ids: Tensor, num_segments: Tensor | None, kind: str) -> Tensor:
    count = _sorted_count(ids, num_segments)
    totals = _sum_sorted(p.convert(rows, dtypes.widened(rows.dtype)), ids, count)
    return p.convert(_weighted(totals, ids, count, kind), rows.dtype)


@tf_op("SegmentMean")
def segment_mean(data: Tensor, segment_ids: Tensor) -> Tensor:
    return _sorted_average(data, segment_ids, None, "Mean")


def _row_gradients(grad: Tensor, indices: Tensor, ids: Tensor, rows: Dim, kind: str) -> Tensor:
    """What each of the gathered rows gets of its segment's gradient."""
    require_least_rank(grad, 1, "the gradient")
    require_rank(indices, 1, "indices")
    p.check_indices(indices, rows)
    ids = p.with_shape(ids, indices.shape, "segment ids")
    return take(_weighted(p.convert(grad, dtypes.widened(grad.dtype)), ids, grad.shape[0], kind), ids)


def _define_sparse_reductions(kind: str) -> None:
    @tf_op(f"SparseSegment{kind}", f"SparseSegment{kind}WithNumSegments")
    def sparse_segment(
        data: Tensor, indices: Tensor, segment_ids: Tensor, num_segments: Tensor | None = None
    ) -> Tensor:
        require_rank(indices, 1, "indices")
        return _sorted_average(take(data, indices), segment_ids, num_segments, kind)

    @tf_op(f"SparseSegment{kind}Grad")
    def dense_gradient(grad: Tensor, indices: Tensor, segment_ids: Tensor, output_dim0: Tensor) -> Tensor:
        rows = count_of(output_dim0, "output_dim0")
        shares = _row_gradients(grad, indices, segment_ids, rows, kind)
        return p.convert(reduce_segments(shares, indices, rows, "add", 0), grad.dtype)

    @tf_op(f"SparseSegment{kind}GradV2")
    def sparse_gradient(
        grad: Tensor, indices: Tensor, segment_ids: Tensor, dense_output_dim0: Tensor
    ) -> tuple[Tensor, Tensor]:
        shares = _row_gradients(grad, indices, segment_ids, count_of(dense_output_dim0, "dense_output_dim0"), kind)
        order = p.argsort(indices)
        touched, which = distinct(p.gather(indices, order))
        totals = reduce_segments(p.gather(shares, order), which, touched.shape[0], "add", 0)
        return p.convert(totals, grad.dtype), touched


_define_sparse_reductions("Sum")
_define_sparse_reductions("Mean")
_define_sparse_reductions("SqrtN")
