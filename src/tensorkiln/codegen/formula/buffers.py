"""The memory that kernels read and write: buffers, addresses in them, and the places of a value's elements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tensorkiln.ir import sizes
from tensorkiln.ir.graph import Location, TensorType
from tensorkiln.ir.sizes import Dim


@dataclass(eq=False)
class TensorBuffer:
    """The memory of one tensor.

    A temporary is in the arena if its size is known on entry, and otherwise in a growable block of its own.
    `number` and `start` say which argument, result, weight or block it is, and at which byte of that.
    """

    kind: Literal["argument", "result", "weight", "arena", "block"]
    type: TensorType
    number: int = 0
    start: int = 0
    origin: Location | None = None
    merged_into: TensorBuffer | None = None

    @property
    def bytes(self) -> Dim:
        return sizes.product(self.type.dims) * self.type.dtype.itemsize

    @property
    def merged(self) -> TensorBuffer:
        """The buffer that took this one's place when a copy between them was removed, or else itself."""
        buffer = self
        while buffer.merged_into:
            buffer = buffer.merged_into
        if buffer is not self:
            self.merged_into = buffer
        return buffer


class Address(NamedTuple):
    buffer: TensorBuffer
    byte: Dim = 0


class ValuePlace(NamedTuple):
    """Where in a buffer the elements of a value lie. `strides` and `start` count elements, not bytes."""

    buffer: TensorBuffer
    strides: tuple[Dim, ...]
    start: Dim = 0

    @classmethod
    def dense(cls, buffer: TensorBuffer, shape: Sequence[Dim]) -> ValuePlace:
        return cls(buffer, tuple(sizes.product(shape[axis + 1 :]) for axis in range(len(shape))))

    def offset(self, index: Sequence[Dim]) -> Dim:
        return sizes.total([self.start, *(at * stride for at, stride in zip(index, self.strides, strict=True))])

    def shifted(self, starts: Sequence[Dim]) -> ValuePlace:
        return self._replace(start=self.offset(starts))

    def is_dense(self, shape: Sequence[Dim]) -> bool:
        expected = ValuePlace.dense(self.buffer, shape).strides
        return all(size == 1 or a == b for size, a, b in zip(shape, self.strides, expected, strict=True))
