"""Which weights, and which squares of an image, Winograd's method may take in floats.

Every output of a square picks up rounding errors from all of the square's input, not only from its own window. With
ordinary numbers those hide among the window's own errors. They show where a plain sum would be exact, as with weights
that are whole numbers or masked, and where a window is far fainter than the rest of its square, or blank.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tensorkiln.codegen.kernels.loops import combine_lanes
from tensorkiln.codegen.kernels.tiles import vector_runs
from tensorkiln.codegen.kernels.winograd_schemes import Scheme
from tensorkiln.codegen.llvm.builder import Reg
from tensorkiln.codegen.llvm.indices import Indices
from tensorkiln.ir.dtypes import BOOL, F32, F64, I8, DType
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
_LONGEST_CHAIN = 3  # of multiply-adds that wait for each other

# Loads, at a row and a column of a square and from a first channel, so many channels.
Pixels: TypeAlias = Callable[[Dim, Dim, Dim, int], Reg]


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
    """Emits the test of one square after another: whether no window is much fainter than the whole.

    A pixel's *energy* is the sum of its channels' squares, each times its gain. Every window holds one of the four
    central pixels, so their energies and the square's nearly always settle it, at a multiply-add for each vector of the
    input. Only if they leave doubt is every pixel measured, in float64.

    A square's last columns are the first of its neighbour on the right, so their energy is carried over to that one.
    """

    indices: Indices
    scheme: Scheme
    channels: int
    lanes: int
    gains: Callable[[Dim, int], Reg]  # loads, from a first channel, so many channels

    def __post_init__(self) -> None:
        b = self.indices.builder
        self._carried = b.variable(b.constant(0, F32, self.lanes))

    def passes(self, pixel: Pixels, is_neighbour: Reg) -> Reg:
        """`is_neighbour` says whether the square lies one whole side to the right of the last that was tested."""
        b = self.indices.builder
        verdict = b.variable(self._passes_at_a_glance(pixel, is_neighbour))
        with b.when(~verdict.get()):
            verdict.set(self._passes_closer_look(pixel))
        return verdict.get()

    def _passes_at_a_glance(self, pixel: Pixels, is_neighbour: Reg) -> Reg:
        points, side = range(self.scheme.points), self.scheme.side
        middle = points[len(points) // 2 - 1 : len(points) // 2 + 1]
        # Nothing is carried where squares overlap so far that the first columns and the last are not distinct.
        shared = points[side:] if len(points) <= 2 * side else points[:0]
        first, between = points[: len(shared)], points[len(shared) : len(points) - len(shared)]
        with self.indices.builder.when(~is_neighbour):
            self._carried.set(*self._energies(pixel, [list(itertools.product(points, first))], F32))
        groups = [list(itertools.product(points, columns)) for columns in (between, shared)]
        own, last, *central = self._energies(pixel, [*groups, *([at] for at in itertools.product(middle, middle))], F32)
        whole = self._carried.get() + own + last
        self._carried.set(last)
        return _is_even(_total(whole), [_four_totals(central)])

    def _passes_closer_look(self, pixel: Pixels) -> Reg:
        e, b = self.indices, self.indices.builder
        points, window, side = self.scheme.points, self.scheme.window, self.scheme.side
        energies = b.stack(points**2 * F64.itemsize)
        total, faintest = b.variable(b.constant(0, F64)), b.variable(b.constant(np.inf, F64))

        def energy_at(row: Dim, column: Dim) -> Reg:
            return e.address(energies, row * points + column, F64.itemsize)

        with e.loop(0, points) as y, e.loop(0, points) as x:
            energy = _total(*self._energies(pixel, [[(y, x)]], F64))
            b.store(energy_at(y, x), energy)
            total.set(total.get() + energy)
            faintest.set(b.select((energy > 0.0) & (energy < faintest.get()), energy, faintest.get()))
        strips = [
            functools.reduce(operator.add, (b.load(energy_at(row, column), F64, side) for column in range(window)))
            for row in range(points)
        ]
        whole, windows = total.get(), [functools.reduce(operator.add, strips[at : at + window]) for at in range(side)]
        return whole.eq(0.0) | (_is_even(whole, windows) & (faintest.get() * _MOST_PIXEL_RATIO >= whole))

    def _energies(self, pixel: Pixels, groups: Sequence[Sequence[tuple[Dim, Dim]]], dtype: DType) -> list[Reg]:
        """The energy of each group of pixels, as a vector whose lanes are still to be added up."""
        b = self.indices.builder
        sums = [b.variable(b.constant(0, dtype, self.lanes)) for _ in groups]
        for start, width in vector_runs(self.indices, self.channels, self.lanes):
            gains = _padded(self.gains(start, width).cast("fpext", dtype), self.lanes)
            for total, group in zip(sums, groups, strict=True):
                if values := [pixel(y, x, start, width).cast("fpext", dtype) for y, x in group]:
                    total.set(b.multiply_add(_padded(_sum_of_squares(values), self.lanes), gains, total.get()))
        return [total.get() for total in sums]


def _sum_of_squares(values: Sequence[Reg]) -> Reg:
    """A long sum is taken in halves, whose multiply-adds can overlap."""
    if len(values) > _LONGEST_CHAIN:
        return _sum_of_squares(values[::2]) + _sum_of_squares(values[1::2])
    first, *rest = values
    return functools.reduce(lambda total, x: x.builder.multiply_add(x, x, total), rest, first * first)


def _padded(vector: Reg, lanes: int) -> Reg:
    if vector.lanes == lanes:
        return vector
    zero = vector.builder.constant(0, vector.dtype)
    return vector.builder.vector([vector.lane(at) if at < vector.lanes else zero for at in range(lanes)])


def _total(vector: Reg) -> Reg:
    return combine_lanes("add", [vector])


def _four_totals(vectors: Sequence[Reg]) -> Reg:
    """The totals of four vectors, as one vector. Folded together, they take half the instructions."""
    b, width = vectors[0].builder, vectors[0].lanes
    even = [block + at for block in range(0, width, 4) for at in (0, 2, width, width + 2)]

    def fold(first: Reg, second: Reg) -> Reg:
        return b.shuffle(first, even, second) + b.shuffle(first, [at + 1 for at in even], second)

    blocks = fold(fold(vectors[0], vectors[1]), fold(vectors[2], vectors[3]))
    return functools.reduce(operator.add, (b.shuffle(blocks, range(at, at + 4)) for at in range(0, width, 4)))


def _is_even(whole: Reg, parts: Sequence[Reg]) -> Reg:
    """Whether no part has much less energy than the whole. A NaN or an infinity makes it false."""
    enough = functools.reduce(operator.and_, (part >= whole * (1 / _MOST_WINDOW_RATIO) for part in parts))
    in_range = (whole > _LEAST_ENERGY) & (whole < _GREATEST_ENERGY)
    return in_range & whole.builder.instruction(f"vector.reduce.and.v{enough.lanes}i1", BOOL, 1, enough)
