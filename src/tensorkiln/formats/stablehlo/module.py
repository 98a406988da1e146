"""A function of primitives as a module of StableHLO, whose control flow carries a status.

StableHLO cannot raise an error. So if a function has requirements or guards, its last result is a vector of int64:
zeros, or the number of the first one that failed, counted from 1, and then the integers of its message. Once one has
failed, loops end and the other results mean nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.stablehlo.builder import StablehloBuilder
from tensorkiln.formats.stablehlo.rules import RULES, elementwise
from tensorkiln.formats.stablehlo.text import Ssa, declaration, quoted, type_text
from tensorkiln.ir.dtypes import BOOL, I32, I64
from tensorkiln.ir.graph import Function, Op, Region, TensorType, Value, types_of, walk
from tensorkiln.primitives.core import PRIMITIVES, compact

_CHECKS = ("require", "guard")


class StatusMeaning(NamedTuple):
    """What one number in the status stands for.

    `error` names a class of `tensorkiln.errors`, or is None for a guard. Each `{}` of `message` takes one of the
    status's further integers.
    """

    error: str | None
    message: str


class StablehloModule(NamedTuple):
    """A written module. `weights` are the arguments that follow the function's own; `results` include the status."""

    text: str
    results: Sequence[TensorType]
    weights: Sequence[np.ndarray]
    failures: Sequence[StatusMeaning]

    def check(self, status: np.ndarray) -> bool:
        """Whether the guards held. Raises the error of a requirement that did not."""
        number, *details = status.tolist()
        if number and (failure := self.failures[number - 1]).error:
            raise getattr(errors, failure.error)(failure.message.format(*details))
        return not number


def write_module(
    function: Function,
    *,
    argument_names: Sequence[str] = (),
    result_names: Sequence[str] = (),
    largest_inlined: int | None = None,
    tf32: bool = False,
) -> StablehloModule:
    """Write a function that `optimize_for_stablehlo` gave. Constants over `largest_inlined` bytes become arguments."""
    writer = _ModuleWriter(function, largest_inlined, tf32)
    b = writer.builder
    with b.block(types_of(function.body.arguments)) as main:
        status = [b.zeros(writer.status_type)] if _contains(function.body.ops, _CHECKS) else []
        results, status = writer.region(function.body, main.arguments, status)
        b.location = None
        b.ops("func.return", [*results, *status], [])

    def named(items: Sequence[str], names: Sequence[str]) -> str:
        labelled = [f"{item} {{tensorkiln.name = {quoted(name)}}}" for item, name in zip(items, names, strict=False)]
        return ", ".join([*labelled, *items[len(names) :]])

    types = [x.type for x in (*results, *status)]
    arguments = [declaration(x) for x in (*main.arguments, *(x for x, _ in writer.weights))]
    listed = named(list(map(type_text, types)), [*result_names, "status"] if result_names else [])
    messages = ", ".join(quoted(f"{error or 'guard'}: {message}") for error, message in writer.failures)
    lines = [
        f"module @{quoted(function.name or 'main')} attributes {{tensorkiln.failures = [{messages}]}} {{",
        f"  func.func public @main({named(arguments, argument_names)}) -> ({listed}) {{",
        *(f"    {line}" for line in main.lines),
        "  }\n}\n",
    ]
    return StablehloModule("\n".join(lines), types, [array for _, array in writer.weights], writer.failures)


def _contains(ops: Sequence[Op], names: Sequence[str]) -> bool:
    """Whether one of the ops, or one inside them, has one of the names."""
    return any(op.name in names for op in walk(Region(ops=list(ops))))


