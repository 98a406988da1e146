"""What the image ops share: checks on their operands, and resampling along one axis."""

from __future__ import annotations

from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F32, I32
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_rank, with_rank
from tensorkiln.primitives import Dims, Tensor


def require_images(images: Tensor) -> None:
    require_rank(images, 4, "images")
    for size in images.shape[1:]:
        p.require(size >= 1, "images of shape {} are empty", images.shape)


def height_and_width(size: Tensor, what: str = "size", least: int = 1) -> Dims:
    space = tuple(p.sizes_of(p.with_shape(size, [2], what)))
    for count in space:
        p.require(count >= least, "{} must be at least {} each way, not {}", what, least, space)
    return space


def as_index(whole: Tensor, size: Dim) -> Tensor:
    """Floats that are whole numbers as indices, each clamped into an axis."""
    return p.convert(p.clip(whole, 0, size - 1), I32)


def lerp(a: Tensor, b: Tensor, fraction: Tensor) -> Tensor:
    return a + (b - a) * fraction


class Filter(NamedTuple):
    """Output `i` is the sum over `j` of `weights[i, j]` times the input at `indices[i, j]`.

    `is_read` is false for a tap that only fills up a row, which must not bring in an infinity or a NaN. A tap that
    TensorFlow reads does so even if its weight is zero.
    """

    indices: Tensor
    weights: Tensor
    is_read: Tensor | None = None

    def apply(self, x: Tensor, axis: int) -> Tensor:
        return p.reduce_sum(self._weigh(p.convert(p.gather(x, self.indices, axis=axis), F32), axis), axis + 1)

    def transposed(self, gradients: Tensor, axis: int, size: Dim) -> Tensor:
        """The gradient of `apply` for an input with `size` elements along the axis."""
        gradients = p.move_axis(gradients, axis, 0)
        zeros = p.zeros((size, *gradients.shape[1:]), F32)
        return p.move_axis(p.scatter(zeros, self._weigh(gradients[:, None], 0), self.indices, combine="add"), 0, axis)

    def _weigh(self, values: Tensor, axis: int) -> Tensor:
        terms = values * with_rank(self.weights, values.rank - axis)
        return terms if self.is_read is None else p.select(with_rank(self.is_read, values.rank - axis), terms, 0)


def resample(images: Tensor, rows: Filter, columns: Filter) -> Tensor:
    return columns.apply(rows.apply(images, 1), 2)


def resample_gradient(gradients: Tensor, rows: Filter, columns: Filter, original: Tensor) -> Tensor:
    wanted = (original.shape[0], *gradients.shape[1:3], original.shape[3])
    gradients = p.convert(p.with_shape(gradients, wanted, "gradients"), F32)
    total = rows.transposed(columns.transposed(gradients, 2, original.shape[2]), 1, original.shape[1])
    return p.convert(total, original.dtype)
