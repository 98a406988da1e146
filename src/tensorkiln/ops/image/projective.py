"""Projective transforms, which rotate, shear, shift and zoom images."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I32
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_rank
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.image.sampling import as_index, height_and_width
from tensorkiln.ops.math.floats import round_half_away, rounded_product
from tensorkiln.primitives import Tensor


def _fold(at: Tensor, size: Dim, fill_mode: str) -> Tensor:
    """Bring coordinates that are outside an axis back into it."""
    if fill_mode == "CONSTANT":
        return at
    if fill_mode == "REFLECT":
        period = 2 * size
        turned = p.rem(at, period)
        before = p.select(turned < -size, turned + period, -turned - 1)
        at = p.select(at < 0, before, p.select(turned >= size, period - turned - 1, turned))
    elif fill_mode == "WRAP":
        # TensorFlow counts turns of `size - 1` pixels, and then takes off `size` for each.
        turns = p.floor(abs(at) / sizes.maximum(size - 1, 1))
        at = p.select(at < 0, at + (turns + 1) * size, p.select(at > size - 1, at - turns * size, at))
    return p.clip(at, 0, size - 1)


@tf_op("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(
    images: Tensor,
    transforms: Tensor,
    output_shape: Tensor,
    fill_value: Tensor | None = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> Tensor:
    p.require(interpolation in ("NEAREST", "BILINEAR"), "unknown interpolation {}", interpolation)
    p.require(fill_mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"), "unknown fill mode {}", fill_mode)
    require_rank(images, 4, "images")
    require_rank(transforms, 2, "transforms")
    batch, height, width, _ = images.shape
    count = transforms.shape[0]
    enough = sizes.any_of(sizes.equal(count, 1), sizes.equal(count, batch))
    p.require(enough, "there are {} transforms for {} images", count, batch)
    # Gathering clamps its indices, so a single transform serves every image.
    transforms = p.gather(p.with_shape(transforms, (count, 8), "transforms"), p.iota(batch))
    fill = p.convert(p.constant(0) if fill_value is None else p.with_shape(fill_value, (), "fill_value"), images.dtype)

    rows, columns = (p.iota(size, F32) for size in height_and_width(output_shape, "output_shape"))
    matrix = p.unstack(transforms[..., None, None], 1)

    def linear(first: int) -> Tensor:
        return rounded_product(matrix[first], columns) + rounded_product(matrix[first + 1], rows[:, None])

    depth = linear(6) + 1
    x = _fold((linear(0) + matrix[2]) / depth, width, fill_mode)
    y = _fold((linear(3) + matrix[5]) / depth, height, fill_mode)

    def pixel(y: Tensor, x: Tensor) -> Tensor:
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        values = p.gather(images, p.iota(batch, I32)[:, None, None], as_index(y, height), as_index(x, width))
        return p.select(inside[..., None], values, fill)

    def blend(at: Tensor, before: Tensor, after: Tensor) -> Tensor:
        at = at[..., None]
        first = rounded_product(p.floor(at) + 1 - at, p.convert(before, F32))
        return first + rounded_product(at - p.floor(at), p.convert(after, F32))

    if interpolation == "NEAREST":
        values = pixel(round_half_away(y), round_half_away(x))
    else:
        top, left = p.floor(y), p.floor(x)
        upper, lower = (blend(x, pixel(row, left), pixel(row, left + 1)) for row in (top, top + 1))
        values = p.convert(blend(y, upper, lower), images.dtype)
    return p.select(p.eq(depth, 0)[..., None], fill, values)
