"""Runs recorded primitives again under the current interpreter: to evaluate, inline or rewrite them."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tensorkiln.ir.graph import Function, Op, Region, Value, with_sizes
from tensorkiln.ir.sizes import Dim, Symbol, as_symbol
from tensorkiln.primitives import core
from tensorkiln.primitives.control import abbreviate, size_of
from tensorkiln.primitives.core import PRIMITIVES, Tensor, Tensors, constant, current_interpreter


class Replay:
    """Maps the recorded values and symbols to what they are this time.

    A pass overrides `results` to change what an op becomes. Given `uses`, tensors with several users are `shared`.
    """

    def __init__(self, uses: Counter[Value] | None = None) -> None:
        self.tensors: dict[Value, Tensor] = {}
        self.sizes: dict[Symbol, Dim] = {}
        self._binders: dict[Symbol, Value] = {}
        self._uses = uses

    def region(self, region: Region, arguments: Tensors = ()) -> list[Tensor]:
        self.define(region.arguments, arguments, binds_sizes=True)
        for op in region.ops:
            self.op(op)
        return [self.tensors[value] for value in region.results]

    def define(self, values: Sequence[Value], tensors: Tensors, binds_sizes: bool) -> None:
        """Note what values are. With `binds_sizes`, their shapes also give the symbols that they define."""
        for value, tensor in zip(values, tensors, strict=True):
            self.tensors[value] = tensor
            if self._uses and self._uses[value] > 1:
                tensor.shared = True
            if not binds_sizes:
                continue
            for unknown, size in zip(map(as_symbol, value.type.dims), tensor.shape, strict=True):
                if unknown and (unknown not in self.sizes or self._binders.get(unknown) is value):
                    self.sizes[unknown], self._binders[unknown] = size, value

    def op(self, op: Op) -> None:
        self.locate(op)
        self.define(op.results, self.results(op, self.operands(op)), bool(op.regions))

    def locate(self, op: Op) -> None:
        """Let what is recorded next come from the same node as `op`."""
        if current_interpreter().is_tracing:
            current_interpreter().location = op.location

    def operands(self, op: Op) -> Tensors:
        return [self.tensors[value] for value in op.operands]

    def results(self, op: Op, operands: Tensors) -> Tensors:
        interpreter = current_interpreter()
        if op.name == "read_size":
            (unknown,) = op.attrs["symbol"].symbols
            is_abbreviation = op.operands[0].op is not None and op.operands[0].op.name == "sizes"
            self.sizes[unknown] = abbreviate(size_of(operands[0])) if is_abbreviation else size_of(operands[0])
            return []
        attrs = {name: with_sizes(value, self.sizes) for name, value in op.attrs.items()} if self.sizes else op.attrs
        match op.name:
            case "constant":
                return [constant(attrs["value"])]
            case "sizes":
                return [core.from_sizes(np.array(attrs["dims"], object).reshape(attrs["shape"]), attrs["dtype"])]
            case "require":
                interpreter.require(attrs["fact"], attrs["message"], attrs["values"], attrs["error"])
                return []
            case "guard":
                interpreter.guard(attrs["fact"])
                return []
            case "while":
                condition, body = op.regions
                return interpreter.while_loop(
                    lambda state: self.region(condition, state)[0], lambda state: self.region(body, state), operands
                )
            case "case":
                return interpreter.case(operands[0], [functools.partial(self.region, each) for each in op.regions])
        type = with_sizes(op.result.type, self.sizes) if self.sizes else op.result.type
        return [interpreter.apply(PRIMITIVES[op.name], operands, attrs, type)]


def evaluate(function: Function, *arguments: np.ndarray) -> list[np.ndarray]:
    """Run a function of primitives with NumPy."""
    with core.interpreting(core.EAGER):
        results = Replay().region(function.body, [constant(argument) for argument in arguments])
    return [np.asarray(result.array) for result in results]
