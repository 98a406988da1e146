"""Remove Identity and NoOp, and the control edges that say nothing.

Whatever such an op waited for, its users now wait for. Constants and named handles shed their edges in the same way,
so that they can be folded, shared and hoisted. Reads keep theirs, but nothing waits for a read: the list's order keeps
it before later writes, and `order_effects` draws those edges. Assumes and keeps that edges stay within a region.
"""

from __future__ import annotations

from collections.abc import Iterable

from tensorkiln.ir.attributes import GRADIENT_OP_TYPE
from tensorkiln.ir.graph import Function, Op, Region, Value
from tensorkiln.ops.effects import Effect, effect_of

# More edges than this are bundled in a NoOp before they are handed on, so that their number stays linear.
_MOST_EDGES_HANDED_ON = 4


def remove_identities(function: Function) -> Function:
    _Sweep().region(function.body)
    return function


class _Sweep:
    def __init__(self) -> None:
        self.values: dict[Value, Value] = {}  # from the result of a removed op to its operand
        self.debts: dict[Value, tuple[Region, list[Op]]] = {}  # what a value's users must wait for, and where that is
        self.stand_ins: dict[Op, list[Op]] = {}  # what to wait for in the place of an op
        self.owed: dict[Region, list[Op]] = {}  # for each open region, what its current op must wait for
        self.homes: dict[Op, Region] = {}

    def region(self, region: Region) -> None:
        ops, region.ops = region.ops, []
        for op in ops:
            self.owed[region] = []
            op.operands = self._use(op.operands)
            for inner in op.regions:
                self.region(inner)
            # An operand is as good as an edge, unless it is a loop value, which can be pruned.
            op.after = self._edges(region, op.after, [] if op.name == "While" else op.operands)
            self._place(op, region)
        self.owed[region] = []
        region.results = self._use(region.results)
        is_inner = len(self.owed) > 1  # then a result can be pruned, so it is no substitute for an edge
        region.after = self._edges(region, region.after, [] if is_inner else region.results)
        del self.owed[region]

    def _use(self, values: list[Value]) -> list[Value]:
        """What stands for these values. Their debts pass to the ops that are being visited."""
        for value in values:
            if value in self.debts:
                home, awaited = self.debts[value]
                self.owed[home] += awaited
        return [self.values.get(value, value) for value in values]

    def _edges(self, region: Region, after: Iterable[Op], used: list[Value]) -> list[Op]:
        """The control edges of an op, without those that its use of the values `used` implies."""
        edges = [*self.owed[region], *(new for op in after for new in self.stand_ins.get(op, (op,)))]
        if not edges:
            return edges
        implied = {value.op for value in used}
        return [op for op in dict.fromkeys(edges) if op not in implied]

    def _place(self, op: Op, region: Region) -> None:
        """Keep the op or drop it, and note what takes its place in control edges."""
        effect = Effect.UNKNOWN if op.regions else effect_of(op.name)
        is_copy = _does_nothing(op)
        is_source = op.name == "Const" or (effect == Effect.NAMES and not op.operands)
        if is_copy or is_source or effect == Effect.READS:
            producers = [value.op for value in op.operands if value.op and self.homes.get(value.op) is region]
            stand_ins = [new for each in producers for new in self.stand_ins.get(each, (each,))]
            awaited = self._bundle(op.after, op, region)
            self.stand_ins[op] = self._bundle([*awaited, *stand_ins], op, region)
            if is_copy or is_source:
                op.after = []
                self.debts.update((result, (region, awaited)) for result in op.results if awaited)
        if is_copy:
            self.values.update(zip(op.results, op.operands, strict=False))
        else:
            self.homes[op] = region
            region.ops.append(op)

    def _bundle(self, edges: list[Op], origin: Op, region: Region) -> list[Op]:
        edges = list(dict.fromkeys(edges))
        if len(edges) <= _MOST_EDGES_HANDED_ON:
            return edges
        region.ops.append(Op("NoOp", location=origin.location, after=edges))
        return [region.ops[-1]]


def _does_nothing(op: Op) -> bool:
    if op.regions:
        return op.name != "While" and not op.results and not any(region.ops for region in op.regions)
    return op.name in ("Identity", "IdentityN", "NoOp") and GRADIENT_OP_TYPE not in op.attrs
