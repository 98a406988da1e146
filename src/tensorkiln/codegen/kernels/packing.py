"""The layout in which tiles read a right-hand operand. It is the same on every target."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln.codegen.kernels.tiles import panel_columns
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I32, DType
from tensorkiln.ir.shapes import unflatten
from tensorkiln.ir.sizes import Dim, estimate


def pack_panels(matrices: np.ndarray, sums: DType) -> np.ndarray:
    """`[..., depth, columns]` as `[..., panels, depth, width]`, padded with zeros."""
    width = panel_columns(sums)
    padding = -matrices.shape[-1] % width
    padded = np.pad(matrices, [(0, 0)] * (matrices.ndim - 1) + [(0, padding)]) if padding else matrices
    return np.swapaxes(padded.reshape(*matrices.shape[:-1], padded.shape[-1] // width, width), -2, -3)


def packed_shape(shape: Sequence[Dim], sums: DType) -> tuple[Dim, Dim, int]:
    """`[panels, depth, width]`, for matrices of the shape `[batch, depth, columns]`."""
    width = panel_columns(sums)
    return shape[0] * sizes.ceil_div(shape[2], width), shape[1], width


def packed_offset(index: Sequence[Dim], shape: Sequence[Dim], sums: DType) -> Dim:
    """Where element `[batch, depth, column]` is."""
    (batch, depth, column), width = index, panel_columns(sums)
    panel = batch * sizes.ceil_div(shape[2], width) + column // width
    return (panel * shape[1] + depth) * width + column % width


class Groups(NamedTuple):
    """A depth cut into groups of neighbours in memory, along its last axes, the `run`.

    The last group of a run reaches back over the one before it, with weights of zero, so that nothing is read past it.
    """

    outer: tuple[int, ...]
    run: tuple[int, ...]
    size: int

    @classmethod
    def of(cls, depth: Sequence[Dim], size: int) -> Groups:
        """Channels that do not fill their groups run on into those of the next pixel."""
        shape = tuple(map(estimate, depth))
        cut = -1 if shape[-1] % size == 0 or shape[-1] > 8 * size else -2
        return cls(shape[:cut], shape[cut:], size)

    @property
    def length(self) -> int:
        return math.prod(self.run)

    @property
    def steps(self) -> tuple[int, ...]:
        return (*self.outer, -(-self.length // self.size))

    def _place(self, group: Dim, within: Dim) -> Dim:
        if self.length < self.size:
            return sizes.minimum(within, self.length - 1)
        start = group * self.size
        return (sizes.minimum(start, self.length - self.size) if self.length % self.size else start) + within

    def position(self, steps: Sequence[Dim], within: Dim) -> list[Dim]:
        """The index along the depth's axes."""
        return [*steps[:-1], *unflatten(self._place(steps[-1], within), self.run)]

    def words(self, matrices: np.ndarray) -> np.ndarray:
        """`[batch, depth, columns]` as `[batch, steps, columns]`, with a group in each word."""
        count, _, columns = matrices.shape
        runs = matrices.reshape(-1, self.length, columns)
        if spare := -self.length % self.size:
            at = self.length - self.length % self.size if self.length > self.size else self.length
            runs = np.insert(runs, [at] * spare, 0, axis=1)
        grouped = np.ascontiguousarray(runs.reshape(count, -1, self.size, columns).swapaxes(2, 3))
        return grouped.view(I32)[..., 0]
