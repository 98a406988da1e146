"""Loaded models, written again and run by TensorFlow."""

import shutil

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from exports import assert_runs_everywhere
from oracle import assert_same, build_graph, evaluators_only
from saved_models import dense_input, dense_weights, save_graph, signature
from tensorflow.python.ops import control_flow_util

import tensorkiln as tk
from tensorkiln.export.saved_model import model_contents
from tensorkiln.formats.tensorflow.checkpoints.reader import Checkpoint
from tensorkiln.formats.tensorflow.checkpoints.writer import Stored, write_bundle
from tensorkiln.formats.tensorflow.writing.frozen import write_graph_def
from tensorkiln.model.call import Call, Choice
from tensorkiln.storage.destinations import Destination

v1 = tf.compat.v1


def freeze(model, path, feeds, fetches):
    """A function from the feeds to the fetches, as TensorFlow computes them from the frozen graph."""
    call = Call(model, Choice(None, feeds, fetches, takes="feeds", ignores_signatures=True))
    write_graph_def(model_contents([call]), Destination.of(path, False))
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), name="")
    return lambda *arrays: v1.Session(graph=graph).run(fetches, dict(zip(feeds, arrays, strict=True)))


def test_tensorflow_reads_a_bundle(tmp_path):
    arrays = {f"many/{at}": np.arange(at, dtype=np.int16) for at in range(40)}
    arrays |= {"text": np.array([[b"", b"\xff" * 300]], object), "scalar": np.array(True), "é": np.eye(3)[::2].T}
    arrays["half"] = np.ones(3, ml_dtypes.bfloat16)
    write_bundle(tmp_path / "x", {key: Stored(array.dtype, array) for key, array in arrays.items()})
    theirs, ours = tf.train.load_checkpoint(str(tmp_path / "x")), Checkpoint(str(tmp_path / "x"))
    assert set(theirs.get_variable_to_shape_map()) == set(arrays)
    for key, array in arrays.items():
        assert_same(np.asarray(theirs.get_tensor(key)), array, 0, 0)
        assert_same(ours.read(key), array, 0, 0)


def test_variables_are_saved_as_they_are_now_and_stay_variables(dense, tmp_path):
    model, x = tk.load(dense), dense_input(2)
    model.variables["kernel"] = np.zeros((160, 128))
    bias = model.signatures["shift"](by=10)["bias"]
    tk.save(model, tmp_path / "model")
    assert_runs_everywhere(tmp_path / "model", {"x": x}, {"y": np.stack([bias, bias])})
    assert sorted(tk.load(tmp_path / "model").variables) == ["bias", "kernel"]

    loaded = tf.saved_model.load(str(tmp_path / "model"))
    loaded.signatures["shift"](by=tf.constant(1.0))
    with tf.GradientTape() as tape:
        y = loaded.signatures["serving_default"](x=tf.constant(x))["y"]
    gradients = dict(
        zip((each.name for each in loaded.variables), tape.gradient(y, list(loaded.variables)), strict=True)
    )
    assert gradients["bias:0"].numpy().tolist() == [2] * 128
    tf.saved_model.save(loaded, str(tmp_path / "again"), loaded.signatures)
    assert_same(tk.load(tmp_path / "again")(x=x)["y"][0], dense_weights()[1] + 11)


def test_the_saver_saves_too(dense, tmp_path):
    tk.save(tk.load(dense), tmp_path / "model")
    with tf.Graph().as_default(), v1.Session() as session:
        saver = v1.saved_model.load(session, ["serve"], str(tmp_path / "model")).saver_def
        session.run(saver.save_tensor_name, {saver.filename_tensor_name: str(tmp_path / "copy")})
    assert sorted(shape for _, shape in tf.train.list_variables(str(tmp_path / "copy"))) == [[128], [160, 128]]


def test_assets_and_tables_come_along(tmp_path):
    (tmp_path / "words.txt").write_text("ant\nbee\n")
    (tmp_path / "motto.txt").write_text("hum")
    module = tf.Module()
    words = tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1)
    module.words, module.motto = tf.lookup.StaticHashTable(words, -1), tf.saved_model.Asset(tmp_path / "motto.txt")
    module.legs = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["bee"], [6]), 0)
    module.seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    module.dense = tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, 0, "", "$", initial_num_buckets=8)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "key")], autograph=False)
    def look(key):
        found = {name: getattr(module, name).lookup(key) for name in ("words", "legs", "seen", "dense")}
        return found | {"motto": tf.io.read_file(module.motto)}

    @tf.function(input_signature=[tf.TensorSpec([1], tf.string, "key")], autograph=False)
    def note(key):
        for table in (module.seen, module.dense):
            table.insert(key, tf.ones([1], tf.int64))
        return {"size": module.seen.size()}

    tf.saved_model.save(module, str(tmp_path / "source"), {"serving_default": look, "note": note})
    model = tk.load(tmp_path / "source")
    model.signatures["note"](key=["cat"])
    tk.save(model, tmp_path / "export")
    tk.save(tk.function(lambda key: model(key=key), [tk.TensorSpec(shape=[None], dtype="string")]), tmp_path / "traced")
    ports = model._loader.session().source.signatures["serving_default"]
    feeds, fetches = ([info.tensors[0] for info in each.values()] for each in (ports.inputs, ports.outputs))
    frozen = freeze(model, tmp_path / "frozen.pb", feeds, fetches)
    shutil.rmtree(tmp_path / "source")
    moved = (tmp_path / "export").rename(tmp_path / "moved")

    assert sorted(path.name for path in (moved / "assets").iterdir()) == ["motto.txt", "words.txt"]
    seen = np.int64([0, 1])
    expected = {"dense": seen, "legs": [6, 0], "motto": "hum", "seen": seen, "words": np.int64([1, -1])}
    for folder in (moved, tmp_path / "traced"):
        assert_runs_everywhere(folder, {"key": ["bee", "cat"]}, expected)
    assert_runs_everywhere(moved, {"key": ["dog"]}, {"size": np.int64(2)}, "note")
    assert [np.asarray(x).tolist() for x in frozen(["bee", "cat"])] == [[0, 1], [6, 0], b"hum", [0, 1], [1, -1]]


