"""Layers become their own builtins, with nothing left over around them."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import build_graph
from single_ops import normal, unit
from tflite_files import assert_exports, export_graph

IMAGE = normal(2, 9, 10, 4)
TO_FIRST, TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def batch_norm(x, channels):
    moments = normal(channels, seed=1), normal(channels, seed=2), normal(channels, seed=3), unit(channels) + 0.5
    return tf.compat.v1.nn.fused_batch_norm(x, *moments, is_training=False)[0]


def conv(x, size=3, stride=1, padding="SAME", **options):
    return tf.nn.conv2d(x, normal(size, size, 4, 4) / 4, stride, padding, **options)


def transposed(x, size, stride, padding, space):
    return tf.nn.conv2d_transpose(x, normal(size, size, 3, 4), [2, *space, 3], stride, padding)


def margins(before, after):
    return [[0, 0], [before, after], [before, after], [0, 0]]


LAYERS = {
    "batch norm and relu6": (lambda x: tf.nn.relu6(batch_norm(conv(x) + normal(4), 4)), "CONV_2D"),
    "a clip": (lambda x: tf.clip_by_value(conv(x, 2, 2) * 9, 0, 6), "CONV_2D"),
    "a zero bias": (lambda x: tf.nn.relu(conv(x) + np.zeros(4, "f")), "CONV_2D"),
    "padding that is SAME": (lambda x: conv(tf.pad(x, margins(1, 1)), padding="VALID"), "CONV_2D"),
    "other padding": (lambda x: conv(x, padding=margins(2, 0)), "PAD CONV_2D"),
    "padding with ones": (lambda x: conv(tf.pad(x, margins(1, 1), constant_values=1), 3, 1, "VALID"), "PADV2 CONV_2D"),
    "dilations": (lambda x: conv(x, dilations=[2, 3]), "CONV_2D"),
    "dilation by phases": (lambda x: tf.nn.relu(tf.nn.atrous_conv2d(x, normal(3, 3, 4, 2), 2, "SAME")), "CONV_2D"),
    "groups": (lambda x: tf.nn.conv2d(x, normal(3, 2, 2, 6), 1, "SAME"), "CONV_2D"),
    "depthwise": (
        lambda x: tf.nn.relu(batch_norm(tf.nn.depthwise_conv2d(x, normal(3, 3, 4, 2), [1, 2, 2, 1], "SAME"), 8)),
        "DEPTHWISE_CONV_2D",
    ),
    "one dimension": (
        lambda x: tf.nn.relu(tf.nn.conv1d(tf.reshape(x, [2, 90, 4]), normal(3, 4, 5), 2, "SAME") + normal(5)),
        "RESHAPE CONV_2D RESHAPE",
    ),
    "one dilated dimension": (
        lambda x: tf.nn.convolution(tf.reshape(x, [2, 90, 4]), normal(3, 4, 5), 1, "SAME", dilations=4),
        "RESHAPE CONV_2D RESHAPE",
    ),
    "three dimensions": (
        lambda x: tf.nn.relu(tf.nn.conv3d(x[None], normal(2, 3, 2, 4, 3), [1, 1, 2, 3, 1], "SAME") + normal(3)),
        "RESHAPE CONV_3D",
    ),
    "transposed": (lambda x: tf.nn.relu(batch_norm(transposed(x, 3, 2, "SAME", (17, 20)), 3)), "TRANSPOSE_CONV"),
    "transposed, with a row to spare": (lambda x: transposed(x, 3, 2, "VALID", (20, 21)), "TRANSPOSE_CONV"),
    "transposed, with gaps": (lambda x: transposed(x, 2, 3, "SAME", (27, 29)), "TRANSPOSE_CONV"),
    "transposed, with padding": (lambda x: transposed(x, 4, 2, margins(2, 1), (17, 19)), "TRANSPOSE_CONV SLICE"),
    "dense": (
        lambda x: tf.nn.relu(tf.einsum("bhwc,cij->bhwij", x, normal(4, 2, 3)) + normal(2, 3)),
        "RESHAPE FULLY_CONNECTED RESHAPE",
    ),
    "a result that is used twice": (lambda x: (lambda y: tf.nn.relu(y) + y * 2)(conv(x)), "CONV_2D RELU MUL ADD"),
    "a residual": (lambda x: tf.nn.relu(conv(x) + x), "CONV_2D ADD"),
    "attention": (lambda x: tf.nn.softmax(tf.matmul(x, x, transpose_b=True)), "BATCH_MATMUL SOFTMAX"),
    "gelu by erf": (lambda x: 0.5 * x * (1 + tf.math.erf(x / 2**0.5)), "GELU"),
    "gelu by erfc": (tf.nn.gelu, "GELU"),
    "a mean": (lambda x: tf.reduce_mean(x, [1, 2], keepdims=True), "MEAN"),
    "max pool": (lambda x: tf.nn.max_pool2d(x, (3, 2), (2, 1), "SAME"), "MAX_POOL_2D"),
    "max pool with padding": (lambda x: tf.nn.max_pool2d(x - 9, 3, 2, margins(2, 1)), "SUB PADV2 MAX_POOL_2D"),
    "average pool": (lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"), "AVERAGE_POOL_2D"),
    "average of padding too": (
        lambda x: tf.nn.avg_pool2d(tf.pad(x, margins(1, 1)), 3, 1, "VALID"),
        "PAD AVERAGE_POOL_2D",
    ),
    "bilinear": (lambda x: tf.image.resize(x, (13, 7)), "RESIZE_BILINEAR"),
    "nearest": (lambda x: tf.image.resize(x, (18, 15), "nearest"), "RESIZE_NEAREST_NEIGHBOR"),
    "mirrored": (lambda x: tf.pad(x, margins(2, 1), "REFLECT"), "MIRROR_PAD"),
    "pixel shuffle": (lambda x: tf.nn.space_to_depth(tf.nn.depth_to_space(x, 2), 2), "DEPTH_TO_SPACE SPACE_TO_DEPTH"),
    "local response": (lambda x: tf.nn.lrn(x, 1, 2, 0.3, 0.7), "LOCAL_RESPONSE_NORMALIZATION"),
    "the best": (lambda x: tf.argmax(x, 1), "LESS SELECT_V2 ARG_MAX"),
    "the best two": (lambda x: tf.math.top_k(x, 2), "NOT_EQUAL SELECT_V2 TOPK_V2 GATHER"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    function, builtins = LAYERS[name]
    assert sorted(assert_exports(function, IMAGE).names) == sorted(builtins.split())


@pytest.mark.parametrize("counts_padding", [False, True])
def test_average_pool_in_ceil_mode(counts_padding):
    """As converters spell it: a pad, a VALID pool, and a correction of the divisor."""

    def pooled(x):
        def summed(x, known):
            return tf.nn.avg_pool2d(tf.pad(x, margins(1 - known, 2 - known)), 3, 2, "VALID")

        ones = np.ones((1, 9 + 2 * counts_padding, 10 + 2 * counts_padding, 1), "f")
        return summed(x, 0) / summed(ones, int(counts_padding))

    assert assert_exports(pooled, IMAGE).names == ["PAD", "AVERAGE_POOL_2D", "DIV"]


def test_average_pool_in_three_dimensions_leaves_out_its_padding():
    assert_exports(lambda x: tf.nn.avg_pool3d(x, (2, 3, 3), (1, 2, 2), "SAME"), normal(1, 4, 5, 6, 2))


def test_transposes_between_layers_cancel():
    def sandwich(layer, x):
        return tf.transpose(layer(tf.transpose(x, TO_LAST)), TO_FIRST)

    def network(x):
        y = tf.nn.relu(sandwich(conv, x) * normal(4, 1, 1) + normal(1, 4, 1, 1))
        y = sandwich(lambda z: conv(z, padding="VALID"), tf.pad(y + x, [[0, 0], [0, 0], [1, 1], [1, 1]]))
        y = y * tf.sigmoid(sandwich(lambda z: conv(z, 1), tf.reduce_mean(y, [2, 3], keepdims=True)))
        y = tf.concat([tf.nn.leaky_relu(y[:, 2:]), y[:, :2]], 1)
        return tf.reduce_max(sandwich(lambda z: tf.nn.max_pool2d(z, 2, 2, "VALID"), y), [2, 3])

    file = assert_exports(network, IMAGE.transpose(TO_FIRST).copy())
    assert file.names[:3] == ["TRANSPOSE", "CONV_2D", "ADD"]
    assert (file.counts["TRANSPOSE"], file.counts["PAD"], file.counts["RESHAPE"]) == (1, 0, 0)


def test_channels_first_ops_need_transposes_only_at_the_ends():
    """TensorFlow has no CPU kernels for these, so the reference has its channels last."""

    def network(x, data_format):
        y = tf.nn.relu(tf.nn.bias_add(conv(x, data_format=data_format), normal(4), data_format))
        return conv(tf.nn.avg_pool2d(y, 2, 2, "SAME", data_format), data_format=data_format)

    image = IMAGE.transpose(TO_FIRST).copy()
    file = export_graph(build_graph(lambda x: network(x, "NCHW"), image, shapes="fixed"))
    assert file.names == ["TRANSPOSE", "CONV_2D", "AVERAGE_POOL_2D", "CONV_2D", "TRANSPOSE"]
    for outputs in file.run(x0=image):
        (got,) = outputs.values()
        np.testing.assert_allclose(got.transpose(TO_LAST), network(IMAGE, "NHWC"), 1e-5, 1e-5)


def test_transposes_cancel_past_axes_of_size_one():
    def layer(x):
        rows = tf.transpose(x[:, :, None], TO_LAST)
        return tf.nn.relu(
            tf.transpose(tf.nn.conv2d(rows, normal(1, 3, 4, 4), 1, "SAME"), TO_FIRST)[:, :, 0] + normal(4, 1)
        )

    names = assert_exports(lambda x: layer(layer(x)), normal(2, 4, 9)).names
    assert names == ["RESHAPE", "TRANSPOSE", "CONV_2D", "CONV_2D", "RESHAPE", "TRANSPOSE"]


def test_a_transpose_that_is_its_own_inverse():
    assert_exports(lambda x: tf.concat([tf.transpose(x, [0, 2, 1]) + x, x], 1), normal(2, 3, 3))


@pytest.mark.parametrize(
    ("layer", "versions"),
    [
        ("dilations", {"CONV_2D": 1}),
        ("groups", {"CONV_2D": 6}),
        ("transposed", {"TRANSPOSE_CONV": 4}),
        ("transposed, with gaps", {"TRANSPOSE_CONV": 3}),
        ("bilinear", {"RESIZE_BILINEAR": 3}),
    ],
)
def test_versions(layer, versions):
    assert dict(assert_exports(LAYERS[layer][0], IMAGE).operators()) == versions


@pytest.mark.parametrize("after", [lambda y: (y - 1.7e9) / 3600, lambda y: y - 1.7e9 + 0.5])
def test_an_offset_keeps_its_place_after_an_exact_product(after):
    times = (1.7e9 + 128 * np.arange(8).reshape(2, 4)).astype("f")
    assert_exports(lambda x: after(x @ np.eye(4, dtype="f")), times)
