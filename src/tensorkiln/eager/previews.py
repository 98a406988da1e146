"""The elements of traced tensors, for Python's `if` and `while` in a function that is differentiated eagerly.

Such a trace serves one call, and all its inputs exist. So what a tensor depends on can be evaluated with NumPy on the
spot, as long as that changes nothing and the compiled code is sure to find the same.
"""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tensorkiln.eager.routes import Routes
from tensorkiln.eager.running import environment_for
from tensorkiln.eager.tensors import Tensor
from tensorkiln.ir.graph import Function, Op, Region, Value, uses, walk
from tensorkiln.ops.core.values import OpValue, as_tensors
from tensorkiln.ops.effects import Effect, effect_of
from tensorkiln.ops.lowering import Lowering
from tensorkiln.primitives.core import EAGER, interpreting
from tensorkiln.runtime.host import LiveVariables
from tensorkiln.runtime.queues import wait_for_state

_REPEATABLE = {Effect.NONE, Effect.NAMES, Effect.READS}
_CHANGING = {Effect.WRITES, Effect.UNKNOWN}


class Previews:
    """`aliases` gives the operand that each argument of a gradient's region stands for."""

    def __init__(self, function: Function) -> None:
        self.aliases: dict[Value, Value] = {}
        self._function = function
        self._values: dict[Value, OpValue] = {}

    def array(
        self, value: Value, arguments: Mapping[Value, Tensor], regions: Sequence[Region], routes: Routes
    ) -> np.ndarray | None:
        """None if it depends on random numbers, or on state that the open `regions` change."""
        steps = self._steps_to(value)
        effects = _effects(step for step in steps if isinstance(step, Op))
        is_stale = Effect.READS in effects and _effects(op for region in regions for op in region.after) & _CHANGING
        if is_stale or not effects <= _REPEATABLE:
            return None
        wait_for_state(writes=False)
        environment = environment_for(routes)
        lowering = Lowering(LiveVariables(environment.variables), environment.host, self._function.library)
        lowering.values = values = self._values
        with interpreting(EAGER):
            for step in steps:
                if isinstance(step, Op):
                    lowering.run([step])
                elif step in self.aliases:
                    values[step] = values[self.aliases[step]]
                elif step in arguments:
                    (values[step],) = as_tensors([arguments[step]._array])
        return values[value].array

    def _steps_to(self, value: Value) -> list[Op | Value]:
        """The values that are yet to be found and the ops that give them, each after what it needs."""
        needs: dict[Op | Value, list[Op | Value]] = {}
        waiting: list[Op | Value] = [value]
        while waiting:
            step = waiting.pop()
            if step not in needs and step not in self._values:
                sources = uses(step) if isinstance(step, Op) else [step.op or self.aliases.get(step)]
                needs[step] = [source for source in sources if source and source not in self._values]
                waiting += needs[step]
        return list(graphlib.TopologicalSorter(needs).static_order())


def _effects(ops: Iterable[Op]) -> set[Effect]:
    return {effect_of(op.name) for op in walk(Region(ops=list(ops))) if not op.regions}
