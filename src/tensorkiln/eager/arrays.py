"""Functions that make tensors and move their elements, with TensorFlow's names and arguments."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tensorkiln.eager.arithmetic import all_axes, cast
from tensorkiln.eager.functions import ensure_form
from tensorkiln.eager.operations import apply
from tensorkiln.eager.placement import PLACEMENT
from tensorkiln.eager.recording import convert, dtype_in, holds_tensors
from tensorkiln.eager.tensors import (
    DTypeLike,
    Form,
    Operand,
    Tensor,
    TensorLike,
    as_array,
    as_dtype,
    misuse,
    natural_dtype,
)
from tensorkiln.ir import dtypes
from tensorkiln.model.inputs import parse_shape

_Bound: TypeAlias = int | Operand
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def constant(
    value: TensorLike, dtype: DTypeLike = None, shape: Sequence[int] | None = None, name: str | None = None
) -> Tensor:
    """A tensor with a copy of the value. Python's numbers become float32 or int32, and an array keeps its dtype.

    With `shape`, the elements are reshaped, or a scalar is repeated.
    """
    if holds_tensors(value):
        tensor = convert(value, dtype)
        return tensor if shape is None else reshape(tensor, shape)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = np.from_dlpack(value)
    dtype = natural_dtype(value) if dtype is None else as_dtype(dtype)
    array = as_array(value, dtype)
    if shape is not None:
        given = parse_shape("the constant", [shape] if isinstance(shape, int) else shape) or ()
        sizes = [size for size in given if size is not None]
        if None in given or array.size not in (1, math.prod(sizes)):
            raise misuse(f"{array.size} elements do not fill the shape {list(given)}")
        array = np.broadcast_to(array.reshape(()), sizes) if array.size == 1 else array.reshape(sizes)
    tensor, placement = Tensor(array.copy(), dtype), PLACEMENT.get()
    return placement.place(tensor) if placement else tensor


def convert_to_tensor(value: TensorLike, dtype: DTypeLike = None, name: str | None = None) -> Tensor:
    """A tensor as it is, a variable's value, or else a constant."""
    return constant(value, dtype)


def fill(dims: TensorLike, value: TensorLike, name: str | None = None) -> Tensor:
    """A tensor of that shape with one value everywhere."""
    return apply("Fill", [dims] if isinstance(dims, int) else dims, value)


def zeros(shape: TensorLike, dtype: DTypeLike = dtypes.F32, name: str | None = None) -> Tensor:
    """Zeros, or empty strings."""
    return fill(shape, convert(b"" if as_dtype(dtype) == dtypes.STRING else 0, as_dtype(dtype)))


def ones(shape: TensorLike, dtype: DTypeLike = dtypes.F32, name: str | None = None) -> Tensor:
    """Ones."""
    return fill(shape, convert(1, as_dtype(dtype)))


def zeros_like(input: TensorLike, dtype: DTypeLike = None, name: str | None = None) -> Tensor:
    """Zeros in the shape of a tensor, and by default in its dtype."""
    return apply("ZerosLike", input) if dtype is None else zeros(shape(input), dtype)


def ones_like(input: TensorLike, dtype: DTypeLike = None, name: str | None = None) -> Tensor:
    """Ones in the shape of a tensor, and by default in its dtype."""
    return apply("OnesLike", input) if dtype is None else ones(shape(input), dtype)


def range(
    start: TensorLike, limit: TensorLike = None, delta: TensorLike = 1, dtype: DTypeLike = None, name: str | None = None
) -> Tensor:
    """The numbers from `start` up to but not including `limit`, or from 0 up to `start`."""
    bounds = (0, start, delta) if limit is None else (start, limit, delta)
    if dtype is None:
        found = [dtype_in(x) or natural_dtype(x) for x in bounds]
        dtype = max(found, key=lambda each: (dtypes.is_float(each), each.itemsize))
    return apply("Range", *(cast(x, dtype) if dtype_in(x) else convert(x, dtype) for x in bounds))


