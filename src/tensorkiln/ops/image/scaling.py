"""ScaleAndTranslate: resampling with a choice of kernels, which widen to antialias when an image shrinks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I64
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.image.sampling import (
    Filter,
    as_index,
    height_and_width,
    require_images,
    resample,
    resample_gradient,
)
from tensorkiln.ops.math.floats import rounded_product
from tensorkiln.primitives import Dims, Tensor

_NEGLIGIBLE_WEIGHT = 1000 * float(np.finfo(np.float32).tiny)


def _lanczos(radius: int, d: Tensor) -> Tensor:
    angle = math.pi * d
    lobes = radius * p.sin(angle) * p.sin(angle / radius) / (angle * angle)
    return p.select(d > radius, 0, p.select(d <= 1e-3, 1, lobes))


def _gaussian(d: Tensor) -> Tensor:
    return p.select(d >= 1.5, 0, p.exp(-2 * d * d))


def _box(d: Tensor) -> Tensor:
    return p.select(d < 0.5, 1, p.select(p.eq(d, 0.5), 0.5, p.constant(0, F32)))


def _triangle(d: Tensor) -> Tensor:
    return p.maximum(1 - d, 0)


def _keys_cubic(d: Tensor) -> Tensor:
    near, far = (1.5 * d - 2.5) * d * d + 1, ((-0.5 * d + 2.5) * d - 4) * d + 2
    return p.select(d >= 2, 0, p.select(d >= 1, far, near))


def _mitchell_cubic(d: Tensor) -> Tensor:
    near, far = (7 / 6 * d - 2) * d * d + 8 / 9, ((-7 / 18 * d + 2) * d - 10 / 3) * d + 16 / 9
    return p.select(d >= 2, 0, p.select(d >= 1, far, near))


# Each kernel's radius, and its weight as a function of distance.
_KERNELS: dict[str, tuple[float, Callable[[Tensor], Tensor]]] = {
    **{f"lanczos{radius}": (radius, functools.partial(_lanczos, radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, _gaussian),
    "box": (1, _box),
    "triangle": (1, _triangle),
    "keyscubic": (2, _keys_cubic),
    "mitchellcubic": (2, _mitchell_cubic),
}


def _filter(old: Dim, new: Dim, scale: Tensor, translation: Tensor, kernel_type: str, antialias: bool) -> Filter:
    """The filter along one axis. Like TensorFlow's, every output reads as many pixels as the widest one needs."""
    radius, kernel = _KERNELS[kernel_type]
    step = 1 / scale
    widening = p.maximum(step, 1) if antialias else p.constant(1, F32)
    reach = rounded_product(widening, radius)
    centres = (rounded_product(p.iota(new, F32) + 0.5, step) - rounded_product(step, translation))[:, None]
    is_inside = (centres >= 0) & (centres <= old)
    first = p.select(is_inside, p.clip(p.ceil(centres - reach - 0.5), 0, old - 1), 0)
    last = p.clip(p.floor(centres + reach - 0.5), 0, old - 1)
    most = sizes.clamp(p.size_of(p.convert(p.minimum(2 * p.ceil(reach) + 1, old), I64)), 1, old)
    taps = first + p.iota(most, F32)
    weights = p.select(taps <= last, kernel(abs((taps + 0.5 - centres) * (1 / widening))), 0)
    total = p.reduce_sum(weights, 1, keepdims=True)
    weights = p.select(is_inside & (abs(total) >= _NEGLIGIBLE_WEIGHT), weights / total, 0)
    return Filter(as_index(taps, old), weights, is_read=taps < old)


def _filters(
    images: Tensor, space: Dims, scale: Tensor, translation: Tensor, kernel_type: str, antialias: bool
) -> tuple[Filter, Filter]:
    require_images(images)
    kernel_type = kernel_type.lower()
    p.require(kernel_type in _KERNELS, "unknown kernel type {}", kernel_type)
    scale, translation = p.with_shape(scale, [2], "scale"), p.with_shape(translation, [2], "translation")
    p.check(scale > 0, "scale must be positive")
    rows, columns = (
        _filter(images.shape[axis + 1], space[axis], scale[axis], translation[axis], kernel_type, antialias)
        for axis in range(2)
    )
    return rows, columns


@tf_op("ScaleAndTranslate")
def scale_and_translate(
    images: Tensor, size: Tensor, scale: Tensor, translation: Tensor, *, kernel_type: str, antialias: bool
) -> Tensor:
    return resample(images, *_filters(images, height_and_width(size), scale, translation, kernel_type, antialias))


@tf_op("ScaleAndTranslateGrad")
def scale_and_translate_grad(
    gradients: Tensor, original: Tensor, scale: Tensor, translation: Tensor, *, kernel_type: str, antialias: bool
) -> Tensor:
    require_images(gradients)
    filters = _filters(original, gradients.shape[1:3], scale, translation, kernel_type, antialias)
    # TensorFlow drops the weights of zero when it transposes a filter.
    rows, columns = (each._replace(is_read=p.ne(each.weights, 0)) for each in filters)
    return resample_gradient(gradients, rows, columns, original)
