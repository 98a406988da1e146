"""The state that goes into a SavedModel or a frozen graph: the variables, tables and assets that its methods use."""

from __future__ import annotations

import os
from collections.abc import Mapping

from tensorkiln import errors
from tensorkiln.formats.tensorflow.writing.contents import (
    Contents,
    Entries,
    Method,
    constant_of,
    creator_of,
    is_table,
    single_string,
)
from tensorkiln.formats.tensorflow.writing.expand_gradients import expand_gradients
from tensorkiln.formats.tensorflow.writing.spelling import respell
from tensorkiln.ir.graph import Attrs, Function, Op, Value, walk
from tensorkiln.ir.rewriter import Rewriter, rewrite
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.ops.effects import Effect, effect_of
from tensorkiln.ops.lowering import evaluate
from tensorkiln.ops.variable_use import variable_name, variable_use
from tensorkiln.passes.graph.pipeline import simplify_graph
from tensorkiln.runtime.environment import Environment
from tensorkiln.runtime.host import LiveVariables, uninitialised
from tensorkiln.runtime.session import Session


def with_state(methods: Mapping[str, Method], session: Session) -> Contents:
    """The methods as they are to be written, with the present values of the state that they use."""
    environment, models = session.environment, session.inlined or {session: {}}
    contents = Contents({})
    for key, method in methods.items():
        expanded = expand_gradients(method.function, LiveVariables(environment.variables), environment.host)
        contents.methods[key] = method._replace(function=respell(expanded))
    functions = [method.function for method in contents.methods.values()]
    ops = [op for function in functions for op in walk(function.body)]
    names = list(dict.fromkeys(op.attrs["shared_name"] for op in ops if op.name == "VarHandleOp"))
    values = dict(zip(names, environment.variables.snapshot(names), strict=True))
    written = {name for function in functions for name in variable_use(function.body.ops, function.library).writes}
    for op in ops:
        name = variable_name(op.operands[0]) if op.name == "ReadVariableOp" else None
        if name and name in values and values[name] is None and name not in written:
            raise uninitialised(name)

    assets = {os.fsencode(path): each.environment.host for each in models for path in each.source.assets.values()}
    # TensorFlow keeps an asset's path in a variable. The new model has another path, so each read becomes a constant.
    paths = {name: value for name, value in values.items() if single_string(value) in assets}

    def read_path(rewriter: Rewriter, op: Op) -> None:
        if op.name == "ReadVariableOp" and (name := variable_name(op.operands[0])) in paths:
            rewriter.replace(op, [GraphBuilder.inserting(rewriter, op.location).constant(paths[name])])
        elif op.name == "VarHandleOp" and op.attrs["shared_name"] in paths:
            rewriter.replace(op, op.results, [])

    for function in functions if paths else ():
        rewrite(function.body, read_path)
    contents.variables = {name: value for name, value in values.items() if value is not None and name not in paths}
    contents.tables = _tables(ops, environment, models)
    needed = {single_string(op.attrs["value"]) for each in functions for op in walk(each.body) if op.name == "Const"}
    needed |= {entries.file[0] for entries in contents.tables.values() if entries.file}
    contents.assets = {path: host.read_file(path) for path, host in assets.items() if path in needed}
    return contents


def _tables(ops: list[Op], environment: Environment, models: Mapping[Session, Mapping[str, str]]) -> dict[str, Entries]:
    """The entries of the tables that the ops use. A table that the ops fill themselves may have none yet."""
    files = {names.get(name, name): file for each, names in models.items() for name, file in _table_files(each).items()}
    filled = {_table_name(op.operands[0]) for op in ops if op.operands and effect_of(op.name) == Effect.WRITES}
    tables = {}
    for name, op in {op.attrs["shared_name"]: op for op in ops if is_table(op)}.items():
        body = creator_of(op)
        types = {"Tkeys": op.attrs["key_dtype"], "Tvalues": op.attrs["value_dtype"]}
        body.results = GraphBuilder(body, op.location).add("LookupTableExportV2", *body.results, **types).results
        try:
            keys, values = evaluate(Function(name, body), [], LiveVariables(environment.variables), environment.host)
        except errors.FailedPreconditionError:
            if name not in filled:
                raise
            continue
        tables[name] = Entries(keys, values, files.get(name))
    return tables


def _table_name(handle: Value) -> str | None:
    return handle.op.attrs["shared_name"] if handle.op and is_table(handle.op) else None


def _table_files(session: Session) -> dict[str, tuple[bytes, Attrs]]:
    """The tables that a model's init op reads from assets."""
    assets = set(map(os.fsencode, session.source.assets.values()))
    initializer = session.source.import_initializer() if assets else None
    files = {}
    for op in simplify_graph(initializer).body.ops if initializer else ():
        if op.name.startswith("InitializeTableFromTextFile"):
            handle, filename = op.operands
            read = filename.op if filename.op and filename.op.name == "ReadVariableOp" else None
            variable = variable_name(read.operands[0]) if read else None
            path = single_string(session.environment.variables.get(variable) if variable else constant_of(filename))
            if (name := _table_name(handle)) and path and path in assets:
                files[name] = (path, op.attrs)
    return files
