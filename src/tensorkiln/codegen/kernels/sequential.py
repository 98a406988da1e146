"""Kernels whose steps depend on each other: scans and scatters."""

from __future__ import annotations

from tensorkiln.codegen.formula.axes import stride
from tensorkiln.codegen.formula.kernel import Kernel, extent
from tensorkiln.codegen.kernels.elements import Elements, Point, Routine, lanes
from tensorkiln.codegen.llvm import arithmetic
from tensorkiln.codegen.targets import Target
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import BOOL, I64
from tensorkiln.ir.shapes import unflatten
from tensorkiln.ir.sizes import Dim
from tensorkiln.primitives import identity


def scan_routines(kernel: Kernel, target: Target) -> list[Routine]:
    """The inner axis is the one scanned."""
    (combine,), (source,), (along,) = kernel.options, kernel.inputs, kernel.inner
    dtype, shape = kernel.nodes[source].dtype, [extent(counter) for counter in kernel.axes]

    def emit(e: Elements, task: Dim) -> None:
        point = dict(zip(kernel.axes, unflatten(task, shape), strict=True))
        total = e.builder.variable(e.builder.constant(identity(combine, dtype), dtype))
        with e.loop(0, extent(along)) as position:
            total.set(arithmetic.compute(combine, total.get(), e.at(source, {**point, along: position})))
            e.write({**point, along: position}, total.get())

    return [Routine(sizes.product(shape), 4 * sizes.product(shape) * extent(along), emit)]


def scatter_routines(kernel: Kernel, target: Target) -> list[Routine]:
    """One task runs through the updates (the only outer axis) and each one's elements (the only inner axis).

    The inputs are the update, then its indices, which the store's lookups clamp.
    """
    (combine,), (update, *indices), (number,), (element,) = kernel.options, kernel.inputs, kernel.axes, kernel.inner
    store = kernel.nodes[-1]
    lookups = [at for at in store.operands if kernel.nodes[at].op == "lookup"]
    width = target.lanes(max(store.dtype.itemsize, 4)) if stride(store.index, element) == 1 else 1

    def combine_at(e: Elements, point: Point) -> None:
        value = e.at(update, point)
        e.write(point, value if combine == "set" else arithmetic.compute(combine, e.read_back(point), value))

    def emit(e: Elements, task: Dim) -> None:
        with e.loop(0, extent(number)) as position:
            point, inside = {number: position}, e.builder.constant(True, BOOL)
            for index, lookup in zip(indices, lookups, strict=True):
                value = e.at(index, point).resized(I64)
                inside &= (value >= 0) & (value <= e.value(kernel.nodes[lookup].data.high))
            with e.builder.when(inside):
                vectors = extent(element) // width
                if vectors != 0:
                    with e.loop(0, vectors) as block:
                        combine_at(e, {**point, element: block * width + lanes(width)})
                if extent(element) % width != 0:
                    with e.loop(vectors * width, extent(element)) as rest:
                        combine_at(e, {**point, element: rest})

    return [Routine(1, 0, emit)]
