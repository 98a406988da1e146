"""TensorMaps, from tensors to tensors."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import STRING, DType
from tensorkiln.ops.containers import forms
from tensorkiln.ops.containers.forms import Container
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.core.values import narrowed

_REASON = "the keys of a map are known only at run time"


@dataclass(frozen=True, eq=False)
class TensorMap(Container):
    """Each entry has its key, and a tensor or a container."""

    entries: dict[Hashable, tuple[np.ndarray, object]] = field(default_factory=dict)

    def zeros_like(self) -> TensorMap:
        return TensorMap()

    def add(self, other: TensorMap) -> TensorMap:
        entries = dict(self.entries)
        for identity, (key, value) in other.entries.items():
            entries[identity] = key, forms.add(entries[identity][1], value) if identity in entries else value
        return TensorMap(entries)


def _entries(handle: object) -> dict[Hashable, tuple[np.ndarray, object]]:
    return narrowed(handle, TensorMap, "a map").entries


def _identity(key: np.ndarray) -> Hashable:
    """A key as a dict can hold it."""
    return key.dtype, key.shape, tuple(key.flat) if key.dtype == STRING else key.tobytes()


def _existing(handle: object, key: np.ndarray) -> Hashable:
    p.require(_identity(key) in _entries(handle), "the map has no key {}", key)
    return _identity(key)


@host_op("EmptyTensorMap", reason=_REASON)
def empty() -> TensorMap:
    return TensorMap()


@host_op("TensorMapSize", reason=_REASON)
def size(input_handle: object) -> int:
    return len(_entries(input_handle))


@host_op("TensorMapHasKey", reason=_REASON)
def has_key(input_handle: object, key: np.ndarray) -> bool:
    return _identity(key) in _entries(input_handle)


@host_op("TensorMapInsert", reason=_REASON)
def insert(input_handle: object, key: np.ndarray, value: object) -> TensorMap:
    stored = p.constant(value) if isinstance(value, np.ndarray) else value
    return TensorMap(_entries(input_handle) | {_identity(key): (key, stored)})


@host_op("TensorMapLookup", reason=_REASON)
def lookup(input_handle: object, key: np.ndarray, *, value_dtype: DType) -> object:
    _, value = _entries(input_handle)[_existing(input_handle, key)]
    found = value.dtype if isinstance(value, p.Tensor) else dtypes.storage(dtypes.VARIANT)
    p.require(found == dtypes.storage(value_dtype), "the value is not {}", dtypes.NAMES[value_dtype])
    return value.array if isinstance(value, p.Tensor) and value.array is not None else value  # a tape's has none


@host_op("TensorMapErase", reason=_REASON)
def erase(input_handle: object, key: np.ndarray) -> TensorMap:
    entries = dict(_entries(input_handle))
    del entries[_existing(input_handle, key)]
    return TensorMap(entries)


@host_op("TensorMapStackKeys", reason=_REASON)
def stack_keys(input_handle: object, *, key_dtype: DType) -> np.ndarray:
    keys = [key for key, _ in _entries(input_handle).values()]
    p.require(bool(keys), "the keys of an empty map cannot be stacked")
    p.require(all(key.dtype == key_dtype for key in keys), "not every key is {}", dtypes.NAMES[key_dtype])
    p.require(len({key.shape for key in keys}) == 1, "keys of different shapes cannot be stacked")
    return np.stack(keys)
