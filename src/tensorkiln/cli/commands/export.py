"""`tensorkiln export`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from tensorkiln.cli.calls import Call, load_model, loader_of, source_of
from tensorkiln.cli.options import ModelOptions, with_groups
from tensorkiln.cli.terminal import note, progress
from tensorkiln.ir.dtypes import storage
from tensorkiln.model.inputs import Converter, TensorSpec, parse_shape
from tensorkiln.model.model import Model
from tensorkiln.model.signature import split_parts
from tensorkiln.storage.destinations import Destination

if TYPE_CHECKING:
    from tensorkiln.export.interface import Request
    from tensorkiln.formats.tensorflow.writing.contents import Contents


def _saved_model(options: ModelOptions, output: Destination) -> None:
    from tensorkiln.formats.tensorflow.writing.saved_model import SAVED_MODEL, write_saved_model

    output.check_folder(SAVED_MODEL)
    write_saved_model(contents_of(options, every_signature=True), output)


def _graph_def(options: ModelOptions, output: Destination) -> None:
    from tensorkiln.formats.tensorflow.writing.frozen import write_graph_def

    output.check_file()
    names = write_graph_def(contents_of(options, every_signature=False), output)
    for heading, tensors in zip(("Feed", "Fetch"), names, strict=True):
        note(f"{heading}: {', '.join(tensors) or 'nothing'}")


def _request(model: Model, options: ModelOptions) -> Request:
    from tensorkiln.export.requests import make_request

    call = Call(model, options)
    if call.are_outputs_guessed:
        note(f"No --fetch is given, so the outputs are: {', '.join(call.outputs)}")
    ports = call.inputs.values(), call.outputs.values()
    return make_request(source_of(model), call.name, *ports, call.constants, call.shapes)


def _stablehlo(options: ModelOptions, output: Destination) -> None:
    from tensorkiln.export.requests import open_model
    from tensorkiln.export.stablehlo import export_stablehlo

    with output.file() as draft:
        model = open_model(options.model, options.tags, options.allow_read)
        draft.write_text(export_stablehlo(loader_of(model).session(), _request(model, options)), "ascii")


def _tflite(options: ModelOptions, output: Destination) -> None:
    from tensorkiln.export.requests import open_model
    from tensorkiln.export.tflite import export_tflite
    from tensorkiln.formats.source import DEFAULT_SIGNATURE

    output.check_file()
    model = open_model(options.model, options.tags, options.allow_read)
    if model.signatures and not options.chooses_call:
        names = sorted(model.signatures, key=lambda name: (name != DEFAULT_SIGNATURE, name))
        requests = [_request(model, dataclasses.replace(options, signature=name)) for name in names]
    else:
        request = _request(model, options)
        requests = [request if request.name in model.signatures else request._replace(name=DEFAULT_SIGNATURE)]
    content, remarks = export_tflite(loader_of(model).session(), requests)
    with output.file() as draft:
        draft.write_bytes(content)
    for remark in remarks:
        note(remark)


FORMATS: dict[str, Callable[[ModelOptions, Destination], None]] = {
    "savedmodel": _saved_model,
    "graphdef": _graph_def,
    "stablehlo": _stablehlo,
    "tflite": _tflite,
}


@with_groups
def export(
    options: ModelOptions,
    to: Annotated[str, typer.Option(metavar="FORMAT", help=f"One of {', '.join(FORMATS)}.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="PATH", help="The file, folder or URL to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write a model in a format that other programs load."""
    if to.lower() not in FORMATS:
        raise typer.BadParameter(f"'{to}' is not one of {', '.join(FORMATS)}", param_hint="--to")
    with progress("Exporting"):
        FORMATS[to.lower()](options, Destination.of(output, overwrite))


def contents_of(options: ModelOptions, every_signature: bool) -> Contents:
    """The call that the options choose. With `every_signature`, if they choose none, all of the model's."""
    from tensorkiln.export.saved_model import model_contents, tensor_signature
    from tensorkiln.formats.source import DEFAULT_SIGNATURE

    model = load_model(options, cache=False)
    source = source_of(model)
    if every_signature and source.signatures and not options.chooses_call:
        return model_contents(loader_of(model), source.signatures)
    call = Call(model, options)
    if call.are_outputs_guessed:
        if not call.outputs:
            raise typer.BadParameter("the graph has no likely output, so name one", param_hint="--fetch")
        note(f"No --fetch is given, so the outputs are: {', '.join(call.outputs)}")
    constants = {}
    for key, value in call.constants.items():
        for tensor, part in zip(call.inputs[key].tensors, split_parts(call.inputs[key], value), strict=True):
            type = source.tensor_type(tensor)
            dtype = storage(type.dtype) if type else None
            constants[tensor] = Converter(TensorSpec(name=key, dtype=dtype, shape=None))(part)
    shapes = {call.inputs[key].tensors[0]: parse_shape(key, shape) for key, shape in call.shapes.items()}

    # An optional placeholder keeps its default unless it is asked for. A port of the signature keeps its key.
    named = {*map(call.key, options.feed or ()), *call.shapes}
    known = source.signatures[call.name] if call.name else tensor_signature(source, [], [])
    feeds = [
        key for key, port in call.inputs.items() if key not in known.inputs and (key in named or not port.has_default)
    ]
    extra = tensor_signature(source, feeds, [key for key in call.outputs if key not in known.outputs])
    signature = known._replace(
        inputs={key: info for key, info in known.inputs.items() if key in call.inputs} | extra.inputs,
        outputs={key: info for key, info in known.outputs.items() if key in call.outputs} | extra.outputs,
    )
    return model_contents(loader_of(model), {call.name or DEFAULT_SIGNATURE: signature}, shapes, constants)
