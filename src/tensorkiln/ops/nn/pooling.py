"""Average and maximum pooling, with their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import I64, DType
from tensorkiln.ops.array.operands import flatten, shape_from
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import at_least, lowest, widen
from tensorkiln.ops.nn.windows import NHWC, DataFormat, Ints, Windows, place_windows, reframe
from tensorkiln.primitives import Dims, Tensor

_CLOSE_TO_MAXIMUM = 1e-5  # TensorFlow's tolerance in MaxPool3DGrad


def _populations(windows: Windows, dtype: DType) -> Tensor:
    """How many elements of each window are not padding, shaped to broadcast against a pooled tensor."""
    rank, total = len(windows.space), p.constant(1, dtype)
    for axis, (size, taps) in enumerate(zip(windows.space, windows.taps, strict=True)):
        if windows.low[axis] == windows.high[axis] == 0:
            total = total * taps
        else:
            starts = windows.starts(axis)
            inside = p.convert(p.minimum(starts + taps, size) - p.maximum(starts, 0), dtype)
            total = total * p.reshape(inside, (windows.counts[axis], *[1] * (rank - axis)))
    return total


def average(x: Tensor, windows: Windows) -> Tensor:
    wide = widen(x)
    return p.convert(windows.reduce(wide, "add") / _populations(windows, wide.dtype), x.dtype)


def spread(values: Tensor, windows: Windows) -> Tensor:
    """Each input position's sum over the windows that hold it: the gradient of summing the windows."""
    none, gaps = [0] * values.rank, [stride - 1 for stride in windows.strides]
    reaches = [(taps - 1) * dilation for taps, dilation in zip(windows.taps, windows.dilations, strict=True)]
    framed = reframe(
        p.pad(values, none, none, 0, (0, *gaps, 0)),
        [low - reach for low, reach in zip(windows.low, reaches, strict=True)],
        [size + reach for size, reach in zip(windows.space, reaches, strict=True)],
    )
    return p.reduce_window(framed, "add", (1, *windows.taps, 1), [1] * values.rank, (1, *windows.dilations, 1))


def average_gradient(gradients: Tensor, windows: Windows) -> Tensor:
    wide = widen(gradients)
    return p.convert(spread(wide / _populations(windows, wide.dtype), windows), gradients.dtype)


def maximum(x: Tensor, windows: Windows) -> Tensor:
    """TensorFlow's running maximum passes over NaN. In two dimensions it starts at the least finite value."""
    return windows.reduce(at_least(x, lowest(x.dtype) if len(windows.space) == 2 else -math.inf), "max")


def _flat_positions(shape: Dims) -> Tensor:
    return p.reshape(p.iota(sizes.product(shape)), shape)


def argmax(x: Tensor, windows: Windows) -> Tensor:
    """For each window and channel, the row-major position in `x` of the first maximum. NaN wins only if first."""
    rank = len(windows.space)
    taps = range(rank + 1, 2 * rank + 1)
    least, nowhere = dtypes.extremes(x.dtype)[0], dtypes.extremes(I64)[1]
    values = windows.patches(x, least)
    positions = windows.patches(_flat_positions((1, *windows.space, 1)), nowhere)
    best = p.reduce_max(p.select(p.is_nan(values), least, values), taps, keepdims=True)
    leading_nan = p.is_nan(values) & p.eq(positions, p.reduce_min(positions, taps, keepdims=True))
    pixel = p.reduce_min(p.select(p.eq(values, best) | leading_nan, positions, nowhere), taps)
    pixel = pixel + p.positions(pixel.shape, 0) * sizes.product(windows.space)
    return pixel * x.shape[-1] + p.iota(x.shape[-1])


def route(gradients: Tensor, positions: Tensor, shape: Dims) -> Tensor:
    """Add each gradient at its row-major position in a tensor of zeros: the gradient of choosing those elements."""
    wide = widen(gradients)
    total = p.scatter(p.zeros([sizes.product(shape)], wide.dtype), wide, positions, combine="add")
    return p.convert(p.reshape(total, shape), gradients.dtype)


def _pick(x: Tensor, positions: Tensor) -> Tensor:
    return p.gather(flatten(x), positions)


def _layout(data_format: str) -> DataFormat:
    return DataFormat(data_format, len(data_format))


def _windows(layout: DataFormat, shape: Dims, ksize: Ints, strides: Ints, padding: str, explicit: Ints = ()) -> Windows:
    taps, steps = layout.spatial(ksize, "ksize"), layout.spatial(strides, "strides")
    return place_windows(shape[1:-1], taps, steps, layout.margins(padding, explicit))


@tf_op("AvgPool", "AvgPool3D")
def avg_pool(x: Tensor, *, ksize: Ints, strides: Ints, padding: str, data_format: str) -> Tensor:
    layout = _layout(data_format)
    x = layout.channels_last(x)
    return layout.restore(average(x, _windows(layout, x.shape, ksize, strides, padding)))


@tf_op("AvgPoolGrad", "AvgPool3DGrad")
def avg_pool_grad(
    input_shape: Tensor, gradients: Tensor, *, ksize: Ints, strides: Ints, padding: str, data_format: str
) -> Tensor:
    layout = _layout(data_format)
    shape = layout.ordered(shape_from(input_shape, "orig_input_shape"), "orig_input_shape")
    windows = _windows(layout, shape, ksize, strides, padding)
    gradients = windows.one_each(layout.channels_last(gradients, "grad"), shape[0], shape[-1], "gradients")
    return layout.restore(average_gradient(gradients, windows))


