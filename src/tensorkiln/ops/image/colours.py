"""Colour spaces, adjustments of colour, and drawing."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I64
from tensorkiln.ops.array.operands import require_least_rank, require_rank
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import widen
from tensorkiln.primitives import Tensor

_BOX_COLOURS = (
    (1, 1, 0, 1),  # yellow
    (0, 0, 1, 1),  # blue
    (1, 0, 0, 1),  # red
    (0, 1, 0, 1),  # lime
    (0.5, 0, 0.5, 1),  # purple
    (0.5, 0.5, 0, 1),  # olive
    (0.5, 0, 0, 1),  # maroon
    (0, 0, 0.5, 1),  # navy
    (0, 1, 1, 1),  # aqua
    (1, 0, 1, 1),  # fuchsia
)


def _channels(images: Tensor, least_rank: int = 1) -> list[Tensor]:
    require_least_rank(images, least_rank, "images")
    return p.unstack(widen(p.with_shape(images, (*images.shape[:-1], 3), "images")), -1)


def _hue_and_range(red: Tensor, green: Tensor, blue: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The hue in turns, and the weakest and strongest channels."""
    low, high = p.minimum(p.minimum(red, green), blue), p.maximum(p.maximum(red, green), blue)
    unit = 1 / (high - low) * (1 / 6)
    not_red = p.select(p.eq(green, high), unit * (blue - red) + 2 / 6, unit * (red - green) + 4 / 6)
    hue = p.select(high > low, p.select(p.eq(red, high), unit * (green - blue), not_red), 0)
    return p.select(hue < 0, hue + 1, hue), low, high


def _saturation(low: Tensor, high: Tensor) -> Tensor:
    return p.select(high > 0, (high - low) / high, 0)


def _pure_colour(hue: Tensor) -> list[Tensor]:
    """Red, green and blue at full saturation and value."""
    sixths = hue * 6
    return [p.clip(ramp, 0, 1) for ramp in (abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4))]


def _from_hsv(hue: Tensor, saturation: Tensor, value: Tensor) -> Tensor:
    return p.stack([(1 - saturation + saturation * pure) * value for pure in _pure_colour(hue)], -1)


@tf_op("RGBToHSV")
def rgb_to_hsv(images: Tensor) -> Tensor:
    hue, low, high = _hue_and_range(*_channels(images))
    return p.convert(p.stack([hue, _saturation(low, high), high], -1), images.dtype)


@tf_op("HSVToRGB")
def hsv_to_rgb(images: Tensor) -> Tensor:
    return p.convert(_from_hsv(*_channels(images)), images.dtype)


@tf_op("AdjustHue")
def adjust_hue(images: Tensor, delta: Tensor) -> Tensor:
    hue, low, high = _hue_and_range(*_channels(images, least_rank=3))
    hue = hue + p.with_shape(delta, (), "delta")
    channels = [low + (high - low) * pure for pure in _pure_colour(hue - p.floor(hue))]
    return p.convert(p.stack(channels, -1), images.dtype)


@tf_op("AdjustSaturation")
def adjust_saturation(images: Tensor, scale: Tensor) -> Tensor:
    hue, low, high = _hue_and_range(*_channels(images, least_rank=3))
    saturation = p.clip(_saturation(low, high) * p.with_shape(scale, (), "scale"), 0, 1)
    return p.convert(_from_hsv(hue, saturation, high), images.dtype)


@tf_op("AdjustContrastv2")
def adjust_contrast(images: Tensor, factor: Tensor) -> Tensor:
    require_least_rank(images, 3, "images")
    wide = widen(images)
    mean = p.reduce_sum(wide, (-3, -2), keepdims=True) / sizes.product(images.shape[-3:-1])
    return p.convert((wide - mean) * p.with_shape(factor, (), "contrast_factor") + mean, images.dtype)


@tf_op("AdjustContrast")
def adjust_contrast_and_clip(images: Tensor, factor: Tensor, low: Tensor, high: Tensor) -> Tensor:
    low, high = p.with_shape(low, (), "min_value"), p.with_shape(high, (), "max_value")
    return p.clip(adjust_contrast(p.convert(images, F32), factor), low, high)


@tf_op("DrawBoundingBoxes", "DrawBoundingBoxesV2")
def draw_bounding_boxes(images: Tensor, boxes: Tensor, colours: Tensor | None = None) -> Tensor:
    require_rank(images, 4, "images")
    require_rank(boxes, 3, "boxes")
    batch, height, width, depth = images.shape
    known_depth = sizes.any_of(*(sizes.equal(depth, channels) for channels in (1, 3, 4)))
    p.require(known_depth, "images must have 1, 3 or 4 channels, not {}", depth)
    boxes = p.with_shape(boxes, (batch, boxes.shape[1], 4), "boxes")
    if colours is not None:
        require_rank(colours, 2, "colors")
        p.require(colours.shape[1] >= depth, "colors of shape {} have fewer than {} channels", colours.shape, depth)
    if colours is None or p.decide(sizes.equal(colours.shape[0], 0)):
        colours = p.select(p.eq(p.as_tensor(depth, I64), 1), 1, p.constant(_BOX_COLOURS, F32))  # white, on grey

    last_pixel = p.convert(p.from_sizes([height - 1, width - 1] * 2, I64), F32)
    top, left, bottom, right = p.unstack(p.convert(boxes * last_pixel, I64)[..., None, None], 2)
    y, x = p.iota(height)[:, None], p.iota(width)
    within = (y >= top) & (y <= bottom) & (x >= left) & (x <= right)
    outlines = within & (p.eq(y, top) | p.eq(y, bottom) | p.eq(x, left) | p.eq(x, right))
    uppermost = p.reduce_max(p.select(outlines, p.positions(outlines.shape, 1), -1), 1)
    paint = p.gather(p.convert(colours[:, :depth], images.dtype), uppermost % colours.shape[0])
    return p.select((uppermost >= 0)[..., None], paint, images)
