"""Datasets that are written as Python generators, for ops that only the host can run.

A generator changes as it runs, and a position must not. So positions are the links of a chain that grows on demand:
each keeps the element that follows it, and links that nobody holds any more are freed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ops.containers.optionals import NOTHING, present
from tensorkiln.ops.control.flow import Values
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.datasets.core import UNKNOWN, Dataset
from tensorkiln.primitives import Tensor

Elements: TypeAlias = Iterator[Values]


class Pass:
    """One iteration over a dataset. `context` is that of the op that wants the next element."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def over(self, dataset: Dataset) -> Elements:
        position = dataset.start
        while True:
            element, position = dataset.step(position, self.context)
            if not p.size_of(element.is_present):
                return
            yield element.components


@dataclass(eq=False)
class _Link:
    run: Pass
    elements: Elements
    outcome: Values | errors.Error | None = None  # `[element, position]`, once it has been asked for

    def step(self, context: Context) -> Values:
        if self.outcome is None:
            self.run.context = context
            # A generator that an exception has passed through would look as if it had ended.
            self.outcome = errors.FailedPreconditionError("the iterator was interrupted; initialise it again")
            try:
                components = next(self.elements, None)
            except errors.Error as problem:
                self.outcome = problem
            else:
                element = NOTHING if components is None else present(components)
                self.outcome = [element, _Link(self.run, self.elements)]
        if isinstance(self.outcome, errors.Error):
            raise self.outcome
        return self.outcome


def generated(produce: Callable[[Pass], Elements], cardinality: Tensor = UNKNOWN) -> Dataset:
    """`produce` is called at the start of each pass."""

    def advance(link: _Link | None, context: Context) -> Values:
        if link is None:
            run = Pass(context)
            link = _Link(run, produce(run))
        return link.step(context)

    return Dataset(None, advance, cardinality)
