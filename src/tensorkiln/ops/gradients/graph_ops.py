"""The two ops by which graph IR asks for a gradient and supplies one. TensorFlow has neither."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir.graph import Region, captures
from tensorkiln.ops.core.context import Context, VariableHandle
from tensorkiln.ops.core.names import CUSTOM_GRADIENT, GRADIENT
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.core.values import OpValue, Values
from tensorkiln.ops.gradients.calling import under_tapes
from tensorkiln.ops.gradients.rules import is_differentiable
from tensorkiln.ops.gradients.steps import Cotangents, TapeStep, View, pull_back
from tensorkiln.ops.gradients.tape import Tape
from tensorkiln.primitives import Tensor
from tensorkiln.primitives.core import current_interpreter, interpreting


@tf_op(GRADIENT)
def gradient(*operands: OpValue, context: Context) -> Values:
    """Runs its region, and gives the region's results and then the gradients of the primals and of the variables.

    The operands are a primal for each argument of the region, the handles of as many variables as the attribute
    `variables` says, and the cotangents of the region's first results. A scalar cotangent serves for every element.
    """
    (region,) = context.op.regions
    count, tape = len(region.arguments), Tape(current_interpreter())
    end = count + context.op.attrs["variables"]
    tape.variables = {handle.name: tape.activate(context.state[handle]) for handle in operands[count:end]}
    inputs = [*map(tape.activate, operands[:count]), *tape.variables.values()]
    for value in inputs:
        p.require(is_differentiable(value), "only floats and complex numbers have gradients, not {}", value.dtype)
    with interpreting(tape):
        results = context.run(region, inputs[:count])
    seeds = [(result, _fitting(g, result)) for result, g in zip(results, operands[end:], strict=False)]
    gradients = pull_back(tape.steps, [seed for seed in seeds if tape.owns(seed[0])], inputs, View())
    return [*map(tape.primal, results), *View().or_zeros(gradients, inputs)]


def _fitting(cotangent: Tensor, result: Tensor) -> Tensor:
    if cotangent.rank:
        return p.with_shape(cotangent, result.shape, "a cotangent")
    return p.broadcast(cotangent, result.shape)


@tf_op(CUSTOM_GRADIENT)
def custom_gradient(*operands: OpValue, context: Context) -> Values:
    """Gives its first operands unchanged, and sends their gradients through its region to the remaining ones.

    The region has an argument for each result, and a result for each remaining operand: a tensor, or a variable's
    handle. What the region captures is kept for the backward pass.
    """
    (region,), count = context.op.regions, len(context.op.results)
    if not isinstance(current_interpreter(), Tape):
        return list(operands[:count])
    captured = captures(region)
    targets = [context.state[x] if isinstance(x, VariableHandle) else x for x in operands[count:]]
    closed = Region([*captured, *region.arguments], region.ops, region.results)
    end = count + len(targets)

    def follow(tape: Tape, values: Sequence[OpValue], results: Values) -> Values:
        inputs = {at: x for at, x in enumerate(values[count:end]) if tape.owns(x)}
        if not inputs:
            return results
        kept, outputs = tuple(map(tape.primal, values[end:])), list(map(tape.activate, results))

        def pull(view: View, cotangents: Cotangents) -> list[Tensor]:
            gradients = context.run(closed, [*view(kept), *view.or_zeros(cotangents, results)])
            return [_checked(gradients[at], view(x.shape), context) for at, x in inputs.items()]

        tape.record(TapeStep(list(inputs.values()), outputs, pull, [x for x in kept if isinstance(x, Tensor)]))
        return outputs

    values = [*operands[:count], *targets, *context.run(Region(results=captured))]
    return under_tapes(lambda primals: list(primals[:count]), values, follow)


def _checked(gradient: Tensor, shape: p.Dims, context: Context) -> Tensor:
    try:
        return p.with_shape(gradient, shape, "a gradient")
    except errors.InvalidArgumentError as problem:
        raise errors.InvalidArgumentError(f"the custom gradient of {context.op.location}: {problem}") from None
