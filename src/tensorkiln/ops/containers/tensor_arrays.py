"""TensorArrays and stacks: lists that change behind a handle. Their `flow` tensors only order the ops."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TypeAlias

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I8, I32, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import neighbours
from tensorkiln.ops.containers import shapes
from tensorkiln.ops.containers.list_ops import new_list, split
from tensorkiln.ops.containers.lists import TensorList, counts_up
from tensorkiln.ops.containers.shapes import PartialShape
from tensorkiln.ops.core.context import Cell, Context
from tensorkiln.ops.core.registry import Effect, Trait, tf_op
from tensorkiln.ops.core.values import narrowed

_FLOW = p.constant(0, F32)
UNUSED, WRITTEN, READ = range(3)  # the stages of an element, which never goes back to an earlier one
STAGES = [p.constant(stage, I8) for stage in (UNUSED, WRITTEN, READ)]

Indices: TypeAlias = "Dim | p.Tensor"  # one, or a vector


@dataclass(eq=False)
class TensorArray:
    """`cell` holds the list of elements, and `stages` a list of how far each has come.

    Native control flow carries both lists, so misuse is caught there too, for a byte read and written at each access.
    """

    cell: Cell
    stages: Cell
    grows: bool = False
    clears: bool = True
    keeps_shape: bool = False
    accumulates: bool = False
    split_length: int | None = None  # the gradient of a split concatenates only the elements that it wrote
    gradients: dict[str, TensorArray] = field(default_factory=dict)

    def items(self, dtype: DType, context: Context) -> TensorList:
        items = context.state[self.cell]
        items.expect(dtype)
        return items

    def reading(self, indices: Indices, dtype: DType, hint: PartialShape, context: Context) -> TensorList:
        """The elements, once those at `indices` are marked as read."""
        items, (which, label) = self.items(dtype, context), _named(indices)
        earliest, latest = self._advance(indices, READ, items.length, context)
        if self.clears:
            p.require(latest < READ, which + " was cleared when it was read before", *label)
            _require_distinct(indices, "an element is read twice, and the first read clears it")
        has_zeros = self.keeps_shape or self.accumulates or shapes.is_full(shapes.merged(items.element_shape, hint))
        if not has_zeros:
            p.require(earliest > UNUSED, which + " was never written, and its shape is not fully known", *label)
        return items

    def for_writing(self, dtype: DType, shape: PartialShape, context: Context) -> TensorList:
        """The elements, before one of `shape` is written. An array that `keeps_shape` learns its shape from that."""
        items = self.items(dtype, context)
        if self.keeps_shape and items.element_shape != shape and not context.state.is_tentative:
            return replace(items, element_shape=shapes.merged(items.element_shape, shape))
        return items

    def store(self, items: TensorList, indices: Indices, context: Context) -> None:
        """Keep `items`, in which those at `indices` have just been written."""
        context.state[self.cell], (which, label) = items, _named(indices)
        _, latest = self._advance(indices, WRITTEN, items.length, context)
        p.require(latest < READ, which + " cannot be written, because it has been read already", *label)
        if not self.accumulates:
            p.require(latest < WRITTEN, which + " has been written already", *label)
            _require_distinct(indices, "an element is written twice")

    def _advance(self, indices: Indices, stage: int, length: Dim, context: Context) -> tuple[Dim, Dim]:
        """Move elements to a stage, and give the earliest and the latest that they were at."""
        stages = context.state[self.stages]
        stages = stages if stages.length == length else stages.grown(length)
        if not isinstance(indices, p.Tensor):
            (before,) = p.sizes_of(stages.get(indices))
            context.state[self.stages] = stages.set(indices, STAGES[stage])
            return before, before
        found = stages.gather(indices)
        context.state[self.stages] = stages.scatter(indices, p.broadcast(STAGES[stage], found.shape), grows=False)
        return p.size_of(p.reduce_min(found)), p.size_of(p.reduce_max(found))


def _named(indices: Indices) -> tuple[str, tuple[Dim, ...]]:
    """The subject of an error's message, and the values that it shows."""
    return ("an element", ()) if isinstance(indices, p.Tensor) else ("element {}", (indices,))


def _require_distinct(indices: Indices, message: str) -> None:
    if isinstance(indices, p.Tensor) and not counts_up(indices):
        p.check(p.ne(*neighbours(p.gather(indices, p.argsort(indices)))), message)


