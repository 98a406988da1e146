"""Datasets that change, choose or combine the elements of others. All of them can be traced."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import replace

from tensorkiln import primitives as p
from tensorkiln.errors import Error, FailedPreconditionError
from tensorkiln.ir.graph import FunctionRef
from tensorkiln.ops.array.operands import require_rank
from tensorkiln.ops.containers.optionals import NOTHING, Optional, present
from tensorkiln.ops.control.flow import branch, loop
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import Trait, tf_op
from tensorkiln.ops.core.values import Values
from tensorkiln.ops.datasets.core import (
    FALSE,
    INFINITE,
    TRUE,
    UNKNOWN,
    ZERO,
    Dataset,
    Position,
    as_dataset,
    call,
    holds,
    if_present,
    next_accepted,
    resuming_at,
    resuming_inside,
)
from tensorkiln.primitives import Tensor


@tf_op(
    *("OptionsDataset", "PrefetchDataset", "ModelDataset", "FinalizeDataset"),
    *("MaxIntraOpParallelismDataset", "PrivateThreadPoolDataset", "NonSerializableDataset"),
    *("ExperimentalMaxIntraOpParallelismDataset", "ExperimentalPrivateThreadPoolDataset"),
    *("WrapDatasetVariant", "UnwrapDatasetVariant"),
)
@tf_op("OptimizeDataset", "OptimizeDatasetV2", "RewriteDataset", trait=Trait.TAKES_LABELS)
def unchanged(input_dataset: object, *tuning: Tensor) -> Dataset:
    return as_dataset(input_dataset)


@tf_op("MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2")
def map_(
    input_dataset: object, captured: Values, *num_parallel_calls: Tensor, f: FunctionRef, preserve_cardinality: bool
) -> Dataset:
    source = as_dataset(input_dataset)

    def advance(position: Position, context: Context) -> Values:
        def mapped(components: Values) -> Values:
            return [present(call(f, [*components, *captured], context))]

        element, position = source.step(position, context)
        with resuming_at(position):
            return [*if_present(element, mapped, [NOTHING], context), position]

    return Dataset(source.start, advance, source.cardinality if preserve_cardinality else UNKNOWN)


@tf_op("ScanDataset", "ExperimentalScanDataset")
def scan(
    input_dataset: object, initial_state: Values, captured: Values, *, f: FunctionRef, preserve_cardinality: bool
) -> Dataset:
    source = as_dataset(input_dataset)

    def advance(position: Position, context: Context) -> Values:
        def scanned(components: Values) -> Values:
            results = call(f, [*state, *components, *captured], context)
            return [present(results[len(state) :]), results[: len(state)]]

        state, inner = position
        with resuming_inside(lambda further: [state, further]):
            element, inner = source.step(inner, context)
        with resuming_at([state, inner]):
            element, following = if_present(element, scanned, [NOTHING, state], context)
        return [element, [following, inner]]

    return Dataset([initial_state, source.start], advance, source.cardinality if preserve_cardinality else UNKNOWN)


@tf_op("FilterDataset", "ParallelFilterDataset")
def filter_(input_dataset: object, captured: Values, *num_parallel_calls: Tensor, predicate: FunctionRef) -> Dataset:
    source = as_dataset(input_dataset)

    def advance(position: Position, context: Context) -> Values:
        return next_accepted(source, position, lambda item: holds(predicate, [*item, *captured], context), context)

    return Dataset(source.start, advance)


def _step_if(condition: Tensor, source: Dataset, position: Position, context: Context) -> Values:
    return branch(context.state, condition, [lambda: [NOTHING, position], lambda: source.step(position, context)])


@tf_op("TakeDataset")
def take(input_dataset: object, count: Tensor) -> Dataset:
    source = as_dataset(input_dataset)
    require_rank(count, 0, "the count")

    def advance(position: Position, context: Context) -> Values:
        taken, inner = position
        with resuming_inside(lambda further: [taken, further]):
            element, inner = _step_if((count < 0) | (taken < count), source, inner, context)
        return [element, [taken + 1, inner]]

    finite = source.counted(lambda n: p.select(count < 0, n, p.minimum(n, count)))
    return Dataset([ZERO, source.start], advance, p.select(p.eq(source.cardinality, INFINITE), count, finite))


@tf_op("TakeWhileDataset", "ExperimentalTakeWhileDataset")
def take_while(input_dataset: object, captured: Values, *, predicate: FunctionRef) -> Dataset:
    source = as_dataset(input_dataset)

    def advance(position: Position, context: Context) -> Values:
        def is_wanted(components: Values) -> Values:
            return [holds(predicate, [*components, *captured], context)]

        with resuming_inside(lambda further: [TRUE, further]):
            element, inner = _step_if(position[0], source, position[1], context)
        with resuming_at([TRUE, inner]):
            (goes_on,) = if_present(element, is_wanted, [FALSE], context)
        return [Optional(goes_on, element.components), [goes_on, inner]]

    return Dataset([TRUE, source.start], advance)


def _by_number(source: Dataset, keeps: Callable[[Tensor], Tensor], count: Callable[[Tensor], Tensor]) -> Dataset:
    """The elements whose numbers it `keeps`, of which there are `count(n)` among the first `n`."""

    def number(first: Tensor, position: Position, context: Context) -> Values:
        at, inner = position
        # As in TensorFlow, an error among the elements that are passed over starts their count again.
        with resuming_inside(lambda further: [p.select(keeps(at), at, first), further]):
            element, inner = source.step(inner, context)
        return [Optional(element.is_present, element.components and [at, *element.components]), [at + 1, inner]]

    def advance(position: Position, context: Context) -> Values:
        numbered = Dataset(position, functools.partial(number, position[0]))
        element, position = next_accepted(numbered, position, lambda item: keeps(item[0]), context)
        return [Optional(element.is_present, element.components and element.components[1:]), position]

    return Dataset([ZERO, source.start], advance, source.counted(count))


@tf_op("SkipDataset")
def skip(input_dataset: object, count: Tensor) -> Dataset:
    require_rank(count, 0, "the count")
    # A negative count skips everything, even of an endless dataset.
    source = as_dataset(input_dataset)
    reached = replace(take(source, p.select(count < 0, ZERO, INFINITE)), cardinality=source.cardinality)
    return _by_number(reached, lambda at: at >= count, lambda n: p.select(count < 0, 0, p.maximum(n - count, 0)))


@tf_op("ShardDataset")
def shard(input_dataset: object, num_shards: Tensor, index: Tensor) -> Dataset:
    for scalar in (num_shards, index):
        require_rank(scalar, 0, "the number of shards or the index")
    p.check((index >= 0) & (index < num_shards), "the index must be at least 0 and less than the number of shards")
    return _by_number(
        as_dataset(input_dataset),
        lambda at: p.eq(p.rem(at, num_shards), index),
        lambda n: p.div(n - index + num_shards - 1, num_shards),
    )


@tf_op("ZipDataset")
def zip_(input_datasets: Values) -> Dataset:
    sources = list(map(as_dataset, input_datasets))

    def advance(positions: Position, context: Context) -> Values:
        steps = [source.try_step(position, context) for source, position in zip(sources, positions, strict=True)]
        elements, following = [element for element, _ in steps], [position for _, position in steps]
        for failure in (element for element in elements if isinstance(element, Error)):
            with resuming_at(following):  # every source has moved on, so they stay in step
                raise failure
        if any(element.components is None for element in elements):
            return [NOTHING, following]
        is_present = functools.reduce(operator.and_, (element.is_present for element in elements))
        return [Optional(is_present, [item for element in elements for item in element.components]), following]

    def shorter(a: Tensor, b: Tensor) -> Tensor:
        return p.select(p.eq(a, INFINITE), b, p.select(p.eq(b, INFINITE), a, p.minimum(a, b)))

    cardinality = functools.reduce(shorter, [source.cardinality for source in sources])
    return Dataset([source.start for source in sources], advance, cardinality)


@tf_op("ConcatenateDataset")
def concatenate(input_dataset: object, another_dataset: object) -> Dataset:
    first, second = as_dataset(input_dataset), as_dataset(another_dataset)

    def advance(position: Position, context: Context) -> Values:
        is_in_first, in_first, in_second = position
        with resuming_inside(lambda further: [TRUE, further, in_second]):
            early, in_first = _step_if(is_in_first, first, in_first, context)
        paths = [lambda: second.step(in_second, context), lambda: [early, in_second]]
        with resuming_inside(lambda further: [FALSE, in_first, further]):
            element, following = branch(context.state, early.is_present, paths)
        return [element, [early.is_present, in_first, following]]

    a, b = first.cardinality, second.cardinality
    finite = p.select((a < 0) | (b < 0), UNKNOWN, a + b)
    cardinality = p.select(p.eq(a, INFINITE) | p.eq(b, INFINITE), INFINITE, finite)
    return Dataset([TRUE, first.start, second.start], advance, cardinality)


@tf_op("RepeatDataset")
def repeat(input_dataset: object, count: Tensor) -> Dataset:
    source = as_dataset(input_dataset)
    require_rank(count, 0, "the count")

    def attempt(carried: Values, context: Context) -> Values:
        """`left` counts passes, and is negative for ever. A pass that gives nothing ends an endless repetition."""
        left, is_fresh, inner = carried[1]
        with resuming_inside(lambda further: [left, is_fresh, further]):
            element, following = source.step(inner, context)
        restarted = [p.select(left > 0, left - 1, p.select(is_fresh, ZERO, left)), TRUE, source.start]
        paths = [lambda: restarted, lambda: [left, FALSE, following]]
        return [element, branch(context.state, element.is_present, paths)]

    def is_searching(carried: Values) -> Tensor:
        element, (left, _, _) = carried
        return ~element.is_present & p.ne(left, 0)

    def advance(position: Position, context: Context) -> Values:
        return loop(context.state, is_searching, lambda carried: attempt(carried, context), [NOTHING, position])

    is_empty = p.eq(count, 0) | p.eq(source.cardinality, 0)
    cardinality = p.select(is_empty, ZERO, p.select(count < 0, INFINITE, source.counted(lambda n: n * count)))
    return Dataset([count, TRUE, source.start], advance, cardinality)


@tf_op("AssertCardinalityDataset")
def assert_cardinality(input_dataset: object, cardinality: Tensor) -> Dataset:
    source = as_dataset(input_dataset)
    require_rank(cardinality, 0, "the cardinality")

    def advance(position: Position, context: Context) -> Values:
        seen, inner = position
        with resuming_inside(lambda further: [seen, further]):
            element, inner = source.step(inner, context)
        is_expected = p.eq(element.is_present, p.eq(cardinality, INFINITE) | (seen < cardinality))
        message = "the dataset does not have the {} elements that were asserted"
        with resuming_at([seen, inner]):
            p.check(is_expected, message, p.size_of(cardinality), error=FailedPreconditionError)
        return [element, [p.select(element.is_present, seen + 1, seen), inner]]

    return Dataset([ZERO, source.start], advance, cardinality)
