import json
import sys

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

from tensorkiln.diagnosis.verification import compare
from tensorkiln.formats.tensorflow.reference.bisection import first_divergence


def test_outputs_that_agree(cli, mixed):
    report = cli.json("verify", mixed, "--signature", "text", "-i", '["a", "bcd"]')
    assert (report["agrees"], report["tensorflow_version"]) == (True, tf.__version__)
    assert {name: each["largest"] for name, each in report["outputs"].items()} == {"same": 0, "twice": 0}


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
    assert (status, {name: x["agrees"] for name, x in report["outputs"].items()}) == (
        1,
        {"clean": True, "noisy": False},
    )
    assert report["first_divergence"]["node"].startswith(
        "node 'noise/RandomUniform' (RandomUniform) in '__inference_noisy"
    )


def test_nan_is_pointed_out_though_both_sides_agree(cli, write_graph):
    graph = write_graph(lambda: tf.sqrt(tf.compat.v1.placeholder(tf.float32, [3], "x"), "y"))
    said = cli("verify", graph, "-i", "[4, -1, -2]")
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


@pytest.mark.parametrize(
    ("ours", "theirs", "dtype", "agrees", "largest"),
    [
        ([1, np.nan, np.inf], [1 + 2**-14, np.nan, np.inf], np.float32, True, 2**-14),
        ([1, 2], [1, 2.5], np.float32, False, 0.5),
        ([np.nan], [0], np.float32, False, None),
        ([np.inf], [-np.inf], np.float32, False, None),
        (1j, 2j, np.complex64, False, 1),
        ([1], [1 + 2**-7], ml_dtypes.bfloat16, True, 2**-7),
        ([0], [255], np.uint8, False, 255),
        ([2**60], [2**60 + 1], np.int64, False, 1),
        ([True], [False], bool, False, 1),
        ([b"a"], [b"b"], object, False, None),
        ([], [], np.float32, True, 0),
        ([1], [[1]], np.float32, False, None),
    ],
)
def test_compare(ours, theirs, dtype, agrees, largest):
    difference = compare(np.array(ours, dtype), np.array(theirs, dtype), rtol=1e-3, atol=1e-4)
    assert (difference.agrees, difference.largest, bool(difference.detail)) == (agrees, largest, not agrees)


@pytest.mark.parametrize("faulty", [0, 1, 377, 999])
def test_bisection_needs_few_probes(faulty):
    sources, probes = {}, []
    for layer in range(1000):
        sources |= {f"w{layer}": [], f"x{layer}": [f"x{layer - 1}", f"w{layer}"]}

    def diverges(name):
        probes.append(name)
        return name.startswith("x") and int(name[1:]) >= faulty

    assert first_divergence(sources, ["x999"], diverges) == f"x{faulty}"
    assert len(probes) <= 14


def test_bisection_sees_past_nodes_that_hide_a_difference_or_give_no_verdict():
    sources = {"a": [], "b": ["a"], "shape": ["b"], "size": ["shape"], "loop": ["b"], "end": ["size", "loop"]}
    verdicts = {"a": False, "b": True, "shape": False, "size": False, "loop": None, "end": True}
    assert first_divergence(sources, ["end"], verdicts.get) == "b"
