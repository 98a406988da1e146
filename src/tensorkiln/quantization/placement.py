"""Decide which activations are int8 in static mode, who reads them so, and which of them share a range."""

from __future__ import annotations

import enum
import functools
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorkiln.formats.tensorflow.writing.contents import constant_of
from tensorkiln.ir.dtypes import F32
from tensorkiln.ir.graph import Op, Value, walk
from tensorkiln.ir.traversal import DisjointSets
from tensorkiln.quantization.flow import SHAPE_READERS, VIEWS
from tensorkiln.quantization.grids import ActivationRange
from tensorkiln.quantization.layers import FoldedGraph, LayerSite, LayerWeights, is_trained_rounding


class _Kind(enum.Enum):
    MOVES = enum.auto()  # keeps every element, so its operand can be rounded for it at no cost
    PICKS = enum.auto()  # keeps some elements as they are
    JOINS = enum.auto()
    COMPUTES = enum.auto()  # its result has a range of its own


_KINDS = {
    **dict.fromkeys([*VIEWS, "Pad", "MirrorPad", "SpaceToBatchND", "DepthToSpace", "SpaceToDepth"], _Kind.MOVES),
    **dict.fromkeys(["ResizeNearestNeighbor", "ReverseV2", "Tile"], _Kind.MOVES),
    **dict.fromkeys(["MaxPool", "MaxPoolV2", "MaxPool3D", "Slice", "StridedSlice"], _Kind.PICKS),
    **dict.fromkeys(["Split", "SplitV", "Unpack"], _Kind.PICKS),
    **dict.fromkeys(["Concat", "ConcatV2", "Pack"], _Kind.JOINS),
    **dict.fromkeys(["Add", "AddV2", "Mul", "AvgPool", "AvgPool3D", "Mean"], _Kind.COMPUTES),
}
_MOST_RANGES_FOR_WEIGHTS = 4  # more uses than this are the steps of an unrolled loop, which share a range and a bias


class _Step(NamedTuple):
    """An op that can work on int8. The `outputs` of one that computes come after its activation."""

    kind: _Kind
    inputs: list[Value]
    outputs: list[Value]


@dataclass
class Roundings:
    """A graph's int8 activations.

    The `readers` of a value read it rounded to its range. A value in `inherited` is moved from one that is rounded.
    """

    readers: dict[Value, list[Op]] = field(default_factory=dict)
    ranges: dict[Value, ActivationRange] = field(default_factory=dict)
    inherited: set[Value] = field(default_factory=set)


def lineage(value: Value) -> list[Value]:
    """The value, then those from which it was only moved or picked."""
    values = [value]
    while (op := values[-1].op) and _KINDS.get(op.name) in (_Kind.MOVES, _Kind.PICKS):
        values.append(_float_operands(op)[0])
    return values


def is_rounded_already(value: Value) -> bool:
    """Whether the model itself rounds a tensor to at most 8 bits, as after quantisation-aware training."""
    op = lineage(value)[-1].op
    if op is None or not is_trained_rounding(op) or "PerChannel" in op.name:
        return False
    return op.attrs.get("num_bits", 8) <= 8 and op.attrs.get("axis", -1) == -1


def candidates(graph: FoldedGraph, sites: Collection[LayerSite]) -> list[Value]:
    """The values whose ranges are needed if these layers, or any of them, are static."""
    return list(place(graph, sites, lambda value: ActivationRange(0, 1)).ranges)


def place(
    graph: FoldedGraph, sites: Collection[LayerSite], range_of: Callable[[Value], ActivationRange | None]
) -> Roundings:
    """Choose the int8 activations around the static layers, each of whose inputs has a range or is rounded."""
    inputs = {site.op: site.input for site in sites if site.input and not is_rounded_already(site.input)}
    steps = {op: step for op, step in _steps(graph).items() if all(map(range_of, step.inputs))}
    _keep_paths(steps, inputs, {site.ops[-1].result for site in sites}, graph)

    placement, groups = Roundings(), DisjointSets[Value]()
    for op, value in inputs.items():
        placement.readers.setdefault(value, []).append(op)
    for op, step in steps.items():
        for value in step.inputs:
            placement.readers.setdefault(value, []).append(op)
        if step.kind != _Kind.COMPUTES:
            groups.join([*step.inputs, *step.outputs])
        if step.kind in (_Kind.MOVES, _Kind.PICKS):
            placement.inherited.update(step.outputs)
    by_weights: dict[LayerWeights, list[Value]] = defaultdict(list)
    for site in sites:
        by_weights[site.layer.weights] += [inputs[site.op]] if site.op in inputs else []
    for values in by_weights.values():
        if len(values) > _MOST_RANGES_FOR_WEIGHTS:
            groups.join(values)

    # A join's result holds nothing that its operands do not.
    joined = {step.outputs[0] for step in steps.values() if step.kind == _Kind.JOINS}
    own = defaultdict(list)
    for value in placement.readers:
        if value not in placement.inherited and value not in joined:
            own[groups.leader(value)].append(range_of(value))
    shared = {
        leader: functools.reduce(ActivationRange.union, filter(None, each)).nudged() for leader, each in own.items()
    }
    placement.ranges = {value: shared[groups.leader(value)] for value in placement.readers}
    return placement


def _float_operands(op: Op) -> list[Value]:
    return [value for value in op.operands if value.type.dtype == op.results[0].type.dtype]


def _steps(graph: FoldedGraph) -> dict[Op, _Step]:
    steps, taken = {}, {op for site in graph.sites for op in site.ops}
    for op in walk(graph.function.body):
        kind = _KINDS.get(op.name)
        if kind is None or op in taken or op.results[0].type.dtype != F32:
            continue
        inputs = _float_operands(op)
        if any(constant_of(value) is not None for value in inputs) or (op.name == "Mean" and not _is_spatial(op)):
            continue
        activation = graph.flow.activation(op) if kind == _Kind.COMPUTES else []
        taken.update(activation)
        steps[op] = _Step(kind, inputs, [op, *activation][-1].results)
    return steps


def _is_spatial(mean: Op) -> bool:
    """Whether a `Mean` is a global pool: one over neither the batch nor the channels."""
    axes = constant_of(mean.operands[1])
    return axes is not None and axes.size > 0 and not {0, -1} & set(axes.ravel().tolist())


def _keep_paths(steps: dict[Op, _Step], inputs: dict[Op, Value], sources: set[Value], graph: FoldedGraph) -> None:
    """Drop the steps that do not lie between layers. One whose result a float op reads too stays in float."""

    def feeds_only_int8(step: _Step) -> bool:
        users = [user for value in step.outputs for user in graph.flow.users[value]]
        users = [user for user in users if not (user and user.name in SHAPE_READERS)]
        return bool(users) and all(user in steps or user in inputs for user in users)

    layer_inputs = set(inputs.values())
    while True:
        for op in reversed(list(steps)):
            if not feeds_only_int8(steps[op]):
                del steps[op]
        count, reached = len(steps), set(sources)
        for op, step in list(steps.items()):
            is_reached = not reached.isdisjoint(step.inputs)
            # Rounding a float tensor for a sum alone would lose accuracy and gain no speed.
            is_free = step.kind != _Kind.COMPUTES or all(x in reached or x in layer_inputs for x in step.inputs)
            if is_reached and is_free:
                reached.update(step.outputs)
            elif step.kind != _Kind.MOVES:
                del steps[op]
        if len(steps) == count:
            return
