"""Differentiates traced loops and branches. Those that are run at once leave their steps on the tape like any others.

A region hands out what its steps saved: a branch as further results, a loop in stacks that grow by one entry for each
iteration. The backward pass is another branch, or a loop that reads the stacks from their ends.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I64, DType
from tensorkiln.ir.graph import symbols_in
from tensorkiln.ir.sizes import Dim, Symbol
from tensorkiln.ops.core.values import Active
from tensorkiln.ops.gradients.recording import StepRecorder
from tensorkiln.ops.gradients.steps import Cotangents, TapeStep, View, pull_back, reached, respelled
from tensorkiln.primitives import Dims, Tensor, Tensors
from tensorkiln.primitives.control import Deferred
from tensorkiln.primitives.core import PRIMITIVES, bind, interpreting

_RECOMPUTED = frozenset({"broadcast", "convert", "iota", "reshape", "slice", "transpose"})
_LONGEST_RECOMPUTATION = 4


class _Residuals:
    """What the steps of a region need of the forward pass. Made while that region is still being traced.

    The `stored` tensors and the `symbols` exist only inside it. The `recomputed` ones are views of `outer` ones.
    """

    def __init__(self, tape: StepRecorder, steps: Sequence[TapeStep], ends: Tensors) -> None:
        assert tape.tracer
        self._tracer, self._depth = tape.tracer, tape.depth
        self.stored: dict[Tensor, None] = {}
        self.recomputed: dict[Tensor, None] = {}
        self.outer: dict[Tensor, None] = {}
        for tensor in (tensor for step in steps for tensor in step.saved):
            if self._is_view_of_outer(tensor, _LONGEST_RECOMPUTATION):
                self._recompute(tensor)
            else:
                self.stored[tensor] = None
        mentioned = symbols_in([x.shape for x in (*ends, *self.outer)]).union(*(step.symbols() for step in steps))
        mentioned |= symbols_in([(x.shape, *x.source.params.values()) for x in self.recomputed if x.source])
        ordered = sorted(mentioned, key=lambda symbol: symbol.key)
        self.symbols = [symbol for symbol in ordered if self.is_local(symbol.size)]
        self.outer_sizes = [symbol.size for symbol in ordered if not self.is_local(symbol.size)]

    def is_local(self, item: Tensor | Dim | Dims) -> bool:
        """Whether a tensor, a size or a shape exists only inside the region."""
        if isinstance(item, Active):
            return item.depth >= self._depth
        if not isinstance(item, Tensor):
            return self._tracer.depth_of(item) >= self._depth
        if item.value is not None:
            return self._tracer.depth_of_value(item.value) >= self._depth
        return item.sizes is not None

    def _is_view_of_outer(self, x: Tensor, steps: int) -> bool:
        if not self.is_local(x):
            return True
        if not (steps and x.source and x.source.primitive.name in _RECOMPUTED):
            return False
        return all(self._is_view_of_outer(operand, steps - 1) for operand in x.source.operands)

    def _recompute(self, x: Tensor) -> None:
        if not self.is_local(x):
            self.outer[x] = None
        elif x.source:
            for operand in x.source.operands:
                self._recompute(operand)
            self.recomputed[x] = None

    def view(self, around: View, values: Iterable[Dim], restore: Callable[[Tensor, View], Tensor]) -> View:
        """The backward pass's view, given the values of the symbols and a way to get each stored tensor back."""
        view = View(dict(around.tensors), around.sizes | dict(map(_bounded, self.symbols, values)))
        view.tensors.update({x: restore(x, view) for x in self.stored})
        for x in self.recomputed:
            assert x.source
            params = {name: view(value) for name, value in x.source.params.items()}
            view.tensors[x] = bind(PRIMITIVES[x.source.primitive.name], *map(view, x.source.operands), **params)
        return view


def _bounded(symbol: Symbol, value: Dim) -> tuple[Symbol, Dim]:
    """A symbol and its value, which must not look negative if the steps' sizes were simplified on that ground."""
    return symbol, sizes.maximum(value, 0) if sizes.least(symbol.size) >= 0 else value


def _captured(tape: StepRecorder, steps: Sequence[TapeStep], results: Tensors, depth: int) -> list[Active]:
    """The active tensors that a region takes from around it."""
    used = [*(x for step in steps for x in step.inputs), *filter(tape.owns, results)]
    return [x for x in dict.fromkeys(used) if x.depth <= depth]


class _Retrace(Exception):
    """The loop in its argument must carry more stacks, or treat more of its values as active."""


