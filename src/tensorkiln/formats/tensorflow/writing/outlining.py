"""Turn regions back into functions, and `If`, `Case` and `While` into TensorFlow's functional ops.

What a region captures becomes an operand of its op. Small constants are copied in instead, where TensorFlow's shape
inference sees them. Assumes that control edges stay within a region.
"""

from __future__ import annotations

from tensorkiln.formats.tensorflow.writing.contents import constant_of
from tensorkiln.formats.tensorflow.writing.names import Names, identifier
from tensorkiln.ir.graph import Function, FunctionRef, Op, Region, TensorType, Value, captures
from tensorkiln.ops.core.registry import find_signature
from tensorkiln.ops.effects import Effect, effect_of

SMALL_BYTES = 1024


class OutlinedFunctions:
    """The functions of one file, none of which has regions."""

    def __init__(self) -> None:
        self.functions: dict[str, Region] = {}
        self._names = Names(separator="_")

    def add(self, wanted: str, body: Region) -> str:
        name = self._names.claim(f"{identifier(wanted)}_fn")  # no op has such a name
        self.functions[name] = body
        return name

    def add_called(self, function: Function) -> None:
        """Add a function under the name that calls know it by. It must come before any other."""
        self.functions[self._names.claim(function.name)] = function.body

    def outline(self, function: Function) -> Region:
        """Outline the regions of a function in place, and give its body. What it calls is added too."""
        names = {name: self.add(name, each.body) for name, each in function.library.items()}
        for each in (*function.library.values(), function):
            self._outline(each.body, names)
        return function.body

    def _outline(self, region: Region, names: dict[str, str]) -> None:
        for op in region.ops:
            op.attrs = {name: _renamed(value, names) for name, value in op.attrs.items()}
            for inner in op.regions:
                self._outline(inner, names)
            if op.regions:
                self._make_functional(op)

    def _make_functional(self, op: Op) -> None:
        captured = list(dict.fromkeys(value for region in op.regions for value in captures(region)))
        passed = [value for value in captured if not _is_small_constant(value)]
        stem = op.location.node if op.location else op.name
        if op.name == "While":
            op.regions[1].results = [*op.regions[1].results, *passed]
            op.results += [Value(TensorType(value.type.dtype), op) for value in passed]
        roles = {"While": ["cond", "body"], "If": ["true", "false"]}.get(op.name, ["branch"] * len(op.regions))
        functions = [
            FunctionRef(self.add(f"{stem}_{role}", _closed(region, passed)))
            for role, region in zip(roles, op.regions, strict=True)
        ]
        inputs, outputs = (tuple(value.type.dtype for value in values) for values in (passed, op.results))
        # Without shapes, TensorFlow takes it that loop values keep those that they start with.
        op.attrs = {"output_shapes": (None,) * len(outputs)}
        if op.name == "While":
            op.attrs |= {"T": outputs, "cond": functions[0], "body": functions[1]}
        elif op.name == "If":
            op.attrs |= {"Tcond": op.operands[0].type.dtype, "Tin": inputs, "Tout": outputs}
            op.attrs |= {"then_branch": functions[0], "else_branch": functions[1]}
        else:
            op.attrs |= {"Tin": inputs, "Tout": outputs, "branches": tuple(functions)}
        if not any(map(is_stateful, op.regions)):
            op.name = f"Stateless{op.name}"
        op.operands, op.regions = [*op.operands, *passed], []


def is_stateful(body: Region) -> bool:
    def has_state(op: Op) -> bool:
        signature = find_signature(op.name)
        return effect_of(op.name) != Effect.NONE or bool(signature and signature.stateful)

    return any(map(has_state, body.ops))


def _is_small_constant(value: Value) -> bool:
    array = constant_of(value)
    return array is not None and array.nbytes <= SMALL_BYTES


def _closed(region: Region, passed: list[Value]) -> Region:
    """Change a region in place so that it captures nothing: it takes `passed`, and copies the other constants."""
    inside = {value: Value(TensorType(value.type.dtype), name=value.name) for value in passed}
    copies = []
    for value in captures(region):
        if value not in inside:
            assert value.op is not None
            copies.append(Op("Const", [], [value.type], value.op.attrs, location=value.op.location))
            inside[value] = copies[-1].result
    for op in region.ops:
        op.operands = [inside.get(value, value) for value in op.operands]
    region.arguments = [*region.arguments, *(inside[value] for value in passed)]
    region.ops = [*copies, *region.ops]
    region.results = [inside.get(value, value) for value in region.results]
    return region


def _renamed(attribute: object, names: dict[str, str]) -> object:
    """An attribute in which the functions have their new names."""
    if isinstance(attribute, FunctionRef):
        return FunctionRef(names.get(attribute.name, attribute.name))
    return tuple(_renamed(item, names) for item in attribute) if type(attribute) is tuple else attribute
