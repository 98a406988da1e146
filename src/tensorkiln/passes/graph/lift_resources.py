"""Give each named resource one handle, at the top of the function, and let every op use that handle directly.

A loop value that the body passes on unchanged becomes a capture, a result on which all branches agree is taken from
outside them, and the reference that `Assign` and its kind return is the one they were given. Assumes that calls are
inlined and identities removed. Leaves new identities, which carry the control edges, and unread loop values.
"""

from __future__ import annotations

from tensorkiln.ir.attributes import SHARED_NAME
from tensorkiln.ir.dtypes import RESOURCE
from tensorkiln.ir.graph import Function, Op, Region, Value
from tensorkiln.ops.core.registry import find_signature
from tensorkiln.ops.effects import Effect, effect_of


def lift_resources(function: Function) -> Function:
    lifter = _Lifter()
    lifter.find_aliases(function.body)
    lifter.replace_aliases(function.body)
    function.body.ops[:0] = lifter.handles.values()
    return function


class _Lifter:
    def __init__(self) -> None:
        self.handles: dict[tuple[str, str], Op] = {}
        self.aliases: dict[Value, Value] = {}  # to a value that is equal, and defined before it
        self.copies: dict[Value, Value] = {}  # to the `Identity` that replaces an aliased result

    def origin(self, value: Value) -> Value:
        while value in self.aliases:
            value = self.aliases[value]
        return value

    def find_aliases(self, region: Region) -> None:
        kept = []
        for op in region.ops:
            for inner in op.regions:
                self.find_aliases(inner)
            if op.name == "While":
                self._loop(op)
            elif op.name in ("If", "Case"):
                self._branches(op)
            elif effect_of(op.name) == Effect.NAMES and not op.operands and op.attrs.get(SHARED_NAME):
                first = self.handles.setdefault((op.name, op.attrs[SHARED_NAME]), op)
                if first is not op:
                    self.aliases[op.result] = first.result
                continue
            elif _returns_its_reference(op):
                self.aliases[op.results[0]] = self.origin(op.operands[0])
            kept.append(op)
        region.ops = kept

    def _loop(self, op: Op) -> None:
        test, body = op.regions
        for index, update in enumerate(body.results):
            initial = self.origin(op.operands[index])
            if self.origin(update) in (body.arguments[index], initial):
                for value in (test.arguments[index], body.arguments[index], op.results[index]):
                    self.aliases[value] = initial

    def _branches(self, op: Op) -> None:
        for index, result in enumerate(op.results):
            first, *others = (self.origin(region.results[index]) for region in op.regions)
            if others and all(other is first for other in others):
                self.aliases[result] = first

    def replace_aliases(self, region: Region) -> None:
        ops, region.ops = region.ops, []
        for op in ops:
            op.operands = list(map(self._current, op.operands))
            for inner in op.regions:
                self.replace_aliases(inner)
            region.ops.append(op)
            after = [op] if not op.regions or _has_edges(op) else op.after
            for result in op.results:
                if result in self.aliases:
                    origin = self.origin(result)
                    copy = Op("Identity", [origin], [origin.type], {"T": origin.type.dtype}, (), op.location, after)
                    self.copies[result] = copy.result
                    region.ops.append(copy)
        region.results = list(map(self._current, region.results))

    def _current(self, value: Value) -> Value:
        return self.copies.get(value) or self.origin(value)


def _has_edges(op: Op) -> bool:
    """Whether control flow may do something that the users of a value that merely passes through it must wait for."""
    passing = [*op.operands, *(value for region in op.regions for value in region.results)]
    if any(value.op and value.op.name == "Identity" and value.op.after for value in passing):
        return True
    return any(region.after or any(inner.after for inner in region.ops) for region in op.regions)


def _returns_its_reference(op: Op) -> bool:
    """Whether the op is like `Assign`, whose result is the reference that it was given."""
    if not (op.operands and op.results and op.results[0].type.dtype == RESOURCE):
        return False
    signature = find_signature(op.name)
    return signature is not None and signature.inputs[0].is_ref and signature.outputs[0].is_ref
