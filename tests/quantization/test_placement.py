"""Where static mode rounds activations."""

import numpy as np
import pytest
import tensorflow as tf
from exports import run_in_session
from quantizing import FAKE_QUANT, conv, dense, distance, normal, ops_of, quantized, rounded_producers, run
from tensorflow.python.ops import control_flow_util

IMAGES, ROWS = normal(2, 8, 8, 16), normal(16, 40)


def residual(x):
    first = tf.nn.relu(conv(x))
    return conv(tf.nn.relu(first + conv(first, seed=1)), seed=2)


def excited(x):
    features = tf.nn.silu(conv(x))
    gate = tf.sigmoid(conv(tf.reduce_mean(features, [1, 2], keepdims=True), seed=1))
    return conv(features * gate, seed=2)


def moved(x):
    pooled = tf.nn.max_pool2d(tf.pad(conv(x), [[0, 0], [1, 1], [1, 1], [0, 0]]), 2, 2, "VALID")
    return conv(tf.image.resize(tf.transpose(pooled, [0, 2, 1, 3])[:, 1:], (6, 6), "nearest"), seed=1)


def normed(x):
    return (x - tf.reduce_mean(x, -1, keepdims=True)) * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True))


def stream(x):
    for seed in range(2):
        x += dense(tf.nn.gelu(dense(normed(x), 64, "up", seed), approximate=True), 40, "down", seed)
    return dense(x, 32, "head")


CASES = {
    "residual": (residual, IMAGES, ["input", "Relu", "Conv2D", "Relu"]),
    "excited": (excited, IMAGES, ["input", "Mul", "Mean", "Sigmoid", "Mul"]),
    "moved": (moved, IMAGES, ["input", "Conv2D"]),
    "averaged": (lambda x: conv(tf.nn.avg_pool2d(conv(x), 2, 2, "SAME")), IMAGES, ["input", "Conv2D", "AvgPool"]),
    "padded input": (lambda x: conv(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])), IMAGES, ["input"]),
    "sliced input": (lambda x: conv(x[:, 4:]), IMAGES, ["StridedSlice"]),
    "float between": (
        lambda x: conv(tf.nn.softmax(tf.nn.max_pool2d(conv(x), 2, 2, "SAME"))),
        IMAGES,
        ["input", "Softmax"],
    ),
    "stream": (stream, ROWS, ["Mul", "Mul", "Mul", "Mul", "AddV2"]),
}


@pytest.mark.parametrize("name", CASES)
def test_each_tensor_between_layers_is_rounded_once(name, tmp_path):
    function, x, expected = CASES[name]
    quantized(tmp_path, function, x)
    assert rounded_producers(tmp_path / "int8") == expected
    assert distance(run(tmp_path / "int8", x), run(tmp_path / "graph.pb", x)) < 0.05


def test_a_concat_shares_one_range(tmp_path):
    quantized(tmp_path, lambda x: conv(tf.concat([tf.nn.relu(3 * conv(x)), conv(x, seed=1)], -1)), IMAGES)
    _, *joined = ((op.attrs["min"], op.attrs["max"]) for op in ops_of(tmp_path / "int8") if op.name == FAKE_QUANT)
    assert len(joined) == 3
    assert len(set(joined)) == 1
    assert joined[0][0] < -2 < 6 < joined[0][1]


def test_float_ops_read_a_tensor_before_it_is_rounded(tmp_path):
    quantized(tmp_path, lambda x: tf.concat([tf.sin(x), dense(x, 32, "layer")], 1), ROWS)
    np.testing.assert_allclose(run(tmp_path / "int8", ROWS)[:, :40], np.sin(ROWS), atol=1e-6)


def recurrent(x):
    def step(count, state):
        return count + 1, 1.5 * tf.tanh(dense(state, 40, "cell")) + tf.cast(count, tf.float32)

    return tf.while_loop(lambda count, _: count < 5, step, [0, x])[1]


@pytest.mark.parametrize("is_functional", [False, True])
def test_ranges_are_observed_in_every_step_of_a_loop(is_functional, tmp_path, monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", is_functional)
    x = ROWS / 10
    assert quantized(tmp_path, recurrent, x, method="minmax").layers[0].mode == "static"
    (rounding,) = (op for op in ops_of(tmp_path / "int8") if op.name == FAKE_QUANT)
    assert rounding.attrs["max"] == pytest.approx(4.5, abs=0.05)
    theirs = run_in_session(tmp_path / "int8", {"x": x}, "serving_default")["y"]
    assert distance(theirs, run(tmp_path / "graph.pb", x)) < 0.02


def test_a_branch_that_never_ran_is_dynamic(tmp_path):
    def branches(x):
        return tf.cond(tf.reduce_max(x) < 50, lambda: dense(x + 1, 32, "seen"), lambda: dense(x - 1, 32, "unseen", 1))

    layers = quantized(tmp_path, branches, ROWS).layers
    assert {layer.node.split("/")[-1]: layer.mode for layer in layers} == {"seen": "static", "unseen": "dynamic"}
    for x in (ROWS, 100 * ROWS):
        theirs = run_in_session(tmp_path / "int8", {"x": x}, "serving_default")["y"]
        assert distance(theirs, run(tmp_path / "graph.pb", x)) < 0.02


def test_the_steps_of_an_unrolled_loop_share_their_range(tmp_path):
    def unrolled(x):
        for step in range(8):
            x = tf.tanh(dense(x, 40, f"step{step}"))
        return x

    quantized(tmp_path, unrolled, ROWS / 4)
    assert len({op.attrs["max"] for op in ops_of(tmp_path / "int8") if op.name == FAKE_QUANT}) == 1
