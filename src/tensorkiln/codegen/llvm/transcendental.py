"""float32 exp, log, tanh and their kin as branch-free vector code, within a few units in the last place.

Results below 4e-38, at the edge of the denormals, may be flushed to zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from tensorkiln.codegen.llvm import coefficients as c
from tensorkiln.codegen.llvm.builder import Reg
from tensorkiln.ir.dtypes import F32, I32

_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_ROUNDER = 1.5 * 2**_MANTISSA_BITS  # adding it leaves the nearest integer in the low bits
_LN2_HIGH = round(math.log(2) * 2**12) / 2**12  # short, so that its multiples are exact
_LN2_LOW = math.log(2) - _LN2_HIGH


def _polynomial(x: Reg, coefficients: Sequence[float]) -> Reg:
    total = x.builder.constant(coefficients[0], F32)
    for coefficient in coefficients[1:]:
        total = x.builder.multiply_add(total, x, coefficient)
    return total


def _at_most(x: Reg, limit: float) -> Reg:
    return x.builder.select(x > limit, limit, x)  # NaN passes


def _at_least(x: Reg, limit: float) -> Reg:
    return x.builder.select(x < limit, limit, x)


def _split_exponent(x: Reg, shift: int = 0, sign: int = 1) -> tuple[Reg, Reg]:
    """`(2 ** (sign * n + shift), r)` such that `x = n * log(2) + r` and `r` is small."""
    b = x.builder
    rounder = _ROUNDER + _EXPONENT_BIAS + shift
    biased = b.multiply_add(x, sign / math.log(2), rounder)
    n = biased - rounder
    scale = (biased.bits_as(I32) << _MANTISSA_BITS).bits_as(F32)
    return scale, b.multiply_add(n, -sign * _LN2_LOW, b.multiply_add(n, -sign * _LN2_HIGH, x))


def exp(x: Reg) -> Reg:
    # Half the scale and twice the polynomial, because 2 ** 128 is no float32.
    scale, r = _split_exponent(_at_most(_at_least(x, -87.5), 89.0), shift=-1)
    return _polynomial(r, [2 * coefficient for coefficient in (*c.EXP, 1, 1)]) * scale


def _moderate_expm1(x: Reg) -> Reg:
    scale, r = _split_exponent(x)
    small = x.builder.multiply_add(r * r, _polynomial(r, c.EXP), r)
    return x.builder.multiply_add(small, scale, scale - 1.0)


def expm1(x: Reg) -> Reg:
    moderate = x.builder.intrinsic("copysign", _moderate_expm1(_at_most(_at_least(x, -20.0), 20.0)), x)
    return x.builder.select(x > 20.0, exp(x), moderate)


def _pade_parts(r: Reg) -> tuple[Reg, Reg]:
    """`(even, odd)` such that `exp(r) = (even + odd) / (even - odd)`, which suits functions that divide anyway."""
    square = r * r
    return square + 10.0, r * r.builder.multiply_add(square, 1 / 12, 5.0)


def logistic(x: Reg) -> Reg:
    scale, r = _split_exponent(_at_most(_at_least(x, -88.0), 20.0), sign=-1)
    even, odd = _pade_parts(r)
    return (even + odd) / x.builder.multiply_add(scale, even - odd, even + odd)


def tanh(x: Reg) -> Reg:
    b = x.builder
    magnitude = _at_most(b.intrinsic("fabs", x), 10.0)
    scale, r = _split_exponent(magnitude + magnitude)
    (even, odd), below, above = _pade_parts(r), scale - 1.0, scale + 1.0
    ratio = b.multiply_add(below, even, above * odd) / b.multiply_add(above, even, below * odd)
    return b.intrinsic("copysign", _at_most(ratio, 1.0), x)


def erf(x: Reg) -> Reg:
    b = x.builder
    magnitude = _at_most(b.intrinsic("fabs", x), c.ERF_IS_ONE)
    square = magnitude * magnitude
    ratio = magnitude * _polynomial(square, c.ERF_ABOVE) / _polynomial(square, c.ERF_BELOW)
    return b.intrinsic("copysign", b.select(magnitude >= c.ERF_IS_ONE, 1.0, _at_most(ratio, 1.0)), x)


def erfc(x: Reg) -> Reg:
    b = x.builder
    magnitude = _at_most(b.intrinsic("fabs", x), c.ERFC_IS_ZERO)
    scale, r = _split_exponent(magnitude * magnitude, sign=-1)
    even, odd = _pade_parts(r)
    above, below = _polynomial(magnitude, c.ERFC_ABOVE), _polynomial(magnitude, c.ERFC_BELOW)
    tail = (even - odd) * above / ((even + odd) * below) * scale
    return b.select(x < 0.0, 2.0 - tail, tail)


def log(x: Reg) -> Reg:
    b = x.builder
    bits = x.bits_as(I32)
    exponent = (bits - int(np.float32(0.5**0.5).view(np.int32))) >> _MANTISSA_BITS
    f = (bits - (exponent << _MANTISSA_BITS)).bits_as(F32) - 1.0
    n = exponent.cast("sitofp", F32)
    small = b.multiply_add(f * f, _polynomial(f, c.LOG), n * _LN2_LOW)
    finite = b.multiply_add(n, _LN2_HIGH, small + f)
    special = b.select(x.eq(0.0), -math.inf, b.select(x < 0.0, math.nan, x))
    return b.select((x > 0.0) & (x < math.inf), finite, special)


def log1p(x: Reg) -> Reg:
    # The second factor undoes the rounding of 1 + x.
    rounded = x + 1.0
    return x.builder.select(rounded.eq(1.0) | x.eq(math.inf), x, log(rounded) * (x / (rounded - 1.0)))


FUNCTIONS: dict[str, Callable[[Reg], Reg]] = {
    function.__name__: function for function in (exp, expm1, logistic, tanh, erf, erfc, log, log1p)
}
