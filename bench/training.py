"""Time a compiled training step of an MLP and of a small CNN, beside `tf.function`'s, in one process.

chrt -r 5 python bench/training.py
"""

from __future__ import annotations

import math
import os
import statistics
import time
import timeit
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import tensorkiln as tk

CALLS, ROUNDS, RATE = 10, 7, 0.01
PAUSE = 0.02  # seconds, for the other library's threads to stop spinning


class Network(NamedTuple):
    """A kernel of rank 4 is a convolution with ReLU and 2 x 2 max pooling, and one of rank 2 a dense layer."""

    batch: tuple[int, ...]
    kernels: Sequence[tuple[int, ...]]


NETWORKS = {
    "MLP 784-256-128-10, batch 64": Network((64, 784), [(784, 256), (256, 128), (128, 10)]),
    "CNN 16-32 on 28 x 28, batch 32": Network((32, 28, 28, 1), [(3, 3, 1, 16), (3, 3, 16, 32), (1568, 10)]),
}


def training_step(library: Any, network: Network, **options: Any) -> Callable[[], float]:
    """Stochastic gradient descent on the cross entropy of one batch. Every library starts from the same weights."""
    random = np.random.default_rng(0)
    kernels = [random.normal(0, math.prod(shape[:-1]) ** -0.5, shape).astype(np.float32) for shape in network.kernels]
    layers = [(library.Variable(kernel), library.Variable(library.zeros(kernel.shape[-1:]))) for kernel in kernels]
    weights = [variable for layer in layers for variable in layer]
    inputs = library.constant(random.random(network.batch, np.float32))
    targets = library.constant(random.integers(0, 10, network.batch[0], np.int32))

    def loss(x: Any, labels: Any) -> Any:
        for kernel, bias in layers:
            if len(kernel.shape) == 4:
                x = library.nn.bias_add(library.nn.conv2d(x, kernel, 1, "SAME"), bias)
                x = library.nn.max_pool2d(library.nn.relu(x), 2, 2, "VALID")
            else:
                x = library.nn.bias_add(library.reshape(x, [-1, kernel.shape[0]]) @ kernel, bias)
                x = x if kernel is layers[-1][0] else library.nn.relu(x)
        return library.reduce_mean(library.nn.sparse_softmax_cross_entropy_with_logits(labels, x))

    def step(x: Any, labels: Any) -> Any:
        if library is tk:
            value, gradients = tk.value_and_grad(loss, variables=weights)(x, labels)
        else:
            with library.GradientTape() as tape:
                value = loss(x, labels)
            gradients = tape.gradient(value, weights)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.assign_sub(RATE * gradient)
        return value

    compiled = library.function(step, **options)
    return lambda: float(compiled(inputs, targets))


def milliseconds(step: Callable[[], float]) -> float:
    time.sleep(PAUSE)
    return 1e3 * timeit.timeit(step, number=CALLS) / CALLS


def main() -> None:
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="", NO_GCE_CHECK="true")
    import tensorflow as tf

    print("| Step | tensorkiln (ms) | `tf.function` (ms) | with `jit_compile` (ms) |\n| --- | --- | --- | --- |")
    for name, network in NETWORKS.items():
        steps = [training_step(tk, network), training_step(tf, network), training_step(tf, network, jit_compile=True)]
        losses = [[step() for _ in range(5)] for step in steps]
        np.testing.assert_allclose(losses[0], losses[1], rtol=1e-3)
        rounds = [list(map(milliseconds, steps)) for _ in range(ROUNDS)]
        print(
            f"| {name} | " + " | ".join(f"{statistics.median(times):.2f}" for times in zip(*rounds, strict=True)) + " |"
        )


if __name__ == "__main__":
    main()
