"""Boxes cut out of images: CropAndResize with its gradients, and glimpses."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln.errors import OutOfRangeError
from tensorkiln.ir.dtypes import F32, I32, I64, U64, DType
from tensorkiln.ir.sizes import Dim, product
from tensorkiln.ops.array.operands import require_rank, shape_from
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.image.sampling import as_index, height_and_width, lerp
from tensorkiln.ops.math.floats import is_finite, round_half_away, rounded_product, widen
from tensorkiln.primitives import Dims, Tensor


class _Line(NamedTuple):
    """Where the pixels of each crop lie along an axis of `size` pixels. It broadcasts to `[boxes, height, width]`."""

    at: Tensor
    size: Dim

    def inside(self) -> Tensor:
        return (self.at >= 0) & (self.at <= self.size - 1)

    def nearest(self) -> Tensor:
        return as_index(round_half_away(self.at), self.size)

    def neighbours(self) -> tuple[Tensor, Tensor]:
        return as_index(p.floor(self.at), self.size), as_index(p.ceil(self.at), self.size)

    def fraction(self) -> Tensor:
        return (self.at - p.floor(self.at))[..., None]

    def taps(self, method: str) -> list[tuple[Tensor, Tensor | int]]:
        if method == "nearest":
            return [(self.nearest(), 1)]
        return list(zip(self.neighbours(), (1 - self.fraction(), self.fraction()), strict=True))


def _coordinates(start: Tensor, end: Tensor, size: Dim, count: Dim) -> Tensor:
    """For each box, `count` pixel positions evenly spaced from `start` to `end`. A single one is in the middle."""
    step = (end - start) * (size - 1) / (count - 1)
    spaced = rounded_product(start, size - 1) + rounded_product(p.iota(count, F32), step)
    return p.select(p.as_tensor(count, I64) > 1, spaced, 0.5 * (start + end) * (size - 1))


class _Crops(NamedTuple):
    images: Tensor  # the index of each box's image
    rows: _Line
    columns: _Line

    def inside(self) -> Tensor:
        return (self.rows.inside() & self.columns.inside())[..., None]

    def corners(self, images: Tensor) -> list[Tensor]:
        """The four pixels around each point, in reading order."""
        pairs = itertools.product(self.rows.neighbours(), self.columns.neighbours())
        return [p.convert(p.gather(images, self.images, y, x), F32) for y, x in pairs]


def _locate(image_shape: Dims, boxes: Tensor, box_indices: Tensor, space: Dims, method: str) -> _Crops:
    p.require(method in ("bilinear", "nearest"), "unknown method {}", method)
    p.require(len(image_shape) == 4, "images must have rank 4, not shape {}", image_shape)
    batch, height, width, _ = image_shape
    for size in (height, width):
        p.require(size >= 1, "images of shape {} are empty", image_shape)
    if boxes.size == box_indices.size == 0:  # of any shapes
        boxes, box_indices = p.zeros((0, 4), F32), p.zeros([0], I32)
    require_rank(boxes, 2, "boxes")
    box_indices = p.with_shape(box_indices, boxes.shape[:1], "box indices")
    boxes = p.with_shape(boxes, (boxes.shape[0], 4), "boxes")
    p.check(is_finite(boxes), "boxes must be finite")
    p.check((box_indices >= 0) & (box_indices < batch), "a box index is not in [0, {})", batch, error=OutOfRangeError)
    top, left, bottom, right = p.unstack(boxes[..., None], 1)
    rows, columns = _coordinates(top, bottom, height, space[0]), _coordinates(left, right, width, space[1])
    return _Crops(box_indices[:, None, None], _Line(rows[:, :, None], height), _Line(columns[:, None, :], width))


@tf_op("CropAndResize")
def crop_and_resize(
    images: Tensor, boxes: Tensor, box_indices: Tensor, crop_size: Tensor, *, method: str, extrapolation_value: float
) -> Tensor:
    crops = _locate(images.shape, boxes, box_indices, height_and_width(crop_size, "crop_size"), method)
    if method == "nearest":
        values = p.convert(p.gather(images, crops.images, crops.rows.nearest(), crops.columns.nearest()), F32)
    else:
        top_left, top_right, bottom_left, bottom_right = crops.corners(images)
        across = crops.columns.fraction()
        values = lerp(lerp(top_left, top_right, across), lerp(bottom_left, bottom_right, across), crops.rows.fraction())
    return p.select(crops.inside(), values, extrapolation_value)


def _crop_gradients(
    gradients: Tensor, image_shape: Dims, boxes: Tensor, box_indices: Tensor, method: str
) -> tuple[_Crops, Tensor]:
    require_rank(gradients, 4, "gradients")
    crops = _locate(image_shape, boxes, box_indices, gradients.shape[1:3], method)
    gradients = p.with_shape(gradients, (crops.images.shape[0], *gradients.shape[1:3], image_shape[3]), "gradients")
    return crops, p.select(crops.inside(), gradients, 0)


@tf_op("CropAndResizeGradImage")
def crop_and_resize_grad_image(
    gradients: Tensor, boxes: Tensor, box_indices: Tensor, image_size: Tensor, *, T: DType, method: str
) -> Tensor:
    shape = shape_from(image_size, "image_size")
    crops, gradients = _crop_gradients(gradients, shape, boxes, box_indices, method)
    total = widen(p.zeros(shape, T))
    for (y, down), (x, across) in itertools.product(crops.rows.taps(method), crops.columns.taps(method)):
        total = p.scatter(total, p.convert(gradients * down * across, total.dtype), crops.images, y, x, combine="add")
    return p.convert(total, T)


def _edge_gradients(slopes: Tensor, size: Dim) -> tuple[Tensor, Tensor]:
    """From the gradients `[boxes, count]` of a line's coordinates to those of its two ends."""
    count = slopes.shape[1]
    share = p.select(p.as_tensor(count, I64) > 1, p.iota(count, F32) / (count - 1), 0.5)
    return p.reduce_sum(slopes * (1 - share), 1) * (size - 1), p.reduce_sum(slopes * share, 1) * (size - 1)


