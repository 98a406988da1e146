"""TensorArrays and stacks: lists that change behind a handle. Their `flow` tensors only order the ops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I32, DType
from tensorkiln.ir.sizes import Dim, Size
from tensorkiln.ops.containers import shapes
from tensorkiln.ops.containers.list_ops import new_list, split
from tensorkiln.ops.containers.lists import TensorList
from tensorkiln.ops.containers.shapes import PartialShape
from tensorkiln.ops.context import Cell, Context
from tensorkiln.ops.registry import tf_op

_FLOW = p.constant(0, F32)
_MOST_COMPARED = 8


@dataclass(eq=False)
class TensorArray:
    """`written` and `cleared` catch an element's second use, except inside native control flow."""

    cell: Cell
    grows: bool = False
    clears: bool = True
    keeps_shape: bool = False
    accumulates: bool = False
    split_length: int | None = None  # the gradient of a split concatenates only the elements that it wrote
    written: dict[Dim, None] = field(default_factory=dict)
    cleared: dict[Dim, None] = field(default_factory=dict)
    gradients: dict[str, TensorArray] = field(default_factory=dict)

    def reading(self, indices: Sequence[Dim], dtype: DType, context: Context) -> TensorList:
        items = self._items(dtype, context)
        if self.clears and not context.state.is_tentative:
            _claim(indices, self.cleared, "element {} was cleared when it was read before")
        return items

    def writing(self, indices: Sequence[Dim], dtype: DType, shape: PartialShape, context: Context) -> TensorList:
        items = self._items(dtype, context)
        if not self.accumulates and not context.state.is_tentative:
            _claim(indices, self.written, "element {} has been written already")
        if self.keeps_shape and items.element_shape != shape and not context.state.is_tentative:
            return replace(items, element_shape=shapes.merged(items.element_shape, shape))
        return items

    def _items(self, dtype: DType, context: Context) -> TensorList:
        items = context.state[self.cell]
        items.expect(dtype)
        return items


def _claim(indices: Sequence[Dim], used: dict[Dim, None], message: str) -> None:
    """Require that each index is new. Those known only at run time are compared in pairs, so only the first few are."""
    for index in indices:
        p.require(index not in used, message, index)
        for earlier in used if len(used) <= _MOST_COMPARED else ():
            if isinstance(index, Size) or isinstance(earlier, Size):
                p.require(sizes.negate(sizes.equal(index, earlier)), message, index)
        used[index] = None


def _known(indices: p.Tensor) -> list[int]:
    return [] if indices.array is None else indices.array.ravel().tolist()


def _index(index: p.Tensor) -> Dim:
    p.require(index.rank == 0, "an index or a size must be a scalar, not of shape {}", index.shape)
    return p.size_of(index)


def _array(handle: Any) -> TensorArray:
    p.require(isinstance(handle, TensorArray), "its input is not a TensorArray")
    return handle


@tf_op("TensorArrayV3")
def tensor_array(
    size: p.Tensor,
    *,
    dtype: DType,
    element_shape: PartialShape,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool,
    context: Context,
) -> tuple[TensorArray, p.Tensor]:
    cell = context.state.new_cell(new_list(dtype, element_shape, _index(size)))
    return TensorArray(cell, dynamic_size, clear_after_read, identical_element_shapes), _FLOW


@tf_op("TensorArray", "TensorArrayV2")
def tensor_array_v2(
    size: p.Tensor,
    *,
    dtype: DType,
    element_shape: PartialShape,
    dynamic_size: bool,
    clear_after_read: bool,
    context: Context,
) -> TensorArray:
    cell = context.state.new_cell(new_list(dtype, element_shape, _index(size)))
    return TensorArray(cell, dynamic_size, clear_after_read)


def _gradient(forward: TensorArray, source: str, prefix: p.Shape, context: Context) -> TensorArray:
    """The array in which `source` sums the gradients of the elements. It lives as long as `forward`."""
    forward.grows = False
    if source not in forward.gradients:
        items = context.state[forward.cell]
        if items is not forward.cell.content:
            raise p.NotCompilable("it takes the gradient of a TensorArray that its control flow writes")
        cell = Cell(items.zeros_like(prefix), forward.cell.depth)
        forward.gradients[source] = TensorArray(cell, accumulates=True, split_length=forward.split_length)
    return forward.gradients[source]


@tf_op("TensorArrayGrad", "TensorArrayGradV2")
def gradient_v2(handle: Any, flow_in: p.Tensor, *, source: str, context: Context) -> TensorArray:
    return _gradient(_array(handle), source, (), context)


@tf_op("TensorArrayGradV3")
def gradient(handle: Any, flow_in: p.Tensor, *, source: str, context: Context) -> tuple[TensorArray, p.Tensor]:
    return _gradient(_array(handle), source, (), context), flow_in


@tf_op("TensorArrayGradWithShape")
def gradient_with_shape(
    handle: Any, flow_in: p.Tensor, shape_to_prepend: p.Tensor, *, source: str, context: Context
) -> tuple[TensorArray, p.Tensor]:
    prefix = tuple(p.ints_of(shape_to_prepend))
    p.require(min(prefix, default=0) >= 0, "the shape {} has a negative size", prefix)
    return _gradient(_array(handle), source, prefix, context), flow_in