def one_hot(
    indices: TensorLike,
    depth: TensorLike,
    on_value: TensorLike = None,
    off_value: TensorLike = None,
    axis: int | None = None,
    dtype: DTypeLike = None,
    name: str | None = None,
) -> Tensor:
    """A new axis of `depth` elements, by default the last, which is 1 at each index and 0 elsewhere."""
    given = [x for x in (on_value, off_value) if x is not None]
    if dtype is None:
        dtype = dtype_in(given) or (natural_dtype(given[0]) if given else dtypes.F32)
    on, off = (convert(default if x is None else x, dtype) for x, default in ((on_value, 1), (off_value, 0)))
    return apply("OneHot", indices, depth, on, off, axis=-1 if axis is None else axis)


def identity(input: TensorLike, name: str | None = None) -> Tensor:
    """The same elements. For a variable, its value now."""
    return apply("Identity", input)


def shape(input: TensorLike, out_type: DTypeLike = dtypes.I32, name: str | None = None) -> Tensor:
    """The sizes as a tensor, which also serves where they are not known while tracing."""
    return apply("Shape", input, out_type=out_type)


def size(input: TensorLike, out_type: DTypeLike = dtypes.I32, name: str | None = None) -> Tensor:
    """The number of elements."""
    return apply("Size", input, out_type=out_type)


def rank(input: TensorLike, name: str | None = None) -> Tensor:
    """The number of axes."""
    return apply("Rank", input)


def ensure_shape(x: TensorLike, shape: Sequence[int | None] | None, name: str | None = None) -> Tensor:
    """The tensor, which must have this shape. A trace knows that shape from then on."""
    tensor = constant(x)
    return ensure_form(tensor, Form(tensor.dtype, parse_shape("x", shape)), "x")


