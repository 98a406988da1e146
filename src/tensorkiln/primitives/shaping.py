"""Primitives that move elements without computing with them, and the conveniences built on those."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Sequence
from types import EllipsisType
from typing import SupportsInt, TypeVar

import numpy as np

from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I64, STRING, DType
from tensorkiln.ir.graph import TensorType
from tensorkiln.ir.sizes import Dim, Size
from tensorkiln.primitives import core
from tensorkiln.primitives.control import abbreviate, decide, require, static
from tensorkiln.primitives.conversion import as_tensor, convert
from tensorkiln.primitives.core import Dims, Operand, Primitive, Subscript, Tensor, Tensors, bind, expect

T = TypeVar("T")
_Ints = Sequence[int]


def as_dims(dims: Iterable[Size | SupportsInt]) -> Dims:
    """A shape or an index as a tuple, with NumPy's integers as Python's."""
    return tuple(dim if isinstance(dim, Size) else int(dim) for dim in dims)


def replaced(items: Sequence[T], axis: int, item: T) -> tuple[T, ...]:
    """A shape or an index with one axis changed."""
    changed = list(items)
    changed[axis] = item
    return tuple(changed)


def _rearranging(name: str, infer: Callable[..., TensorType], evaluate: Callable[..., np.ndarray]) -> Primitive:
    """A primitive that only moves elements, so that its evaluator serves arrays of sizes too, at known offsets."""

    def symbolic(*arrays: np.ndarray, **params: Dims) -> np.ndarray | None:
        offsets = params.get("starts", ()) + params.get("low", ())
        return None if any(isinstance(offset, Size) for offset in offsets) else evaluate(*arrays, **params)

    return Primitive(name, infer, evaluate, symbolic)


def _broadcast_type(x: TensorType, shape: Dims) -> TensorType:
    expect(len(x.dims) <= len(shape), "broadcast to a lower rank")
    expect(all(have in (1, want) for have, want in zip(x.dims[::-1], shape[::-1], strict=False)), "bad broadcast")
    return TensorType(x.dtype, shape)


def _reshape_type(x: TensorType, shape: Dims) -> TensorType:
    expect(sizes.equal(sizes.product(x.dims), sizes.product(shape)) is not False, "reshape changes the size")
    return TensorType(x.dtype, shape)


def _transpose_type(x: TensorType, perm: tuple[int, ...]) -> TensorType:
    expect(sorted(perm) == list(range(len(x.dims))), "not a permutation")
    return TensorType(x.dtype, tuple(x.dims[axis] for axis in perm))


def _slice_type(x: TensorType, starts: Dims, shape: Dims, strides: tuple[int, ...]) -> TensorType:
    expect(len(x.dims) == len(starts) == len(shape) == len(strides) and all(strides), "bad slice")
    return TensorType(x.dtype, shape)


def _window(starts: _Ints, shape: _Ints, strides: _Ints) -> tuple[builtins.slice | EllipsisType, ...]:
    """The NumPy key that takes a strided window. It ends in `...`, so that it gives an array even of rank 0."""

    def span(start: int, count: int, stride: int) -> builtins.slice:
        stop = start + count * stride
        return builtins.slice(start, stop if stop >= 0 else None, stride) if count else builtins.slice(0, 0)

    return (*map(span, starts, shape, strides), ...)


def _padded_shape(shape: Sequence[Dim], low: Sequence[Dim], high: Sequence[Dim], interior: _Ints) -> Dims:
    return tuple(
        before + size + after + (gap * sizes.maximum(size - 1, 0) if gap else 0)
        for size, before, after, gap in zip(shape, low, high, interior, strict=True)
    )


def _pad_type(x: TensorType, fill: TensorType, low: Dims, high: Dims, interior: tuple[int, ...]) -> TensorType:
    expect(fill == TensorType(x.dtype, ()), "padding needs a scalar of the operand's dtype")
    return TensorType(x.dtype, _padded_shape(x.dims, low, high, interior))


def _pad(x: np.ndarray, fill: np.ndarray, low: _Ints, high: _Ints, interior: _Ints) -> np.ndarray:
    padded = np.full(tuple(map(static, _padded_shape(x.shape, low, high, interior))), fill, x.dtype)
    padded[_window(low, x.shape, [gap + 1 for gap in interior])] = x
    return padded


def _concat_type(*parts: TensorType, axis: int) -> TensorType:
    expect(len({(part.dtype, replaced(part.dims, axis, 0)) for part in parts}) == 1, "concat of unlike tensors")
    return TensorType(parts[0].dtype, replaced(parts[0].dims, axis, sizes.total(part.dims[axis] for part in parts)))


def _update_slice_type(x: TensorType, update: TensorType, starts: Dims) -> TensorType:
    expect(x.dtype == update.dtype and len(x.dims) == len(update.dims) == len(starts), "bad update")
    return x


def _update_slice(x: np.ndarray, update: np.ndarray, starts: _Ints) -> np.ndarray:
    updated = x.copy()
    updated[_window(starts, update.shape, [1] * x.ndim)] = update
    return updated


IOTA = _rearranging("iota", lambda size: TensorType(I64, (size,)), lambda size: np.arange(size))
SIZES = Primitive(
    "sizes",
    lambda dims, shape, dtype: TensorType(dtype, shape),
    lambda dims, shape, dtype: core.from_sizes(dims, dtype).array.reshape(shape),  # type: ignore[union-attr]
)
BROADCAST = _rearranging("broadcast", _broadcast_type, lambda x, shape: np.broadcast_to(x, shape))
RESHAPE = _rearranging("reshape", _reshape_type, lambda x, shape: x.reshape(shape))
TRANSPOSE = _rearranging("transpose", _transpose_type, lambda x, perm: x.transpose(perm))
SLICE = _rearranging("slice", _slice_type, lambda x, starts, shape, strides: x[_window(starts, shape, strides)])
PAD = _rearranging("pad", _pad_type, _pad)
CONCAT = _rearranging("concat", _concat_type, lambda *parts, axis: np.concatenate(parts, axis))
UPDATE_SLICE = _rearranging("update_slice", _update_slice_type, _update_slice)


def iota(size: Dim, dtype: DType = I64) -> Tensor:
    return convert(bind(IOTA, size=as_dims([size])[0]), dtype)


def positions(shape: Sequence[Dim], axis: int, dtype: DType = I64) -> Tensor:
    """Each element's index along `axis`, with size 1 on the other axes so that it broadcasts to `shape`."""
    return reshape(iota(shape[axis], dtype), replaced([1] * len(shape), axis, shape[axis]))


