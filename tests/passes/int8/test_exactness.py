"""Computing on codes must keep what TensorFlow's floats do: zeros, infinities and exact differences."""

import numpy as np
import pytest
import tensorflow as tf
from native import normal
from oracle import assert_matches_tensorflow
from quantized_graphs import snap, weights

X = normal(4, 64)
EXACT = {"symbolic": False, "rtol": 0, "atol": 0}


def codes(dtype):
    return tf.cast(tf.constant(np.random.default_rng(0).integers(0, 256, (64, 16)).astype(dtype)), tf.float32)


def test_a_row_of_zeros_gives_zeros():
    assert_matches_tensorflow(lambda x: snap(x) @ (codes(np.int8) * 0.0123), np.zeros_like(X), **EXACT)


def test_an_infinity_makes_its_dynamically_rounded_row_nan():
    def layer(x):
        step = tf.reduce_max(tf.abs(x), -1, keepdims=True) / 127
        levels = tf.round(x / step)
        levels = tf.where(tf.math.is_nan(levels), 0.0, levels)
        return (tf.cast(tf.cast(levels, tf.int8), tf.float32) * step) @ (codes(np.int8) * 0.0123)

    x = X.copy()
    x[1, 5] = np.inf
    assert_matches_tensorflow(layer, x, symbolic=False, atol=1e-4)


@pytest.mark.parametrize("outlier", [1e9, np.inf])
def test_weights_with_a_zero_point_keep_an_outlier_to_its_own_terms(outlier):
    stored = np.random.default_rng(0).integers(0, 256, (64, 16)).astype(np.uint8)
    stored[5, :8] = 60
    x = X.copy()
    x[1, 5] = outlier
    assert_matches_tensorflow(lambda x: x @ ((tf.cast(tf.constant(stored), tf.float32) - 60) / 256), x, symbolic=False)


@pytest.mark.parametrize(
    "term",
    [
        lambda start, end: end - 1e7,
        lambda start, end: end - start,
        lambda start, end: tf.tanh(end * 1e-7) + 12582912.0 - 12582912.0,  # rounds to whole numbers
    ],
)
def test_large_terms_that_cancel_are_not_scaled_first(term):
    def layer(x, start, end):
        return snap(
            snap(x) @ weights(64, 16) * 0 + term(tf.cast(start, tf.float32), tf.cast(end, tf.float32)), step=0.047
        )

    start = np.full((4, 16), 10**7, np.int32)
    assert_matches_tensorflow(layer, X, start, start + np.arange(16, dtype=np.int32) % 5, symbolic=False)


def test_a_large_shift_of_codes_rounds_as_in_tensorflow():
    def layer(x):
        return (snap(x) + 12582912.0 - 12582912.0) @ weights(64, 16)

    assert_matches_tensorflow(layer, X, symbolic=False)
