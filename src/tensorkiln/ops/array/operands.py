"""Reading the operands that describe a result (shapes, counts, axes and paddings), and small changes of shape."""

from __future__ import annotations

from collections.abc import Sequence

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import STRING, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.primitives import Dims, Operand, Tensor

MOST_AXES = 64  # NumPy's limit


def require_rank(x: Tensor, rank: int, what: str) -> None:
    p.require(x.rank == rank, "{} must have rank {}, not shape {}", what, rank, x.shape)


def require_least_rank(x: Tensor, rank: int, what: str) -> None:
    p.require(x.rank >= rank, "{} must have rank {} or more, not shape {}", what, rank, x.shape)


def nonnegative(size: Dim, what: str) -> Dim:
    """Require that a size is not negative, and spell it so that later ops can prove as much."""
    p.require(size >= 0, "{} must not be negative, but is {}", what, size)
    return sizes.maximum(size, 0)


def scalar_size(x: Tensor, what: str) -> Dim:
    require_rank(x, 0, what)
    return p.size_of(x)


def count_of(x: Tensor, what: str) -> Dim:
    """The value of a scalar operand, which must not be negative."""
    return nonnegative(scalar_size(x, what), what)


def vector_sizes(x: Tensor, what: str) -> list[Dim]:
    """The values of a vector operand that has an entry for each axis of some tensor."""
    require_rank(x, 1, what)
    p.require(x.shape[0] <= MOST_AXES, "{} has {} entries, and the limit is {}", what, x.shape[0], MOST_AXES)
    return p.sizes_of(x)


def checked_shape(dims: Sequence[Dim]) -> Dims:
    """`dims` as a shape. Requires that no size is negative, and that the number of elements fits in int64."""
    shape = tuple(nonnegative(size, "a size") for size in dims)
    count: Dim = 1
    for size in shape:  # factor by factor, so that the test itself cannot overflow
        count *= size
        for amount in (size, count):
            p.require(sizes.fits_int64(amount), "the shape {} has too many elements", shape)
    return shape


def shape_from(x: Tensor, what: str = "the shape") -> Dims:
    return checked_shape(vector_sizes(x, what))


def amounts_from(x: Tensor, axes: int, what: str = "paddings") -> tuple[Dims, Dims]:
    """An `[axes, 2]` matrix as the amounts before and after each axis."""
    amounts = [nonnegative(amount, what) for amount in p.sizes_of(p.with_shape(x, (axes, 2), what))]
    return tuple(amounts[0::2]), tuple(amounts[1::2])


def with_leading_shape(x: Tensor, leading: Sequence[Dim], what: str) -> Tensor:
    """Require that the shape of `x` starts this way."""
    require_least_rank(x, len(leading), what)
    return p.with_shape(x, (*leading, *x.shape[len(leading) :]), what)


def zero(dtype: DType) -> Operand:
    return b"" if dtype == STRING else 0


def flatten(x: Tensor) -> Tensor:
    return p.reshape(x, [x.size])


def neighbours(x: Tensor) -> tuple[Tensor, Tensor]:
    """A vector without its last element, and without its first."""
    count = sizes.maximum(x.shape[0] - 1, 0)
    return p.slice(x, [0], [count]), p.slice(x, [x.shape[0] - count], [count])


def with_rank(x: Tensor, rank: int) -> Tensor:
    """`x` with axes of size 1 added at the end, so that it broadcasts along the leading axes of another tensor."""
    return p.reshape(x, (*x.shape, *[1] * (rank - x.rank)))


def pad_axis(x: Tensor, axis: int, before: Dim, after: Dim, fill: Operand = 0) -> Tensor:
    none = [0] * x.rank
    return p.pad(x, p.replaced(none, axis, before), p.replaced(none, axis, after), fill)


def resized(x: Tensor, size: Dim) -> Tensor:
    """`x` with its last axis cut to `size`, or padded to it with zeros."""
    return pad_axis(x, -1, 0, sizes.maximum(size - x.shape[-1], 0))[..., :size]


def along(vector: Tensor, x: Tensor, axis: int, what: str) -> Tensor:
    """A vector with one element for each index of an axis of `x`, shaped to broadcast against it."""
    return with_rank(p.with_shape(vector, [x.shape[axis]], what), x.rank - axis % x.rank)
