"""What ops that run on the host can reach: the model's resources, its variables, and the files that it may read."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.location import ModelFiles
from tensorkiln.formats.read_access import readable_checkpoint, readable_file
from tensorkiln.ops.core.values import OpValue
from tensorkiln.primitives import Tensor, constant
from tensorkiln.runtime.variables import VariableStore
from tensorkiln.system import forks
from tensorkiln.system.failures import reading

T = TypeVar("T")


class ModelHost:
    def __init__(self, files: ModelFiles) -> None:
        self._files = files
        self._resources: dict[str, OpValue] = {}
        self._lock = forks.Lock()

    def resource(self, key: str, create: Callable[[], T]) -> T:
        if key not in self._resources:
            with self._lock:
                if key not in self._resources:
                    self._resources[key] = create()
        return self._resources[key]

    def of_model(self, name: str) -> ModelHost:
        """Its ops may come from a trace of the model, but never from another one."""
        return self

    def read_file(self, path: bytes) -> bytes:
        real = readable_file(self._files, os.fsdecode(path))
        with reading(real):
            return real.read_bytes()

    def read_checkpoint(self, prefix: bytes, keys: Sequence[str], slices: Sequence[str]) -> list[np.ndarray]:
        from tensorkiln.formats.tensorflow.checkpoints.v1_reader import open_checkpoint
        from tensorkiln.formats.tensorflow.importing.restore import parse_slice

        checkpoint = open_checkpoint(readable_checkpoint(self._files, os.fsdecode(prefix)))
        return [checkpoint.read(key, parse_slice(text)) for key, text in zip(keys, slices, strict=True)]


class LiveVariables:
    """The variables as host ops and the evaluators see them. In a rehearsal, writes are dropped."""

    def __init__(self, store: VariableStore, is_rehearsal: bool = False) -> None:
        self._store, self._is_rehearsal = store, is_rehearsal

    def read(self, name: str) -> Tensor:
        value = self._store.get(name)
        if value is None:
            raise uninitialised(name)
        return constant(value)

    def write(self, name: str, value: Tensor) -> None:
        assert value.array is not None
        if not self._is_rehearsal:
            self._store.commit({name: value.array.copy()})  # it may be a view of the caller's input

    def is_initialized(self, name: str) -> bool:
        return self._store.get(name) is not None


def uninitialised(name: str) -> errors.Error:
    return errors.FailedPreconditionError(f"the variable '{name}' has no value; run its initialiser or assign it")
