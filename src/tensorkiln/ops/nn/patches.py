"""Ops that look at each window whole: patch extraction and morphological dilation."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import BOOL
from tensorkiln.ops.array.operands import require_rank
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import lowest
from tensorkiln.ops.nn.pooling import route
from tensorkiln.ops.nn.windows import DataFormat, Ints, Windows, place_windows
from tensorkiln.primitives import Tensor

_TAP_AXES = (3, 4)


def _windows(x: Tensor, rank: int, taps: Sequence[sizes.Dim], strides: Ints, rates: Ints, padding: str) -> Windows:
    layout = DataFormat("CHANNELS_LAST", rank)
    space = layout.channels_last(x).shape[1:-1]
    return place_windows(space, taps, layout.spatial(strides, "strides"), padding, layout.spatial(rates, "rates"))


def _extract_patches(x: Tensor, rank: int, ksizes: Ints, strides: Ints, rates: Ints, padding: str) -> Tensor:
    taps = DataFormat("CHANNELS_LAST", rank).spatial(ksizes, "ksizes")
    windows = _windows(x, rank, taps, strides, rates, padding)
    return p.reshape(windows.patches(x), (x.shape[0], *windows.counts, sizes.product(taps) * x.shape[-1]))


@tf_op("ExtractImagePatches")
def extract_image_patches(x: Tensor, *, ksizes: Ints, strides: Ints, rates: Ints, padding: str) -> Tensor:
    return _extract_patches(x, 4, ksizes, strides, rates, padding)


@tf_op("ExtractVolumePatches")
def extract_volume_patches(x: Tensor, *, ksizes: Ints, strides: Ints, padding: str) -> Tensor:
    return _extract_patches(x, 5, ksizes, strides, [1] * 5, padding)


def _raised(x: Tensor, filter: Tensor, strides: Ints, rates: Ints, padding: str) -> tuple[Tensor, Windows]:
    """Each window plus the filter, as a dilation sees it: padding and NaN become the least finite value."""
    require_rank(filter, 3, "the filter")
    windows = _windows(x, 4, filter.shape[:2], strides, rates, padding)
    filter = p.with_shape(filter, (*windows.taps, x.shape[-1]), "a filter")
    real = windows.patches(p.full((1, *windows.space, 1), True, BOOL))
    sums, floor = windows.patches(x) + filter, lowest(x.dtype)
    return p.select(real & (sums > floor), sums, floor), windows


@tf_op("Dilation2D")
def dilation(x: Tensor, filter: Tensor, *, strides: Ints, rates: Ints, padding: str) -> Tensor:
    return p.reduce_max(_raised(x, filter, strides, rates, padding)[0], _TAP_AXES)


def _winning_taps(
    x: Tensor, filter: Tensor, gradients: Tensor, strides: Ints, rates: Ints, padding: str
) -> tuple[Tensor, Tensor, Windows]:
    """The checked gradients, and for each the row-major position in its window of the first maximum."""
    raised, windows = _raised(x, filter, strides, rates, padding)
    count = sizes.product(windows.taps)
    taps = p.reshape(p.iota(count), (*windows.taps, 1))
    best = p.reduce_max(raised, _TAP_AXES, keepdims=True)
    winners = p.reduce_min(p.select(p.eq(raised, best), taps, count), _TAP_AXES)
    return p.with_shape(gradients, winners.shape, "out_backprop"), winners, windows


@tf_op("Dilation2DBackpropFilter")
def dilation_backprop_filter(
    x: Tensor, filter: Tensor, gradients: Tensor, *, strides: Ints, rates: Ints, padding: str
) -> Tensor:
    gradients, winners, _ = _winning_taps(x, filter, gradients, strides, rates, padding)
    return route(gradients, winners * x.shape[-1] + p.iota(x.shape[-1]), filter.shape)


@tf_op("Dilation2DBackpropInput")
def dilation_backprop_input(
    x: Tensor, filter: Tensor, gradients: Tensor, *, strides: Ints, rates: Ints, padding: str
) -> Tensor:
    gradients, winners, windows = _winning_taps(x, filter, gradients, strides, rates, padding)
    rows = windows.starts(0)[:, None, None] + winners // windows.taps[1] * windows.dilations[0]
    columns = windows.starts(1)[:, None] + winners % windows.taps[1] * windows.dilations[1]
    where = p.positions(winners.shape, 0), rows, columns, p.positions(winners.shape, 3)
    return p.scatter(p.zeros(x.shape, x.dtype), gradients, *where, combine="add")
