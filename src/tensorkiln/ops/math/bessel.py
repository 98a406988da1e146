"""Bessel functions of orders 0 and 1: power series near zero, and beyond that an amplitude fitted in 1 / x."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ops.math.approximation import fitted, polynomial, special_op
from tensorkiln.primitives import Tensor

_SERIES_END = 8.0
_K_SERIES_END = 2.0  # K decays, so its series cancels sooner
_SERIES_TERMS = 24


def _digamma_after(k: int) -> float:
    """The digamma function at `k + 1`."""
    return sum(1 / j for j in range(1, k + 1)) - np.euler_gamma


def _series(order: int, x: Tensor, sign: int, weight: Callable[[int], float] = lambda k: 1) -> Tensor:
    """The power series of I (if `sign` is 1) or of J (if it is -1), with a weight on each term."""
    terms = [sign**k * weight(k) / (math.factorial(k) * math.factorial(k + order)) for k in range(_SERIES_TERMS)]
    total = polynomial(x * x / 4, terms)
    return total * x / 2 if order else total


def _logarithmic_series(order: int, x: Tensor, sign: int) -> Tensor:
    """The series that K (if `sign` is 1) and Y (if it is -1) have besides their poles."""
    weighted = _series(order, x, sign, lambda k: (_digamma_after(k) + _digamma_after(k + order)) / 2)
    return p.log(x / 2) * _series(order, x, sign) - weighted


def _hankel_amplitude(order: int, reciprocal: np.ndarray) -> np.ndarray:
    """√(2z/π) eᶻ K(z), where `reciprocal` is 1 / z. The trapezoid rule converges exponentially on its integral."""
    squares = np.linspace(-7, 7, 141) ** 2
    weights = np.exp(-squares) * squares**order
    return (1 + np.outer(reciprocal, squares) / 2) ** (order - 0.5) @ weights / weights.sum()


def _i_amplitude(order: int, x: np.ndarray) -> np.ndarray:
    """√x e⁻ˣ I(x), as a mean over half a turn."""
    angles = np.pi * (np.arange(2048) + 0.5) / 2048
    return np.sqrt(x) * (np.exp(-2 * np.outer(x, np.sin(angles / 2) ** 2)) * np.cos(order * angles)).mean(axis=1)


def _define_modified(order: int) -> None:
    i_amplitude = fitted(lambda t: _i_amplitude(order, _SERIES_END / t))
    k_amplitude = fitted(lambda t: _hankel_amplitude(order, t / _K_SERIES_END))

    def scaled_i(x: Tensor) -> Tensor:
        far = i_amplitude(_SERIES_END / abs(x)) / p.sqrt(abs(x))
        far = p.select(x < 0, -far, far) if order else far
        return p.select(abs(x) <= _SERIES_END, _series(order, x, 1) * p.exp(-abs(x)), far)

    def scaled_k(x: Tensor) -> Tensor:
        near = 1 / x + _logarithmic_series(order, x, 1) if order else -_logarithmic_series(order, x, 1)
        far = k_amplitude(_K_SERIES_END / x) * p.sqrt(math.pi / 2 / x)
        return p.select(x <= 0, math.inf, p.select(x <= _K_SERIES_END, near * p.exp(x), far))

    special_op(f"BesselI{order}e", scaled_i)
    special_op(f"BesselI{order}", lambda x: scaled_i(x) * p.exp(abs(x)))
    special_op(f"BesselK{order}e", scaled_k)
    special_op(f"BesselK{order}", lambda x: scaled_k(x) * p.exp(-x))


def _define_oscillating(order: int) -> None:
    def amplitude(t: np.ndarray) -> np.ndarray:
        return _hankel_amplitude(order, 1j * t / _SERIES_END) * np.exp(-0.25j * np.pi * (2 * order + 1))

    real_amplitude, imaginary_amplitude = fitted(lambda t: amplitude(t).real), fitted(lambda t: amplitude(t).imag)

    def hankel(x: Tensor) -> tuple[Tensor, Tensor]:
        """J and Y far from zero. The phase shift is part of the amplitude, so that `x` is not rounded."""
        a, b, scale = real_amplitude(_SERIES_END / x), imaginary_amplitude(_SERIES_END / x), p.sqrt(2 / math.pi / x)
        return scale * (a * p.cos(x) - b * p.sin(x)), scale * (a * p.sin(x) + b * p.cos(x))

    def first_kind(x: Tensor) -> Tensor:
        far, _ = hankel(abs(x))
        return p.select(abs(x) <= _SERIES_END, _series(order, x, -1), p.select(x < 0, -far, far) if order else far)

    def second_kind(x: Tensor) -> Tensor:
        near = _logarithmic_series(order, x, -1) - 1 / x if order else _logarithmic_series(order, x, -1)
        return p.select(x <= 0, -math.inf, p.select(x <= _SERIES_END, 2 / math.pi * near, hankel(x)[1]))

    special_op(f"BesselJ{order}", first_kind)
    special_op(f"BesselY{order}", second_kind)


for _order in (0, 1):
    _define_modified(_order)
    _define_oscillating(_order)
