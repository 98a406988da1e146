"""The list behind TensorLists, TensorArrays and stacks: what its two representations have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

from tensorkiln import primitives as p
from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.containers import shapes
from tensorkiln.ops.containers.forms import Container
from tensorkiln.ops.containers.shapes import PartialShape


@dataclass(frozen=True, eq=False)
class TensorList(Container, ABC):
    """An element that is not set reads as zeros. Their shape comes from a `hint`, or else from the other elements.

    `limit` is the most elements that may be pushed, or -1.
    """

    dtype: DType
    element_shape: PartialShape
    length: Dim
    limit: Dim

    def expect(self, dtype: DType) -> None:
        if dtype != self.dtype:
            raise InvalidArgumentError(f"its elements are {dtypes.NAMES[self.dtype]}, not {dtypes.NAMES[dtype]}")

    def get(self, index: Dim, hint: PartialShape = None) -> p.Tensor:
        self._check_index(index)
        return self._get(index, hint)

    def set(self, index: Dim, item: p.Tensor) -> Self:
        self._check_index(index)
        return self._set(index, p.with_shape(item, self._admitted(item.shape)))

    def push(self, item: p.Tensor) -> Self:
        p.require(sizes.any_of(self.limit < 0, self.length < self.limit), "it is full, with {} elements", self.length)
        return self._push(p.with_shape(item, self._admitted(item.shape)))

    def pop(self, hint: PartialShape = None) -> tuple[Self, p.Tensor]:
        p.require(self.length >= 1, "it is empty")
        return self.truncated(self.length - 1), self._get(self.length - 1, hint)

    def resized(self, length: Dim) -> Self:
        p.require(length >= 0, "the number of elements cannot be negative, as {} is", length)
        kept = self if self.length == 0 else self.truncated(sizes.minimum(length, self.length))
        return kept.grown(length)

    def gather(self, indices: p.Tensor, hint: PartialShape = None) -> p.Tensor:
        p.require(indices.rank == 1, "indices must be a vector, not of shape {}", indices.shape)
        if not counts_up(indices):
            p.check_indices(indices, self.length)
            return self._gather(indices, hint)
        count = indices.shape[0]
        p.require(count <= self.length, "index {} is not in [0, {})", count - 1, self.length)
        return self.truncated(count).stack(hint)

    def scatter(self, indices: p.Tensor, rows: p.Tensor, grows: bool) -> Self:
        """Of rows with the same index, the last stays."""
        p.require(indices.rank == 1, "indices must be a vector, not of shape {}", indices.shape)
        p.require(rows.rank >= 1, "a scalar has no rows to scatter")
        count = indices.shape[0]
        p.require(sizes.equal(count, rows.shape[0]), "there are {} indices for {} rows", count, rows.shape[0])
        rows = p.with_shape(rows, (count, *self._admitted(rows.shape[1:])))
        if counts_up(indices):
            p.require(grows or count <= self.length, "index {} is not in [0, {})", count - 1, self.length)
            if count == self.length or self.length == 0:
                return self.holding(rows)
        end = count if counts_up(indices) else p.size_of(p.reduce_max(p.convert(indices, dtypes.I64))) + 1
        target = self.grown(sizes.maximum(self.length, end)) if grows else self
        p.check_indices(indices, target.length)
        return target._scatter(indices, rows)

    def add(self, other: Self) -> Self:
        self.expect(other.dtype)
        lengths = self.length, other.length
        p.require(sizes.equal(*lengths), "cannot add lists of {} and {} elements", *lengths)
        return self._add(other, shapes.merged(self.element_shape, other.element_shape))

    def _check_index(self, index: Dim) -> None:
        for fact in (index >= 0, index < self.length):
            p.require(fact, "index {} is not in [0, {})", index, self.length)

    def _admitted(self, shape: p.Dims) -> p.Dims:
        """A new element's shape, which is required to agree with the declared one."""
        return shapes.full(shapes.merged(self.element_shape, shape))

    def _zeros(self, shape: p.Dims) -> p.Tensor:
        return p.zeros(shape, dtypes.storage(self.dtype))

    # What follows is given only valid indices, and elements that agree with `element_shape`.

    @abstractmethod
    def holding(self, rows: p.Tensor) -> Self:
        """A list like this one, whose elements are the rows."""

    @abstractmethod
    def holding_pieces(self, joined: p.Tensor, lengths: p.Tensor) -> Self:
        """A list like this one, whose elements are runs of rows."""

    @abstractmethod
    def stack(self, hint: PartialShape = None) -> p.Tensor: ...

    @abstractmethod
    def concat(self, hint: PartialShape, unset_lengths: p.Tensor | None = None) -> tuple[p.Tensor, p.Tensor]:
        """The elements joined along their first axes, and the length of each."""

    @abstractmethod
    def truncated(self, length: Dim) -> Self: ...

    @abstractmethod
    def grown(self, length: Dim) -> Self: ...

    @abstractmethod
    def zeros_like(self, prefix: p.Dims = ()) -> Self:
        """With `prefix` before the shape of each element."""

    @abstractmethod
    def _get(self, index: Dim, hint: PartialShape) -> p.Tensor: ...

    @abstractmethod
    def _set(self, index: Dim, item: p.Tensor) -> Self: ...

    @abstractmethod
    def _push(self, item: p.Tensor) -> Self: ...

    @abstractmethod
    def _gather(self, indices: p.Tensor, hint: PartialShape) -> p.Tensor: ...

    @abstractmethod
    def _scatter(self, indices: p.Tensor, rows: p.Tensor) -> Self: ...

    @abstractmethod
    def _add(self, other: Self, element_shape: PartialShape) -> Self: ...


def counts_up(indices: p.Tensor) -> bool:
    """Whether a vector is known to be 0, 1, 2, ..., like the indices with which recurrent layers stack and unstack."""
    while source := indices.source:
        name, (first, *rest) = source.primitive.name, source.operands or [indices]
        if name == "iota":
            return True
        if name in ("add", "mul"):
            neutral = 1 if name == "mul" else 0
            others = [x for x in (first, *rest) if x.rank or x.array is None or x.array != neutral]
            if len(others) != 1:
                return False
            first = others[0]
        elif name != "convert" or not dtypes.is_signed(indices.dtype) or indices.dtype.itemsize < 4:
            return False
        indices = first
    return indices.array is not None and indices.array.tolist() == list(range(indices.array.size))


def leading_and_rest(hint: PartialShape) -> tuple[Dim | None, PartialShape]:
    """The first size of elements that are to be concatenated, and their other sizes."""
    p.require(hint != (), "scalars cannot be concatenated")
    return (hint[0], hint[1:]) if hint else (None, None)
