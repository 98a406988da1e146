"""Runs an op under the tapes that are open, by its own rule where it has one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import VARIANT
from tensorkiln.ir.graph import Attrs, Op
from tensorkiln.ops.core.registry import DEFINITIONS
from tensorkiln.ops.core.values import Active, OpValue, Values, stop_gradient
from tensorkiln.ops.gradients.rules import CARRIERS, HELD_OPERANDS, OP_RULES, REFUSED, Rule, is_differentiable
from tensorkiln.ops.gradients.steps import TapeStep
from tensorkiln.ops.gradients.tape import Tape
from tensorkiln.primitives import Tensor
from tensorkiln.primitives.core import current_interpreter, interpreting
from tensorkiln.primitives.shaping import align

Compute = Callable[[Sequence[OpValue]], Values]
Follow = Callable[[Tape, Sequence[OpValue], Values], Values]


def under_tapes(compute: Compute, operands: Sequence[OpValue], follow: Follow) -> Values:
    """Compute out of sight of all tapes. Then each, from the outermost in, may `follow(tape, operands, results)`."""
    tape = current_interpreter()
    if not isinstance(tape, Tape):
        return compute(operands)
    with interpreting(tape.inner):
        results = under_tapes(compute, list(map(tape.primal, operands)), follow)
    return follow(tape, operands, results)


def _by_rule(rule: Rule, attrs: Attrs, compute: Compute, operands: Sequence[OpValue]) -> Values:
    if rule.elementwise:
        shape = p.broadcast_shapes(*(operand.shape for operand in operands))
        operands = [align(operand, shape) for operand in operands]
    return under_tapes(compute, operands, lambda tape, inputs, results: tape.follow(rule, inputs, results, attrs))


def _refusing(op: Op) -> Follow:
    """Follows an op that has no gradient. The error waits until one arrives, save for a container, which hides that."""
    reason = op.attrs.get("message") if op.name == "PreventGradient" else None

    def refuse(*_: object) -> NoReturn:
        where = f"{op.location}: " if op.location else ""
        advice = "put tk.stop_gradient on its inputs, or give it a gradient with tk.custom_gradient"
        problem = errors.UnimplementedError(f"{where}the op {op.name} has no gradient: {reason or advice}")
        vars(problem)["location"] = op.location
        raise problem

    def follow(tape: Tape, operands: Sequence[OpValue], results: Values) -> Values:
        inputs = list(filter(tape.owns, operands))
        if inputs and any(value.type.dtype == VARIANT for value in op.results):
            refuse()
        if not inputs or not any(map(is_differentiable, results)):
            return results
        outputs = list(map(tape.activate, results))
        tape.record(TapeStep(inputs, outputs, refuse))
        return outputs

    return follow


def _on_host(name: str, operands: Sequence[OpValue], attrs: Attrs) -> list[Tensor]:
    arrays = [x.array if isinstance(x, Tensor) else x for x in map(stop_gradient, operands)]
    return list(map(p.constant, DEFINITIONS[name](arrays, attrs)))


def with_gradient(op: Op, kernel: Callable[..., Values], is_host: bool) -> Callable[..., Values]:
    """An op's kernel, made to show tapes the op's own rule, or its lack of one, rather than its primitives."""
    rule, held, carry = OP_RULES.get(op.name), HELD_OPERANDS.get(op.name, ()), CARRIERS.get(op.name)
    if not (rule or held or is_host or op.name in REFUSED):
        return kernel

    def followed(operands: Sequence[OpValue], lowering: object) -> Values:
        if carry and isinstance(tape := current_interpreter(), Tape) and not tape.is_tracing:
            return carry(partial(_on_host, op.name), operands, DEFINITIONS[op.name].signature.defaults | op.attrs)
        if not any(isinstance(operand, Active) for operand in operands):
            return kernel(operands, lowering)
        if held:
            return kernel([stop_gradient(x) if at in held else x for at, x in enumerate(operands)], lowering)
        if rule:
            attrs = DEFINITIONS[op.name].signature.defaults | op.attrs
            return _by_rule(rule, attrs, lambda primals: kernel(primals, lowering), operands)
        return under_tapes(lambda primals: kernel(primals, lowering), operands, _refusing(op))

    return followed


def call_all(name: str, *operands: Tensor, **attrs: object) -> list[Tensor]:
    """The results of an op that a rule is written with. It is differentiated in turn as it would be in a graph."""
    definition = DEFINITIONS[name]

    def kernel(primals: Sequence[OpValue], _: object) -> Values:
        return _on_host(name, primals, attrs) if definition.host_reason else definition(primals, attrs)

    return with_gradient(Op(name, attrs=attrs), kernel, bool(definition.host_reason))(operands, None)


def call(name: str, *operands: Tensor, **attrs: object) -> Tensor:
    return call_all(name, *operands, **attrs)[0]