class TapedLoop:
    """The forward loop carries the user's values, a count of the iterations, and the stacks, which are vectors."""

    def __init__(
        self,
        tape: StepRecorder,
        condition: Callable[[Tensors], Tensor],
        body: Callable[[Tensors], Tensors],
        state: Tensors,
    ) -> None:
        self.tape, self.condition, self.body, self.state = tape, condition, body, state
        self.active = {at for at, value in enumerate(state) if tape.owns(value)}
        self.stack_types: list[DType] = []
        self.residuals: _Residuals | None = None  # stays None if the body always fails

    def run(self) -> list[Tensor]:
        tape, length = self.tape, len(self.state)
        while True:
            stacks = [p.zeros([0], dtype) for dtype in self.stack_types]
            try:
                with interpreting(tape.inner):
                    start = [*map(tape.primal, self.state), p.constant(0, I64), *stacks]
                    final = p.while_loop(self._test, self._advance, start)
                break
            except _Retrace as retrace:
                if retrace.args[0] is not self:  # it is for the same loop on a tape further in
                    raise
        if self.residuals is None:
            return list(self.state)
        self.count, *self.stacks = final[length:]
        outputs = [tape.activate(value) if at in self.active else value for at, value in enumerate(final[:length])]
        if self.active:
            self.outputs, self.captured = outputs, _captured(tape, self.steps, self.results, tape.depth)
            inputs = [*filter(tape.owns, self.state), *self.captured]
            saved = [self.count, *(self.stacks[slot] for slot in self.slots.values()), *self.residuals.outer]
            tape.record(TapeStep(inputs, outputs, self._pull, saved, self.residuals.outer_sizes))
        return outputs

    def _test(self, carried: Tensors) -> Tensor:
        with self.tape.apart():
            return self.condition(carried[: len(self.state)])

    def _advance(self, carried: Tensors) -> Tensors:
        """Trace the body, and push what its steps saved. The stacks that this takes are known only afterwards."""
        tape, length, self.residuals = self.tape, len(self.state), None
        count, *stacks = carried[length:]
        self.arguments = [tape.activate(x) if at in self.active else x for at, x in enumerate(carried[:length])]
        with tape.apart() as steps:
            self.results = list(self.body(self.arguments))
        activated = {at for at, result in enumerate(self.results) if tape.owns(result)} - self.active
        self.steps = steps if self.active or activated else []
        ends = [end[at] for at in self.active for end in (self.arguments, self.results)]
        residuals = _Residuals(tape, self.steps, ends)

        # Where entries differ in length, another stack says where each begins.
        uneven = [x for x in residuals.stored if residuals.is_local(x.shape)]
        needs: dict[Hashable, DType] = {x: x.dtype for x in residuals.stored}
        needs |= dict.fromkeys([*residuals.symbols, *((x, "start") for x in uneven)], I64)
        missing = Counter(needs.values()) - Counter(self.stack_types)
        if missing or activated:
            self.stack_types += missing.elements()
            self.active |= activated
            raise _Retrace(self)
        free = {dtype: iter([at for at, x in enumerate(stacks) if x.dtype == dtype]) for dtype in set(needs.values())}
        self.slots = {key: next(free[dtype]) for key, dtype in needs.items()}
        entries: dict[Hashable, Tensor] = {x: p.reshape(x, [x.size]) for x in residuals.stored}
        entries |= {symbol: p.from_sizes([symbol.size], I64) for symbol in residuals.symbols}
        entries |= {(x, "start"): p.from_sizes(stacks[self.slots[x]].shape, I64) for x in uneven}
        for key, entry in entries.items():
            stacks[self.slots[key]] = p.concat([stacks[self.slots[key]], entry])
        self.residuals = residuals
        return [*map(tape.primal, self.results), count + 1, *stacks]

    def _view_of(self, iteration: Dim, around: View) -> View:
        """What one iteration saved, read back from the stacks."""

        def number(key: Hashable) -> Dim:
            return p.size_of(around(self.stacks[self.slots[key]])[iteration])

        def restore(x: Tensor, view: View) -> Tensor:
            shape = view(x.shape)
            size = sizes.product(shape)
            start = number((x, "start")) if (x, "start") in self.slots else iteration * size
            return p.reshape(p.slice(around(self.stacks[self.slots[x]]), [start], [size]), shape)

        assert self.residuals
        return self.residuals.view(around, map(number, self.residuals.symbols), restore)

    def _pull(self, around: View, cotangents: Cotangents) -> list[Tensor | None]:
        # Only the values that a cotangent can reach, in any number of iterations, are carried backwards.
        moving = {at for at, cotangent in enumerate(cotangents) if cotangent is not None}
        while True:
            found = reached(self.steps, [self.results[at] for at in moving])
            if not (more := {at for at in self.active if self.arguments[at] in found} - moving):
                break
            moving |= more
        carried, captured = sorted(moving), [x for x in self.captured if x in found]
        results = [self.results[at] for at in carried]
        wanted = [*(self.arguments[at] for at in carried), *captured]

        def retreat(state: Tensors) -> Tensors:
            left = state[0] - 1
            view = self._view_of(sizes.maximum(p.size_of(left), 0), around)
            seeds = [(x, g) for x, g in zip([*results, *captured], state[1:], strict=True) if self.tape.owns(x)]
            return [left, *view.or_zeros(pull_back(self.steps, seeds, wanted, view), wanted)]

        last = around.or_zeros([cotangents[at] for at in carried], [self.outputs[at] for at in carried])
        start = [around(self.count), *last, *map(around.zeros_like, captured)]
        totals = p.while_loop(lambda state: state[0] > 0, retreat, start)[1:]
        first = dict(zip(carried, totals, strict=False))
        summed = dict(zip(captured, totals[len(carried) :], strict=True))
        return [
            *(first.get(at) for at, x in enumerate(self.state) if self.tape.owns(x)),
            *map(summed.get, self.captured),
        ]


