"""From what users pass for an op's attributes to the plain values that graph IR holds."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from types import UnionType
from typing import Any, TypeAlias

import numpy as np

from tensorkiln.eager.tensors import as_array, as_dtype, misuse, natural_dtype
from tensorkiln.model.inputs import parse_shape
from tensorkiln.ops.core.signatures import OpSignature

_Parser: TypeAlias = Callable[[Any], object]  # raises TypeError for a value of another kind


def _of_type(kinds: type | UnionType, make: _Parser) -> _Parser:
    def parse(value: object) -> object:
        if not isinstance(value, kinds):
            raise TypeError
        return make(value)

    return parse


_PARSERS: dict[str, _Parser] = {
    "int": operator.index,
    "float": _of_type(numbers.Real, lambda value: float(np.float32(value))),  # files hold 32 bits
    "bool": _of_type(bool | np.bool_, bool),
    "string": _of_type(str | bytes, lambda x: x if isinstance(x, str) else x.decode(errors="surrogateescape")),
    "type": as_dtype,
    "shape": lambda value: parse_shape("the attribute", value),
    "tensor": lambda value: as_array(value, natural_dtype(value)).copy(),
}


def parse_attribute(signature: OpSignature, name: str, value: Any) -> object:
    if name not in signature.attrs:
        raise misuse(f"{signature.name} has no attribute '{name}'; it has {', '.join(signature.attrs) or 'none'}")
    kind = signature.attrs[name]
    try:
        if not kind.startswith("list"):
            return _PARSERS[kind](value)
        if isinstance(value, str | bytes):
            raise TypeError
        return tuple(map(_PARSERS[kind[len("list(") : -1]], value))
    except TypeError:
        raise misuse(f"'{name}' of {signature.name} must be of the kind {kind}, not {value!r:.60}") from None
