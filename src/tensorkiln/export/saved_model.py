"""`save`, and what an export of a model or a traced function holds."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.source import DEFAULT_SIGNATURE, PREDICT, SignatureInfo, SignatureTensor, Source, full_name
from tensorkiln.formats.tensorflow.graph_ends import OPTIONAL_PLACEHOLDER, likely_outputs, needed_placeholders
from tensorkiln.formats.tensorflow.importing.linking import split_name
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
from tensorkiln.formats.tensorflow.writing.saved_model import SAVED_MODEL, write_saved_model
from tensorkiln.formats.tensorflow.writing.spelling import respell
from tensorkiln.ir.dtypes import NAMES, RESOURCE, VARIANT
from tensorkiln.ir.graph import Function, Op, Value, walk
from tensorkiln.ir.rewriter import Rewriter, rewrite
from tensorkiln.ir.shapes import Shape
from tensorkiln.model.loader import Loader
from tensorkiln.model.model import Model
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.ops.effects import Effect, effect_of
from tensorkiln.ops.lowering import evaluate
from tensorkiln.ops.variable_use import variable_name, variable_use
from tensorkiln.passes.graph.pipeline import prepare_graph, simplify_graph
from tensorkiln.runtime.environment import Environment
from tensorkiln.runtime.host import LiveVariables, uninitialised
from tensorkiln.runtime.session import Session
from tensorkiln.storage.destinations import Destination
from tensorkiln.system.failures import reporting_shortages

if TYPE_CHECKING:
    from tensorkiln.eager.functions import ConcreteFunction, TracedFunction


@reporting_shortages()
def save(
    function_or_model: Model | TracedFunction | ConcreteFunction, path: str | os.PathLike[str], overwrite: bool = False
) -> None:
    """Write a SavedModel that TensorFlow loads and runs, with the present values of the variables and tables.

    Args:
        function_or_model: A loaded model, with all its signatures, or a `tk.function` with an `input_signature`, which
            becomes the signature `serving_default`.
        path: The folder, as a path or a URL. It is written whole or not at all.
        overwrite: Whether to replace a SavedModel that is there.
    """
    place = Destination.of(path, overwrite)
    place.check_folder(SAVED_MODEL)
    if isinstance(function_or_model, Model):
        loader = function_or_model._loader
        contents = model_contents(loader, every_signature(loader.session().source))
    else:
        contents = _function_contents(function_or_model)
    write_saved_model(contents, place)


def tensor_signature(source: Source, feeds: Iterable[str], fetches: Iterable[str]) -> SignatureInfo:
    """A signature whose keys are the names of its tensors, less `:0`."""

    def ports(tensors: Iterable[str]) -> dict[str, SignatureTensor]:
        found = {}
        for tensor in tensors:
            type: Any = None if tensor.startswith("^") else source.tensor_type(tensor)
            if type is None:
                raise errors.InvalidArgumentError(f"'{tensor}' has no output, and a signature holds only tensors")
            found[full_name(tensor).removesuffix(":0")] = SignatureTensor((full_name(tensor),), *type)
        return found

    return SignatureInfo(ports(feeds), ports(fetches), {}, PREDICT)


def model_contents(
    loader: Loader,
    signatures: Mapping[str, SignatureInfo],
    shapes: Mapping[str, Shape] | None = None,
    constants: Mapping[str, np.ndarray] | None = None,
) -> Contents:
    """`shapes` replace those of some inputs, and `constants` those of any tensors. Both go by the tensor's name."""
    session, methods = loader.session(), {}
    for name in sorted(signatures, key=lambda name: name != DEFAULT_SIGNATURE):  # the first keeps its tensors' names
        try:
            methods[name] = _method(
                session, name, signatures[name], {**loader.shapes, **(shapes or {})}, constants or {}
            )
        except errors.Error as problem:
            if len(signatures) == 1:
                raise
            raise type(problem)(f"the signature '{name}' cannot be exported; choose another: {problem}") from None
    contents = _with_state(methods, session.environment, {session: {}})
    if loader.files.kind == "saved_model":
        contents.tags = session.source.tags
    return contents


def every_signature(source: Source) -> Mapping[str, SignatureInfo]:
    return source.signatures or {DEFAULT_SIGNATURE: likely_signature(source)}


