"""The part of a tape that keeps its steps, and leaves all questions about sizes to the interpreter beneath it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeGuard

from tensorkiln.ir.graph import Location
from tensorkiln.ir.sizes import Claim, Dim
from tensorkiln.ops.core.values import Active, OpValue
from tensorkiln.ops.gradients.rules import is_differentiable
from tensorkiln.ops.gradients.steps import TapeStep
from tensorkiln.primitives import Tensor
from tensorkiln.primitives.core import Interpreter, interpreting
from tensorkiln.primitives.tracing import Tracer


class StepRecorder(Interpreter):
    """`inner` runs the primitives, and may be a tape too. `tracer` is the one beneath all tapes, if they trace."""

    def __init__(self, inner: Interpreter) -> None:
        self.inner, self.is_tracing = inner, inner.is_tracing
        self.tracer: Tracer | None = inner if isinstance(inner, Tracer) else getattr(inner, "tracer", None)
        self.steps: list[TapeStep] = []
        self.variables: dict[str, Active] = {}

    @property
    def location(self) -> Location | None:
        return self.inner.location

    @location.setter
    def location(self, location: Location | None) -> None:
        self.inner.location = location

    @property
    def depth(self) -> int:
        return len(self.tracer.scopes) - 1 if self.tracer else 0

    def activate(self, value: OpValue) -> OpValue:
        return Active(value, self, self.depth) if is_differentiable(value) else value

    def owns(self, value: object) -> TypeGuard[Active]:
        return isinstance(value, Active) and value.tape is self

    def primal(self, value: OpValue) -> OpValue:
        return value.primal if self.owns(value) else value

    def record(self, step: TapeStep) -> None:
        step.location = self.location
        self.steps.append(step)

    @contextlib.contextmanager
    def apart(self) -> Iterator[list[TapeStep]]:
        """Interpret a region, and keep its steps out of those around it."""
        around, self.steps = self.steps, []
        try:
            with interpreting(self):
                yield self.steps
        finally:
            self.steps = around

    def read_size(self, scalar: Tensor) -> Dim:
        return self.inner.read_size(scalar)

    def require(self, fact: Claim, message: str, values: tuple[Dim, ...], error: str) -> None:
        self.inner.require(fact, message, values, error)

    def guard(self, fact: Claim) -> None:
        self.inner.guard(fact)

    def assume(self, fact: Claim) -> bool:
        return self.inner.assume(fact)

    def presume(self, fact: Claim) -> bool:
        return self.inner.presume(fact)

    def name_size(self, dim: Dim) -> Dim:
        return self.inner.name_size(dim)

    def example(self, dim: Dim) -> int:
        return self.inner.example(dim)

    def visibility(self) -> Callable[[Dim], bool]:
        return self.inner.visibility()
