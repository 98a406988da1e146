"""Moves what does not change out of loops, including the products that recurrent cells take of each input in turn.

Assumes dead code has been removed. Nothing leaves a branch, and nothing moves ahead of a check that it may rest on.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensorkiln import primitives as p
from tensorkiln.ir.graph import Attrs, Function, TensorType, Value, has_op, symbols_in, types_of
from tensorkiln.ir.sizes import Dim
from tensorkiln.passes.rules import Pattern as P
from tensorkiln.passes.rules import RewritingTracer, Rules
from tensorkiln.primitives.core import Tensor, current_interpreter

RULES = Rules()


def hoist_from_loops(function: Function) -> Function:
    return RULES.apply(function, _HoistingTracer) if has_op(function, "while") else function


class _HoistingTracer(RewritingTracer):
    """Records each primitive outside as many loops as its operands and sizes allow."""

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


def _step_of_sequence(x: Tensor, weights: Tensor) -> tuple[Tensor, Dim] | None:
    """`(sequence, i)` if `x` is `sequence[i]`, and only `i` keeps its product with `weights` inside the loop."""
    tracer = current_interpreter()
    assert isinstance(tracer, _HoistingTracer)
    reshape = x.made_by("reshape")
    if not (cut := reshape and reshape.operands[0].made_by("slice")):
        return None
    (sequence,), (index, *corner), loop = cut.operands, cut.params["starts"], len(tracer.scopes) - 1
    is_whole = cut.params["shape"] == (1, *x.shape) and sequence.shape[1:] == x.shape and set(corner) <= {0}
    is_step = is_whole and tracer.depth_of(index) == loop and set(cut.params["strides"][1:]) <= {1}
    if not (is_step and sequence.value and weights.rank == 2 and all(map(tracer.is_invariant, (sequence, weights)))):
        return None
    return (sequence, index) if tracer.depth_for([sequence.value], {}, weights.type) < loop else None


@RULES.rule(P("dot", "x", "weights"))
def project_whole_sequence(x: Tensor, weights: Tensor) -> Tensor | None:
    """One large product reads the weights once, where a product in each step reads them every time."""
    step = _step_of_sequence(x, weights)
    return p.dot(step[0], weights)[step[1]] if step else None


@RULES.rule(P("dot", "x", "weights"))
def split_product_of_input_and_state(x: Tensor, weights: Tensor) -> Tensor | None:
    """`concat(input, state) @ weights` becomes two products, so that the first can leave the loop."""
    concat = x.made_by("concat")
    if not concat or concat.params["axis"] != 1 or x.rank != 2 or not _step_of_sequence(concat.operands[0], weights):
        return None
    first, *rest = concat.operands
    depth = first.shape[1]
    return p.dot(first, weights[:depth]) + p.dot(p.concat(rest, 1), weights[depth:])
