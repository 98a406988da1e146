"""Elementwise functions, products and reductions, with TensorFlow's names and arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

import numpy as np

from tensorkiln.eager.operations import apply
from tensorkiln.eager.recording import convert, dtype_in
from tensorkiln.eager.tensors import DTypeLike, Operand, Tensor, TensorLike, as_dtype, misuse, natural_dtype
from tensorkiln.ir import dtypes

Axes: TypeAlias = int | Sequence[int] | Tensor | None


class Unary(Protocol):
    def __call__(self, x: TensorLike, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor: ...


class Reduction(Protocol):
    def __call__(
        self, input_tensor: TensorLike, axis: Axes = None, keepdims: bool = False, name: str | None = None
    ) -> Tensor: ...


def _unary(op: str) -> Unary:
    def function(x: TensorLike, name: str | None = None) -> Tensor:
        return apply(op, x)

    function.__doc__ = f"TensorFlow's {op} of each element."
    return function


def _binary(op: str) -> Binary:
    def function(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        return apply(op, x, y)

    function.__doc__ = f"TensorFlow's {op} of each pair of elements. The shapes broadcast, and the dtypes must agree."
    return function


def _logical_or_bitwise(logical: str, bitwise: str) -> Binary:
    def function(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        return apply(logical if dtype_in((x, y)) == dtypes.BOOL else bitwise, x, y)

    return function


def _reduction(op: str) -> Reduction:
    def function(
        input_tensor: TensorLike, axis: Axes = None, keepdims: bool = False, name: str | None = None
    ) -> Tensor:
        x = convert(input_tensor)
        return apply(op, x, all_axes(x) if axis is None else axis, keep_dims=bool(keepdims))

    function.__doc__ = f"TensorFlow's {op} over the given axes, or over all. `keepdims` leaves them with size 1."
    return function


def all_axes(x: Tensor) -> TensorLike:
    return apply("Range", 0, apply("Rank", x), 1) if x.ndim is None else list(range(x.ndim))


negative, sign, square, sqrt, rsqrt = map(_unary, ["Neg", "Sign", "Square", "Sqrt", "Rsqrt"])
exp, log, sin, cos, tanh, sigmoid = map(_unary, ["Exp", "Log", "Sin", "Cos", "Tanh", "Sigmoid"])
floor, round, logical_not = map(_unary, ["Floor", "Round", "LogicalNot"])
subtract, multiply, pow, maximum, minimum = map(_binary, ["Sub", "Mul", "Pow", "Maximum", "Minimum"])
floordiv, floormod, logical_and, logical_or = map(_binary, ["FloorDiv", "FloorMod", "LogicalAnd", "LogicalOr"])
equal, not_equal, less, less_equal = map(_binary, ["Equal", "NotEqual", "Less", "LessEqual"])
greater, greater_equal = map(_binary, ["Greater", "GreaterEqual"])
and_, or_ = _logical_or_bitwise("LogicalAnd", "BitwiseAnd"), _logical_or_bitwise("LogicalOr", "BitwiseOr")
xor = _logical_or_bitwise("NotEqual", "BitwiseXor")
reduce_sum, reduce_mean, reduce_prod = map(_reduction, ["Sum", "Mean", "Prod"])
reduce_max, reduce_min, reduce_all, reduce_any = map(_reduction, ["Max", "Min", "All", "Any"])


def add(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The sum of each pair of elements. Strings are joined."""
    return apply("Add" if getattr(x, "dtype", None) is dtypes.STRING or isinstance(x, str | bytes) else "AddV2", x, y)


