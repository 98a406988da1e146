"""Parts of quantised graphs. Scales are powers of two, so that every engine rounds the very same numbers."""

import numpy as np
import tensorflow as tf
from native import normal


def weights(*shape, axis=-1):
    rng = np.random.default_rng(list(shape))
    scale = 2.0 ** rng.integers(-11, -8, [size if at == axis % len(shape) else 1 for at, size in enumerate(shape)])
    return tf.cast(tf.constant(rng.integers(-127, 128, shape, np.int8)), tf.float32) * scale.astype(np.float32)


def bias(count):
    return np.round(normal(count) * 64) / 64


def snap(x, zero=100, step=1 / 16):
    return tf.quantization.fake_quant_with_min_max_args(x, -zero * step, (255 - zero) * step)


def conv(x, *shape, strides=1):
    return tf.nn.conv2d(x, weights(*shape), strides, "SAME") + bias(shape[-1])


def network(image):
    x = snap(image)
    skip = snap(tf.nn.relu(conv(x, 3, 3, 16, 24)), zero=0)
    x = snap(conv(skip, 2, 2, 24, 24))
    x = snap(tf.nn.relu6(x + skip), zero=0)
    x = tf.nn.max_pool2d(x, 3, 2, "SAME")
    x = snap(tf.nn.depthwise_conv2d(x, weights(7, 7, 24, 1, axis=2), [1] * 4, "SAME"))
    x = tf.nn.conv2d_transpose(x, weights(2, 2, 12, 24, axis=2), [tf.shape(x)[0], 8, 8, 12], 2)
    x = snap(tf.concat([snap(x + bias(12), zero=0), skip], -1), zero=0)
    x = snap(conv(x, 3, 3, 36, 40, strides=2))
    return snap(tf.reduce_mean(x, [1, 2])) @ weights(40, 30), tf.nn.avg_pool2d(x, 2, 1, "VALID")
