"""The interpreter that notes what a backward pass will need, while another one computes or records the primitives.

The backward pass is primitives too, bound under that other interpreter. Where that is a tape itself, it yields the
next derivative.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorkiln.ir.graph import Attrs, TensorType
from tensorkiln.ops.core.values import stop_gradient
from tensorkiln.ops.gradients.control import TapedCase, TapedLoop
from tensorkiln.ops.gradients.recording import StepRecorder
from tensorkiln.ops.gradients.rules import PRIMITIVE_RULES, Rule, is_differentiable, step_by_rule
from tensorkiln.ops.gradients.steps import TapeStep, View, pull_back
from tensorkiln.primitives import Tensor, Tensors
from tensorkiln.primitives.core import Primitive, current_interpreter, interpreting


class Tape(StepRecorder):
    """Notes a step for each primitive, variable, loop and branch that takes an active tensor."""

    def follow(self, rule: Rule, operands: Tensors, results: Tensors, attrs: Attrs) -> list[Tensor]:
        """The results that the inner interpreter gave, as tensors that the rule ties to the operands."""
        inputs = {at: x for at, x in enumerate(operands) if self.owns(x) and rule.partial(at)}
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
        self.record(TapeStep([self.variables[name]], [read], lambda view, cotangents: cotangents))
        return read

    def while_loop(
        self, condition: Callable[[Tensors], Tensor], body: Callable[[Tensors], Tensors], state: Tensors
    ) -> list[Tensor]:
        if self.tracer is None:
            return super().while_loop(condition, body, state)
        return TapedLoop(self, condition, body, state).run()

    def case(self, index: Tensor, branches: Sequence[Callable[[], Tensors]]) -> list[Tensor]:
        return TapedCase(self, index, branches).run() if index.array is None else super().case(index, branches)


def vjp(function: Callable[..., Tensor], primals: Tensors, cotangent: Tensor) -> list[Tensor]:
    """The gradients of a function of primitives, for rules that are best written as another formula's."""
    tape = Tape(current_interpreter())
    inputs = list(map(tape.activate, primals))
    with interpreting(tape):
        result = function(*inputs)
    gradients = pull_back(tape.steps, [(result, cotangent)], inputs, View())
    return View().or_zeros(gradients, primals)