def _index(index: p.Tensor) -> Dim:
    p.require(index.rank == 0, "an index or a size must be a scalar, not of shape {}", index.shape)
    return p.size_of(index)


def _array(handle: object) -> TensorArray:
    return narrowed(handle, TensorArray, "a TensorArray")


@tf_op("TensorArray", "TensorArrayV2", "TensorArrayV3", effect=Effect.CREATES, trait=Trait.MAKES_CONTAINER)
def tensor_array(
    size: p.Tensor,
    *,
    dtype: DType,
    element_shape: PartialShape,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool = False,
    context: Context,
) -> TensorArray | tuple[TensorArray, p.Tensor]:
    items = new_list(dtype, element_shape, _index(size))
    stages = new_list(I8, ()).holding(p.zeros([items.length], I8))  # on the host, unset elements are slow to read
    cells = context.state.new_cell(items), context.state.new_cell(stages)
    array = TensorArray(*cells, dynamic_size, clear_after_read, identical_element_shapes)
    return (array, _FLOW) if context.op.name == "TensorArrayV3" else array


def _gradient(forward: TensorArray, source: str, prefix: p.Dims, context: Context) -> TensorArray:
    """The array in which `source` sums the gradients of the elements. It lives as long as `forward`."""
    forward.grows = False
    if source not in forward.gradients:
        items = context.state[forward.cell]
        if items is not forward.cell.content:
            raise p.NotCompilable("it takes the gradient of a TensorArray that its control flow writes")
        depth = forward.cell.depth
        cells = Cell(items.zeros_like(prefix), depth), Cell(new_list(I8, (), items.length), depth)
        forward.gradients[source] = TensorArray(*cells, accumulates=True, split_length=forward.split_length)
    return forward.gradients[source]


@tf_op("TensorArrayGrad", "TensorArrayGradV2", effect=Effect.WRITES, trait=Trait.MAKES_CONTAINER)
def gradient_v2(handle: object, flow_in: p.Tensor, *, source: str, context: Context) -> TensorArray:
    return _gradient(_array(handle), source, (), context)


@tf_op("TensorArrayGradV3", effect=Effect.WRITES, trait=Trait.MAKES_CONTAINER)
def gradient(handle: object, flow_in: p.Tensor, *, source: str, context: Context) -> tuple[TensorArray, p.Tensor]:
    return _gradient(_array(handle), source, (), context), flow_in


@tf_op("TensorArrayGradWithShape", effect=Effect.WRITES, trait=Trait.MAKES_CONTAINER)
def gradient_with_shape(
    handle: object, flow_in: p.Tensor, shape_to_prepend: p.Tensor, *, source: str, context: Context
) -> tuple[TensorArray, p.Tensor]:
    prefix = tuple(p.ints_of(shape_to_prepend))
    p.require(min(prefix, default=0) >= 0, "the shape {} has a negative size", prefix)
    return _gradient(_array(handle), source, prefix, context), flow_in


@tf_op("TensorArraySize", "TensorArraySizeV2", "TensorArraySizeV3", effect=Effect.READS)
def size(handle: object, flow_in: p.Tensor, *, context: Context) -> p.Tensor:
    return p.from_sizes(context.state[_array(handle).cell].length, I32)


# A read can clear its element, so it counts as a write.
@tf_op("TensorArrayRead", "TensorArrayReadV2", "TensorArrayReadV3", effect=Effect.WRITES)
def read(handle: object, index: p.Tensor, flow_in: p.Tensor, *, dtype: DType, context: Context) -> p.Tensor:
    at = _index(index)
    return _array(handle).reading(at, dtype, None, context).get(at)


@tf_op("TensorArrayGather", "TensorArrayGatherV2", "TensorArrayGatherV3", effect=Effect.WRITES)
def gather(
    handle: object, indices: p.Tensor, flow_in: p.Tensor, *, dtype: DType, element_shape: PartialShape, context: Context
) -> p.Tensor:
    return _array(handle).reading(indices, dtype, element_shape, context).gather(indices, element_shape)


@tf_op("TensorArrayConcat", "TensorArrayConcatV2", "TensorArrayConcatV3", effect=Effect.WRITES)
def concat(
    handle: object, flow_in: p.Tensor, *, dtype: DType, element_shape_except0: PartialShape, context: Context
) -> tuple[p.Tensor, p.Tensor]:
    hint = None if element_shape_except0 is None else (None, *element_shape_except0)
    array = _array(handle)
    count = array.items(dtype, context).length
    if array.accumulates and array.split_length is not None:
        count = sizes.minimum(array.split_length, count)
    return array.reading(p.iota(count), dtype, None, context).truncated(count).concat(hint)


