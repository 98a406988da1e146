"""Files that TensorFlow refuses, and their sound neighbours."""

import bz2
import gzip

import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorkiln import protos
from tensorkiln.formats.tensorflow.checkpoints import reader as checkpoint
from tensorkiln.formats.tensorflow.checkpoints import v1_reader as old_checkpoint
from tensorkiln.formats.tensorflow.messages import GRAPH_VERSION

THREE = """node { name: "y" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
    attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 3 } } } }"""


def load_text(folder, text, name="graph.pbtxt"):
    (folder / name).write_text(text)
    return tk.load(folder / name, cache=False)


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        ("graph.pbtxt", "%s"),
        ("graph.pb", "%s"),
        ("model.meta.pbtxt", "graph_def { %s }"),
        ("saved_model.pbtxt", "meta_graphs { graph_def { %s } }"),
    ],
)
def test_a_misspelt_field_is_refused(tmp_path, name, frame):
    assert load_text(tmp_path, frame % THREE, name).run("y") == 3
    with pytest.raises(tk.errors.DataLossError, match=r"2:\d+ .* no field named \"float_vals\""):
        load_text(tmp_path, frame % THREE.replace("float_val", "float_vals"), name)


def test_fields_that_nothing_reads_are_accepted(tmp_path):
    hints = 'experimental_debug_info { original_node_names: "a" } experimental_type { type_id: TFT_PRODUCT }'
    text = THREE.replace("op:", f"{hints} op:") + 'version: 1 debug_info { files: "a.py" }'
    assert load_text(tmp_path, text).run("y") == 3


def test_a_whole_tensorflow_2_model_loads_as_text(dense, tmp_path):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    (tmp_path / "variables").symlink_to(dense / "variables")
    text = str(SavedModel.FromString((dense / "saved_model.pb").read_bytes()))
    assert "function_spec" in text and "shift" in load_text(tmp_path, text, "saved_model.pbtxt").signatures


def test_our_graph_version_is_that_of_tensorflow():
    assert tf.version.GRAPH_DEF_VERSION == GRAPH_VERSION


@pytest.mark.parametrize(
    ("versions", "complaint"),
    [
        (f"min_consumer: {GRAPH_VERSION + 1}", "min_consumer"),
        (f"bad_consumers: [7, {GRAPH_VERSION}]", "bad_consumers"),
        ("producer: -1", "producer"),
        (f"producer: {GRAPH_VERSION + 1} min_consumer: {GRAPH_VERSION} bad_consumers: 7", None),
    ],
)
def test_a_graph_may_rule_out_its_reader(tmp_path, versions, complaint):
    text = f"{THREE} versions {{ {versions} }}"
    if complaint:
        with pytest.raises(tk.errors.InvalidArgumentError, match=complaint):
            load_text(tmp_path, text)
    else:
        assert load_text(tmp_path, text).run("y") == 3


@pytest.mark.parametrize("versions", [{"min_consumer": 2}, {"bad_consumers": [1]}])
def test_a_checkpoint_may_rule_out_its_reader(tmp_path, monkeypatch, versions):
    headers = {
        checkpoint: ("new.index", protos.BundleHeaderProto(num_shards=1, version=versions)),
        old_checkpoint: ("old", protos.SavedTensorSlices(meta={"versions": versions})),
    }
    for reader, (name, header) in headers.items():
        (tmp_path / name).write_bytes(header.SerializeToString())
        monkeypatch.setattr(reader, "read_table", lambda data: {b"": data})
        with pytest.raises(tk.errors.InvalidArgumentError, match=next(iter(versions))):
            old_checkpoint.open_checkpoint(str(tmp_path / name.removesuffix(".index")))


@pytest.mark.parametrize("name", ["graph.pb.gz", "graph.pbtxt.gz", "graph.pb", "graph.gz", "graph-1.2.gz", "g.pb.bz2"])
def test_a_compressed_graph_is_read(tmp_path, name):
    content = THREE.encode()
    if "pbtxt" not in name:
        with tf.Graph().as_default() as graph:
            tf.constant(np.float32(3), name="y")
        content = graph.as_graph_def().SerializeToString()
    (tmp_path / name).write_bytes((bz2 if name.endswith("bz2") else gzip).compress(content))
    assert tk.load(tmp_path / name).run("y") == 3


def test_a_compressed_graph_is_whole_and_within_the_limit(tmp_path, monkeypatch):
    (path := tmp_path / "graph.pbtxt.gz").write_bytes(gzip.compress(THREE.encode())[:-4])
    with pytest.raises(tk.errors.DataLossError, match="truncated"):
        tk.load(path)
    path.write_bytes(gzip.compress(THREE.encode() + b" " * 5000))
    monkeypatch.setenv("TENSORKILN_UNPACK_SIZE", "4K")
    with pytest.raises(tk.errors.ResourceExhaustedError, match="TENSORKILN_UNPACK_SIZE"):
        tk.load(path)
