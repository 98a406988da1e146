"""What is said of ops that are left out or not supported."""

import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorkiln.passes.graph.refuse_unsupported import advice_for


def test_a_summary_writer_is_reported_once(cli, tmp_path, caplog):
    module = tf.Module()
    module.writer = tf.summary.create_file_writer("logs", experimental_trackable=True)

    @tf.function(input_signature=[tf.TensorSpec([], name="x")], autograph=False)
    def call(x):
        with module.writer.as_default():
            return {"y": tf.summary.write("a", x, step=0) & tf.summary.write("b", x, step=0)}

    tf.saved_model.save(module, "model", signatures=call)
    model = tk.load("model")
    model(x=1.0), model(x=2.0)
    assert caplog.text.count("no event file") == 1
    (left_out,) = cli.json("inspect", "model")["calls"][0]["left_out"]
    assert (left_out["op"], len(left_out["nodes"])) == ("WriteSummary", 2)
    assert "left out" in cli("inspect", "model")


@pytest.mark.parametrize("op", ["Assert", "CheckNumerics", None])
def test_a_tflite_export_says_that_it_drops_a_check(cli, write_graph, op):
    def build():
        x = tf.compat.v1.placeholder(tf.float32, [], "x")
        with tf.control_dependencies([tf.raw_ops.Assert(condition=x > 0, data=[x])] if op == "Assert" else []):
            tf.negative(tf.debugging.check_numerics(x, "x") if op == "CheckNumerics" else x, "y")

    given = write_graph(build), "--fetch", "y"
    status, _, said = cli.attempt("export", *given, "--to", "tflite", "--output", "m.tflite")
    assert (status, said.count("leaves the check out")) == (0, int(op is not None))
    assert [each["op"] for each in cli.json("inspect", *given)["calls"][0]["left_out"]] == ([op] if op else [])


def test_no_op_of_tensorflow_is_called_non_standard():
    names = [name for name in dir(tf.raw_ops) if name[0].isupper()]
    assert [name for name in [*names, "Mystery"] if "standard" in (advice_for(name) or "")] == ["Mystery"]
