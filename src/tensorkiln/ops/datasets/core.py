"""A dataset as a first position and a step function, and the loops that are built from the step.

Positions are plain values that never change, so a native loop can carry them, and a dataset can be iterated many times.
A position at the end stays at the end.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import BOOL, I64
from tensorkiln.ir.graph import FunctionRef
from tensorkiln.ops.containers.forms import Container
from tensorkiln.ops.containers.optionals import NOTHING, Optional
from tensorkiln.ops.control.flow import Values, branch, loop
from tensorkiln.ops.core.context import Context
from tensorkiln.primitives import Tensor

Position: TypeAlias = Any  # a tensor, an optional or a list of positions; on the host, anything
# From a position to `[element, position]`, given the context of the op that iterates. The element is an `Optional`.
Step: TypeAlias = Callable[[Position, Context], Values]
ZERO, TRUE, FALSE = p.constant(0, I64), p.constant(True), p.constant(False)
INFINITE, UNKNOWN = p.constant(-1, I64), p.constant(-2, I64)


@dataclass(frozen=True, eq=False)
class Dataset(Container):
    """`cardinality` is the number of elements where TensorFlow knows it without iterating, or `INFINITE`."""

    start: Position
    step: Step
    cardinality: Tensor = UNKNOWN

    def counted(self, count: Callable[[Tensor], Tensor]) -> Tensor:
        """The cardinality of a dataset that has `count(n)` elements when this one has a finite `n`."""
        return p.select(self.cardinality >= 0, count(self.cardinality), self.cardinality)


def as_dataset(handle: object) -> Dataset:
    p.require(isinstance(handle, Dataset), "expected a dataset")
    assert isinstance(handle, Dataset)
    return handle


def call(function: FunctionRef, arguments: Values, context: Context) -> Values:
    body = context.library[function.name].body
    p.require(len(arguments) == len(body.arguments), "'{}' cannot take {} arguments", function.name, len(arguments))
    return context.run(body, arguments)


def call_for_dataset(function: FunctionRef, arguments: Values, context: Context) -> Dataset:
    results = call(function, arguments, context)
    p.require(len(results) == 1, "'{}' must give one dataset", function.name)
    return as_dataset(results[0])


def holds(predicate: FunctionRef, arguments: Values, context: Context) -> Tensor:
    results = call(predicate, arguments, context)
    p.require([(x.dtype, x.rank) for x in results] == [(BOOL, 0)], "a predicate must give one boolean scalar")
    return results[0]


def if_present(element: Optional, then: Callable[[Values], Values], otherwise: Values, context: Context) -> Values:
    return branch(context.state, element.is_present, [lambda: otherwise, lambda: then(element.components or [])])


def fold(
    dataset: Dataset,
    position: Position,
    combine: Callable[[Values, Values], Values],
    state: Values,
    context: Context,
    wants_more: Callable[[Values], Tensor] = lambda state: TRUE,
) -> Values:
    """`[state, position]` after `combine(state, components)` for each element, for as long as it wants more."""

    def advance(carried: Values) -> Values:
        _, state, position = carried
        element, position = dataset.step(position, context)
        state = if_present(element, lambda components: combine(state, components), state, context)
        return [element.is_present & wants_more(state), state, position]

    return loop(context.state, lambda carried: carried[0], advance, [wants_more(state), state, position])[1:]


def next_accepted(
    dataset: Dataset, position: Position, accepts: Callable[[Values], Tensor], context: Context
) -> Values:
    """`[element, position]` for the next element that `accepts` is true of."""

    def consider(_: Values, components: Values) -> Values:
        return [Optional(accepts(components), components)]

    (element,), position = fold(dataset, position, consider, [NOTHING], context, lambda found: ~found[0].is_present)
    return [element, position]
