"""Updates of a tensor at indices that come from data.

The result's buffer already holds the old tensor. Each update is combined into it, in vectors where its elements are
adjacent, and one with an index out of range is dropped.

Two updates may name the same place, so all are one task, and are applied in order.
"""

from __future__ import annotations

from dataclasses import dataclass

from tensorkiln.codegen.formula.axes import stride
from tensorkiln.codegen.formula.composer import Composer
from tensorkiln.codegen.formula.kernel import Kernel, extent
from tensorkiln.codegen.kernels.elements import Elements, Point, lanes
from tensorkiln.codegen.kernels.family import Anchored, Family, Routine, Surroundings
from tensorkiln.codegen.llvm import arithmetic
from tensorkiln.codegen.targets import Target
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import BOOL, I64
from tensorkiln.ir.graph import Op
from tensorkiln.ir.row_major import unflatten
from tensorkiln.ir.sizes import Dim


@dataclass(frozen=True)
class Scatter(Family):
    """The one outer axis runs through the updates, and the one inner axis through each one's elements.

    The inputs are the update, then its indices, which the store's lookups clamp.
    """

    primitives = ("scatter",)
    combine: str

    def compose(self, op: Op, c: Composer, around: Surroundings) -> Anchored:
        x, updates, *indices = op.operands
        update_shape, element_shape = indices[0].type.dims, x.type.dims[len(indices) :]
        update = unflatten(c.counter(sizes.product(update_shape)), update_shape)
        element = unflatten(c.counter(sizes.product(element_shape), inner=True), element_shape)
        chosen = [c.element(index, update) for index in indices]
        inputs = [c.element(updates, [*update, *element]), *chosen]
        return Anchored([*map(c.lookup, chosen, x.type.dims), *element], inputs)

    def routines(self, kernel: Kernel, target: Target) -> list[Routine]:
        (update, *indices), (number,), (element,), store = kernel.inputs, kernel.axes, kernel.inner, kernel.store
        lookups = [kernel.lookups[at] for at in store.operands if at in kernel.lookups]
        width = target.lanes(max(store.dtype.itemsize, 4)) if stride(store.index, element) == 1 else 1

        def combine_at(e: Elements, point: Point) -> None:
            value = e.at(update, point)
            if self.combine != "set":
                value = arithmetic.compute(self.combine, e.read_back(point), value)
            e.write(point, value)

        def emit(e: Elements, task: Dim) -> None:
            with e.loop(0, extent(number)) as position:
                point, inside = {number: position}, e.builder.constant(True, BOOL)
                for index, lookup in zip(indices, lookups, strict=True):
                    value = e.at(index, point).resized(I64)
                    inside &= (value >= 0) & (value <= e.value(extent(lookup) - 1))
                with e.builder.when(inside):
                    vectors = extent(element) // width
                    if vectors != 0:
                        with e.loop(0, vectors) as block:
                            combine_at(e, {**point, element: block * width + lanes(width)})
                    if extent(element) % width != 0:
                        with e.loop(vectors * width, extent(element)) as rest:
                            combine_at(e, {**point, element: rest})

        return [Routine(1, 0, emit)]
