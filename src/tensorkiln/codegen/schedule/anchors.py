"""The loops and operands of each anchor. This is the one place that chooses a kernel family for it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tensorkiln.codegen.formula.buffers import Buffer, Placement
from tensorkiln.codegen.formula.weights import Weights
from tensorkiln.codegen.kernels.multipliers import group_size
from tensorkiln.codegen.kernels.packing import Groups, pack_panels, packed_offset, packed_shape
from tensorkiln.codegen.kernels.tiles import panel_columns
from tensorkiln.codegen.kernels.winograd_safety import are_ordinary, channel_gains
from tensorkiln.codegen.kernels.winograd_schemes import Scheme, choose_scheme
from tensorkiln.codegen.schedule.composer import Composer, Index
from tensorkiln.codegen.schedule.steps import Launch
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I8, I32
from tensorkiln.ir.graph import Op, TensorType, Value
from tensorkiln.ir.shapes import flatten, unflatten
from tensorkiln.ir.sizes import Dim, estimate

_FEWEST_TILE_COLUMNS = 3  # with fewer, vectors are better spent on another axis
_FEWEST_ROWS_TO_PACK = 4  # a matrix that is not constant is packed at run time


class Surroundings(Protocol):
    """What an anchor needs from the scheduler."""

    weights: Weights

    def composer(self) -> Composer: ...
    def find(self, value: Value) -> Placement | None: ...
    def temporary(self, type: TensorType, op: Op | None) -> Buffer: ...
    def launch(self, launch: Launch) -> None: ...


class Anchored(NamedTuple):
    """`position` is the index of the anchor's result, in terms of the kernel's axes."""

    family: str
    position: Index
    inputs: Sequence[int]
    options: Sequence[Any] = ()


def compose_anchor(op: Op, c: Composer, around: Surroundings) -> Anchored:
    c.anchor(op)
    return {"reduce": _reduce, "reduce_window": _reduce_window, "dot": _dot, "conv": _conv}[op.name](op, c, around)


def choose_winograd(op: Op, has_amx: bool) -> Scheme | None:
    kernel = _constant(op.operands[1]) if op.name == "conv" else None
    if kernel is None or kernel.ndim != 4 or kernel.shape[0] != kernel.shape[1]:
        return None
    if {*op.attrs["strides"], *op.attrs["dilations"], op.attrs["groups"]} != {1}:
        return None
    is_suited = kernel.dtype == I8 or (kernel.dtype == F32 and "sums" not in op.attrs)
    # A matrix unit takes bytes faster than vectors take their 16-bit transforms.
    is_suited = is_suited and op.result.type.dtype in ((F32,) if has_amx else (F32, I32))
    scheme = choose_scheme(op.result.type.dims[:-1], kernel, op.operands[0].type.dtype) if is_suited else None
    return scheme if scheme and (scheme.dtype != F32 or are_ordinary(kernel)) else None


def compose_winograd(op: Op, c: Composer, around: Surroundings, scheme: Scheme) -> Anchored:
    c.anchor(op)
    x, sums, (*_, channels, outputs) = op.operands[0], op.result.type.dtype, op.operands[1].type.dims
    index = [c.counter(size).size for size in op.result.type.dims]
    row, column, pair, channel = (
        c.counter(size, inner=True).size for size in (*x.type.dims[1:3], scheme.points**2, channels)
    )
    depth = channels if sums == F32 else channels // 2
    shape = (1, scheme.points**2 * depth, outputs)
    offset = packed_offset([0, pair * depth + channel, index[-1]], shape, sums)
    pixel = c.element(x, [index[0], row, column, channel])
    inputs = [
        pixel if x.type.dtype == scheme.dtype else c.node("convert", scheme.dtype, [pixel]),
        c.load(_winograd_weights(op, around, scheme, shape), offset, sums),
    ]
    if sums == F32:
        kernel = _constant(op.operands[1])
        assert kernel is not None
        matrix = kernel.reshape(1, -1, kernel.shape[-1])
        offset = packed_offset([0, pair * depth + channel, index[-1]], matrix.shape, F32)
        weight = c.load(around.weights.add(pack_panels(matrix, F32)), offset, kernel.dtype)
        inputs.append(weight if kernel.dtype == F32 else c.node("convert", F32, [weight]))
        inputs.append(c.load(around.weights.add(channel_gains(kernel)), channel, F32))
    return Anchored("winograd", index, inputs, [scheme])


def _winograd_weights(op: Op, around: Surroundings, scheme: Scheme, shape: tuple[Dim, ...]) -> Buffer:
    kernel, sums = _constant(op.operands[1]), op.result.type.dtype
    assert kernel is not None
    if kernel.dtype == F32 or sums == I32:
        matrix = scheme.transform_weights(kernel).reshape(1, -1, kernel.shape[-1])
        words = matrix if sums == F32 else Groups.of(matrix.shape[1:2], 2).words(matrix)
        return around.weights.add(pack_panels(words, sums))
    # Weights that were quantised to save memory are floats only while their layer runs.
    buffer, c = around.temporary(TensorType(F32, packed_shape(shape, F32)), op), around.composer()
    c.note(op)
    padded = pack_panels(kernel.reshape(-1, *kernel.shape[2:]), F32)  # [taps, panels, channels, width]
    panel, pair, *within = c.loop_over([padded.shape[1], scheme.points**2, *padded.shape[2:]])
    tap = c.counter(scheme.window**2, inner=True).size
    factor = c.load(around.weights.add(scheme.window_transform), pair * scheme.window**2 + tap, F32)
    weight = c.load(around.weights.add(padded), flatten([tap, panel, *within], padded.shape), I8)
    product = c.node("mul", F32, [factor, c.node("convert", F32, [weight])])
    offset = flatten([panel, pair, *within], [padded.shape[1], scheme.points**2, *padded.shape[2:]])
    around.launch(c.finish("loops", buffer, offset, F32, c.node("combined", F32), [product], ["add"], "pack"))
    return buffer


def _reduce(op: Op, c: Composer, around: Surroundings) -> Anchored:
    x, axes = op.operands[0], op.attrs["axes"]
    index = [c.loop_over([size], inner=at in axes)[0] for at, size in enumerate(x.type.dims)]
    kept = [position for at, position in enumerate(index) if at not in axes]
    return Anchored("loops", kept, [c.element(x, index)], [op.attrs["combine"]])


def _window_index(op: Op, index: Index, taps: Index) -> list[Dim]:
    spans = zip(index, op.attrs["strides"], taps, op.attrs["dilations"], strict=True)
    return [position * stride + tap * dilation for position, stride, tap, dilation in spans]


def _reduce_window(op: Op, c: Composer, around: Surroundings) -> Anchored:
    index, taps = c.loop_over(op.result.type.dims), c.loop_over(op.attrs["window"], inner=True)
    return Anchored("loops", index, [c.element(op.operands[0], _window_index(op, index, taps))], [op.attrs["combine"]])


def _constant(value: Value) -> np.ndarray | None:
    return value.op.attrs["value"] if value.op and value.op.name == "constant" else None


def _suits_tiles(op: Op, columns: Dim) -> bool:
    left, right = (operand.type.dtype for operand in op.operands)
    if "sums" not in op.attrs and left.kind != "f":
        return False
    return (right != F32 or left == F32) and estimate(columns) >= _FEWEST_TILE_COLUMNS


def _summed_products(c: Composer, op: Op, index: Index, left: int, right: int) -> Anchored:
    sums = op.result.type.dtype
    factors = [
        node if operand.type.dtype == sums else c.node("convert", sums, [node])
        for node, operand in zip((left, right), op.operands, strict=True)
    ]
    return Anchored("loops", index, [c.node("mul", sums, factors)], ["add"])


def _columns_first(c: Composer, around: Surroundings, matrix: Value, index: Index) -> int:
    """An element of a right-hand operand. A constant one is laid out with its depth contiguous."""
    array = _constant(matrix)
    if array is None:
        return c.element(matrix, index)
    moved = np.moveaxis(array, -1, 0)
    return c.load(around.weights.add(moved), flatten([index[-1], *index[:-1]], moved.shape), array.dtype)


def _dot(op: Op, c: Composer, around: Surroundings) -> Anchored:
    left, right = op.operands
    *batch_shape, rows, columns = op.result.type.dims
    packs = _constant(right) is not None or estimate(rows) >= _FEWEST_ROWS_TO_PACK
    batch = c.loop_over(batch_shape)
    if not packs or not _suits_tiles(op, columns):
        (row, column), (k,) = c.loop_over([rows, columns]), c.loop_over(left.type.dims[-1:], inner=True)
        factor = (
            _columns_first(c, around, right, [*batch, k, column])
            if estimate(columns) < _FEWEST_TILE_COLUMNS
            else c.element(right, [*batch, k, column])
        )
        return _summed_products(c, op, [*batch, row, column], c.element(left, [*batch, row, k]), factor)
    row, column = c.counter(rows).size, c.counter(columns).size
    while right.op and right.op.name == "broadcast" and right.op.operands[0].type.dims[-2:] == right.type.dims[-2:]:
        right = right.op.operands[0]  # packed once, not once for each matrix of the batch
    shape = right.type.dims
    own_batch = [
        0 if size == 1 else at for size, at in zip(shape[:-2], batch[len(batch) + 2 - len(shape) :], strict=True)
    ]
    matrices = _Matrices(
        right,
        (sizes.product(shape[:-2]), *shape[-2:]),
        lambda at: [*unflatten(at[0], shape[:-2]), *at[1:]],
        lambda array: array.reshape(math.prod(array.shape[:-2]), *array.shape[-2:]),
    )
    (k,), weights = _step_along(op, c, around, matrices, shape[-2:-1], flatten(own_batch, shape[:-2]), column)
    return Anchored("contraction", [*batch, row, column], [c.element(left, [*batch, row, k]), weights])


def _conv(op: Op, c: Composer, around: Surroundings) -> Anchored:
    x, kernel = op.operands
    *depth, outputs = kernel.type.dims
    groups, pixel_shape, channels = op.attrs["groups"], op.result.type.dims[:-1], depth[-1]
    columns = outputs // groups

    def left(pixel: Index, group: Dim, position: Index) -> int:
        return c.element(x, [pixel[0], *_window_index(op, pixel[1:], position[:-1]), group * channels + position[-1]])

    if not _suits_tiles(op, columns) or (groups != 1 and channels == 1):
        *pixel, group, column = c.loop_over([*pixel_shape, groups, columns])
        position, output = c.loop_over(depth, inner=True), group * columns + column
        element, index = left(pixel, group, position), [*position, output]
        right = c.element(kernel, index) if groups != 1 else _columns_first(c, around, kernel, index)
        return _summed_products(c, op, [*pixel, output], element, right)
    (group,) = c.loop_over([groups])
    pixel = unflatten(c.counter(sizes.product(pixel_shape)).size, pixel_shape)
    column = c.counter(columns).size
    matrices = _Matrices(
        kernel,
        (groups, sizes.product(depth), columns),
        lambda at: [*unflatten(at[1], depth), at[0] * columns + at[2]],
        lambda array: array.reshape(math.prod(array.shape[:-1]), groups, array.shape[-1] // groups).swapaxes(0, 1),
    )
    step, weights = _step_along(op, c, around, matrices, depth, group, column)
    return Anchored("contraction", [*pixel, group * columns + column], [left(pixel, group, step), weights])


class _Matrices(NamedTuple):
    """A right-hand operand as `[matrices, depth, columns]`: by an index function, or for a constant, by a view."""

    value: Value
    shape: tuple[Dim, ...]
    source: Callable[[Index], Index]
    view: Callable[[np.ndarray], np.ndarray]


def _step_along(
    op: Op, c: Composer, around: Surroundings, right: _Matrices, depth: Sequence[Dim], matrix: Dim, column: Dim
) -> tuple[Index, int]:
    """Adds the inner axes. Returns their position in the shape `depth`, and the packed weights there."""
    array, sums = _constant(right.value), op.result.type.dtype
    size = group_size(*(operand.type.dtype for operand in op.operands))
    if size > 1:
        assert array is not None
        groups = Groups.of(depth, size)
        steps, within = c.loop_over(groups.steps, inner=True), c.counter(size, inner=True).size
        array = groups.words(right.view(array))
        position, step, shape = groups.position(steps, within), flatten(steps, groups.steps), array.shape
    else:
        position = c.loop_over(depth, inner=True)
        array, step, shape = None if array is None else right.view(array), flatten(position, depth), right.shape
    buffer = _pack_at_run_time(around, op, right) if array is None else around.weights.add(pack_panels(array, sums))
    return position, c.load(buffer, packed_offset([matrix, step, column], shape, sums), buffer.type.dtype)


def _pack_at_run_time(around: Surroundings, op: Op, right: _Matrices) -> Buffer:
    dtype = right.value.type.dtype
    panels, *panel = packed_shape(right.shape, dtype)
    # A tile may read on past the last panel, into columns whose sums are dropped.
    buffer = around.temporary(TensorType(dtype, (panels + (0 if isinstance(right.shape[2], int) else 8), *panel)), op)
    # The whole panels are apart from the last, so that no index holds a division.
    (count, depth, columns), width = right.shape, panel_columns(dtype)
    for first, run in ((0, (columns // width, width)), (columns // width, (1, columns % width))):
        c = around.composer()
        c.note(op)
        matrix, step, number, within = c.loop_over([count, depth, *run])
        element = c.element(right.value, right.source([matrix, step, (first + number) * width + within]))
        offset = flatten([matrix, first + number, step, within], [count, sizes.ceil_div(columns, width), depth, width])
        around.launch(c.finish("loops", buffer, offset, dtype, element, kind="pack"))
    return buffer
