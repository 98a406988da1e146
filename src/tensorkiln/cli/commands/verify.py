"""`tensorkiln verify`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from tensorkiln import errors
from tensorkiln.cli.calls import open_call
from tensorkiln.cli.inputs import gather_inputs
from tensorkiln.cli.options import InputOptions, Json, ModelOptions, RunOptions, with_groups
from tensorkiln.cli.terminal import note, progress, say, show_json, show_table, show_type

if TYPE_CHECKING:
    from tensorkiln.diagnosis.verification import Difference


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
    from tensorkiln.diagnosis.verification import Verification
    from tensorkiln.formats.tensorflow.reference.process import start_tensorflow

    with progress("Loading"):
        call = open_call(options, running, given.seed)
    inputs, culprit = gather_inputs(call, given, random_if_none=True), None
    with progress("Running in tensorkiln"):
        ours = call.labelled(call.bind(inputs)())
    with start_tensorflow(python or sys.executable, tensorflow_defaults) as tensorflow:
        with progress("Running in TensorFlow"):
            verification = Verification(call, inputs, tensorflow, rtol, atol)
            version, differences = verification.tensorflow_version, verification.differences(ours)
        agrees = all(each.agrees for each in differences.values())
        if not agrees:
            try:
                with progress("Looking for the first node that diverges"):
                    culprit = verification.first_divergence()
            except errors.Error as problem:
                note(f"the nodes cannot be compared one by one: {problem}")

    if as_json:
        show_json(
            {"agrees": agrees, "tensorflow_version": version, "outputs": differences, "first_divergence": culprit}
        )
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
            say(f"The first to diverge is {culprit.node}: {culprit.detail}.")
    if not agrees:
        raise typer.Exit(1)


def _cells(difference: Difference) -> tuple[str, str]:
    agreement = "NaN on both sides" if difference.nans else "ok"
    return "" if difference.largest is None else f"{difference.largest:.3g}", difference.detail or agreement