def _max_over_channels(x: Tensor, ksize: Ints, strides: Ints) -> Tensor:
    *others, depth = ksize
    p.require(set(others) == {1}, "pooling is over the channels or over space, not both: ksize is {}", ksize)
    p.require(depth >= 1 and strides[-1] == depth, "a window over the channels must equal its stride")
    p.require(sizes.equal(x.shape[-1] % depth, 0), "{} channels do not divide into windows of {}", x.shape[-1], depth)
    groups = p.reshape(x, (*x.shape[:-1], x.shape[-1] // depth, depth))
    # The running maximum starts at a window's first element, so only there does a NaN count.
    return p.maximum(groups[..., 0], p.reduce_max(at_least(groups, -math.inf), -1))


@tf_op("MaxPool", "MaxPool3D")
def max_pool(
    x: Tensor, *, ksize: Ints, strides: Ints, padding: str, data_format: str, explicit_paddings: Ints = ()
) -> Tensor:
    layout = _layout(data_format)
    x = layout.channels_last(x)
    if layout.ordered(ksize, "ksize")[-1] != 1:
        return layout.restore(_max_over_channels(x, layout.ordered(ksize, "ksize"), layout.ordered(strides, "strides")))
    return layout.restore(maximum(x, _windows(layout, x.shape, ksize, strides, padding, explicit_paddings)))


def _winners(
    layout: DataFormat, x: Tensor, y: Tensor, ksize: Ints, strides: Ints, padding: str, explicit: Ints = ()
) -> tuple[Dims, Tensor]:
    """The shape of a pool's input, and where each element of its output `y` came from, both channels last."""
    x = layout.channels_last(x)
    positions = argmax(x, _windows(layout, x.shape, ksize, strides, padding, explicit))
    p.with_shape(layout.channels_last(y, "orig_output"), positions.shape, "orig_output")
    return x.shape, positions


@tf_op("MaxPoolGrad")
def max_pool_grad(
    x: Tensor,
    y: Tensor,
    gradients: Tensor,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str,
    explicit_paddings: Ints = (),
) -> Tensor:
    layout = _layout(data_format)
    shape, positions = _winners(layout, x, y, ksize, strides, padding, explicit_paddings)
    gradients = p.with_shape(layout.channels_last(gradients, "grad"), positions.shape, "gradients")
    return layout.restore(route(gradients, positions, shape))


@tf_op("MaxPool3DGrad")
def max_pool_3d_grad(
    x: Tensor, y: Tensor, gradients: Tensor, *, ksize: Ints, strides: Ints, padding: str, data_format: str
) -> Tensor:
    """Unlike in two dimensions, every element that is close to its window's maximum gets the whole gradient."""
    layout = _layout(data_format)
    x = layout.channels_last(x)
    windows = _windows(layout, x.shape, ksize, strides, padding)
    y, gradients = (
        windows.one_each(layout.channels_last(part), x.shape[0], x.shape[-1], "an output")[..., None, None, None, :]
        for part in (y, gradients)
    )
    shares = p.select(abs(widen(windows.patches(x)) - widen(y)) < _CLOSE_TO_MAXIMUM, gradients, 0)
    return layout.restore(route(shares, windows.patches(_flat_positions(x.shape), -1), x.shape))


@tf_op("MaxPoolGradGrad", "MaxPool3DGradGrad")
def max_pool_grad_grad(
    x: Tensor, y: Tensor, gradients: Tensor, *, ksize: Ints, strides: Ints, padding: str, data_format: str
) -> Tensor:
    layout = _layout(data_format)
    shape, positions = _winners(layout, x, y, ksize, strides, padding)
    return layout.restore(_pick(p.with_shape(layout.channels_last(gradients, "grad"), shape, "gradients"), positions))


def _define_v2(name: str, pool: Callable[..., Tensor]) -> None:
    """The second version of an op takes `ksize` and `strides` as its last inputs, rather than as attributes."""

    @tf_op(name)
    def definition(*inputs: Tensor, padding: str, data_format: str) -> Tensor:
        ksize, strides = map(p.ints_of, inputs[-2:])
        return pool(*inputs[:-2], ksize=ksize, strides=strides, padding=padding, data_format=data_format)


_define_v2("MaxPoolV2", max_pool)
_define_v2("MaxPoolGradV2", max_pool_grad)
_define_v2("MaxPoolGradGradV2", max_pool_grad_grad)


def _image_starts(shape: Dims) -> Tensor:
    return p.positions(shape, 0) * sizes.product(shape[1:])


@tf_op("MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: Tensor, *, ksize: Ints, strides: Ints, padding: str, include_batch_in_index: bool, Targmax: DType
) -> tuple[Tensor, Tensor]:
    windows = _windows(NHWC, NHWC.channels_last(x).shape, ksize, strides, padding)
    positions = argmax(x, windows)
    reported = positions if include_batch_in_index else positions - _image_starts(x.shape)
    return _pick(x, positions), p.convert(reported, Targmax)


def _define_gradient_with_argmax(name: str, is_second_order: bool) -> None:
    @tf_op(name)
    def gradient(
        x: Tensor, dy: Tensor, given: Tensor, *, ksize: Ints, strides: Ints, padding: str, include_batch_in_index: bool
    ) -> Tensor:
        windows = _windows(NHWC, NHWC.channels_last(x).shape, ksize, strides, padding)
        positions = p.convert(windows.one_each(given, x.shape[0], x.shape[-1], "argmax"), I64)
        positions = positions if include_batch_in_index else positions + _image_starts(x.shape)
        p.check_indices(positions, x.size, "argmax")
        if is_second_order:
            return _pick(p.with_shape(dy, x.shape, "gradients"), positions)
        return route(p.with_shape(dy, positions.shape, "gradients"), positions, x.shape)


_define_gradient_with_argmax("MaxPoolGradWithArgmax", is_second_order=False)
_define_gradient_with_argmax("MaxPoolGradGradWithArgmax", is_second_order=True)
