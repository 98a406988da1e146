"""The first indices of a stable sort, for a top-k or for a whole sort.

Each row is a task. A heap keeps the best indices so far, in the result's own memory, and is then sorted in place.

A heap is not stable by itself, so equal keys are ordered by their indices.
"""

from __future__ import annotations

from dataclasses import dataclass

from tensorkiln.codegen.formula.composer import Composer
from tensorkiln.codegen.formula.kernel import Kernel, count_points, extent
from tensorkiln.codegen.kernels.elements import Elements, Point
from tensorkiln.codegen.kernels.family import Anchored, Family, Routine, Surroundings
from tensorkiln.codegen.llvm.builder import Reg
from tensorkiln.codegen.targets import Target
from tensorkiln.ir.graph import Op


@dataclass(frozen=True)
class Sort(Family):
    """The inner axes are the position of a key and the position of a result."""

    primitives = ("argsort",)

    def compose(self, op: Op, c: Composer, around: Surroundings) -> Anchored:
        *rows, length = op.operands[0].type.dims
        row, source, place = c.loop_over(rows), c.counter(length, inner=True), c.counter(op.attrs["count"], inner=True)
        return Anchored([*row, place], [c.element(op.operands[0], [*row, source])], "sort")

    def routines(self, kernel: Kernel, target: Target) -> list[Routine]:
        rows, (length, count) = count_points(kernel.axes), map(extent, kernel.inner)
        return [Routine(rows, rows * (4 * length + 100 * count), lambda e, task: _Heap(e, e.point_of(task)).sort())]


class _Heap:
    """The results themselves are the heap, with the index that sorts last on top."""

    def __init__(self, e: Elements, row: Point) -> None:
        self.e, self.b, self.row = e, e.builder, row
        self.source, self.place = e.kernel.inner

    def sort(self) -> None:
        b = self.b
        length, count = self.e.value(extent(self.source)), self.e.value(extent(self.place))
        with b.when(count > 0):
            with b.loop(0, count) as at:
                self.put(at, at)
            with b.loop(0, count >> 1) as step:
                at = (count >> 1) - 1 - step
                self.sink(self.get(at), at, count)
            top = b.constant(0)
            with b.loop(count, length) as candidate, b.when(self.precedes(candidate, self.get(top))):
                self.sink(candidate, top, count)
            with b.loop(1, count) as step:
                end = count - step
                displaced = self.get(end)
                self.put(end, self.get(top))
                self.sink(displaced, top, end)

    def get(self, at: Reg) -> Reg:
        return self.e.read_back({**self.row, self.place: self.e.name(at)})

    def put(self, at: Reg, index: Reg) -> None:
        self.e.write({**self.row, self.place: self.e.name(at)}, index)

    def precedes(self, first: Reg, second: Reg) -> Reg:
        a, b = (self.e.at(self.e.kernel.inputs[0], {**self.row, self.source: self.e.name(i)}) for i in (first, second))
        return (a < b) | (a.eq(b) & (first < second))

    def sink(self, index: Reg, start: Reg, size: Reg) -> None:
        """Put `index` in the hole at `start`, and move it down to its place in a heap of `size`."""
        b = self.b
        hole = b.variable(start)
        with b.forever() as leave_if:
            left = hole.get() * 2 + 1
            leave_if(left >= size)
            right = b.select(left + 1 < size, left + 1, left)
            child = b.select(self.precedes(self.get(left), self.get(right)), right, left)
            leave_if(self.precedes(self.get(child), index))
            self.put(hole.get(), self.get(child))
            hole.set(child)
        self.put(hole.get(), index)
