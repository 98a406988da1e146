"""Optionals: the values that a branch keeps for its gradient, and the next element of a dataset."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.containers import forms
from tensorkiln.ops.containers.forms import Container, ValueForm, Visibility
from tensorkiln.ops.core.registry import Trait, tf_op
from tensorkiln.ops.core.values import Values, narrowed


@dataclass(frozen=True, eq=False)
class Optional(Container):
    """The components mean nothing unless `is_present`, a boolean scalar. They are None only if it is surely false."""

    is_present: p.Tensor
    components: Values | None

    @property
    def values(self) -> Values:
        if self.components is None:
            raise errors.InvalidArgumentError("the optional has no value")
        p.check(self.is_present, "the optional has no value")
        return self.components

    def form(self, is_visible: Visibility) -> ValueForm:
        return _OptionalForm(None if self.components is None else forms.form_of(self.components, is_visible))

    def zeros_like(self) -> Optional:
        return Optional(self.is_present, self.components and list(map(forms.zeros_like, self.components)))

    def add(self, other: Optional) -> Optional:
        p.check(p.eq(self.is_present, other.is_present), "cannot add an optional that has a value to one that has none")
        if self.components is None or other.components is None:
            return NOTHING
        p.require(len(self.components) == len(other.components), "cannot add optionals with different components")
        return Optional(self.is_present, list(map(forms.add, self.components, other.components)))


NOTHING = Optional(p.constant(False), None)


@dataclass(frozen=True)
class _OptionalForm(ValueForm):
    components: ValueForm | None

    def _join(self, other: _OptionalForm) -> ValueForm:
        if self.components is None or other.components is None:
            return other if self.components is None else self
        return _OptionalForm(self.components.join(other.components))

    def split(self, value: Optional) -> list[p.Tensor]:
        if self.components is None:
            return []
        components = self.components.blank() if value.components is None else value.components
        return [value.is_present, *self.components.split(components)]

    def build(self, tensors: Iterator[p.Tensor]) -> Optional:
        return NOTHING if self.components is None else Optional(next(tensors), self.components.build(tensors))

    def blank(self) -> Optional:
        return NOTHING


@tf_op("OptionalFromValue", trait=Trait.OPAQUE)
def present(components: Sequence[object]) -> Optional:
    return Optional(p.constant(True), list(components))


@tf_op("OptionalNone")
def absent() -> Optional:
    return NOTHING


@tf_op("OptionalHasValue")
def has_value(optional: object) -> p.Tensor:
    return narrowed(optional, Optional, "an optional").is_present


@tf_op("OptionalGetValue", trait=Trait.OPAQUE)
def get_value(optional: object, *, output_types: tuple[DType, ...]) -> Values:
    values = narrowed(optional, Optional, "an optional").values
    p.require(len(values) == len(output_types), "it has {} components, not {}", len(values), len(output_types))
    for value, dtype in zip(values, output_types, strict=True):
        if isinstance(value, p.Tensor) and not dtype.names:
            p.require(value.dtype == dtype, "a component is {}, not {}", value.dtype, dtype)
    return values
