"""The function library's rules, and the gradients in a loaded graph's library."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.function import Defun

import tensorkiln as tk

SPECS = [tk.TensorSpec([None])]
X = np.array([1, 2], np.float32)


def traced(function):
    return tk.function(function, SPECS)


def tenfold(x, cotangent):
    return 10 * cotangent


def test_a_function_is_added_once_and_may_gain_a_first_gradient():
    library = tk.FunctionLibrary()
    library.add(traced(lambda x: x * x), name="square")
    assert tk.grad(library["square"])(X).numpy().tolist() == [2, 4]
    for _ in range(2):
        library.add(traced(lambda y: y * y), tenfold, "square")
    assert (list(library), library.gradient_of("square")) == (["square", "tenfold"], "tenfold")
    assert library["square"](X).numpy().tolist() == [1, 4]
    assert tk.grad(library["square"])(X).numpy().tolist() == [10, 10]
    assert (library.unique_name("square"), library.unique_name("Add")) == ("square_1", "Add_1")
    library.remove("square")
    assert (list(library), library.gradient_of("square")) == (["tenfold"], None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda library: library.add(traced(lambda x: x + x), name="square"), "a different function"),
        (lambda library: library.add(traced(lambda x: x * x), lambda x, g: g, "square"), "has the gradient 'tenfold'"),
        (lambda library: library.add(traced(lambda x: x), name="Relu"), "the name of an op"),
        (lambda library: library.add(traced(lambda x: x), lambda x, g: (g, g), "new"), "for each input"),
        (lambda library: library.add(traced(lambda x: x), tenfold, "tenfold"), "a different function"),
        (lambda library: library.add(tk.function(lambda x: x)), "give it an input_signature"),
        (lambda library: library.remove("cube"), "no function 'cube'"),
    ],
)
def test_a_refused_change_changes_nothing(change, message):
    library = tk.FunctionLibrary()
    library.add(traced(lambda x: x * x), tenfold, "square")
    with pytest.raises(tk.errors.InvalidArgumentError, match=message):
        change(library)
    assert (list(library), library.gradient_of("square")) == (["square", "tenfold"], "tenfold")


def load_with_gradient(path, gradient):
    with tf.Graph().as_default() as graph:
        backward = Defun(tf.float32, tf.int32, tf.float32, func_name="Backward")(gradient)
        forward = Defun(tf.float32, tf.int32, func_name="Forward", grad_func=backward)(lambda x, n: x * x)
        tf.identity(forward(tf.compat.v1.placeholder(tf.float32, name="x"), 3), "y")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    model = tk.load(path)
    assert model.run("y", {"x": X}).tolist() == [1, 4]
    return tk.grad(lambda x: model.run("y", {"x": x}))


def test_a_loaded_librarys_gradient_is_honoured(tmp_path):
    gradient = load_with_gradient(tmp_path / "g.pb", lambda x, n, g: (g * x * tf.cast(n, tf.float32), n))
    assert gradient(X).numpy().tolist() == [3, 6]


def test_an_unsupported_gradient_matters_only_when_it_is_needed(tmp_path):
    gradient = load_with_gradient(tmp_path / "g.pb", lambda x, n, g: (tf.numpy_function(abs, [g], tf.float32), n))
    with pytest.raises(tk.errors.Error, match=r"its gradient '.*' needs PyFunc"):
        gradient(X)
