"""Values past the range of a type, and NaN among values that are ranked."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_matches_tensorflow, assert_same, build_graph

NAN, INF = np.nan, np.inf
SMALL_INTEGERS = [tf.uint8, tf.int8, tf.uint16, tf.int16]
SCORES = np.array([[1, NAN, 3, -INF, 2], [NAN, 0, NAN, 4, 1]], np.float32)


def casts(x):
    return [tf.cast(x, dtype) for dtype in SMALL_INTEGERS]


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_casts_to_small_integers_saturate(dtype):
    """The tensor is of whole vectors, since TensorFlow treats a remainder differently."""
    values = [260, -3.7, -200, 127.9, 255.9, 32000, -40000, NAN, INF, -INF, 3e9, -3e9]
    if dtype in (tf.bfloat16, tf.float32):  # from the other two, TensorFlow makes these 0 in uint8
        values += [40000, 70000]
    with np.errstate(over="ignore"):
        x = np.repeat(values, 128).astype(dtype.as_numpy_dtype)
    assert_matches_tensorflow(casts, x, symbolic=False)


def test_short_and_constant_tensors_saturate_too():
    x = np.array([260, -3, 70000], np.float64)
    built = build_graph(lambda fed: [casts(fed), casts(tf.constant(x))], x)
    limits = [np.iinfo(dtype.as_numpy_dtype) for dtype in SMALL_INTEGERS] * 2
    for evaluated in (True, False):
        for got, limit in zip(built.run_in_tensorkiln(evaluated), limits, strict=True):
            assert_same(got, x.clip(limit.min, limit.max).astype(limit.dtype))


@pytest.mark.parametrize("evaluated", [True, False])
def test_nan_is_ranked_last(evaluated):
    def function(x):
        return tf.math.top_k(x, 5), tf.argsort(x), tf.raw_ops.NthElement(input=x, n=0, reverse=True)

    values, descending, ascending, greatest = build_graph(function, SCORES).run_in_tensorkiln(evaluated)
    np.testing.assert_array_equal(values, [[3, 2, 1, -INF, NAN], [4, 1, 0, NAN, NAN]])
    assert descending.tolist() == [[2, 4, 0, 3, 1], [3, 4, 1, 0, 2]]
    assert ascending.tolist() == [[3, 0, 4, 2, 1], [1, 4, 3, 0, 2]]
    assert greatest.tolist() == [3, 4]


def test_searches_for_the_best_pass_over_nan():
    def function(x, edges):
        boxes = tf.range(5.0)[:, None] + [0, 0, 1, 1]
        return [
            *(search(each, 1) for search in (tf.argmax, tf.argmin) for each in (x, edges, -edges)),
            tf.math.top_k(x, 1),
            tf.math.in_top_k([2, 3], x, 2),
            tf.image.non_max_suppression(boxes, x[1], 5),
        ]

    edges = np.array([[NAN, NAN, NAN], [NAN, INF, NAN], [-INF, NAN, np.finfo(np.float32).min]], np.float32)
    assert_matches_tensorflow(function, SCORES, edges, symbolic=False)