class _ModuleWriter:
    """Walks a function's regions, and hands the status from each check to the next.

    A `status` is a list of one value, or is empty where nothing can fail, so that it can be appended to other values.
    """

    def __init__(self, function: Function, largest_inlined: int | None, tf32: bool) -> None:
        self.builder = StablehloBuilder(tf32)
        self.weights: list[tuple[Ssa, np.ndarray]] = []
        self.failures: list[StatusMeaning] = []
        details = (len(op.attrs["values"]) for op in walk(function.body) if op.name == "require")
        self._status_length = 1 + max(details, default=0)
        self.status_type = TensorType(I64, (self._status_length,))
        self._largest_inlined = largest_inlined
        self._values: dict[Value, Ssa] = {}

    def region(self, region: Region, arguments: Sequence[Ssa], status: list[Ssa]) -> tuple[list[Ssa], list[Ssa]]:
        b = self.builder
        self._define(region.arguments, arguments)
        for op in region.ops:
            b.location, operands = op.location, [self._values[value] for value in op.operands]
            if op.name in _CHECKS:
                status = [self._check(op, status[0])]
            elif op.name == "read_size":
                (unknown,) = op.attrs["symbol"].symbols
                b.remember(unknown, b.convert(operands[0], I64))
            elif op.regions:
                carried = status if self._needs_status(op) else []
                results = (self._loop if op.name == "while" else self._case)(op, operands, carried)
                self._define(op.results, results[: len(op.results)])
                status = results[len(op.results) :] or status
            else:
                self._values[op.result] = self._primitive(op, operands)._replace(type=op.result.type)
        return [self._values[value] for value in region.results], status

    def _needs_status(self, op: Op) -> bool:
        """Even a loop that checks nothing may never end on the values that an earlier check refused."""
        return _contains([op], _CHECKS) or (_contains([op], ["while"]) and bool(self.failures))

    def _define(self, values: Sequence[Value], given: Sequence[Ssa]) -> None:
        for value, ssa in zip(values, given, strict=True):
            self._values[value] = ssa._replace(type=value.type)
            self.builder.bind_sizes(self._values[value])

    def _primitive(self, op: Op, operands: Sequence[Ssa]) -> Ssa:
        b, type = self.builder, op.result.type
        if 0 in type.dims:
            return b.zeros(type)
        if op.name == "constant":
            return b.broadcast(self._constant(compact(op.attrs["value"])), type.dims)
        if PRIMITIVES[op.name].elementwise:
            return elementwise(b, op.name, type, operands)
        return RULES[op.name](b, type, *operands, **op.attrs)

    def _constant(self, array: np.ndarray) -> Ssa:
        if self._largest_inlined is None or array.nbytes <= self._largest_inlined:
            return self.builder.constant(array)
        self.weights.append((self.builder.new_value(TensorType(array.dtype, array.shape)), np.ascontiguousarray(array)))
        return self.weights[-1][0]

    def _is_sound(self, status: Ssa) -> Ssa:
        """Whether no check has failed so far."""
        b = self.builder
        return b.compare("EQ", b.reshape(b.slice(status, [0], [1], [1]), []), b.size(0))

    def _check(self, op: Op, status: Ssa) -> Ssa:
        """The status after a requirement or a guard. An earlier failure is kept."""
        b, fact = self.builder, op.attrs["fact"]
        if op.name == "guard":
            self.failures.append(StatusMeaning(None, str(fact)))
        else:
            where = f"{op.location}: ".replace("{", "{{").replace("}", "}}") if op.location else ""
            self.failures.append(StatusMeaning(op.attrs["error"], where + op.attrs["message"]))
        report = [len(self.failures), *op.attrs.get("values", ())]
        report += [0] * (self._status_length - len(report))
        is_first = b.compare("GT", self._is_sound(status), b.holds(fact))  # of booleans: sound so far, and false now
        return b.select(is_first, b.vector(report), status)

    def _retyped(self, values: Sequence[Ssa], types: Sequence[TensorType]) -> list[Ssa]:
        """The values with these types, since a size that control flow changes must be open on every way in and out."""
        pairs = zip(values, types, strict=True)
        return [
            x if type_text(x.type) == type_text(type) else self.builder.op("convert", [x], type) for x, type in pairs
        ]

    def _loop(self, op: Op, operands: Sequence[Ssa], status: list[Ssa]) -> list[Ssa]:
        b, count = self.builder, len(operands)
        types = [*types_of(op.results), *(x.type for x in status)]
        with b.block(types) as condition:
            (goes_on,), after = self.region(op.regions[0], condition.arguments[:count], condition.arguments[count:])
            goes_on = b.convert(goes_on, BOOL)
            b.ops("return", [b.binary("and", goes_on, self._is_sound(after[0])) if status else goes_on], [])
        with b.block(types) as body:
            results, after = self.region(op.regions[1], body.arguments[:count], body.arguments[count:])
            b.ops("return", self._retyped([*results, *after], types), [])
        final = b.ops("while", self._retyped([*operands, *status], types), types, [condition, body])
        # A condition cannot hand its status on, so the last test is made again.
        if _contains(op.regions[0].ops, _CHECKS):
            with b.block() as last:
                b.ops("return", self.region(op.regions[0], final[:count], final[count:])[1], [])
            final[count:] = b.ops("case", [b.scalar(0, I32)], types[count:], [last])
        return final

    def _case(self, op: Op, operands: Sequence[Ssa], status: list[Ssa]) -> list[Ssa]:
        b, index, branches = self.builder, operands[0], []
        types = [*types_of(op.results), *(x.type for x in status)]
        if index.dtype.itemsize > I32.itemsize:  # cut to int32, an index that is out of range could land in it
            bounds = b.size(-1), b.convert(index, I64), b.size(len(op.regions))
            index = b.op("clamp", bounds, bounds[1].type)
        for region in op.regions:
            with b.block() as branch:
                results, after = self.region(region, [], status)
                b.ops("return", self._retyped([*results, *after], types), [])
            branches.append(branch)
        return b.ops("case", [b.convert(index, I32)], types, branches)
