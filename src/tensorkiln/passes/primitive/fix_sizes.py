"""Makes every size a number, for compilers that have no other kind.

Assumes primitives whose arguments have fixed sizes. A size that a run-time integer decides takes the value that it has
for the example arguments, under a guard. Offsets stay run-time integers, so a loop over the rows of a tensor stays a
loop. A branch that decides a size is taken as it is for the examples, and a short loop that changes one is unrolled.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir.graph import Attrs, Function, Op, TensorType, symbols_in, types_of, walk
from tensorkiln.ir.sizes import Dim, Size
from tensorkiln.passes.dead_code import remove_dead_code
from tensorkiln.primitives.core import Dims, GuardFailed, NotCompilable, Primitive, Tensor, Tensors
from tensorkiln.primitives.replay import Replay, evaluate
from tensorkiln.primitives.tracing import Tracer, retrace

MOST_UNROLLED = 64  # iterations, of all the loops of a function together
_SIZE_PARAMS = frozenset({"shape", "size", "low", "high", "window", "count"})


class UnfixedSize(Exception):
    """No one set of sizes serves the whole of a call."""


def fix_sizes(function: Function, examples: Sequence[np.ndarray]) -> Function:
    function = remove_dead_code(function)
    if not any(map(_has_open_size, walk(function.body))):
        return function
    fixed = _replay(function, examples, _changes_sizes)
    if any(inner.name == "guard" for op in walk(fixed.body) if op.name == "while" for inner in _inner_ops(op)):
        try:
            with contextlib.suppress(errors.Error):  # bad input, which the program reports itself
                evaluate(fixed, *examples)
        except GuardFailed:  # a size inside a loop is not the same in each iteration
            return _replay(function, examples, _holds_open_size)
    return fixed


def _replay(function: Function, examples: Sequence[np.ndarray], unrolls: Callable[[Op], bool]) -> Function:
    tracer = _Fixer(types_of(function.body.arguments), examples)
    try:
        return retrace(function, _Flattening(unrolls), tracer)
    except NotCompilable as problem:
        raise UnfixedSize(f"{tracer.location or 'an op'} has no fixed size: {problem}") from None


def _has_open_size(op: Op) -> bool:
    return bool(symbols_in([*types_of(op.results), *(op.attrs[name] for name in _SIZE_PARAMS & op.attrs.keys())]))


class _Fixer(Tracer):
    """Records each primitive with the examples' values for the sizes of its result."""

    def apply(self, primitive: Primitive, operands: Tensors, params: Attrs, type: TensorType) -> Tensor:
        params = {name: self._fixed(value) if name in _SIZE_PARAMS else value for name, value in params.items()}
        return super().apply(primitive, operands, params, TensorType(type.dtype, tuple(map(self._number, type.dims))))

    def _fixed(self, param: Dim | Dims) -> Dim | Dims:
        return tuple(map(self._number, param)) if isinstance(param, tuple) else self._number(param)

    def _number(self, size: Dim) -> int:
        if isinstance(size, Size):
            # With the requirements so far, which are what makes the sizes of an op agree with each other.
            assert self._examples
            self._evaluate_examples(self._examples, len(self.scopes) - 1)
        return p.static(size)


class _Flattening(Replay):
    """Replays without the control flow on which sizes depend."""

    def __init__(self, unrolls: Callable[[Op], bool]) -> None:
        super().__init__()
        self._unrolls, self._iterations = unrolls, 0

    def results(self, op: Op, operands: Tensors) -> Tensors:
        if op.name == "case" and _holds_open_size(op):
            chosen = p.int_of(operands[0])
            return self.region(op.regions[chosen if 0 <= chosen < len(op.regions) else -1])
        if op.name == "while" and self._unrolls(op):
            return self._unrolled(op, operands)
        return super().results(op, operands)

    def _unrolled(self, loop: Op, state: Tensors) -> Tensors:
        condition, body = loop.regions
        while p.decide(p.size_of(self.region(condition, state)[0]) >= 1):
            self._iterations += 1
            if self._iterations > MOST_UNROLLED:
                self.locate(loop)
                raise NotCompilable(f"it changes in each of more than {MOST_UNROLLED} iterations")
            state = self.region(body, state)
        return state


def _inner_ops(op: Op) -> list[Op]:
    return [inner for region in op.regions for inner in walk(region)]


def _holds_open_size(op: Op) -> bool:
    return any(map(_has_open_size, (op, *_inner_ops(op))))


def _changes_sizes(loop: Op) -> bool:
    return any(a.type != b.type for a, b in zip(loop.operands, loop.results, strict=True))