def divide(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """True division. Integers of up to 16 bits give float32, and wider ones float64."""
    dtype = dtype_in((x, y)) or np.result_type(natural_dtype(x), natural_dtype(y))
    if dtypes.is_integer(dtype):
        exact = dtypes.F32 if dtype.itemsize <= 2 else dtypes.F64
        x, y = (cast(convert(each, dtype), exact) for each in (x, y))
    return apply("RealDiv", x, y)


def abs(x: TensorLike, name: str | None = None) -> Tensor:
    """The absolute value of each element, which is real for a complex one."""
    x = convert(x)
    return apply("ComplexAbs", x, Tout=dtypes.real_part(x.dtype)) if dtypes.is_complex(x.dtype) else apply("Abs", x)


def invert(x: Tensor) -> Tensor:
    return apply("LogicalNot" if x.dtype == dtypes.BOOL else "Invert", x)


def cast(x: TensorLike, dtype: DTypeLike, name: str | None = None) -> Tensor:
    """The elements in another dtype. Floats become integers by dropping their fraction."""
    tensor, wanted = convert(x), as_dtype(dtype)
    if (tensor.dtype == dtypes.STRING) != (wanted == dtypes.STRING):
        raise misuse("strings cannot be cast; use tk.raw_ops.StringToNumber or tk.raw_ops.AsString")
    return tensor if tensor is x and tensor.dtype == wanted else apply("Cast", tensor, DstT=wanted)


def clip_by_value(
    t: TensorLike, clip_value_min: TensorLike, clip_value_max: TensorLike, name: str | None = None
) -> Tensor:
    """Each element, moved into the range."""
    return maximum(minimum(convert(t), clip_value_max), clip_value_min)


def add_n(inputs: Sequence[TensorLike], name: str | None = None) -> Tensor:
    """The sum of tensors of one shape."""
    return apply("AddN", inputs)


def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of matrices, which are the last two axes. The axes before them broadcast."""
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise misuse("a matrix can be transposed or adjoint, but not both")
    if not (isinstance(a, Operand) and isinstance(b, Operand)):
        a = convert(a, dtype_in((a, b)), "a")
        b = convert(b, a.dtype, "b")
    is_plain = a.ndim == b.ndim == 2
    if dtypes.is_complex(a.dtype):  # MatMul transposes, and BatchMatMul takes adjoints
        a = apply("Conj", a) if (adjoint_a if is_plain else transpose_a) else a
        b = apply("Conj", b) if (adjoint_b if is_plain else transpose_b) else b
    flips_a, flips_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    if is_plain:
        return apply("MatMul", a, b, transpose_a=flips_a, transpose_b=flips_b)
    return apply("BatchMatMulV2", a, b, adj_x=flips_a, adj_y=flips_b)


def einsum(equation: str, *inputs: TensorLike, name: str | None = None) -> Tensor:
    """A sum of products, in Einstein's notation. More than two tensors are multiplied from left to right."""
    equation = equation.replace(" ", "")
    if "->" not in equation:
        once = sorted(label for label in equation if label.isalpha() and equation.count(label) == 1)
        equation += "->" + ("..." if "..." in equation else "") + "".join(once)
    terms, _, result = equation.partition("->")
    if len(inputs) > 2 and terms.count(",") == len(inputs) - 1:
        first, second, rest = terms.split(",", 2)
        needed = [label for label in dict.fromkeys(first + second) if label.isalpha() and label in rest + result]
        kept = ("..." if "..." in first + second else "") + "".join(needed)
        product = einsum(f"{first},{second}->{kept}", *(convert(x, dtype_in(inputs)) for x in inputs[:2]))
        return einsum(f"{kept},{rest}->{result}", product, *inputs[2:])
    return apply("Einsum", inputs, equation=equation)


def reduce_logsumexp(
    input_tensor: TensorLike, axis: Axes = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """`log(reduce_sum(exp(x)))`, without overflow."""
    x = convert(input_tensor)
    peak = reduce_max(x, axis, keepdims=True)
    shift = apply("StopGradient", apply("SelectV2", apply("IsFinite", peak), peak, 0))
    total = log(reduce_sum(exp(x - shift), axis, keepdims))
    return total + apply("Reshape", shift, apply("Shape", total))


def argmax(
    input: TensorLike, axis: int | None = None, output_type: DTypeLike = dtypes.I64, name: str | None = None
) -> Tensor:
    """The position of the first greatest element along an axis, by default the first."""
    return apply("ArgMax", input, 0 if axis is None else axis, output_type=output_type)


def argmin(
    input: TensorLike, axis: int | None = None, output_type: DTypeLike = dtypes.I64, name: str | None = None
) -> Tensor:
    """The position of the first least element along an axis, by default the first."""
    return apply("ArgMin", input, 0 if axis is None else axis, output_type=output_type)


def cumsum(
    x: TensorLike, axis: int = 0, exclusive: bool = False, reverse: bool = False, name: str | None = None
) -> Tensor:
    """The running sum along an axis."""
    return apply("Cumsum", x, axis, exclusive=exclusive, reverse=reverse)


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "add": add, "subtract": subtract, "multiply": multiply, "divide": divide, "floordiv": floordiv,
    "floormod": floormod, "pow": pow, "matmul": matmul, "negative": negative, "abs": abs,
    "and_": and_, "or_": or_, "xor": xor, "invert": invert,
    "equal": equal, "not_equal": not_equal, "less": less, "less_equal": less_equal,
    "greater": greater, "greater_equal": greater_equal,
    "stack": functools.partial(apply, "Pack"),
}  # fmt: skip
