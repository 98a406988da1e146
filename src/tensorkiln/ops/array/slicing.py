"""Slices, and the geometry of strided ones.

A strided slice is Python's `x[1:-1:2, ..., None, 0]`, written as three vectors and five bit masks. `strided_window`
reads those into a `Window`, through which the ops then read, write or spread a gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import BOOL, I64
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_rank, shape_from, vector_sizes, zero
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Dims, Tensor
from tensorkiln.primitives.following import fits_dtype

_LONGEST_AXIS = 2**40
_FARTHEST_BOUND = 2**62


@tf_op("Slice")
def slice_(input: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    starts = p.sizes_of(p.with_shape(begin, [input.rank], "begin"))
    wanted = p.sizes_of(p.with_shape(size, [input.rank], "size"))
    counts = []
    for start, count, whole in zip(starts, wanted, input.shape, strict=True):
        counts.append(sizes.if_negative(count, whole - start, count))
        for fact in (start >= 0, start <= whole, count >= -1, count <= whole - start):
            p.require(fact, "a slice of size {} at {} does not fit in shape {}", wanted, starts, input.shape)
    return p.slice(input, starts, [sizes.maximum(count, 0) for count in counts])


class Masks(NamedTuple):
    """Bit `i` of each says how to read entry `i` of a strided slice's begin, end and strides."""

    begin: int = 0
    end: int = 0
    ellipsis: int = 0
    new_axis: int = 0
    shrink_axis: int = 0


class Span(NamedTuple):
    """The positions `start + i * stride` along one axis, for `i` below `length`."""

    start: Dim
    length: Dim
    stride: int = 1


class Window(NamedTuple):
    """The part of a tensor that a strided slice names. `shape` has the new axes, and lacks the shrunken ones."""

    spans: list[Span]
    shape: Dims

    def read(self, x: Tensor) -> Tensor:
        return p.reshape(p.slice(x, *zip(*self.spans, strict=True)) if self.spans else x, self.shape)

    def write(self, x: Tensor, value: Tensor) -> Tensor:
        """`x` with `value`, which must broadcast to the window, in its place."""
        value = p.broadcast(value, self.shape)
        if all(abs(span.stride) == 1 for span in self.spans):
            return p.update_slice(x, self._ascending(value), self._lowest(x.shape))
        return p.select(self.spread(p.full(self.shape, True, BOOL), x.shape), self.spread(value, x.shape), x)

    def spread(self, value: Tensor, shape: Dims) -> Tensor:
        """Zeros of `shape`, with `value` in the window."""
        low = self._lowest(shape)
        gaps = [abs(span.stride) - 1 for span in self.spans]
        high = [
            size - before - span.length - gap * sizes.maximum(span.length - 1, 0)
            for size, before, span, gap in zip(shape, low, self.spans, gaps, strict=True)
        ]
        return p.with_shape(p.pad(self._ascending(value), low, high, zero(value.dtype), gaps), shape)

    def _ascending(self, value: Tensor) -> Tensor:
        backwards = [axis for axis, span in enumerate(self.spans) if span.stride < 0]
        return p.reverse(p.reshape(value, [span.length for span in self.spans]), backwards)

    def _lowest(self, shape: Dims) -> list[Dim]:
        return [
            start if stride > 0 else sizes.minimum(start + (count - 1) * stride, size)
            for (start, count, stride), size in zip(self.spans, shape, strict=True)
        ]


def _from_end(index: Dim, size: Dim) -> Dim:
    return sizes.if_negative(index, index + size, index)


def _range_span(size: Dim, begin: Dim | None, end: Dim | None, stride: int) -> Span:
    """Python's rule for `begin:end:stride`."""
    low, high = (0, size) if stride > 0 else (-1, size - 1)
    first, last = (low, high) if stride > 0 else (high, low)
    start = first if begin is None else sizes.clamp(_from_end(begin, size), low, high)
    stop = last if end is None else sizes.clamp(_from_end(end, size), low, high)
    near, far = (start, stop) if stride > 0 else (stop, start)
    if isinstance(begin, int) and isinstance(end, int):
        # Ends that have crossed give nothing anyway, so each needs only one clamp, and the size is much shorter.
        near, far = (_from_end(index, size) for index in ((begin, end) if stride > 0 else (end, begin)))
        near, far = sizes.maximum(near, low), sizes.minimum(far, high)
    distance = sizes.maximum(far - near, 0)
    if abs(stride) > _LONGEST_AXIS:  # its multiples would overflow, and it never takes a second step
        return Span(sizes.maximum(start, 0), sizes.minimum(distance, 1))
    return Span(start, sizes.ceil_div(distance, abs(stride)), stride)


