"""Take out of each gradient's region the ops that do not depend on what it differentiates by, if one is a host op.

A region that holds a host op is evaluated without compiling. This way the parsing and lookups in front of a model leave
the rest of it native. Assumes that resources are lifted, and that effects are not yet ordered.
"""

from __future__ import annotations

from tensorkiln.ir.graph import Function, Op, Region, Value, uses, walk
from tensorkiln.ops.core.names import GRADIENT
from tensorkiln.ops.effects import Effect, effect_of
from tensorkiln.ops.placement import host_reason, is_container


def narrow_gradients(function: Function) -> Function:
    _narrow(function.body, function)
    return function


def _narrow(region: Region, function: Function) -> None:
    ops, region.ops = region.ops, []
    for op in ops:
        for inner in op.regions:
            _narrow(inner, function)
        if op.name == GRADIENT and host_reason(op, function.library):
            region.ops += _take_out(op)
        region.ops.append(op)


def _take_out(gradient: Op) -> list[Op]:
    (region,) = gradient.regions
    count = len(region.arguments)
    inside: set[Value | Op] = {*region.arguments, *gradient.operands[count : count + gradient.attrs["variables"]]}
    writes = any(not op.regions and effect_of(op.name) in (Effect.WRITES, Effect.UNKNOWN) for op in walk(region))
    movable = {Effect.NONE, Effect.NAMES} | (set() if writes else {Effect.READS, Effect.REPORTS})
    for op in region.ops:
        is_movable = {effect_of(each.name) for each in walk(Region(ops=[op])) if not each.regions} <= movable
        if not is_movable or not inside.isdisjoint([*uses(op), *op.after]) or any(map(is_container, op.results)):
            inside.update([op, *op.results])
    moved = [op for op in region.ops if op not in inside]
    region.ops = [op for op in region.ops if op in inside]
    edges = [*region.after, *(each for op in region.ops for each in op.after)]
    awaited = [each for each in edges if each not in inside]
    for op in region.ops:
        op.after = [each for each in op.after if each in inside]
    region.after = [each for each in region.after if each in inside]
    for op in moved:
        op.after += gradient.after
    gradient.after = list(dict.fromkeys([*gradient.after, *awaited]))
    return moved