@tf_op("TensorArraySize", "TensorArraySizeV2", "TensorArraySizeV3")
def size(handle: Any, flow_in: p.Tensor, *, context: Context) -> p.Tensor:
    return p.from_sizes(context.state[_array(handle).cell].length, I32)


@tf_op("TensorArrayRead", "TensorArrayReadV2", "TensorArrayReadV3")
def read(handle: Any, index: p.Tensor, flow_in: p.Tensor, *, dtype: DType, context: Context) -> p.Tensor:
    at = _index(index)
    return _array(handle).reading([at], dtype, context).get(at)


@tf_op("TensorArrayGather", "TensorArrayGatherV2", "TensorArrayGatherV3")
def gather(
    handle: Any, indices: p.Tensor, flow_in: p.Tensor, *, dtype: DType, element_shape: PartialShape, context: Context
) -> p.Tensor:
    return _array(handle).reading(_known(indices), dtype, context).gather(indices, element_shape)


@tf_op("TensorArrayConcat", "TensorArrayConcatV2", "TensorArrayConcatV3")
def concat(
    handle: Any, flow_in: p.Tensor, *, dtype: DType, element_shape_except0: PartialShape, context: Context
) -> tuple[p.Tensor, p.Tensor]:
    hint = None if element_shape_except0 is None else (None, *element_shape_except0)
    items = _array(handle).reading([], dtype, context)
    if handle.accumulates and handle.split_length is not None:
        items = items.truncated(sizes.minimum(handle.split_length, items.length))
    return items.concat(hint)


@tf_op("TensorArrayWrite", "TensorArrayWriteV2", "TensorArrayWriteV3")
def write(handle: Any, index: p.Tensor, value: p.Tensor, flow_in: p.Tensor, *, T: DType, context: Context) -> p.Tensor:
    array, at = _array(handle), _index(index)
    items = array.writing([at], T, value.shape, context)
    if array.grows:
        items = items.grown(sizes.maximum(items.length, at + 1))
    if array.accumulates:
        value = value + p.with_shape(items.get(at, value.shape), value.shape, "a gradient")
    context.state[array.cell] = items.set(at, value)
    return flow_in


@tf_op("TensorArrayScatter", "TensorArrayScatterV2", "TensorArrayScatterV3")
def scatter(
    handle: Any, indices: p.Tensor, value: p.Tensor, flow_in: p.Tensor, *, T: DType, context: Context
) -> p.Tensor:
    array = _array(handle)
    items = array.writing(_known(indices), T, value.shape[1:], context)
    if array.accumulates:
        value = value + p.with_shape(items.gather(indices, value.shape[1:]), value.shape, "gradients")
    context.state[array.cell] = items.scatter(indices, value, array.grows)
    return flow_in


@tf_op("TensorArrayPack")
def pack(handle: Any, flow_in: p.Tensor, *, dtype: DType, element_shape: PartialShape, context: Context) -> p.Tensor:
    indices = p.iota(context.state[_array(handle).cell].length)
    return gather(handle, indices, flow_in, dtype=dtype, element_shape=element_shape, context=context)


@tf_op("TensorArrayUnpack")
def unpack(handle: Any, value: p.Tensor, flow_in: p.Tensor, *, T: DType, context: Context) -> p.Tensor:
    p.require(value.rank >= 1, "a scalar has no rows to unpack")
    return scatter(handle, p.iota(value.shape[0]), value, flow_in, T=T, context=context)


@tf_op("TensorArraySplit", "TensorArraySplitV2", "TensorArraySplitV3")
def array_split(
    handle: Any, value: p.Tensor, lengths: p.Tensor, flow_in: p.Tensor, *, T: DType, context: Context
) -> p.Tensor:
    array = _array(handle)
    items = array.writing([], T, None, context)
    pieces = split(items, value, lengths)
    fits = pieces.length >= items.length if array.grows else sizes.equal(pieces.length, items.length)
    p.require(fits, "there are {} lengths for {} elements", pieces.length, items.length)
    if not array.accumulates:
        array.split_length = p.static(pieces.length)
    context.state[array.cell] = items.add(pieces) if array.accumulates else pieces
    return flow_in


@tf_op("TensorArrayClose", "TensorArrayCloseV2", "TensorArrayCloseV3", "StackClose", "StackCloseV2")
def close(handle: Any) -> None:
    """The elements are freed with the call's other values."""


def _stack(handle: Any, dtype: DType, context: Context) -> TensorList:
    p.require(isinstance(handle, Cell), "its input is not a stack")
    items = context.state[handle]
    items.expect(dtype)
    return items


@tf_op("Stack", "StackV2")
def stack(max_size: p.Tensor | None = None, *, elem_type: DType, context: Context) -> Cell:
    return context.state.new_cell(new_list(elem_type, None, limit=-1 if max_size is None else _index(max_size)))


@tf_op("StackPush", "StackPushV2")
def stack_push(handle: Any, elem: p.Tensor, *, T: DType, context: Context) -> p.Tensor:
    context.state[handle] = _stack(handle, T, context).push(elem)
    return elem


@tf_op("StackPop", "StackPopV2")
def stack_pop(handle: Any, *, elem_type: DType, context: Context) -> p.Tensor:
    context.state[handle], top = _stack(handle, elem_type, context).pop()
    return top
