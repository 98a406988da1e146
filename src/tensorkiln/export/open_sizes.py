"""Traces an exported call once, for a format that has open sizes but can neither check them nor hold a second version.

A size that the trace has to know something about is tied to another, or else fixed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tensorkiln import errors
from tensorkiln.export.exported_call import ExportedCall
from tensorkiln.ir import sizes
from tensorkiln.ir.graph import Function, Op, TensorType, walk
from tensorkiln.ir.sizes import Claim, Condition, Dim, Symbol
from tensorkiln.primitives import NotCompilable
from tensorkiln.primitives.core import interpreting
from tensorkiln.primitives.following import is_likely
from tensorkiln.primitives.tracing import Tracer

_LARGEST_SIZE = 2**31 - 1
_EXAMPLE = 240  # of a size that is no batch
_DEFAULTS = (1, 8, 32, 64, 128, 256, 512)  # the first of these that the model takes


class Traced(NamedTuple):
    """`defaults` has a value for each size that is still open. `remarks` say which are not."""

    function: Function
    defaults: dict[Symbol, Dim]
    remarks: list[str]


class _Trace(Tracer):
    def __init__(self, exported: ExportedCall, spelled: Mapping[str, Dim], examples: Mapping[Symbol, Dim]) -> None:
        shapes = [tuple(spelled[size] if isinstance(size, str) else size for size in x.shape) for x in exported.inputs]
        types = [TensorType(x.dtype, shape) for x, shape in zip(exported.inputs, shapes, strict=True)]
        super().__init__([*types, *(TensorType(state.dtype, state.shape) for state in exported.variables)])
        self._values = examples
        with interpreting(self):
            self.function = self.finish(exported.function.name, exported(*self.arguments))

    def assume(self, fact: Claim) -> bool:
        return is_likely(fact) if isinstance(fact, Condition) else fact

    def example(self, dim: Dim) -> int:
        value = sizes.substitute(dim, self._values)
        if not isinstance(value, int):
            raise NotCompilable("it has to know a size or a value that depends on the data; --constant may fix that")
        return value


def trace_open(exported: ExportedCall) -> Traced:
    return _trace(exported, fixes_batch=False)


def trace_fixed(exported: ExportedCall) -> Traced:
    """The same, with each open size on a first axis fixed at 1."""
    return _trace(exported, fixes_batch=True)


def _trace(exported: ExportedCall, fixes_batch: bool) -> Traced:
    """Trace again and again, settling one open size each time, until a trace has no guard left."""
    places: dict[Symbol, tuple[str, int]] = {}  # the input and the axis where each open size first appears
    for each in exported.inputs:
        for axis, size in enumerate(each.shape):
            if isinstance(size, str):
                places.setdefault(Symbol(size, 1, _LARGEST_SIZE), (each.name, axis))
    batches = {unknown for unknown, (_, axis) in places.items() if not axis}
    examples: dict[Symbol, Dim] = {unknown: 1 if unknown in batches else _EXAMPLE for unknown in places}
    spelled: dict[str, Dim] = {unknown.text: unknown.size for unknown in places}
    remarks = []

    def settle(unknown: Symbol, value: Dim, cause: object = None) -> None:
        spelled.update({name: sizes.substitute(size, {unknown: value}) for name, size in spelled.items()})
        if cause:
            name, axis = places[unknown]
            remarks.append(f"axis {axis} of '{name}' is fixed at {value} for {cause}; --shape can give another size")

    for unknown in places:
        if fixes_batch and unknown in batches:
            settle(unknown, 1, "an op that needs it as a number")
    while True:
        function = _Trace(exported, spelled, examples).function
        if tie := next(_ties(function, set(places)), None):
            op, unknown, value = tie
            settle(unknown, value, op.location if op.name == "guard" and isinstance(value, int) else None)
        elif guard := next((op for op in walk(function.body) if op.name == "guard"), None):
            unknown = min(guard.attrs["fact"].expression.symbols, key=lambda x: (x not in batches, x.key))
            if unknown not in batches:
                name, axis = places[unknown]
                problem = f"{guard.location} needs axis {axis} of '{name}' as a number; give it with --shape"
                raise errors.InvalidArgumentError(problem)
            settle(unknown, 1, guard.location or "an op")
        else:
            unknowns = set[Symbol]().union(*map(sizes.symbols_of, spelled.values()))
            return Traced(function, _defaults(function, unknowns, batches), remarks)


def _facts(function: Function) -> Iterator[tuple[Op, Condition]]:
    """The conditions that every call must meet: those outside any branch or loop."""
    checks = (op for op in function.body.ops if op.name in ("require", "guard"))
    return ((op, op.attrs["fact"]) for op in checks if isinstance(op.attrs["fact"], Condition))


def _ties(function: Function, entry: set[Symbol]) -> Iterator[tuple[Op, Symbol, Dim]]:
    """Each open size that must equal another size or a number, with that value and the op that says so.

    Where two sizes broadcast, one of them could be 1 instead. They are taken to be equal.
    """
    for op, fact in _facts(function):
        if not fact.expression.symbols <= entry or fact.relation == ">=":
            continue
        unknown = max(fact.expression.symbols, key=lambda symbol: symbol.key)
        scale, rest = sizes.factor_out(fact.expression, unknown)
        if scale not in (1, -1):
            continue
        value, is_required = -scale * rest, op.name == "require"
        if isinstance(value, int):  # a guard that it equals a number only repeats the example
            is_tied = fact.relation == "==" and value >= 1 if is_required else fact.relation == "!=" and value > 1
        else:
            is_tied = sizes.as_symbol(value) is not None and (fact.relation == "==" or not is_required)
        if is_tied:
            yield op, unknown, value


def _defaults(function: Function, unknowns: set[Symbol], batches: set[Symbol]) -> dict[Symbol, Dim]:
    """The least sizes that break no requirement and leave no tensor empty."""
    dims = {dim for op in function.body.ops for x in op.results for dim in x.type.dims if sizes.symbols_of(dim)}
    facts = {*(fact for _, fact in _facts(function)), *(dim >= 1 for dim in dims)}
    choices: list[dict[Symbol, Dim]] = [
        {unknown: first if unknown in batches else other for unknown in unknowns}
        for first, other in [*((1, size) for size in _DEFAULTS), *((size, size) for size in _DEFAULTS)]
    ]
    taken = (values for values in choices if not any(sizes.substitute_claim(x, values) is False for x in facts))
    return next(taken, choices[0])
