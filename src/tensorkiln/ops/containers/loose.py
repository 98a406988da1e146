"""Lists on the host: a tensor for each element, of any shape and type."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import I64, VARIANT
from tensorkiln.ir.graph import TensorType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.containers import boxing, shapes
from tensorkiln.ops.containers.lists import TensorList, leading_and_rest
from tensorkiln.ops.containers.shapes import PartialShape

Item: TypeAlias = p.Tensor | None
Chunk: TypeAlias = list[Item]  # never changed once a list holds it
_CHUNK = 128
_UNSET_CHUNK: Chunk = [None] * _CHUNK


@dataclass(frozen=True, eq=False)
class LooseList(TensorList):
    """Versions of a list share their `chunks`, so that setting an element copies only one. Spare places hold None."""

    length: int
    chunks: tuple[Chunk, ...] = ()

    @property
    def holds_arrays(self) -> bool:
        """Whether its elements are plain tensors, rather than containers, handles or quantised numbers."""
        return not self.dtype.names

    @property
    def items(self) -> list[Item]:
        return list(itertools.islice(itertools.chain.from_iterable(self.chunks), self.length))

    def item(self, index: int) -> Item:
        return self.chunks[index // _CHUNK][index % _CHUNK]

    def with_item(self, index: int, item: p.Tensor) -> LooseList:
        which, at = divmod(index, _CHUNK)
        chunks = list(self.chunks)
        chunks[which] = chunks[which].copy()
        chunks[which][at] = item
        return self._with_chunks(self.length, tuple(chunks))

    def with_items(self, items: Sequence[Item]) -> LooseList:
        padded = [*items, *_UNSET_CHUNK[: -len(items) % _CHUNK]]
        return self._with_chunks(len(items), tuple([padded[at : at + _CHUNK] for at in range(0, len(items), _CHUNK)]))

    def holding(self, rows: p.Tensor) -> LooseList:
        return self.with_items(_rows_of(rows))

    def holding_pieces(self, joined: p.Tensor, lengths: p.Tensor) -> LooseList:
        edges = itertools.accumulate(_array(lengths).tolist(), initial=0)
        return self.with_items([joined[start:end] for start, end in itertools.pairwise(edges)])

    def stack(self, hint: PartialShape = None) -> p.Tensor:
        return self._stacked(self.items, hint)

    def concat(self, hint: PartialShape, unset_lengths: p.Tensor | None = None) -> tuple[p.Tensor, p.Tensor]:
        leading, rest = leading_and_rest(shapes.merged(self.element_shape, hint))
        items = self.items
        present = dict.fromkeys(item.shape for item in items if item is not None)
        if leading is None and not shapes.is_full(rest) and len({shape[:1] for shape in present}) == 1:
            leading, _ = leading_and_rest(next(iter(present)))
        for shape in present:
            rest = shapes.merged(rest, leading_and_rest(shape)[1])
        inner = shapes.full(rest)
        fallback = [] if unset_lengths is None else p.sizes_of(unset_lengths)
        pieces = []
        for index, item in enumerate(items):
            if item is None:
                p.require(leading is not None or index < len(fallback), "element {} is not set and has no size", index)
                count = fallback[index] if leading is None else leading
                p.require(count >= 0, "element {} is given the negative size {}", index, count)
                item = self._zeros((count, *inner))
            pieces.append(item)
        joined = p.concat(pieces) if pieces else self._zeros((0, *inner))
        return joined, p.constant([piece.shape[0] for piece in pieces], I64)

    def truncated(self, length: Dim) -> LooseList:
        if length == self.length:
            return self
        assert isinstance(length, int)
        whole, rest = divmod(length, _CHUNK)
        last = (self.chunks[whole][:rest] + _UNSET_CHUNK[rest:],) if rest else ()
        return self._with_chunks(length, self.chunks[:whole] + last)

    def grown(self, length: Dim) -> LooseList:
        assert isinstance(length, int)
        missing = -(-length // _CHUNK) - len(self.chunks)
        return self._with_chunks(length, self.chunks + (_UNSET_CHUNK,) * missing)

    def zeros_like(self, prefix: p.Dims = ()) -> LooseList:
        def zero(item: p.Tensor) -> p.Tensor:
            return boxing.zeros_like(item) if self.dtype == VARIANT else self._zeros((*prefix, *item.shape))

        declared = None if self.element_shape is None else (*prefix, *self.element_shape)
        zeros = [None if item is None else zero(item) for item in self.items]
        return replace(self, element_shape=declared).with_items(zeros)

    def _with_chunks(self, length: int, chunks: tuple[Chunk, ...]) -> LooseList:
        return LooseList(self.dtype, self.element_shape, length, self.limit, chunks)

    def _get(self, index: Dim, hint: PartialShape) -> p.Tensor:
        item = self.item(p.static(index))
        if item is not None:
            return item
        shape = shapes.merged(self.element_shape, hint)
        return self._zeros(shape if shapes.is_full(shape) else _common_shape(self.items, shape))

    def _set(self, index: Dim, item: p.Tensor) -> LooseList:
        return self.with_item(p.static(index), item)

    def _push(self, item: p.Tensor) -> LooseList:
        return self.grown(self.length + 1)._set(self.length, item)

    def _gather(self, indices: p.Tensor, hint: PartialShape) -> p.Tensor:
        return self._stacked([self.item(index) for index in _array(indices).tolist()], hint)

    def _scatter(self, indices: p.Tensor, rows: p.Tensor) -> LooseList:
        updated = self
        for index, row in zip(_array(indices).tolist(), _rows_of(rows), strict=True):
            updated = updated.with_item(index, row)
        return updated

    def _add(self, other: LooseList, element_shape: PartialShape) -> LooseList:
        def total(a: Item, b: Item) -> Item:
            if a is None or b is None:
                return b if a is None else a
            return boxing.add(a, b) if self.dtype == VARIANT else a + p.with_shape(b, a.shape, "an element")

        return replace(self, element_shape=element_shape).with_items(list(map(total, self.items, other.items)))

    def _stacked(self, items: Sequence[Item], hint: PartialShape) -> p.Tensor:
        shape = _common_shape(items, shapes.merged(self.element_shape, hint))
        if not items:
            return self._zeros((0, *shape))
        rows = [self._zeros(shape) if item is None else item for item in items]
        arrays = [row.array[None] for row in rows if row.array is not None]
        if len(arrays) < len(rows):  # they are being differentiated
            return p.stack(rows)
        return p.constant(np.concatenate(arrays))


def _common_shape(items: Iterable[Item], shape: PartialShape) -> p.Dims:
    for found in {item.shape: None for item in items if item is not None}:
        shape = found if shapes.admits(shape, found) else shapes.merged(shape, found)
    return shapes.full(shape)


def _array(tensor: p.Tensor) -> np.ndarray:
    if tensor.array is None:
        raise errors.InternalError("a list on the host met a traced tensor")
    return tensor.array


def _rows_of(tensor: p.Tensor) -> list[p.Tensor]:
    if tensor.array is None:  # it is being differentiated
        return p.unstack(tensor)
    array, row_type = tensor.array, TensorType(tensor.dtype, tensor.shape[1:])
    return [p.Tensor(row_type, array=array[index, ...]) for index in range(len(array))]
