"""The relatives of the gamma function: its logarithmic derivatives, Hurwitz's zeta, and incomplete gamma and beta."""

from __future__ import annotations

import math

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import is_complex
from tensorkiln.ops.math.approximation import bernoulli, continued_fraction, polynomial, special_op
from tensorkiln.ops.math.floats import is_inf, times_unless_zero
from tensorkiln.primitives import Tensor

# Euler-Maclaurin summation: so many terms are added directly, and so many corrections follow the integral of the rest.
_DIRECT_TERMS, _CORRECTIONS = 10, 8
_IMAGINARY_STEP = 1e-30


def _is_whole(x: Tensor) -> Tensor:
    return p.eq(p.floor(x), x)


def _is_odd(whole: Tensor) -> Tensor:
    return ~_is_whole(whole / 2)


def digamma(x: Tensor) -> Tensor:
    """An asymptotic series, ten steps further on. Negative arguments are reflected."""
    positive = p.select(x < 0, 1 - x, abs(x))
    far = positive + _DIRECT_TERMS
    corrections = [bernoulli(2 * k) * math.factorial(2 * k - 1) for k in range(1, _CORRECTIONS)]
    total = p.log(far) - 0.5 / far - polynomial(1 / (far * far), corrections) / (far * far)
    for k in range(_DIRECT_TERMS):
        total = total - 1 / (positive + k)
    reflected = total - math.pi / p.tan(math.pi * (x - p.round(x)))
    return p.select(x < 0, p.select(_is_whole(x), math.nan, reflected), total)


def _zeta_of_positive(s: Tensor, q: Tensor) -> Tensor:
    far = q + _DIRECT_TERMS
    rest, rising = far / (s - 1) + 0.5, s / far
    for k in range(1, _CORRECTIONS + 1):
        rest = rest + float(bernoulli(2 * k)) * rising
        rising = rising * (s + (2 * k - 1)) * (s + 2 * k) / (far * far)
    direct = p.pow(q[..., None] + p.iota(_DIRECT_TERMS, q.dtype), -s[..., None])
    return p.reduce_sum(direct, -1) + times_unless_zero(p.pow(far, -s), rest)


def zeta(s: Tensor, q: Tensor) -> Tensor:
    """Hurwitz's zeta function. For a negative `q`, the terms below zero are the difference of two more series."""
    q = p.broadcast(q, p.broadcast_shapes(s.shape, q.shape))
    starts = p.stack([p.select(q > 0, q, q - p.floor(q)), p.ceil(q) - q, 1 + abs(q)])
    above, mirrored, beyond = p.unstack(_zeta_of_positive(s, starts))
    whole_line = above + p.select(_is_odd(s), beyond - mirrored, mirrored - beyond)
    pole = p.select(_is_odd(s), math.nan, p.constant(math.inf))
    negative = p.select(_is_whole(q), pole, p.select(_is_whole(s), whole_line, math.nan))
    return p.select(p.eq(s, 1), math.inf, p.select(s < 1, math.nan, p.select(q > 0, above, negative)))


def polygamma(n: Tensor, x: Tensor) -> Tensor:
    magnitude = p.exp(p.lgamma(n + 1)) * zeta(n + 1, x)
    derivative = p.select(
        p.eq(n, 0), p.select(p.eq(x, 0), math.nan, digamma(x)), p.select(_is_odd(n), magnitude, -magnitude)
    )
    return p.select(_is_whole(n) & (n >= 0), derivative, math.nan)


