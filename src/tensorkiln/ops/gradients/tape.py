"""The interpreter that notes what a backward pass will need, while another one computes or records the primitives.

The backward pass is primitives too, bound under that other interpreter. Where that is a tape itself, it yields the
next derivative.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensorkiln.ir.graph import Attrs, Location, TensorType
from tensorkiln.ir.sizes import Claim, Dim
from tensorkiln.ops.core.values import Active, stop_gradient
from tensorkiln.ops.gradients.rules import PRIMITIVE_RULES, Rule, is_differentiable, step_by_rule
from tensorkiln.ops.gradients.steps import Step, View, pull_back
from tensorkiln.primitives import Tensor, Tensors
from tensorkiln.primitives.core import Interpreter, Primitive, current_interpreter, interpreting
from tensorkiln.primitives.tracing import Tracer


class Tape(Interpreter):
    """`tracer` is the one at the bottom of the tapes, if they are not computing at once."""

    def __init__(self, inner: Interpreter) -> None:
        self.inner, self.is_tracing = inner, inner.is_tracing
        self.tracer: Tracer | None = inner if isinstance(inner, Tracer) else getattr(inner, "tracer", None)
        self.steps: list[Step] = []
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

    def activate(self, value: Any) -> Any:
        return Active(value, self, self.depth) if is_differentiable(value) else value

    def owns(self, value: Any) -> bool:
        return isinstance(value, Active) and value.tape is self

    def primal(self, value: Any) -> Any:
        return value.primal if self.owns(value) else value

    def record(self, step: Step) -> None:
        step.location = self.location
        self.steps.append(step)

    @contextlib.contextmanager
    def apart(self) -> Iterator[list[Step]]:
        """Interpret a region, and keep its steps out of those around it."""
        around, self.steps = self.steps, []
        try:
            with interpreting(self):
                yield self.steps
        finally:
            self.steps = around

    def follow(self, rule: Rule, operands: Tensors, results: Sequence[Any], attrs: Attrs) -> list[Any]:
        """The results that the inner interpreter gave, as tensors that the rule ties to the operands."""
        inputs: dict[int, Any] = {at: x for at, x in enumerate(operands) if self.owns(x) and rule.partial(at)}
        if not inputs or not any(map(is_differentiable, results)):
            return list(results)
        outputs = list(map(self.activate, results))
        self.record(step_by_rule(rule, inputs, list(map(self.primal, operands)), results, outputs, attrs))
        return outputs

    def apply(self, primitive: Primitive, operands: Tensors, params: Attrs, type: TensorType) -> Tensor:
        result = self.inner.apply(primitive, list(map(self.primal, operands)), params, type)
        if not is_differentiable(result) or not any(map(self.owns, operands)):
            return result
        name = f"{primitive.name} {params['combine']}" if "combine" in params else primitive.name
        return self.follow(PRIMITIVE_RULES[name], operands, [result], params)[0]

    def read_variable(self, name: str, value: Tensor) -> Tensor:
        value = self.inner.read_variable(name, stop_gradient(value))
        if name not in self.variables:
            return value
        read = self.activate(value)
        self.record(Step([self.variables[name]], [read], lambda view, cotangents: cotangents))
        return read

    def while_loop(
        self, condition: Callable[[Tensors], Tensor], body: Callable[[Tensors], Tensors], state: Tensors
    ) -> list[Tensor]:
        from tensorkiln.ops.gradients.control import TapedLoop

        return (
            TapedLoop(self, condition, body, state).run() if self.tracer else super().while_loop(condition, body, state)
        )

    def case(self, index: Tensor, branches: Sequence[Callable[[], Tensors]]) -> list[Tensor]:
        from tensorkiln.ops.gradients.control import TapedCase

        return TapedCase(self, index, branches).run() if index.array is None else super().case(index, branches)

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


def vjp(function: Callable[..., Tensor], primals: Tensors, cotangent: Tensor) -> list[Tensor]:
    """The gradients of a function of primitives, for rules that are best written as another formula's."""
    tape = Tape(current_interpreter())
    inputs = list(map(tape.activate, primals))
    with interpreting(tape):
        result = function(*inputs)
    gradients = pull_back(tape.steps, [(result, cotangent)], inputs, View())
    return [View().zeros_like(x) if g is None else g for x, g in zip(primals, gradients, strict=True)]
