"""Moves what does not change out of loops, including the products that recurrent cells take of each input in turn.

Assumes dead code has been removed. Nothing leaves a branch, and nothing moves ahead of a check that it may rest on.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorkiln import primitives as p
from tensorkiln.ir.graph import Attrs, Function, TensorType, Value, symbols_in, types_of, walk
from tensorkiln.passes.rules import Pattern as P
from tensorkiln.passes.rules import RewritingTracer, Rules
from tensorkiln.primitives.core import Tensor, current_interpreter

RULES = Rules()


def hoist_from_loops(function: Function) -> Function:
    has_loops = any(op.name == "while" for op in walk(function.body))
    return RULES.apply(function, _HoistingTracer) if has_loops else function


class _HoistingTracer(RewritingTracer):
    def depth_for(self, operands: Sequence[Value], params: Attrs, type: TensorType) -> int:
        mentioned = [type, *types_of(operands), *params.values()]
        needed = max([self.depth_of(mentioned), *map(self.depth_of_value, operands)])
        depth = len(self.scopes) - 1
        while depth > needed and self.scopes[depth].is_loop and not (symbols_in(mentioned) and self._checks(depth)):
            depth -= 1
        return depth

    def _checks(self, depth: int) -> bool:
        """Whether a loop has so far required anything of the sizes from outside it."""
        return any(self.depth_of(fact) < depth for fact in self.scopes[depth].facts)

    def is_invariant(self, x: Tensor) -> bool:
        return self.scopes[-1].is_loop and (x.value is None or self.depth_of_value(x.value) < len(self.scopes) - 1)


def _step_of_sequence(x: Tensor) -> tuple[Tensor, Any] | None:
    """`(sequence, i)` if `x` is `sequence[i]` for a sequence from outside the loop and an `i` from inside."""
    tracer = current_interpreter()
    assert isinstance(tracer, _HoistingTracer)
    found: dict[str, Any] = {}
    if not x.source or not _STEP.match(x.source, found):
        return None
    sequence, (index, *corner) = found["sequence"], found["starts"]
    whole = found["shape"] == (1, *x.shape) and sequence.shape[1:] == x.shape and all(start == 0 for start in corner)
    moving = tracer.depth_of(index) == len(tracer.scopes) - 1 and set(found["strides"][1:]) <= {1}
    return (sequence, index) if whole and moving and tracer.is_invariant(sequence) else None


_STEP = P("reshape", P("slice", "sequence", starts="starts", shape="shape", strides="strides"))


def _leaves_loop(weights: Tensor, sequence: Tensor) -> bool:
    tracer = current_interpreter()
    assert isinstance(tracer, _HoistingTracer) and sequence.value
    outside = tracer.depth_for([sequence.value], {}, weights.type) < len(tracer.scopes) - 1
    return outside and weights.rank == 2 and tracer.is_invariant(weights)


@RULES.rule(P("dot", "x", "weights"))
def project_whole_sequence(x: Tensor, weights: Tensor) -> Tensor | None:
    """One large product reads the weights once, where a product in each step reads them every time."""
    step = _step_of_sequence(x)
    if step is None or step[0].value is None or not _leaves_loop(weights, step[0]):
        return None
    return p.dot(step[0], weights)[step[1]]


@RULES.rule(P("dot", "x", "weights"))
def split_product_of_input_and_state(x: Tensor, weights: Tensor) -> Tensor | None:
    if not x.source or x.source.primitive.name != "concat" or x.source.params["axis"] != 1 or x.rank != 2:
        return None
    first, *rest = x.source.operands
    step = _step_of_sequence(first)
    if step is None or step[0].value is None or not _leaves_loop(weights, step[0]):
        return None
    depth = first.shape[1]
    return p.dot(first, weights[:depth]) + p.dot(p.concat(rest, 1), weights[depth:])