def full(shape: Sequence[Dim], value: Operand, dtype: DType) -> Tensor:
    return broadcast(as_tensor(value, dtype), shape)


def zeros(shape: Sequence[Dim], dtype: DType) -> Tensor:
    return full(shape, b"" if dtype == STRING else 0, dtype)


def reshape(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """The same elements in a new shape, with no -1. The caller has made sure that their numbers agree."""
    shape = as_dims(shape)
    return x if shape == x.shape else bind(RESHAPE, x, shape=shape)


def transpose(x: Tensor, perm: Iterable[int]) -> Tensor:
    perm = tuple(map(int, perm))
    return x if perm == tuple(range(x.rank)) else bind(TRANSPOSE, x, perm=perm)


def slice(x: Tensor, starts: Sequence[Dim], shape: Sequence[Dim], strides: Sequence[int] | None = None) -> Tensor:
    """Element `i` is `x[starts + i * strides]`. The caller has made sure that every one is in bounds."""
    starts, shape, steps = as_dims(starts), as_dims(shape), tuple(map(int, strides or [1] * x.rank))
    if shape == x.shape and all(start == 0 for start in starts) and all(step == 1 for step in steps):
        return x
    return bind(SLICE, x, starts=tuple(map(abbreviate, starts)), shape=shape, strides=steps)


def pad(
    x: Tensor, low: Sequence[Dim], high: Sequence[Dim], fill: Operand = 0, interior: Sequence[int] | None = None
) -> Tensor:
    """Pad each axis at both ends, and with `interior` elements between neighbours. No amount may be negative."""
    low, high, gaps = as_dims(low), as_dims(high), tuple(map(int, interior or [0] * x.rank))
    if all(amount == 0 for amount in (*low, *high, *gaps)):
        return x
    for size, before, after in zip(x.shape, low, high, strict=False):
        require(sizes.fits_int64(size + before + after), "padding of {} and {} is too large", before, after)
    return bind(PAD, x, as_tensor(fill, x.dtype), low=low, high=high, interior=gaps)


def concat(parts: Tensors, axis: int = 0) -> Tensor:
    """Join tensors along an axis. Requires that their other axes agree."""
    axis = normalize_axis(axis, parts[0].rank)
    for part in parts:
        require(part.rank == parts[0].rank, "cannot join shapes {} and {}", parts[0].shape, part.shape)
        require(part.dtype == parts[0].dtype, "cannot join dtypes {} and {}", parts[0].dtype, part.dtype)
    model = common_dims([replaced(part.shape, axis, 0) for part in parts])
    parts = [with_shape(part, replaced(model, axis, part.shape[axis])) for part in parts]
    parts = [part for part in parts if part.shape[axis] != 0] or parts[:1]
    return parts[0] if len(parts) == 1 else bind(CONCAT, *parts, axis=axis)


def update_slice(x: Tensor, update: Tensor, starts: Sequence[Dim]) -> Tensor:
    """`x` with `update` written at `starts`. The caller has made sure that it fits."""
    return bind(UPDATE_SLICE, x, update, starts=as_dims(starts))


def normalize_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, "axis {} is out of range for rank {}", axis, rank)
    return axis % rank


def simpler(a: Dim, b: Dim) -> Dim:
    """Of two sizes that are equal, the one to go on with."""
    return min(a, b, key=lambda dim: max((atom.key for atom in sizes.atoms_of(dim)), default=(-1,)))


def common_dims(shapes: Sequence[Dims]) -> Dims:
    """The simplest spelling of shapes of one rank that ought to be equal."""
    common = shapes[0]
    for shape in shapes[1:]:
        common = common if shape == common else tuple(map(simpler, common, shape))
    return common


