"""Quantised models, ours and those of quantisation-aware training."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import evaluators_only
from single_ops import normal
from tflite_files import assert_exports, export

import tensorkiln as tk

IMAGES = normal(8, 8, 8, 16)


def snap(x, low, high):
    return tf.quantization.fake_quant_with_min_max_vars(x, low, high)


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    @tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 16], name="x")], autograph=False)
    def serve(x):
        a = tf.nn.relu(tf.nn.conv2d(x, normal(3, 3, 16, 128) / 12, 1, "SAME") + normal(128))
        b = tf.nn.relu6(tf.nn.depthwise_conv2d(a, normal(3, 3, 128, 1) / 3, [1] * 4, "SAME") + normal(128, seed=1))
        c = tf.nn.max_pool2d(tf.concat([a + b, a], -1), 2, 2, "VALID")
        d = tf.nn.relu(
            tf.nn.conv2d(tf.pad(c, [[0, 0], [2, 0], [0, 2], [0, 0]]), normal(3, 3, 256, 32) / 48, 1, "VALID")
        )
        return {"y": tf.nn.relu(tf.reduce_mean(d, [1, 2]) @ normal(32, 64)) @ normal(64, 32)}

    folder = tmp_path_factory.mktemp("network")
    tf.saved_model.save(tf.Module(), str(folder), signatures=serve)
    return folder, serve(IMAGES)["y"].numpy()


def quantized(network, folder, mode):
    """The file, which is checked to be small and to be no worse than the model that it comes from."""
    source, floats = network
    with evaluators_only():
        tk.quantize(source, folder, {"x": IMAGES} if mode == "static" else None, mode=mode, measure=False)
        own = tk.load(folder)(x=IMAGES)["y"]
    file = export(folder)
    assert len(file.content) < 0.3 * len(export(source).content)
    for outputs in file.run(x=IMAGES):
        assert error(outputs["y"], floats) < 1.5 * error(own, floats)
    return file, own


def test_static_stays_int8_from_layer_to_layer(network, tmp_path):
    file, _ = quantized(network, tmp_path / "int8", "static")
    assert [name for name in file.names if not name.endswith("8")] == ["DEQUANTIZE", "DEQUANTIZE", "FULLY_CONNECTED"]
    versions = dict(file.operators())
    expected = {"CONV_2D8": 3, "DEPTHWISE_CONV_2D8": 3, "FULLY_CONNECTED8": 4, "ADD8": 2, "MEAN8": 2, "PAD8": 2}
    assert {name: versions[name] for name in expected} == expected


def test_dynamic_takes_the_hybrid_kernels(network, tmp_path):
    file, _ = quantized(network, tmp_path / "int8", "dynamic")
    assert {("CONV_2D", 5), ("FULLY_CONNECTED", 12)} <= set(file.operators())


def test_weights_alone_give_the_same_results(network, tmp_path):
    file, own = quantized(network, tmp_path / "int8", "weights")
    assert file.counts["DEQUANTIZE"] == 5
    for outputs in file.run(x=IMAGES):
        assert error(outputs["y"], own) < 1e-5


KERNEL = normal(3, 3, 16, 4) / 12
WIDEST = abs(KERNEL).max((0, 1, 2))
TRAINED_KERNELS = {
    "per channel": lambda: tf.quantization.fake_quant_with_min_max_vars_per_channel(KERNEL, -WIDEST, WIDEST, 8, True),
    "asymmetric": lambda: snap(KERNEL, -0.2, 0.3),
    "symmetric": lambda: tf.quantization.quantize_and_dequantize_v2(KERNEL, -0.3, 0.3, range_given=True),
}


@pytest.mark.parametrize("kernel", TRAINED_KERNELS)
def test_quantisation_aware_training(kernel):
    def layer(x):
        y = tf.nn.conv2d(snap(x, -3.0, 4.0), TRAINED_KERNELS[kernel](), 1, "SAME")
        return snap(tf.nn.relu(y * normal(4) + normal(4, seed=1)), 0.0, 6.0)

    file = assert_exports(layer, IMAGES, tolerance=2.1 * 6 / 255)
    assert file.names == ["QUANTIZE8", "CONV_2D8", "DEQUANTIZE"]


def test_a_layer_with_float_weights_stays_float():
    file = assert_exports(
        lambda x: snap(tf.nn.conv2d(snap(x, -3.0, 4.0), KERNEL, 1, "SAME"), -4.0, 4.0), IMAGES, tolerance=0.04
    )
    assert file.names == ["QUANTIZE8", "DEQUANTIZE", "CONV_2D", "QUANTIZE8", "DEQUANTIZE"]


@pytest.mark.parametrize("options", [{}, {"narrow_range": True}, {"signed_input": False}])
def test_quantize_and_dequantize_has_the_same_levels(options):
    def snapped(x):
        return tf.quantization.quantize_and_dequantize_v2(x, -1.0, 1.0, range_given=True, **options)

    assert "QUANTIZE8" in assert_exports(snapped, normal(200)).names


def test_other_widths_and_ranges_from_data_are_computed_in_float():
    def snapped(x):
        return tf.quantization.fake_quant_with_min_max_args(x, -1, 2, num_bits=4), snap(x, tf.reduce_min(x), 1.0)

    assert "QUANTIZE8" not in assert_exports(snapped, normal(200)).names


def test_ranges_too_far_apart_for_the_kernels_are_computed_in_float():
    file = assert_exports(lambda x: snap(snap(x, -1e4, 1e4) + snap(x, -1.0, 1.0), -1e-4, 1e-4), normal(50))
    assert "ADD" in file.names
