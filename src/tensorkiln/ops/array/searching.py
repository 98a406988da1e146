"""Ops that sort, rank and search."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, F64, I32, I64, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.gathers import gather_in_rows
from tensorkiln.ops.array.operands import (
    count_of,
    flatten,
    pad_axis,
    require_least_rank,
    require_rank,
    scalar_size,
    with_leading_shape,
)
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor, Tensors

_MOST_BOUNDARIES_SCANNED = 64  # comparing with each is vectorised, and beats bisection up to about here
_VECTOR_TILE, _MATRIX_TILE = 1024, 128  # of a TPU


def _first_sorted(x: Tensor, count: Dim, descending: bool) -> tuple[Tensor, Tensor]:
    require_least_rank(x, 1, "the input")
    p.require(count <= x.shape[-1], "cannot pick {} of {} elements", count, x.shape[-1])
    indices = p.argsort(x, count, descending)
    return gather_in_rows(x, indices), indices


@tf_op("TopKV2")
def top_k_v2(input: Tensor, k: Tensor, *, index_type: DType) -> tuple[Tensor, Tensor]:
    values, indices = _first_sorted(input, count_of(k, "k"), descending=True)
    return values, p.convert(indices, index_type)


@tf_op("TopK")
def top_k(input: Tensor, *, k: int) -> tuple[Tensor, Tensor]:
    return top_k_v2(input, p.constant(k), index_type=I32)


@tf_op("NthElement")
def nth_element(input: Tensor, n: Tensor, *, reverse: bool) -> Tensor:
    values, _ = _first_sorted(input, count_of(n, "n") + 1, descending=reverse)
    return values[..., -1]


@tf_op("InTopKV2")
def in_top_k_v2(predictions: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    require_rank(predictions, 2, "predictions")
    targets = p.convert(p.with_shape(targets, predictions.shape[:1], "targets"), I64)
    score = gather_in_rows(predictions, p.expand_dims(targets, 1))
    better = p.reduce_sum(p.convert(predictions > score, I32), 1)
    finite = p.reduce_min(abs(predictions) < float("inf"), 1)
    return finite & (targets >= 0) & (targets < predictions.shape[1]) & (p.convert(better, I64) < scalar_size(k, "k"))


@tf_op("InTopK")
def in_top_k(predictions: Tensor, targets: Tensor, *, k: int) -> Tensor:
    return in_top_k_v2(predictions, targets, p.constant(k))


def _comes_after(values: Tensor, items: Tensor, right: bool) -> Tensor:
    """Whether each value belongs after its item. Only `<` is used, as in C++, so NaN goes to the far right or left."""
    return ~(values < items) if right else items < values


def bisect(ordered: Tensor, values: Tensor, right: bool) -> Tensor:
    """Where each value would go in the vector `ordered`, or in its own row of that matrix."""
    length = ordered.shape[-1]
    ordered = pad_axis(ordered, -1, 0, 1)  # so that the gather below never meets an empty axis

    def halve(state: Tensors) -> Tensors:
        longest, low, high = state
        middle = (low + high) >> 1
        after = (low < high) & _comes_after(values, gather_in_rows(ordered, middle), right)
        return [longest >> 1, p.select(after, middle + 1, low), p.select(after, high, middle)]

    start = [p.as_tensor(length, I64), p.zeros(values.shape, I64), p.full(values.shape, length, I64)]
    return p.while_loop(lambda state: state[0] > 0, halve, start)[1]


def _define_bound(name: str, right: bool) -> None:
    @tf_op(name)
    def bound(sorted_inputs: Tensor, values: Tensor, *, out_type: DType) -> Tensor:
        require_rank(sorted_inputs, 2, "sorted_inputs")
        require_rank(values, 2, "values")
        values = with_leading_shape(values, sorted_inputs.shape[:1], "values")
        return p.convert(bisect(sorted_inputs, values, right), out_type)


_define_bound("LowerBound", right=False)
_define_bound("UpperBound", right=True)


@tf_op("Bucketize")
def bucketize(input: Tensor, *, boundaries: Sequence[float]) -> Tensor:
    p.require(list(boundaries) == sorted(boundaries), "the boundaries must be sorted")
    values = p.convert(input, F64 if input.dtype == F64 else F32)
    edges = p.convert(p.constant(boundaries, F32), values.dtype)
    if len(boundaries) > _MOST_BOUNDARIES_SCANNED:
        return p.convert(bisect(edges, values, right=True), I32)
    return p.reduce_sum(p.convert(_comes_after(p.expand_dims(values, -1), edges, right=True), I32), -1)


@tf_op("BoostedTreesBucketize")
def boosted_trees_bucketize(float_values: Tensors, bucket_boundaries: Tensors) -> Tensors:
    """Unlike in `Bucketize`, a boundary belongs to the bucket below it, and the last bucket has no upper end."""
    buckets = []
    for values, edges in zip(float_values, bucket_boundaries, strict=True):
        require_rank(edges, 1, "the boundaries")
        require_least_rank(values, 1, "a feature")
        p.require(sizes.equal(values.size, values.shape[0]), "a feature of shape {} is not a vector", values.shape)
        found = bisect(edges, flatten(values), right=False)
        buckets.append(p.convert(p.minimum(found, sizes.maximum(edges.shape[0] - 1, 0)), I32))
    return buckets


def _candidate_count(size: int, whole_size: int, tile: int, k: int, recall_target: float) -> int:
    """How many candidates a TPU would keep of `size` elements, which are a shard of `whole_size`.

    A CPU keeps the best ones, but must give a result of the same shape.
    """
    if size <= tile:
        return size
    p.require(whole_size >= size, "reduction_input_size_override is less than the input's size, {}", size)
    if k == 1:
        return tile
    if recall_target == 1:
        return size
    needed = min(max(int((1 - k) / math.log(recall_target)), tile), size)
    tiles = -(-size // tile)
    halvings = min((whole_size // needed).bit_length() - 1, (size // tile - 1).bit_length())
    return -(-tiles >> halvings) * tile if halvings else size


@tf_op("ApproxTopK")
def approx_top_k(
    input: Tensor,
    *,
    k: int,
    reduction_dimension: int,
    recall_target: float,
    is_max_k: bool,
    reduction_input_size_override: int,
    aggregate_to_topk: bool,
) -> tuple[Tensor, Tensor]:
    """On a CPU it is exact."""
    p.require(0 < recall_target <= 1, "recall_target must be in (0, 1], not {}", recall_target)
    axis = p.normalize_axis(reduction_dimension, input.rank)
    rows = p.move_axis(input, axis, -1)
    p.require(k <= rows.shape[-1], "cannot pick {} of {} elements", k, rows.shape[-1])
    if not aggregate_to_topk:
        size = p.static(rows.shape[-1])
        tile = _VECTOR_TILE if input.rank == 1 else _MATRIX_TILE
        whole_size = size if reduction_input_size_override < 0 else reduction_input_size_override
        k = _candidate_count(size, whole_size, tile, k, recall_target)
    indices = top_k(rows, k=k)[1] if is_max_k else p.convert(p.argsort(rows, k), I32)
    return p.move_axis(gather_in_rows(rows, indices), -1, axis), p.move_axis(indices, -1, axis)
