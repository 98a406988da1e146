import functools
import itertools

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F32
from tensorkiln.ir.graph import TensorType
from tensorkiln.ops.math.arithmetic import power
from tensorkiln.primitives.tracing import trace

ops = tf.raw_ops
matches = functools.partial(assert_matches_tensorflow, require_native=True, symbolic=True)

EDGES = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, -3, 2.5, -1.5, 1e-3, 7.25, -60, np.inf, -np.inf, np.nan]
COMPLEX = [complex(x, y) for x in (0, -1.5, 0.3, 2.5, -20) for y in (0, 1e-3, -0.4, 3)][1:]
FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
ANALYTIC = "Neg Square Reciprocal Sign Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid Sin Cos Tan Sinh Cosh Tanh"
INVERSES = "Asin Acos Atan Asinh Acosh Atanh"
COMPARISONS = "Equal NotEqual Less LessEqual Greater GreaterEqual Maximum Minimum"
GRADIENTS = "ReciprocalGrad SqrtGrad RsqrtGrad SigmoidGrad TanhGrad"


def pairs(values, dtype):
    return np.array(list(itertools.product(values, repeat=2)), dtype).T


def each(names, *keywords):
    return lambda *xs: [getattr(ops, name)(**dict(zip(keywords, xs, strict=True)), name=name) for name in names.split()]


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_a_float(dtype):
    names = f"{ANALYTIC} {INVERSES} Abs Floor Ceil Round IsNan IsInf IsFinite"
    names += " Erfc Lgamma Rint" * (dtype in (np.float32, np.float64))
    matches(each(names, "x"), np.array(EDGES, dtype))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_functions_of_a_complex_number(dtype):
    def function(z):
        parts = [tf.abs(z), tf.math.angle(z), tf.math.conj(z), tf.complex(tf.math.imag(z), tf.math.real(z))]
        return each(f"{ANALYTIC} {INVERSES}", "x")(z) + parts

    matches(function, np.array(COMPLEX, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_two_floats(dtype):
    names = f"AddV2 Sub Mul RealDiv FloorMod Pow SquaredDifference DivNoNan MulNoNan Xdivy Xlogy Xlog1py {COMPARISONS}"
    matches(each(names, "x", "y"), *pairs(EDGES, dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounded_divisions_and_gradients(dtype):
    def function(x, y):
        others = [tf.atan2(x, y), ops.ApproximateEqual(x=x, y=y, tolerance=0.5)]
        return each("FloorDiv TruncateDiv TruncateMod", "x", "y")(x, y) + each(GRADIENTS, "y", "dy")(x, y) + others

    matches(function, *pairs(EDGES, dtype))


def test_next_after_is_exact():
    matches(tf.math.nextafter, *pairs([1, -1, 2.5, 3e38, np.inf, -np.inf, np.nan], np.float32), rtol=0, atol=0)


def test_functions_of_two_complex_numbers():
    def function(x, y):
        names = "Mul RealDiv DivNoNan MulNoNan Pow SquaredDifference Xlogy Xlog1py Equal NotEqual"
        return each(names, "x", "y")(x, y) + each(GRADIENTS, "y", "dy")(x, y)

    matches(function, *pairs(COMPLEX[:15], np.complex128))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint64, np.int64])
def test_integers_wrap_and_round(dtype):
    limits = np.iinfo(dtype)
    values = [1, 2, 7, 33, 64, limits.max, *([-2, -7, limits.min] if limits.min else [])]
    names = f"AddV2 Sub Mul Div FloorDiv FloorMod BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift {COMPARISONS}"
    matches(lambda x, y: each(names, "x", "y")(x, y) + each("Invert PopulationCount", "x")(x), *pairs(values, dtype))


def test_integer_powers():
    base, exponent = pairs([0, 1, 2, 3, 31, 2**31 - 1], np.int32)
    matches(lambda x, y: [x**y, (-x) ** y, x**5, x**0, tf.sign(-x), tf.round(x)], base, exponent)


def test_constant_powers_keep_the_special_cases():
    exponents = [0.0, 0.5, -0.5, 1.0, 2.0, -1.0, -2.0, 3.0, -3.0, 4.0, 5.0, [[2.0]]]
    # TensorFlow's own shortcuts for scalar exponents differ from `pow`, so they are spelled as whole tensors.
    matches(lambda x: [x ** (np.ones(len(EDGES), np.float32) * np.float32(y)) for y in exponents], np.float32(EDGES))
    matches(lambda x: [x ** np.float32(y) for y in exponents], np.float32([0.25, 1, 3, 1e4]))


@pytest.mark.parametrize(("exponent", "cheap"), [(2, True), (3, True), (-0.5, True), (2.5, False), (40, False)])
def test_small_constant_powers_need_no_pow(exponent, cheap):
    function = trace(lambda x: [power(x, p.constant(exponent, F32))], [TensorType(F32, (4,))])
    assert ("pow" not in [op.name for op in function.body.ops]) == cheap


def test_casts_between_all_types():
    dtypes = [tf.bool, tf.uint8, tf.int32, tf.uint64, tf.half, tf.bfloat16, tf.float32, tf.float64, tf.complex64]

    def function(x):
        return [ops.Cast(x=ops.Cast(x=x, DstT=source), DstT=target) for source in dtypes for target in dtypes]

    matches(function, np.float32([0, 0.4, 1.999, 7.3, 200.7]), rtol=0, atol=0)


def test_truncating_casts():
    def function(x, z):
        steps = [
            (x, tf.float32),
            (x, tf.half),
            (x, tf.bfloat16),
            (tf.cast(x, tf.float32), tf.bfloat16),
            (z, tf.complex64),
        ]
        return [ops.Cast(x=value, DstT=dtype, Truncate=True) for value, dtype in steps] + [tf.cast(z, tf.bool)]

    x = np.array([1.999999999, -7.3, 65519, np.inf, np.nan])
    matches(function, x, np.array([1j, 1.999999999 - 7.3j]), rtol=0, atol=0)


def test_choices_and_sums():
    def function(a, b, rows):
        return [
            ops.Select(condition=rows, x=a, y=b),
            ops.Select(condition=rows[0], x=a, y=b),
            tf.where(rows[:, None], a[0], 2.0),
            tf.add_n([a, b, a]),
            tf.linalg.cross(a, b),
            ops.ClipByValue(t=a, clip_value_min=b, clip_value_max=0.5),
            ops.ClipByValue(t=a, clip_value_min=np.float32("nan"), clip_value_max=b),
            ops.Equal(x=a, y=tf.transpose(b), incompatible_shape_error=False),
            ops.NotEqual(x=a, y=a[:1], incompatible_shape_error=False),
            tf.debugging.check_numerics(a, "a"),
        ]

    matches(function, *np.random.default_rng(0).normal(size=(2, 2, 3)).astype(np.float32), [True, False])


def test_nothing_is_divided_by_zero_in_an_empty_tensor():
    matches(lambda x, y: [x // y, x % y, x ** (y - 1)], np.zeros(0, np.int32), 0)


@pytest.mark.parametrize(
    ("function", "x", "y"),
    [
        (tf.math.floordiv, [1, 2], [1, 0]),
        (tf.math.floormod, [1, 2], 0),
        (lambda x, y: ops.Div(x=x, y=y), [1, 2], [0]),
        (tf.pow, [1, 2], [1, -1]),
        (tf.add, [1, 2], [1, 2, 3]),
        (lambda x, y: tf.add_n([x, y]), [1.0], 1.0),
        (lambda x, y: ops.Select(condition=x, x=y, y=y), [True], [[1], [2]]),
        (lambda x, y: ops.ClipByValue(t=x, clip_value_min=y, clip_value_max=y), [1, 2], [1]),
        (tf.linalg.cross, [1, 2], [3, 4]),
        (lambda x, y: tf.debugging.check_numerics(x / y, "{quotient}"), [1.0], [0.0]),
        (lambda x, y: tf.debugging.check_numerics(x / y, "quotient"), [0.0], [0.0]),
    ],
)
def test_errors(function, x, y):
    assert_fails_like_tensorflow(function, x, y, symbolic=True)
