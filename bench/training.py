"""Time a compiled training step of an MLP and of a small CNN, beside `tf.function`'s, in one process."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np
import tensorflow as tf

import tensorkiln as tk
from harness import Options, Table, time_calls

Tensor = tk.Tensor | tf.Tensor
RATE = 0.01


class Network(NamedTuple):
    """A kernel of rank 4 is a convolution with ReLU and 2 x 2 max pooling, and one of rank 2 a dense layer."""

    batch: tuple[int, ...]
    kernels: Sequence[tuple[int, ...]]


NETWORKS = {
    "MLP 784-256-128-10, batch 64": Network((64, 784), [(784, 256), (256, 128), (128, 10)]),
    "CNN 16-32 on 28 x 28, batch 32": Network((32, 28, 28, 1), [(3, 3, 1, 16), (3, 3, 16, 32), (1568, 10)]),
}


def training_step(library: ModuleType, network: Network, **options: bool) -> Callable[[], float]:
    """Stochastic gradient descent on the cross entropy of one batch. Every library starts from the same weights."""
    random = np.random.default_rng(0)
    kernels = [random.normal(0, math.prod(shape[:-1]) ** -0.5, shape).astype(np.float32) for shape in network.kernels]
    layers = [(library.Variable(kernel), library.Variable(library.zeros(kernel.shape[-1:]))) for kernel in kernels]
    weights = [variable for layer in layers for variable in layer]
    inputs = library.constant(random.random(network.batch, np.float32))
    targets = library.constant(random.integers(0, 10, network.batch[0], np.int32))

    def loss(x: Tensor, labels: Tensor) -> Tensor:
        for kernel, bias in layers:
            if len(kernel.shape) == 4:
                x = library.nn.bias_add(library.nn.conv2d(x, kernel, 1, "SAME"), bias)
                x = library.nn.max_pool2d(library.nn.relu(x), 2, 2, "VALID")
            else:
                x = library.nn.bias_add(library.reshape(x, [-1, kernel.shape[0]]) @ kernel, bias)
                x = x if kernel is layers[-1][0] else library.nn.relu(x)
        return library.reduce_mean(library.nn.sparse_softmax_cross_entropy_with_logits(labels, x))

    def step(x: Tensor, labels: Tensor) -> Tensor:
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


def measure(options: Options) -> Table:
    table = Table(["Step", "tensorkiln", "`tf.function`", "with `jit_compile`"])
    for name, network in NETWORKS.items():
        steps = [training_step(tk, network), training_step(tf, network), training_step(tf, network, jit_compile=True)]
        ours, theirs = ([step() for _ in range(5)] for step in steps[:2])
        if not np.allclose(ours, theirs, rtol=1e-3):
            table.faults.append(f"{name}: the losses are {ours}, and TensorFlow's {theirs}")
        table.rows.append([name, *(1e3 * seconds for seconds in time_calls(steps, options))])
    return table
