"""The gradient of an all-reduce is that of the sum of all replicas' losses, so it is an all-reduce itself."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ops.gradients.calling import call
from tensorkiln.ops.gradients.rules import op_rule
from tensorkiln.primitives import Tensor


def _all_reduce(g: Tensor, operands: tuple[Tensor, Tensor], out: Tensor, reduce_op: str, mode: str) -> Tensor:
    x, groups = operands

    def across(value: Tensor, how: str = "Add") -> Tensor:
        return call("XlaAllReduce", value, groups, reduce_op=how, mode=mode)

    if reduce_op in ("Add", "Mean"):
        return across(g, reduce_op)
    if reduce_op == "Mul":  # by the product of the other replicas' factors, of which some may be zero
        is_zero = p.eq(x, 0)
        zero, factor = p.convert(is_zero, x.dtype), p.select(is_zero, 1, x)
        others = p.select(p.eq(across(zero), zero), across(factor, "Mul") / factor, 0)
        return across(g) * p.conj(others)
    is_chosen = p.convert(p.eq(x, out), g.dtype)  # those that tie share it
    return across(g) * is_chosen / across(is_chosen)


op_rule("CrossReplicaSum", lambda g, y: call("CrossReplicaSum", g, y), None)
op_rule("XlaAllReduce", _all_reduce, None)
