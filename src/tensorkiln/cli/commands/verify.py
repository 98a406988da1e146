"""`tensorkiln verify`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from tensorkiln import errors
from tensorkiln.cli.calls import Call, loader_of, open_call, source_of, with_graph
from tensorkiln.cli.inputs import gather_inputs
from tensorkiln.cli.options import InputOptions, Json, ModelOptions, RunOptions, with_groups
from tensorkiln.cli.terminal import note, progress, say, show_json, show_table, show_type
from tensorkiln.cli.values import labelled
from tensorkiln.model.signature import assemble

if TYPE_CHECKING:
    from tensorkiln.cli.reference import Difference, Reference


@with_groups
def verify(
    options: ModelOptions,
    given: InputOptions,
    running: RunOptions,
    rtol: Annotated[float, typer.Option(metavar="X", min=0, help="The relative tolerance for floats.")] = 1e-3,
    atol: Annotated[float, typer.Option(metavar="X", min=0, help="The absolute tolerance for floats.")] = 1e-4,
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="A Python that has TensorFlow; by default, this one.")
    ] = None,
    tensorflow_defaults: Annotated[
        bool, typer.Option("--tensorflow-defaults", help="Run TensorFlow with its default settings, so with oneDNN.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Compare each output with an installed TensorFlow's, and name the first node that diverges."""
    from tensorkiln.cli.reference import compare, start_reference

    with progress("Loading"):
        call = open_call(options, seed=given.seed, **running.for_load())
    inputs = gather_inputs(call, given, random_if_none=True)
    differ, culprit = functools.partial(compare, rtol=rtol, atol=atol), None
    with progress("Running in tensorkiln"):
        ours = labelled(call.outputs, call.bind(inputs)())
    with start_reference(python or sys.executable, tensorflow_defaults) as reference:
        with progress("Running in TensorFlow"):
            feeds = call.feeds(inputs)
            version = _load_in_tensorflow(reference, call)
            results = iter(reference.run(call.fetches, feeds))
        theirs = labelled(call.outputs, {key: assemble(port, results) for key, port in call.outputs.items()})
        differences = {name: differ(ours[name], theirs[name]) for name in ours}
        agrees = all(each.agrees for each in differences.values())
        if not agrees:
            try:
                with progress("Looking for the first node that diverges"):
                    culprit = _find_culprit(call, reference, feeds, differ)
            except errors.Error as problem:
                note(f"the nodes cannot be compared one by one: {problem}")

    if as_json:
        outputs = {name: each._asdict() for name, each in differences.items()}
        show_json({"agrees": agrees, "tensorflow_version": version, "outputs": outputs, "first_divergence": culprit})
    else:
        rows = [
            (name, show_type(ours[name].dtype.name, ours[name].shape), *_cells(x)) for name, x in differences.items()
        ]
        show_table(rows, ("output", "type", "largest difference", ""), right=[2])
        say(f"The outputs {'agree with' if agrees else 'differ from'} TensorFlow {version}.", "bold")
        for name, each in differences.items():
            if each.nans:
                say(f"'{name}' is NaN in {each.nans:,} of {ours[name].size:,} elements, in TensorFlow too.", "yellow")
        if not tensorflow_defaults and any(each.nans for each in differences.values()):
            say("TensorFlow's default settings turn some NaNs into numbers; --tensorflow-defaults compares with those.")
        if culprit:
            say(f"The first to diverge is {culprit['node']}: {culprit['detail']}.")
    if not agrees:
        raise typer.Exit(1)


def _load_in_tensorflow(reference: Reference, call: Call) -> str:
    """Returns TensorFlow's version."""
    from tensorkiln.formats.tensorflow.checkpoints.v1_reader import old_files

    source, shapes = source_of(call.model), loader_of(call.model).shapes
    files, checkpoint = source.files, source.files.checkpoint
    if checkpoint and (old := old_files(checkpoint)) and old != [Path(checkpoint)]:
        checkpoint = f"{checkpoint}-?????-of-{len(old):05}"  # TensorFlow's pattern for the shards of a V1 checkpoint
    start = source.initializers, source.named_tables
    return str(reference.ask("load", files.kind, str(files.graph), checkpoint, source.tags, shapes, *start))


def _cells(difference: Difference) -> tuple[str, str]:
    agreement = "NaN on both sides" if difference.nans else "ok"
    return "" if difference.largest is None else f"{difference.largest:.3g}", difference.detail or agreement


def _find_culprit(
    call: Call,
    reference: Reference,
    feeds: Mapping[str, np.ndarray],
    differ: Callable[[np.ndarray, np.ndarray], Difference],
) -> dict[str, Any] | None:
    """A node in a function cannot be fetched, so both sides run a copy of the graph with its calls inlined.

    Each node is fetched alone, which leaves what comes before it fused as in the whole model.
    """
    import tempfile

    from tensorkiln.cli.bisection import first_divergence
    from tensorkiln.cli.reference import TensorFlowRefusal
    from tensorkiln.formats.tensorflow.importing.linking import split_name

    details: dict[str, str] = {}
    with tempfile.TemporaryDirectory(prefix="tensorkiln-") as folder:
        listed = reference.ask("flatten", call.fetches, list(feeds), flat := str(Path(folder, "graph.pb")))
        model = with_graph(call.model, Path(flat))
    tensors = {name: outputs for name, _, _, outputs in listed}

    def diverges(name: str) -> bool | None:
        if not tensors[name]:
            return None
        try:
            pairs = zip(reference.run(tensors[name], feeds), model.run(tensors[name], feeds), strict=True)
        except (TensorFlowRefusal, errors.InvalidArgumentError):  # it is in a branch that is not taken
            return None
        details[name] = next(filter(None, (differ(ours, theirs).detail for theirs, ours in pairs)), "")
        return bool(details[name])

    ends = [split_name(fetch)[0] for fetch in call.fetches]
    name = first_divergence({name: sources for name, _, sources, _ in listed}, ends, diverges)
    return next(({"node": text, "detail": details[each]} for each, text, _, _ in listed if each == name), None)
