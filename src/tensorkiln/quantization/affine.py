"""Fold the constant scales and shifts that follow a product into its weights and one bias.

Batch normalisation is such a scale and shift. They are found through reshapes and transposes too, as Tensordot, Conv1D
and dilated convolutions need. Assumes that constants are folded. The function is left to be pruned.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tensorkiln.formats.tensorflow.writing.contents import constant_of
from tensorkiln.ir.dtypes import F32, F64
from tensorkiln.ir.graph import Function, Op, Value
from tensorkiln.ir.rewriter import Rewriter, rewrite
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.passes.primitive.regrouping import can_move_bias, can_scale
from tensorkiln.quantization.flow import VIEWS, Flow, known_shapes
from tensorkiln.quantization.products import MATMULS, LayerLayout, layout_of, transposition

_KnownShapes = Mapping[Value, tuple[int | None, ...]]


class _Affine(NamedTuple):
    """`x * scale + shift`"""

    scale: np.ndarray
    shift: np.ndarray


def fold_affine(function: Function) -> None:
    flow, shapes = Flow(function), known_shapes(function)
    absorbed: dict[Op, int] = {}  # with the operand that each one passes on
    folds: dict[Op, tuple[LayerLayout, _Affine, Op]] = {}

    def visit(rewriter: Rewriter, op: Op) -> None:
        if op in absorbed:
            rewriter.replace(op, [op.operands[absorbed[op]]] * len(op.results))
        elif op in folds:
            _rebuild(rewriter, op, *folds[op])

    for op in flow.homes:
        _undo_transposition(op, flow)
        if (layout := layout_of(op)) and layout.channels is not None:
            affine, followers = _follow(op, layout, flow, shapes)
            if followers:
                folds[op] = layout, affine, next(reversed(followers))
                absorbed.update(followers)
    rewrite(function.body, visit)


def _undo_transposition(op: Op, flow: Flow) -> None:
    """Read a transposed matrix as it was stored, so that tied embeddings share their int8 copy too."""
    constant = op.operands[1].op if op.name in MATMULS else None
    if constant is None or constant.name != "Const" or flow.only_user(constant.result) is not op:
        return
    weights = constant.attrs["value"]
    if weights.dtype == F32 and weights.ndim == 2 and np.isfortran(weights):
        constant.attrs["value"] = weights.T
        op.attrs[transposition(op, 1)] = not op.attrs[transposition(op, 1)]


def _follow(op: Op, layout: LayerLayout, flow: Flow, shapes: _KnownShapes) -> tuple[_Affine, dict[Op, int]]:
    """The scale and shift that the ops after a product apply to each channel, and those ops."""
    value, followers, channels = op.result, {}, layout.channels
    weights = constant_of(op.operands[layout.weights_at])
    assert channels is not None and weights is not None
    columns = np.moveaxis(weights, layout.shared, range(len(layout.shared))).reshape(-1, channels.size)
    total = _Affine(np.ones(channels.size), np.zeros(channels.size))
    while user := flow.only_user(value):
        rank = len(shapes[value]) if value in shapes else None
        channels = channels.reshape((1,) * ((rank or 0) - channels.ndim) + channels.shape)
        at = user.operands.index(value)
        if user.name in VIEWS:
            moved = _through_view(user, channels, rank, flow, shapes)
            if moved is None:
                break
            channels = moved
        else:
            step = _affine_of(user, at, rank, flow)
            step = step and _by_channel(step, channels)
            if step is None or not can_move_bias(columns, total.shift / total.scale):
                break
            if (step.scale != 1).any() and not can_scale(columns, total.scale * step.scale):
                break
            total = _Affine(total.scale * step.scale, total.shift * step.scale + step.shift)
            followers[user] = at
        value = user.results[0]
    return total, followers


def _through_view(
    op: Op, channels: np.ndarray, rank: int | None, flow: Flow, shapes: _KnownShapes
) -> np.ndarray | None:
    """Where the channels are in the view's result."""
    axes = constant_of(op.operands[-1])
    if op.name == "EnsureShape":
        return channels
    if op.name == "BatchToSpaceND":
        block = constant_of(op.operands[1])
        return channels if rank and block is not None and set(channels.shape[: block.size + 1]) == {1} else None
    if op.name == "Transpose":
        return channels.transpose(axes) if rank and axes is not None else None
    if op.name == "ExpandDims" and rank and axes is not None:
        return np.expand_dims(channels, axes.item())
    if op.name == "Squeeze" and rank and op.attrs["squeeze_dims"]:
        return channels.squeeze(op.attrs["squeeze_dims"])

    # A reshape keeps the order of the elements, so channels that are innermost stay so.
    innermost = list(channels.shape)
    while innermost[:1] == [1]:
        del innermost[0]
    if 1 in innermost:
        return None
    trailing: list[int] = []
    for size in reversed(shapes.get(op.result, ())):
        if size is None:
            break
        trailing.insert(0, size)
        if math.prod(trailing) == channels.size:
            return channels.reshape(trailing)
    user = flow.only_user(op.result)
    if user and user.name == "BiasAdd" and user.attrs["data_format"] == "NHWC":  # which insists on its last size
        bias = constant_of(user.operands[1])
        return channels.reshape(1, -1) if bias is not None and bias.shape == (channels.size,) else None
    return None


