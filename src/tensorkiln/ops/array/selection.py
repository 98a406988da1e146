"""Ops that keep some elements and drop others, so that the size of the result depends on data."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import BOOL, I64, STRING, U64, DType, is_integer
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import flatten, require_least_rank, require_rank, with_leading_shape
from tensorkiln.ops.array.scatters import occurrences, unravel
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor, Tensors

_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


def count_true(mask: Tensor) -> Dim:
    return sizes.maximum(p.size_of(p.reduce_sum(p.convert(mask, I64))), 0)


def _places(mask: Tensor) -> Tensor:
    """For each true element of a vector, how many come before it."""
    return p.scan(p.convert(mask, I64), "add", 0) - 1


def true_positions(mask: Tensor) -> Tensor:
    """Where a vector is true, in ascending order."""
    return p.scatter(p.zeros([count_true(mask)], I64), p.iota(mask.shape[0]), p.select(mask, _places(mask), -1))


@tf_op("Where")
def where(input: Tensor) -> Tensor:
    require_least_rank(input, 1, "the condition")
    found = true_positions(flatten(input if input.dtype == BOOL else p.ne(input, 0)))
    return p.stack(unravel(found, input.shape), 1)


def _as_rows(data: Tensor, indices: Tensor) -> Tensor:
    """The slices of `data` that belong to each element of `indices`."""
    return p.reshape(with_leading_shape(data, indices.shape, "data"), (indices.size, *data.shape[indices.rank :]))


@tf_op("DynamicPartition")
def dynamic_partition(data: Tensor, partitions: Tensor, *, num_partitions: int) -> list[Tensor]:
    rows, owners = _as_rows(data, partitions), flatten(partitions)
    p.check_indices(owners, num_partitions, "partition")
    order = p.argsort(owners)
    counts = [sizes.maximum(count, 0) for count in p.sizes_of(occurrences(owners, num_partitions))]
    starts = itertools.accumulate(counts, initial=0)
    return [p.gather(rows, p.slice(order, [start], [count])) for start, count in zip(starts, counts, strict=False)]


@tf_op("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(indices: Tensors, data: Tensors) -> Tensor:
    rows = p.concat([_as_rows(part, places) for part, places in zip(data, indices, strict=True)])
    places = p.concat([flatten(part) for part in indices])
    p.check(places >= 0, "an index is negative")
    count = sizes.maximum(p.size_of(p.reduce_max(places)) + 1, 0)
    return p.scatter(p.zeros((count, *rows.shape[1:]), rows.dtype), rows, places)


def _lexical_order(rows: Tensor) -> Tensor:
    """The stable order of a matrix's rows, found by sorting on each column from the last to the first."""
    count, width = rows.shape
    if width == 1:
        return p.argsort(flatten(rows))

    def sort_on(step: Dim, state: Tensors) -> Tensors:
        column = flatten(p.slice_axis(rows, 1, width - 1 - step, 1))
        return [p.gather(state[0], p.argsort(p.gather(column, state[0])))]

    return p.for_loop(width, sort_on, [p.iota(count)])[0]


def _first_equal_by_sorting(rows: Tensor) -> Tensor:
    """For each row, the index of the first row that equals it. Sorting puts equal rows side by side."""
    order, at = _lexical_order(rows), p.iota(rows.shape[0])
    differs = p.reduce_max(p.ne(p.gather(rows, order), p.gather(rows, p.gather(order, at - 1))), 1)
    run_starts = p.scan(p.select(differs, at, 0), "max", 0)
    return p.scatter(p.zeros(order.shape, I64), p.gather(order, run_starts), order)


def _first_equal_integer(keys: Tensor) -> Tensor:
    """For each key, the index of the first key that equals it, by hashing.

    In each round the earliest key in a slot of the table wins it, for itself and its equals. The rest try another hash.
    """
    count = keys.shape[0]
    slot_count, bits = 2 * count + 1, p.convert(keys, U64)

    def play(state: Tensors) -> Tensors:
        factor, firsts = state
        mixed = bits * factor
        mixed = (mixed ^ (mixed >> 32)) * factor
        slots = p.select(firsts < 0, p.convert(((mixed >> 32) * p.as_tensor(slot_count, U64)) >> 32, I64), -1)
        table = p.scatter(p.full([slot_count], p.as_tensor(count, I64), I64), p.iota(count), slots, combine="min")
        winners = p.gather(table, slots)
        return factor * _HASH_FACTOR, p.select((firsts < 0) & p.eq(p.gather(keys, winners), keys), winners, firsts)

    start = [p.constant(_HASH_FACTOR, U64), p.full([count], -1, I64)]
    return p.while_loop(lambda state: p.reduce_max(state[1] < 0), play, start)[1]


def _group_strings(rows: np.ndarray) -> tuple[Tensor, Tensor]:
    first: dict[Sequence[bytes], int] = {}
    first_equal = np.fromiter(map(first.setdefault, map(tuple, rows.tolist()), itertools.count()), I64)
    firsts = np.fromiter(first.values(), I64)
    return p.constant(firsts), p.constant(firsts.searchsorted(first_equal))


def _group(x: Tensor) -> tuple[Tensor, Tensor]:
    """Where each distinct row first occurs, in order, and which of those each row is. A NaN equals nothing."""
    rows = p.reshape(x, (x.shape[0], sizes.product(x.shape[1:])))
    if rows.dtype == STRING and rows.array is not None:
        return _group_strings(rows.array)
    is_integers = rows.shape[1] == 1 and is_integer(rows.dtype)
    first_equal = _first_equal_integer(flatten(rows)) if is_integers else _first_equal_by_sorting(rows)
    is_first = p.eq(first_equal, p.iota(rows.shape[0]))
    return true_positions(is_first), p.gather(_places(is_first), first_equal)


def distinct(x: Tensor, axis: int = 0) -> tuple[Tensor, Tensor]:
    """The distinct slices along an axis in order of first occurrence, and which of them each slice is."""
    firsts, which = _group(p.move_axis(x, axis, 0))
    return p.gather(x, firsts, axis=axis), which


def _unique_axis(x: Tensor, axis: Tensor | None) -> int:
    """The axis that a Unique op works along. With none, or an empty one, the input must be a vector."""
    if axis is not None:
        require_rank(axis, 1, "axis")
        if p.static(axis.shape[0]):
            return p.normalize_axis(p.int_of(axis), x.rank)
    require_rank(x, 1, "the input")
    return 0


@tf_op("Unique", "UniqueV2")
def unique(x: Tensor, axis: Tensor | None = None, *, out_idx: DType) -> tuple[Tensor, Tensor]:
    values, which = distinct(x, _unique_axis(x, axis))
    return values, p.convert(which, out_idx)


@tf_op("UniqueWithCounts", "UniqueWithCountsV2")
def unique_with_counts(x: Tensor, axis: Tensor | None = None, *, out_idx: DType) -> tuple[Tensor, Tensor, Tensor]:
    values, which = unique(x, axis, out_idx=out_idx)
    return values, which, occurrences(which, values.shape[_unique_axis(x, axis)], out_idx)


@tf_op("ListDiff")
def list_diff(x: Tensor, y: Tensor, *, out_idx: DType) -> tuple[Tensor, Tensor]:
    require_rank(x, 1, "x")
    require_rank(y, 1, "y")
    firsts, which = _group(p.concat([y, x]))
    kept = true_positions(p.gather(firsts, p.slice(which, y.shape, x.shape)) >= y.shape[0])
    return p.gather(x, kept), p.convert(kept, out_idx)
