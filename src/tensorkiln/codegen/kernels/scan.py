"""Running totals, such as a cumulative sum.

Each row is a task, which walks along it with one accumulator.

It uses no vectors: the terms are combined strictly in order, as TensorFlow combines them, so floats round as there.
"""

from __future__ import annotations

from dataclasses import dataclass

from tensorkiln.codegen.formula.composer import Composer
from tensorkiln.codegen.formula.kernel import Kernel, count_points, extent
from tensorkiln.codegen.kernels.elements import Elements
from tensorkiln.codegen.kernels.family import Anchored, Family, Routine, Surroundings
from tensorkiln.codegen.llvm import arithmetic
from tensorkiln.codegen.targets import Target
from tensorkiln.ir.graph import Op
from tensorkiln.ir.sizes import Dim
from tensorkiln.primitives import identity


@dataclass(frozen=True)
class Scan(Family):
    """The one inner axis is the one that is scanned."""

    primitives = ("scan",)
    combine: str

    def compose(self, op: Op, c: Composer, around: Surroundings) -> Anchored:
        index = [c.counter(size, inner=at == op.attrs["axis"]) for at, size in enumerate(op.result.type.dims)]
        return Anchored(index, [c.element(op.operands[0], index)])

    def routines(self, kernel: Kernel, target: Target) -> list[Routine]:
        (source,), (along,), dtype, rows = kernel.inputs, kernel.inner, kernel.store.dtype, count_points(kernel.axes)

        def emit(e: Elements, task: Dim) -> None:
            row, total = e.point_of(task), e.builder.variable(e.builder.constant(identity(self.combine, dtype), dtype))
            with e.loop(0, extent(along)) as position:
                total.set(arithmetic.compute(self.combine, total.get(), e.at(source, {**row, along: position})))
                e.write({**row, along: position}, total.get())

        return [Routine(rows, 4 * rows * extent(along), emit)]
