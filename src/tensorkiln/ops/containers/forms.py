"""How values pass through native control flow, which carries only tensors.

A value's form is all that is known of it while tracing. Where paths meet, their forms are joined; the joined form
splits each value into tensors of the same number and ranks, and builds a value from those on the other side.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.core.values import OpValue, Values

# Whether a size means the same outside the control flow, as those that are computed inside do not.
Visibility: TypeAlias = Callable[[Dim], bool]


class Container:
    """An immutable value of a variant scalar."""

    def form(self, is_visible: Visibility) -> ValueForm:
        return FixedForm(self)

    def zeros_like(self) -> Container:
        raise errors.InvalidArgumentError(f"a {type(self).__name__} has no zero")

    def add(self, other: Self) -> Container:
        raise errors.InvalidArgumentError(f"a {type(self).__name__} cannot be added")


class ValueForm(ABC):
    """All that is known of a value, apart from the contents of its tensors."""

    def join(self, other: ValueForm) -> ValueForm:
        """The form that serves a value from either of two paths."""
        if type(self) is not type(other):
            raise p.NotCompilable("its paths give values of different kinds")
        return self._join(other)

    @abstractmethod
    def _join(self, other: Any) -> ValueForm: ...

    @abstractmethod
    def split(self, value: OpValue) -> list[p.Tensor]: ...

    @abstractmethod
    def build(self, tensors: Iterator[p.Tensor]) -> OpValue: ...

    @abstractmethod
    def blank(self) -> OpValue:
        """A value of this form, for a path on which nothing will look at it."""


@dataclass(frozen=True)
class TensorForm(ValueForm):
    """The tracer itself follows sizes and refuses ranks that differ."""

    dtype: DType
    blank_shape: p.Dims = field(compare=False)

    def _join(self, other: TensorForm) -> ValueForm:
        return self

    def split(self, value: p.Tensor) -> list[p.Tensor]:
        return [value]

    def build(self, tensors: Iterator[p.Tensor]) -> p.Tensor:
        return next(tensors)

    def blank(self) -> p.Tensor:
        return p.zeros(self.blank_shape, self.dtype)


@dataclass(frozen=True)
class FixedForm(ValueForm):
    """A handle or a host object, which must be the same on every path."""

    value: object

    def _join(self, other: FixedForm) -> ValueForm:
        if self != other:
            raise p.NotCompilable("it chooses a resource at run time")
        return self

    def split(self, value: object) -> list[p.Tensor]:
        return []

    def build(self, tensors: Iterator[p.Tensor]) -> object:
        return self.value

    def blank(self) -> object:
        return self.value


@dataclass(frozen=True)
class TupleForm(ValueForm):
    parts: tuple[ValueForm, ...]

    def _join(self, other: TupleForm) -> ValueForm:
        if len(self.parts) != len(other.parts):
            raise p.NotCompilable("its paths give different numbers of values")
        return TupleForm(tuple(a.join(b) for a, b in zip(self.parts, other.parts, strict=True)))

    def split(self, value: Sequence[object]) -> list[p.Tensor]:
        return [tensor for part, item in zip(self.parts, value, strict=True) for tensor in part.split(item)]

    def build(self, tensors: Iterator[p.Tensor]) -> Values:
        return [part.build(tensors) for part in self.parts]

    def blank(self) -> Values:
        return [part.blank() for part in self.parts]


def form_of(value: object, is_visible: Visibility) -> ValueForm:
    if isinstance(value, p.Tensor):
        return TensorForm(value.dtype, tuple(size if is_visible(size) else 0 for size in value.shape))
    if isinstance(value, Container):
        return value.form(is_visible)
    if isinstance(value, list):
        return TupleForm(tuple(form_of(item, is_visible) for item in value))
    return FixedForm(value)


def zeros_like(value: OpValue) -> OpValue:
    return value.zeros_like() if isinstance(value, Container) else p.zeros(value.shape, value.dtype)


def add(a: OpValue, b: OpValue) -> OpValue:
    """The sum of two gradients, which are tensors or containers."""
    p.require(type(a) is type(b), "cannot add a {} and a {}", type(a).__name__, type(b).__name__)
    return a.add(b) if isinstance(a, Container) else a + p.with_shape(b, a.shape, "a term")