@tf_op("CropAndResizeGradBoxes")
def crop_and_resize_grad_boxes(gradients: Tensor, images: Tensor, boxes: Tensor, box_indices: Tensor) -> Tensor:
    crops, gradients = _crop_gradients(gradients, images.shape, boxes, box_indices, "bilinear")
    top_left, top_right, bottom_left, bottom_right = crops.corners(images)
    down = lerp(bottom_left - top_left, bottom_right - top_right, crops.columns.fraction())
    across = lerp(top_right - top_left, bottom_right - bottom_left, crops.rows.fraction())
    # A point outside the image reads no pixel, so even a NaN at the nearest edge must not count.
    down, across = (p.select(crops.inside(), slope * gradients, 0) for slope in (down, across))
    top, bottom = _edge_gradients(p.reduce_sum(down, (2, 3)), images.shape[1])
    left, right = _edge_gradients(p.reduce_sum(across, (1, 3)), images.shape[2])
    return p.stack([top, left, bottom, right], 1)


def _noise(images: Tensor, shape: Dims, kind: str) -> Tensor:
    """What fills a glimpse outside its image: zeros, or noise with the range or the moments of that image.

    The noise is a function of position, so every call gives the same.
    """
    if kind == "zero":
        return p.constant(0, F32)
    counters = p.reshape(p.iota(product(shape), U64), shape)
    words = p.philox(p.constant(0, U64), counters, p.zeros(shape, U64))
    uniform = (p.convert(words >> 9, F32) + 0.5) * 2.0**-23
    axes = (1, 2, 3) if kind == "uniform" else (1, 2)
    low, high = p.reduce_min(images, axes, keepdims=True), p.reduce_max(images, axes, keepdims=True)
    if kind == "uniform":
        return lerp(low, high, uniform[..., 0])
    normal = p.sqrt(-2 * p.log(uniform[..., 0])) * p.cos(2 * math.pi * uniform[..., 1])
    pixels = product(images.shape[1:3])
    mean = p.reduce_sum(images, axes, keepdims=True) / pixels
    deviation = p.sqrt(p.reduce_sum((images - mean) * (images - mean), axes, keepdims=True) / pixels)
    return p.clip(mean + normal * deviation, low, high)


def _glimpse_start(offset: Tensor, whole: Dim, part: Dim, centered: bool, normalized: bool, version: int) -> Tensor:
    """The first pixel of each glimpse along one axis. The op's two versions read an offset differently."""
    if normalized:
        offset = rounded_product(offset, whole)
    if centered:
        offset = (offset / 2 if normalized or version == 1 else offset) + p.as_tensor(whole, F32) / 2
    if version == 1 or (normalized and centered):
        offset = offset - p.as_tensor(part, F32) / 2
    return p.convert(offset, I64)


def _noise_kind(uniform_noise: bool, noise: str) -> str:
    p.require(noise in ("", "uniform", "gaussian", "zero"), "unknown noise {}", noise)
    p.require(not uniform_noise or noise in ("", "uniform"), "uniform_noise contradicts the noise {}", noise)
    return noise or ("uniform" if uniform_noise else "gaussian")


def _define_glimpse(name: str, version: int) -> None:
    @tf_op(name)
    def extract_glimpse(
        x: Tensor, size: Tensor, offsets: Tensor, *, centered: bool, normalized: bool, uniform_noise: bool, noise: str
    ) -> Tensor:
        require_rank(x, 4, "images")
        (batch, height, width, _), space = x.shape, height_and_width(size, least=0)
        down, across = p.unstack(p.with_shape(offsets, (batch, 2), "offsets")[..., None, None], 1)
        rows = _glimpse_start(down, height, space[0], centered, normalized, version) + p.iota(space[0])[:, None]
        columns = _glimpse_start(across, width, space[1], centered, normalized, version) + p.iota(space[1])
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        values = p.gather(x, p.iota(batch)[:, None, None], rows, columns)
        return p.select(inside[..., None], values, _noise(x, values.shape, _noise_kind(uniform_noise, noise)))


_define_glimpse("ExtractGlimpse", version=1)
_define_glimpse("ExtractGlimpseV2", version=2)
