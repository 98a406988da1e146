"""The discrete Fourier transform along the last axis, in O(n log n).

Short transforms are products with a DFT matrix, which run at the speed of `dot`. Longer ones split into those by
Cooley and Tukey's method, and a large prime length becomes a convolution by Bluestein's.
"""

from __future__ import annotations

import math

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ops.array.operands import resized
from tensorkiln.primitives import Tensor

# Up to this length, a matrix product costs less than the passes over memory that splitting adds.
_LONGEST_DIRECT = 64
_LARGEST_RADIX = 32


def _roots(exponents: np.ndarray, order: int) -> np.ndarray:
    """exp(-2πi exponents / order), with exact zeros on the axes."""
    roots = np.exp(-2j * np.pi * (np.arange(order) / order))
    parts = roots.view(np.float64)
    parts[np.abs(parts) < 1e-15] = 0
    return roots[exponents % order]


def _powers(rows: int, columns: int, order: int) -> np.ndarray:
    return _roots(np.outer(np.arange(rows), np.arange(columns)), order)


def _by_matrix(x: Tensor, count: int) -> Tensor:
    """The transform as one real matrix product, which gives the real parts and then the imaginary ones."""
    length = p.static(x.shape[-2])
    roots = _powers(count, length, length)
    matrix = np.vstack([roots.real, roots.imag])
    if dtypes.is_complex(x.dtype):
        x = p.concat([p.real(x), p.imag(x)], -2)
        matrix = np.hstack([matrix, np.vstack([-roots.imag, roots.real])])
    if x.shape[-1] == 1:  # lone columns are no work for vectors, so they become the rows of one product
        product = p.dot(x[None, ..., 0], p.constant(matrix.T, x.dtype))[0, ..., None]
    else:
        product = p.dot(p.constant(matrix, x.dtype), x)
    return p.complex(product[..., :count, :], product[..., count:, :])


def _by_splitting(x: Tensor, count: int, radix: int) -> Tensor:
    """Cooley and Tukey's step, in Stockham's order: the rows widen by the radix, and frequencies come out sorted."""
    batch, length, width = x.shape[:-2], p.static(x.shape[-2]), x.shape[-1]
    rest, rounds = length // radix, -(-count // radix)
    first = _of_columns(p.move_axis(p.reshape(x, (*batch, radix, rest, width)), -3, -2), radix)
    turned = first * p.constant(_powers(rest, radix, length)[..., None], first.dtype)
    second = _of_columns(p.reshape(turned, (*batch, rest, radix * width)), rounds)
    return p.reshape(second, (*batch, rounds * radix, width))[..., :count, :]


def _by_convolution(x: Tensor, count: int) -> Tensor:
    """Bluestein's method. Since 2jk = j² + k² - (k - j)², the transform is a convolution, which may be padded."""
    length, dtype = p.static(x.shape[-1]), dtypes.complex_of(x.dtype)
    padded = 1 << (2 * length - 2).bit_length()
    chirp = _roots(np.arange(length) ** 2, 2 * length)
    response = np.concatenate([chirp, np.zeros(padded - 2 * length + 1), chirp[:0:-1]]).conj()
    spectrum = dft(resized(p.convert(x, dtype) * p.constant(chirp, dtype), padded))
    convolved = p.conj(dft(p.conj(spectrum * p.constant(np.fft.fft(response) / padded, dtype)), count))
    return convolved * p.constant(chirp[:count], dtype)


def _radix(length: int) -> int:
    """The factor to split off, or 1 for a prime."""
    factors = [factor for factor in range(2, math.isqrt(length) + 1) if length % factor == 0]
    return max((factor for factor in factors if factor <= _LARGEST_RADIX), default=min(factors, default=1))


def _of_columns(x: Tensor, count: int) -> Tensor:
    """The transform along the axis before the last. Vectors run along the last one, so no pass transposes."""
    length = p.static(x.shape[-2])
    if length <= _LONGEST_DIRECT:
        return _by_matrix(x, count)
    if (radix := _radix(length)) > 1:
        return _by_splitting(x, count, radix)
    return p.move_axis(_by_convolution(p.move_axis(x, -2, -1), count), -1, -2)


def dft(x: Tensor, count: int | None = None) -> Tensor:
    """The first `count` frequencies of a real or complex signal that is not empty, or all of them."""
    length = p.static(x.shape[-1])
    return _of_columns(p.with_shape(x, (*x.shape[:-1], length))[..., None], count or length)[..., 0]
