"""Ragged tensors packed as the elements of a variant tensor, which is how `map_fn` carries them through a loop."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.containers.forms import Container
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.sparse.coordinates import allocate
from tensorkiln.ops.sparse.ragged import REASON, nested_lengths, row_lengths, splits_from


@dataclass(frozen=True, eq=False)
class PackedRagged(Container):
    """A ragged tensor as one element of a variant tensor. With no splits it is a dense tensor."""

    nested_splits: Sequence[np.ndarray]
    values: np.ndarray

    @property
    def row_count(self) -> int:
        return len(self.nested_splits[0]) - 1 if self.nested_splits else len(self.values)

    def zeros_like(self) -> PackedRagged:
        return PackedRagged(self.nested_splits, np.zeros_like(self.values))

    def add(self, other: PackedRagged) -> PackedRagged:
        ours, theirs = ([splits.tolist() for splits in x.nested_splits] for x in (self, other))
        p.require(ours == theirs and self.values.shape == other.values.shape, "the ragged tensors differ in shape")
        return PackedRagged(self.nested_splits, self.values + other.values)

    def rows(self, start: int, stop: int) -> PackedRagged:
        nested = []
        for splits in self.nested_splits:
            nested.append(splits[start : stop + 1] - splits[start])
            start, stop = splits[start], splits[stop]
        return PackedRagged(nested, self.values[start:stop])


@host_op("RaggedTensorToVariant", reason=REASON)
def ragged_tensor_to_variant(
    rt_nested_splits: list[np.ndarray], rt_dense_values: np.ndarray, *, batched_input: bool
) -> np.ndarray:
    nested_lengths(rt_nested_splits, rt_dense_values)
    if not batched_input:
        return np.array(PackedRagged(rt_nested_splits, rt_dense_values), object)
    p.require(rt_dense_values.ndim > 0, "a batch must not be a scalar")
    if not rt_nested_splits:
        return np.array([PackedRagged([], rt_dense_values[at, ...]) for at in range(len(rt_dense_values))], object)
    inner = PackedRagged(rt_nested_splits[1:], rt_dense_values)
    return np.array([inner.rows(*span) for span in itertools.pairwise(rt_nested_splits[0])], object)


def _joined_values(parts: list[np.ndarray], dtype: DType) -> np.ndarray:
    """The components' values, one after another. An empty component may have any shape."""
    p.require(all(part.ndim for part in parts), "the values of a ragged tensor must not be a scalar")
    filled = [part for part in parts if len(part)] or parts[:1] or [np.empty(0, dtype)]
    p.require(len({part.shape[1:] for part in filled}) == 1, "the components' items differ in shape")
    return np.concatenate(filled)


@host_op("RaggedTensorFromVariant", reason=REASON)
def ragged_tensor_from_variant(
    encoded_ragged: np.ndarray, *, input_ragged_rank: int, output_ragged_rank: int, Tvalues: DType
) -> tuple[Sequence[np.ndarray], np.ndarray]:
    encoded = np.asarray(encoded_ragged, object)
    parts = encoded.ravel().tolist()
    levels = max(output_ragged_rank - encoded.ndim, 0) if input_ragged_rank == -1 else input_ragged_rank
    for part in parts:
        suits = isinstance(part, PackedRagged) and len(part.nested_splits) == levels and part.values.dtype == Tvalues
        p.require(suits, "expected ragged tensors of {} with {} ragged axes", Tvalues, levels)
    if (output_ragged_rank, levels, encoded.ndim) == (0, 0, 1):
        p.require(len({part.values.shape for part in parts}) <= 1, "the components differ in shape")
        return [], _joined_values([part.values[np.newaxis] for part in parts], Tvalues)
    p.require(output_ragged_rank == levels + encoded.ndim, "output_ragged_rank must be {}", levels + encoded.ndim)
    if not encoded.ndim:
        return parts[0].nested_splits, parts[0].values
    values = _joined_values([part.values for part in parts], Tvalues)
    lengths = [np.full(math.prod(encoded.shape[:axis]), encoded.shape[axis]) for axis in range(1, encoded.ndim)]
    lengths.append(np.array([part.row_count for part in parts], int))
    for level in range(levels):
        lengths.append(np.concatenate([np.empty(0, int), *(np.diff(part.nested_splits[level]) for part in parts)]))
    return list(map(splits_from, lengths)), values


@host_op("RaggedTensorToVariantGradient", reason=REASON)
def ragged_tensor_to_variant_gradient(
    encoded_ragged_grad: np.ndarray, row_splits: np.ndarray, dense_values_shape: np.ndarray, *, Tvalues: DType
) -> np.ndarray:
    """A component that nothing used has no gradient, and leaves zeros."""
    shape = dense_values_shape.ravel().tolist()
    p.require(len(shape) > 0 and min(shape) >= 0, "{} is not the shape of a ragged tensor's values", shape)
    lengths = row_lengths(row_splits) if row_splits.ndim else np.empty(0, int)
    pieces = [np.empty(0, Tvalues)]
    for at, part in enumerate(np.asarray(encoded_ragged_grad, object).flat):
        if isinstance(part, PackedRagged):
            pieces.append(part.values.ravel())
        else:
            p.require(at < len(lengths), "there are no row splits for component {}", at)
            pieces.append(allocate([int(lengths[at]), *shape[1:]], 0, Tvalues).ravel())
    gradient = np.concatenate(pieces)
    p.require(gradient.size == math.prod(shape), "the components' gradients do not make up shape {}", shape)
    return gradient.reshape(shape)
