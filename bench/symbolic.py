"""Time code for any batch size against code for the sizes of the call."""

from __future__ import annotations

import functools

import tensorkiln as tk
from harness import Options, Table, read_arrays, time_calls


def measure(options: Options) -> Table:
    table = Table(["Model", "Specialised, ms", "Symbolic, ms", "Ratio"])
    for folder in options.models(options.zoo):
        inputs = read_arrays(folder / "inputs.npz", options.batch)
        models = [
            tk.load(folder / "model", threads=options.threads, symbolic=symbolic, cache=False)
            for symbolic in (False, True)
        ]
        fixed, general = time_calls([functools.partial(model, **inputs) for model in models], options)
        table.rows.append([f"`{folder.name}`", 1e3 * fixed, 1e3 * general, general / fixed])
    return table
