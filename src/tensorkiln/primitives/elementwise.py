"""Elementwise primitives. Operands of one dtype broadcast by NumPy's rule, and Python scalars take that dtype.

The 16-bit floats are computed in float32 and rounded after each primitive. Integers wrap around. Dividing an integer
by zero gives some number, so definitions check for it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import BOOL, C64, C128, F64, DType, is_complex, is_half, real_part
from tensorkiln.ir.graph import TensorType
from tensorkiln.ir.sizes import Dim
from tensorkiln.primitives.control import require
from tensorkiln.primitives.conversion import as_tensor, elementwise_evaluator
from tensorkiln.primitives.core import OPERATORS, Dims, Operand, Primitive, Tensor, bind, expect
from tensorkiln.primitives.shaping import align, broadcast_shapes

# Sets of NumPy's kind letters. bfloat16 counts as "f", and strings are "O".
_FLOAT, _INEXACT, _INTEGER, _REAL, _NUMBER, _BITS, _ANY = "f", "fc", "iu", "iuf", "iufc", "biu", "biufcO"


def _result_shape(*types: TensorType) -> Dims:
    shapes = {type.dims for type in types if type.dims}
    if len(shapes) < 2:
        return shapes.pop() if shapes else ()
    result = []
    for column in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        stretched = set(column) - {1}
        expect(len(stretched) <= 1, f"operands of shapes {shapes} are not aligned")
        result.append(stretched.pop() if stretched else 1)
    return tuple(result[::-1])


def _aligned(*operands: Tensor) -> tuple[Tensor, ...]:
    if len({operand.shape for operand in operands if operand.rank}) < 2:
        return operands
    shape = broadcast_shapes(*(operand.shape for operand in operands))
    return tuple(align(operand, shape) for operand in operands)


def _of_one_dtype(*operands: Operand) -> list[Tensor]:
    dtype = next(operand.dtype for operand in operands if isinstance(operand, Tensor))
    return [as_tensor(operand, dtype) for operand in operands]


def _on_each_size(function: Callable[..., object]) -> Callable[..., np.ndarray | None]:
    """Apply a function of sizes to arrays of them. It gives up if any element is unknown, or an open condition."""

    def symbolic(*arrays: np.ndarray) -> np.ndarray | None:
        result = np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)
        return None if any(item is None or isinstance(item, sizes.Condition) for item in result.flat) else result

    return symbolic


def _define(
    name: str,
    kinds: str,
    function: Callable[..., object],
    on_sizes: Callable[..., object] | None = None,
    result: Callable[[DType], DType] = lambda dtype: dtype,
) -> Callable[..., Tensor]:
    """Make a primitive for dtypes of these `kinds`, and return the function that aligns its operands and binds it."""

    def infer(*types: TensorType) -> TensorType:
        dtype = types[0].dtype
        require(dtype == types[-1].dtype, "operands have different dtypes: {} and {}", dtype, types[-1].dtype)
        require(("f" if is_half(dtype) else dtype.kind) in kinds, "{} is not defined for {}", name, dtype)
        return TensorType(result(dtype), _result_shape(*types))

    symbolic = _on_each_size(on_sizes) if on_sizes else None
    primitive = Primitive(name, infer, elementwise_evaluator(function), symbolic, elementwise=True)
    OPERATORS[name] = lambda *operands: bind(primitive, *_aligned(*_of_one_dtype(*operands)))
    return OPERATORS[name]


_comparison = functools.partial(_define, result=lambda _: BOOL)


def _from_math(function: Callable[[float], float]) -> Callable[[np.ndarray], np.ndarray]:
    return np.vectorize(function, otypes=[F64])


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # the poles
        return math.inf


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in _INTEGER else a / b


def _where_positive(function: Callable[[Dim, Dim], Dim]) -> Callable[[Dim, Dim], Dim | None]:
    """Truncating and flooring agree on sizes that cannot be negative."""
    return lambda a, b: function(a, b) if sizes.least(a) >= 0 and sizes.least(b) >= 0 else None


def _remainder_of_sizes(a: Dim, b: Dim) -> Dim | None:
    """The algebra spells a remainder through the quotient, and TFLite has only the former for int64 data."""
    is_int64 = any(sizes.least(unknown.size) < -(2**31) for unknown in sizes.symbols_of(a))
    return None if is_int64 else sizes.floor_mod(a, b)


def _shift(function: np.ufunc) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    return lambda x, count: function(x, count & (8 * x.itemsize - 1))


neg = _define("neg", _NUMBER, np.negative, lambda x: -x)
abs = _define("abs", _NUMBER, np.abs, lambda x: sizes.maximum(x, -x), result=real_part)
floor = _define("floor", _FLOAT, np.floor)
ceil = _define("ceil", _FLOAT, np.ceil)
round = _define("round", _FLOAT, np.rint)  # ties go to the even neighbour
sqrt = _define("sqrt", _INEXACT, np.sqrt)
exp = _define("exp", _INEXACT, np.exp)
log = _define("log", _INEXACT, np.log)
expm1 = _define("expm1", _FLOAT, np.expm1)
log1p = _define("log1p", _FLOAT, np.log1p)
logistic = _define("logistic", _FLOAT, lambda x: 1 / (1 + np.exp(-x)))
tanh = _define("tanh", _FLOAT, np.tanh)
erf = _define("erf", _FLOAT, _from_math(math.erf))
erfc = _define("erfc", _FLOAT, _from_math(math.erfc))
lgamma = _define("lgamma", _FLOAT, _from_math(_lgamma))
sin = _define("sin", _FLOAT, np.sin)
cos = _define("cos", _FLOAT, np.cos)
tan = _define("tan", _FLOAT, np.tan)
asin = _define("asin", _FLOAT, np.arcsin)
acos = _define("acos", _FLOAT, np.arccos)
atan = _define("atan", _FLOAT, np.arctan)
sinh = _define("sinh", _FLOAT, np.sinh)
cosh = _define("cosh", _FLOAT, np.cosh)
asinh = _define("asinh", _FLOAT, np.arcsinh)
acosh = _define("acosh", _FLOAT, np.arccosh)
atanh = _define("atanh", _FLOAT, np.arctanh)
not_ = _define("not", _BITS, np.invert)
real = _define("real", "c", np.real, result=real_part)
imag = _define("imag", "c", np.imag, result=real_part)


def _complex(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), C128)
    result.real, result.imag = real, imaginary
    return result


add = _define("add", _NUMBER + "O", np.add, lambda a, b: a + b)
sub = _define("sub", _NUMBER, np.subtract, lambda a, b: a - b)
mul = _define("mul", _NUMBER, np.multiply, lambda a, b: a * b)
multiply_add = _define("multiply_add", _FLOAT, lambda a, b, c: a * b + c)  # rounded once or twice
div = _define("div", _NUMBER, _divide, _where_positive(sizes.floor_div))  # integers are truncated
rem = _define("rem", _REAL, np.fmod, _where_positive(sizes.floor_mod))  # with the dividend's sign
floor_div = _define("floor_div", _INTEGER, np.floor_divide, sizes.floor_div)
floor_mod = _define("floor_mod", _INTEGER, np.mod, _remainder_of_sizes)
pow = _define("pow", _FLOAT, np.power)
atan2 = _define("atan2", _FLOAT, np.arctan2)
maximum = _define("max", "b" + _REAL, np.maximum, sizes.maximum)  # NaN wins
minimum = _define("min", "b" + _REAL, np.minimum, sizes.minimum)
and_ = _define("and", _BITS, np.bitwise_and)
or_ = _define("or", _BITS, np.bitwise_or)
xor = _define("xor", _BITS, np.bitwise_xor)
shift_left = _define("shift_left", _INTEGER, _shift(np.left_shift))  # counts are taken modulo the width
shift_right = _define("shift_right", _INTEGER, _shift(np.right_shift))  # arithmetic for signed types
complex = _define("complex", _FLOAT, _complex, result=lambda dtype: C128 if dtype == F64 else C64)
eq = _comparison("eq", _ANY, np.equal, sizes.equal)
ne = _comparison("ne", _ANY, np.not_equal, lambda a, b: sizes.negate(sizes.equal(a, b)))
lt = _comparison("lt", "b" + _REAL, np.less, lambda a, b: a < b)
le = _comparison("le", "b" + _REAL, np.less_equal, lambda a, b: a <= b)


def _select_type(predicate: TensorType, a: TensorType, b: TensorType) -> TensorType:
    require(predicate.dtype == BOOL, "a condition must be boolean, not {}", predicate.dtype)
    require(a.dtype == b.dtype, "operands have different dtypes: {} and {}", a.dtype, b.dtype)
    return TensorType(a.dtype, _result_shape(predicate, a, b))


SELECT = Primitive("select", _select_type, elementwise_evaluator(np.where), np.where, elementwise=True)
LEVELS = Primitive("levels", lambda levels, x, **grid: levels, lambda levels, x, **grid: levels, elementwise=True)


def select(predicate: Tensor, a: Operand, b: Operand) -> Tensor:
    """`a` where `predicate` is true, else `b`. At least one of those two is a tensor."""
    return bind(SELECT, *_aligned(predicate, *_of_one_dtype(a, b)))


def mark_levels(levels: Tensor, x: Tensor, first: int, last: int, per_unit: float | None = None) -> Tensor:
    """`levels`, with the promise that they are `x * per_unit` rounded to whole numbers from `first` to `last`.

    The compiler may then keep them as bytes. `per_unit` is None where it is not one constant.
    """
    return bind(LEVELS, levels, x, per_unit=per_unit, first=first, last=last)


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    return minimum(maximum(x, low), high)


def is_nan(x: Tensor) -> Tensor:
    return ne(x, x)


def conj(x: Tensor) -> Tensor:
    return complex(real(x), -imag(x)) if is_complex(x.dtype) else x