def _gamma_fraction(a: Tensor, x: Tensor, lower: Tensor) -> Tensor:
    """The lower or upper incomplete gamma function over xᵃ e⁻ˣ. `a` may have a tiny imaginary part."""
    # Outside the domain the fraction need not converge, and NaN stops it at once.
    x = p.convert(p.select((p.convert(a, x.dtype) > 0) & (x >= 0), x, math.nan), a.dtype)

    def terms(index: Tensor) -> tuple[Tensor, Tensor]:
        n, half = p.convert(index, a.dtype), p.convert(p.floor(index / 2), a.dtype)
        numerator = p.select(_is_odd(index), -(a + half), half) * x
        return p.select(lower, numerator, n * (a - n)), p.select(lower, a + n, x + 2 * n + 1 - a)

    def change(z: Tensor) -> Tensor:
        return abs(p.real(z)) + abs(p.imag(z)) / _IMAGINARY_STEP if is_complex(z.dtype) else abs(z)

    return continued_fraction(p.select(lower, a, x + 1 - a), terms, change)


def _gamma_weight(a: Tensor, x: Tensor) -> Tensor:
    """xᵃ e⁻ˣ / Γ(a), the factor that both incomplete gamma functions have."""
    return p.exp(a * p.log(x) - x - p.lgamma(a))


def _incomplete_gammas(a: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """The lower and the upper regularised function. The one whose fraction converges faster is computed directly."""
    lower = x < a + 1
    direct = p.select(is_inf(a) ^ is_inf(x), 0, _gamma_weight(a, x) * _gamma_fraction(a, x, lower))
    direct = p.select((a > 0) & (x >= 0), direct, math.nan)
    return p.select(lower, direct, 1 - direct), p.select(lower, 1 - direct, direct)


def _gamma_slope(a: Tensor, x: Tensor) -> Tensor:
    """The derivative of the lower function by `a`, over the weight. A complex step differentiates the fraction."""
    lower = x < a + 1
    fraction = _gamma_fraction(p.complex(a, _IMAGINARY_STEP), x, lower)
    slope = p.imag(fraction) / _IMAGINARY_STEP + p.real(fraction) * (p.log(x) - digamma(a))
    return p.select(lower, slope, -slope)


def incomplete_beta(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    shape = next((operand.shape for operand in (a, b, x) if operand.rank), ())
    a, b, x = (p.with_shape(y, shape, "an operand") if y.rank else p.broadcast(y, shape) for y in (a, b, x))
    weight = p.exp(a * p.log(x) + b * p.log1p(-x) + p.lgamma(a + b) - p.lgamma(a) - p.lgamma(b))
    undefined = (a < 0) | (b < 0) | (x < 0) | (x > 1) | (p.eq(a, 0) & p.eq(b, 0))
    # The fraction converges fast below the mean, and I(a, b, x) = 1 - I(b, a, 1 - x).
    below = x * (a + b + 2) < a + 1
    c, d, y = p.select(below, a, b), p.select(below, b, a), p.select(below, x, 1 - x)

    def terms(n: Tensor) -> tuple[Tensor, Tensor]:
        m = p.floor(n / 2)
        numerator = p.select(_is_odd(n), -(c + m) * (c + d + m), m * (d - m))
        return numerator * y / ((c + (n - 1)) * (c + n)), p.constant(1.0)

    direct = weight / c * continued_fraction(p.select(undefined, math.nan, p.constant(1.0)), terms)
    inside = p.select(p.eq(x, 0) | p.eq(x, 1), x, p.select(below, direct, 1 - direct))
    return p.select(undefined, math.nan, p.select(p.eq(a, 0), 1, p.select(p.eq(b, 0), 0, inside)))


special_op("Digamma", digamma)
special_op("Zeta", zeta)
special_op("Polygamma", polygamma)
special_op("Igamma", lambda a, x: p.select(p.eq(x, 0), 0, _incomplete_gammas(a, x)[0]))
special_op("Igammac", lambda a, x: _incomplete_gammas(a, x)[1])
special_op("IgammaGradA", lambda a, x: p.select(p.eq(x, 0) | is_inf(x), 0, _gamma_weight(a, x) * _gamma_slope(a, x)))
special_op("RandomGammaGrad", lambda a, x: p.select(p.eq(x, 0), 0, -x * _gamma_slope(a, x)))
special_op("Betainc", incomplete_beta)
