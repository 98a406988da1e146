"""A copy of a graph to add ops to, addressed by the ops and values of the original."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from tensorkiln.ir.dtypes import F32, I32
from tensorkiln.ir.graph import Function, Location, Op, Region, Value
from tensorkiln.ir.rewriter import clone
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.quantization.grids import WEIGHT_LIMIT

_LEAST_ROW_MAXIMUM = 1e-30  # keeps the step of a row of zeros a normal number


class Insertion(GraphBuilder):
    """New ops that go in at one place. They are named after the node at `location`, if there is one."""

    def rounded_by_row(self, x: Value, axes: tuple[int, ...]) -> Value:
        """`x` rounded to int8 and back, with a step for each row that is found at run time."""
        largest = self.op("Max", self.op("Abs", x), self.constant(axes, I32), keep_dims=True)
        largest = self.op("Maximum", largest, self.constant(_LEAST_ROW_MAXIMUM, F32))
        step = self.op("Mul", largest, self.constant(1 / WEIGHT_LIMIT, F32))
        levels = self.op("Cast", self.op("Round", self.op("RealDiv", x, step)), DstT=np.dtype(np.int8))
        return self.op("Mul", self.op("Cast", levels, DstT=F32), step)

    def location_for(self, name: str) -> Location | None:
        return self.location and self.location._replace(node=f"{self.location.node}/{name}", op=name)


class Draft:
    """A copy of a function, with places to insert ops. `ops` and `values` map the original's to the copy's."""

    def __init__(self, function: Function) -> None:
        self.ops: dict[Op, Op] = {}
        self.values: dict[Value, Value] = {}
        self._function = Function(function.name, clone(function.body, self.values, self.ops), function.library)
        self._before: dict[Op, list[Insertion]] = defaultdict(list)
        self._after: dict[Value, list[Insertion]] = defaultdict(list)

    @property
    def arguments(self) -> list[Value]:
        return self._function.body.arguments

    def before(self, op: Op) -> Insertion:
        self._before[self.ops[op]].append(run := Insertion())
        return run

    def after(self, value: Value) -> Insertion:
        location = value.op.location if value.op else Location(value.name.partition(":")[0] or "input", "Placeholder")
        self._after[self.values[value]].append(run := Insertion(None, location))
        return run

    def substitute(self, reader: Op, old: Value, new: Value) -> None:
        """Let the copy of `reader` read `new` wherever the original reads `old`."""
        for at, operand in enumerate(reader.operands):
            if operand is old:
                self.ops[reader].operands[at] = new

    def finish(self) -> Function:
        """The function with the new ops. Those without a result are there for their effect, so they must run."""
        self._splice(self._function.body)
        return self._function

    def _splice(self, region: Region) -> None:
        def place(runs: list[Insertion]) -> None:
            added = [op for run in runs for op in run.region.ops]
            region.ops += added
            region.after += [op for op in added if not op.results]

        ops, region.ops = region.ops, []
        for value in region.arguments:
            place(self._after[value])
        for op in ops:
            place(self._before[op])
            for inner in op.regions:
                self._splice(inner)
            region.ops.append(op)
            for value in op.results:
                place(self._after[value])
