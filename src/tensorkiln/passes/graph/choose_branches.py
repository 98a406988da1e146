"""Replace an `If` or a `Case` whose condition is a constant by the branch that it takes.

This comes before unsupported ops are refused, so that those in a training branch that is switched off do not matter.
Assumes that identities are removed. Leaves new ones, which carry the control edges.
"""

from __future__ import annotations

from tensorkiln.ir.graph import Function, Op, Region
from tensorkiln.ir.rewriter import Rewriter, rewrite


def choose_branches(function: Function) -> Function:
    rewrite(function.body, _visit)
    return function


def _visit(rewriter: Rewriter, op: Op) -> None:
    taken = _taken(op) if op.name in ("If", "Case") else None
    if taken is None:
        return
    gate = rewriter.insert(Op("NoOp", location=op.location, after=op.after))
    for inner in taken.ops:
        inner.after.append(gate)
        rewriter.insert(inner)
    done = rewriter.insert(Op("NoOp", location=op.location, after=[gate, *taken.after]))
    copies = [
        rewriter.insert(Op("Identity", [value], [value.type], {"T": value.type.dtype}, (), op.location, [done]))
        for value in taken.results
    ]
    rewriter.replace(op, [copy.result for copy in copies], [done])


def _taken(op: Op) -> Region | None:
    source = op.operands[0].op
    value = source.attrs["value"] if source and source.name == "Const" else None
    if value is None or value.shape != ():
        return None
    if op.name == "If":
        return op.regions[0 if value.item() else 1]
    return op.regions[value.item() if 0 <= value.item() < len(op.regions) else -1]
