"""Spell a signature's int8 layers in ops that TensorFlow runs. docs/guides/quantization.md describes the form.

Each layer's ops are then lifted into a function of its own, which every signature that has the layer calls.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tensorkiln.formats.tensorflow.writing.contents import constant_of
from tensorkiln.formats.tensorflow.writing.names import Names
from tensorkiln.formats.tensorflow.writing.outlining import SMALL_BYTES
from tensorkiln.ir.dtypes import F32
from tensorkiln.ir.graph import Function, FunctionRef, Location, Op, Region, TensorType, Value
from tensorkiln.ir.rewriter import Rewriter, rewrite
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.quantization.editing import Draft, Insertion
from tensorkiln.quantization.flow import SHAPE_READERS, value_keys
from tensorkiln.quantization.grids import ActivationRange, Quantized, round_bias, round_weights, steps_for_bias
from tensorkiln.quantization.layers import FoldedGraph, Layer, LayerMode, LayerSite
from tensorkiln.quantization.placement import Roundings
from tensorkiln.quantization.products import LOOKUPS, lookup_axis


def rewrite_graph(
    graph: FoldedGraph, modes: Mapping[Layer, LayerMode], placement: Roundings
) -> tuple[Function, list[LayerOps]]:
    """The function, which is left to be pruned, and the ops of each quantised layer in it."""
    draft = Draft(graph.function)
    closing: dict[Value, list[Op]] = {}  # the rounding of a value that nothing reads in float
    for value, readers in placement.readers.items():
        if value not in placement.inherited:
            run, (low, high) = draft.after(value), placement.ranges[value]
            rounded = run.op("FakeQuantWithMinMaxArgs", draft.values[value], min=low, max=high)
            users = graph.flow.users[value]
            readers = [*readers, *(user for user in users if user and user.name in SHAPE_READERS)]
            for reader in readers:
                draft.substitute(reader, value, rounded)
            if set(users) == set(readers) and value.op and len(value.op.results) == 1:
                closing[value] = run.region.ops

    layers = []
    for site in graph.sites:
        mode, last = modes[site.layer], site.ops[-1]
        if mode != "float":
            bounds = placement.ranges.get(site.input) if site.input and mode == "static" else None
            ops = _lookup(draft, site) if site.op.name in LOOKUPS else _product(draft, site, mode, bounds)
            layers.append(LayerOps(site.layer.function, ops + closing.get(last.results[0], []), last.location))
    return draft.finish(), layers


def _expanded(run: Insertion, quantized: Quantized) -> Value:
    return run.op("Mul", run.op("Cast", run.constant(quantized.levels), DstT=F32), run.constant(quantized.steps))


def _product(draft: Draft, site: LayerSite, mode: LayerMode, bounds: ActivationRange | None) -> list[Op]:
    """The ops of a matmul or a convolution. If its input has calibrated `bounds`, its bias is stored as integers."""
    run, layout, op = draft.before(site.op), site.layer.layout, draft.ops[site.op]
    weights = site.layer.weights.quantized
    if site.bias and bounds:
        bias = constant_of(site.bias.operands[1])
        assert bias is not None and layout.channels is not None
        channels = layout.channels.reshape(bias.shape)
        by_channel = np.empty(bias.size, F32)
        by_channel[channels] = bias
        steps = steps_for_bias(weights.steps, by_channel.reshape(weights.steps.shape), bounds.step)
        if (steps != weights.steps).any():
            weights = round_weights(site.layer.weights.values, steps)
        draft.ops[site.bias].operands[1] = _expanded(run, round_bias(bias, steps.ravel()[channels] * bounds.step))
    op.operands[layout.weights_at] = _expanded(run, weights)
    if mode == "dynamic" and layout.input_at is not None:
        op.operands[layout.input_at] = run.rounded_by_row(op.operands[layout.input_at], layout.row_axes)
    return [*run.region.ops, *(draft.ops[each] for each in site.ops)]


def _lookup(draft: Draft, site: LayerSite) -> list[Op]:
    """The ops of an embedding. Rows are gathered and then expanded, so the table is never held in float."""
    run, op, (levels, steps) = draft.before(site.op), draft.ops[site.op], site.layer.weights.quantized
    axis = lookup_axis(site.op, levels.ndim)
    assert axis is not None
    indices = op.operands[1:]
    gathered = run.op(op.name, run.constant(levels), *indices, **op.attrs | {"Tparams": levels.dtype})
    assert gathered.op is not None
    gathered.op.location = op.location
    if axis in site.layer.layout.shared:
        scale = run.constant(steps.reshape(steps.shape[axis + 1 :]))
    else:
        scale = run.op(op.name, run.constant(steps), *indices, **op.attrs)
    op.name, op.attrs, op.operands = "Mul", {"T": F32}, [run.op("Cast", gathered, DstT=F32), scale]
    return [*run.region.ops, op]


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
