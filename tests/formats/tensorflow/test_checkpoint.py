import shutil

import cramjam
import numpy as np
import pytest

from tensorkiln import errors
from tensorkiln.formats.tensorflow.checkpoints.reader import WHOLE_AXIS, Checkpoint
from tensorkiln.formats.tensorflow.checkpoints.table import masked_crc, read_table
from tensorkiln.ir import dtypes

PLAIN = {
    "scalar": np.array(2.5, np.float32),
    "half": np.arange(6).reshape(2, 3).astype(dtypes.BF16),
    "flags": np.array([True, False]),
    "empty": np.zeros((0, 3), np.int64),
    "wörds": np.array([[b"", b"\xff\0"], [b"x" * 300, b"y"]], object),
}
PARTITIONED = np.arange(20000.0).reshape(10000, 2)
FIRST_SHARD = "ckpt.data-00000-of-00002"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Two shards: one with plain tensors, one with the slices of a partitioned tensor."""
    import tensorflow as tf

    folder = tmp_path_factory.mktemp("checkpoint")
    parts = [str(folder / "parts" / name) for name in "ab"]
    tf.raw_ops.SaveV2(prefix=parts[0], tensor_names=[*PLAIN], shape_and_slices=[""] * 5, tensors=[*PLAIN.values()])
    slices = ["10000 2 0,70:-", "10000 2 70,9000:-", "10000 2 9070,930:0,2"]
    pieces = np.split(PARTITIONED, [70, 9070])
    tf.raw_ops.SaveV2(prefix=parts[1], tensor_names=["big"] * 3, shape_and_slices=slices, tensors=pieces)
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=str(folder / "ckpt"))
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "copy")


def read_all(folder):
    checkpoint = Checkpoint(str(folder / "ckpt"))
    return {key: checkpoint.read(key) for key in [*PLAIN, "big"]}


def test_every_kind_of_tensor_is_read_and_stale_shards_are_ignored(folder):
    (folder / "ckpt.data-00000-of-00001").write_bytes(b"stale")
    tensors = read_all(folder)
    for key, expected in (PLAIN | {"big": PARTITIONED}).items():
        np.testing.assert_array_equal(tensors[key], expected, strict=True)


def test_a_slice_need_not_be_one_that_was_stored(folder):
    checkpoint = Checkpoint(str(folder / "ckpt"))
    np.testing.assert_array_equal(checkpoint.read("big", [(60, 20), (1, 1)]), PARTITIONED[60:80, 1:])
    np.testing.assert_array_equal(checkpoint.read("half", [WHOLE_AXIS, (1, 2)]), PLAIN["half"][:, 1:])
    with pytest.raises(errors.InvalidArgumentError, match="lacks the slice"):
        checkpoint.read("half", [WHOLE_AXIS, (2, 2)])
    with pytest.raises(errors.NotFoundError, match="no tensor 'other'"):
        checkpoint.read("other")


def test_tensors_outlive_their_folder(folder):
    checkpoint = Checkpoint(str(folder / "ckpt"))
    shutil.rmtree(folder)
    assert checkpoint.read("scalar") == 2.5


@pytest.mark.parametrize("name", ["ckpt.index", FIRST_SHARD])
def test_no_flipped_bit_changes_a_value(folder, name):
    good = (folder / name).read_bytes()
    refused = 0
    for position in range(len(good)):
        (folder / name).write_bytes(good[:position] + bytes([good[position] ^ 4]) + good[position + 1 :])
        try:
            tensors = read_all(folder)
        except errors.DataLossError as error:
            assert name in str(error)
            refused += 1
        else:  # padding
            assert all(np.array_equal(tensors[key], value) for key, value in PLAIN.items())
    assert refused > 0.8 * len(good)


@pytest.mark.parametrize("name", ["ckpt.index", FIRST_SHARD])
@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (lambda path: path.unlink(), errors.MissingFileError, "does not exist"),
        (lambda path: path.write_bytes(b""), errors.DataLossError, "empty|has 0 of"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), errors.DataLossError, "truncated"),
        (
            lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
            errors.DataLossError,
            "lfs pull",
        ),
    ],
)
def test_damage_is_reported_on_opening(folder, name, damage, error, message):
    damage(folder / name)
    with pytest.raises(error, match=f"{name}.*({message})"):
        Checkpoint(str(folder / "ckpt"))


def test_snappy_blocks_and_shared_key_prefixes():
    def block(records, compression):
        body = records + bytes(4) + (1).to_bytes(4, "little")
        body = (bytes(cramjam.snappy.compress_raw(body)) if compression else body) + bytes([compression])
        return body + masked_crc(body).to_bytes(4, "little")

    data = block(b"\x00\x03\x01abcX" + b"\x02\x01\x01dY", compression=1)
    index = block(b"\x00\x01\x02z" + bytes([0, len(data) - 5]), compression=0)
    footer = bytes([0, 0, len(data), len(index) - 5]).ljust(40, b"\0") + bytes.fromhex("57fb808b247547db")
    assert read_table(data + index + footer) == {b"abc": b"X", b"abd": b"Y"}
