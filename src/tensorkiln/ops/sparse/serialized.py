"""Sparse tensors packed as three strings, or three variants, which is how queues and datasets carry them."""

from __future__ import annotations

import itertools

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import I64, STRING, DType
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.parsing.messages import parse_tensor, serialize_tensor
from tensorkiln.ops.sparse.coordinates import Sparse, allocate, sparse
from tensorkiln.ops.sparse.variants import PackedRagged

_REASON = "it packs or unpacks sparse tensors"


def _pack(x: Sparse, out_type: DType) -> list[bytes | PackedRagged]:
    return [serialize_tensor(part, T=part.dtype).item() if out_type == STRING else PackedRagged([], part) for part in x]


def _unpack_part(item: bytes | PackedRagged, dtype: DType) -> np.ndarray:
    if isinstance(item, bytes):
        return parse_tensor(np.array(item, STRING), out_type=dtype)
    p.require(isinstance(item, PackedRagged) and item.values.dtype == dtype, "expected a packed tensor of {}", dtype)
    return item.values


@host_op("SerializeSparse", reason=_REASON)
def serialize_sparse(*parts: np.ndarray, out_type: DType) -> np.ndarray:
    return np.array(_pack(sparse(*parts), out_type), object)


@host_op("SerializeManySparse", reason=_REASON)
def serialize_many_sparse(*parts: np.ndarray, out_type: DType) -> np.ndarray:
    x = sparse(*parts)
    p.require(len(x.shape) >= 2, "a batch of sparse tensors must have rank 2 or more, not {}", len(x.shape))
    x.check_bounds()
    x.check_order()
    packed = allocate([int(x.shape[0]), 3], 0, STRING)
    splits = np.searchsorted(x.indices[:, 0], np.arange(len(packed) + 1))
    for row, (start, stop) in enumerate(itertools.pairwise(splits)):
        packed[row] = _pack(Sparse(x.indices[start:stop, 1:], x.values[start:stop], x.shape[1:]), out_type)
    return packed


@host_op("DeserializeSparse", "DeserializeManySparse", reason=_REASON)
def deserialize_sparse(serialized_sparse: np.ndarray, *, dtype: DType) -> Sparse:
    batch = serialized_sparse.shape[:-1]
    is_triples = serialized_sparse.shape[-1:] == (3,) and serialized_sparse.size > 0
    p.require(is_triples, "expected one or more rows of 3 items, not shape {}", serialized_sparse.shape)
    parts = [sparse(*map(_unpack_part, row, (I64, dtype, I64))) for row in serialized_sparse.reshape(-1, 3)]
    indices, values, shapes = zip(*parts, strict=True)
    p.require(len(set(map(len, shapes))) == 1, "the sparse tensors differ in rank")
    owners = np.indices(batch).reshape(len(batch), len(parts)).T.repeat(list(map(len, values)), axis=0)
    shape = np.array([*batch, *np.max(shapes, axis=0)], I64)
    return Sparse(np.hstack([owners, np.concatenate(indices)]), np.concatenate(values), shape)
