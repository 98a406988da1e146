"""Elementary functions of one operand, and their gradient ops."""

from __future__ import annotations

from collections.abc import Callable

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math import complex_numbers
from tensorkiln.ops.math.floats import is_finite, is_inf, sign, widen
from tensorkiln.primitives import Tensor

Formula = Callable[[Tensor], Tensor]


def _define(name: str, real: Formula, complex: Formula | None = None) -> Formula:
    return tf_op(name)(lambda x: complex(x) if complex and dtypes.is_complex(x.dtype) else real(x))


_define("Neg", p.neg)
_define("Abs", p.abs)
_define("ComplexAbs", p.abs)
_define("Floor", p.floor)
_define("Ceil", p.ceil)
_define("Sqrt", p.sqrt)
_define("Exp", p.exp)
_define("Log", p.log)
_define("Erf", p.erf)
_define("Erfc", p.erfc)
_define("Lgamma", p.lgamma)
_define("IsNan", p.is_nan)
_define("IsInf", is_inf)
_define("IsFinite", is_finite)
_define("Square", lambda x: x * x)
_define("Rsqrt", lambda x: p.convert(1 / p.sqrt(widen(x)), x.dtype))
_define("Sign", sign, complex_numbers.sign)
_define("Sigmoid", p.logistic, complex_numbers.logistic)
_define("Expm1", p.expm1, complex_numbers.expm1)
log1p = _define("Log1p", p.log1p, complex_numbers.log1p)
_define("Sin", p.sin, complex_numbers.sin)
_define("Cos", p.cos, complex_numbers.cos)
_define("Tan", p.tan, complex_numbers.tan)
_define("Asin", p.asin, complex_numbers.asin)
_define("Acos", p.acos, complex_numbers.acos)
_define("Atan", p.atan, complex_numbers.atan)
_define("Sinh", p.sinh, complex_numbers.sinh)
_define("Cosh", p.cosh, complex_numbers.cosh)
_define("Tanh", p.tanh, complex_numbers.tanh)
_define("Asinh", p.asinh, complex_numbers.asinh)
_define("Acosh", p.acosh, complex_numbers.acosh)
_define("Atanh", p.atanh, complex_numbers.atanh)


@tf_op("Round", "Rint")
def round_half_to_even(x: Tensor) -> Tensor:
    return x if dtypes.is_integer(x.dtype) else p.round(x)


@tf_op("Reciprocal", "Inv")
def reciprocal(x: Tensor) -> Tensor:
    if dtypes.is_integer(x.dtype):
        p.check(p.ne(x, 0), "integer division by zero")
    return 1 / x


def _define_gradient(*names: str, formula: Callable[[Tensor, Tensor], Tensor]) -> None:
    """An op from the function's result `y` and that result's gradient `dy` to the gradient of its operand."""

    @tf_op(*names)
    def gradient(y: Tensor, dy: Tensor) -> Tensor:
        p.require(sizes.equal(y.size, dy.size), "a gradient of shape {} does not fit shape {}", dy.shape, y.shape)
        return formula(y, p.reshape(dy, y.shape))


def _keeping_zeros(formula: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """Wrap a gradient formula that has a pole, so that a zero gradient stays zero there, as in TensorFlow."""
    return lambda y, dy: p.select(p.eq(dy, 0), 0, formula(p.conj(y), dy))


_define_gradient("ReciprocalGrad", "InvGrad", formula=_keeping_zeros(lambda y, dy: -y * y * dy))
_define_gradient("SqrtGrad", formula=_keeping_zeros(lambda y, dy: 0.5 * dy / y))
_define_gradient("RsqrtGrad", formula=_keeping_zeros(lambda y, dy: -0.5 * (dy * y) * (y * y)))
# TensorFlow leaves it to the callers of these two to conjugate `y`.
_define_gradient("SigmoidGrad", formula=lambda y, dy: (1 - y) * y * dy)
_define_gradient("TanhGrad", formula=lambda y, dy: dy * (1 - y * y))
