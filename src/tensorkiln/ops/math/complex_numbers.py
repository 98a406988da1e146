"""The ops that build and take apart complex numbers, and the elementary functions of a complex argument.

The inverse functions follow Kahan's "Branch cuts for complex elementary functions": the sign of a zero picks the side.
"""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import copy_sign, times_unless_zero
from tensorkiln.primitives import Tensor

tf_op("Complex")(lambda real, imag: p.complex(real, imag))
tf_op("Real")(lambda z: p.real(z))
tf_op("Imag")(lambda z: p.imag(z))
tf_op("Conj")(lambda z: p.conj(z))
tf_op("Angle")(lambda z: p.atan2(p.imag(z), p.real(z)))


def parts(z: Tensor) -> tuple[Tensor, Tensor]:
    return p.real(z), p.imag(z)


def squared_magnitude(z: Tensor) -> Tensor:
    """|z|² as a real tensor. `z` may be real too."""
    if not dtypes.is_complex(z.dtype):
        return z * z
    x, y = parts(z)
    return x * x + y * y


def _times_i(z: Tensor) -> Tensor:
    return p.complex(-p.imag(z), p.real(z))


def _over_i(z: Tensor) -> Tensor:
    return p.complex(p.imag(z), -p.real(z))


def sign(z: Tensor) -> Tensor:
    length = abs(z)
    return p.select(p.eq(length, 0), 0, p.complex(p.real(z) / length, p.imag(z) / length))


def logistic(z: Tensor) -> Tensor:
    """The exponent's real part is never positive, so that exp cannot overflow."""
    left = p.real(z) < 0
    small = p.exp(p.select(left, z, -z))
    return p.select(left, small, 1) / (1 + small)


def expm1(z: Tensor) -> Tensor:
    x, y = parts(z)
    half_sine = p.sin(y / 2)
    return p.complex(p.expm1(x) * p.cos(y) - 2 * half_sine * half_sine, times_unless_zero(p.sin(y), p.exp(x)))


def log1p(z: Tensor) -> Tensor:
    x, y = parts(z)
    near_zero = p.complex(p.log1p(x * (2 + x) + y * y) / 2, p.atan2(y, 1 + x))
    return p.select(abs(x) + abs(y) < 0.5, near_zero, p.log(p.complex(1 + x, y)))


def power(base: Tensor, exponent: Tensor) -> Tensor:
    vanishes = p.eq(base, 0) & (p.real(exponent) > 0)
    return p.select(p.eq(exponent, 0), 1, p.select(vanishes, 0, p.exp(exponent * p.log(base))))


def sinh(z: Tensor) -> Tensor:
    x, y = parts(z)
    return p.complex(p.sinh(x) * p.cos(y), times_unless_zero(p.sin(y), p.cosh(x)))


def cosh(z: Tensor) -> Tensor:
    x, y = parts(z)
    return p.complex(p.cosh(x) * p.cos(y), times_unless_zero(p.sin(y), p.sinh(x)))


def tanh(z: Tensor) -> Tensor:
    x, y = parts(z)
    t, u, secant = p.tanh(x), p.tan(y), 1 / p.cosh(x)
    denominator = 1 + (t * u) * (t * u)
    return p.complex(t * (1 + u * u) / denominator, u * secant * secant / denominator)


def sin(z: Tensor) -> Tensor:
    return _over_i(sinh(_times_i(z)))


def cos(z: Tensor) -> Tensor:
    return cosh(_times_i(z))


def tan(z: Tensor) -> Tensor:
    return _over_i(tanh(_times_i(z)))


def _root(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return parts(p.sqrt(p.complex(x, y)))


def asin(z: Tensor) -> Tensor:
    x, y = parts(z)
    (a, b), (c, d) = _root(1 - x, -y), _root(1 + x, y)
    return p.complex(p.atan2(x, a * c - b * d), p.asinh(a * d - b * c))


def acos(z: Tensor) -> Tensor:
    x, y = parts(z)
    (a, b), (c, d) = _root(1 - x, -y), _root(1 + x, y)
    return p.complex(2 * p.atan2(a, c), p.asinh(b * c - a * d))


def acosh(z: Tensor) -> Tensor:
    x, y = parts(z)
    (a, b), (c, d) = _root(x - 1, y), _root(x + 1, y)
    return p.complex(p.asinh(a * c + b * d), 2 * p.atan2(b, c))


def atanh(z: Tensor) -> Tensor:
    x, y = parts(z)
    gap = 1 - abs(x)
    real = p.log1p(4 * abs(x) / (gap * gap + y * y)) / 4
    return p.complex(copy_sign(real, x), p.atan2(2 * y, gap * (1 + abs(x)) - y * y) / 2)


def asinh(z: Tensor) -> Tensor:
    return _over_i(asin(_times_i(z)))


def atan(z: Tensor) -> Tensor:
    return _over_i(atanh(_times_i(z)))
