"""Ops that reach TFLite through their primitives."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import build_graph
from single_ops import normal, unit
from tflite_files import assert_exports, export_graph

from tensorkiln import errors

RAMP = np.array([-30, -7.5, -1.2, -0.51, -0.3, -1e-4, -1e-9, 0, 1e-9, 1e-3, 0.49, 0.9, 2, 4, 9, 60], np.float32)


FUNCTIONS = {
    **{f.__name__: f for f in (tf.math.erf, tf.math.erfc, tf.math.expm1, tf.sinh, tf.cosh, tf.asinh, tf.atan, tf.tan)},
    **{f.__name__: lambda x, f=f: f(x / 61) for f in (tf.asin, tf.acos, tf.atanh, tf.math.log1p)},
    "acosh": lambda x: tf.acosh(1 + abs(x)),
    "floormod": lambda x: x % -1.7,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_that_tflite_lacks_keep_their_relative_accuracy(name):
    for outputs in assert_exports(FUNCTIONS[name], RAMP).run(x0=RAMP):
        np.testing.assert_allclose(*outputs.values(), FUNCTIONS[name](tf.constant(RAMP)), 2e-5, 1e-30)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64])
def test_integers_wrap_divide_and_shift_as_in_tensorflow(dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    a, b = rng.integers(limits.min, limits.max, (2, 40), dtype, endpoint=True)
    b[:20] = rng.integers(1, 100, 20) * rng.choice([1, -1] if limits.min else [1], 20)
    b[b == 0], a[0], b[0] = 1, limits.max, 1

    def arithmetic(a, b):
        count, bits = b % 8, tf.bitwise
        results = [a + b, a * b, a // b, a % b, tf.truncatediv(a, b), tf.maximum(a, b), a < b, bits.invert(a)]
        results += [bits.bitwise_and(a, b), bits.bitwise_or(a, b), bits.bitwise_xor(a, b)]
        return [*results, bits.left_shift(a, count), bits.right_shift(a, count), tf.concat([a, b], 0)[::3]]

    assert_exports(arithmetic, a, b)


def test_the_remainder_of_the_least_integer_does_not_trap():
    file = assert_exports(lambda a, b: a % b, np.array([7, -7], np.int32), np.array([-1, 3], np.int32))
    for outputs in file.run(x0=np.array([-(2**31), 5], np.int32), x1=np.array([-1, -1], np.int32)):
        assert [x.tolist() for x in outputs.values()] == [[0, 0]]


def test_casts_saturate():
    x = np.float32([260, -3, 17.9, 70000, -70000, np.nan, np.inf]).repeat(128)
    assert_exports(lambda x: [tf.cast(x, dtype) for dtype in (tf.uint8, tf.int8, tf.uint16, tf.int16)], x)


def test_searches_for_the_best_pass_over_nan():
    x = np.float32([[np.nan, 1, 3, 2], [4, np.nan, 1, 5]])
    assert_exports(lambda x: [*tf.math.top_k(x, 1), tf.argmax(x, 1), tf.argmin(x, 1)], x)


@pytest.mark.parametrize("shapes", ["fixed", "open"])
@pytest.mark.parametrize("leading", [(), (2,), (2, 3)])
def test_top_k_gives_a_nan_as_a_nan(leading, shapes):
    x = np.float32([2, np.nan, 5]) + normal(*leading, 1)
    built = build_graph(lambda x: tf.math.top_k(x, 3), x, shapes=shapes)
    for outputs in export_graph(built).run(**{name.removesuffix(":0"): x for name in built.feeds}):
        values, places = (outputs[name.removesuffix(":0")] for name in built.fetches)
        assert (places == [2, 0, 1]).all()
        np.testing.assert_array_equal(values, x[..., [2, 0, 1]])


def test_a_fractional_pool_needs_a_seed():
    def pool(seed):
        return lambda x: tf.nn.fractional_max_pool(x, [1, 1.5, 1.5, 1], seed=seed)[0]

    assert_exports(pool(7), normal(1, 6, 6, 2))
    with pytest.raises(errors.UnimplementedError, match=r"FractionalMaxPool at .* random numbers"):
        assert_exports(pool(0), normal(1, 6, 6, 2))


IDS = np.array([3, 0, 3, 1, 4], np.int32)
OPS = {
    "slices": lambda x, ids: [x[::-2, 1:], x[3:0:-1], x[ids[0]], x[ids[1] : ids[0], ::2], x[:0]],
    "gathers": lambda x, ids: [tf.gather(x, ids), tf.gather(x, ids, batch_dims=1), tf.gather_nd(x, ids[None, :2])],
    "scatters": lambda x, ids: [
        tf.tensor_scatter_nd_update(x, ids[:, None], -x),
        tf.tensor_scatter_nd_max(x, ids[:, None], -x),
        tf.math.unsorted_segment_sum(x, ids - 1, 4),
        tf.math.unsorted_segment_prod(x, ids, 6),
    ],
    "scans": lambda x, ids: [tf.cumsum(x, 1, exclusive=True), tf.math.cumprod(x, reverse=True), tf.cumsum(ids)],
    "sorts": lambda x, ids: [tf.sort(x, 0), tf.argsort(ids, stable=True), tf.raw_ops.NthElement(input=x, n=2)],
    "sizes from data": lambda x, ids: [tf.where(x > 0), x[ids > 0], *tf.unique(ids), tf.range(ids[0] * 2)],
    "a shape from data": lambda x, ids: [tf.reshape(x, [ids[0], ids[1] - 1]), tf.reshape(x, [-1, ids[0]])],
    "booleans": lambda x, ids: [tf.reduce_any(x > 1, 0), tf.reduce_all(x > -1, 1), tf.pad(x > 0, [[1, 0], [0, 1]])],
    "integer products": lambda x, ids: ids[:, None] @ ids[None],
    "half floats": lambda x, ids: tf.cast(tf.exp(tf.cast(x, tf.float16))[1:] * 2, tf.float32) > 2,
    "complex numbers on the way": lambda x, ids: tf.abs(tf.signal.rfft(x, [8])),
    "many axes": lambda x, ids: tf.transpose(tf.concat([tf.reshape(x, [5, 1, 2, 1, 3, 1, 1])] * 2, 3)[1:] + 1),
    "no elements": lambda x, ids: [tf.reduce_sum(x[:0], 0), x[:, :0] @ x[:0], tf.pad(x[:0], [[1, 0], [0, 0]])],
    "constant axes": lambda x, ids: tf.transpose(x, tf.concat([[1], tf.raw_ops.ListDiff(x=[0, 1], y=[1])[0]], 0)),
    "results that nothing computes": lambda x, ids: [x, tf.identity(x), tf.constant([1.0, 2.0]), tf.zeros([100, 100])],
}


@pytest.mark.parametrize("name", OPS)
def test_op(name):
    assert_exports(OPS[name], normal(5, 6), IDS)


def test_float64_may_be_cast_at_the_ends():
    assert_exports(lambda x: tf.cast(-tf.cast(x, tf.float32), tf.float64), normal(3, dtype=np.float64))


def test_a_loop_with_captures_and_a_list():
    def scanned(x, scale):
        return tf.scan(lambda state, row: tf.tanh(state @ normal(3, 3) * scale + row), x)

    file = assert_exports(scanned, normal(6, 2, 3), 0.5, shapes=[[None, None, 3], []], also=[(normal(2, 5, 3), 2.0)])
    assert file.counts["WHILE"] == 1


def test_a_loop_value_that_grows():
    def doubled(x, limit):
        shapes = [tf.TensorShape([None])]
        return tf.while_loop(lambda y: tf.size(y) < limit, lambda y: [tf.concat([y, y + 1], 0)], [x], shapes)

    assert_exports(doubled, normal(3), 20, also=[(normal(3), 0), (normal(3), 5)])


def test_nested_loops_that_swap_their_values():
    def nested(x, n):
        def outer(i, a, b):
            return i + 1, b, tf.while_loop(lambda j, c: j < i, lambda j, c: (j + 1, c + x), (0, a))[1]

        return tf.while_loop(lambda i, a, b: i < n, outer, (0, x, tf.ones_like(x)))

    assert_exports(nested, normal(4), 5, also=[(normal(4), 0)])


def test_branches():
    def branching(x, index):
        chosen = tf.switch_case(index, [lambda: x, lambda: tf.ones([4]), lambda: x * x])
        return chosen, tf.cond(index > 0, lambda: x[1:], lambda: -x)

    file = assert_exports(branching, normal(4), 0, also=[(normal(4), index) for index in (1, 2, 7, -1)])
    assert file.counts["IF"] == 3


def test_dropout_behind_a_flag():
    def network(x, is_training):
        return tf.cond(is_training, lambda: tf.nn.dropout(x, 0.5) - tf.nn.dropout(x, 0.5), lambda: x)

    x = unit(1000) + 1
    for outputs in assert_exports(network, x, False).run(x0=x, x1=np.array(True)):
        assert 400 < np.count_nonzero(*outputs.values()) < 600


def test_open_sizes_can_be_resized():
    def network(image, shift):
        y = tf.nn.max_pool2d(tf.nn.conv2d(image, normal(3, 3, 2, 4), 2, "SAME"), 2, 1, "VALID") + shift[:, None, None]
        y = tf.nn.conv2d_transpose(y, normal(2, 2, 3, 4), tf.concat([tf.shape(y)[:3] * [1, 2, 2], [3]], 0), 2)
        return tf.reshape(y, [tf.shape(y)[0], -1, 3])[:, 1:], tf.reduce_mean(y, [1, 2]), tf.shape(y)

    first, second = (normal(1, 9, 8, 2), normal(1, 4)), (normal(3, 6, 13, 2), normal(3, 4))
    file = assert_exports(network, *first, shapes=[[None, None, None, 2], [None, 4]], also=[second])
    for interpreter in file.interpreters():
        interpreter.allocate_tensors()  # the sizes that it starts with are ones that it takes
        assert interpreter.get_input_details()[0]["shape_signature"].tolist() == [-1, -1, -1, 2]


def test_an_open_batch_needs_no_arithmetic_on_sizes():
    def network(x):
        return tf.reshape(tf.nn.conv2d(x[:, 1:, ::2], normal(3, 3, 2, 4), 1, "SAME"), [tf.shape(x)[0], -1]) @ normal(
            24, 2
        )

    file = assert_exports(network, normal(1, 4, 4, 2), shapes=[[None, 4, 4, 2]], also=[(normal(5, 4, 4, 2),)])
    assert file.names == ["STRIDED_SLICE", "CONV_2D", "RESHAPE", "FULLY_CONNECTED"]


def test_a_size_that_the_ops_decide_is_not_left_open():
    file = assert_exports(lambda x: x @ normal(3, 2) + normal(4, 2), normal(4, 3), shapes="open")
    assert file.interpreters()[0].get_input_details()[0]["shape_signature"].tolist() == [4, 3]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_wrap_around_on_their_way_to_a_size(dtype):
    def pick(x, k):
        hashed = (k * 1103515245 + 12345) % 11
        return x[hashed], tf.fill([hashed], 1.0), tf.size(x[:k])

    x, extremes = np.arange(11, dtype=np.float32), np.iinfo(dtype)
    assert_exports(pick, x, dtype(3), also=[(x, dtype(k)) for k in (-4, extremes.min, extremes.max)])


@pytest.mark.parametrize("shapes", ["fixed", "open"])
def test_long_sorted_segments(shapes):
    def means(rows, picks, ids):
        return tf.sparse.segment_mean(rows, picks, ids, num_segments=3)

    ids = np.int32([0, 2]).repeat([100, 2500])
    assert_exports(means, unit(3, 2), ids, ids, shapes=shapes)
