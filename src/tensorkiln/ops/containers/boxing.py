"""Containers and handles as the elements of tensors, for ops such as `Pack` that take a tensor of any type.

On the host such a tensor is an object array. A scalar is taken out of its array, since that is how most ops want it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import RESOURCE, VARIANT
from tensorkiln.ir.graph import Op
from tensorkiln.ops.containers import forms
from tensorkiln.ops.containers.forms import Container
from tensorkiln.ops.core.registry import find_signature
from tensorkiln.primitives.core import current_interpreter

# These take a value of any type and never look inside it.
FORWARDING = (
    "Identity",
    "IdentityN",
    "RefIdentity",
    "Snapshot",
    "StopGradient",
    "PreventGradient",
    "GuaranteeConst",
    "DeepCopy",
)
_OPAQUE = frozenset({*FORWARDING, "PlaceholderWithDefault", "OptionalFromValue", "OptionalGetValue"})


def boxed(value: Any) -> p.Tensor:
    if isinstance(value, p.Tensor):
        return value
    if current_interpreter().is_tracing:
        raise p.NotCompilable("it treats a container or a handle as a tensor")
    array = np.empty((), object)
    array[()] = value
    return p.constant(array)


def unboxed(value: Any, kind: type = Container) -> Any:
    is_scalar = isinstance(value, p.Tensor) and value.array is not None and not value.rank
    return value.array[()] if is_scalar and isinstance(value.array[()], kind) else value


def each(function: Callable[..., Any], *tensors: Any) -> p.Tensor:
    """A function of containers, applied to the elements of tensors of one shape."""
    tensors = tuple(p.with_shape(boxed(tensor), boxed(tensors[0]).shape) for tensor in tensors)
    result = np.empty(tensors[0].shape, object)
    for index in np.ndindex(result.shape):
        elements = [tensor.array[index] for tensor in tensors]
        p.require(all(isinstance(element, Container) for element in elements), "a variant holds no container")
        result[index] = function(*elements)
    return p.constant(result)


def zeros_like(value: Any) -> Any:
    return value.zeros_like() if isinstance(value, Container) else each(forms.zeros_like, value)


def add(a: Any, b: Any) -> Any:
    return forms.add(a, b) if isinstance(a, Container) else each(forms.add, a, b)


def with_containers(op: Op, kernel: Callable[[Sequence[Any], Any], list[Any]]) -> Callable[..., list[Any]]:
    """A kernel that also serves where an operand or a result of any type is a container or a handle."""
    signature = find_signature(op.name)
    kinds = [value.type.dtype for value in (*op.operands, *op.results)]
    if not (VARIANT in kinds or RESOURCE in kinds) or signature is None or op.regions or op.name in _OPAQUE:
        return kernel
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

    def call(operands: Sequence[Any], lowering: Any) -> list[Any]:
        operands = [boxed(value) if wanted else value for value, wanted in zip(operands, wants_tensor, strict=True)]
        return [
            unboxed(result, object if value.type.dtype == RESOURCE else Container)
            for result, value in zip(kernel(operands, lowering), op.results, strict=True)
        ]

    return call
