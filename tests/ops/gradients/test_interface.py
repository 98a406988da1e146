"""`tk.grad` and its kin: what they take and give, custom gradients, loaded models, and what they refuse."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from differentiating import assert_close, tensorflow_grad

import tensorkiln as tk
from tensorkiln import errors
from tensorkiln.eager.running import process_jit

EXAMPLES = Path(__file__).parents[3] / "examples"
X = np.array([0.5, -1.0, 2.0], np.float32)


def test_any_order():
    derivative = tk.sin
    for _ in range(4):
        derivative = tk.grad(derivative)
    assert_close([derivative(X)], [np.sin(X)])


def test_an_inner_gradient_keeps_apart_from_an_outer_one():
    assert float(tk.grad(lambda x: x * tk.grad(lambda y: x + y)(x))(3.0)) == 1


def test_structures_positions_and_aux():
    def function(scale, pair):
        return scale * pair["a"] * pair["a"], tk.argmax(pair["a"])

    (value, best), (by_pair, by_scale) = tk.value_and_grad(function, (1, 0), has_aux=True)(2.0, {"a": X, "unused": X})
    assert_close([value, by_pair["a"], by_pair["unused"], by_scale], [2 * X * X, 4 * X, 0 * X, np.sum(X * X)])
    assert int(best) == 2


def test_arguments_may_come_by_keyword():
    assert_close(tk.grad(lambda x, y, power=1: x * y**power, (0, 1))(X, power=2, y=-X), [X * X, -2 * X * X])


def test_eager_gradients_are_not_compiled_for_each_value_or_size():
    stats, rows = process_jit(False).stats, tk.constant(np.arange(40, dtype=np.float32))

    def check(step):
        gradient = tk.grad(lambda x: x * rows[step : 2 * step] * (step / 4))(np.ones(step, np.float32))
        assert_close([gradient], [np.arange(step, 2 * step, dtype=np.float32) * (step / 4)])

    for step in (2, 3, 4):
        check(step)
    before = stats.compilations
    for step in (2, 5, 5, 6, 17):
        check(step)
    assert stats.compilations == before


def test_a_gradient_is_not_compiled_for_each_line_that_calls_it():
    stats, gradient = process_jit(False).stats, tk.grad(lambda x: tk.cos(x) * x)
    first = gradient(X)
    before = stats.compilations
    assert_close([gradient(X)], [first])
    assert stats.compilations == before


def test_python_control_flow_serves_in_an_eager_gradient():
    limit, seen = tk.Variable(10.0), []

    def power(x):
        y = x
        while tk.abs(y) < limit:
            y *= x
            seen.append(float(tk.stop_gradient(y)))
        return y if y > 0 else -y

    assert [float(tk.grad(power)(x)) for x in (4.0, -3.0)] == [8, -27]
    assert seen == [16, 9, -27]
    assert float(tk.grad(tk.grad(power))(3.0)) == 18


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda x, _: np.sum(x * x), "would lose its gradient"),
        (lambda x, _: x if tk.nn.dropout(x[0], 0.5) > 0 else -x, "cannot decide a Python `if`"),
        (lambda x, count: x if count.assign_add(1) > 0 else -x, "cannot decide a Python `if`"),
        (lambda x, _: tk.cond(x[0] > 0, lambda: x if x[1] > 0 else -x, lambda: x), "cannot decide a Python `if`"),
    ],
)
def test_python_sees_no_value_that_could_mislead_it(function, problem):
    with pytest.raises(errors.InvalidArgumentError, match=rf"^test_interface.py:\d+: .*{problem}"):
        tk.grad(function)(X, tk.Variable(0))


def test_vjp():
    (doubled, squared), (gradient,) = tk.vjp(lambda x: (2 * x, x * x), [X], (X, np.ones(3, np.float32)))
    assert_close([doubled, squared, gradient], [2 * X, X * X, 4 * X])
    assert_close(tk.vjp(lambda x: (x, x * x, tk.argmax(x)), [X], (None, 2.0, None))[1], [4 * X])
    with pytest.raises(errors.InvalidArgumentError, match=r"^test_interface.py:\d+: a cotangent must have the shape"):
        tk.vjp(tk.sin, [X], X[:2])


def test_variables_count_wherever_they_are_read():
    table, calls = tk.Variable(X), tk.Variable(0)

    def loss(x):
        calls.assign_add(1)
        total = tk.reduce_sum(tk.gather(table, [2, 2]) * x)
        return tk.while_loop(lambda i, _: i < 3, lambda i, t: (i + 1, t + table[i] * table[i]), (0, total))[1]

    by_x, (by_table,) = tk.grad(loss, 0, variables=[table])(3.0)
    assert_close([by_x, by_table], [np.float32(4), 2 * X + np.float32([0, 0, 6])])
    assert_close([tk.grad(lambda v: v * table)(table)], [2 * X])
    assert int(calls) == 1


def test_no_gradient_passes_through_an_assignment():
    kept = tk.Variable(X)
    assert_close([tk.grad(lambda x: kept.assign(x * x) * x)(X), kept], [X * X, X * X])


def test_both_passes_see_one_dropout_mask():
    value, gradient = tk.value_and_grad(lambda x: tk.nn.dropout(x, 0.5))(np.ones(64, np.float32))
    assert_close([gradient], [value])


def test_a_stopped_gradient_is_not_shared_with_its_twin():
    assert_close([tk.grad(lambda x: tk.stop_gradient(x * x) + x * x)(X)], [2 * X])


def test_a_nan_in_the_branch_not_taken_spreads_as_in_tensorflow():
    def function(t, x):
        return t.where(x > 0, t.raw_ops.Log(x=x * x - 1) + t.sqrt(x), x)

    points = np.float32([-1, -2, 2])
    expected = tensorflow_grad(lambda primals: function(tf, *primals))([tf.constant(points)])
    assert np.isnan(expected[0][0])
    assert_close([tk.grad(lambda x: function(tk, x))(points)], expected)


@tk.custom_gradient
def steep(x):
    y = tk.exp(x)
    return y, lambda g: 3 * g * y


def test_a_custom_gradient_serves_in_loops_and_at_every_order():
    twice = tk.grad(lambda x: tk.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, steep(y)), (0, x))[1])
    assert_close([steep(X), tk.function(steep)(X), tk.grad(steep)(X)], [np.exp(X), np.exp(X), 3 * np.exp(X)])
    assert_close([twice(X), tk.grad(tk.grad(steep))(X)], [9 * np.exp(X + np.exp(X)), 3 * np.exp(X)])


def test_a_custom_gradient_matches_dicts_by_their_keys():
    @tk.custom_gradient
    def mix(items):
        return {"y": items["a"], "x": items["b"]}, lambda by_x, by_y: {"a": 2 * by_y, "b": 3 * by_x}

    gradient = tk.grad(lambda items: mix(items)["y"])({"b": 1.0, "a": 1.0})
    assert (float(gradient["a"]), float(gradient["b"])) == (2, 0)


def test_a_custom_gradient_answers_for_its_variables():
    scale = tk.Variable(2.0)
    scaled = tk.custom_gradient(lambda x: (x * scale, lambda g, variables: (None, [7 * tk.reduce_sum(g)])))
    assert_close(tk.grad(scaled, 0, variables=scale)(X), [0 * X, np.float32(21)])
    with pytest.raises(errors.InvalidArgumentError, match="must take `variables`"):
        tk.grad(tk.custom_gradient(lambda x: (x * scale, lambda g: g)))(X)


def test_a_saved_model_keeps_its_custom_gradients_and_stays_native_behind_host_ops(tmp_path):
    @tf.custom_gradient
    def clipped(x):
        hidden = tf.tanh(x)
        return hidden * hidden, lambda g: tf.clip_by_value(g, -0.1, 0.1) * hidden + x

    module = tf.Module()
    module.weights = tf.Variable(X, name="weights")

    @tf.function(input_signature=[tf.TensorSpec([None], name="x"), tf.TensorSpec([], tf.string, name="text")])
    def serve(x, text):
        return {"y": clipped(x) * module.weights * tf.strings.to_number(text) + tf.stop_gradient(x)}

    tf.saved_model.save(module, str(tmp_path), signatures=serve)
    expected = tensorflow_grad(lambda primals: serve(primals[0], "3")["y"])([tf.constant(X), module.weights])
    model = tk.load(tmp_path)
    gradient = tk.function(tk.grad(lambda x: model(x=x, text="3")["y"], 0, variables=model.variable("weights")))
    assert_close(gradient(X), expected)
    assert_close(tk.grad(lambda: model(x=X, text="3")["y"], variables=model.variables)().values(), expected[1:])
    (recording,) = gradient._traces.values()
    assert "_Gradient" not in [op.name for op in recording.runner.plan().function.body.ops]


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (
            lambda x: tk.raw_ops.Lu(input=tk.raw_ops.Diag(diagonal=x * x)).lu,
            "Lu has no gradient",
        ),
        (lambda x: tk.raw_ops.PreventGradient(input=x, message="use the logits"), "no gradient: use the logits"),
        (
            lambda x: tk.cond(x[0] > 0, lambda: tk.raw_ops.IgammaGradA(a=x, x=x), lambda: x),
            "IgammaGradA has no gradient",
        ),
    ],
)
def test_an_op_without_a_gradient_is_named(function, problem):
    with pytest.raises(errors.UnimplementedError, match=problem):
        tk.grad(function)(X)
    assert_close([tk.grad(lambda x: tk.reduce_sum(tk.stop_gradient(function(x))) * 0 + x)(abs(X))], [np.float32(X**0)])


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: tk.grad(tk.square)(3), "only floats have gradients, not int32"),
        (lambda: tk.grad(tk.argmax)(X), "the function returns int64"),
        (lambda: tk.grad(tk.square, 1)(X), "argnums is 1"),
        (lambda: tk.grad(tk.square, [tk.Variable(X)]), "give variables by keyword"),
        (lambda: tk.grad(tk.square, has_aux=True)(X), "must return a pair"),
        (lambda: tk.grad(tk.square, variables=[X]), "must hold tk.Variables"),
        (lambda: tk.grad(tk.custom_gradient(lambda x: (x, lambda g: (g, g))))(X), "must give 1 gradients"),
        (lambda: tk.grad(tk.custom_gradient(lambda x: (x, lambda g: g[:2])))(X), "the custom gradient of"),
    ],
)
def test_misuse_is_explained(call, problem):
    with pytest.raises(errors.InvalidArgumentError, match=problem):
        call()


def test_the_classifier_learns_from_scratch():
    assert runpy.run_path(str(EXAMPLES / "training/from_scratch.py"))["main"]() > 0.9


def test_a_fine_tuned_model_is_saved_with_what_it_learned(tmp_path):
    before, after = runpy.run_path(str(EXAMPLES / "training/fine_tune.py"))["main"](tmp_path / "tuned")
    assert before < 0.7 < 0.85 < after
