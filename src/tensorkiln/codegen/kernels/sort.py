"""The first indices of a stable sort: a heap keeps the best so far, and is then sorted in place."""

from __future__ import annotations

from tensorkiln.codegen.formula.kernel import Kernel, extent
from tensorkiln.codegen.kernels.elements import Elements, Point, Routine
from tensorkiln.codegen.llvm.builder import Reg
from tensorkiln.codegen.targets import Target
from tensorkiln.ir import sizes
from tensorkiln.ir.shapes import unflatten
from tensorkiln.ir.sizes import Dim


def routines(kernel: Kernel, target: Target) -> list[Routine]:
    """The inner axes are the position of a key and the position of a result."""
    shape = [extent(counter) for counter in kernel.axes]

    def emit(e: Elements, task: Dim) -> None:
        _Heap(e, dict(zip(kernel.axes, unflatten(task, shape), strict=True))).sort()

    length, count = map(extent, kernel.inner)
    return [Routine(sizes.product(shape), sizes.product(shape) * (4 * length + 100 * count), emit)]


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