def likely_signature(source: Source, feeds: Sequence[str] = (), fetches: Sequence[str] = ()) -> SignatureInfo:
    """Its inputs are the feeds and the other placeholders that are needed. The outputs are guessed if none is given."""
    outputs = list(fetches) or likely_outputs(source.graph)
    if not outputs:
        raise errors.InvalidArgumentError("the graph has no likely output; use 'tensorkiln export' with --fetch")
    needed = needed_placeholders(source.graph, outputs, list(feeds))
    inputs = [name for name in needed if source.graph.nodes[name][1].op != OPTIONAL_PLACEHOLDER]
    return tensor_signature(source, [*inputs, *feeds], outputs)


def _method(
    session: Session, name: str, signature: SignatureInfo, shapes: Mapping[str, Shape], constants: Mapping[str, Any]
) -> Method:
    source = session.source
    inputs, outputs = (
        {key: info._replace(tensors=tuple(map(full_name, info.tensors))) for key, info in ports.items()}
        for ports in (signature.inputs, signature.outputs)
    )
    inputs = {key: info for key, info in inputs.items() if info.tensors[0] not in constants}
    feeds, fetches = ([*dict.fromkeys(x for info in each.values() for x in info.tensors)] for each in (inputs, outputs))
    defaults = {}
    for key, info in inputs.items():
        if info.kind == "dense":
            inputs[key] = info._replace(shape=shapes.get(info.tensors[0], info.shape))
            if (default := signature.defaults.get(key, _placeholder_default(source, info.tensors[0]))) is not None:
                defaults[key] = default
    declared: list[Any] = [shapes.get(feed, getattr(source.tensor_type(feed), "shape", None)) for feed in feeds]
    function = session.function(name, [*feeds, *constants], fetches, [], [*declared, *[None] * len(constants)])
    if constants:
        function = _with_constants(function, list(constants.values()))
    return Method(SignatureInfo(inputs, outputs, defaults, signature.method), function, feeds, fetches)


def _placeholder_default(source: Source, tensor: str) -> np.ndarray | None:
    _, definition = source.graph.nodes.get(split_name(tensor)[0], (0, None))
    if definition is None or definition.op != "PlaceholderWithDefault":
        return None
    default = split_name(definition.input[0])[0]
    is_constant = default in source.graph.nodes and source.graph.nodes[default][1].op == "Const"
    return source.graph.node(default).attrs["value"] if is_constant else None


def _with_constants(function: Function, values: Sequence[np.ndarray]) -> Function:
    """The function with these values for its last arguments, and without the branches that they rule out."""
    body, constants, rewriter = function.body, GraphBuilder(), Rewriter(lambda rewriter, op: None)
    for argument, value in zip(body.arguments[-len(values) :], values, strict=True):
        constant = constants.op("Const", value=value, dtype=argument.type.dtype)
        constant.type = argument.type
        rewriter.substitute(argument, constant)
    body.arguments, body.ops = body.arguments[: -len(values)], [*constants.region.ops, *body.ops]
    rewriter.run(body)
    return simplify_graph(function)


def _function_contents(function: object) -> Contents:
    from tensorkiln.eager.functions import ConcreteFunction, TracedFunction
    from tensorkiln.eager.running import environment_for

    concrete = function.get_concrete_function() if isinstance(function, TracedFunction) else function
    if not isinstance(concrete, ConcreteFunction):
        raise errors.InvalidArgumentError(
            f"a {type(function).__name__} cannot be saved; give a model, or a tk.function with an input_signature"
        )
    recording = concrete.recording
    prepared = prepare_graph(recording.function)
    for value in (*prepared.body.arguments, *prepared.body.results):
        if value.type.dtype in (RESOURCE, VARIANT):
            raise errors.InvalidArgumentError(
                f"'{prepared.name}' takes, captures or returns a {NAMES[value.type.dtype]}, which cannot be saved"
            )
    inputs, outputs = (
        {spec.name: SignatureTensor((f"{spec.name}:0",), spec.dtype, spec.shape) for spec in specs}
        for specs in (concrete.inputs, concrete.outputs)
    )
    feeds, fetches = ([info.tensors[0] for info in ports.values()] for ports in (inputs, outputs))
    method = Method(SignatureInfo(inputs, outputs, {}, PREDICT), prepared, feeds, fetches)
    renamed = {model: recording.routes.own_names(model) for model in recording.routes.models}
    return _with_state({DEFAULT_SIGNATURE: method}, environment_for(recording.routes), renamed)


def _with_state(
    methods: dict[str, Method], environment: Environment, models: Mapping[Session, Mapping[str, str]]
) -> Contents:
    """Add the state that the methods use. `models` gives the methods' names for each model's own, where they differ."""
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


def _table_files(session: Session) -> dict[str, tuple[bytes, dict[str, Any]]]:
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
