"""Read a checkpoint in TensorFlow's V1 format: a table for each shard, whose values are slices of tensors."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from tensorkiln import errors, protos
from tensorkiln.formats.location import OLD_SHARD_SUFFIX, checkpoint_files, plain_prefix, refuse_lfs_pointer
from tensorkiln.formats.tensorflow.checkpoints.reader import WHOLE_AXIS, Checkpoint, Extent, extents_of, ranges_of
from tensorkiln.formats.tensorflow.checkpoints.table import DamagedTable, read_table
from tensorkiln.formats.tensorflow.versions import CHECKPOINT_VERSION, check_versions
from tensorkiln.protos.tensors import decode_full_shape, decode_tensor, encode_shape
from tensorkiln.system.failures import reading


def open_checkpoint(prefix: str) -> Checkpoint | OldCheckpoint:
    paths = old_files(prefix)
    return OldCheckpoint(Path(prefix), paths) if paths else Checkpoint(prefix)


def old_files(prefix: str) -> list[Path]:
    """The one file of a V1 checkpoint, or all its shards, which need not exist. Nothing for any other checkpoint."""
    if os.path.exists(f"{prefix}.index"):
        return []
    if os.path.isfile(prefix):
        return [Path(prefix)]
    with reading(prefix):
        found = (re.search(rf"{OLD_SHARD_SUFFIX}$", path.name) for path in checkpoint_files(prefix))
        counts = sorted({int(match[2]) for match in found if match})
    if len(counts) > 1:
        raise errors.InvalidArgumentError(
            f"'{prefix}' has shards from a set of {counts[0]} and from one of {counts[1]}; remove the stale ones"
        )
    return [Path(f"{plain_prefix(prefix)}-{number:05}-of-{count:05}") for count in counts for number in range(count)]


class OldCheckpoint:
    def __init__(self, prefix: Path, shards: Sequence[Path]) -> None:
        self._path = prefix
        records = [record for shard in shards for record in _read_records(shard)]
        self._tensors = {tensor.name: tensor for record in records for tensor in record.meta.tensor}
        self._slices: dict[str, list[protos.Message]] = {}
        for record in records:
            self._slices.setdefault(record.data.name, []).append(record.data)

    def read(self, key: str, extents: Sequence[Extent] | None = None) -> np.ndarray:
        """A new array with a tensor's value, or with the part of it that `extents` gives."""
        if key not in self._tensors:
            raise errors.NotFoundError(f"'{self._path}' has no tensor '{key}'; is it the checkpoint of this graph?")
        shape = decode_full_shape(self._tensors[key].shape)
        wanted = ranges_of(extents or [WHOLE_AXIS] * len(shape), shape)
        if wanted is None:
            raise errors.InvalidArgumentError(
                f"'{key}' in '{self._path}' has the shape {list(shape)}, which lacks the slice that the graph restores"
            )
        pieces = [self._piece(key, stored, shape) for stored in self._slices.get(key, ())]
        if not pieces or sum(values.size for _, values in pieces) != math.prod(shape):
            raise _damaged(self._path, f"the slices of '{key}' do not cover it")
        whole = np.zeros(shape, pieces[0][1].dtype)
        for held, values in pieces:
            whole[_index(held)] = values
        return whole[_index(wanted)].copy()

    def _piece(self, key: str, stored: protos.Message, shape: tuple[int, ...]) -> tuple[list[range], np.ndarray]:
        held = ranges_of(extents_of(stored.slice), shape)
        if held is None:
            raise _damaged(self._path, f"a slice of '{key}' is misshapen")
        # A slice holds its values alone.
        tensor = protos.TensorProto(dtype=self._tensors[key].type, tensor_shape=encode_shape([*map(len, held)]))
        tensor.MergeFrom(stored.data)
        return held, decode_tensor(tensor)


def _read_records(path: Path) -> list[protos.Message]:
    with reading(path):
        data = path.read_bytes()
    refuse_lfs_pointer(path, data)
    try:
        records = [protos.SavedTensorSlices.FromString(value) for value in read_table(data).values()]
    except (DamagedTable, DecodeError) as problem:
        raise _damaged(path, str(problem)) from None
    for record in records:
        check_versions(record.meta.versions, CHECKPOINT_VERSION, path)
    return records


def _damaged(path: Path, cause: str) -> errors.Error:
    return errors.DataLossError(f"'{path}' is truncated or corrupt: {cause}; copy or export the model again")


def _index(part: list[range]) -> tuple:
    return (*(slice(axis.start, axis.stop) for axis in part), ...)
