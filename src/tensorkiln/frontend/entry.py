"""One way into a graph: these feeds, those fetches. A call goes straight to native code whenever it can."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorkiln import errors
from tensorkiln.frontend.context import OPEN_PLACEMENTS, PLACEMENT
from tensorkiln.frontend.inputs import Converter, Shape, TensorSpec
from tensorkiln.frontend.loader import Loader
from tensorkiln.ir import dtypes
from tensorkiln.jit import forks
from tensorkiln.jit.code_cache import CodeCache
from tensorkiln.jit.log import logger
from tensorkiln.jit.variants import Parameter, choose_variant
from tensorkiln.ops import extensions
from tensorkiln.system.failures import SHORTAGES, reporting_shortages

if TYPE_CHECKING:
    from tensorkiln.codegen.targets import Target
    from tensorkiln.ir.graph import Function
    from tensorkiln.runtime.executor import Plan
    from tensorkiln.runtime.portable import Portable

# Stand-ins for open sizes when code is compiled for all of them: not 1, which broadcasts, and easily halved.
_STAND_IN_BATCH, _STAND_IN_SIZE = 2, 64


class Outline(NamedTuple):
    """What a later process must know to call a graph that is one cluster, without reading the graph."""

    feeds: Sequence[tuple[str, Shape]]  # each one's dtype and shape
    has_result: Sequence[bool]  # for each fetch
    code: str | None = None
    used: Sequence[int] = ()  # the feeds that the code takes
    frozen: Sequence[str] = ()


class Entry:
    """`feeds` maps tensors to the user's names for them. `fetches` names tensors, or ops that are only to be run."""

    @reporting_shortages()
    def __init__(self, loader: Loader, name: str, feeds: Mapping[str, str], fetches: Sequence[str]) -> None:
        self._loader, self._name, self._feeds, self._fetches = loader, name, feeds, fetches
        self._variables, self._stats = loader.variables, loader.jit.stats
        self._subject = ("entry", list(feeds), fetches)
        self._plan: Plan | None = None
        self._portable: Portable | None = None
        self._lock = forks.Lock()
        # What extensions make of a graph is known only by running them; code is then found by the graph's content.
        record = None if extensions.optimizers() else loader.read_record(self._subject)
        self._outline = Outline(*record) if record else self._outline_from_graph()
        self.has_result = self._outline.has_result
        pairs = zip(feeds.values(), self._outline.feeds, strict=True)
        self.specs = [TensorSpec(shape, dtype, label) for label, (dtype, shape) in pairs]
        self._converters = list(map(Converter, self.specs))
        self._code: CodeCache | None = None  # that of the outline, while the variables that it froze are unchanged
        self._checked_generation = -1  # at which `_code` was last found valid
        self._generation = -1  # the same, but only if `_code` takes the feeds as they are
        if not record:
            self.plan()

    def run(self, values: Sequence[Any]) -> Sequence[np.ndarray]:
        if OPEN_PLACEMENTS and (placement := PLACEMENT.get()):
            tensors = self.run_placed(placement, values)
            return [tensor._array for tensor in tensors] if placement.gives_arrays else tensors
        # Code checks its arguments itself, and takes only what conversion would leave alone and accept.
        if self._generation == self._variables.generation and (code := self._code):
            for call in code.calls:
                results = call(*values)
                if results is not None:
                    self._stats.memory_hits += 1
                    return results
        arrays = list(map(operator.call, self._converters, values))
        try:
            if self._outline.code and (code := self._current_code()):
                operands = [arrays[at] for at in self._outline.used]
                results = code.run(operands)
                results = code.recall(operands) if results is None and not self._plan else results
                if results is not None:
                    return results
            return (self._plan or self.plan()).run(arrays)
        except SHORTAGES:  # entered only now, so that a call that succeeds pays nothing for it
            with reporting_shortages():
                raise

    def run_placed(self, placement: Any, values: Sequence[Any]) -> Sequence[Any]:
        """The results as tensors, from a call in a `tk.device` block."""
        return placement.call_model(self._portable or self.portable(), self._converters, values)

    def function(self, differentiable: bool = False) -> Function:
        """The call as prepared graph IR."""
        pairs = list(zip(self._fetches, self._outline.has_result, strict=True))
        fetches = [name for name, has_result in pairs if has_result]
        targets = [name.removeprefix("^") for name, has_result in pairs if not has_result]
        shapes = [shape for _, shape in self._outline.feeds]
        function = self._loader.session().function(
            self._name, list(self._feeds), fetches, targets, shapes, differentiable
        )
        for argument, label in zip(function.body.arguments, self._feeds.values(), strict=True):
            argument.name = label
        return function

    def portable(self) -> Portable:
        with self._lock:
            if self._portable is None:
                environment = self._loader.session().environment
                with forks.holding_off_forks():
                    from tensorkiln.runtime.portable import Portable

                    self._portable = Portable(self.function(), environment, self._plan)
            return self._portable

    def plan(self) -> Plan:
        with self._lock:
            if self._plan is None:
                environment = self._loader.session().environment
                with forks.holding_off_forks():
                    from tensorkiln.runtime.executor import Plan

                    self._plan = Plan(self.function(), environment)
                self._record(self._plan)
            return self._plan

    def warm_up(self, examples: Sequence[Shape | np.ndarray], targets: Sequence[Target]) -> None:
        """Compile for a shape or an example of each feed. If any size is left open, all open sizes are symbolic."""
        arrays = [self._stand_in(*pair) for pair in zip(self.specs, examples, strict=True)]
        arrays = list(map(operator.call, self._converters, arrays))
        is_open = any(isinstance(example, tuple) and None in example for example in examples)
        symbolic = is_open or self._loader.jit.options.symbolic
        if code := self._current_code():
            used = self._outline.used
            parameters = [Parameter(self.specs[at].name, self.specs[at].shape) for at in used]
            unguarded = choose_variant(parameters, [arrays[at] for at in used], [], symbolic)
            if all(code.provide(unguarded, target) for target in targets):
                return
        from tensorkiln.runtime.environment import Rehearsal

        plan = self.plan()
        try:
            plan.rehearse(arrays, Rehearsal(targets, symbolic))
        except (errors.InvalidArgumentError, errors.OutOfRangeError) as problem:
            if plan.sole_cluster() or all(isinstance(example, np.ndarray) for example in examples):
                raise
            logger().warning("%s is only partly warmed up; give arrays, not shapes: %s", self._name, problem)

    @staticmethod
    def _stand_in(spec: TensorSpec, example: Shape | np.ndarray) -> np.ndarray:
        if isinstance(example, np.ndarray):
            return example
        if example is None:
            raise errors.InvalidArgumentError(f"the rank of '{spec.name}' is open; give its shape")
        defaults = [_STAND_IN_BATCH, *[_STAND_IN_SIZE] * len(example)]
        shape = [default if size is None else size for size, default in zip(example, defaults, strict=False)]
        try:
            return np.full(shape, b"", object) if spec.dtype == np.dtype(object) else np.zeros(shape, spec.dtype)
        except (MemoryError, ValueError):
            raise errors.ResourceExhaustedError(f"'{spec.name}' of shape {shape} does not fit in memory") from None

    def _current_code(self) -> CodeCache | None:
        generation, outline = self._variables.generation, self._outline
        if generation != self._checked_generation:
            if outline.code is None or any(map(self._variables.is_written, outline.frozen)):
                self._outline, self._code = outline._replace(code=None), None
                return None
            self._code = self._code or self._loader.jit.code(outline.code)
            self._checked_generation = generation
            if len(outline.used) == len(outline.feeds):
                self._generation = generation
        return self._code

    def _outline_from_graph(self) -> Outline:
        session, feeds = self._loader.session(), []
        for tensor, label in self._feeds.items():
            type = session.source.tensor_type(tensor)
            if type is None or type.dtype in (dtypes.RESOURCE, dtypes.VARIANT):
                raise errors.InvalidArgumentError(f"'{label}' has no output that an array could be fed for")
            feeds.append((dtypes.NAMES[dtypes.storage(type.dtype)], self._loader.shapes.get(tensor, type.shape)))
        return Outline(feeds, list(map(session.gives_result, self._fetches)))  # type: ignore[arg-type]

    def _record(self, plan: Plan) -> None:
        """Note where the code is, if the plan is one cluster that freezes all of its variables."""
        sole = plan.sole_cluster()
        if sole is None:
            return
        cluster, used = sole
        binding = cluster.binding()
        if not cluster.writes and len(binding.pure.frozen) == len(cluster.reads) and not self._outline.code:
            self._outline = self._outline._replace(code=binding.code.key, used=used, frozen=cluster.reads)
            if not (extensions.optimizers() or self._loader.session().is_extended):
                self._loader.write_record(self._subject, self._outline)