def reshape(tensor: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """The same elements in another shape, of which one size may be -1."""
    return apply("Reshape", tensor, [shape] if isinstance(shape, int) else shape)


def transpose(a: TensorLike, perm: TensorLike = None, conjugate: bool = False, name: str | None = None) -> Tensor:
    """The axes in the order `perm`, by default reversed."""
    a = convert(a)
    op = "ConjugateTranspose" if conjugate and dtypes.is_complex(a.dtype) else "Transpose"
    return apply(op, a, all_axes(a)[::-1] if perm is None else perm)


def expand_dims(input: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """The tensor with a new axis of size 1."""
    return apply("ExpandDims", input, axis)


def squeeze(input: TensorLike, axis: int | Sequence[int] | None = None, name: str | None = None) -> Tensor:
    """The tensor without the given axes of size 1, or without all such axes."""
    return apply("Squeeze", input, squeeze_dims=() if axis is None else tuple(np.atleast_1d(axis).tolist()))


def broadcast_to(input: TensorLike, shape: TensorLike, name: str | None = None) -> Tensor:
    """The tensor, repeated along new axes and along those of size 1."""
    return apply("BroadcastTo", input, shape)


def tile(input: TensorLike, multiples: TensorLike, name: str | None = None) -> Tensor:
    """The whole tensor, repeated along each axis."""
    return apply("Tile", input, multiples)


def reverse(tensor: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """The tensor, backwards along a list of axes."""
    return apply("ReverseV2", tensor, axis)


def pad(
    tensor: TensorLike,
    paddings: TensorLike,
    mode: str = "CONSTANT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """`paddings` has a pair (before, after) for each axis. `mode` is CONSTANT, REFLECT or SYMMETRIC."""
    if mode.upper() == "CONSTANT":
        tensor = convert(tensor)
        is_blank = tensor.dtype == dtypes.STRING and isinstance(constant_values, int) and not constant_values
        return apply("PadV2", tensor, paddings, b"" if is_blank else constant_values)
    if mode.upper() not in ("REFLECT", "SYMMETRIC"):
        raise misuse(f"mode is {mode!r}; choose 'CONSTANT', 'REFLECT' or 'SYMMETRIC'")
    return apply("MirrorPad", tensor, paddings, mode=mode.upper())


def concat(values: Sequence[TensorLike], axis: TensorLike, name: str | None = None) -> Tensor:
    """Tensors joined along an axis that they have."""
    if not isinstance(values, list | tuple):
        return identity(values)
    return identity(values[0]) if len(_some(values)) == 1 else apply("ConcatV2", values, axis)


def stack(values: Sequence[TensorLike], axis: int = 0, name: str | None = None) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    return apply("Pack", _some(values), axis=axis)


def _some(values: Sequence[TensorLike]) -> Sequence[TensorLike]:
    if not len(values):
        raise misuse("there are no tensors to join")
    return list(values)


def unstack(value: TensorLike, num: int | None = None, axis: int = 0, name: str | None = None) -> list[Tensor]:
    """The slices along an axis, without that axis. Give `num` if its size is not known while tracing."""
    tensor = convert(value)
    if num is None and tensor.shape is not None:
        if axis not in builtins.range(-len(tensor.shape), len(tensor.shape)):
            raise misuse(f"a tensor of rank {len(tensor.shape)} has no axis {axis}")
        num = tensor.shape[axis]
    if num is None:
        raise misuse(f"the size of axis {axis} is not known while tracing; give num")
    return apply("Unpack", tensor, num=num, axis=axis)


def split(
    value: TensorLike,
    num_or_size_splits: TensorLike,
    axis: TensorLike = 0,
    num: int | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """So many equal parts along an axis, or parts of the listed sizes."""
    if isinstance(num_or_size_splits, int | np.integer):
        return apply("Split", axis, value, num_split=num_or_size_splits)
    return apply("SplitV", value, num_or_size_splits, axis, num_split=num or len(num_or_size_splits))


def gather(
    params: TensorLike, indices: TensorLike, *, axis: TensorLike = None, batch_dims: int = 0, name: str | None = None
) -> Tensor:
    """The slices at `indices` along an axis, by default the first after the batch axes."""
    return apply("GatherV2", params, indices, batch_dims if axis is None else axis, batch_dims=batch_dims)


def gather_nd(params: TensorLike, indices: TensorLike, batch_dims: int = 0, name: str | None = None) -> Tensor:
    """The slices whose coordinates lie along the last axis of `indices`, for each item of the batch axes."""
    if batch_dims:
        indices = convert(indices)
        column = concat([shape(indices)[:-1], [1]], 0)
        counts = [range(column[axis], dtype=indices.dtype) for axis in builtins.range(batch_dims)]
        spread = [reshape(x, one_hot(axis, rank(indices), -1, 1)) for axis, x in enumerate(counts)]
        indices = concat([*(broadcast_to(x, column) for x in spread), indices], -1)
    return apply("GatherNd", params, indices)


def where(condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None) -> Tensor:
    """`x` where the condition holds and `y` elsewhere; or, without them, the coordinates at which it holds."""
    if (x is None) != (y is None):
        raise misuse("give both x and y, or neither")
    return apply("Where", condition) if x is None else apply("SelectV2", condition, x, y)


def subscript(x: Operand, key: object) -> Tensor:
    """`x[key]`, with TensorFlow's meaning: integers, slices, `None`, `...`, scalar tensors, or one boolean mask."""
    if isinstance(key, Operand | np.ndarray) and key.dtype == dtypes.BOOL:
        return apply("GatherNd", x, apply("Where", key))
    masks = dict.fromkeys(_MASKS, 0)
    bounds: list[tuple[_Bound, _Bound, _Bound]] = []
    for position, item in enumerate(key if isinstance(key, tuple) else (key,)):
        bit = 1 << position
        if isinstance(item, slice):
            masks["begin_mask"] |= bit if item.start is None else 0
            masks["end_mask"] |= bit if item.stop is None else 0
            bounds.append((_index(item.start, 0), _index(item.stop, 0), _index(item.step, 1)))
        elif item is None or item is Ellipsis:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= bit
            bounds.append((0, 0, 1))
        else:
            masks["shrink_axis_mask"] |= bit
            index = _index(item, 0)
            bounds.append((index, index + 1, 1))
    columns = [list(column) for column in zip(*bounds, strict=True)] or [[], [], []]
    if len({i.dtype for row in bounds for i in row if isinstance(i, Operand)}) > 1:
        columns = [[apply("Cast", i, DstT=dtypes.I64) if isinstance(i, Operand) else i for i in c] for c in columns]
    return apply("StridedSlice", x, *columns, **masks)


def _index(item: object, default: int) -> _Bound:
    if item is None:
        return default
    if isinstance(item, Operand) and item.dtype in (dtypes.I32, dtypes.I64) and not item.shape:
        return item
    if isinstance(item, np.ndarray) and not item.ndim:
        item = item[()]
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    raise misuse(f"an index is an integer, a slice, None, ... or a boolean mask, not {item!r:.60}; use tk.gather")
