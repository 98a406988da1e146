"""Ops that build, read and overwrite the diagonals of matrices."""

from __future__ import annotations

from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I32
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import flatten, require_least_rank, require_rank, scalar_size, zero
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Operand, Tensor

_ALL_LEFT = "LEFT_LEFT"  # the alignment of the versions that offer no choice


def _offsets(rows: Dim, columns: Dim) -> Tensor:
    """The diagonal that each element is on: 0 is the main one, and those above it are positive."""
    return p.positions((rows, columns), 1, I32) - p.positions((rows, columns), 0, I32)


@tf_op("MatrixBandPart", "BatchMatrixBandPart")
def matrix_band_part(input: Tensor, num_lower: Tensor, num_upper: Tensor) -> Tensor:
    require_least_rank(input, 2, "the input")
    rows, columns = input.shape[-2:]
    lower, upper = scalar_size(num_lower, "num_lower"), scalar_size(num_upper, "num_upper")
    p.require(lower <= rows, "num_lower {} exceeds the {} rows", lower, rows)
    p.require(upper <= columns, "num_upper {} exceeds the {} columns", upper, columns)
    offsets = _offsets(rows, columns)
    kept = (offsets >= -sizes.if_negative(lower, rows, lower)) & (offsets <= sizes.if_negative(upper, columns, upper))
    return p.select(kept, input, zero(input.dtype))


class _Band(NamedTuple):
    """The diagonals from `lower` to `upper`. Packed, each is a row, the uppermost first; a single one has no such axis.

    `align` says on which side short rows are put: first for those above the main diagonal, then for those below.
    """

    lower: int = 0
    upper: int = 0
    align: str = _ALL_LEFT

    @property
    def stacked(self) -> tuple[int, ...]:
        """The shape of the axis that counts the packed diagonals: empty if there is only one."""
        return () if self.lower == self.upper else (self.upper - self.lower + 1,)

    def longest(self, rows: Dim, columns: Dim) -> Dim:
        """The length of the packed rows. Requires that the matrix has these diagonals."""
        for offset in {self.lower, self.upper} - {0}:
            for fact in (-rows < offset, offset < columns):
                p.require(fact, "a matrix of shape {} has no diagonal {}", (rows, columns), offset)
        return sizes.maximum(sizes.minimum(rows + min(self.upper, 0), columns - max(self.lower, 0)), 0)

    def indent(self, offsets: Tensor, rows: Dim, columns: Dim) -> Tensor:
        """How much padding comes before each diagonal in its packed row."""
        above, below = (side == "RIGHT" for side in self.align.split("_"))
        if not self.stacked:
            return p.constant(0, I32)
        lengths = p.minimum(rows + p.minimum(offsets, 0), columns - p.maximum(offsets, 0))
        to_the_right = p.select(offsets >= 0, p.constant(above), below)
        return p.select(to_the_right, self.longest(rows, columns) - lengths, 0)


def _band_from(k: Tensor, align: str) -> _Band:
    known = align in ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")
    p.require(known, "unknown alignment '{}'", align)
    p.require(k.rank <= 1 and p.static(k.size) in (1, 2), "k must hold one or two numbers, not shape {}", k.shape)
    offsets = p.ints_of(k)
    p.require(offsets[0] <= offsets[-1], "the diagonals {} are not in ascending order", offsets)
    return _Band(offsets[0], offsets[-1], align)


def _pack(x: Tensor, band: _Band, padding: Operand) -> Tensor:
    """The band's diagonals of each matrix, as rows that are filled up with `padding`."""
    require_least_rank(x, 2, "the input")
    rows, columns = x.shape[-2:]
    shape = (*band.stacked, band.longest(rows, columns))
    offsets = band.upper - p.positions(shape, 0, I32) if band.stacked else p.constant(band.upper, I32)
    along = p.iota(shape[-1], I32) - band.indent(offsets, rows, columns)
    row, column = along - p.minimum(offsets, 0), along + p.maximum(offsets, 0)
    picked = p.gather(x, row, column, axis=-2)
    return p.select((along >= 0) & (row < rows) & (column < columns), picked, padding) if band.stacked else picked


