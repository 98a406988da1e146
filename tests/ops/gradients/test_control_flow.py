"""Gradients through branches, loops and lists, against TensorFlow running the same Python eagerly."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf
from differentiating import assert_close, symbolic_sizes, tensorflow_grad
from oracle import build_graph, evaluators_only
from tensorflow.python.ops import control_flow_util

import tensorkiln as tk

X = np.linspace(-1, 1.2, 12, dtype=np.float32).reshape(4, 3)
W = np.cos(np.arange(9, dtype=np.float32)).reshape(3, 3)


def repeat(t, count, body, *state):
    return t.while_loop(lambda i, *_: i < count, lambda i, *state: [i + 1, *body(i, *state)], [0, *state])[1:]


def recurrence(t, x, w):
    return repeat(
        t, t.shape(x)[0], lambda i, h: [t.tanh(t.matmul(h, w, transpose_b=True) + x[i])], t.zeros_like(x[:1])
    )[0]


def no_iterations(t, x, w):
    return repeat(t, t.shape(x)[0] - 4, lambda i, h: [h * t.reduce_sum(w)], x)[0]


def until_converged(t, x, w):
    step = lambda a, b: [b * 0.5 + t.reduce_mean(w), a * t.sin(b)]  # noqa: E731
    return t.while_loop(lambda a, b: t.reduce_max(t.abs(b)) > 0.05, step, [w[0, 0] * x, x])[0]


def branches(t, x, w):
    product = t.cond(x[0, 0] < 0, lambda: t.exp(t.matmul(x, w)), lambda: t.sqrt(x))
    return t.cond(x[0, 0] > 0, lambda: t.sqrt(product - 9), lambda: product)


def branch_sizes_differ(t, x, w):
    count = t.reduce_sum(t.cast(x[:, 0] > 0, "int32"))
    return t.cond(count > 0, lambda: t.sin(x[: t.cast(x[3, 2] * 2, "int32")] * w[0]), lambda: w * w)


def branch_in_loop(t, x, w):
    return repeat(t, 4, lambda i, h: [t.cond(i % 2 > 0, lambda: t.sin(h) * x[i], lambda: h + w[0] * h)], w[1])[0]


def loop_in_branch(t, x, w):
    return t.cond(x[0, 0] < 0, lambda: recurrence(t, x, w), lambda: w[:1])


def nested_loops(t, x, w):
    return repeat(t, 3, lambda i, h: repeat(t, i + 1, lambda j, h: [t.sin(h * x[j] + w[i])], h), w[0])[0]


def growing_value(t, x, w):
    return repeat(t, 3, lambda i, h: [t.sin(t.concat([h * w[i], t.gather(x, [i, 0])], 0))], x)[0]


def lists(t, x, w):
    ops, form = t.raw_ops, {"element_shape": [3], "element_dtype": t.float32}
    rows = ops.TensorListFromTensor(tensor=x, element_shape=[3])

    def step(i, h, states, pushed):
        h = t.tanh(h * w[0] + ops.TensorListGetItem(input_handle=rows, index=i, **form))
        states = ops.TensorListSetItem(input_handle=states, index=3 - i, item=h)
        return [h, states, ops.TensorListPushBack(input_handle=pushed, tensor=h * h)]

    empty = ops.TensorListReserve(num_elements=4, **form), ops.EmptyTensorList(max_num_elements=-1, **form)
    states, pushed = (ops.TensorListStack(input_handle=each, **form) for each in repeat(t, 4, step, w[1], *empty)[1:])
    return states * x + pushed


def host_op_in_loop(t, x, w):
    return repeat(t, 2, lambda i, h: [t.matmul(h, t.raw_ops.MatrixInverse(input=w * w + np.eye(3, dtype="f")))], x)[0]


def host_op_on_constants(t, x, w):
    return t.matmul(x, t.raw_ops.MatrixInverse(input=w + t.one_hot(t.range(3), 3) * 4))


FUNCTIONS = [recurrence, no_iterations, until_converged, branches, branch_sizes_differ, branch_in_loop, loop_in_branch]
FUNCTIONS += [nested_loops, growing_value, lists, host_op_in_loop, host_op_on_constants]


def derivative(t, function, order):
    grad = tk.grad if t is tk else tensorflow_grad
    first = grad(lambda primals: t.reduce_sum(t.sin(function(t, *primals))))
    return first if order == 1 else grad(lambda primals: sum(t.reduce_sum(g * g) for g in first(primals)))


def expected(function, order):
    return derivative(tf, function, order)([tf.constant(X), tf.constant(W)])


@pytest.mark.parametrize("function", FUNCTIONS)
def test_evaluated(function):
    with evaluators_only():
        assert_close(derivative(tk, function, 1)([X, W]), expected(function, 1))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_compiled_for_any_number_of_rows(function):
    traced = tk.function(derivative(tk, function, 1), [[tk.TensorSpec([None, 3]), tk.TensorSpec([3, 3])]])
    with symbolic_sizes():
        assert_close(traced([X, W]), expected(function, 1))


@pytest.mark.parametrize("function", [recurrence, branches, branch_in_loop, growing_value])
def test_second_derivative(function):
    assert_close(derivative(tk, function, 2)([X, W]), expected(function, 2))


@pytest.mark.parametrize("evaluated", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_through_a_loaded_graphs_loops_and_tensor_arrays(version, evaluated, monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", version == 2)

    def function(x):
        states = tf.scan(lambda h, row: tf.tanh(h * row + tf.cond(row[0] > 0, lambda: h, lambda: -row)), x)
        y = tf.TensorArray(tf.float32, 2).split(states, tf.constant([2, 2], tf.int64)).concat()
        return y * x, tf.gradients(y * x, x)[0]

    built = build_graph(function, X)
    (feed,), model = built.feeds, built.load()
    with evaluators_only() if evaluated else contextlib.nullcontext():
        gradient = tk.grad(lambda x: model.run(built.fetches[:1], {feed: x})[0])(X)
    assert_close([gradient], built.run_in_tensorflow()[1:])
