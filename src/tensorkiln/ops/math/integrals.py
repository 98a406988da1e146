"""Special functions that are defined by an integral, and the inverses of the error function."""

from __future__ import annotations

import math

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ops.math.approximation import bernoulli, fitted, polynomial, special_op
from tensorkiln.ops.math.floats import copy_sign, is_inf
from tensorkiln.primitives import Tensor

_DAWSON_SCALE = 16.0  # x² / 16 puts the turn from x to 1 / 2x where the fit converges fastest
_EXPINT_SERIES_END = 8.0
_FRESNEL_SERIES_END = 2.0


@fitted
def _dawson_ratio(t: np.ndarray) -> np.ndarray:
    """F(x) (1 + 2x²) / x at t = 1 / (1 + x² / scale), from Rybicki's sum of Gaussians over the odd numbers."""
    x, step = np.sqrt(_DAWSON_SCALE * (1 - t) / t)[:, None], 0.25
    odd = 2 * np.round(x / (2 * step)) + np.arange(-31, 32, 2)
    return (np.exp(-((x - odd * step) ** 2)) / odd * (1 / x + 2 * x)).sum(axis=1) / np.sqrt(np.pi)


def dawson(x: Tensor) -> Tensor:
    return _dawson_ratio(1 / (1 + x * x / _DAWSON_SCALE)) / (1 / x + 2 * x)


def _expint_series(terms: int) -> list[float]:
    """The coefficients of the power series of Ei(x) - log(x)."""
    return [np.euler_gamma, *(1 / (k * math.factorial(k)) for k in range(1, terms))]


@fitted
def _expint_ratio(t: np.ndarray) -> np.ndarray:
    """x e⁻ˣ Ei(x). From 40 on, the asymptotic series is exact to the last bit."""
    x = _EXPINT_SERIES_END / t
    near = np.minimum(x, 40)
    convergent = near * np.exp(-near) * (np.log(near) + np.polyval(_expint_series(120)[::-1], near))
    return np.where(x < 40, convergent, np.polyval([float(math.factorial(k)) for k in range(39, -1, -1)], 1 / x))


def expint(x: Tensor) -> Tensor:
    near = p.log(x) + polynomial(x, _expint_series(40))
    return p.select(x <= _EXPINT_SERIES_END, near, _expint_ratio(_EXPINT_SERIES_END / x) * p.exp(x) / x)


def _fresnel_amplitude(t: np.ndarray) -> np.ndarray:
    """πx e⁻ⁱᶻ times the integral of exp(iπs²/2) from x on, where z = πx²/2, along the path of steepest descent."""
    nodes, weights = np.polynomial.laguerre.laggauss(48)
    reciprocal_phase = t / (np.pi / 2 * _FRESNEL_SERIES_END**2)
    return 1j * (1 + 1j * np.outer(reciprocal_phase, nodes)) ** -0.5 @ weights / weights.sum()


_fresnel_real = fitted(lambda t: _fresnel_amplitude(t).real + 1)  # offset, as only its absolute error matters
_fresnel_imaginary = fitted(lambda t: _fresnel_amplitude(t).imag)


def _fresnel(x: Tensor, sine: bool) -> Tensor:
    phase, t = math.pi / 2 * x * x, _FRESNEL_SERIES_END**2 / (x * x)
    terms = [(-1) ** (n // 2) / (math.factorial(n) * (2 * n + 1)) for n in range(1 if sine else 0, 38, 2)]
    near = (x * phase if sine else x) * polynomial(phase * phase, terms)
    a, b = _fresnel_real(t) - 1, _fresnel_imaginary(t)
    tail = a * p.sin(phase) + b * p.cos(phase) if sine else a * p.cos(phase) - b * p.sin(phase)
    far = 0.5 - p.select(is_inf(phase), 0, tail / (math.pi * abs(x)))
    return p.select(abs(x) <= _FRESNEL_SERIES_END, near, copy_sign(far, x))


def spence(x: Tensor) -> Tensor:
    """The dilogarithm of 1 - x. Inversion and reflection bring x into [1/2, 1], for a series in its logarithm."""
    y = p.select(x > 1, 1 / x, x)
    u = -p.select(y < 0.5, p.log1p(-y), p.log(y))
    series = u * polynomial(u, [bernoulli(n) / (n + 1) for n in range(17)])
    reflected = math.pi**2 / 6 + p.select(p.eq(y, 0), 0, p.log(y) * u) - series
    inside = p.select(y < 0.5, reflected, series)
    return p.select(x > 1, -inside - p.log(x) * p.log(x) / 2, inside)


def _invert_erf(value: Tensor, complement: Tensor) -> Tensor:
    """The x ≥ 0 at which erf is `value` and erfc is `complement`, of which the smaller one is exact.

    Winitzki's closed form is within 0.4%. Newton's method then works on erf, or in the tail on the logarithm of erfc.
    """
    shape, logarithm = 0.147, p.log(complement * (1 + value))
    middle = 2 / (math.pi * shape) + logarithm / 2
    x = p.sqrt(p.maximum(p.sqrt(middle * middle - logarithm / shape) - middle, 0))
    for _ in range(3):
        tail = p.erfc(x)
        shortfall = p.select(value < 0.5, value - p.erf(x), tail * p.log(tail / complement))
        x = x + shortfall * p.exp(x * x) * (math.sqrt(math.pi) / 2)
    return p.select(p.eq(complement, 0), math.inf, x)


def erfinv(x: Tensor) -> Tensor:
    return copy_sign(_invert_erf(abs(x), 1 - abs(x)), x)


def ndtri(probability: Tensor) -> Tensor:
    centred = 2 * probability - 1
    distance = _invert_erf(abs(centred), 2 * p.minimum(probability, 1 - probability))
    return copy_sign(math.sqrt(2) * distance, centred)


special_op("Dawsn", dawson)
special_op("Expint", expint)
special_op("FresnelCos", lambda x: _fresnel(x, sine=False))
special_op("FresnelSin", lambda x: _fresnel(x, sine=True))
special_op("Spence", spence)
special_op("Erfinv", erfinv)
special_op("Ndtri", ndtri)