def with_shape(x: Tensor, shape: Sequence[Dim], what: str = "a tensor") -> Tensor:
    """Require that `x` has this shape, and spell its sizes that way."""
    shape = as_dims(shape)
    if x.shape == shape:
        return x
    for fact in [x.rank == len(shape), *map(sizes.equal, x.shape, shape)]:
        require(fact, "expected {} of shape {}, not {}", what, shape, x.shape)
    return slice(x, [0] * x.rank, shape)


def with_short_sizes(x: Tensor) -> Tensor:
    """The same tensor, with a symbol for each size that is long."""
    shape = tuple(map(abbreviate, x.shape))
    return x if shape == x.shape else slice(x, [0] * x.rank, shape)


def _are_equal(a: Dim, b: Dim) -> bool:
    """Whether two sizes that meet in a broadcast are equal in this call, under a guard.

    In a branch that the call does not take, their values mean nothing, so they are taken to be equal, as most are.
    """
    fact = sizes.equal(a, b)
    return core.current_interpreter().presume(fact) or decide(fact)


def broadcast_shapes(*shapes: Dims) -> Dims:
    """The shape to which NumPy would broadcast these. A symbolic size that meets another one is guarded."""
    result: list[Dim] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            known = result[axis]
            if size == 1 or size == known:
                continue
            if known == 1:
                result[axis] = size
            elif _are_equal(known, size):
                result[axis] = simpler(known, size)
            elif decide(sizes.equal(known, 1)):
                result[axis] = size
            else:
                require(sizes.equal(size, 1), "shapes {} do not broadcast", shapes)
    return tuple(result)


def align(x: Tensor, shape: Dims) -> Tensor:
    """Respell the sizes of a tensor that must broadcast to `shape`, so that each is that shape's or a literal 1."""
    require(x.rank <= len(shape), "shape {} does not broadcast to {}", x.shape, shape)
    spelled: list[Dim] = []
    for have, want in zip(x.shape, shape[len(shape) - x.rank :], strict=True):
        stretched = have == 1 or (have != want and not _are_equal(have, want))
        require(not stretched or sizes.equal(have, 1), "shape {} does not broadcast to {}", x.shape, shape)
        spelled.append(1 if stretched else want)
    return slice(x, [0] * x.rank, spelled)


def broadcast(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """Repeat `x` to fill `shape`, or raise if it cannot. The caller has made sure that no size is negative."""
    shape = as_dims(shape)
    x = align(x, shape)
    return x if x.shape == shape else bind(BROADCAST, x, shape=shape)


def expand_dims(x: Tensor, axis: int) -> Tensor:
    axis = normalize_axis(axis, x.rank + 1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    perm = [axis for axis in range(x.rank) if axis != source % x.rank]
    perm.insert(destination % x.rank, source % x.rank)
    return transpose(x, perm)


def slice_axis(x: Tensor, axis: int, start: Dim, size: Dim, stride: int = 1) -> Tensor:
    starts, strides = replaced([0] * x.rank, axis, start), replaced([1] * x.rank, axis, stride)
    return slice(x, starts, replaced(x.shape, axis, size), strides)


def reverse(x: Tensor, axes: Iterable[int]) -> Tensor:
    for axis in axes:
        x = slice_axis(x, axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


def stack(parts: Tensors, axis: int = 0) -> Tensor:
    return concat([expand_dims(part, axis) for part in parts], axis)


def unstack(x: Tensor, axis: int = 0) -> list[Tensor]:
    x = move_axis(x, axis, 0)
    return [x[index] for index in range(static(x.shape[0]))]


def subscript(x: Tensor, key: Subscript | tuple[Subscript, ...]) -> Tensor:
    """NumPy's basic indexing, for indices that are known to be in bounds: nothing is clamped or checked."""
    items = list(key) if isinstance(key, tuple) else [key]
    missing = x.rank - sum(item is not None and item is not ... for item in items)
    at = next((at for at, item in enumerate(items) if item is ...), len(items))
    items[at : at + 1] = [builtins.slice(None)] * missing
    spans: list[tuple[Dim, Dim, int]] = []
    shape: list[Dim] = []
    for item in items:
        if item is None:
            shape.append(1)
        elif isinstance(item, builtins.slice):
            spans.append(_span(item, x.shape[len(spans)]))
            shape.append(spans[-1][1])
        elif item is not ...:
            spans.append((_position(item, x.shape[len(spans)]), 1, 1))
    return reshape(slice(x, *zip(*spans, strict=True)) if spans else x, shape)


core.OPERATORS["subscript"] = subscript


def _position(index: Dim, size: Dim) -> Dim:
    return index + size if not isinstance(index, Size) and index < 0 else index


def _span(item: builtins.slice, size: Dim) -> tuple[Dim, Dim, int]:
    """The start, the length and the step of a slice along an axis of `size`."""
    step = item.step or 1
    first, end = (0, size) if step > 0 else (size - 1, -1)
    start = first if item.start is None else _position(item.start, size)
    stop = end if item.stop is None else _position(item.stop, size)
    return start, sizes.ceil_div(stop - start if step > 0 else start - stop, abs(step)), step
