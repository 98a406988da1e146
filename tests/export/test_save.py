"""`tk.save` of traced functions."""

import numpy as np
import pytest
import tensorflow as tf
from exports import assert_runs_everywhere
from saved_models import dense_answer, dense_input

import tensorkiln as tk

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def spec(*shape, dtype=tk.float32):
    return tk.TensorSpec(shape=shape, dtype=dtype)


def test_a_function_is_saved_with_its_variables_branches_and_loops(tmp_path):
    scale, calls = tk.Variable(np.float32([1, 2]), name="scale"), tk.Variable(0, name="calls")

    @tk.function(input_signature=[spec(None, 2), spec(dtype=tk.int32)])
    def grow(x, times):
        calls.assign_add(1)
        _, rows = tk.while_loop(lambda i, y: i < times, lambda i, y: (i + 1, tk.concat([y, y * scale], 0)), (0, x))
        return {"rows": tk.cond(times > 1, lambda: rows, lambda: -rows), "calls": calls}

    scale.assign([3, 4])
    tk.save(grow, tmp_path / "model")
    x = normal(1, 2)
    rows = np.concatenate([x * np.float32([3, 4]) ** power for power in (0, 1, 1, 2)])
    assert_runs_everywhere(tmp_path / "model", {"x": x, "times": np.int32(2)}, {"rows": rows, "calls": np.int32(1)})


def test_a_function_around_a_model_takes_the_weights_along(dense, tmp_path):
    model = tk.load(dense)
    tk.save(tk.function(lambda x: model(x=x * 2)["y"] + 1, input_signature=[spec(None, 160)]), tmp_path / "model")
    x = dense_input(3)
    assert_runs_everywhere(tmp_path / "model", {"x": x}, {"output_0": dense_answer(2 * x) + 1})


KERNEL, SQUARE = normal(3, 3, 2, 4), normal(4, 4)


def convolved(ns, x):
    y = ns.raw_ops.Conv2D(input=x, filter=KERNEL, strides=[1, 2, 2, 1], padding="SAME")
    y = ns.raw_ops.MaxPool(input=ns.nn.relu(y), ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID")
    return ns.raw_ops.AvgPool(value=y, ksize=[1, 2, 2, 1], strides=[1, 1, 1, 1], padding="SAME")


def looped(ns, x):
    return ns.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, ns.tanh(ns.matmul(y, SQUARE))), (0, x))[1]


LOSSES = {
    "dense": (lambda ns, x: ns.nn.softmax(ns.matmul(x, SQUARE)), (None, 4)),
    "slices": (lambda ns, x: ns.concat([x[:, ::-2], ns.gather(x, [3, 3, 0], axis=1)], 1), (None, 4)),
    "extremes": (
        lambda ns, x: ns.reduce_max(ns.cumsum(x, axis=1), 1) + ns.raw_ops.TopKV2(input=x, k=2)[0][:, 1],
        (None, 4),
    ),
    "convolution": (convolved, (None, 9, 8, 2)),
    "branch": (lambda ns, x: ns.cond(ns.reduce_sum(x) > 0, lambda: ns.sin(x), lambda: ns.exp(x)), (None, 4)),
    "loop": (looped, (None, 4)),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_gradient_is_saved_in_tensorflows_ops(name, tmp_path):
    forward, shape = LOSSES[name]
    gradient = tk.grad(lambda x: tk.reduce_sum(tk.square(forward(tk, x))))
    tk.save(tk.function(lambda x: gradient(x), input_signature=[spec(*shape)]), tmp_path / "model")
    x = tf.constant(normal(3, *shape[1:]))
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = tf.reduce_sum(tf.square(forward(tf, x)))
    expected = tf.convert_to_tensor(tape.gradient(loss, x)).numpy()
    assert_runs_everywhere(tmp_path / "model", {"x": x.numpy()}, {"output_0": expected})


def test_a_saved_training_step_trains_in_tensorflow(tmp_path):
    weight = tk.Variable(np.float32([4, -2]))

    @tk.function(input_signature=[spec(None, 2)])
    def step(target):
        loss, gradient = tk.value_and_grad(lambda w: tk.reduce_sum(tk.square(w - target)))(weight.read_value())
        weight.assign_sub(gradient / 4)
        return loss

    tk.save(step, tmp_path / "model")
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    losses = [float(loaded.signatures["serving_default"](tf.zeros([1, 2]))["output_0"]) for _ in range(3)]
    assert losses == [20, 5, 1.25]
    assert loaded.variables[0].numpy().tolist() == [0.5, -0.25]


def test_a_custom_gradient_serves_a_saved_gradient_and_is_otherwise_left_out(tmp_path):
    @tk.custom_gradient
    def doubled(x):
        return x * 2, lambda g: g * 5

    tk.save(tk.function(lambda x: doubled(x), input_signature=[spec()]), tmp_path / "value")
    tk.save(tk.function(lambda x: tk.grad(doubled)(x), input_signature=[spec()]), tmp_path / "slope")
    assert_runs_everywhere(tmp_path / "value", {"x": np.float32(3)}, {"output_0": np.float32(6)})
    assert_runs_everywhere(tmp_path / "slope", {"x": np.float32(3)}, {"output_0": np.float32(5)})


def test_a_composite_is_expanded_and_a_host_op_is_refused(tmp_path):
    ports = (["x: float32"], ["y: float32"])
    tk.extensions.composite_op("SavedCube", *ports)(lambda x: x * x * x)
    tk.extensions.host_op("SavedRoot", *ports)(lambda x: np.cbrt(x))
    try:
        tk.save(tk.function(lambda x: tk.raw_ops.SavedCube(x=x), [spec()]), tmp_path / "cube")
        with pytest.raises(tk.errors.UnimplementedError, match=r"SavedRoot.*TensorFlow has no such op"):
            tk.save(tk.function(lambda x: tk.raw_ops.SavedRoot(x=x), [spec()]), tmp_path / "root")
    finally:
        tk.extensions.unregister("SavedCube")
        tk.extensions.unregister("SavedRoot")
    assert_runs_everywhere(tmp_path / "cube", {"x": 2.0}, {"output_0": 8.0})


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        (lambda x: x, "a function cannot be saved"),
        (tk.function(lambda x: x), "give it an input_signature"),
        (tk.function(lambda x: tk.grad(tk.reduce_sum)(x), [tk.TensorSpec(shape=None, dtype="float32")]), "rank of 'x'"),
    ],
)
def test_what_cannot_be_saved_is_refused_and_nothing_is_written(subject, message, tmp_path):
    with pytest.raises(tk.errors.Error, match=message):
        tk.save(subject, tmp_path / "model")
    assert not list(tmp_path.iterdir())
