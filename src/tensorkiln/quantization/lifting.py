"""Lift each layer's ops into a function of its own, which every signature that has the layer calls."""

from __future__ import annotations

from typing import NamedTuple

from tensorkiln.formats.tensorflow.writing.contents import constant_of
from tensorkiln.formats.tensorflow.writing.names import Names
from tensorkiln.formats.tensorflow.writing.outlining import SMALL_BYTES
from tensorkiln.ir.graph import Function, FunctionRef, Location, Op, Region, TensorType, Value
from tensorkiln.ir.rewriter import Rewriter, rewrite
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.quantization.flow import value_keys


class LayerOps(NamedTuple):
    """A layer's ops in order, of which only the last gives what others use. Their call is the node at `location`."""

    name: str
    ops: list[Op]
    location: Location | None


class Lifter:
    """Replaces layers by calls, and gathers the `functions` that they call. Equal layers share a function."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self._names = Names(separator="_")
        self._known: dict[tuple[str, bytes], str] = {}

    def lift(self, function: Function, layers: list[LayerOps]) -> None:
        inside = {op for layer in layers for op in layer.ops if not _is_passed(op)}
        by_last = {layer.ops[-1]: layer for layer in layers}

        def visit(rewriter: Rewriter, op: Op) -> None:
            if op in by_last:
                call = rewriter.insert(self._call(by_last[op]))
                rewriter.replace(op, call.results, [call])
            elif op in inside:
                rewriter.replace(op, op.results, [])

        rewrite(function.body, visit)

    def _call(self, layer: LayerOps) -> Op:
        ops = [op for op in layer.ops if not _is_passed(op)]
        body, copies, passed = Region(), dict[Value, Value](), []
        for op in ops:
            for value in op.operands:
                if value in copies:
                    continue
                if value.op and value.op.name == "Const" and not _is_passed(value.op):
                    body.ops.append(Op("Const", [], [value.type], value.op.attrs, location=value.op.location))
                    copies[value] = body.ops[-1].result
                else:
                    copies[value] = Value(TensorType(value.type.dtype))
                    passed.append(value)
            types = [result.type for result in op.results]
            body.ops.append(Op(op.name, [copies[value] for value in op.operands], types, op.attrs, (), op.location))
            copies.update(zip(op.results, body.ops[-1].results, strict=True))
        body.arguments, body.results = [copies[value] for value in passed], body.ops[-1].results

        location = layer.location and layer.location._replace(op="PartitionedCall")
        outputs = tuple(value.type.dtype for value in body.results)
        callee = FunctionRef(self._name_of(Function(layer.name, body)))
        after = list(dict.fromkeys(earlier for op in ops for earlier in op.after))
        return GraphBuilder(None, location, after).add("PartitionedCall", *passed, Tout=outputs, f=callee)

    def _name_of(self, function: Function) -> str:
        keys = value_keys(function, [str(at) for at in range(len(function.body.arguments))])
        identity = function.name, keys[function.body.results[0]]
        if identity not in self._known:
            name = self._known[identity] = self._names.claim(function.name)
            self.functions[name] = Function(name, function.body)
        return self._known[identity]


def _is_passed(op: Op) -> bool:
    """Whether an op is a large constant. It is passed in, so that the file holds it once for all functions."""
    array = constant_of(op.results[0]) if op.results else None
    return array is not None and array.nbytes > SMALL_BYTES
