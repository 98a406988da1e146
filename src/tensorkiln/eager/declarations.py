"""A custom op's signature, from the strings that its `REGISTER_OP` has in TensorFlow."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from tensorkiln import errors
from tensorkiln.eager.attributes import parse_attribute
from tensorkiln.eager.tensors import misuse
from tensorkiln.ir import dtypes
from tensorkiln.ops.core.signatures import OpPort, OpSignature

_OP_NAME = re.compile(r"[A-Z][\w>]*", re.ASCII)
_PORT = re.compile(r"\s*(?P<name>\w+)\s*:\s*((?P<count>\w+)\s*\*\s*)?(?P<type>\w+)\s*")
_ATTRIBUTE = re.compile(
    r"\s*(?P<name>\w+)\s*:\s*(?P<list>list\()?\s*(?P<kind>\w+|\{[^}]*\})\s*(?(list)\))"
    r"\s*(>=\s*-?\d+\s*)?(=\s*(?P<default>.+?))?\s*"
)
_KINDS = {kind: kind for kind in ("string", "int", "float", "bool", "type", "shape", "tensor")}
_KINDS |= dict.fromkeys(["numbertype", "realnumbertype", "quantizedtype"], "type")
_C_NAMES = {"float": "float32", "double": "float64", "half": "float16"}


def parse_signature(
    name: str, inputs: Sequence[str], outputs: Sequence[str], attrs: Sequence[str], stateful: bool
) -> OpSignature:
    if not (isinstance(name, str) and _OP_NAME.fullmatch(name)):
        raise misuse(f"{name!r:.60} is not an op's name, such as 'MyOp'")
    if not all(isinstance(texts, list | tuple) for texts in (inputs, outputs, attrs)):
        raise misuse(f"the inputs, outputs and attrs of {name} must be lists of strings, such as ['x: T']")
    declared = [_match(_ATTRIBUTE, text, "an attribute, such as 'alpha: float = 0.5'") for text in attrs]
    kinds = {match["name"]: _kind(match) for match in declared}
    signature = OpSignature(name, _ports(inputs, kinds), _ports(outputs, kinds), kinds, {}, stateful)
    names = [*(port.name for port in signature.inputs), *(match["name"] for match in declared)]
    if len(set(names)) < len(names):
        raise misuse(f"the inputs and attributes of {name} need distinct names, not {names}")
    for match in declared:
        if match["default"]:
            signature.defaults[match["name"]] = parse_attribute(signature, match["name"], _literal(match["default"]))
    return signature


def _match(pattern: re.Pattern[str], text: object, wanted: str) -> re.Match[str]:
    match = pattern.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise misuse(f"{text!r:.60} does not declare {wanted}")
    return match


def _kind(match: re.Match[str]) -> str:
    """Constraints, such as a set of types or a minimum, are accepted and left to the op to check."""
    text = match["kind"]
    kind = ("string" if re.search("['\"]", text) else "type") if text.startswith("{") else _KINDS.get(text)
    if kind is None:
        raise misuse(f"the attribute '{match['name']}' has the kind '{text}'; choose from {', '.join(_KINDS)}")
    return f"list({kind})" if match["list"] else kind


def _ports(texts: Sequence[str], kinds: dict[str, str]) -> tuple[OpPort, ...]:
    ports = []
    for text in texts:
        match = _match(_PORT, text, "an input or an output, such as 'x: T', 'x: int32' or 'xs: N * T'")
        type = match["type"] if match["type"] in kinds else _C_NAMES.get(match["type"], match["type"])
        if kinds.get(type) not in ("type", "list(type)") and type not in dtypes.BY_NAME:
            raise misuse(f"in {text!r}, '{type}' is no dtype; if it is an attribute, add '{type}: type' to attrs")
        if match["count"] and kinds.get(match["count"]) != "int":
            raise misuse(f"in {text!r}, '{match['count']}' must be an attribute: add '{match['count']}: int' to attrs")
        ports.append(OpPort(match["name"], type, match["count"] or "", kinds.get(type) == "list(type)"))
    return tuple(ports)


def _literal(text: str) -> object:
    def read(node: ast.expr) -> object:
        if isinstance(node, ast.List):
            return list(map(read, node.elts))
        if not isinstance(node, ast.Name):
            return ast.literal_eval(node)
        word = node.id.removeprefix("DT_").lower()
        return {"true": True, "false": False, "inf": float("inf"), **_C_NAMES}.get(word, word)

    try:
        return read(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError):
        raise errors.InvalidArgumentError(f"{text!r:.60} is not a default value") from None
