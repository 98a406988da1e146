"""MLIR's syntax: types, attributes, blocks and ops.

Ops are written in their generic form, which stays the same from release to release.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import BOOL, DType
from tensorkiln.ir.graph import Location, TensorType
from tensorkiln.ir.sizes import Dim

_ELEMENTS = {"bool": "i1", "c64": "complex<f32>", "c128": "complex<f64>"}


class Ssa(NamedTuple):
    """A value in the MLIR text, such as `%7`, with its type."""

    name: str
    type: TensorType

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> tuple[Dim, ...]:
        return self.type.dims


def is_fixed(*dims: Dim) -> bool:
    return all(isinstance(dim, int) for dim in dims)


def type_text(type: TensorType) -> str:
    name = dtypes.SHORT_NAMES[type.dtype]
    element = f"ui{name[1:]}" if type.dtype.kind == "u" else _ELEMENTS.get(name, name)
    return "tensor<" + "".join(f"{dim}x" if isinstance(dim, int) else "?x" for dim in type.dims) + f"{element}>"


def quoted(text: str) -> str:
    """A string literal. Everything but printable ASCII is escaped byte by byte."""
    content = text.encode(errors="surrogateescape")
    return '"' + "".join(chr(x) if 32 <= x < 127 and x not in b'"\\' else f"\\{x:02X}" for x in content) + '"'


def integer(value: int) -> str:
    return f"{value} : i64"


def integers(values: Iterable[Dim]) -> str:
    listed = ", ".join(map(str, values))
    return f"array<i64: {listed}>" if listed else "array<i64>"


def dense(array: np.ndarray) -> str:
    """An array as an attribute. Floats are written as their bits, which is exact and covers NaN and infinity."""
    if not array.size:
        content = ""
    elif array.dtype == BOOL:
        content = str(array.tolist()).lower()
    elif dtypes.is_integer(array.dtype) and array.size <= 16:
        content = str(array.tolist())
    else:
        content = f'"0x{array.tobytes().hex().upper()}"'
    return f"dense<{content}> : {type_text(TensorType(array.dtype, array.shape))}"


def location_text(location: Location | None) -> str:
    if location is None:
        return ""
    name = f"{location.function}/{location.node}" if location.function else location.node
    return f" loc({quoted(name)}({quoted(location.op)}))"


def declaration(value: Ssa) -> str:
    return f"{value.name}: {type_text(value.type)}"


def _names(values: Sequence[Ssa]) -> str:
    return ", ".join(value.name for value in values)


@dataclass
class MlirBlock:
    """A block's arguments and its lines so far. `known` has values of the block that later ops may reuse."""

    arguments: list[Ssa]
    lines: list[str] = field(default_factory=list)
    known: dict[Hashable, Ssa] = field(default_factory=dict)


class MlirText:
    """Appends ops to the innermost open block."""

    def __init__(self) -> None:
        self.location: Location | None = None
        self._blocks: list[MlirBlock] = []
        self._numbers = itertools.count()

    def new_value(self, type: TensorType) -> Ssa:
        return Ssa(f"%{next(self._numbers)}", type)

    @contextlib.contextmanager
    def block(self, types: Iterable[TensorType] = ()) -> Iterator[MlirBlock]:
        """Open a block with arguments of these types. Pass it to `ops` afterwards, as a region."""
        location = self.location
        self._blocks.append(MlirBlock(list(map(self.new_value, types))))
        yield self._blocks[-1]
        self._blocks.pop()
        self.location = location

    def recall(self, key: Hashable) -> Ssa | None:
        """The value that was remembered under `key`, in the innermost block or one around it."""
        return next((block.known[key] for block in reversed(self._blocks) if key in block.known), None)

    def remember(self, key: Hashable, value: Ssa) -> Ssa:
        self._blocks[-1].known[key] = value
        return value

    def ops(
        self,
        name: str,
        operands: Sequence[Ssa],
        types: Sequence[TensorType],
        regions: Sequence[MlirBlock] = (),
        **attributes: str,
    ) -> list[Ssa]:
        """Append an op with any number of results. A name without a dialect is StableHLO's."""
        results, lines = list(map(self.new_value, types)), self._blocks[-1].lines
        qualified = name if "." in name else f"stablehlo.{name}"
        line = f"{_names(results)} = " if results else ""
        line += f'"{qualified}"({_names(operands)})'
        for at, region in enumerate(regions):
            lines.append(line + (", {" if at else " ({"))
            if region.arguments:
                lines.append(f"^bb0({', '.join(map(declaration, region.arguments))}):")
            lines += [f"  {inner}" for inner in region.lines]
            line = "}" if at + 1 < len(regions) else "})"
        if attributes:
            line += " {" + ", ".join(f"{key} = {value}" for key, value in attributes.items()) + "}"
        signature = f"({', '.join(type_text(x.type) for x in operands)}) -> ({', '.join(map(type_text, types))})"
        lines.append(f"{line} : {signature}{location_text(self.location)}")
        return results

    def op(
        self, name: str, operands: Sequence[Ssa], type: TensorType, regions: Sequence[MlirBlock] = (), **attributes: str
    ) -> Ssa:
        return self.ops(name, operands, [type], regions, **attributes)[0]