class _Arm:
    """A branch that has been traced."""

    def __init__(self, tape: StepRecorder, branch: Callable[[], Tensors]) -> None:
        with tape.apart() as self.steps:
            self._results = branch()
        self._tape = tape
        self.residuals = _Residuals(tape, self.steps, ())

    @functools.cached_property
    def results(self) -> list[Tensor]:
        with interpreting(self._tape):
            return list(self._results)

    def seeds(self, cotangents: Cotangents) -> list[tuple[Tensor, Tensor]]:
        """The active results, each with its cotangent, where it has one."""
        return [(x, g) for x, g in zip(self.results, cotangents, strict=True) if g is not None and self._tape.owns(x)]

    def extras(self, is_taken: bool) -> list[Tensor]:
        """The results that it adds to the branch op, or what another branch gives in their place."""
        stored, symbols = self.residuals.stored, self.residuals.symbols
        if is_taken:
            return [*stored, *(p.from_sizes(symbol.size, I64) for symbol in symbols)]
        shapes = [[0 if self.residuals.is_local(size) else size for size in x.shape] for x in stored]
        return [*map(p.zeros, shapes, (x.dtype for x in stored)), *(p.constant(0, I64) for _ in symbols)]


class TapedCase:
    """Each branch gives the user's values, then what every branch saves: its own, and blanks for the others."""

    def __init__(self, tape: StepRecorder, index: Tensor, branches: Sequence[Callable[[], Tensors]]) -> None:
        self.tape, self.index, self.branches = tape, index, branches
        self.arms: dict[int, _Arm] = {}  # those that do not always fail

    def run(self) -> list[Tensor]:
        tape, numbers = self.tape, range(len(self.branches))
        with interpreting(tape.inner):
            final = iter(p.case(self.index, [functools.partial(self._trace, number) for number in numbers]))
        arms = self.arms.values()
        columns = zip(*(arm.results for arm in arms), strict=True)
        outputs = [tape.activate(next(final)) if any(map(tape.owns, column)) else next(final) for column in columns]
        self.stored = {x: next(final) for arm in arms for x in (*arm.residuals.stored, *arm.residuals.symbols)}
        captured = (x for arm in arms for x in _captured(tape, arm.steps, arm.results, tape.depth))
        self.captured = list(dict.fromkeys(captured))
        if any(map(tape.owns, outputs)):
            saved = [self.index, *self.stored.values(), *(x for arm in arms for x in arm.residuals.outer)]
            mentioned = [arm.residuals.outer_sizes for arm in arms]
            tape.record(TapeStep(self.captured, outputs, self._pull, saved, mentioned))
        return outputs

    def _trace(self, number: int) -> Tensors:
        arm = self.arms[number] = _Arm(self.tape, self.branches[number])

        def results() -> list[Tensor]:
            extras = [extra for other in self.arms.values() for extra in other.extras(other is arm)]
            return [*map(self.tape.primal, arm.results), *extras]

        return Deferred(results)

    def _pull(self, around: View, cotangents: Cotangents) -> list[Tensor | None]:
        seeds = {number: arm.seeds(cotangents) for number, arm in self.arms.items()}
        found = set().union(*(reached(arm.steps, (x for x, _ in seeds[number])) for number, arm in self.arms.items()))
        wanted = [x for x in self.captured if x in found]

        def retreat(number: int) -> Tensors:
            if number not in self.arms:
                return list(map(around.zeros_like, wanted))
            residuals = self.arms[number].residuals
            values = [p.size_of(around(self.stored[symbol])) for symbol in residuals.symbols]
            view = residuals.view(around, values, lambda x, view: respelled(around(self.stored[x]), view(x.shape)))
            return around.or_zeros(pull_back(self.arms[number].steps, seeds[number], wanted, view), wanted)

        branches = [functools.partial(retreat, number) for number in range(len(self.branches))]
        totals = dict(zip(wanted, p.case(around(self.index), branches), strict=True))
        return list(map(totals.get, self.captured))
