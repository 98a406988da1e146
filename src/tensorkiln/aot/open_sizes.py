"""Traces a subject once, for a format that has open sizes but can neither check them nor hold a second version.

A size that the trace has to know something about is tied to another, or else fixed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tensorkiln import errors
from tensorkiln.aot.subject import Subject
from tensorkiln.ir import sizes
from tensorkiln.ir.graph import Function, Op, TensorType, walk
from tensorkiln.ir.sizes import Condition, Dim, Symbol
from tensorkiln.primitives import NotCompilable
from tensorkiln.primitives.core import interpreting
from tensorkiln.primitives.tracing import Tracer

_LARGEST_SIZE = 2**31 - 1
_EXAMPLE = 64  # of a size that is no batch
_DEFAULTS = (1, 8, 32, 64, 128, 256, 512)  # the first of these that the model takes


class Traced(NamedTuple):
    """`defaults` has a value for each size that is still open. `remarks` say which are not."""

    function: Function
    defaults: dict[Symbol, Dim]
    remarks: list[str]


class _Trace(Tracer):
    def __init__(self, subject: Subject, spelled: Mapping[str, Dim], examples: Mapping[Symbol, Dim]) -> None:
        shapes = [tuple(spelled[size] if isinstance(size, str) else size for size in x.shape) for x in subject.inputs]
        types = [TensorType(x.dtype, shape) for x, shape in zip(subject.inputs, shapes, strict=True)]
        super().__init__([*types, *(TensorType(state.dtype, state.shape) for state in subject.variables)])
        self._values = examples
        with interpreting(self):
            self.function = self.finish(subject.function.name, subject(*self.arguments))

    def example(self, dim: Dim) -> int:
        value = sizes.substitute(dim, self._values)
        if not isinstance(value, int):
            raise NotCompilable("it has to know a size or a value that depends on the data; --constant may fix that")
        return value


def trace_open(subject: Subject) -> Traced:
    return _trace(subject, fixes_batch=False)


def trace_fixed(subject: Subject) -> Traced:
    """Open batch sizes are 1."""
    return _trace(subject, fixes_batch=True)


def _trace(subject: Subject, fixes_batch: bool) -> Traced:
    places: dict[str, tuple[str, int]] = {}
    for each in subject.inputs:
        places |= {size: (each.name, axis) for axis, size in enumerate(each.shape) if isinstance(size, str)} | places
    symbols = {name: Symbol(name, 1, _LARGEST_SIZE) for name in places}
    batches = {symbols[name] for name, (_, axis) in places.items() if not axis}
    examples: dict[Symbol, Dim] = {unknown: 1 if unknown in batches else _EXAMPLE for unknown in symbols.values()}
    spelled: dict[str, Dim] = {name: unknown.size for name, unknown in symbols.items()}
    remarks = []

    def fix(unknown: Symbol, reason: str) -> dict[Symbol, Dim]:
        name, axis = places[unknown.text]
        if axis:
            raise errors.InvalidArgumentError(
                f"axis {axis} of '{name}' cannot stay open, {reason}; give it with --shape"
            )
        remarks.append(f"the first size of '{name}' is fixed at 1, {reason}; --shape can give another")
        return {unknown: 1}

    solution: dict[Symbol, Dim] = {}
    for unknown in sorted(batches if fixes_batch else (), key=str):
        solution |= fix(unknown, "because an op needs it as a number")
    while True:
        spelled = {name: sizes.substitute(size, solution) for name, size in spelled.items()}
        function = _Trace(subject, spelled, examples).function
        solution = next(_ties(function, set(examples)), {})
        guard = next((op for op in walk(function.body) if op.name == "guard"), None)
        if guard and not solution:
            unknown = min(guard.attrs["fact"].expression.symbols, key=lambda x: (x not in batches, x.key))
            solution = fix(unknown, f"because {guard.location} depends on it")
        if not solution:
            unknowns = set().union(*map(sizes.symbols_of, spelled.values()))
            return Traced(function, _defaults(function, unknowns, batches), remarks)


def _facts(function: Function) -> Iterator[tuple[Op, Condition]]:
    """What every call must meet."""
    checks = (op for op in function.body.ops if op.name in ("require", "guard"))
    return ((op, op.attrs["fact"]) for op in checks if isinstance(op.attrs["fact"], Condition))


def _ties(function: Function, entry: set[Symbol]) -> Iterator[dict[Symbol, Dim]]:
    """A size that must equal another or a number. If it only might, so as not to broadcast, it is taken to."""
    for op, fact in _facts(function):
        if fact.expression.symbols <= entry and (fact.relation == "==" or (fact.relation, op.name) == ("!=", "guard")):
            unknown = max(fact.expression.symbols, key=lambda symbol: symbol.key)
            scale, rest = sizes.factor_out(fact.expression, unknown)
            value = rest if scale == -1 else -rest if scale == 1 else None
            least = 1 if op.name == "require" else 2  # a guard that it is 1 comes only from the example
            if value is not None and (sizes.as_symbol(value) or (isinstance(value, int) and value >= least)):
                yield {unknown: value}


def _defaults(function: Function, unknowns: set[Symbol], batches: set[Symbol]) -> dict[Symbol, Dim]:
    """The least sizes that break no requirement and leave no tensor empty."""
    facts = [fact for _, fact in _facts(function)]
    facts += [dim >= 1 for op in function.body.ops for x in op.results for dim in x.type.dims if sizes.symbols_of(dim)]
    choices: list[dict[Symbol, Dim]] = [
        {unknown: first if unknown in batches else other for unknown in unknowns}
        for first, other in [*((1, size) for size in _DEFAULTS), *((size, size) for size in _DEFAULTS)]
    ]
    taken = (values for values in choices if not any(sizes.substitute_claim(x, values) is False for x in set(facts)))
    return next(taken, choices[0])
