"""Biases, activations and their gradients."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ops.array.operands import along
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import widen
from tensorkiln.ops.nn.windows import DataFormat
from tensorkiln.primitives import Tensor

_SELU_SCALE = 1.0507009873554804934193349852946
_SELU_SCALE_ALPHA = 1.7580993408473768599402175208123


def _bias_axis(x: Tensor, data_format: str) -> int:
    p.require(x.rank >= 2, "the input must have at least two axes, not shape {}", x.shape)
    return DataFormat(data_format, x.rank).channel_axis


@tf_op("BiasAdd", "BiasAddV1")
def bias_add(value: Tensor, bias: Tensor, *, data_format: str = "NHWC") -> Tensor:
    axis = _bias_axis(value, data_format)
    if bias.rank == 1 and isinstance(bias.shape[0], int):
        value = p.with_shape(value, p.replaced(value.shape, axis, bias.shape[0]), "an input, to match the bias,")
    return value + along(bias, value, axis, "a bias")


@tf_op("BiasAddGrad")
def bias_add_grad(gradients: Tensor, *, data_format: str) -> Tensor:
    return p.reduce_sum(gradients, set(range(gradients.rank)) - {_bias_axis(gradients, data_format)})


@tf_op("Relu")
def relu(x: Tensor) -> Tensor:
    return p.maximum(x, 0)


@tf_op("Relu6")
def relu6(x: Tensor) -> Tensor:
    return p.clip(x, 0, 6)


@tf_op("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return p.select(x > 0, x, x * alpha)


@tf_op("Elu")
def elu(x: Tensor) -> Tensor:
    return p.select(x < 0, p.expm1(x), x)


@tf_op("Selu")
def selu(x: Tensor) -> Tensor:
    return p.select(x < 0, _SELU_SCALE_ALPHA * p.expm1(x), _SELU_SCALE * x)


@tf_op("Softplus")
def softplus(x: Tensor) -> Tensor:
    wide = widen(x)
    # The exponent is never positive, so exp cannot overflow.
    return p.convert(p.maximum(wide, 0) + p.log1p(p.exp(-abs(wide))), x.dtype)


@tf_op("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (abs(x) + 1)


def _like(gradients: Tensor, x: Tensor) -> Tensor:
    return p.with_shape(gradients, x.shape, "gradients")


@tf_op("ReluGrad")
def relu_grad(gradients: Tensor, x: Tensor) -> Tensor:
    # A product, as in TensorFlow: a gradient that is not finite gives NaN where the unit is off.
    return _like(gradients, x) * p.convert(x > 0, x.dtype)


@tf_op("Relu6Grad")
def relu6_grad(gradients: Tensor, x: Tensor) -> Tensor:
    return _like(gradients, x) * p.convert((x > 0) & (x < 6), x.dtype)


@tf_op("LeakyReluGrad")
def leaky_relu_grad(gradients: Tensor, x: Tensor, *, alpha: float) -> Tensor:
    gradients = _like(gradients, x)
    return p.select(x > 0, gradients, gradients * alpha)


@tf_op("EluGrad")
def elu_grad(gradients: Tensor, y: Tensor) -> Tensor:
    gradients = _like(gradients, y)
    return p.select(y < 0, (y + 1) * gradients, gradients)


@tf_op("SeluGrad")
def selu_grad(gradients: Tensor, y: Tensor) -> Tensor:
    return _like(gradients, y) * p.select(y >= 0, _SELU_SCALE, y + _SELU_SCALE_ALPHA)


@tf_op("SoftplusGrad")
def softplus_grad(gradients: Tensor, x: Tensor) -> Tensor:
    return _like(gradients, x) / (p.exp(-x) + 1)


@tf_op("SoftsignGrad")
def softsign_grad(gradients: Tensor, x: Tensor) -> Tensor:
    divisor = abs(x) + 1
    return _like(gradients, x) / (divisor * divisor)
