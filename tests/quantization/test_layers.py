"""Each kind of layer, in each mode: the result is close, small, and the same in TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from exports import run_in_session
from quantizing import constants_of, conv, distance, normal, ops_of, quantized, run, weights

ROWS, SEQUENCES, IMAGES, VOLUMES = normal(6, 40), normal(3, 5, 40), normal(2, 6, 6, 16), normal(1, 3, 4, 4, 8)
IDS = np.array([[3, 0, 49], [7, 7, 20]], np.int32)


def statistics(*shape):
    """Gamma, beta, mean and variance. Gamma has both signs."""
    return [normal(*shape, seed=seed) for seed in (1, 2, 3)] + [normal(*shape, seed=4) ** 2 + 0.5]


def norm(x, *shape):
    gamma, beta, mean, variance = map(tf.constant, statistics(*shape))
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-3)


def fused_norm(x, count, layout="NHWC"):
    return tf.compat.v1.nn.fused_batch_norm(x, *statistics(count), data_format=layout, is_training=False)[0]


def transposed_conv(x):
    shape = tf.stack([tf.shape(x)[0], 12, 12, 24])
    return norm(tf.nn.conv2d_transpose(x, weights(2, 2, 24, 16), shape, 2), 24)


def channels_first(x):
    filtered = tf.raw_ops.Conv2D(
        input=tf.transpose(x, [0, 3, 1, 2]),
        filter=weights(3, 3, 16, 8),
        strides=[1] * 4,
        padding="SAME",
        data_format="NCHW",
    )
    return fused_norm(tf.nn.bias_add(filtered, normal(8), "NCHW"), 8, "NCHW")


def without_rank(x):
    hidden = tf.compat.v1.placeholder_with_default(x, None)
    return tf.nn.bias_add(
        tf.reshape(tf.matmul(tf.reshape(hidden, [-1, 40]), weights(40, 40)), tf.shape(hidden)), normal(40)
    )


# In all of these, every scale and shift folds into one product and one bias.
PRODUCTS = {
    "matmul": (lambda x: norm(tf.matmul(x, weights(40, 32)), 32), ROWS),
    "transposed": (lambda x: 3 - tf.matmul(tf.transpose(x), weights(32, 40), True, True) / normal(32), ROWS),
    "weights first": (lambda x: norm(tf.matmul(weights(32, 40), x, transpose_b=True), 32, 1), ROWS),
    "weights first, transposed": (lambda x: norm(tf.matmul(weights(40, 32), x, True, True), 32, 1), ROWS),
    "computed weights": (lambda x: norm(x @ tf.nn.l2_normalize(tf.transpose(weights(64, 40))[:, 32:], 0), 32), ROWS),
    "batched": (lambda x: norm(tf.matmul(x, weights(3, 40, 16)), 3, 1, 16), SEQUENCES),
    "tensordot": (lambda x: norm(tf.tensordot(x, weights(40, 4, 8), 1), 4, 8), SEQUENCES),
    "unknown rank": (without_rank, SEQUENCES),
    "heads": (lambda x: norm(tf.einsum("abc,cde->abde", x, weights(40, 4, 8)), 4, 8), SEQUENCES),
    "permuted heads": (lambda x: norm(tf.einsum("dce,abc->aebd", weights(4, 40, 8), x), 8, 1, 4), SEQUENCES),
    "two sums": (lambda x: norm(tf.einsum("...bc,bcd->...d", x, weights(5, 40, 8)), 8), SEQUENCES),
    "conv1d": (lambda x: norm(tf.nn.conv1d(x, weights(3, 40, 16), 1, "SAME"), 16), SEQUENCES),
    "conv2d": (lambda x: fused_norm(tf.nn.bias_add(conv(x), normal(16)), 16), IMAGES),
    "conv2d, then transposed": (lambda x: norm(tf.transpose(conv(x), [0, 3, 1, 2]), 16, 1, 1), IMAGES),
    "dilated": (lambda x: norm(tf.nn.atrous_conv2d(x, weights(3, 3, 16, 8), 2, "SAME"), 8), IMAGES),
    "depthwise": (lambda x: norm(tf.nn.depthwise_conv2d(x, weights(5, 5, 16, 3), [1] * 4, "SAME"), 48), IMAGES),
    "conv3d": (lambda x: norm(tf.nn.conv3d(x, weights(3, 3, 3, 8, 8), [1] * 5, "SAME"), 8), VOLUMES),
    "transposed conv": (transposed_conv, IMAGES),
    "channels first": (channels_first, IMAGES),
}


def assert_close_everywhere(folder, x, tolerance=0.03, in_tensorflow=True):
    expected, ours = run(folder / "graph.pb", x), run(folder / "int8", x)
    assert ours.shape == expected.shape
    assert 0 < distance(ours, expected) < tolerance
    assert all(array.size < 1024 for array in constants_of(folder / "int8", np.float32))
    if in_tensorflow:
        theirs = run_in_session(folder / "int8", {"x": x}, "serving_default")["y"]
        assert distance(theirs, ours) < distance(ours, expected) / 4


@pytest.mark.parametrize("mode", ["static", "dynamic", "weights"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_takes_in_its_scales_and_shifts(name, mode, tmp_path):
    function, x = PRODUCTS[name]
    (layer,) = quantized(tmp_path, function, x, mode=mode).layers
    assert layer.mode == ("weights" if (name, mode) == ("depthwise", "dynamic") else mode)
    assert_close_everywhere(tmp_path, x, in_tensorflow=name != "channels first")

    (levels,) = constants_of(tmp_path / "int8", np.int8)
    assert (levels.min(), levels.max()) == (-127, 127)
    ops = ops_of(tmp_path / "int8")
    (product,) = (op for op in ops if op.name == layer.op)
    (bias,) = (op for op in ops if product.result in op.operands)
    assert bias.name in ("BiasAdd", "AddV2")
    assert bias.operands[1].op.name == ("Mul" if mode == "static" else "Const")
    later = {op.name for op in ops[ops.index(bias) + 1 :] if op.results[0].type.dtype == np.float32}
    assert later <= {"Const", "Reshape", "Squeeze", "Transpose", "BatchToSpaceND"}


NEAR_MISSES = {
    "a shift for each position": (lambda x: tf.matmul(x, weights(40, 32)) * normal(5, 1) + normal(5, 32), SEQUENCES),
    "a scale that adds an axis": (lambda x: tf.matmul(x, weights(40, 32)) * normal(1, 1, 32), ROWS),
    "a reshape across channels": (lambda x: tf.reshape(x @ weights(40, 32), [-1, 32, 1]) * normal(32), ROWS),
    "a reshape that joins rows": (lambda x: tf.reshape(x @ weights(40, 32), [-1, 64]) + normal(64), ROWS),
    "a second reader": (lambda x: (y := x @ weights(40, 32)) * normal(32) + tf.sin(y), ROWS),
    "training statistics": (lambda x: tf.compat.v1.nn.fused_batch_norm(conv(x), *statistics(16)[:2])[0], IMAGES),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_what_is_not_for_each_channel_stays_where_it_is(name, tmp_path):
    function, x = NEAR_MISSES[name]
    quantized(tmp_path, function, x)
    assert_close_everywhere(tmp_path, x)


def test_each_channel_has_its_own_scale(tmp_path):
    magnitudes = np.logspace(-6, 6, 32, dtype=np.float32)
    quantized(tmp_path, lambda x: x @ (weights(40, 32) * magnitudes), ROWS)
    assert distance(run(tmp_path / "int8", ROWS) / magnitudes, ROWS @ weights(40, 32)) < 0.02


@pytest.mark.parametrize(("shape", "axis"), [((50, 32), 0), ((400, 4), 0), ((2000,), 0), ((32, 50), -1), ((2, 600), 1)])
def test_a_table_is_gathered_before_it_is_expanded(shape, axis, tmp_path):
    (layer,) = quantized(tmp_path, lambda ids: tf.gather(normal(*shape), ids, axis=axis), IDS).layers
    assert layer.mode == "weights"
    assert_close_everywhere(tmp_path, IDS)
    (cast,) = (op for op in ops_of(tmp_path / "int8") if op.name == "Cast")
    assert cast.operands[0].op.name == "GatherV2"
    assert sum(array.nbytes for array in constants_of(tmp_path / "int8", np.float32)) < 0.05 * 4 * np.prod(shape)


def test_tied_embeddings_are_stored_once(tmp_path):
    def tied(ids):
        table = tf.constant(normal(500, 64))
        return tf.tensordot(tf.gather(table, ids), tf.transpose(table), 1)

    report = quantized(tmp_path, tied, IDS)
    assert_close_everywhere(tmp_path, IDS)
    assert report.size_after < 0.33 * report.size_before


def test_a_fused_lstm_cell_stores_int8(tmp_path):
    def cell(x):
        state, gate = x[:, :8], np.zeros(8, np.float32)
        ports = {"x": x, "cs_prev": state, "h_prev": state, "w": weights(48, 32), "b": normal(32)}
        return tf.raw_ops.LSTMBlockCell(**ports, wci=gate, wcf=gate, wco=gate).h

    quantized(tmp_path, cell, ROWS)
    assert_close_everywhere(tmp_path, ROWS)


@pytest.mark.parametrize("name", ["matmul", "weights first", "two sums", "conv2d"])
def test_a_dynamic_result_does_not_depend_on_the_batch(name, tmp_path):
    function, x = PRODUCTS[name]
    quantized(tmp_path, function, x, mode="dynamic", calibration=None)
    axis, mixed = int(name == "weights first"), np.concatenate([x[:1], 1000 * x[1:], 0 * x[:1]])
    together, alone = run(tmp_path / "int8", mixed), run(tmp_path / "int8", x[:1])
    assert np.isfinite(together).all()
    np.testing.assert_allclose(together.take([0], axis), alone, atol=1e-4)


@pytest.mark.parametrize("size", [0, 1e-30])
@pytest.mark.parametrize("faint", ["weights", "input", "both"])
def test_a_bias_survives_a_product_of_next_to_nothing(faint, size, tmp_path):
    kernel = weights(40, 32) * np.float32(1 if faint == "input" else size)
    x = ROWS * np.float32(1 if faint == "weights" else size)
    quantized(tmp_path, lambda x: tf.nn.bias_add(x @ kernel, 100 * normal(32)), x)
    for y in (run(tmp_path / "int8", x), run_in_session(tmp_path / "int8", {"x": x}, "serving_default")["y"]):
        np.testing.assert_allclose(y, np.tile(100 * normal(32), (6, 1)), rtol=1e-4, atol=1e-4)


def test_a_constant_input_keeps_its_value(tmp_path):
    x = np.full((4, 40), -3, np.float32)
    quantized(tmp_path, lambda x: x @ np.eye(40, dtype=np.float32), x, method="mse")
    np.testing.assert_allclose(run(tmp_path / "int8", x), x, rtol=1e-5)


def test_small_or_infinite_weights_are_left_alone(tmp_path):
    def function(x):
        masked = tf.matmul(x, np.where(np.eye(40) > 0, np.inf, 0).astype(np.float32), name="infinite")
        return tf.matmul(tf.matmul(x, weights(40, 32), name="large"), weights(32, 31), name="small")[:, :1] + masked

    layers = quantized(tmp_path, function, ROWS).layers
    assert {layer.node: (layer.mode, layer.reason) for layer in layers} == {
        "infinite": ("float", "its weights are not finite"),
        "large": ("static", ""),
        "small": ("float", "few weights"),
    }


def test_a_scale_is_not_folded_past_an_offset(tmp_path):
    def hours(x):
        """The first product is too small to quantise."""
        return ((x @ np.eye(2, dtype=np.float32) - 1.7e9) / 3600) @ weights(2, 512)

    times = (1.7e9 + 128 * np.arange(12).reshape(6, 2)).astype(np.float32)
    quantized(tmp_path, hours, times, mode="weights", calibration=None)
    assert distance(run(tmp_path / "int8", times), hours(times.astype(float))) < 0.01
