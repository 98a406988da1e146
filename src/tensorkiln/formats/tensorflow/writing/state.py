"""Takes out of each method what a SavedModel holds only once: variables, tables, assets and large constants."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import xxhash

from tensorkiln.formats.tensorflow.writing.contents import (
    HANDLE,
    Contents,
    creator_of,
    import_entries,
    is_table,
    single_string,
)
from tensorkiln.formats.tensorflow.writing.outlining import SMALL_BYTES
from tensorkiln.ir.attributes import SHARED_NAME
from tensorkiln.ir.dtypes import STRING
from tensorkiln.ir.graph import Function, Op, Region, TensorType, Value
from tensorkiln.ir.rewriter import Rewriter, rewrite
from tensorkiln.ops.core.builder import GraphBuilder

Kind: TypeAlias = Literal["variable", "table", "asset", "constant"]


@dataclass(eq=False)
class Shared:
    """One variable, table, asset or large constant. `creator` gives its handle or its value."""

    kind: Kind
    creator: Region

    @property
    def op(self) -> Op:
        return self.creator.ops[-1]


class Closure(NamedTuple):
    """A body whose last arguments stand for `bound`."""

    body: Region
    bound: list[Shared]


@dataclass
class SharedState:
    """All that has been taken out so far, by its kind and by its shared name, path or content."""

    contents: Contents
    shared: dict[tuple[Kind, Hashable], Shared] = field(default_factory=dict)

    def separate(self, function: Function) -> Closure:
        """Change a function in place so that it takes the shared things as further arguments."""
        arguments: dict[Shared, Value] = {}

        def visit(rewriter: Rewriter, op: Op) -> None:
            if key := self._key(op):
                shared = self.shared.get(key) or self.shared.setdefault(key, Shared(key[0], creator_of(op)))
                shape = op.attrs["value"].shape if op.name == "Const" else ()
                argument = Value(TensorType(op.result.type.dtype, shape), name=shared.kind)
                rewriter.replace(op, [arguments.setdefault(shared, argument)])

        rewrite(function.body, visit)
        function.body.arguments += arguments.values()
        return Closure(function.body, list(arguments))

    def initializer(self) -> Closure:
        """What fills the tables that have been separated so far."""
        tables = [x for (kind, name), x in self.shared.items() if kind == "table" and name in self.contents.tables]
        body = Region([Value(HANDLE, name="table") for _ in tables])
        graph = GraphBuilder(body)
        for table, handle in zip(tables, body.arguments, strict=True):
            entries = self.contents.tables[table.op.attrs[SHARED_NAME]]
            if entries.file:
                path, attrs = entries.file
                graph.effect("InitializeTableFromTextFileV2", handle, graph.constant(path, STRING), **attrs)
            else:
                body.after.append(import_entries(graph, handle, entries))
        return Closure(body, [*tables, *self.separate(Function("initializer", body)).bound])

    def _key(self, op: Op) -> tuple[Kind, Hashable] | None:
        if op.name == "VarHandleOp" or is_table(op):
            return "table" if is_table(op) else "variable", op.attrs[SHARED_NAME]
        if op.name != "Const":
            return None
        value = op.attrs["value"]
        if single_string(value) in self.contents.assets:
            return "asset", value.item()
        if value.nbytes <= SMALL_BYTES:
            return None
        content = tuple(value.flat) if value.dtype == STRING else xxhash.xxh3_128_digest(value.tobytes())
        return "constant", (op.attrs["dtype"], value.shape, content)