def _range_bound(bounds: Tensor, at: int, bound: Dim) -> Dim:
    """`bound`, which is `bounds[at]`, brought near enough to zero that adding a size to it cannot overflow."""
    if isinstance(bound, int):
        return min(max(bound, -_FARTHEST_BOUND), _FARTHEST_BOUND)
    is_near = bounds.dtype != I64 or not sizes.is_from_data(bound) or fits_dtype(2 * bound, I64)
    return bound if is_near else p.size_of(p.clip(bounds[at], -_FARTHEST_BOUND, _FARTHEST_BOUND))


def _index_span(size: Dim, index: Dim, stride: int) -> Span:
    p.require(stride > 0, "a single index needs a positive stride")
    for fact in (index >= -size, index < size):
        p.require(fact, "index {} is out of bounds for an axis of size {}", index, size)
    return Span(_from_end(index, size), 1)


def _entries(rank: int, count: int, masks: Masks) -> Iterator[int | None]:
    """The numbers of a slice's entries, with the ellipsis spelled out as a None for each axis that it covers."""
    p.require(masks.ellipsis & (masks.ellipsis - 1) == 0, "a slice may have only one ellipsis")
    ellipsis = min(masks.ellipsis.bit_length() - 1, count) if masks.ellipsis else count
    used = sum(at != ellipsis and not masks.new_axis >> at & 1 for at in range(count))
    p.require(used <= rank, "a slice has {} indices, and the tensor has only {} axes", used, rank)
    yield from range(ellipsis)
    yield from [None] * (rank - used)
    yield from range(ellipsis + 1, count)


def strided_window(shape: Dims, begin: Tensor, end: Tensor, strides: Tensor, masks: Masks) -> Window:
    require_rank(strides, 1, "strides")
    steps = [p.static(step) for step in vector_sizes(strides, "strides")]
    starts = p.sizes_of(p.with_shape(begin, [len(steps)], "begin"))
    stops = p.sizes_of(p.with_shape(end, [len(steps)], "end"))
    spans: list[Span] = []
    result: list[Dim] = []
    for at in _entries(len(shape), len(steps), masks):
        if at is not None and masks.new_axis >> at & 1:
            result.append(1)
            continue
        size = shape[len(spans)]
        p.require(at is None or steps[at] != 0, "a stride must not be zero")
        if at is None:
            spans.append(Span(0, size))
        elif masks.shrink_axis >> at & 1:
            spans.append(_index_span(size, starts[at], steps[at]))
            continue
        else:
            start = None if masks.begin >> at & 1 else _range_bound(begin, at, starts[at])
            stop = None if masks.end >> at & 1 else _range_bound(end, at, stops[at])
            spans.append(_range_span(size, start, stop, steps[at]))
        result.append(spans[-1].length)
    return Window(spans, tuple(result))


def _read(masks: Masks, input: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor:
    return strided_window(input.shape, begin, end, strides, masks).read(input)


def _gradient(masks: Masks, shape: Tensor, begin: Tensor, end: Tensor, strides: Tensor, dy: Tensor) -> Tensor:
    whole = shape_from(shape)
    window = strided_window(whole, begin, end, strides, masks)
    return window.spread(p.with_shape(dy, window.shape, "a gradient"), whole)


def _update(masks: Masks, input: Tensor, begin: Tensor, end: Tensor, strides: Tensor, value: Tensor) -> Tensor:
    return strided_window(input.shape, begin, end, strides, masks).write(input, value)


def _define_strided(name: str, compute: Callable[..., Tensor]) -> None:
    @tf_op(name)
    def strided(
        *inputs: Tensor, begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int, shrink_axis_mask: int
    ) -> Tensor:
        return compute(Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask), *inputs)


_define_strided("StridedSlice", _read)
_define_strided("StridedSliceGrad", _gradient)
_define_strided("TensorStridedSliceUpdate", _update)
