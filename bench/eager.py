"""Time cached eager ops and calls of traced functions on small tensors, beside TensorFlow's, in one process."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType

import numpy as np
import tensorflow as tf

import tensorkiln as tk
from harness import Options, Table, time_calls


def cases(library: ModuleType) -> dict[str, Callable[[], object]]:
    x = library.constant(np.random.default_rng(0).random((8, 8), np.float32))
    variable = library.Variable(x)
    layer = library.function(lambda a: library.nn.relu(a @ variable + 1.0))

    def loss() -> object:
        hidden = x
        for _ in range(3):
            hidden = library.tanh(hidden @ variable + 1.0)
        return library.reduce_mean(hidden * hidden)

    def gradient() -> object:
        if library is tk:
            return tk.grad(loss, variables=variable)()
        with tf.GradientTape() as tape:
            value = loss()
        return tape.gradient(value, variable)

    return {
        "`x * x`": lambda: x * x,
        "`matmul(x, x)`": lambda: library.matmul(x, x),
        "`reduce_sum(x, 1)`": lambda: library.reduce_sum(x, 1),
        "`x[1:3]`": lambda: x[1:3],
        "`variable.assign_add(x)`": lambda: variable.assign_add(x),
        "a traced dense layer": lambda: layer(x),
        "an eager gradient of three layers": gradient,
    }


def measure(options: Options) -> Table:
    table = Table(["Call", "tensorkiln", "TensorFlow"])
    for (name, ours), theirs in zip(cases(tk).items(), cases(tf).values(), strict=True):
        table.rows.append([name, *(1e6 * each for each in time_calls([ours, theirs], options.for_short_calls()))])
    return table
