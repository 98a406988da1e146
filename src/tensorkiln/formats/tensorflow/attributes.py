"""A node's attributes, to and from plain Python values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tensorkiln import errors, protos
from tensorkiln.ir.attributes import GRADIENT_OP_TYPE, JIT_COMPILED, OUTSIDE_COMPILATION, SWITCHED
from tensorkiln.ir.graph import Attrs, FunctionRef
from tensorkiln.ops.core.signatures import OpSignature
from tensorkiln.protos.tensors import (
    decode_dtype,
    decode_shape,
    decode_tensor,
    encode_dtype,
    encode_shape,
    encode_tensor,
)

Bindings = Mapping[str, Any]  # a generic function's attributes, which its nodes refer to by name

# All other names with a leading underscore are hints about placement and shapes.
_MEANINGFUL_HINTS = (GRADIENT_OP_TYPE, SWITCHED, OUTSIDE_COMPILATION, JIT_COMPILED)
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}  # the other kinds are their own field names
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "s": lambda raw: raw.decode(errors="surrogateescape"),
    "i": int,
    "f": float,
    "b": bool,
    "type": decode_dtype,
    "shape": decode_shape,
    "tensor": decode_tensor,
}


def decode_attributes(protos_by_name: protos.Message, signature: OpSignature, bindings: Bindings) -> Attrs:
    """The attributes that an op declares, in its order and with its defaults."""
    attrs = {}
    for name, kind in signature.attrs.items():
        if name in protos_by_name:
            attrs[name] = decode_attribute(_of_kind(protos_by_name[name], name, kind), bindings)
        elif name in signature.defaults:
            attrs[name] = signature.defaults[name]
    for name in _MEANINGFUL_HINTS:
        if name in protos_by_name:
            attrs[name] = decode_attribute(protos_by_name[name], bindings)
    return attrs


def decode_attribute(proto: protos.Message, bindings: Bindings) -> Any:
    field = proto.WhichOneof("value")
    if field in (None, "list"):
        return tuple([_item(kind.name, item, bindings) for kind, items in proto.list.ListFields() for item in items])
    if field != "placeholder":
        return _item(field, getattr(proto, field), bindings)
    if proto.placeholder not in bindings:
        raise errors.InvalidArgumentError(f"the function's attribute '{proto.placeholder}' is not given")
    return bindings[proto.placeholder]


def function_reference(name: str, protos_by_name: protos.Message, bindings: Bindings) -> FunctionRef:
    names = sorted(name for name in protos_by_name if not name.startswith("_"))
    return FunctionRef(name, tuple((name, decode_attribute(protos_by_name[name], bindings)) for name in names))


def encode_attributes(protos_by_name: protos.Message, signature: OpSignature, attrs: Attrs) -> None:
    """Write those that an op declares. Defaults are left out, since older releases lack the newest attributes."""
    for name, kind in signature.attrs.items():
        value = attrs[name] if name in attrs else signature.defaults[name]
        if "tensor" not in kind and name in signature.defaults and repr(value) == repr(signature.defaults[name]):
            continue
        is_list = kind.startswith("list(")
        item_kind = kind[len("list(") : -1] if is_list else kind
        field, proto = _FIELDS.get(item_kind, item_kind), protos_by_name[name]
        if is_list:
            proto.list.SetInParent()
            getattr(proto.list, field).extend(_encoded(field, item, None) for item in value)
        elif field in ("shape", "tensor", "func"):
            getattr(proto, field).CopyFrom(
                _encoded(field, value, attrs["dtype"] if signature.name == "Const" else None)
            )
        else:
            setattr(proto, field, _encoded(field, value, None))


def _encoded(field: str, item: Any, dtype: Any) -> Any:
    match field:
        case "s":
            return item.encode(errors="surrogateescape")
        case "type":
            return encode_dtype(item)
        case "shape":
            return encode_shape(item)
        case "tensor":
            return encode_tensor(item, dtype)
        case "func":
            return protos.AttrValue(func={"name": item.name}).func
    return _DECODERS[field](item)


def _item(field: str, item: Any, bindings: Bindings) -> Any:
    return function_reference(item.name, item.attr, bindings) if field == "func" else _DECODERS[field](item)


def _of_kind(proto: protos.Message, name: str, kind: str) -> protos.Message:
    field = proto.WhichOneof("value")
    if kind.startswith("list(") and field in (None, "list"):
        item_kind = kind[len("list(") : -1]
        fits = all(found.name == _FIELDS.get(item_kind, item_kind) for found, _ in proto.list.ListFields())
    else:
        fits = field in (_FIELDS.get(kind, kind), "placeholder")
    if not fits:
        raise errors.InvalidArgumentError(f"the attribute '{name}' must be of the kind {kind}")
    return proto
