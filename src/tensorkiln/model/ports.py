"""A signature's inputs and outputs as plain data, and the parts of those that are not one dense tensor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from tensorkiln import errors
from tensorkiln.ir.shapes import Shape

if TYPE_CHECKING:
    from tensorkiln.formats.source import TensorKind

T = TypeVar("T")
_SPARSE_PARTS = ("indices", "values", "dense_shape")


class Port(NamedTuple):
    """An input or an output. A sparse or composite one has several tensors.

    The fields are part of a batch job's fingerprint, so a change to them would keep unfinished jobs from resuming.
    """

    key: str
    tensors: tuple[str, ...]
    dtype: str | None
    shape: Shape
    kind: TensorKind
    has_default: bool

    @property
    def labels(self) -> list[str]:
        """The user's name for each of the tensors."""
        if self.kind == "dense":
            return [self.key]
        if self.kind == "sparse":
            return [f"{self.key}.{part}" for part in _SPARSE_PARTS]
        return [f"{self.key}[{at}]" for at in range(len(self.tensors))]

    def split(self, value: object) -> Sequence[object]:
        """A value for each of the tensors."""
        if self.kind == "dense":
            return (value,)
        if not isinstance(value, tuple | list) or len(value) != len(self.tensors):
            parts = "(indices, values, dense_shape)" if self.kind == "sparse" else f"its {len(self.tensors)} components"
            raise errors.InvalidArgumentError(f"'{self.key}' is a {self.kind} tensor; give {parts}")
        if self.kind == "sparse" and isinstance(value[0], list | tuple) and not value[0]:  # [] shows no rank
            return (np.empty((0, np.size(value[2])), np.int64), *value[1:])
        return value

    def assemble(self, results: Iterator[T]) -> T | tuple[T, ...]:
        """The reverse of `split`. It takes its parts from the front of `results`."""
        return next(results) if self.kind == "dense" else tuple(next(results) for _ in self.tensors)
