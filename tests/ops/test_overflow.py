"""Integers wrap around as in TensorFlow, also on their way to becoming sizes and indices."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_same, build_graph

from tensorkiln import errors

TABLE = np.arange(11, dtype=np.float32)


def assert_every_call_matches(function, *calls, compilations=None):
    """One model serves all the calls, so that code meets values that it was not traced with."""
    built = build_graph(function, *calls[0])
    models = [built.load(symbolic=True, require_native=True), built.load(device="XLA_CPU:0")]
    for arrays in calls:
        feeds = dict(zip(built.feeds, arrays, strict=True))
        expected = built._replace(feeds=feeds).run_in_tensorflow()
        for model in models:
            for got, want in zip(model.run(built.fetches, feeds), expected, strict=True):
                assert_same(got, want)
    assert compilations in (None, models[0].stats.compilations)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_arithmetic_on_data_wraps_around(dtype):
    def pick(x, k):
        hashed = (k * 1103515245 + 12345) % 11
        bounds = [k, -k, tf.abs(k), k * 2 // 2, tf.reduce_sum([k, k + 1]), tf.cast(tf.cast(k, tf.int32), k.dtype)]
        return tf.gather(x, hashed), x[hashed], x[hashed:], tf.roll(x, k, 0), [x[bound:] for bound in bounds]

    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [0, 7, -3, low, high, high // 2 + 2, low + 5]
    assert_every_call_matches(pick, *[(TABLE, dtype(k)) for k in values], compilations=1)


def test_arithmetic_on_shapes_is_compiled_again_only_when_it_overflows():
    def pick(x, table):
        return table[tf.shape(x)[0] * 100003 % 11 :]

    calls = [(np.zeros(size, np.int8), TABLE) for size in (2, 900, 21474, 21475, 50000, 3)]
    assert_every_call_matches(pick, *calls[:3], compilations=1)
    assert_every_call_matches(pick, *calls, compilations=2)


def test_a_range_may_span_all_of_int64():
    edges = [(0, 9, 2), (-(2**63), 2**63 - 1, 2**62), (2**63 - 1, -5, -(2**62)), (5, 5, 2**63 - 1), (0, 3, 2**63 - 1)]
    assert_every_call_matches(tf.range, *[tuple(map(np.int64, each)) for each in edges])


def test_a_range_from_a_position_in_data_keeps_its_length():
    def positions(x, past):
        return x + tf.cast(tf.range(past, past + tf.size(x)), tf.float32)

    assert_every_call_matches(positions, (TABLE, np.int32(3)), (TABLE[:1], np.int32(-7)), compilations=1)
    built = build_graph(positions, TABLE, 2**31 - 5)
    with pytest.raises(errors.InvalidArgumentError, match="a range cannot go from 2147483643 to -2147483642"):
        built.run_in_tensorkiln()


def test_strides_may_multiply_beyond_int64():
    def thin(x):
        for _ in range(4):
            x = x[:: 2**20]
        return x

    assert_every_call_matches(thin, (TABLE,), (TABLE[:0],))


def test_a_size_that_int32_cannot_hold_is_refused():
    built = build_graph(tf.shape, np.zeros((0, 2), np.int8))
    model = built.load(symbolic=True)
    assert model.run(built.fetches, built.feeds)[0].tolist() == [0, 2]
    with pytest.raises(errors.InvalidArgumentError, match="does not fit in int32"):
        model.run(built.fetches, {"x0:0": np.zeros((0, 2**31), np.int8)})
