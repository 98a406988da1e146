"""Activations, convolution, pooling and losses, with the names and arguments of `tf.nn`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln.eager import arithmetic, arrays
from tensorkiln.eager.arithmetic import sigmoid, tanh
from tensorkiln.eager.operations import apply
from tensorkiln.eager.recording import convert, dtype_in
from tensorkiln.eager.tensors import Tensor, TensorLike, misuse
from tensorkiln.ir.graph import Attrs

__all__ = [
    "avg_pool",
    "avg_pool2d",
    "bias_add",
    "conv2d",
    "dropout",
    "elu",
    "embedding_lookup",
    "gelu",
    "l2_loss",
    "leaky_relu",
    "log_softmax",
    "max_pool",
    "max_pool2d",
    "relu",
    "relu6",
    "sigmoid",
    "sigmoid_cross_entropy_with_logits",
    "silu",
    "softmax",
    "softmax_cross_entropy_with_logits",
    "softplus",
    "sparse_softmax_cross_entropy_with_logits",
    "tanh",
    "top_k",
]


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def relu(features: TensorLike, name: str | None = None) -> Tensor:
    """`max(x, 0)`."""
    return apply("Relu", features)


def relu6(features: TensorLike, name: str | None = None) -> Tensor:
    """`min(max(x, 0), 6)`."""
    return apply("Relu6", features)


def leaky_relu(features: TensorLike, alpha: float = 0.2, name: str | None = None) -> Tensor:
    """`x` where it is positive, and `alpha * x` elsewhere."""
    return apply("LeakyRelu", features, alpha=alpha)


def elu(features: TensorLike, name: str | None = None) -> Tensor:
    """`x` where it is positive, and `exp(x) - 1` elsewhere."""
    return apply("Elu", features)


def softplus(features: TensorLike, name: str | None = None) -> Tensor:
    """`log(1 + exp(x))`."""
    return apply("Softplus", features)


def silu(features: TensorLike, beta: TensorLike = 1.0) -> Tensor:
    """`x * sigmoid(beta * x)`."""
    x = convert(features)
    return x * sigmoid(beta * x)


def gelu(features: TensorLike, approximate: bool = False, name: str | None = None) -> Tensor:
    """`x` times the normal distribution function of `x`, or its approximation by `tanh`."""
    x = convert(features)
    if approximate:
        return 0.5 * x * (1.0 + tanh(0.7978845608028654 * (x + 0.044715 * x * arithmetic.square(x))))
    return 0.5 * x * apply("Erfc", x * -0.7071067811865476)


def softmax(logits: TensorLike, axis: int | None = None, name: str | None = None) -> Tensor:
    """`exp(x) / sum(exp(x))` along an axis, by default the last."""
    return _along("Softmax", convert(logits), axis)


def log_softmax(logits: TensorLike, axis: int | None = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return _along("LogSoftmax", convert(logits), axis)


def _along(op: str, x: Tensor, axis: int | None) -> Tensor:
    """The op works on the last axis, so another one is swapped with that."""
    if axis is None or axis == -1 or axis + 1 == x.ndim:
        return apply(op, x)
    swapped: TensorLike
    if x.ndim is None:
        axes = arithmetic.all_axes(x)
        swapped = arrays.where(axes == axes[axis], axes[-1], arrays.where(axes == axes[-1], axes[axis], axes))
    elif -x.ndim <= axis < x.ndim:
        swapped = list(range(x.ndim))
        swapped[axis], swapped[-1] = swapped[-1], swapped[axis]
    else:
        raise misuse(f"a tensor of rank {x.ndim} has no axis {axis}")
    return arrays.transpose(apply(op, arrays.transpose(x, swapped)), swapped)


def bias_add(value: TensorLike, bias: TensorLike, data_format: str | None = None, name: str | None = None) -> Tensor:
    """Add a vector along the channels: the last axis, or the second if the format starts with NC."""
    return apply("BiasAdd", value, bias, data_format="NCHW" if (data_format or "").startswith("NC") else "NHWC")


def conv2d(
    input: TensorLike,
    filters: TensorLike,
    strides: int | Sequence[int],
    padding: str | Sequence[Sequence[int]],
    data_format: str | None = "NHWC",
    dilations: int | Sequence[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """`filters` is (height, width, in, out). `padding` is SAME, VALID, or a pair (before, after) for each axis."""
    steps = _for_each_axis(data_format, strides=strides, dilations=1 if dilations is None else dilations)
    return apply("Conv2D", input, filters, **steps, **_padding(padding))


def max_pool2d(
    input: TensorLike,
    ksize: int | Sequence[int],
    strides: int | Sequence[int],
    padding: str | Sequence[Sequence[int]],
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """The greatest element of each window."""
    return apply("MaxPool", input, **_for_each_axis(data_format, ksize=ksize, strides=strides), **_padding(padding))


def avg_pool2d(
    input: TensorLike,
    ksize: int | Sequence[int],
    strides: int | Sequence[int],
    padding: str,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """The mean of each window, not counting the padding."""
    return apply("AvgPool", input, **_for_each_axis(data_format, ksize=ksize, strides=strides), **_padding(padding))


max_pool, avg_pool = max_pool2d, avg_pool2d


def _for_each_axis(data_format: str | None, **given: int | Sequence[int]) -> Attrs:
    """The format, and attributes with a number for each of its axes, from one for all of space or one for each."""
    attrs: Attrs = {"data_format": data_format or "NHWC"}
    for name, value in given.items():
        numbers = np.ravel(value).tolist()
        if len(numbers) in (1, 2):
            height, width = numbers[0], numbers[-1]
            numbers = [1, 1, height, width] if data_format == "NCHW" else [1, height, width, 1]
        attrs[name] = tuple(numbers)
    return attrs


def _padding(padding: str | Sequence[Sequence[int]]) -> Attrs:
    if isinstance(padding, str):
        return {"padding": padding.upper()}
    return {"padding": "EXPLICIT", "explicit_paddings": tuple(amount for pair in padding for amount in pair)}


def embedding_lookup(params: TensorLike, ids: TensorLike, name: str | None = None) -> Tensor:
    """The rows of `params` at `ids`."""
    return arrays.gather(params, ids)


def top_k(input: TensorLike, k: TensorLike = 1, sorted: bool = True, name: str | None = None) -> TopK:
    """The `values` and `indices` of the greatest elements along the last axis."""
    return TopK(*apply("TopKV2", input, k, sorted=sorted))


def dropout(
    x: TensorLike, rate: TensorLike, noise_shape: TensorLike = None, seed: int | None = None, name: str | None = None
) -> Tensor:
    """Zero each element with the probability `rate`, and scale the others so that the mean stays.

    Along an axis where `noise_shape` has the size 1, the elements are kept or dropped together.
    """
    if isinstance(rate, int | float) and not 0 <= rate < 1:
        raise misuse(f"rate is {rate}; give a probability below 1")
    x = convert(x)
    seeds = {} if seed is None else {"seed": seed, "seed2": 1}  # two zeros would mean no seed
    draws = apply("RandomUniform", arrays.shape(x) if noise_shape is None else noise_shape, dtype=x.dtype, **seeds)
    return arrays.where(draws >= rate, x / (1 - rate), 0)


def l2_loss(t: TensorLike, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return apply("L2Loss", t)


def softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, axis: int = -1, name: str | None = None
) -> Tensor:
    """The cross entropy between the distributions `labels` and `softmax(logits)` along an axis."""
    logs = log_softmax(logits, axis)
    return -arithmetic.reduce_sum(arithmetic.cast(labels, logs.dtype) * logs, axis)


def sparse_softmax_cross_entropy_with_logits(labels: TensorLike, logits: TensorLike, name: str | None = None) -> Tensor:
    """The same for labels that are the numbers of classes, which lie along the last axis of `logits`."""
    labels, logits = convert(labels), convert(logits)
    if logits.ndim == 2:
        return apply("SparseSoftmaxCrossEntropyWithLogits", logits, labels).loss
    rows = arrays.reshape(logits, [-1, arrays.shape(logits)[-1]])
    losses = apply("SparseSoftmaxCrossEntropyWithLogits", rows, arrays.reshape(labels, [-1])).loss
    return arrays.reshape(losses, arrays.shape(labels))


def sigmoid_cross_entropy_with_logits(labels: TensorLike, logits: TensorLike, name: str | None = None) -> Tensor:
    """The cross entropy between each label and `sigmoid` of its logit."""
    x = convert(logits, dtype_in(labels))
    is_positive = x >= 0  # selecting, unlike relu and abs, has the right gradient at 0
    tail = apply("Log1p", arithmetic.exp(arrays.where(is_positive, -x, x)))
    return arrays.where(is_positive, x, 0) - x * labels + tail
