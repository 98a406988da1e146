"""Datasets that join elements into batches, or take batches apart."""

from __future__ import annotations

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.errors import DataLossError, Error
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import I64, DType
from tensorkiln.ir.graph import FunctionRef
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_rank, scalar_size
from tensorkiln.ops.containers.boxing import boxed
from tensorkiln.ops.containers.list_ops import new_list
from tensorkiln.ops.containers.optionals import NOTHING, Optional, present
from tensorkiln.ops.control.flow import branch
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import host_op, tf_op
from tensorkiln.ops.core.values import Values
from tensorkiln.ops.datasets.core import (
    FALSE,
    UNKNOWN,
    ZERO,
    Dataset,
    Position,
    as_dataset,
    fold,
    if_present,
    next_accepted,
    resuming_at,
    resuming_inside,
)
from tensorkiln.ops.datasets.generators import Elements, Pass, attempt, generated
from tensorkiln.ops.datasets.sources import aligned, row_of
from tensorkiln.ops.datasets.transforms import map_
from tensorkiln.primitives import Tensor


def _batching(source: Dataset, batch_size: Tensor, drop_remainder: Tensor) -> tuple[Dim, Tensor, Tensor]:
    """The size of a whole batch, that of the smallest that is given out, and the number of batches."""
    size = scalar_size(batch_size, "the batch size")
    p.require(size >= 1, "the batch size must be positive, not {}", size)
    require_rank(drop_remainder, 0, "drop_remainder")
    least = p.select(drop_remainder, batch_size, 1)
    return size, least, source.counted(lambda n: p.div(n + (batch_size - least), batch_size))


@tf_op("BatchDataset", "BatchDatasetV2")
def batch(
    input_dataset: object, batch_size: Tensor, drop_remainder: Tensor = FALSE, *, output_types: tuple[DType, ...]
) -> Dataset:
    source = as_dataset(input_dataset)
    size, least, cardinality = _batching(source, batch_size, drop_remainder)

    def length(columns: Values) -> Tensor:
        return p.from_sizes(columns[0].length, I64)

    def push(columns: Values, components: Values) -> Values:
        return [column.push(boxed(item)) for column, item in zip(columns, components, strict=True)]

    def advance(position: Position, context: Context) -> Values:
        empty = [new_list(dtypes.storage(dtype), None) for dtype in output_types]
        columns, position = fold(source, position, push, empty, context, lambda columns: length(columns) < size)
        paths = [lambda: [NOTHING], lambda: [present([column.stack() for column in columns])]]
        with resuming_at(position):
            return [*branch(context.state, length(columns) >= least, paths), position]

    return Dataset(source.start, advance, cardinality)


@tf_op("ParallelBatchDataset")
def parallel_batch(
    input_dataset: object, batch_size: Tensor, calls: Tensor, drop_remainder: Tensor, *, output_types: tuple[DType, ...]
) -> Dataset:
    return batch(input_dataset, batch_size, drop_remainder, output_types=output_types)


@tf_op("MapAndBatchDataset", "ExperimentalMapAndBatchDataset")
def map_and_batch(
    input_dataset: object,
    captured: Values,
    batch_size: Tensor,
    calls: Tensor,
    drop_remainder: Tensor,
    *,
    f: FunctionRef,
    output_types: tuple[DType, ...],
    preserve_cardinality: bool,
) -> Dataset:
    mapped = map_(input_dataset, captured, f=f, preserve_cardinality=preserve_cardinality)
    return batch(mapped, batch_size, drop_remainder, output_types=output_types)


def _padded(items: list[Tensor], wanted: list[int], fill: Tensor) -> Tensor:
    """The items stacked. A negative size in `wanted` means the greatest among them."""
    for item in items:
        require_rank(item, len(wanted), "an element, like its padded shape,")
    largest = [max(p.static(item.shape[axis]) for item in items) for axis in range(len(wanted))]
    shape = [most if size < 0 else size for size, most in zip(wanted, largest, strict=True)]
    fits = all(most <= size for size, most in zip(shape, largest, strict=True))
    p.require(fits, "elements of up to {} do not fit the padded shape {}", largest, wanted, error=DataLossError)
    gaps = [[size - own for size, own in zip(shape, item.shape, strict=True)] for item in items]
    return p.stack([p.pad(item, [0] * len(shape), gap, fill) for item, gap in zip(items, gaps, strict=True)])


@host_op("PaddedBatchDataset", "PaddedBatchDatasetV2", reason="the elements of its batches differ in shape")
def padded_batch(
    input_dataset: object,
    batch_size: np.ndarray,
    padded_shapes: list[np.ndarray],
    padding_values: list[np.ndarray],
    drop_remainder: np.ndarray | bool = False,
) -> Dataset:
    source = as_dataset(input_dataset)
    size, least, cardinality = _batching(source, p.constant(batch_size), p.constant(drop_remainder))
    p.require(len(padded_shapes) == len(padding_values), "each component needs a padded shape and a padding value")
    p.require(all(shape.ndim == 1 for shape in padded_shapes), "each padded shape must be a vector")
    p.require(all(value.ndim == 0 for value in padding_values), "each padding value must be a scalar")
    paddings = [(shape.tolist(), p.constant(fill)) for shape, fill in zip(padded_shapes, padding_values, strict=True)]

    def padded(rows: list[Values]) -> Values:
        p.require(len(rows[0]) == len(paddings), "each component needs a padded shape and a padding value")
        return [_padded([row[at] for row in rows], *each) for at, each in enumerate(paddings)]

    def produce(run: Pass) -> Elements:
        rows: list[Values] = []
        for outcome in run.over(source):
            if isinstance(outcome, Error):  # as in TensorFlow, the batch so far is lost
                rows = []
                yield outcome
            elif len(rows) + 1 == size:
                yield attempt(padded, [*rows, outcome])
                rows = []
            else:
                rows.append(outcome)
        if len(rows) >= p.int_of(least):
            yield attempt(padded, rows)

    return generated(produce, cardinality)


def _row_count(components: Values) -> Tensor:
    return p.from_sizes(aligned(components)[0].shape[0], I64)


@tf_op("UnbatchDataset", "ExperimentalUnbatchDataset")
def unbatch(input_dataset: object, *, context: Context) -> Dataset:
    source = as_dataset(input_dataset)

    def advance(position: Position, context: Context) -> Values:
        def refilled() -> Values:
            with resuming_inside(lambda further: [NOTHING, ZERO, further]):
                following, further = next_accepted(source, inner, lambda item: _row_count(item) > 0, context)
            return [following, ZERO, further]

        held: Optional
        held, at, inner = position
        has_rows = FALSE if held.components is None else held.is_present & (at < _row_count(held.components))
        held, at, inner = branch(context.state, has_rows, [refilled, lambda: position])
        (element,) = if_present(held, lambda components: [row_of(aligned(components), at)], [NOTHING], context)
        return [element, [held, at + 1, inner]]

    # TensorFlow knows the cardinality only where the batch size is declared.
    maker = context.op.operands[0].op
    declared = [shape[0] for shape in (maker.attrs.get("output_shapes", ()) if maker else ()) if shape and shape[0]]
    cardinality = source.counted(lambda n: n * declared[0] if declared else UNKNOWN)
    return Dataset([NOTHING, ZERO, source.start], advance, cardinality)