@tf_op("TensorArrayWrite", "TensorArrayWriteV2", "TensorArrayWriteV3", effect=Effect.WRITES)
def write(
    handle: object, index: p.Tensor, value: p.Tensor, flow_in: p.Tensor, *, T: DType, context: Context
) -> p.Tensor:
    array, at = _array(handle), _index(index)
    items = array.for_writing(T, value.shape, context)
    if array.grows:
        items = items.grown(sizes.maximum(items.length, at + 1))
    if array.accumulates:
        value = value + p.with_shape(items.get(at, value.shape), value.shape, "a gradient")
    array.store(items.set(at, value), at, context)
    return flow_in


@tf_op("TensorArrayScatter", "TensorArrayScatterV2", "TensorArrayScatterV3", effect=Effect.WRITES)
def scatter(
    handle: object, indices: p.Tensor, value: p.Tensor, flow_in: p.Tensor, *, T: DType, context: Context
) -> p.Tensor:
    array = _array(handle)
    items = array.for_writing(T, value.shape[1:], context)
    if array.accumulates:
        earlier = p.with_shape(items.gather(indices, value.shape[1:]), value.shape, "gradients")
        if not counts_up(indices):  # rows for one element are summed, and each then stands for that sum
            totals = p.zeros((items.length, *value.shape[1:]), value.dtype)
            value = p.gather(p.scatter(totals, value, indices, combine="add"), indices)
        value = value + earlier
    array.store(items.scatter(indices, value, array.grows), indices, context)
    return flow_in


@tf_op("TensorArrayPack", effect=Effect.WRITES)
def pack(handle: object, flow_in: p.Tensor, *, dtype: DType, element_shape: PartialShape, context: Context) -> p.Tensor:
    indices = p.iota(context.state[_array(handle).cell].length)
    return gather(handle, indices, flow_in, dtype=dtype, element_shape=element_shape, context=context)


@tf_op("TensorArrayUnpack", effect=Effect.WRITES)
def unpack(handle: object, value: p.Tensor, flow_in: p.Tensor, *, T: DType, context: Context) -> p.Tensor:
    p.require(value.rank >= 1, "a scalar has no rows to unpack")
    return scatter(handle, p.iota(value.shape[0]), value, flow_in, T=T, context=context)


@tf_op("TensorArraySplit", "TensorArraySplitV2", "TensorArraySplitV3", effect=Effect.WRITES)
def array_split(
    handle: object, value: p.Tensor, lengths: p.Tensor, flow_in: p.Tensor, *, T: DType, context: Context
) -> p.Tensor:
    array = _array(handle)
    items = array.items(T, context)
    pieces = split(items, value, lengths)
    fits = pieces.length >= items.length if array.grows else sizes.equal(pieces.length, items.length)
    p.require(fits, "there are {} lengths for {} elements", pieces.length, items.length)
    if not array.accumulates:
        array.split_length = p.static(pieces.length)
    array.store(items.add(pieces) if array.accumulates else pieces, p.iota(pieces.length), context)
    return flow_in


@tf_op(
    "TensorArrayClose", "TensorArrayCloseV2", "TensorArrayCloseV3", "StackClose", "StackCloseV2", effect=Effect.WRITES
)
def close(handle: object) -> None:
    """The elements are freed with the call's other values."""


def _stack(handle: object, dtype: DType, context: Context) -> TensorList:
    items = context.state[narrowed(handle, Cell, "a stack")]
    items.expect(dtype)
    return items


@tf_op("Stack", "StackV2", effect=Effect.CREATES, trait=Trait.MAKES_CONTAINER)
def stack(max_size: p.Tensor | None = None, *, elem_type: DType, context: Context) -> Cell:
    return context.state.new_cell(new_list(elem_type, None, limit=-1 if max_size is None else _index(max_size)))


@tf_op("StackPush", "StackPushV2", effect=Effect.WRITES)
def stack_push(handle: Cell, elem: p.Tensor, *, T: DType, context: Context) -> p.Tensor:
    context.state[handle] = _stack(handle, T, context).push(elem)
    return elem


@tf_op("StackPop", "StackPopV2", effect=Effect.WRITES)
def stack_pop(handle: Cell, *, elem_type: DType, context: Context) -> p.Tensor:
    context.state[handle], top = _stack(handle, elem_type, context).pop()
    return top
