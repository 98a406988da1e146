"""Add the control edges that keep the effects on each resource in the order in which their ops are listed.

A read follows the last write, and a write follows that write and the reads since. An op of unknown effect, or one whose
handle cannot be traced to a resource, is a barrier for all resources. Control flow has the effects of its regions.
Assumes that resources are lifted, and that every op is needed.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from tensorkiln.ir.attributes import SHARED_NAME
from tensorkiln.ir.dtypes import RESOURCE
from tensorkiln.ir.graph import Function, Op, Region, Value
from tensorkiln.ops.effects import Effect, effect_of


@dataclass
class _Effects:
    """The resources that an op touches. The values of `writes` say whether each is written, or only read."""

    writes: dict[Hashable, bool] = field(default_factory=dict)
    is_barrier: bool = False

    def include(self, other: _Effects) -> None:
        self.is_barrier |= other.is_barrier
        for resource, written in other.writes.items():
            self.writes[resource] = written or self.writes.get(resource, False)


def order_effects(function: Function) -> Function:
    _order(function.body, {})
    return function


def _order(region: Region, resources: dict[Value, Hashable]) -> _Effects:
    """Add a region's edges, and return its effects. `resources` maps each handle that is known to its resource."""
    total = _Effects()
    barrier: list[Op] = []
    last_write: dict[Hashable, list[Op]] = {}
    reads: dict[Hashable, list[Op]] = {}
    for op in region.ops:
        effects = _effects(op, resources)
        if effects is None:
            continue
        total.include(effects)
        awaited = []
        if effects.is_barrier:
            awaited = [each for ops in (*last_write.values(), *reads.values()) for each in ops] or barrier
            barrier, last_write, reads = [op], {}, {}
        else:
            for resource, written in effects.writes.items():
                awaited += last_write.get(resource, barrier)
                if written:
                    awaited += reads.pop(resource, [])
                    last_write[resource] = [op]
                else:
                    reads.setdefault(resource, []).append(op)
        op.after = list(dict.fromkeys([*op.after, *awaited]))
    return total


def _effects(op: Op, resources: dict[Value, Hashable]) -> _Effects | None:
    """What the op reads and writes, or None if nothing. Also notes the resource behind a handle that it gives."""
    if op.regions:
        effects = _Effects()
        for region in op.regions:
            effects.include(_order(region, resources))
        return effects
    effect = effect_of(op.name)
    if effect == Effect.NONE:
        return None
    if effect in (Effect.NAMES, Effect.CREATES):
        resources[op.results[0]] = op.attrs.get(SHARED_NAME) or op
        return None
    if effect in (Effect.DRAWS, Effect.REPORTS):
        return _Effects({effect: True})
    # Old ops have a string for a handle, and it is their first operand.
    handles = [value for value in op.operands if value.type.dtype == RESOURCE] or op.operands[:1]
    if effect == Effect.UNKNOWN or not all(handle in resources for handle in handles):
        return _Effects(is_barrier=True)
    if op.name.startswith("TensorArrayGrad"):  # asking twice gives one array, so it counts as part of the original
        resources[op.results[0]] = resources[handles[0]]
    return _Effects({resources[handle]: effect == Effect.WRITES for handle in handles})
