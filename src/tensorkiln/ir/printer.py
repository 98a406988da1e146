"""Prints IR as text, which `ir.parser` reads back. `%` marks a value, and `^` an op that another waits for.

func @main(%x: f32[n,3]):
  %0: f32[3,n] = transpose %x perm=[1,0] @["flip","Transpose",""]
  ^0 = Assert %1 after[^1]
  %2: f32[] = While %0
    region(%3: f32[]):
      return %3
  return %2 after[^0]
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

import numpy as np

from tensorkiln.ir.dtypes import SHORT_NAMES
from tensorkiln.ir.graph import Function, FunctionRef, Op, Region, TensorType, Value, walk


def print_function(function: Function, *, locations: bool = True, max_elements: int | None = None) -> str:
    """The function, then its library. Arrays of more than `max_elements` are elided, and parse back as zeros."""
    lines: list[str] = []
    for each in (function, *function.library.values()):
        name = each.name if re.fullmatch(r"[A-Za-z_]\w*", each.name, re.ASCII) else json.dumps(each.name)
        lines += _Printer(each.body, locations, max_elements).region(f"func @{name}", each.body, "")
    return "\n".join(lines) + "\n"


class _Printer:
    def __init__(self, body: Region, locations: bool, max_elements: int | None) -> None:
        self.locations, self.max_elements = locations, max_elements
        self.names: dict[Value, str] = {}
        self.taken: set[str] = set()
        ops = list(walk(body))
        holders: list[Op | Region] = [body, *ops, *(region for op in ops for region in op.regions)]
        awaited = {op for holder in holders for op in holder.after}
        self.labels = {op: f"^{number}" for number, op in enumerate(op for op in ops if op in awaited)}

    def region(self, header: str, region: Region, indent: str) -> Iterator[str]:
        yield f"{indent}{header}({', '.join(map(self.define, region.arguments))}):"
        for op in region.ops:
            yield f"{indent}  {self.op(op)}"
            for inner in op.regions:
                yield from self.region("region", inner, indent + "    ")
        yield f"{indent}  " + " ".join(filter(None, ["return", self.use(region.results), self.after(region.after)]))

    def op(self, op: Op) -> str:
        defined = [*map(self.define, op.results), *([self.labels[op]] if op in self.labels else [])]
        parts = [", ".join(defined) + " =" if defined else "", op.name, self.use(op.operands)]
        parts += [f"{name}={self.attribute(value)}" for name, value in op.attrs.items()]
        parts.append(self.after(op.after))
        if self.locations and op.location:
            parts.append("@" + self.attribute(tuple(op.location)))
        return " ".join(filter(None, parts))

    def define(self, value: Value) -> str:
        hint = re.sub(r"\W", "_", value.name, flags=re.ASCII)
        usable = hint and not hint.isdigit() and hint not in self.taken
        self.names[value] = hint if usable else str(len(self.names))
        self.taken.add(self.names[value])
        return f"%{self.names[value]}: {value.type}"

    def use(self, values: list[Value]) -> str:
        return ", ".join(f"%{self.names.get(value, '<undefined>')}" for value in values)

    def after(self, ops: list[Op]) -> str:
        return f"after[{','.join(self.labels.get(op, '<undefined>') for op in ops)}]" if ops else ""

    def attribute(self, value: object) -> str:
        if isinstance(value, FunctionRef):
            return f"function({json.dumps(value.name)},{self.attribute(value.attrs)})"
        if isinstance(value, np.ndarray):
            elided = self.max_elements is not None and value.size > self.max_elements
            items = "..." if elided else ",".join(map(self.attribute, value.ravel().tolist()))
            return f"{TensorType(value.dtype, value.shape)}{{{items}}}"
        if isinstance(value, np.dtype):
            return SHORT_NAMES[value]
        if isinstance(value, tuple | list):
            return f"[{','.join(map(self.attribute, value))}]"
        if isinstance(value, bytes):
            return "b" + json.dumps(value.decode("latin-1"))
        if isinstance(value, complex):
            return f"complex({value.real!r},{value.imag!r})"
        if isinstance(value, np.generic):
            return self.attribute(value.item())
        return json.dumps(value) if isinstance(value, str) else repr(value)
