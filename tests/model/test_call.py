import copy
import pickle

import numpy as np
import pytest
import tensorflow as tf
from saved_models import save_graph, signature

import tensorkiln as tk
from tensorkiln.model.call import Call, Choice, every_call
from tensorkiln.model.model import loader_of

v1 = tf.compat.v1


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def build():
        a, b = v1.placeholder(tf.float32, [2], "in_a"), v1.placeholder(tf.float32, [None], "in_b")
        scaled = tf.multiply(a, v1.placeholder_with_default(2.0, [], "scale"), "scaled")
        outputs = {"sum": tf.add(scaled, b, "out_sum"), "negated": tf.negative(a, "out_negated")}
        return {"serving_default": signature({"a": a, "b": b}, outputs), "other": signature({"a": a}, {"y": scaled})}

    return save_graph(tmp_path_factory.mktemp("call") / "model", build)


@pytest.mark.parametrize(
    ("choice", "whole", "inputs", "outputs"),
    [
        (Choice(), "serving_default", ["a", "b"], ["negated", "sum"]),
        (Choice("other"), "other", ["a"], ["y"]),
        (Choice(constants={"in_b:0": [1]}), "serving_default", ["a"], ["negated", "sum"]),
        (Choice(fetches=["negated"]), None, ["a"], ["negated"]),
        (Choice(fetches=["negated"], takes="signature"), None, ["a", "b"], ["negated"]),
        (Choice(feeds=["b", "in_a"], takes="feeds"), None, ["b", "a"], ["negated", "sum"]),
        (Choice(feeds=["scaled"], fetches=["sum"]), None, ["b", "scaled"], ["sum"]),
        (Choice(fetches=["scaled"], shapes={"scale": ()}), None, ["a", "scale"], ["scaled"]),
        (Choice(fetches=["out_sum:0"], prefers_keys=True), None, ["a", "b"], ["sum"]),
        (Choice(fetches=["out_sum"], ignores_signatures=True), None, ["in_a", "in_b"], ["out_sum"]),
    ],
)
def test_names_are_resolved_by_key_or_by_tensor(folder, choice, whole, inputs, outputs):
    call = Call(tk.load(folder), choice)
    assert (call.signature, [port.key for port in call.open_inputs], list(call.outputs)) == (whole, inputs, outputs)


def test_no_choice_means_every_signature(folder):
    assert [call.signature for call in every_call(tk.load(folder), Choice())] == ["other", "serving_default"]


def test_a_constant_must_fit_its_input(folder):
    with pytest.raises(tk.errors.InvalidArgumentError, match=r"'a' must have the shape \[2\]"):
        Call(tk.load(folder), Choice(constants={"a": [1, 2, 3]}))


def test_a_conflicting_shape_opens_the_model_again_with_all_its_options(folder):
    model = tk.load(folder, threads=1, symbolic=True, seed=7)
    assert Call(model, Choice(shapes={"b": [2]})).with_shapes_declared().model is model
    call = Call(model, Choice("other", shapes={"a": [3]})).with_shapes_declared()
    assert call.loader.options._replace(shapes=()) == pickle.loads(pickle.dumps(loader_of(model).options))
    assert call.bind({"a": np.ones(3)})()["y"].tolist() == [2, 2, 2]


def test_a_model_says_that_it_cannot_be_pickled(folder):
    model = tk.load(folder)
    for part in (model, model.signatures["other"], model.variables):
        for duplicate in (pickle.dumps, copy.deepcopy):
            with pytest.raises(tk.errors.UnimplementedError, match="in each process"):
                duplicate(part)


def test_a_variable_is_named_by_a_string(folder):
    model = tk.load(folder)
    for use in (model.variables.__getitem__, model.variable, lambda name: model.variables.__setitem__(name, 0)):
        with pytest.raises(tk.errors.NotFoundError, match=r"no variable \[1\]"):
            use([1])
