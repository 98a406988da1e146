"""Take what is the same in every replica out of a replicated function, to be computed once.

Assumes prepared graph IR. An op is hoisted if it has no effect and depends on nothing that differs among the replicas,
unless it is on the virtual device, which is another device in each of them. A read of a variable is hoisted too,
unless an earlier op may write it. What follows from constants alone is not computed at run time, so it stays in the
replicas' code as a constant.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from tensorkiln.ir.attributes import DEVICE, VIRTUAL_DEVICE
from tensorkiln.ir.dtypes import RESOURCE, VARIANT
from tensorkiln.ir.graph import Function, Op, Region, TensorType, Value, uses, walk
from tensorkiln.ir.rewriter import extract
from tensorkiln.ops.effects import is_repeatable
from tensorkiln.ops.variable_use import variable_name, variable_use
from tensorkiln.passes.graph.prune import prune


class Replicated(NamedTuple):
    """`prelude` takes the function's arguments. `replica` takes them too, and then the results of the prelude."""

    prelude: Function
    replica: Function


def split_replicated(function: Function, varying: Collection[int], frozen: Collection[str] = ()) -> Replicated:
    """`varying` has the positions of the arguments that differ among replicas. `frozen` variables are constants."""
    body, library = function.body, function.library
    constant, hoisted = _classify(function, varying, frozen)
    staying = [op for op in body.ops if op not in hoisted]
    wanted = dict.fromkeys([*(value for op in staying for value in uses(op)), *body.results])
    crossing = [value for value in wanted if value.op in hoisted]

    shared = [op for op in body.ops if op in hoisted or op in constant]
    prelude = Function(f"{function.name}.hoisted", extract(Region(body.arguments, shared, crossing), {}), library)
    passed = {value: Value(TensorType(value.type.dtype), name=value.name) for value in crossing}
    region = Region([*body.arguments, *crossing], staying, body.results, [x for x in body.after if x not in hoisted])
    return Replicated(prune(prelude), prune(Function(function.name, extract(region, passed), library)))


def _classify(function: Function, varying: Collection[int], frozen: Collection[str]) -> tuple[set[Op], set[Op]]:
    """The ops that follow from constants alone, and the others that are the same in every replica."""
    body, library = function.body, function.library
    frozen = set(frozen).difference(variable_use(body.ops, library).writes)
    invariant = {value for at, value in enumerate(body.arguments) if at not in varying}
    constant: set[Op] = set()
    hoisted: set[Op] = set()
    written: set[str] = set()
    for op in body.ops:
        reads, writes = variable_use([op], library)
        written.update(writes)
        used = uses(op)
        if not (_is_movable(op) and invariant.issuperset(used) and written.isdisjoint(reads)):
            continue
        # A control edge may guard an op against bad operands. A read has none.
        if op.name != "ReadVariableOp" and not all(earlier in constant or earlier in hoisted for earlier in op.after):
            continue
        invariant.update(op.results)
        is_constant = frozen.issuperset(reads) and all(value.op in constant for value in used)
        (constant if is_constant else hoisted).add(op)
    return constant, hoisted


def _is_movable(op: Op) -> bool:
    """Whether it may run once for all, and its results can be passed on. Of resources, only variables are followed."""
    for each in (op, *(inner for region in op.regions for inner in walk(region))):
        if each.attrs.get(DEVICE) == VIRTUAL_DEVICE or not (each.regions or is_repeatable(each.name)):
            return False
    is_handle = not op.operands and len(op.results) == 1 and variable_name(op.result)
    return bool(is_handle) or all(value.type.dtype not in (RESOURCE, VARIANT) for value in op.results)
