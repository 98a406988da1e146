"""Time each model on a device and on our CPU, and check its answer. Copies to and from the device count."""

from __future__ import annotations

import contextlib
import functools

import tensorkiln as tk
from harness import Options, Table, is_right, read_arrays, time_calls


def measure(options: Options) -> Table:
    devices = (options.device, "CPU:0")
    table = Table(["Model", *(f"`{device}`, ms" for device in devices)])
    with tk.connect(options.ray) if options.ray else contextlib.nullcontext():
        for folder in options.models(options.zoo):
            inputs = read_arrays(folder / "inputs.npz", options.batch)
            expected = read_arrays(folder / "outputs.npz", options.batch)["y"]
            models = [tk.load(folder / "model", device=name, require_native=True, cache=False) for name in devices]
            calls = [functools.partial(model, **inputs) for model in models]
            table.rows.append([f"`{folder.name}`", *(1e3 * seconds for seconds in time_calls(calls, options))])
            for device, call in zip(devices, calls, strict=True):
                if not is_right(call()["y"], expected):
                    table.faults.append(f"{folder.name} is wrong on {device}")
    return table
