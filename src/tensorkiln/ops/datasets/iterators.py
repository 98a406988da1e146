"""The ops that consume datasets: iterators, reductions and counts.

An anonymous iterator lives for one call and can be traced. TensorFlow 1's named iterators are part of the model's
state, so they are on the host.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import STRING, DType
from tensorkiln.ir.graph import Function, FunctionRef
from tensorkiln.ops.containers.optionals import NOTHING, Optional, get_value
from tensorkiln.ops.core.context import Cell, Context
from tensorkiln.ops.core.registry import Effect, Trait, host_op, tf_op
from tensorkiln.ops.core.values import Values, narrowed
from tensorkiln.ops.datasets.core import Dataset, as_dataset, call, call_for_dataset, fold, resuming_at
from tensorkiln.ops.strings.arrays import quoted, scalar
from tensorkiln.primitives import Tensor

_OUTLIVES_CALL = "its iterator keeps its place from one call to the next"


@dataclass(eq=False)
class DatasetIterator:
    """The cell holds None, or `[dataset, position]`. `library` has the functions that the dataset names."""

    cell: Cell
    name: str = ""
    library: Mapping[str, Function] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def restart(self, dataset: Dataset, context: Context) -> None:
        with self.lock:
            context.state[self.cell], self.library = [dataset, dataset.start], context.library

    def next(self, context: Context) -> Optional:
        with self.lock:
            if context.state[self.cell] is None:
                raise errors.FailedPreconditionError("the iterator has not been initialised; run its initialiser first")
            dataset, position = context.state[self.cell]
            element, position = dataset.try_step(position, self._with_library(context))
            if self.name or not isinstance(element, errors.Error):  # an error ends the call, and an anonymous iterator
                context.state[self.cell] = [dataset, position]
        if isinstance(element, errors.Error):
            raise element
        return element

    def _with_library(self, context: Context) -> Context:
        """The context with the dataset's functions, which a later call than the one that made it does not have."""
        if self.library is context.library:
            return context
        return context.runner.with_library(self.library).context(context.op)


def _iterator(handle: object) -> DatasetIterator:
    return narrowed(handle, DatasetIterator, "an iterator")


@tf_op("AnonymousIterator", "AnonymousIteratorV3", effect=Effect.CREATES, trait=Trait.MAKES_CONTAINER)
def anonymous_iterator(*, context: Context) -> DatasetIterator:
    return DatasetIterator(context.state.new_cell(None))


@tf_op("AnonymousIteratorV2", effect=Effect.CREATES, trait=Trait.MAKES_CONTAINER)
def anonymous_iterator_with_deleter(*, context: Context) -> tuple[DatasetIterator, Optional]:
    return anonymous_iterator(context=context), NOTHING


@tf_op("DeleteIterator", effect=Effect.WRITES)
def delete_iterator(handle: object, deleter: object) -> None:
    """Nothing outlives the call."""


def _named(name: str, create: Callable[[], DatasetIterator], context: Context) -> DatasetIterator:
    iterator = context.host.resource(f"<iterator {name}>", create)
    # Compiling ahead of a call must consume no element.
    return DatasetIterator(Cell(iterator.cell.content, 0), name, iterator.library) if context.is_rehearsal else iterator


@host_op("Iterator", "IteratorV2", reason=_OUTLIVES_CALL, effect=Effect.NAMES, trait=Trait.MAKES_CONTAINER)
def named_iterator(*, shared_name: str, context: Context) -> DatasetIterator:
    return _named(shared_name, lambda: DatasetIterator(Cell(None, 0), shared_name), context)


@host_op("OneShotIterator", reason=_OUTLIVES_CALL, effect=Effect.NAMES, trait=Trait.MAKES_CONTAINER)
def one_shot_iterator(*, dataset_factory: FunctionRef, shared_name: str, context: Context) -> DatasetIterator:
    iterator = named_iterator(shared_name=shared_name, context=context)
    with iterator.lock:
        if iterator.cell.content is None:
            iterator.restart(call_for_dataset(dataset_factory, [], context), context)
    return iterator


@host_op("IteratorToStringHandle", reason=_OUTLIVES_CALL, effect=Effect.NONE)
def to_string_handle(handle: object) -> np.ndarray:
    name = _iterator(handle).name
    p.require(bool(name), "an anonymous iterator has no string handle", error=errors.UnimplementedError)
    return np.array(name.encode(errors="surrogateescape"), STRING)


@host_op(
    "IteratorFromStringHandle",
    "IteratorFromStringHandleV2",
    reason=_OUTLIVES_CALL,
    effect=Effect.NONE,
    trait=Trait.MAKES_CONTAINER,
)
def from_string_handle(string_handle: np.ndarray, *, context: Context) -> DatasetIterator:
    name = scalar(string_handle, "the handle")

    def refuse() -> DatasetIterator:
        raise errors.InvalidArgumentError(f"{quoted(name)} is not the handle of one of this model's iterators")

    return _named(name.decode(errors="surrogateescape"), refuse, context)


# These stand for whatever the dataset's functions do, so their effects are unknown.
@tf_op("MakeIterator", effect=Effect.UNKNOWN)
def make_iterator(dataset: object, iterator: object, *, context: Context) -> None:
    _iterator(iterator).restart(as_dataset(dataset), context)


@tf_op("IteratorGetNextAsOptional", effect=Effect.UNKNOWN)
def get_next_as_optional(iterator: object, *, context: Context) -> Optional:
    return _iterator(iterator).next(context)


@tf_op("IteratorGetNext", "IteratorGetNextSync", effect=Effect.UNKNOWN)
def get_next(iterator: object, *, output_types: tuple[DType, ...], context: Context) -> Values:
    element = _iterator(iterator).next(context)
    p.check(element.is_present, "end of sequence", error=errors.OutOfRangeError)
    return get_value(element, output_types=output_types)


@tf_op("DatasetToSingleElement")
def single_element(input_dataset: object, *, output_types: tuple[DType, ...], context: Context) -> Values:
    dataset = as_dataset(input_dataset)
    with resuming_at(None):  # nothing goes on, so the error need not hold a position
        element, position = dataset.step(dataset.start, context)
        p.check(element.is_present, "the dataset is empty")
        p.check(~dataset.step(position, context)[0].is_present, "the dataset has more than one element")
    return get_value(element, output_types=output_types)


@tf_op("DatasetCardinality", "ExperimentalDatasetCardinality")
def cardinality(input_dataset: object) -> Tensor:
    return as_dataset(input_dataset).cardinality


@tf_op("ReduceDataset")
def reduce(
    input_dataset: object, initial_state: Values, captured: Values, *, f: FunctionRef, context: Context
) -> Values:
    def combine(state: Values, components: Values) -> Values:
        results = call(f, [*state, *components, *captured], context)
        p.require(len(results) == len(state), "'{}' gives {} results, not {}", f.name, len(results), len(state))
        return results

    dataset = as_dataset(input_dataset)
    with resuming_at(None):
        return fold(dataset, dataset.start, combine, initial_state, context)[0]
