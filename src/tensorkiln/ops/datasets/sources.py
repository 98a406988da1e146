"""Datasets that are made from tensors."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import I64, DType
from tensorkiln.ops.array.operands import require_least_rank, require_rank, with_leading_shape
from tensorkiln.ops.containers.boxing import boxed, unboxed
from tensorkiln.ops.containers.optionals import NOTHING, Optional, present
from tensorkiln.ops.control.flow import branch
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import Effect, tf_op
from tensorkiln.ops.core.values import Values
from tensorkiln.ops.datasets.core import FALSE, INFINITE, TRUE, ZERO, Dataset
from tensorkiln.primitives import Tensor


@tf_op("RangeDataset", effect=Effect.NONE)
def range_(start: Tensor, stop: Tensor, step: Tensor, *, output_types: tuple[DType, ...]) -> Dataset:
    for scalar in (start, stop, step):
        require_rank(scalar, 0, "a bound or a step")
    p.check(p.ne(step, 0), "the step must not be zero")

    def is_inside(at: Tensor) -> Tensor:
        return p.select(step > 0, at < stop, at > stop)

    def advance(at: Tensor, context: Context) -> Values:
        return [Optional(is_inside(at), [p.convert(at, output_types[0])]), p.select(is_inside(at), at + step, at)]

    count = p.select(is_inside(start), p.div(abs(stop - start) - 1, p.maximum(abs(step), 1)) + 1, 0)
    return Dataset(start, advance, p.select(p.eq(stop, dtypes.extremes(I64)[1]), INFINITE, count))


def aligned(components: Values) -> list[Tensor]:
    """The components as tensors that have the same number of rows."""
    tensors = [boxed(component) for component in components]
    require_least_rank(tensors[0], 1, "a component")
    return [with_leading_shape(tensor, tensors[0].shape[:1], "a component") for tensor in tensors]


def row_of(tensors: Sequence[Tensor], at: Tensor) -> Optional:
    return present([unboxed(tensor[p.size_of(at)]) for tensor in tensors])


@tf_op("TensorSliceDataset", effect=Effect.NONE)
def tensor_slices(components: Values) -> Dataset:
    tensors = aligned(components)
    count = tensors[0].shape[0]

    def advance(at: Tensor, context: Context) -> Values:
        paths = [lambda: [NOTHING, at], lambda: [row_of(tensors, at), at + 1]]
        return branch(context.state, at < count, paths) if count != 0 else [NOTHING, at]

    return Dataset(ZERO, advance, p.from_sizes(count, I64))


@tf_op("TensorDataset", effect=Effect.NONE)
def single(components: Values) -> Dataset:
    return Dataset(TRUE, lambda is_fresh, context: [Optional(is_fresh, list(components)), FALSE], p.constant(1, I64))
