"""Datasets that are written as Python generators, for ops that only the host can run.

A generator changes as it runs, and a position must not. So positions are the links of a chain that grows on demand:
each keeps the element that follows it, and links that nobody holds any more are freed.

An exception would end a generator, so one that can go on after an error yields it in the place of an element.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ops.containers.optionals import NOTHING, Optional, present
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.values import Values
from tensorkiln.ops.datasets.core import UNKNOWN, Dataset, resuming_at
from tensorkiln.primitives import Tensor

T = TypeVar("T")
Elements: TypeAlias = Iterator[Values | errors.Error]


def attempt(function: Callable[..., T], *arguments: object) -> T | errors.Error:
    try:
        return function(*arguments)
    except errors.Error as problem:
        return problem


def successes(outcomes: Iterator[T | errors.Error], count: int | None) -> Generator[errors.Error, None, list[T]]:
    """For `yield from`: gives the next `count` items, or all that are left, and yields the errors among them."""
    taken: list[T] = []
    while len(taken) != count and (outcome := next(outcomes, None)) is not None:
        if isinstance(outcome, errors.Error):
            yield outcome
        else:
            taken.append(outcome)
    return taken


class Pass:
    """One iteration over a dataset. `context` is that of the op that wants the next element."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def over(self, dataset: Dataset) -> Elements:
        position = dataset.start
        while True:
            element, position = dataset.try_step(position, self.context)
            if isinstance(element, errors.Error):
                yield element
            elif p.size_of(element.is_present):
                yield element.components
            else:
                return


@dataclass(eq=False)
class _Link:
    run: Pass
    elements: Elements
    outcome: Optional | errors.Error | None = None  # once it has been asked for
    following: _Link | None = None  # stays None if the generator dies, so that its error is repeated

    def step(self, context: Context) -> Values:
        if self.outcome is None:
            self.run.context = context
            # A generator that an exception has passed through would look as if it had ended.
            self.outcome = errors.FailedPreconditionError("the iterator was interrupted; initialise it again")
            try:
                outcome = next(self.elements, NOTHING)
            except errors.Error as problem:
                self.outcome = problem
            else:
                self.outcome = present(outcome) if isinstance(outcome, list) else outcome
                self.following = _Link(self.run, self.elements)
        if isinstance(self.outcome, errors.Error):
            with resuming_at(self.following or self):
                raise self.outcome
        return [self.outcome, self.following]


def generated(produce: Callable[[Pass], Elements], cardinality: Tensor = UNKNOWN) -> Dataset:
    """The dataset of the elements that `produce` yields. It is called at the start of each pass."""

    def advance(link: _Link | None, context: Context) -> Values:
        if link is None:
            run = Pass(context)
            link = _Link(run, produce(run))
        return link.step(context)

    return Dataset(None, advance, cardinality)
