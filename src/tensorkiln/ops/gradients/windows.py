"""The rules of `conv` and `reduce_window`, and of the pool whose windows are uneven."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I32, I64
from tensorkiln.ops.gradients.steps import respelled
from tensorkiln.ops.gradients.tape import vjp
from tensorkiln.ops.nn import convolving, pooling
from tensorkiln.ops.nn.fractional_pooling import region_places
from tensorkiln.ops.nn.windows import Windows, reframe
from tensorkiln.primitives import Dims, Tensor, Tensors

Ints = tuple[int, ...]
_MOST_TAPS_UNROLLED = 27


def _unpadded(space: Dims, taps: Dims, strides: Ints, dilations: Ints) -> Windows:
    none = (0,) * len(space)
    return Windows(space, taps, strides, dilations, none, none, p.window_counts(space, taps, strides, dilations))


def conv_input(g: Tensor, y: Tensor, shapes: Sequence[Dims], strides: Ints, dilations: Ints, groups: int) -> Tensor:
    windows = _unpadded(shapes[0][1:-1], y.shape[:-2], strides, dilations)
    return convolving.input_gradient(g, p.conj(y), windows, groups)


def conv_kernel(g: Tensor, x: Tensor, shapes: Sequence[Dims], strides: Ints, dilations: Ints, groups: int) -> Tensor:
    windows = _unpadded(x.shape[1:-1], shapes[1][:-2], strides, dilations)
    return convolving.filter_gradient(p.conj(x), g, windows, groups)


def _as_image(shape: Dims, window: Dims, strides: Ints, dilations: Ints) -> tuple[Windows, Dims, Dims]:
    """The windows over `[batch, *space, channels]`, and the shapes that the operand and the result have as such."""
    if len(shape) < 3 or {window[0], window[-1], strides[0], strides[-1]} != {1}:
        shape, window, strides, dilations = (1, *shape, 1), (1, *window, 1), (1, *strides, 1), (1, *dilations, 1)
    windows = _unpadded(shape[1:-1], window[1:-1], strides[1:-1], dilations[1:-1])
    return windows, shape, (shape[0], *windows.counts, shape[-1])


def window_sum(g: Tensor, shapes: Sequence[Dims], window: Dims, strides: Ints, dilations: Ints) -> Tensor:
    windows, _, pooled = _as_image(shapes[0], window, strides, dilations)
    return p.reshape(pooling.spread(p.reshape(g, pooled), windows), shapes[0])


def window_product(g: Tensor, x: Tensor, window: Dims, strides: Ints, dilations: Ints) -> Tensor:
    windows, shape, pooled = _as_image(x.shape, window, strides, dilations)
    taps = range(len(shape) - 1, 2 * len(shape) - 3)
    return vjp(lambda x: p.reduce(windows.patches(p.reshape(x, shape)), "mul", taps), [x], p.reshape(g, pooled))[0]


def window_extreme(
    g: Tensor, x: Tensor, out: Tensor, combine: str, window: Dims, strides: Ints, dilations: Ints
) -> Tensor:
    """Each window's gradient goes to the first of its extremes."""
    windows, shape, pooled = _as_image(x.shape, window, strides, dilations)
    image, g, out = p.reshape(x, shape), p.reshape(g, pooled), p.reshape(out, pooled)
    if set(dilations) == {1} and sizes.greatest(sizes.product(window)) <= _MOST_TAPS_UNROLLED:
        return p.reshape(_to_winners(g, _winners(image, out, windows), windows), x.shape)
    return pooling.route(g, pooling.argmax(image if combine == "max" else -image, windows), x.shape)


def _winners(x: Tensor, out: Tensor, windows: Windows) -> Tensor:
    """The row-major number of the first tap that holds each window's extreme."""
    taps = list(itertools.product(*(range(p.static(count)) for count in windows.taps)))
    winners = p.full(out.shape, len(taps) - 1, I32)
    for number, tap in reversed(list(enumerate(taps[:-1]))):
        winners = p.select(p.eq(p.slice(x, (0, *tap, 0), out.shape, (1, *windows.strides, 1)), out), number, winners)
    return winners


def _to_winners(g: Tensor, winners: Tensor, windows: Windows) -> Tensor:
    """Position `block * stride + phase` is tap `phase + back * stride` of window `block - back`: nothing scatters."""
    taps, strides = [p.static(count) for count in windows.taps], windows.strides
    blocks = list(map(sizes.ceil_div, windows.space, strides))
    batch, channels = g.shape[0], g.shape[-1]
    spaced = (batch, *itertools.chain.from_iterable((count, 1) for count in blocks), channels)
    phased = (1, *itertools.chain.from_iterable((1, stride) for stride in strides), 1)
    terms = []
    for backs in itertools.product(*(range(-(-count // stride)) for count, stride in zip(taps, strides, strict=True))):
        number = p.constant(0, I32)
        for axis, back in enumerate(backs):
            tap = p.positions(phased, 2 * axis + 2, I32) + back * strides[axis]
            number = number * taps[axis] + p.select(tap < taps[axis], tap, math.prod(taps))
        chosen, share = (p.reshape(reframe(each, [-back for back in backs], blocks), spaced) for each in (winners, g))
        terms.append(p.select(p.eq(chosen, number), share, 0))
    covered = (batch, *(count * stride for count, stride in zip(blocks, strides, strict=True)), channels)
    return respelled(p.reshape(functools.reduce(p.add, terms), covered), (batch, *windows.space, channels))


def fractional_maximum(g: Tensor, x: Tensor, outs: Tensors, overlapping: bool) -> Tensor:
    """Each region's gradient goes to the first of its maxima. The op's further results are the regions' edges."""
    batch, height, width, channels = x.shape
    rows, columns = (region_places(outs[axis], p.static(x.shape[axis]), overlapping)[0] for axis in (1, 2))
    pixels = rows[:, None, :, None] * p.static(width) + columns[:, None, :]
    regions = p.gather(p.reshape(x, (batch, height * width, channels)), pixels, axis=1)
    is_maximum = p.eq(regions, outs[0][:, :, :, None, None, :])
    winners = p.reduce_min(p.select(is_maximum, pixels[..., None], p.reduce_max(pixels)), (3, 4))
    images, layers = p.positions(g.shape, 0, I64), p.positions(g.shape, 3, I64)
    total = p.scatter(p.zeros((batch, height * width, channels), g.dtype), g, images, winners, layers, combine="add")
    return p.reshape(total, x.shape)
