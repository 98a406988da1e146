"""Ops that make a tensor from a shape and a rule."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import F64, I32, I64, U64, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import checked_shape, count_of, flatten, require_rank, scalar_size, shape_from
from tensorkiln.ops.core.registry import Effect, tf_op
from tensorkiln.primitives import Tensor
from tensorkiln.primitives.following import fits_dtype


def _single(x: Tensor, what: str) -> Tensor:
    """`x` as a scalar. Old graphs give some scalars as vectors of one element."""
    return p.reshape(p.with_shape(x, (1,) if x.rank else (), what), ())


@tf_op("Fill")
def fill(dims: Tensor, value: Tensor) -> Tensor:
    return p.broadcast(_single(value, "a value"), shape_from(dims if dims.rank else flatten(dims)))


@tf_op("Empty", effect=Effect.NONE)
def empty(shape: Tensor, *, dtype: DType) -> Tensor:
    return p.zeros(shape_from(shape), dtype)


@tf_op("ZerosLike")
def zeros_like(x: Tensor) -> Tensor:
    return p.zeros(x.shape, x.dtype)


@tf_op("OnesLike")
def ones_like(x: Tensor) -> Tensor:
    p.require(x.dtype != dtypes.STRING, "there is no string that stands for one")
    return p.full(x.shape, 1, x.dtype)


def _added_to(start: Tensor, limit: Tensor) -> Dim | None:
    """`n`, if `limit` was computed as `start + n`."""
    if limit.source is None or limit.source.primitive.name != "add" or start not in limit.source.operands:
        return None
    first, second = limit.source.operands
    return p.size_of(second if first is start else first)


def _integer_steps(start: Tensor, limit: Tensor, delta: Tensor) -> Dim:
    """The number of elements of an integer range, as a size that later ops can reason about where that is safe."""
    first, last, step = map(p.size_of, (start, limit, delta))
    problem = ("a range cannot go from {} to {} in steps of {}", first, last, step)
    p.require(sizes.negate(sizes.equal(step, 0)), "delta must not be zero")
    added = _added_to(start, limit)
    if added is not None and isinstance(step, int) and step > 0 and sizes.least(added) >= 0:
        # range(i, i + n) has n elements, unless the sum wraps around, and then it is an error.
        p.check(start <= limit, *problem)
        return sizes.ceil_div(added, step)
    distance, stride = sizes.if_negative(step, first - last, last - first), sizes.maximum(step, -step)
    if start.dtype != I64 or all(fits_dtype(x, I64) or not sizes.is_wide(x) for x in (stride, distance + stride - 1)):
        p.require(distance >= 0, *problem)
        return sizes.ceil_div(sizes.maximum(distance, 0), stride)
    # The distance between two int64s may need all 64 bits.
    low, high = p.select(delta > 0, start, limit), p.select(delta > 0, limit, start)
    p.check(low <= high, *problem)
    span = p.convert(high - low, U64)
    count = p.select(p.eq(span, 0), 0, (span - 1) / p.convert(abs(delta), U64) + 1)
    p.check(count < 2**63, "the range has too many elements")
    return sizes.maximum(p.size_of(p.convert(count, I64)), 0)


def _real_steps(start: Tensor, limit: Tensor, delta: Tensor) -> Dim:
    p.check(p.ne(delta, 0), "delta must not be zero")
    p.check(p.select(delta > 0, start <= limit, start >= limit), "delta leads away from the limit")
    steps = p.convert(p.ceil(abs((limit - start) / delta)), F64)
    p.check(steps < 2.0**63, "the range has too many elements")
    return sizes.maximum(p.size_of(p.convert(steps, I64)), 0)


@tf_op("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    start, limit, delta = _single(start, "a start"), _single(limit, "a limit"), _single(delta, "a delta")
    count = (_integer_steps if dtypes.is_integer(start.dtype) else _real_steps)(start, limit, delta)
    return start + p.iota(checked_shape([count])[0], start.dtype) * delta


@tf_op("LinSpace")
def lin_space(start: Tensor, stop: Tensor, num: Tensor) -> Tensor:
    require_rank(start, 0, "start")
    require_rank(stop, 0, "stop")
    count = scalar_size(num, "num")
    p.require(count > 0, "num must be positive, not {}", count)
    at = p.iota(count)
    inner = start + (stop - start) / p.as_tensor(count - 1, start.dtype) * p.convert(at, start.dtype)
    return p.select(p.eq(at, 0), start, p.select(p.eq(at, count - 1), stop, inner))


@tf_op("OneHot")
def one_hot(indices: Tensor, depth: Tensor, on_value: Tensor, off_value: Tensor, *, axis: int) -> Tensor:
    p.require(-1 <= axis <= indices.rank, "axis must be -1 or in [0, {}], not {}", indices.rank, axis)
    require_rank(on_value, 0, "on_value")
    require_rank(off_value, 0, "off_value")
    hot = p.expand_dims(p.convert(indices, I64 if indices.dtype == I64 else I32), axis)
    shape = checked_shape(p.replaced(hot.shape, axis, count_of(depth, "depth")))
    return p.select(p.eq(hot, p.positions(shape, axis, hot.dtype)), on_value, off_value)
