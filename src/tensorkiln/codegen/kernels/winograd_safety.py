"""Which weights, and which squares of an image, Winograd's method may take in floats.

Every output of a square picks up rounding errors from all of the square's input, not only from its own window. With
ordinary numbers those hide among the window's own errors. They show where a plain sum would be exact, as with weights
that are whole numbers or masked, and where a window is far fainter than the rest of its square, or blank.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tensorkiln.codegen.kernels.loops import combine_lanes
from tensorkiln.codegen.kernels.tiles import vector_runs
from tensorkiln.codegen.kernels.winograd_schemes import Scheme
from tensorkiln.codegen.llvm.builder import Reg
from tensorkiln.codegen.llvm.indices import Indices
from tensorkiln.ir.dtypes import F32, F64, I8, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.passes.primitive.regrouping import has_few_values, has_structure

_MOST_CHANCE_ZEROS = 1e-4  # as a share of float weights: float16 rounds a few to zero
# A square's energy over its faintest window's. It is about 4 in even data, and errors grow with its square root.
_MOST_WINDOW_RATIO = 1024.0
# The same over its faintest pixel's, blank ones aside. This finds an outlier that lies in every window.
_MOST_PIXEL_RATIO = 16 * _MOST_WINDOW_RATIO
# Within these limits nothing overflows or underflows on the way.
_LEAST_WEIGHT, _GREATEST_WEIGHT = 1e-12, 1e12
_LEAST_ENERGY, _GREATEST_ENERGY = 1e-30, 1e36
_LEAST_GAIN = 1e-30


def are_ordinary(kernel: np.ndarray) -> bool:
    """Whether weights `[window, window, channels, outputs]`, as floats or as int8 codes of floats, have no structure.

    A channel or an output that has only zeros does no harm: its transform is exactly zero too.
    """
    magnitudes = np.abs(kernel.reshape(-1, *kernel.shape[2:]), dtype=F32)
    peaks = magnitudes.max(0)
    if not _LEAST_WEIGHT < peaks.max() < _GREATEST_WEIGHT:
        return False
    if not peaks.all():
        magnitudes = magnitudes[:, peaks.any(1)][:, :, peaks.any(0)]
    columns = magnitudes.reshape(-1, magnitudes.shape[-1])
    if not magnitudes.all() and _has_deliberate_zeros(magnitudes, kernel.dtype):
        return False
    return not (has_few_values(columns) if kernel.dtype == I8 else has_structure(columns))


def _has_deliberate_zeros(magnitudes: np.ndarray, dtype: DType) -> bool:
    """Whether weights `[taps, channels, outputs]` have zeros from a mask or from pruning, not only from rounding."""
    is_zero = magnitudes == 0
    if is_zero.all(1).any() or is_zero.all(2).any():
        return True
    if dtype == I8:  # rounding makes no more zeros than ones
        return bool(np.count_nonzero(is_zero) > np.count_nonzero(magnitudes == 1))
    return bool(is_zero.mean() > _MOST_CHANCE_ZEROS or is_zero.sum(0).max() > 1)


def channel_gains(kernel: np.ndarray) -> np.ndarray:
    """How much the square of each input channel counts towards the outputs, relative to the one that counts most."""
    energies = np.square(kernel, dtype=F32).sum((0, 1), F64)
    shares = (energies / np.maximum(energies.sum(0), np.finfo(F64).tiny)).sum(1)
    return np.maximum(shares / shares.max(), _LEAST_GAIN).astype(F32)


@dataclass
class RangeTest:
    """Emits the test of one square: whether no window is much fainter than the whole.

    A pixel's *energy* is the sum of its channels' squares, each times its gain. Every window holds one of the four
    central pixels, so their energies and the square's nearly always settle it, at a multiply-add for each vector of the
    input. Only if they leave doubt is every pixel measured, in float64.
    """

    indices: Indices
    scheme: Scheme
    channels: int
    lanes: int
    pixel: Callable[[Dim, Dim, Dim, int], Reg]  # loads at a row and a column, from a first channel, so many channels
    gains: Callable[[Dim, int], Reg]  # likewise, from a first channel

    def passes(self) -> Reg:
        b = self.indices.builder
        verdict = b.variable(self._passes_at_a_glance())
        with b.when(~verdict.get()):
            verdict.set(self._passes_closer_look())
        return verdict.get()

    def _passes_at_a_glance(self) -> Reg:
        points = range(self.scheme.points)
        middle = points[len(points) // 2 - 1 : len(points) // 2 + 1]

        def squares(start: Dim, width: int) -> list[Reg]:
            central = [_sum_of_squares([self.pixel(y, x, start, width)]) for y in middle for x in middle]
            rows = [
                [self.pixel(y, x, start, width) for x in points if not (y in middle and x in middle)] for y in points
            ]
            return [functools.reduce(operator.add, [*central, *map(_sum_of_squares, rows)]), *central]

        whole, *central = self._energies(squares, 5, F32)
        return _is_even(whole, central)

    def _passes_closer_look(self) -> Reg:
        e, b = self.indices, self.indices.builder
        points, window, side = self.scheme.points, self.scheme.window, self.scheme.side
        energies = b.stack(points**2 * F64.itemsize)
        total, faintest = b.variable(b.constant(0, F64)), b.variable(b.constant(np.inf, F64))

        def energy_at(row: Dim, column: Dim) -> Reg:
            return e.address(energies, row * points + column, F64.itemsize)

        with e.loop(0, points) as y, e.loop(0, points) as x:
            (energy,) = self._energies(
                lambda *run: [_sum_of_squares([self.pixel(y, x, *run).cast("fpext", F64)])], 1, F64
            )
            b.store(energy_at(y, x), energy)
            total.set(total.get() + energy)
            faintest.set(b.select((energy > 0.0) & (energy < faintest.get()), energy, faintest.get()))
        strips = [
            functools.reduce(operator.add, (b.load(energy_at(row, column), F64, side) for column in range(window)))
            for row in range(points)
        ]
        whole, windows = total.get(), [functools.reduce(operator.add, strips[at : at + window]) for at in range(side)]
        return whole.eq(0.0) | (_is_even(whole, windows) & (faintest.get() * _MOST_PIXEL_RATIO >= whole))

    def _energies(self, squares: Callable[[Dim, int], list[Reg]], count: int, dtype: DType) -> list[Reg]:
        """The sums over all channels, with their gains, of the `count` vectors that `squares` gives for some."""
        b, widths = self.indices.builder, sorted({min(self.channels, self.lanes), self.channels % self.lanes} - {0})
        sums = [{width: b.variable(b.constant(0, dtype, width)) for width in widths} for _ in range(count)]
        for start, width in vector_runs(self.indices, self.channels, self.lanes):
            gains = self.gains(start, width).cast("fpext", dtype)
            for parts, square in zip(sums, squares(start, width), strict=True):
                parts[width].set(b.multiply_add(square, gains, parts[width].get()))
        return [combine_lanes("add", [part.get() for part in parts.values()]) for parts in sums]


def _sum_of_squares(values: Sequence[Reg]) -> Reg:
    first, *rest = values
    return functools.reduce(lambda total, x: x.builder.multiply_add(x, x, total), rest, first * first)


def _is_even(whole: Reg, parts: Sequence[Reg]) -> Reg:
    """Whether no part has much less energy than the whole. A NaN or an infinity makes it false."""
    enough = functools.reduce(operator.and_, (part >= whole * (1 / _MOST_WINDOW_RATIO) for part in parts))
    in_range = (whole > _LEAST_ENERGY) & (whole < _GREATEST_ENERGY)
    return functools.reduce(operator.and_, map(enough.lane, range(enough.lanes)), in_range)
