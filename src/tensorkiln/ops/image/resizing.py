"""The Resize ops and their gradients. Coordinates are float32, computed in the order that TensorFlow does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I32, I64
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.image.sampling import (
    Filter,
    as_index,
    height_and_width,
    lerp,
    require_images,
    resample,
    resample_gradient,
)
from tensorkiln.ops.math.floats import round_half_away, rounded_product, widen
from tensorkiln.primitives import Dims, Tensor

_CUBIC_TABLE_STEPS = 1024  # TensorFlow looks its cubic weights up in a table


@dataclass(frozen=True)
class Stretch:
    """How `new` pixels along one axis lie over `old` ones."""

    old: Dim
    new: Dim
    align_corners: bool
    half_pixel_centers: bool

    @property
    def scale(self) -> Tensor:
        old, new = p.as_tensor(self.old, F32), p.as_tensor(self.new, F32)
        return p.select((old > 1) & (new > 1), (old - 1) / (new - 1), old / new) if self.align_corners else old / new

    def coordinates(self) -> Tensor:
        pixels = p.iota(self.new, F32)
        if self.half_pixel_centers:
            return rounded_product(pixels + 0.5, self.scale) - 0.5
        return rounded_product(pixels, self.scale)

    def nearest(self) -> Tensor:
        pixels = p.iota(self.new, F32)
        at = (pixels + 0.5 if self.half_pixel_centers else pixels) * self.scale
        return as_index(round_half_away(at) if self.align_corners else p.floor(at), self.old)

    def repeats(self) -> int | None:
        """How many times nearest-neighbour resizing repeats each pixel, if that is provably one whole number."""
        factor = self.new // self.old
        if not isinstance(factor, int) or factor * self.old != self.new or factor < 1:
            return None
        # Other factors put pixels on the very edge of the old ones, where the scale's rounding decides.
        exact = self.half_pixel_centers or factor.bit_count() == 1
        return factor if factor == 1 or (exact and not self.align_corners) else None

    def neighbours(self) -> tuple[Tensor, Tensor, Tensor]:
        """The pixels on either side of each coordinate, and how far it is from the first to the second."""
        at = self.coordinates()
        return as_index(p.floor(at), self.old), as_index(p.ceil(at), self.old), at - p.floor(at)

    def linear(self) -> Filter:
        before, after, fraction = self.neighbours()
        return Filter(p.stack([before, after], 1), p.stack([1 - fraction, fraction], 1))

    def cubic(self) -> Filter:
        """Keys's cubic convolution, over four pixels."""
        at = self.coordinates()[:, None]
        fraction = p.round((at - p.floor(at)) * _CUBIC_TABLE_STEPS) / _CUBIC_TABLE_STEPS
        offsets = p.constant([-1, 0, 1, 2], F32)
        taps, d = p.floor(at) + offsets, abs(offsets - fraction)
        a = -0.5 if self.half_pixel_centers else -0.75
        weights = p.select(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a)
        if self.half_pixel_centers:  # taps beyond the edge get no weight
            weights = p.select((taps >= 0) & (taps < self.old), weights, 0)
            weights = weights / p.reduce_sum(weights, 1, keepdims=True)
        return Filter(as_index(taps, self.old), weights)

    def area(self) -> Filter:
        """Each new pixel is the mean of the old ones that it covers, weighted by how much of each it covers."""
        pixels, scale = p.iota(self.new, F32)[:, None], self.scale
        start, end = rounded_product(pixels, scale), rounded_product(pixels + 1, scale)
        most = sizes.maximum(p.size_of(p.convert(p.ceil(scale), I64)), 1) + 1
        taps = p.floor(start) + p.iota(most, F32)
        overlaps = p.maximum(p.minimum(taps + 1, end) - p.maximum(taps, start), 0)
        return Filter(as_index(taps, self.old), overlaps / scale, is_read=overlaps > 0)


def _stretches(images: Tensor, space: Dims, align_corners: bool, half_pixel_centers: bool) -> list[Stretch]:
    p.require(not (align_corners and half_pixel_centers), "align_corners and half_pixel_centers exclude each other")
    require_images(images)
    return [Stretch(*pair, align_corners, half_pixel_centers) for pair in zip(images.shape[1:3], space, strict=True)]


@tf_op("ResizeNearestNeighbor")
def resize_nearest(images: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    for axis, stretch in enumerate(_stretches(images, height_and_width(size), align_corners, half_pixel_centers), 1):
        if factor := stretch.repeats():
            copies = p.expand_dims(images, axis + 1)
            copies = p.broadcast(copies, p.replaced(copies.shape, axis + 1, factor))
            images = p.reshape(copies, p.replaced(images.shape, axis, stretch.new))
        else:
            images = p.gather(images, stretch.nearest(), axis=axis)
    return images


@tf_op("ResizeNearestNeighborGrad")
def resize_nearest_grad(gradients: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    require_images(gradients)
    batch, height, width, channels = gradients.shape
    wide = widen(gradients)
    zeros = p.zeros((batch, *height_and_width(size), channels), wide.dtype)
    rows, columns = _stretches(zeros, (height, width), align_corners, half_pixel_centers)
    where = p.iota(batch, I32)[:, None, None], rows.nearest()[:, None], columns.nearest()
    return p.convert(p.scatter(zeros, wide, *where, combine="add"), gradients.dtype)


@tf_op("ResizeBilinear")
def resize_bilinear(images: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    rows, columns = _stretches(images, height_and_width(size), align_corners, half_pixel_centers)
    unchanged = sizes.all_of(sizes.equal(rows.old, rows.new), sizes.equal(columns.old, columns.new))
    if unchanged is True:
        return p.convert(images, F32)
    top, bottom, down = rows.neighbours()
    left, right, across = columns.neighbours()

    def blend(a: Tensor, b: Tensor, fraction: Tensor) -> Tensor:
        if unchanged is False:
            return lerp(a, b, fraction)
        # An image that keeps its size is copied, so that its infinities do not become NaN.
        return p.select(p.eq(rows.scale, 1) & p.eq(columns.scale, 1), a, lerp(a, b, fraction))

    def along_row(chosen: Tensor) -> Tensor:
        row = p.gather(images, chosen, axis=1)
        before, after = (p.convert(p.gather(row, side, axis=2), F32) for side in (left, right))
        return blend(before, after, across[:, None])

    return blend(along_row(top), along_row(bottom), down[:, None, None])


@tf_op("ResizeBicubic")
def resize_bicubic(images: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    rows, columns = _stretches(images, height_and_width(size), align_corners, half_pixel_centers)
    return resample(images, rows.cubic(), columns.cubic())


@tf_op("ResizeArea")
def resize_area(images: Tensor, size: Tensor, *, align_corners: bool) -> Tensor:
    rows, columns = _stretches(images, height_and_width(size), align_corners, half_pixel_centers=False)
    return resample(images, rows.area(), columns.area())


def _define_gradient(name: str, filter_of: Callable[[Stretch], Filter]) -> None:
    @tf_op(name)
    def gradient(gradients: Tensor, original: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
        require_images(gradients)
        rows, columns = _stretches(original, gradients.shape[1:3], align_corners, half_pixel_centers)
        return resample_gradient(gradients, filter_of(rows), filter_of(columns), original)


_define_gradient("ResizeBilinearGrad", Stretch.linear)
_define_gradient("ResizeBicubicGrad", Stretch.cubic)
