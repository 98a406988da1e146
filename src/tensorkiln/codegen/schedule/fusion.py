"""Decides which values are stored, each by a kernel of its own. The rest are computed in the kernels that use them.

A value that is not stored is a function of its index, so fusing is composing. A kernel holds at most one *anchor*
(a product, convolution or reduction); what comes after it is its epilogue.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tensorkiln.codegen.llvm import arithmetic
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I8, I16, U8
from tensorkiln.ir.graph import Op, Region, Value
from tensorkiln.ir.shapes import matching_runs
from tensorkiln.ir.sizes import Dim, estimate
from tensorkiln.primitives.core import PRIMITIVES

VIEWS = frozenset({"broadcast", "reshape", "slice", "transpose"})
ANCHORS = frozenset({"conv", "dot", "reduce", "reduce_window"})
_MOST_OPS = 96  # in one kernel, which also bounds the depth of its formula
_MOST_USES = 12
_MOST_DIVISIONS = 3  # reshapes on the way to one value that divide its index; each may double the index's length
_MOST_SHARED_REPEATS = 4  # the copies along an axis this short are unrolled, and share their work
_FROM_MEMORY = math.inf


class Hop(NamedTuple):
    """One change of index between a value and the root of a kernel. Reshapes and transposes can be undone."""

    kind: str
    source: tuple[Dim, ...]
    result: tuple[Dim, ...]
    detail: Any = None


class _Use(NamedTuple):
    """`repeats` is how often each element is needed on average. An anchor's operand is `enclosed`."""

    root: Value
    path: tuple[Hop, ...] = ()
    repeats: float = 1.0
    enclosed: bool = False


@dataclass
class Fusion:
    stored: set[Value] = field(default_factory=set)
    anchors: dict[Value, tuple[Op, tuple[Hop, ...]]] = field(default_factory=dict)  # by root, with the path to it


def fuse(body: Region) -> Fusion:
    planner = _Planner()
    planner.visit(body)
    return planner.fusion


def is_pointwise(op: Op) -> bool:
    return op.name == "gather" or (op.name in PRIMITIVES and PRIMITIVES[op.name].elementwise)


def _size(value: Value) -> int:
    return max(estimate(sizes.product(value.type.dims)), 1)


def _divides(source: tuple[Dim, ...], result: tuple[Dim, ...]) -> bool:
    """Whether it takes a division to find an element of a reshape's result in its source."""
    return any(sum(size != 1 for size in source[axes]) > 1 for axes, _ in matching_runs(source, result))


def _count_divisions(path: tuple[Hop, ...]) -> int:
    return sum(hop.kind == "reshape" and _divides(hop.source, hop.result) for hop in path)


