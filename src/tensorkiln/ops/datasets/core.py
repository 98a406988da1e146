"""A dataset as a first position and a step function, and the loops that are built from the step.

Positions are plain values that never change, so a native loop can carry them, and a dataset can be iterated many times.
A position at the end stays at the end.

After an error TensorFlow's iterators go on from the next element. So an error that leaves a step notes the position to
go on from, and each dataset on its way out puts that inside a position of its own.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import BOOL, I64
from tensorkiln.ir.graph import FunctionRef
from tensorkiln.ops.containers.forms import Container
from tensorkiln.ops.containers.optionals import NOTHING, Optional
from tensorkiln.ops.control.flow import branch, loop
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.values import Values, narrowed
from tensorkiln.primitives import Tensor

Position: TypeAlias = Any  # a tensor, an optional or a list of positions; on the host, anything
ZERO, TRUE, FALSE = p.constant(0, I64), p.constant(True), p.constant(False)
INFINITE, UNKNOWN = p.constant(-1, I64), p.constant(-2, I64)
_RESUME = "resume"  # the attribute of an error that has the position to go on from


@dataclass(frozen=True, eq=False)
class Dataset(Container):
    """`step` goes from a position to `[element, position]`, in the context of the op that iterates.

    The element is an `Optional`. `cardinality` is the number of elements, or `INFINITE`, where TensorFlow knows that
    without iterating.
    """

    start: Position
    step: Callable[[Position, Context], Values]
    cardinality: Tensor = UNKNOWN

    def counted(self, count: Callable[[Tensor], Tensor]) -> Tensor:
        """The cardinality of a dataset that has `count(n)` elements when this one has a finite `n`."""
        return p.select(self.cardinality >= 0, count(self.cardinality), self.cardinality)

    def try_step(self, position: Position, context: Context) -> Values:
        """As `step`, but an error is given in the element's place, with the position to go on from."""
        try:
            return self.step(position, context)
        except errors.Error as problem:
            return [problem, vars(problem).pop(_RESUME, position)]


@contextlib.contextmanager
def resuming_at(position: Position) -> Iterator[None]:
    """After an error in the block, an iterator goes on from this position."""
    try:
        yield
    except errors.Error as problem:
        vars(problem)[_RESUME] = position
        raise


@contextlib.contextmanager
def resuming_inside(place: Callable[[Position], Position]) -> Iterator[None]:
    """For a block that steps a source. If that fails and would go on from `inner`, this does from `place(inner)`."""
    try:
        yield
    except errors.Error as problem:
        if _RESUME in vars(problem):
            vars(problem)[_RESUME] = place(vars(problem)[_RESUME])
        raise


def as_dataset(handle: object) -> Dataset:
    return narrowed(handle, Dataset, "a dataset")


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
        with resuming_at(position):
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
