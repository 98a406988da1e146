"""Write one method as a GraphDef that needs nothing else: no checkpoint, no assets and no initialisation."""

from __future__ import annotations

import numpy as np

from tensorkiln import errors, protos
from tensorkiln.formats.tensorflow.writing.contents import (
    Contents,
    constant_of,
    import_entries,
    is_table,
    single_string,
)
from tensorkiln.formats.tensorflow.writing.graph_def import GraphWriter, serialize
from tensorkiln.formats.tensorflow.writing.spelling import respell
from tensorkiln.ir.attributes import SHARED_NAME
from tensorkiln.ir.dtypes import I32, STRING
from tensorkiln.ir.graph import Function, Op, Value, walk
from tensorkiln.ir.rewriter import Rewriter, rewrite
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.ops.effects import Effect, effect_of
from tensorkiln.passes.graph.prune import prune
from tensorkiln.storage.destinations import Destination

_ADVICE = "so the graph cannot be frozen; export a SavedModel, or choose other outputs"


def write_graph_def(contents: Contents, place: Destination) -> tuple[list[str], list[str]]:
    """Write the only method of `contents`, as text to a `.pbtxt` file. Gives the names to feed and to fetch."""
    with place.file() as draft:
        (method,) = contents.methods.values()
        writer = GraphWriter(graph := protos.GraphDef(), [method])
        names = writer.method(method, writer.library.outline(freeze(method.function, contents)))
        writer.finish()
        if place.file_name.endswith(".pbtxt"):
            from google.protobuf import text_format

            draft.write_text(text_format.MessageToString(graph), encoding="utf-8")
        else:
            draft.write_bytes(serialize(graph))
    return names


def freeze(function: Function, contents: Contents) -> Function:
    """A copy in which variables and assets are constants, and which fills its own tables."""
    function, freezer = respell(function), _Freezer(contents)
    rewrite(function.body, freezer.visit)
    for op in walk(function.body):
        for value in (*op.operands, *(result for region in op.regions for result in region.results)):
            if value in freezer.variables:
                raise errors.UnimplementedError(f"{op.location}: it takes a variable's handle, {_ADVICE}")
            if single_string(constant_of(value)) in contents.assets:
                raise errors.UnimplementedError(f"{op.location}: it needs the path of an asset, {_ADVICE}")
    return prune(function)


def freeze_variables(function: Function, values: dict[str, np.ndarray]) -> None:
    """Read constants in the place of these variables, which nothing may write. The function is left to be pruned."""
    freezer = _Freezer(Contents({}, values))

    def visit(rewriter: Rewriter, op: Op) -> None:
        is_chosen = op.name == "VarHandleOp" and op.attrs[SHARED_NAME] in values
        if is_chosen or (op.operands and op.operands[0] in freezer.variables):
            freezer.visit(rewriter, op)

    rewrite(function.body, visit)


class _Freezer:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self.variables: dict[Value, Value | None] = {}  # the constant for each handle

    def visit(self, rewriter: Rewriter, op: Op) -> None:
        first = op.operands[0] if op.operands else None
        if op.name == "VarHandleOp":
            value = self._contents.variables.get(op.attrs[SHARED_NAME])
            graph = GraphBuilder.inserting(rewriter, op.location and op.location._replace(op="Const"))
            constant = None if value is None else graph.op("Const", value=value, dtype=op.attrs["dtype"])
            self.variables[op.result] = constant
        elif is_table(op) and op.attrs[SHARED_NAME] in self._contents.tables:
            self._fill(rewriter, op)
        elif first in self.variables and not op.regions:
            self._read(rewriter, op)
        elif op.name.startswith(("LookupTableInsert", "LookupTableRemove")):
            raise errors.FailedPreconditionError(f"{op.location}: it changes a table, {_ADVICE}")
        elif op.name == "ReadFile" and first and (path := single_string(constant_of(first))) in self._contents.assets:
            content = GraphBuilder.inserting(rewriter, op.location).constant(self._contents.assets[path], STRING)
            rewriter.replace(op, [content])

    def _fill(self, rewriter: Rewriter, op: Op) -> None:
        """Each run fills the table before it is used. For a static table, all but the first do nothing."""
        table = GraphBuilder.inserting(rewriter, op.location).op(op.name, *op.operands, **op.attrs)
        entries = self._contents.tables[op.attrs[SHARED_NAME]]
        filling = import_entries(GraphBuilder.inserting(rewriter), table, entries)
        rewriter.replace(op, [GraphBuilder.inserting(rewriter, op.location, [filling]).op("Identity", table)])

    def _read(self, rewriter: Rewriter, op: Op) -> None:
        """Replace an op that reads a frozen variable by one that takes its constant. Others stay, to be refused."""
        handle, *rest = op.operands
        value, attrs = self.variables[handle], op.attrs
        assert handle.op is not None
        name = handle.op.attrs[SHARED_NAME]
        if op.name == "DisableCopyOnRead":
            rewriter.replace(op, [])
            return
        if effect_of(op.name) == Effect.WRITES:
            raise errors.FailedPreconditionError(f"{op.location}: it changes the variable '{name}', {_ADVICE}")
        graph = GraphBuilder.inserting(rewriter, op.location, op.after)
        if op.name == "VarIsInitializedOp":
            new = graph.constant(value is not None)
        elif value is None:
            raise errors.FailedPreconditionError(f"the variable '{name}' has no value, {_ADVICE}")
        elif op.name == "ReadVariableOp":
            new = graph.op("Identity", value)
        elif op.name == "VariableShape":
            new = graph.op("Shape", value, out_type=attrs["out_type"])
        elif op.name == "ResourceGatherNd":
            new = graph.op("GatherNd", value, *rest)
        elif op.name == "ResourceGather" and attrs["batch_dims"] >= 0:
            axis = np.array(attrs["batch_dims"], I32)
            new = graph.op("GatherV2", value, *rest, axis, batch_dims=attrs["batch_dims"])
        else:
            return
        rewriter.replace(op, [new])