def test_reference_variables_become_resources(tmp_path):
    def build():
        rows, by = v1.Variable([1.0, 2.0], use_resource=False), v1.placeholder(tf.float32, [])
        updated = v1.scatter_add(v1.assign_add(rows, [by, by]), [1], [10.0])
        return {"serving_default": signature({"by": by}, {"rows": updated * 1})}

    tk.save(tk.load(save_graph(tmp_path / "source", build)), tmp_path / "model")
    assert_runs_everywhere(tmp_path / "model", {"by": 1.0}, {"rows": [2.0, 13.0]})


def nested_loops(x):
    def outer(i, y, kept):
        y = v1.while_loop(
            lambda z: tf.size(z) < i + 3, lambda z: [tf.concat([z, x[:1]], 0)], [y], [tf.TensorShape([None])]
        )
        y = tf.nest.flatten(y)[0]
        return i + 1, y, kept.write(i, tf.cond(i > 0, lambda: tf.reduce_sum(y), lambda: x[1]))

    start = (0, x, tf.TensorArray(tf.float32, 3))
    _, y, kept = v1.while_loop(lambda i, *_: i < 3, outer, start)
    return y, kept.stack()


def old_gradient_of_a_loop(x):
    return tf.gradients(v1.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, tf.sin(y) * x), (0, x))[1], x)


def gathered_rows(x):
    rows = v1.get_variable("rows", initializer=np.arange(600, dtype=np.float32).reshape(3, 200), use_resource=True)
    picked = tf.switch_case(tf.cast(x[0], tf.int32), [lambda: x, lambda: rows.sparse_read([2, 0])[:, 1]])
    return picked, rows.gather_nd([[1, 1]]), tf.raw_ops.VariableShape(input=rows.handle)


def summed_dataset(x):
    return tf.data.Dataset.from_tensor_slices(x).reduce(0.0, lambda total, item: total + item * x[0])


@pytest.mark.parametrize("is_functional", [False, True])
@pytest.mark.parametrize("function", [nested_loops, old_gradient_of_a_loop, gathered_rows, summed_dataset])
def test_control_flow_goes_back_to_functions(function, is_functional, tmp_path, monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", is_functional)
    built = build_graph(function, [1.0, 2.0])
    expected, feeds = built.run_in_tensorflow(), list(built.feeds)
    with evaluators_only():
        frozen = freeze(built.load(), tmp_path / "frozen.pb", feeds, built.fetches)
        ours = tk.load(tmp_path / "frozen.pb").run(built.fetches, built.feeds)
    for results in (frozen(*built.feeds.values()), ours):
        for got, want in zip(results, expected, strict=True):
            assert_same(np.asarray(got), want)


RETIRED = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "image" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "top" op: "TopK" input: "x" attr { key: "T" value { type: DT_FLOAT } } attr { key: "k" value { i: 1 } } }
node { name: "diagonal" op: "BatchMatrixDiag" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
node {
  name: "normal" op: "BatchNormWithGlobalNormalization" input: ["image", "x", "x", "x", "x"]
  attr { key: "T" value { type: DT_FLOAT } }
  attr { key: "variance_epsilon" value { f: 1 } }
  attr { key: "scale_after_normalization" value { b: true } }
}
"""


def test_retired_ops_become_their_successors(tmp_path):
    (tmp_path / "old.pbtxt").write_text(RETIRED)
    fetches = ["top:1", "diagonal:0", "normal:0"]
    frozen = freeze(tk.load(tmp_path / "old.pbtxt"), tmp_path / "frozen.pb", ["x:0", "image:0"], fetches)
    assert [each.tolist() for each in frozen([0, 3], [[[[5, 7]]]])] == [[1], [[0, 0], [0, 3]], [[[[0, 9]]]]]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * v1.get_variable("scale", initializer=2.0),
        lambda x: tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2]), 0).lookup(tf.size(x)) + 1,
    ],
)
def test_state_with_no_value_is_refused_until_it_has_one(function, tmp_path):
    built = build_graph(function, [1.0])
    model = tk.load(built.save(tmp_path / "graph.pb"))
    with pytest.raises(tk.errors.FailedPreconditionError, match="initialiser"):
        tk.save(model, tmp_path / "model")
    assert not (tmp_path / "model").exists()
    model.run(built.initializers)
    tk.save(model, tmp_path / "model")
    assert_same(tk.load(tmp_path / "model").run(built.fetches, built.feeds)[0], built.run_in_tensorflow()[0])
