"""Finds the parts of each concat and pad that can be computed straight into their place in its result.

That result, the *container*, is then reserved before its first part is computed. If its size is symbolic, that is sound
only where no check between the two could still find the size to be nonsense.
"""

from __future__ import annotations

import itertools

from tensorkiln.ir.graph import Op, Region, Value, symbols_in, types_of, walk
from tensorkiln.ir.sizes import Dim
from tensorkiln.primitives import replaced

_NOT_WRITTEN_BY_A_KERNEL = frozenset({"constant", "iota", "sizes", "while", "case", "scatter", "update_slice"})
_DEEPEST_NESTING = 32


def entry_checks(body: Region) -> dict[Op, None]:
    """The guards and requirements that can be tested before any work, in order.

    A requirement may rest on the guards before it, so none moves ahead of a guard that has to wait for data.
    """
    found: dict[Op, None] = {}
    known, waiting = symbols_in(types_of(body.arguments)), False
    for op in body.ops:
        testable = op.name == "guard" or (op.name == "require" and not waiting)
        if testable and symbols_in(list(op.attrs.values())) <= known:
            found[op] = None
        elif op.name == "guard" or any(inner.name == "guard" for region in op.regions for inner in walk(region)):
            waiting = True
    return found


class Containers:
    """`homes` maps a part to its container and its corner there. `growing` ops only append to a changing value."""

    def __init__(self, body: Region) -> None:
        self.homes: dict[Value, tuple[Value, tuple[Dim, ...]]] = {}
        self.growing: set[Op] = set()
        self._tested, self._known = entry_checks(body), symbols_in(types_of(body.arguments))
        self._visit(body)

    def starts(self, op: Op) -> list[tuple[Dim, ...]]:
        """The corner of each part."""
        if op.name == "pad":
            return [op.attrs["low"]]
        axis, origin = op.attrs["axis"], [0] * len(op.result.type.dims)
        edges = itertools.accumulate((part.type.dims[axis] for part in op.operands[:-1]), initial=0)
        return [replaced(origin, axis, edge) for edge in edges]

    def _visit(self, region: Region) -> None:
        # Ops are in one phase if no check, loop or branch lies between them.
        phases: dict[Op, int] = {}
        phase = 0
        for op in region.ops:
            if (op.regions or not op.results) and op not in self._tested:
                phase += 1
            phases[op] = phase
            for inner in op.regions:
                self._visit(inner)
        escaping = {*region.results, *(x for op in region.ops if op.name == "while" for x in op.operands)}
        outermost: dict[Value, tuple[Op, int]] = {}
        for op in reversed(region.ops):
            if op.name not in ("concat", "pad") or any(op.attrs.get("interior", ())):
                continue
            if op.result not in self.homes and self._only_appends(op):
                self.growing.add(op)
                continue
            top, depth = outermost.get(op.result, (op, 0))
            symbolic = symbols_in([top.result.type, op.result.type, *op.attrs.values(), *top.attrs.values()])
            for part, starts in zip(op.operands, self.starts(op), strict=False):
                producer = part.op
                if not producer or producer not in phases or producer.name in _NOT_WRITTEN_BY_A_KERNEL:
                    continue
                sound = not (symbolic or symbols_in(starts)) or phases[producer] == phases[top]
                if sound and depth < _DEEPEST_NESTING and part not in self.homes and part not in escaping:
                    self.homes[part], outermost[part] = (op.result, starts), (top, depth + 1)

    def _only_appends(self, op: Op) -> bool:
        """Whether the op only adds rows to a value whose size depends on data, whose block can then just grow."""
        first, result = op.operands[0].type, op.result.type
        at_start = all(start == 0 for start in self.starts(op)[0])
        return at_start and first.dims[1:] == result.dims[1:] and not symbols_in(first) <= self._known
