"""`save`, and the `Contents` from which a SavedModel, a frozen graph and a quantised model are written."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tensorkiln import errors
from tensorkiln.export.saved_state import with_state
from tensorkiln.formats.source import (
    DEFAULT_SIGNATURE,
    PREDICT,
    DeclaredType,
    SignatureInfo,
    SignatureTensor,
    Source,
    full_name,
)
from tensorkiln.formats.tensorflow.writing.contents import (
    Contents,
    Method,
)
from tensorkiln.formats.tensorflow.writing.saved_model import SAVED_MODEL, write_saved_model
from tensorkiln.ir.dtypes import NAMES, RESOURCE, VARIANT
from tensorkiln.ir.graph import Function
from tensorkiln.ir.rewriter import Rewriter
from tensorkiln.model.call import Call, Choice, every_call
from tensorkiln.model.inputs import parse_shape
from tensorkiln.model.model import Model
from tensorkiln.model.ports import Port
from tensorkiln.ops.core.builder import GraphBuilder
from tensorkiln.passes.graph.pipeline import simplify_graph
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
    model = function_or_model if isinstance(function_or_model, Model) else _as_model(function_or_model)
    write_saved_model(model_contents(every_call(model, Choice())), place)


def model_contents(calls: Sequence[Call]) -> Contents:
    """Calls of one model as signatures, with the present values of the state that they use."""
    methods = {}
    for call in sorted(calls, key=lambda call: call.name != DEFAULT_SIGNATURE):  # the first keeps its tensors' names
        name = call.name or DEFAULT_SIGNATURE
        try:
            methods[name] = _method(call, name)
        except errors.Error as problem:
            if len(calls) == 1:
                raise
            raise type(problem)(f"the signature '{name}' cannot be exported; choose another: {problem}") from None
    contents = with_state(methods, calls[0].session)
    if calls[0].loader.files.kind == "saved_model":
        contents.tags = calls[0].source.tags
    return contents


def _as_model(function: object) -> Model:
    from tensorkiln.eager.functions import ConcreteFunction, TracedFunction
    from tensorkiln.export.traced import traced_model

    concrete = function.get_concrete_function() if isinstance(function, TracedFunction) else function
    if not isinstance(concrete, ConcreteFunction):
        raise errors.InvalidArgumentError(
            f"a {type(function).__name__} cannot be saved; give a model, or a tk.function with an input_signature"
        )
    graph = concrete.recording.function
    for value in (*graph.body.arguments, *graph.body.results):
        if value.type.dtype in (RESOURCE, VARIANT):
            raise errors.InvalidArgumentError(
                f"'{graph.name}' takes, captures or returns a {NAMES[value.type.dtype]}, which cannot be saved"
            )
    return traced_model(concrete, DEFAULT_SIGNATURE)


def _method(call: Call, name: str) -> Method:
    if call.are_outputs_guessed and not call.outputs:
        raise errors.InvalidArgumentError("the graph has no likely output; use 'tensorkiln export' with --fetch")
    source, constants = call.source, call.constant_tensors()
    known = source.signatures[call.name] if call.name else SignatureInfo({}, {}, {}, PREDICT)
    shapes = {call.inputs[key].tensors[0]: parse_shape(key, shape) for key, shape in call.shapes.items()}
    shapes = {**call.loader.shapes, **shapes}
    inputs = _ends([port for port in call.open_inputs if port.tensors[0] not in constants], known.inputs, source)
    outputs = _ends(call.outputs.values(), known.outputs, source)
    defaults = {}
    for key, info in inputs.items():
        if info.kind == "dense":
            inputs[key] = info._replace(shape=shapes.get(info.tensors[0], info.shape))
            if (default := known.defaults.get(key, source.default_value(info.tensors[0]))) is not None:
                defaults[key] = default
    feeds, fetches = ([*dict.fromkeys(x for info in each.values() for x in info.tensors)] for each in (inputs, outputs))
    declared = [shapes.get(feed, _type_of(feed, source).shape) for feed in feeds] + [None for _ in constants]
    function = call.session.function(name, [*feeds, *constants], fetches, [], declared)
    if constants:
        function = _with_constants(function, list(constants.values()))
    return Method(SignatureInfo(inputs, outputs, defaults, known.method), function, feeds, fetches)


def _ends(ports: Iterable[Port], known: Mapping[str, SignatureTensor], source: Source) -> dict[str, SignatureTensor]:
    """A port of the model's signature keeps its key. Any other is named after its tensor, less `:0`."""
    ends = {}
    for port in ports:
        if port.key in known:
            ends[port.key] = known[port.key]._replace(tensors=port.tensors)
        else:
            tensor = full_name(port.key)
            ends[tensor.removesuffix(":0")] = SignatureTensor((tensor,), *_type_of(port.key, source))
    return ends


def _type_of(tensor: str, source: Source) -> DeclaredType:
    type = None if tensor.startswith("^") else source.tensor_type(tensor)
    if type is None:
        raise errors.InvalidArgumentError(f"'{tensor}' has no output, and a signature holds only tensors")
    return type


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
