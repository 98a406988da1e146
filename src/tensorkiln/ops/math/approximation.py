"""Polynomials, Chebyshev fits and continued fractions, from which the special functions are built.

No coefficient is tabulated: each is computed, once, from the function's defining series or integral.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import BOOL, F64
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor, Tensors

_CHEBYSHEV_NODES = 64
_NEGLIGIBLE = 2e-15  # relative; the rounding error of the sampled functions is just below it
_MOST_TERMS = 4000


def special_op(name: str, formula: Callable[..., Tensor]) -> None:
    """Define an op by a float64 formula, whose result is rounded to the operands' dtype."""
    tf_op(name)(lambda *operands: p.convert(formula(*(p.convert(x, F64) for x in operands)), operands[0].dtype))


@functools.cache
def bernoulli(n: int) -> Fraction:
    """The coefficient of tⁿ in t / (eᵗ - 1): the Bernoulli number divided by n!."""
    return -sum((bernoulli(k) / math.factorial(n - k + 1) for k in range(n)), Fraction()) if n else Fraction(1)


def polynomial(x: Tensor, coefficients: Sequence[float | Fraction]) -> Tensor:
    """A polynomial in `x`, by Horner's rule. The constant term is the first coefficient."""
    total = p.constant(float(coefficients[-1]), x.dtype)
    for coefficient in coefficients[-2::-1]:
        total = total * x + float(coefficient)
    return total


def fitted(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[Tensor], Tensor]:
    """Turns a NumPy function that is smooth on [0, 1] into its Chebyshev series over tensors."""

    @functools.cache
    def coefficients() -> list[float]:
        angles = np.pi * (np.arange(_CHEBYSHEV_NODES) + 0.5) / _CHEBYSHEV_NODES
        samples = function(np.cos(angles / 2) ** 2)
        series = np.cos(np.outer(np.arange(_CHEBYSHEV_NODES), angles)) @ samples * (2 / _CHEBYSHEV_NODES)
        return series[: np.flatnonzero(np.abs(series) > _NEGLIGIBLE * np.abs(series).max())[-1] + 1].tolist()

    def clenshaw(t: Tensor) -> Tensor:
        first, *rest = coefficients()
        twice = 4 * t - 2
        current = previous = p.constant(0, t.dtype)
        for coefficient in reversed(rest):
            current, previous = twice * current + (coefficient - previous), current
        return twice / 2 * current + (first / 2 - previous)

    return clenshaw


def continued_fraction(
    first: Tensor, terms: Callable[[Tensor], tuple[Tensor, Tensor]], change: Callable[[Tensor], Tensor] = abs
) -> Tensor:
    """`1 / (first + a₁ / (b₁ + a₂ / (b₂ + ...)))` by Lentz's method, where `terms(n)` is `(aₙ, bₙ)`.

    Each element stops when the `change` that a term makes is negligible or NaN, so its neighbours do not affect it.
    """

    def nonzero(x: Tensor) -> Tensor:
        return p.select(p.eq(x, 0), 1e-100, x)

    def step(state: Tensors) -> Tensors:
        n, going, value, numerators, denominators = state
        a, b = terms(n)
        numerators, denominators = nonzero(b + a / numerators), 1 / nonzero(b + a * denominators)
        factor = numerators * denominators
        value = p.select(going, value * factor, value)
        return [n + 1, going & (change(factor - 1) > _NEGLIGIBLE), value, numerators, denominators]

    going = p.full(first.shape, True, BOOL)
    start = [p.constant(1.0), going, nonzero(first), nonzero(first), p.zeros(first.shape, first.dtype)]
    return 1 / p.while_loop(lambda state: (state[0] <= _MOST_TERMS) & p.reduce_max(state[1]), step, start)[2]
