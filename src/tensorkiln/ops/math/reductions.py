"""Reductions and running totals along axes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.array.operands import pad_axis
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.complex_numbers import squared_magnitude
from tensorkiln.ops.math.floats import log_add_exp, widen
from tensorkiln.primitives import Operand, Tensor, Tensors

_HALF_LANES = 8  # the float16 values in one of TensorFlow's vectors


def _axes(x: Tensor, indices: Tensor) -> list[int]:
    axes = [p.normalize_axis(axis, x.rank) for axis in p.ints_of(indices)]
    p.require(len(set(axes)) == len(axes), "the axes {} name one axis twice", axes)
    return axes


def _axis(x: Tensor, index: Tensor) -> int:
    p.require(index.rank == 0, "the axis must be a scalar, not of shape {}", index.shape)
    return p.normalize_axis(p.int_of(index), x.rank)


def _define_reduction(*names: str, combine: str) -> None:
    @tf_op(*names)
    def reduction(x: Tensor, indices: Tensor, *, keep_dims: bool) -> Tensor:
        return p.reduce(x, combine, _axes(x, indices), keep_dims)


_define_reduction("Prod", combine="mul")
_define_reduction("Max", "Any", combine="max")
_define_reduction("Min", "All", combine="min")


@tf_op("Sum")
def total(x: Tensor, indices: Tensor, *, keep_dims: bool) -> Tensor:
    axes = _axes(x, indices)
    if x.dtype == dtypes.F16 and axes == [x.rank - 1] and p.decide(x.shape[-1] < _HALF_LANES):
        # TensorFlow adds a row that fills no vector from left to right, and each partial sum can overflow.
        row_sums = functools.reduce(p.add, p.unstack(x, -1), p.zeros(x.shape[:-1], x.dtype))
        return row_sums[..., None] if keep_dims else row_sums
    return p.reduce_sum(x, axes, keep_dims)


@tf_op("Mean")
def mean(x: Tensor, indices: Tensor, *, keep_dims: bool) -> Tensor:
    axes = _axes(x, indices)
    count = sizes.product(x.shape[axis] for axis in axes)
    if dtypes.is_integer(x.dtype):
        wide, count = p.convert(x, dtypes.I64 if dtypes.is_signed(x.dtype) else dtypes.U64), sizes.maximum(count, 1)
    else:
        wide = widen(x)
    return p.convert(p.reduce_sum(wide, axes, keep_dims) / count, x.dtype) if axes else x


@tf_op("EuclideanNorm")
def euclidean_norm(x: Tensor, indices: Tensor, *, keep_dims: bool) -> Tensor:
    total = p.reduce_sum(squared_magnitude(widen(x)), _axes(x, indices), keep_dims)
    return p.convert(p.sqrt(p.convert(total, dtypes.F64) if dtypes.is_integer(x.dtype) else total), x.dtype)


def contenders(x: Tensor, combine: str) -> Tensor:
    """`x` as ArgMax or ArgMin sees it. TensorFlow starts from the worst finite number, which NaN never beats."""
    if not dtypes.is_float(x.dtype):
        return x
    greatest = float(dtypes.float_info(x.dtype).max)
    return p.select(x > -greatest, x, -greatest) if combine == "max" else p.select(x < greatest, x, greatest)


def _define_arg_reduction(name: str, combine: str) -> None:
    @tf_op(name)
    def first_extreme(x: Tensor, dimension: Tensor, *, output_type: DType) -> Tensor:
        axis = _axis(x, dimension)
        length = x.shape[axis]
        p.require(length >= 1, "the reduction axis {} is empty in shape {}", axis, x.shape)
        x = contenders(x, combine)
        is_extreme = p.eq(x, p.reduce(x, combine, axis, keepdims=True))
        positions = p.positions(x.shape, axis, dtypes.I32 if sizes.greatest(length) < 2**31 else dtypes.I64)
        return p.convert(p.reduce_min(p.select(is_extreme, positions, length), axis), output_type)


_define_arg_reduction("ArgMax", "max")
_define_arg_reduction("ArgMin", "min")


def _delayed(x: Tensor, axis: int, steps: sizes.Dim, fill: Operand) -> Tensor:
    """`x` moved towards the end of an axis, by a number of steps that is not negative."""
    return p.slice(pad_axis(x, axis, steps, 0, fill), [0] * x.rank, x.shape)


def _running_log_sum_exp(x: Tensor, axis: int) -> Tensor:
    """The running log-sum-exp, in rounds that each double the span that an element covers.

    Subtracting one maximum and summing would not do: no one offset keeps every prefix's exponentials in range.
    """

    def double(state: Tensors) -> Tensors:
        span, totals = state
        earlier = _delayed(totals, axis, sizes.maximum(p.size_of(span), 0), -math.inf)
        return [span * 2, log_add_exp(totals, earlier)]

    start = [p.constant(1, dtypes.I64), widen(x)]
    return p.convert(p.while_loop(lambda state: state[0] < x.shape[axis], double, start)[1], x.dtype)


def _define_scan(name: str, scan: Callable[[Tensor, int], Tensor], identity: float) -> None:
    @tf_op(name)
    def running(x: Tensor, axis: Tensor, *, exclusive: bool, reverse: bool) -> Tensor:
        along = _axis(x, axis)
        reversed_axes = [along] if reverse else []
        totals = scan(p.reverse(x, reversed_axes), along)
        return p.reverse(_delayed(totals, along, 1, identity) if exclusive else totals, reversed_axes)


_define_scan("Cumsum", lambda x, axis: p.scan(x, "add", axis), 0)
_define_scan("Cumprod", lambda x, axis: p.scan(x, "mul", axis), 1)
_define_scan("CumulativeLogsumexp", _running_log_sum_exp, -math.inf)