def _affine_of(op: Op, at: int, rank: int | None, flow: Flow) -> _Affine | None:
    """The op as a function of its operand `at`, in arrays that broadcast against that."""
    others = [constant_of(value) for position, value in enumerate(op.operands) if position != at]
    constants = [array.astype(F64) for array in others if array is not None and array.dtype == F32]
    if not others or len(constants) < len(others):
        return None
    one, zero = np.ones(()), np.zeros(())
    if op.attrs.get("data_format", "").startswith("NC"):
        if rank is None:
            return None
        constants = [array.reshape(-1, *[1] * (rank - 2)) for array in constants]
    with np.errstate(all="ignore"):
        match op.name, at, constants:
            case ("Add" | "AddV2", _, [addend]) | ("BiasAdd", 0, [addend]):
                return _Affine(one, addend)
            case "Sub", _, [other]:
                return _Affine(-one, other) if at else _Affine(one, -other)
            case "Mul", _, [factor]:
                return _Affine(factor, zero)
            case "Div" | "RealDiv", 0, [divisor]:
                return _Affine(1 / divisor, zero)
            case "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3", 0, [gamma, beta, mean, variance]:
                is_inference = not op.attrs["is_training"] and not any(flow.users[x] for x in op.results[1:])
                if is_inference and gamma.shape == beta.shape == mean.shape == variance.shape:
                    scale = gamma / np.sqrt(variance + op.attrs["epsilon"])
                    return _Affine(scale, beta - mean * scale)
    return None


def _by_channel(step: _Affine, channels: np.ndarray) -> _Affine | None:
    """The step with one scale and one shift for each channel, or None if it varies in any other way."""
    columns = []
    for array in step:
        pairs = zip(array.shape[::-1], channels.shape[::-1], strict=False)
        broadcasts = all(size in (1, count) for size, count in pairs)
        if not broadcasts or array.ndim > channels.ndim or not np.isfinite(array).all():
            return None
        column = np.empty(channels.size)
        column[channels] = array
        columns.append(column)
    return _Affine(*columns)


def _rebuild(rewriter: Rewriter, op: Op, layout: LayerLayout, affine: _Affine, last: Op) -> None:
    """Replace a product by one with scaled weights and one bias. `last` is the last op that it absorbs."""
    operands, weights = list(op.operands), op.operands[layout.weights_at].op
    assert weights is not None and layout.channels is not None
    if (affine.scale != 1).any():
        array = weights.attrs["value"]
        shape = [1 if axis in layout.shared else size for axis, size in enumerate(array.shape)]
        scaled = array * affine.scale.astype(F32).reshape(shape)
        operands[layout.weights_at] = GraphBuilder.inserting(rewriter, weights.location).constant(scaled)
    value = rewriter.insert(Op(op.name, operands, [op.result.type], op.attrs, (), op.location, op.after)).result
    if affine.shift.any():
        bias = affine.shift.astype(F32)[layout.channels]
        is_vector = op.name != "Einsum" and bias.shape[-1] == bias.size
        graph = GraphBuilder.inserting(rewriter, last.location)
        value = graph.op("BiasAdd", value, bias.ravel()) if is_vector else graph.op("AddV2", value, bias)
    rewriter.replace(op, [value])
