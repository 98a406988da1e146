"""However deeply sizes nest, the work of compiling them grows in step with the graph."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_same, build_graph

from tensorkiln.ir import sizes

STEPS = {
    "ends from data": lambda x, k: x[k:-k],
    "constant ends": lambda x, k: x[1:-1],
    "strides": lambda x, k: x[-2::-1][::2],
    "pads": lambda x, k: tf.pad(x[k:], [[1, 0], [0, 0]]),
    "concats": lambda x, k: tf.concat([x[-3:], x[1:-2]], 0),
    "arithmetic": lambda x, k: x[: tf.minimum(tf.shape(x)[0] * 70 // 71, 900)],
    "shuffles": lambda x, k: tf.reshape(tf.transpose(x), tf.shape(x)),
}


def atoms_written(step, repeats):
    """The total length of the expressions that compiling makes."""

    def chain(x, k):
        for _ in range(repeats):
            x = step(x, k)
        return x

    built = build_graph(chain, np.arange(1500, dtype=np.float32).reshape(500, 3), 1)
    written, initialise = [0], sizes.Size.__init__

    def counting(self, *arguments):
        initialise(self, *arguments)
        written[0] += sizes.length_of(self)

    for cache in (sizes.least, sizes._substitute_within, sizes._symbolic_floor_div):
        cache.cache_clear()
    with mock.patch.object(sizes.Size, "__init__", counting):
        (got,) = built.run_in_tensorkiln(symbolic=True, require_native=True)
    assert_same(got, *built.run_in_tensorflow())
    return written[0]


@pytest.mark.parametrize("name", STEPS)
def test_twice_the_steps_take_about_twice_the_work(name):
    repeats = 50 if name in ("constant ends", "arithmetic") else 8  # enough for some sizes to be abbreviated
    assert atoms_written(STEPS[name], 2 * repeats) < 3 * atoms_written(STEPS[name], repeats)
