"""The points at which Winograd's method evaluates, the transforms that follow from them, and the choice among them.

In integers, the weights are scaled to whole numbers, sums wrap around, and the scale is divided out at the end. That
is exact if every transformed operand fits in 16 bits, and the scaled result, but for its odd factor, in 32.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln.codegen.llvm.builder import Reg
from tensorkiln.ir.dtypes import F32, I16, I64, U8, DType
from tensorkiln.ir.sizes import Dim, estimate

# The points are zero, infinity, and each of these with both signs. The pairs for floats lose the fewest digits.
_MAGNITUDES = {F32: ((1.0,), (0.625, 1.5)), I16: ((1.0,), (1.0, 2.0))}
_MOST_SCRATCH_BYTES = 720 << 10
_MEMORY_BYTES_PER_CYCLE = 4.5  # for each core, when weights do not fit in a cache
_FEWEST_CHANNELS = 8
_WIDEST_LIKELY_TILE = 64
_GREATEST_CODE = 255


class _Rates(NamedTuple):
    """Of a typical CPU that is given an input of some dtype. The first two are products in a cycle."""

    direct: int
    transformed: int
    lanes: int


_RATES = {F32: _Rates(16, 16, 8), I16: _Rates(22, 24, 8), U8: _Rates(120, 60, 16)}


class Scheme(NamedTuple):
    """`dtype` is that of the transformed input and weights."""

    magnitudes: tuple[float, ...]
    window: int
    dtype: DType

    @property
    def points(self) -> int:
        """The side of an input square."""
        return 2 * len(self.magnitudes) + 2

    @property
    def side(self) -> int:
        """The side of an output square."""
        return self.points - self.window + 1

    def most_squares(self, channels: int, columns: int = _WIDEST_LIKELY_TILE) -> int:
        """Each needs room for its channels, and for its row of a tile."""
        return _MOST_SCRATCH_BYTES // (self.points**2 * (channels * self.dtype.itemsize + columns * F32.itemsize))

    @property
    def _denominators(self) -> dict[float, float]:
        finite = [0.0, *(sign * magnitude for magnitude in self.magnitudes for sign in (1, -1))]
        return {x: math.prod(x - other for other in finite if other != x) for x in finite}

    @property
    def _scale(self) -> int:
        """Of the results along each axis."""
        return 1 if self.dtype == F32 else math.lcm(*map(round, self._denominators.values()))

    @property
    def _last_factor(self) -> int:
        """The part of the scale at infinity that is left to the output's transform, so that the weights fit."""
        return min(self._scale, 2)

    def _weight_transform(self) -> np.ndarray:
        rows = [x ** np.arange(self.window) / denominator for x, denominator in self._denominators.items()]
        return np.array([*rows, np.eye(self.window)[-1] / self._last_factor]) * self._scale

    @property
    def window_transform(self) -> np.ndarray:
        """`[points * points, window * window]`"""
        one_axis = self._weight_transform() if self.dtype == F32 else self._weight_transform().round()
        return np.kron(one_axis, one_axis).astype(F32)

    def transform_weights(self, kernel: np.ndarray) -> np.ndarray:
        """`[window, window, channels, outputs]` as `[points * points, channels * outputs]`."""
        taps = kernel.reshape(self.window**2, -1).astype(F32, copy=False)
        return np.asarray(self.window_transform @ taps, self.dtype)

    def is_exact_for(self, kernel: np.ndarray) -> bool:
        """For int8 weights, whatever the codes are."""
        gain = np.abs(self._weight_transform()).sum(1).max() ** 2
        greatest_sum = max(
            abs(half.sum((0, 1, 2), I64)).max() for half in (np.maximum(kernel, 0), np.minimum(kernel, 0))
        )
        return gain * 128 < 2**15 and int(greatest_sum) * _GREATEST_CODE * _even_part(self._scale) ** 2 < 2**31

    def evaluate(self, row: Sequence[Reg]) -> list[Reg]:
        """One axis of the input's transform. Two points of one magnitude share their even and odd parts."""
        everywhere = _even_polynomial(self.magnitudes)
        results = [_weighted(row[::2], everywhere)]
        for magnitude in self.magnitudes:
            others = _even_polynomial([other for other in self.magnitudes if other != magnitude])
            even, odd = _weighted(row[2::2], others), _weighted(row[1:-1:2], others)
            results += [_weighted([even, odd], [1, sign * magnitude]) for sign in (1, -1)]
        return [*results, _weighted(row[1::2], everywhere)]

    def interpolate(self, row: Sequence[Reg]) -> list[Reg]:
        """One axis of the output's transform."""
        pairs = list(zip(row[1:-1:2], row[2:-1:2], strict=True))
        parts = [[a + b for a, b in pairs], [a - b for a, b in pairs]]
        results = []
        for power in range(self.side):
            terms = [
                (part, magnitude**power) for part, magnitude in zip(parts[power % 2], self.magnitudes, strict=True)
            ]
            terms += [(row[0], 1.0)] * (power == 0) + [(row[-1], self._last_factor)] * (power == self.side - 1)
            results.append(_weighted(*zip(*terms, strict=True)))
        return results

    def unscaled(self, result: Reg) -> Reg:
        """An odd factor is divided out by its inverse modulo 2**32, which undoes the wrapping around too."""
        even = _even_part(self._scale) ** 2
        inverse = pow(self._scale**2 // even, -1, 2**32)
        result = result if inverse == 1 else result * inverse
        return result if even == 1 else result >> (even.bit_length() - 1)


def choose_scheme(pixels: Sequence[Dim], kernel: np.ndarray, inputs: DType) -> Scheme | None:
    """The fastest scheme for `[batch, height, width]` outputs, if it clearly beats a direct convolution.

    The choice is the same for every target that takes such `inputs`, so that one copy of the weights serves them all.
    """
    batch, height, width = estimate(pixels[0], unknown=1), estimate(pixels[1]), estimate(pixels[2])
    (_, window, channels, outputs), dtype = kernel.shape, F32 if inputs == F32 else I16
    if inputs not in _RATES or min(channels, outputs) < _FEWEST_CHANNELS or (dtype == I16 and channels % 2):
        return None
    rates, weights = _RATES[inputs], channels * outputs

    def cycles(scheme: Scheme) -> float:
        squares = batch * -(-height // scheme.side) * -(-width // scheme.side)
        transforms = 3.5 * (channels * dtype.itemsize / F32.itemsize + outputs) / rates.lanes
        compute = squares * (weights / rates.transformed + transforms)
        if kernel.dtype != dtype == F32:  # these stay bytes, and are transformed in each call
            compute += 2 * kernel.size / rates.transformed
        return scheme.points**2 * max(compute, weights * dtype.itemsize / _MEMORY_BYTES_PER_CYCLE)

    schemes = [Scheme(magnitudes, window, dtype) for magnitudes in _MAGNITUDES[dtype]]
    schemes = [each for each in schemes if 1 < each.side <= min(height, width) and each.most_squares(channels) >= 6]
    best = min((each for each in schemes if dtype == F32 or each.is_exact_for(kernel)), key=cycles, default=None)
    direct = kernel.size * max(batch * height * width / rates.direct, kernel.itemsize / _MEMORY_BYTES_PER_CYCLE)
    return best if best and cycles(best) < 0.85 * direct else None


def _even_part(number: int) -> int:
    return number & -number


def _weighted(values: Sequence[Reg], weights: Sequence[float]) -> Reg:
    terms = sorted(zip(weights, values, strict=True), key=lambda term: term[0] != 1)
    total = terms[0][1] if terms[0][0] == 1 else terms[0][1] * terms[0][0]
    for weight, value in terms[1:]:
        if weight == 1 or total.dtype != F32:
            total = total + (value if weight == 1 else value * weight)
        else:
            total = total.builder.multiply_add(value, weight, total)
    return total


def _even_polynomial(roots: Sequence[float]) -> list[float]:
    """The coefficients of the product of `x * x - root * root`, in rising powers of `x * x`."""
    return list(np.atleast_1d(np.poly(np.square(roots)))[::-1])