def _unpack(diagonal: Tensor, band: _Band, background: Tensor) -> Tensor:
    """The matrices of `background`, with the band's diagonals replaced by the packed ones."""
    require_least_rank(background, 2, "the input")
    *batch, rows, columns = background.shape
    diagonal = p.with_shape(diagonal, (*batch, *band.stacked, band.longest(rows, columns)), "diagonals")
    offsets = _offsets(rows, columns)
    along = p.positions((rows, columns), 0, I32) + p.minimum(offsets, 0) + band.indent(offsets, rows, columns)
    picked = p.gather(diagonal, *([band.upper - offsets] if band.stacked else []), along, axis=len(batch))
    return p.select((offsets >= band.lower) & (offsets <= band.upper), picked, background)


@tf_op("MatrixDiag", "BatchMatrixDiag")
def matrix_diag(diagonal: Tensor) -> Tensor:
    require_least_rank(diagonal, 1, "the diagonal")
    size = diagonal.shape[-1]
    return p.select(p.eq(_offsets(size, size), 0), p.expand_dims(diagonal, -2), zero(diagonal.dtype))


@tf_op("MatrixDiagV2", "MatrixDiagV3")
def matrix_diag_v3(
    diagonal: Tensor, k: Tensor, num_rows: Tensor, num_cols: Tensor, padding_value: Tensor, *, align: str = _ALL_LEFT
) -> Tensor:
    band = _band_from(k, align)
    require_least_rank(diagonal, 1 + len(band.stacked), "the diagonals")
    require_rank(padding_value, 0, "padding_value")
    least = (diagonal.shape[-1] - min(band.upper, 0), diagonal.shape[-1] + max(band.lower, 0))
    given = (scalar_size(num_rows, "num_rows"), scalar_size(num_cols, "num_cols"))
    is_open = [p.decide(sizes.equal(size, -1)) for size in given]
    if all(is_open):
        shape = [sizes.maximum(*least)] * 2
    else:
        shape = [least[axis] if is_open[axis] else given[axis] for axis in (0, 1)]
    for size, needed in zip(shape, least, strict=True):
        p.require(size >= needed, "the diagonals need a matrix of shape {}, not {}", least, shape)
    batch = diagonal.shape[: -1 - len(band.stacked)]
    background = p.broadcast(padding_value, (*batch, *shape))
    if shape != [diagonal.shape[-1]] * 2 and p.decide(diagonal.shape[-1] <= 0):
        return background  # an empty diagonal may lie just outside the matrix
    return _unpack(diagonal, band, background)


@tf_op("MatrixDiagPart", "BatchMatrixDiagPart")
def matrix_diag_part(input: Tensor) -> Tensor:
    return _pack(input, _Band(), zero(input.dtype))


@tf_op("MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diag_part_v3(input: Tensor, k: Tensor, padding_value: Tensor, *, align: str = _ALL_LEFT) -> Tensor:
    require_rank(padding_value, 0, "padding_value")
    return _pack(input, _band_from(k, align), padding_value)


@tf_op("MatrixSetDiag", "BatchMatrixSetDiag")
def matrix_set_diag(input: Tensor, diagonal: Tensor) -> Tensor:
    return _unpack(diagonal, _Band(), input)


@tf_op("MatrixSetDiagV2", "MatrixSetDiagV3")
def matrix_set_diag_v3(input: Tensor, diagonal: Tensor, k: Tensor, *, align: str = _ALL_LEFT) -> Tensor:
    return _unpack(diagonal, _band_from(k, align), input)


@tf_op("Diag")
def diag(diagonal: Tensor) -> Tensor:
    require_least_rank(diagonal, 1, "the diagonal")
    return p.reshape(matrix_diag(flatten(diagonal)), diagonal.shape * 2)


@tf_op("DiagPart")
def diag_part(input: Tensor) -> Tensor:
    p.require(input.rank > 0 and input.rank % 2 == 0, "the rank must be even and positive, not {}", input.rank)
    half = input.shape[: input.rank // 2]
    square = p.reshape(p.with_shape(input, half * 2), [sizes.product(half)] * 2)
    return p.reshape(matrix_diag_part(square), half)
