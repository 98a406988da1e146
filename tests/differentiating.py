"""What the tests of gradients share."""

from unittest import mock

import numpy as np
import tensorflow as tf

from tensorkiln.eager import running


def tensorflow_grad(function):
    def gradient(primals):
        with tf.GradientTape() as tape:
            tape.watch(primals)
            value = function(primals)
        return list(map(tf.convert_to_tensor, tape.gradient(value, primals, unconnected_gradients="zero")))

    return gradient


def assert_close(actual, expected):
    for ours, theirs in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        tolerance = 5e-3 if ours.dtype == np.float16 else 2e-4
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance / 4)


def symbolic_sizes():
    """Traced functions are compiled for any size at once."""
    environment_for = running.environment_for
    return mock.patch.object(running, "environment_for", lambda routes, symbolic=True: environment_for(routes, True))
