"""The TensorList ops."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import I32, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.containers import boxing, shapes
from tensorkiln.ops.containers.lists import TensorList, leading_and_rest
from tensorkiln.ops.containers.loose import LooseList
from tensorkiln.ops.containers.packed import PackedList
from tensorkiln.ops.containers.shapes import PartialShape, partial_shape
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.core.values import narrowed
from tensorkiln.primitives.core import current_interpreter


def new_list(dtype: DType, element_shape: PartialShape, length: Dim = 0, limit: Dim = -1) -> TensorList:
    """A list of unset elements, in the representation that suits the interpreter."""
    if not current_interpreter().is_tracing:
        return LooseList(dtype, element_shape, 0, limit).resized(length)
    if dtypes.storage(dtype) == dtypes.STRING:
        raise p.NotCompilable(f"its list holds {dtypes.NAMES[dtype]}s")
    return PackedList(dtype, element_shape, 0, limit).resized(length)


def split(into: TensorList, joined: p.Tensor, lengths: p.Tensor) -> TensorList:
    """A list like `into`, whose elements are runs of the rows of `joined`."""
    p.require(joined.rank >= 1, "a scalar cannot be split")
    p.require(lengths.rank == 1, "lengths must be a vector, not of shape {}", lengths.shape)
    shapes.merged(leading_and_rest(into.element_shape)[1], joined.shape[1:])
    p.check(lengths >= 0, "a length is negative")
    total = p.size_of(p.reduce_sum(lengths))
    p.require(sizes.equal(total, joined.shape[0]), "the lengths add up to {}, not {}", total, joined.shape[0])
    return into.holding_pieces(joined, lengths)


def _list(handle: object, dtype: DType | None = None) -> TensorList:
    if isinstance(handle, LooseList) and current_interpreter().is_tracing:
        raise p.NotCompilable("its list is on the host")
    items = handle if isinstance(handle, PackedList) else narrowed(handle, LooseList, "a list")
    if dtype is not None:
        items.expect(dtype)
    return items


@tf_op("EmptyTensorList")
def empty(element_shape: p.Tensor, max_num_elements: p.Tensor, *, element_dtype: DType) -> TensorList:
    return new_list(element_dtype, partial_shape(element_shape), limit=p.size_of(max_num_elements))


@tf_op("TensorListReserve")
def reserve(element_shape: p.Tensor, num_elements: p.Tensor, *, element_dtype: DType) -> TensorList:
    return new_list(element_dtype, partial_shape(element_shape), p.size_of(num_elements))


@tf_op("TensorListFromTensor")
def from_tensor(tensor: p.Tensor, element_shape: p.Tensor, *, element_dtype: DType) -> TensorList:
    p.require(tensor.rank >= 1, "a scalar has no rows to make a list of")
    declared = partial_shape(element_shape)
    shapes.merged(declared, tensor.shape[1:])
    return new_list(element_dtype, declared).holding(tensor)


@tf_op("TensorListLength")
def length(input_handle: object) -> p.Tensor:
    return p.from_sizes(_list(input_handle).length, I32)


@tf_op("TensorListElementShape")
def element_shape(input_handle: object, *, shape_type: DType) -> p.Tensor:
    shape = _list(input_handle).element_shape
    return p.from_sizes(-1 if shape is None else [-1 if dim is None else dim for dim in shape], shape_type)


@tf_op("TensorListGetItem")
def get_item(input_handle: object, index: p.Tensor, element_shape: p.Tensor, *, element_dtype: DType) -> p.Tensor:
    return _list(input_handle, element_dtype).get(p.size_of(index), partial_shape(element_shape))


@tf_op("TensorListSetItem")
def set_item(
    input_handle: object, index: p.Tensor, item: p.Tensor, *, element_dtype: DType, resize_if_index_out_of_bounds: bool
) -> TensorList:
    items, at = _list(input_handle, element_dtype), p.size_of(index)
    if resize_if_index_out_of_bounds:
        items = items.grown(sizes.maximum(items.length, at + 1))
    return items.set(at, item)


@tf_op("TensorListPushBack")
def push_back(input_handle: object, tensor: p.Tensor, *, element_dtype: DType) -> TensorList:
    return _list(input_handle, element_dtype).push(tensor)


@tf_op("TensorListPopBack")
def pop_back(input_handle: object, element_shape: p.Tensor, *, element_dtype: DType) -> tuple[TensorList, p.Tensor]:
    return _list(input_handle, element_dtype).pop(partial_shape(element_shape))


@tf_op("TensorListResize")
def resize(input_handle: object, size: p.Tensor) -> TensorList:
    return _list(input_handle).resized(p.size_of(size))


@tf_op("TensorListStack")
def stack(input_handle: object, element_shape: p.Tensor, *, element_dtype: DType, num_elements: int) -> p.Tensor:
    items = _list(input_handle, element_dtype)
    if num_elements != -1:
        p.require(sizes.equal(items.length, num_elements), "expected {} elements, not {}", num_elements, items.length)
        items = items.truncated(num_elements)
    return items.stack(partial_shape(element_shape))


@tf_op("TensorListGather")
def gather(input_handle: object, indices: p.Tensor, element_shape: p.Tensor, *, element_dtype: DType) -> p.Tensor:
    return _list(input_handle, element_dtype).gather(p.reshape(indices, [indices.size]), partial_shape(element_shape))


@tf_op("TensorListScatter")
def scatter(tensor: p.Tensor, indices: p.Tensor, element_shape: p.Tensor, *, element_dtype: DType) -> TensorList:
    return new_list(element_dtype, partial_shape(element_shape)).scatter(indices, tensor, grows=True)


@tf_op("TensorListScatterV2")
def scatter_v2(
    tensor: p.Tensor, indices: p.Tensor, element_shape: p.Tensor, num_elements: p.Tensor, *, element_dtype: DType
) -> TensorList:
    count = p.size_of(num_elements)
    grows = p.decide(sizes.equal(count, -1))
    return new_list(element_dtype, partial_shape(element_shape), 0 if grows else count).scatter(indices, tensor, grows)


@tf_op("TensorListScatterIntoExistingList")
def scatter_into(input_handle: object, tensor: p.Tensor, indices: p.Tensor, *, element_dtype: DType) -> TensorList:
    return _list(input_handle, element_dtype).scatter(indices, tensor, grows=True)


@tf_op("TensorListSplit")
def list_split(tensor: p.Tensor, element_shape: p.Tensor, lengths: p.Tensor, *, element_dtype: DType) -> TensorList:
    return split(new_list(element_dtype, partial_shape(element_shape)), tensor, lengths)


@tf_op("TensorListConcat")
def concat(input_handle: object, *, element_dtype: DType, element_shape: PartialShape) -> tuple[p.Tensor, p.Tensor]:
    return _list(input_handle, element_dtype).concat(element_shape)


@tf_op("TensorListConcatV2")
def concat_v2(
    input_handle: object, element_shape: p.Tensor, leading_dims: p.Tensor, *, element_dtype: DType
) -> tuple[p.Tensor, p.Tensor]:
    return _list(input_handle, element_dtype).concat(partial_shape(element_shape), leading_dims)


@tf_op("TensorListConcatLists")
def concat_lists(input_a: object, input_b: object, *, element_dtype: DType) -> p.Tensor:
    def joined(a: LooseList, b: LooseList) -> TensorList:
        shape = shapes.merged(_list(a, element_dtype).element_shape, _list(b, element_dtype).element_shape)
        return replace(a, element_shape=shape).with_items(a.items + b.items)

    return boxing.each(joined, input_a, input_b)


@tf_op("TensorListPushBackBatch")
def push_back_batch(input_handles: object, tensor: p.Tensor, *, element_dtype: DType) -> p.Tensor:
    lists = boxing.boxed(input_handles)
    p.require(lists.rank == 1 and lists.shape == tensor.shape[:1], "expected a vector of lists, with a row for each")
    pushed = np.empty(p.static(lists.size), object)
    for index, row in enumerate(p.unstack(tensor)):
        pushed[index] = _list(boxing.unboxed(lists[index]), element_dtype).push(row)
    return p.constant(pushed)
