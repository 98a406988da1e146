import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from exports import assert_runs_everywhere
from google.protobuf import text_format
from saved_models import dense_answer, dense_input

import tensorkiln as tk
from tensorkiln.formats.tensorflow.writing import saved_model

v1 = tf.compat.v1


def read_graph(path):
    if path.endswith(".pbtxt"):
        return text_format.Parse(Path(path).read_text(), v1.GraphDef())
    return v1.GraphDef.FromString(Path(path).read_bytes())


def run_graph(path, fetches, feeds):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(read_graph(path), name="")
        return session.run(fetches, feeds)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_every_signature_is_exported_whatever_its_keys_and_kinds(cli, mixed):
    cli("export", mixed, "--to", "savedmodel", "--output", "new/model")
    a = np.float32([[1, 2]])
    assert_runs_everywhere("new/model", {"a": a, "b": [[1, 1, 1]]}, {"total": [9.0]})
    assert_runs_everywhere("new/model", {"text": ["abc"]}, {"same": ["abc"], "twice": [6.0]}, "text")
    ours, theirs = tk.load("new/model").signatures, tf.saved_model.load("new/model").signatures
    assert set(ours) == set(theirs) == {"serving_default", "text", "sparse", "odd"}
    assert theirs["odd"](**{"[bold]a": tf.constant(a)})["file"].numpy().tolist() == [[-1, -2]]
    parts = np.int64([[0, 1]]), np.float32([3]), np.int64([1, 4])
    assert ours["sparse"](s=parts)["t"][1].tolist() == [6]
    keywords = dict(zip(("s_indices", "s_values", "s_dense_shape"), map(tf.constant, parts), strict=True))
    assert theirs["sparse"](**keywords)["t_values"].numpy().tolist() == [6]


@pytest.mark.parametrize("path", ["graph.pb", "graph.pbtxt"])
def test_a_graph_def_is_frozen_and_pruned(cli, dense, path):
    status, _, told = cli.attempt("export", dense, "--to", "graphdef", "--output", path)
    assert status == 0
    feed, fetch = (line.split(": ")[1] for line in told.splitlines())
    assert {node.op for node in read_graph(path).node} == {
        "Placeholder",
        "Const",
        "Identity",
        "MatMul",
        "AddV2",
        "Relu",
    }
    x = dense_input(2)
    np.testing.assert_allclose(run_graph(path, fetch, {feed: x}), dense_answer(x), atol=1e-5)
    np.testing.assert_allclose(tk.load(path).run(fetch, {feed: x}), dense_answer(x), atol=1e-5)


def test_a_graph_that_writes_a_variable_is_not_frozen(cli, dense):
    message = cli.error("export", dense, "--to", "graphdef", "--signature", "shift", "--output", "graph.pb")
    assert "changes the variable 'bias'" in message
    assert os.listdir() == []


def halves():
    x, noisy = v1.placeholder(tf.float32, [None], "x"), v1.placeholder(tf.bool, [], "noisy")
    scale = v1.placeholder_with_default(2.0, [], "scale")
    _, second = tf.split(tf.multiply(x, scale, "scaled"), 2, name="halves")
    tf.identity(tf.cond(noisy, lambda: tf.random.normal([1]), lambda: second + 1), "y")


def test_a_bare_graph_keeps_its_names_and_gets_its_likely_signature(cli, write_graph):
    cli("export", write_graph(halves), "--to", "savedmodel", "--output", "model")
    assert_runs_everywhere("model", {"x": [1.0, 2.0], "noisy": False}, {"y": [5.0]})
    results = tk.load("model").run(["y", "scaled", "halves:1"], {"x": [1, 2], "noisy": False})
    assert [each.tolist() for each in results] == [[5], [2, 4], [4]]


def test_feeds_fetches_constants_and_shapes_choose_the_signature(cli, write_graph):
    graph, options = write_graph(halves), ["--to", "graphdef", "--overwrite", "--output", "out.pb"]
    cli("export", graph, *options, "--feed", "halves:1", "--fetch", "y", "--constant", "noisy=false")
    assert run_graph("out.pb", "y:0", {"halves:1": [7]}).tolist() == [8]
    assert not any("If" in node.op for node in read_graph("out.pb").node)
    cli("export", graph, *options, "--feed", "scale", "--fetch", "halves:1", "--shape", "x=4")
    assert run_graph("out.pb", "halves:1", {"x:0": [1, 2, 3, 4], "scale:0": 3}).tolist() == [9, 12]
    assert run_graph("out.pb", "halves:1", {"x:0": [1, 2, 3, 4]}).tolist() == [6, 8]
    with pytest.raises(ValueError, match="shape"):
        run_graph("out.pb", "halves:1", {"x:0": [1, 2]})


@pytest.mark.parametrize("to", ["savedmodel", "graphdef"])
def test_an_export_is_replaced_only_when_asked_and_repeats_its_bytes(cli, dense, to):
    command = ["export", dense, "--to", to, "--output", "out"]
    cli(*command)
    before = contents(".")
    assert "--overwrite" in cli.error(*command)
    cli(*command, "--overwrite")
    assert contents(".") == before


def test_a_model_can_replace_itself_but_no_other_folder(cli, dense):
    os.mkdir("model")
    cli("export", dense, "--to", "savedmodel", "--output", "model")
    cli("export", "model", "--to", "savedmodel", "--output", "model", "--signature", "shift", "--overwrite")
    assert list(tk.load("model").signatures) == ["shift"]
    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("keep")
    for to, output in (("savedmodel", "notes"), ("graphdef", "notes"), ("savedmodel", "notes/mine.txt")):
        assert "choose" in cli.error("export", dense, "--to", to, "--output", output, "--overwrite")
    assert "is not a folder" in cli.error("export", dense, "--to", "graphdef", "--output", "notes/mine.txt/graph.pb")
    assert contents("notes") == {Path("notes/mine.txt"): b"keep"}


def test_a_full_disk_leaves_the_old_export_and_nothing_else(cli, dense, monkeypatch):
    cli("export", dense, "--to", "savedmodel", "--output", "model")
    before = contents(".")

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(saved_model, "write_bundle", fail)
    assert "No space left" in cli.error("export", dense, "--to", "savedmodel", "--output", "model", "--overwrite")
    assert contents(".") == before
    assert os.listdir() == ["model"]


def test_an_unknown_format_lists_the_known_ones(cli, dense):
    assert "savedmodel, graphdef" in cli.error("export", dense, "--to", "onnx", "--output", "out")
