"""V1 checkpoints, and graphs that run a restore op themselves."""

import itertools

import fsspec
import numpy as np
import pytest
import tensorflow as tf
from oracle import build_graph

import tensorkiln as tk
from tensorkiln.cli import main

v1 = tf.compat.v1


@pytest.fixture
def old_checkpoint(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        parted = v1.get_variable("parted", [5, 2], partitioner=v1.fixed_size_partitioner(2))
        values = [parted, v1.get_variable("words", initializer=["a", "bc"]), v1.get_variable("step", initializer=-3)]
        fetches = [tf.identity(value).name for value in values]
        session.run(v1.global_variables_initializer())
        v1.train.Saver(write_version=1).save(session, str(tmp_path / "model.ckpt"))
        return tmp_path / "model.ckpt", fetches, session.run(fetches)


@pytest.mark.parametrize("suffix", ["", ".meta"])
def test_a_v1_checkpoint_is_read(old_checkpoint, suffix):
    prefix, fetches, expected = old_checkpoint
    for got, want in zip(tk.load(f"{prefix}{suffix}", cache=False).run(fetches), expected, strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.fixture
def sharded(tmp_path):
    """What the saver returns for a V1 checkpoint in two shards, with a variable that lies in both."""
    config = v1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        devices = itertools.cycle(["/cpu:0", "/cpu:1"])
        with v1.device(lambda op: next(devices) if op.type == "VariableV2" else op.device):
            parts = {"partitioner": v1.fixed_size_partitioner(2), "use_resource": False}
            tf.identity(v1.get_variable("parted", [3], initializer=tf.constant([1.0, 2.0, 3.0]), **parts), "y")
        session.run(v1.global_variables_initializer())
        return v1.train.Saver(sharded=True, write_version=1).save(session, str(tmp_path / "old"))


def test_a_sharded_v1_checkpoint_is_read(sharded, tmp_path):
    assert sharded.endswith("old-?????-of-00002")
    for path in (sharded, tmp_path / "old", tmp_path / "old.meta"):
        assert tk.load(path).run("y").tolist() == [1, 2, 3]
    (tmp_path / "old-00001-of-00002").rename(tmp_path / "old-00001-of-00003")
    with pytest.raises(tk.errors.InvalidArgumentError, match="stale"):
        tk.load(sharded)
    (tmp_path / "old-00001-of-00003").unlink()
    with pytest.raises(FileNotFoundError, match="old-00001-of-00002"):
        tk.load(sharded)


def test_verify_restores_a_sharded_v1_checkpoint(sharded):
    assert main(["verify", sharded, "--fetch", "y"]) == 0


def test_a_sharded_v1_checkpoint_is_fetched(sharded, tmp_path):
    store = fsspec.filesystem("memory")
    for path in tmp_path.iterdir():
        store.pipe(f"/{tmp_path.name}/{path.name}", path.read_bytes())
    assert tk.load(f"memory://{tmp_path.name}/old.meta").run("y").tolist() == [1, 2, 3]


def test_a_truncated_v1_checkpoint_is_named(old_checkpoint):
    prefix, _, _ = old_checkpoint
    prefix.write_bytes(prefix.read_bytes()[:-9])
    with pytest.raises(tk.errors.DataLossError, match=r"model\.ckpt' is truncated"):
        tk.load(prefix, cache=False)


def test_a_graph_restores_only_from_where_it_is_allowed(tmp_path):
    table = np.arange(6, dtype=np.float32).reshape(3, 2)
    for prefix in ("model/inside", "outside"):
        tf.raw_ops.SaveV2(prefix=str(tmp_path / prefix), tensor_names=["t"], shape_and_slices=[""], tensors=[table])

    def restore(prefix):
        return tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=["t"], shape_and_slices=["3 2 1,2:-"], dtypes=["float"])

    built = build_graph(restore, "inside")
    model = tk.load(built.save(tmp_path / "model" / "graph.pb"), cache=False, allow_read=[tmp_path / "model"])
    np.testing.assert_array_equal(model.run(built.fetches, built.feeds)[0], table[1:])
    with pytest.raises(tk.errors.PermissionDeniedError):
        model.run(built.fetches, {"x0:0": "../outside"})
