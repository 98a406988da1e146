"""`tensorkiln run`."""

from __future__ import annotations

from typing import Annotated

import numpy as np
import typer

from tensorkiln import errors
from tensorkiln.cli.calls import open_call
from tensorkiln.cli.inputs import gather_inputs, missing_inputs
from tensorkiln.cli.options import InputOptions, ModelOptions, RunOptions, with_groups, writable
from tensorkiln.cli.terminal import progress, say, show_type
from tensorkiln.cli.values import write_arrays
from tensorkiln.ir.dtypes import is_bfloat16

_MOST_VALUES_SHOWN, _LONGEST_STRING_SHOWN = 40, 60


@with_groups
def run(
    options: ModelOptions,
    given: InputOptions,
    running: RunOptions,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write the outputs to a .npz or .npy file.")
    ] = None,
) -> None:
    """Run a model once, and print or save its outputs."""
    place = writable(output) if output else None
    if place and not place.file_name.lower().endswith((".npz", ".npy")):
        raise errors.InvalidArgumentError(f"--output is '{place}'; give a name that ends in .npz or .npy")
    with progress("Loading"):
        call = open_call(options, running, given.seed)
    inputs = gather_inputs(call, given)
    if not inputs and (missing := missing_inputs(call, inputs)) and not call.constants:
        listed = " ".join(f"--input {key}=VALUE" for key in missing)
        raise errors.InvalidArgumentError(f"the model needs inputs; give {listed}, or --random")
    with progress("Compiling and running"):
        results = call.labelled(call.bind(inputs)())
    if place:
        write_arrays(place, results)
        return
    for name, array in results.items():
        _summarise(name, array)


def _summarise(name: str, array: np.ndarray) -> None:
    heading = f"{name}: {show_type(array.dtype.name, array.shape)}"
    if is_bfloat16(array.dtype):
        array = array.astype(np.float32)
    if array.size > _MOST_VALUES_SHOWN and array.dtype.kind in "iuf":
        with np.errstate(all="ignore"):
            heading += f"  min {array.min():.6g}, mean {array.mean(dtype=np.float64):.6g}, max {array.max():.6g}"
    say(heading, "bold")
    text = np.array2string(array, 116, 6, threshold=_MOST_VALUES_SHOWN, formatter={"object": _show_string})
    for line in text.splitlines():
        say(f"  {line}".rstrip())


def _show_string(string: object) -> str:
    assert isinstance(string, bytes)
    try:
        text: str | bytes = string.decode()
    except UnicodeDecodeError:
        text = string
    return repr(text[:_LONGEST_STRING_SHOWN]) + ("..." if len(text) > _LONGEST_STRING_SHOWN else "")
