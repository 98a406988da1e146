import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F32
from tensorkiln.ir.graph import TensorType
from tensorkiln.ops.math.einsum import einsum
from tensorkiln.primitives.tracing import trace

ops = tf.raw_ops
matches = functools.partial(assert_matches_tensorflow, require_native=True, symbolic=True)
FLAGS = list(itertools.product([False, True], repeat=2))


def sample(shape, dtype=np.float32):
    real, imaginary = np.random.default_rng(len(shape)).normal(size=(2, *shape))
    kind = np.dtype(dtype).kind
    return (real + 1j * imaginary if kind == "c" else real * 40 if kind == "i" else real).astype(dtype)


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 0, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.complex128])
def test_reductions(dtype, shape):
    reductions = [ops.Sum, ops.Prod] + [ops.Max, ops.Min] * (dtype != np.complex128)
    reductions += [ops.Mean] * (dtype != np.complex128 or all(shape)) + [ops.EuclideanNorm] * (dtype != np.int8)
    choices = [(np.zeros(0, np.int32), False), (-2, True), ([2, 0], False)]
    matches(
        lambda x: [f(input=x, axis=axes, keep_dims=keep) for f in reductions for axes, keep in choices],
        sample(shape, dtype),
    )


def test_half_precision_is_accumulated_in_float32():
    matches(lambda x: [tf.reduce_sum(x), tf.reduce_mean(x)], np.ones(3000, np.float16))


@pytest.mark.parametrize("length", [3, 7])
def test_short_float16_rows_are_summed_in_order(length):
    rows = sample((50, length), np.float16)
    rows[0, :3] = 65504, 65504, -65504
    matches(lambda x: [tf.reduce_sum(x, -1, keepdims=True), tf.reduce_sum(x[0])], rows, rtol=0, atol=0)


def test_extremes_with_ties_and_nan():
    def function(x):
        firsts = [tf.argmax(x, 1), tf.argmin(x, -1, tf.int32), tf.argmax(x > 0, 0)]
        return [*firsts, tf.reduce_max(x, 1), tf.reduce_any(x > 2, 0), tf.reduce_all(x > 0, 1)]

    matches(function, np.float32([[1, 3, 3, 1], [np.nan, 1, np.nan, 2], [-np.inf] * 4, [np.nan] * 4]))


@pytest.mark.parametrize(
    ("scan", "x"),
    [
        (ops.Cumsum, sample((3, 5), np.int32)),
        (ops.Cumsum, sample((3, 0))),
        (ops.Cumprod, sample((3, 5), np.complex64)),
        (ops.CumulativeLogsumexp, np.float32([[-np.inf, -np.inf, -900, 1, 900], [3, 2, np.inf, np.inf, 0]])),
    ],
)
def test_running_totals(scan, x):
    matches(lambda x: [scan(x=x, axis=-1, exclusive=exclusive, reverse=reverse) for exclusive, reverse in FLAGS], x)


def test_matrix_products():
    def function(a, b):
        plain = [ops.MatMul(a=a[0, 0], b=b[1], transpose_a=x, transpose_b=y) for x, y in FLAGS]
        batched = [ops.BatchMatMulV2(x=a, y=b, adj_x=x, adj_y=y) for x, y in FLAGS]
        return [*plain, *batched, b @ b[None, :1], ops.BatchMatMul(x=b, y=b)]

    matches(function, sample((2, 1, 3, 3)), sample((4, 3, 3)))


@pytest.mark.parametrize("dtype", [np.int32, np.complex64])
def test_adjoints_and_empty_products(dtype):
    matches(lambda x: [ops.BatchMatMulV2(x=x, y=x, adj_x=True), x[..., :0] @ x[:, :0]], sample((2, 3, 3), dtype))


def test_products_of_mixed_types():
    def function(a, b):
        return ops.BatchMatMulV3(x=a, y=a, Tout=tf.int32), ops.SparseMatMul(a=tf.cast(b, tf.bfloat16), b=b)

    matches(function, sample((2, 3, 3), np.int8), np.float32([[1, 0], [0.5, 3]]))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ijk->ki", [(2, 3, 4)]),
        ("iji->ji", [(3, 2, 3)]),
        ("ii->", [(3, 3)]),
        ("ij->iji", [(2, 3)]),
        ("i,j->ji", [(2,), (3,)]),
        ("abc,cde->abde", [(2, 3, 4), (4, 2, 5)]),
        ("aecd,abcd->acbe", [(2, 3, 2, 4), (2, 5, 2, 4)]),
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,jk->k...", [(2, 3, 2, 4), (4, 5)]),
        ("iij,jkl->kk", [(2, 2, 3), (3, 4, 2)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    matches(lambda *xs: ops.Einsum(inputs=xs, equation=equation), *map(sample, shapes))


def test_einsum_puts_weights_on_the_right():
    weights = p.constant(sample((5, 4)))
    function = trace(lambda x: [einsum([weights, x], equation="oc,btc->bot")], [TensorType(F32, (2, 3, 4))])
    (dot,) = [op for op in function.body.ops if op.name == "dot"]
    assert dot.operands[1].op.name == "constant"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.Sum(input=x, axis=[0, -2]),
        lambda x: ops.Mean(input=x, axis=2),
        lambda x: ops.ArgMax(input=x[:0], dimension=0),
        lambda x: ops.Cumsum(x=x, axis=-3),
        lambda x: ops.MatMul(a=x, b=x),
        lambda x: ops.MatMul(a=x[0], b=x),
        lambda x: ops.Einsum(inputs=[x, x[:1]], equation="ij,ij->ij"),
        lambda x: ops.Einsum(inputs=[x], equation="...i->i"),
        lambda x: ops.Einsum(inputs=[x], equation="ijk->i"),
    ],
)
def test_errors(function):
    assert_fails_like_tensorflow(function, sample((2, 3)), symbolic=True)