class _Planner:
    """Visits users before their operands, so that each value knows every kernel that wants it."""

    def __init__(self) -> None:
        self.fusion = Fusion()
        self.uses: defaultdict[Value, set[_Use]] = defaultdict(set)
        self.regions: dict[Value, Region] = {}
        self.op_counts: Counter[Value] = Counter()

    def visit(self, region: Region) -> None:
        self.fusion.stored.update(region.results)
        positions = {op: position for position, op in enumerate(region.ops)}
        updated_at: dict[Value, int] = {}
        for op in reversed(region.ops):
            if op.name == "update_slice":
                updated_at[op.operands[0]] = positions[op]
            elif op.name == "slice" and op.operands[0] in updated_at:
                update = updated_at[op.operands[0]]
                readers = (use.root.op for use in self.uses[op.result])
                # A view that is still read after the update would keep that from going in place.
                if any(reader is None or positions.get(reader, update) >= update for reader in readers):
                    self.fusion.stored.add(op.result)
            for inner in op.regions:
                self.visit(inner)
            if op.name in ("concat", "pad", "while", "case", "read_size"):
                self._store_operands(op)
            elif op.results:
                self._place(op, region)

    def _store_operands(self, op: Op) -> None:
        if op.name in ("case", "read_size"):
            self.uses[op.operands[0]].add(_Use(op.operands[0], repeats=_FROM_MEMORY))
        else:
            self.fusion.stored.update(op.operands)

    def _place(self, op: Op, region: Region) -> None:
        value = op.result
        uses = {
            use if self.regions.get(use.root) is region else use._replace(repeats=_FROM_MEMORY)
            for use in self.uses.pop(value, ())
        }
        if value in self.fusion.stored or not self._can_inline(op, uses):
            self.fusion.stored.add(value)
            self.regions[value], uses = region, {_Use(value)}
        if op.name in ANCHORS:
            (use,) = uses
            self.fusion.anchors[use.root] = (op, use.path[::-1])
        for use in uses:
            self.op_counts[use.root] += 1
            for position, operand in enumerate(op.operands):
                self.uses[operand].add(self._passed_on(use, op, position))

    def _can_inline(self, op: Op, uses: set[_Use]) -> bool:
        if not op.operands:
            return op.name != "sizes" or not op.result.type.dims
        if len(uses) > _MOST_USES or any(self.op_counts[use.root] >= _MOST_OPS for use in uses):
            return False
        if op.name == "reshape" and _divides(op.operands[0].type.dims, op.result.type.dims):
            return all(_count_divisions(use.path) < _MOST_DIVISIONS for use in uses)
        if op.name in VIEWS:
            return True
        repeats = sum(use.repeats for use in uses)
        if op.name in ANCHORS:
            return len(uses) == 1 and repeats == 1 and self._can_anchor(*uses)
        if not is_pointwise(op) or repeats == _FROM_MEMORY:
            return False
        stretched = all(any(hop.kind == "stretch" for hop in use.path) for use in uses)
        shared = stretched and repeats <= _MOST_SHARED_REPEATS + 0.01 and len({use.root for use in uses}) == 1
        return repeats <= 1.01 or shared or self._is_cheaper_than_memory(op)

    def _can_anchor(self, use: _Use) -> bool:
        undoable = all(hop.kind in ("reshape", "transpose") for hop in use.path)
        return undoable and not use.enclosed and use.root not in self.fusion.anchors

    def _is_cheaper_than_memory(self, op: Op) -> bool:
        """One instruction on operands that are much smaller than its result."""
        if op.name == "convert" and op.operands[0].type.dtype in (I8, U8, I16):
            return op.result.type.dtype.itemsize > op.operands[0].type.dtype.itemsize
        cheap = op.name != "gather" and arithmetic.cost(op.name, op.result.type.dtype) == 1
        return cheap and all(4 * _size(operand) <= _size(op.result) for operand in op.operands)

    def _passed_on(self, use: _Use, op: Op, position: int) -> _Use:
        operand = op.operands[position]
        source, result = operand.type.dims, op.result.type.dims
        if op.name in ("reduce", "scan") or (op.name == "philox" and position):
            return _Use(use.root, (*use.path, Hop(op.name, source, result)), use.repeats, enclosed=True)
        if op.name == "reduce_window":
            overlap = estimate(sizes.product(op.attrs["window"])) * _size(op.result) / _size(operand)
            return _Use(use.root, (*use.path, Hop(op.name, source, result)), use.repeats * overlap, enclosed=True)
        if (op.name == "gather" and not position) or not (op.name in VIEWS or is_pointwise(op)):
            if op.name in ("scatter", "update_slice") and not position:
                self.fusion.stored.add(operand)
            return _Use(use.root, repeats=_FROM_MEMORY, enclosed=True)
        if op.name in ("transpose", "slice", "gather"):
            hop = Hop(op.name, source, result, op.attrs.get("perm") or op)
        elif source == result:
            return use
        elif op.name == "reshape" or sizes.product(source) == sizes.product(result):
            hop = Hop("reshape", source, result)
        else:
            hop = Hop("stretch", source, result)
        growth = 1 if hop.kind in ("reshape", "transpose") else _size(op.result) / _size(operand)
        return use._replace(path=(*use.path, hop), repeats=use.repeats * growth)
