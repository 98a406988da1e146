"""Containers and handles as the elements of tensors, for ops such as `Pack` that take a tensor of any type.

On the host such a tensor is an object array. A scalar is taken out of its array, since that is how most ops want it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import RESOURCE, VARIANT
from tensorkiln.ir.graph import Op
from tensorkiln.ops.containers import forms
from tensorkiln.ops.containers.forms import Container
from tensorkiln.ops.core.registry import DEFINITIONS, Trait
from tensorkiln.ops.core.values import OpValue, Values, as_arrays
from tensorkiln.primitives.core import current_interpreter


def boxed(value: object) -> p.Tensor:
    """A container or a handle as a scalar tensor. A tensor stays as it is."""
    if isinstance(value, p.Tensor):
        return value
    if current_interpreter().is_tracing:
        raise p.NotCompilable("it treats a container or a handle as a tensor")
    array = np.empty((), object)
    array[()] = value
    return p.constant(array)


def unboxed(value: object, kind: type = Container) -> OpValue:
    """The object in a scalar tensor, if it is of this kind. Anything else stays as it is."""
    if isinstance(value, p.Tensor) and value.array is not None and not value.rank and isinstance(value.array[()], kind):
        return value.array[()]
    return value


def each(function: Callable[..., object], *values: object) -> p.Tensor:
    """A function of containers, applied to the elements of tensors of one shape."""
    arrays = as_arrays(p.with_shape(boxed(value), boxed(values[0]).shape) for value in values)
    result = np.empty(arrays[0].shape, object)
    for index in np.ndindex(result.shape):
        elements = [array[index] for array in arrays]
        p.require(all(isinstance(element, Container) for element in elements), "a variant holds no container")
        result[index] = function(*elements)
    return p.constant(result)


def zeros_like(value: object) -> OpValue:
    return value.zeros_like() if isinstance(value, Container) else each(forms.zeros_like, value)


def add(a: object, b: object) -> OpValue:
    return forms.add(a, b) if isinstance(a, Container) else each(forms.add, a, b)


def with_containers(op: Op, kernel: Callable[..., Values]) -> Callable[..., Values]:
    """A kernel that also serves where an operand or a result of any type is a container or a handle."""
    kinds = [value.type.dtype for value in (*op.operands, *op.results)]
    definition = DEFINITIONS[op.name]
    if not (VARIANT in kinds or RESOURCE in kinds) or op.regions or definition.trait is Trait.OPAQUE:
        return kernel
    signature = definition.signature
    if op.name == "ZerosLike":
        return lambda operands, _: [zeros_like(operands[0])]
    if op.name == "AddN":
        return lambda operands, _: [functools.reduce(add, operands)]
    inputs, outputs = (
        [port for port in ports for _ in range(port.count(op.attrs))] for ports in (signature.inputs, signature.outputs)
    )
    wants_tensor = [port.type in signature.attrs and not (port.is_ref or port.is_type_list) for port in inputs]
    takes = [value for value, wanted in zip(op.operands, wants_tensor, strict=True) if wanted]
    gives = [value for value, port in zip(op.results, outputs, strict=False) if port.type in signature.attrs]
    if not any(value.type.dtype in (VARIANT, RESOURCE) for value in (*takes, *gives)):
        return kernel

    def call(operands: Sequence[OpValue], lowering: object) -> Values:
        operands = [boxed(value) if wanted else value for value, wanted in zip(operands, wants_tensor, strict=True)]
        return [
            unboxed(result, object if value.type.dtype == RESOURCE else Container)
            for result, value in zip(kernel(operands, lowering), op.results, strict=True)
        ]

    return call
