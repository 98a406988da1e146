"""Time cached eager ops and calls of traced functions on small tensors, beside TensorFlow's, in one process.

python bench/eager.py
"""

from __future__ import annotations

import os
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import tensorkiln as tk

CALLS, ROUNDS = 20, 100  # rounds so short that some escape every interruption


def cases(library: Any) -> dict[str, Callable[[], object]]:
    x = library.constant(np.random.default_rng(0).random((8, 8), np.float32))
    variable = library.Variable(x)
    layer = library.function(lambda a: library.nn.relu(a @ variable + 1.0))

    def loss() -> Any:
        hidden = x
        for _ in range(3):
            hidden = library.tanh(hidden @ variable + 1.0)
        return library.reduce_mean(hidden * hidden)

    return {
        "raw_ops.AddV2(x=x, y=x)": lambda: library.raw_ops.AddV2(x=x, y=x),
        "add(x, x)": lambda: library.add(x, x),
        "x * x": lambda: x * x,
        "x * 2.0": lambda: x * 2.0,
        "matmul(x, x)": lambda: library.matmul(x, x),
        "nn.relu(x)": lambda: library.nn.relu(x),
        "reduce_sum(x, 1)": lambda: library.reduce_sum(x, 1),
        "reshape(x, [4, 16])": lambda: library.reshape(x, [4, 16]),
        "concat([x, x], 0)": lambda: library.concat([x, x], 0),
        "x[1:3]": lambda: x[1:3],
        "variable.assign_add(x)": lambda: variable.assign_add(x),
        "a traced dense layer": lambda: layer(x),
        "an eager gradient of three layers": lambda: gradient(library, loss, variable),
    }


def gradient(library: Any, loss: Callable[[], Any], variable: Any) -> Any:
    if library is tk:
        return tk.grad(loss, variables=variable)()
    with library.GradientTape() as tape:
        value = loss()
    return tape.gradient(value, variable)


def microseconds(*calls: Callable[[], object]) -> list[float]:
    """The best round of each. The rounds alternate, so that both meet the same load."""
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(ROUNDS)]
    return [1e6 * min(times) / CALLS for times in zip(*rounds, strict=True)]


def main() -> None:
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="", NO_GCE_CHECK="true")
    import tensorflow as tf

    print("| Call | tensorkiln (µs) | TensorFlow (µs) |\n| --- | --- | --- |")
    for (name, ours), theirs in zip(cases(tk).items(), cases(tf).values(), strict=True):
        print(f"| `{name}` | " + " | ".join(f"{time:.1f}" for time in microseconds(ours, theirs)) + " |")


if __name__ == "__main__":
    main()
