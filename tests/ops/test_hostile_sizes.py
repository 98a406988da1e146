"""Sizes that come from data may be any int64. None may get past a check by overflowing."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_matches_tensorflow, build_graph

from tensorkiln import errors

MATRIX = np.ones((2, 3), np.float32)
LARGEST = 2**63 - 1


@pytest.mark.parametrize(
    ("function", "small", "huge"),
    [
        (tf.tile, [2, 2], [LARGEST, LARGEST]),
        (tf.pad, [[1, 1], [1, 1]], [[1, 1], [1, LARGEST]]),
        (lambda x, shape: tf.reshape(x[:0], shape), [0, 1, 1], [2**43, 2**43, 2**42]),
    ],
)
def test_a_size_that_overflows_is_refused(function, small, huge):
    built = build_graph(function, MATRIX, np.array(small, np.int64), shapes=[[None, None], np.shape(small)])
    model = built.load(symbolic=True)
    (first,) = model.run(built.fetches, built.feeds)
    with pytest.raises(errors.InvalidArgumentError):
        model.run(built.fetches, {**built.feeds, "x1:0": np.array(huge, np.int64)})
    np.testing.assert_array_equal(model.run(built.fetches, built.feeds)[0], first)


def test_an_empty_tensor_that_numpy_cannot_describe_is_refused():
    built = build_graph(lambda shape: tf.fill(shape, 1.0), [2**31 - 1, 2**31 - 1, 0])
    with pytest.raises(errors.ResourceExhaustedError):
        built.run_in_tensorkiln(evaluated=True)


def test_a_huge_stride_takes_one_element():
    def corners(x):
        step = tf.constant(2**62, tf.int64)
        return x[::step, ::step], x[::-step, ::step]

    assert_matches_tensorflow(corners, np.arange(6.0).reshape(2, 3))
