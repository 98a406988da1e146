"""Edits to a region in one forward sweep, so that no pass needs use lists or is quadratic."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from tensorkiln.ir.graph import Op, Region, Value, walk


class Rewriter:
    """Visits each op once its operands and regions are up to date. An op that `visit` leaves alone is kept."""

    def __init__(self, visit: Callable[[Rewriter, Op], None]) -> None:
        self._visit = visit
        self._values: dict[Value, Value] = {}
        self._successors: dict[Op, list[Op]] = {}
        self.regions: list[Region] = []  # those being rebuilt, outermost first

    def insert(self, op: Op) -> Op:
        """Add an op before the one being visited. It is not visited itself."""
        self.regions[-1].ops.append(op)
        return op

    def replace(self, op: Op, values: Sequence[Value], after: Sequence[Op] | None = None) -> None:
        """Drop the visited op. Control edges from it go to `after`; by default, to whatever it waited for."""
        self._values.update(zip(op.results, values, strict=True))
        if after is None:
            after = [*op.after, *(value.op for value in values if value.op)]
        self._successors[op] = list(dict.fromkeys(after))

    def substitute(self, old: Value, new: Value) -> None:
        """Let the ops that are still to be visited use `new`."""
        self._values[old] = new

    def run(self, region: Region) -> None:
        pending, region.ops = region.ops, []
        self.regions.append(region)
        for op in pending:
            op.operands = self._current(op.operands)
            op.after = self._current_ops(op.after)
            for inner in op.regions:
                self.run(inner)
            self._visit(self, op)
            if op not in self._successors:
                region.ops.append(op)
        self.regions.pop()
        region.results = self._current(region.results)
        region.after = self._current_ops(region.after)

    def _current(self, values: list[Value]) -> list[Value]:
        return [self._values.get(value, value) for value in values]

    def _current_ops(self, ops: list[Op]) -> list[Op]:
        return list(dict.fromkeys(new for op in ops for new in self._successors.get(op, (op,))))


def rewrite(region: Region, visit: Callable[[Rewriter, Op], None]) -> None:
    """Call `visit` on each op of a region, at any depth, and apply the edits that it makes."""
    Rewriter(visit).run(region)


def count_uses(region: Region) -> Counter[Value]:
    """How often each value is an operand or a result, at any depth."""
    counts = Counter(region.results)
    for op in walk(region):
        counts.update(op.operands)
        for inner in op.regions:
            counts.update(inner.results)
    return counts


def clone(region: Region, values: dict[Value, Value], copies: dict[Op, Op] | None = None) -> Region:
    """A deep copy. `values` maps captures, and any arguments that are to be replaced, and gains the rest."""
    copies = {} if copies is None else copies
    copy = Region([values.setdefault(old, Value(old.type, name=old.name)) for old in region.arguments])
    for op in region.ops:
        copies[op] = Op(
            op.name,
            [values.get(operand, operand) for operand in op.operands],
            [result.type for result in op.results],
            dict(op.attrs),
            [clone(inner, values, copies) for inner in op.regions],
            op.location,
            [copies.get(earlier, earlier) for earlier in op.after],
        )
        values.update(zip(op.results, copies[op].results, strict=True))
        copy.ops.append(copies[op])
    copy.results = [values.get(result, result) for result in region.results]
    copy.after = [copies.get(op, op) for op in region.after]
    return copy


def extract(region: Region, values: dict[Value, Value]) -> Region:
    """A `clone` that can stand alone: it has no control edges from ops that are outside it."""
    copy = clone(region, values)
    inside = set(walk(copy))
    for op in inside:
        op.after = [earlier for earlier in op.after if earlier in inside]
    return copy
