import json
import sys

import numpy as np
import pytest
import tensorflow as tf


def test_the_first_divergence_is_found_inside_nested_functions(cli, tmp_path):
    module = tf.Module()
    module.weights = tf.Variable(np.eye(4, dtype=np.float32))

    @tf.function(autograph=False)
    def noisy(x):
        values, _ = tf.math.top_k(x, 4)
        return values + tf.random.uniform(tf.shape(x), name="noise")

    @tf.function(input_signature=[tf.TensorSpec([2, 4], name="x")], autograph=False)
    def serve(x):
        clean = tf.tanh(x @ module.weights)
        return {"clean": clean, "noisy": tf.exp(noisy(clean)) @ module.weights}

    tf.saved_model.save(module, str(tmp_path / "model"), serve)
    status, out, _ = cli.attempt("verify", "model", "--json")
    report = json.loads(out)
    assert (report["agrees"], report["tensorflow_version"]) == (False, tf.__version__)
    assert (status, {name: x["agrees"] for name, x in report["outputs"].items()}) == (
        1,
        {"clean": True, "noisy": False},
    )
    assert report["first_divergence"]["node"].startswith(
        "node 'noise/RandomUniform' (RandomUniform) in '__inference_noisy"
    )


def test_outputs_that_agree_and_nan_on_both_sides(cli, write_graph):
    def build():
        tf.sqrt(tf.compat.v1.placeholder(tf.float32, [3], "x"), "y")
        tf.identity(tf.compat.v1.placeholder(tf.string, [None], "text"), "same")

    said = cli("verify", write_graph(build), "-i", "x=[4, -1, -2]", "-i", 'text=["a", "bcd"]')
    assert ["same", "string[2]", "0", "ok"] in [line.split() for line in said.splitlines()]
    assert "agree with" in said and "'y' is NaN in 2 of 3 elements" in said and "--tensorflow-defaults" in said


@pytest.mark.parametrize(("options", "setting"), [([], "0"), (["--tensorflow-defaults"], "None")])
def test_onednn_is_off_unless_the_defaults_are_asked_for(cli, dense, tmp_path, monkeypatch, options, setting):
    (tmp_path / "tensorflow.py").write_text("import os; raise SystemExit(str(os.getenv('TF_ENABLE_ONEDNN_OPTS')))")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert f"ended: {setting}" in cli.error("verify", dense, "-i", str([[0] * 160]), *options)


def test_without_tensorflow(cli, dense, tmp_path, monkeypatch):
    given = ("verify", dense, "-i", str([[0] * 160]))
    assert "cannot be started" in cli.error(*given, "--python", "gone")
    (tmp_path / "tensorflow.py").write_text("raise ModuleNotFoundError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "pip install tensorflow-cpu" in cli.error(*given, "--python", sys.executable)
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('no AVX')")
    assert "ended: no AVX" in cli.error(*given)
