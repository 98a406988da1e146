"""Lists in native code: one tensor with a row for each element."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I64, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.containers import shapes
from tensorkiln.ops.containers.forms import ValueForm, Visibility
from tensorkiln.ops.containers.lists import TensorList, leading_and_rest
from tensorkiln.ops.containers.shapes import PartialShape

_UNEVEN = "the elements of its list may differ in shape"


@dataclass(frozen=True, eq=False)
class PackedList(TensorList):
    """`buffer` has at least `length` rows, or is None while all are zeros. `row_shape` is None until it is learned.

    The spare rows are zeros too, unless `has_leftovers`.
    """

    buffer: p.Tensor | None = None
    row_shape: p.Dims | None = None
    has_leftovers: bool = False

    def holding(self, rows: p.Tensor) -> PackedList:
        return replace(self._with(rows), length=rows.shape[0], has_leftovers=False)

    def holding_pieces(self, joined: p.Tensor, lengths: p.Tensor) -> PackedList:
        if lengths.array is None and lengths.sizes is None:
            raise p.NotCompilable(_UNEVEN)
        counts = p.sizes_of(lengths)
        if len(set(counts)) != 1:
            raise p.NotCompilable(_UNEVEN)
        return self.holding(p.reshape(joined, (len(counts), counts[0], *joined.shape[1:])))

    def stack(self, hint: PartialShape = None) -> p.Tensor:
        return p.slice_axis(self._filled(hint), 0, 0, self.length)

    def concat(self, hint: PartialShape, unset_lengths: p.Tensor | None = None) -> tuple[p.Tensor, p.Tensor]:
        leading, rest = leading_and_rest(shapes.merged(self.element_shape, hint))
        if leading is None and unset_lengths is not None and unset_lengths.size != 0:
            raise p.NotCompilable(_UNEVEN)
        if self.length == 0 and self.row_shape is None:
            return self._zeros((0, *shapes.full(rest))), p.zeros([0], I64)
        stacked = self.stack(hint)
        leading_and_rest(stacked.shape[1:])
        count, each, *inner = stacked.shape
        return p.reshape(stacked, (count * each, *inner)), p.full([count], each, I64)

    def truncated(self, length: Dim) -> PackedList:
        if length == self.length:
            return self
        if length == 0:
            return PackedList(self.dtype, self.element_shape, 0, self.limit)
        return replace(self, length=length, has_leftovers=True)

    def grown(self, length: Dim) -> PackedList:
        if self.buffer is None or length == self.length:
            return replace(self, length=length)
        roomy = _with_room(self.stack() if self.has_leftovers else self.buffer, length)
        return replace(self, buffer=roomy, length=length, has_leftovers=False)

    def zeros_like(self, prefix: p.Dims = ()) -> PackedList:
        declared = None if self.element_shape is None else (*prefix, *self.element_shape)
        learned = None if self.row_shape is None else (*prefix, *self.row_shape)
        return PackedList(self.dtype, declared, self.length, self.limit, None, learned)

    def form(self, is_visible: Visibility) -> ValueForm:
        def seen(shape: PartialShape) -> PartialShape:
            return shape and tuple(dim if dim is not None and is_visible(dim) else None for dim in shape)

        rows = self.element_shape if self.row_shape is None and shapes.is_full(self.element_shape) else self.row_shape
        length = self.length if is_visible(self.length) else None
        if not is_visible(self.limit) or (self.buffer is None and rows and (seen(rows) != rows or length is None)):
            raise p.NotCompilable("it makes a list whose sizes are computed inside it")
        return _ListForm(self.dtype, self.limit, seen(self.element_shape), length, seen(rows), self.has_leftovers)

    def _get(self, index: Dim, hint: PartialShape) -> p.Tensor:
        buffer = self._filled(hint)
        return p.reshape(p.slice_axis(buffer, 0, index, 1), buffer.shape[1:])

    def _set(self, index: Dim, item: p.Tensor) -> PackedList:
        return self._with(_with_row(self._filled(item.shape), index, item))

    def _push(self, item: p.Tensor) -> PackedList:
        buffer = _with_room(self._filled(item.shape), self.length + 1)
        return replace(self._with(_with_row(buffer, self.length, item)), length=self.length + 1)

    def _gather(self, indices: p.Tensor, hint: PartialShape) -> p.Tensor:
        return p.gather(self._filled(hint), indices)

    def _scatter(self, indices: p.Tensor, rows: p.Tensor) -> PackedList:
        buffer = self._filled(rows.shape[1:])
        return self._with(p.scatter(buffer, p.with_shape(rows, (rows.shape[0], *buffer.shape[1:])), indices))

    def _add(self, other: PackedList, element_shape: PartialShape) -> PackedList:
        if self.buffer is None or other.buffer is None:
            informative = other if self.buffer is None and other.row_shape is not None else self
            return replace(informative, element_shape=element_shape)
        mine = self.stack(other.row_shape)
        return replace(self, element_shape=element_shape).holding(mine + p.with_shape(other.stack(), mine.shape))

    def _with(self, buffer: p.Tensor) -> PackedList:
        return replace(self, buffer=buffer, row_shape=buffer.shape[1:])

    def _filled(self, hint: PartialShape) -> p.Tensor:
        """The buffer, for elements like `hint`."""
        if self.row_shape is None:
            return self._zeros((self.length, *shapes.full(shapes.merged(self.element_shape, hint))))
        if hint is not None:
            pairs = [(have, want) for have, want in zip(self.row_shape, hint, strict=False) if want is not None]
            if len(hint) != len(self.row_shape) or not all(p.decide(sizes.equal(*pair)) for pair in pairs):
                raise p.NotCompilable(_UNEVEN)
        return self._zeros((self.length, *self.row_shape)) if self.buffer is None else self.buffer


def _with_row(buffer: p.Tensor, index: Dim, item: p.Tensor) -> p.Tensor:
    row = p.expand_dims(p.with_shape(item, buffer.shape[1:]), 0)
    return p.update_slice(buffer, row, [index] + [0] * item.rank)


def _with_room(buffer: p.Tensor, count: Dim) -> p.Tensor:
    """The buffer with at least `count` rows. Generated code grows a tensor along its first axis in place."""
    others = [0] * (buffer.rank - 1)
    return p.pad(buffer, [0, *others], [sizes.maximum(count - buffer.shape[0], 0), *others])


@dataclass(frozen=True)
class _ListForm(ValueForm):
    """A packed list's form. Control flow carries its length if `length` is None, and its buffer once it has rows."""

    dtype: DType
    limit: Dim
    element_shape: PartialShape
    length: Dim | None
    row_shape: PartialShape
    has_leftovers: bool

    def _join(self, other: _ListForm) -> ValueForm:
        if (self.dtype, self.limit) != (other.dtype, other.limit):
            raise p.NotCompilable("its paths give different kinds of list")
        for unlearned, learned in ((self, other), (other, self)):
            can_fill = unlearned.length is not None and shapes.is_full(learned.row_shape)
            if unlearned.row_shape is None and learned.row_shape is not None and not can_fill:
                raise p.NotCompilable(_UNEVEN)
        return _ListForm(
            self.dtype,
            self.limit,
            shapes.common(self.element_shape, other.element_shape),
            self.length if self.length == other.length else None,
            other.row_shape if self.row_shape is None else self.row_shape,
            self.has_leftovers or other.has_leftovers,
        )

    def split(self, value: PackedList) -> list[p.Tensor]:
        length = [p.from_sizes(value.length, I64)] if self.length is None else []
        if self.row_shape is None:
            return length
        if value.row_shape is None and not shapes.is_full(value.element_shape):
            return [*length, value._zeros((value.length, *shapes.full(self.row_shape)))]
        return [*length, value._filled(None)]

    def build(self, tensors: Iterator[p.Tensor]) -> PackedList:
        length = sizes.maximum(p.size_of(next(tensors)), 0) if self.length is None else self.length
        built = PackedList(self.dtype, self.element_shape, length, self.limit, has_leftovers=self.has_leftovers)
        return built if self.row_shape is None else built._with(next(tensors))

    def blank(self) -> PackedList:
        rows = None if self.row_shape is None else tuple(0 if dim is None else dim for dim in self.row_shape)
        return PackedList(self.dtype, None, 0 if self.length is None else self.length, self.limit, row_shape=rows)
