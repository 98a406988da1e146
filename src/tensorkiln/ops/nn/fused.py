"""Ops that TensorFlow's graph optimisers make out of several. They are taken apart, and fused again by the compiler."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from tensorkiln import primitives as p
from tensorkiln.errors import UnimplementedError
from tensorkiln.ops.array.padding import mirror_pad
from tensorkiln.ops.core.registry import DEFINITIONS, tf_op
from tensorkiln.ops.image.resizing import resize_bilinear
from tensorkiln.ops.math.products import mat_mul
from tensorkiln.ops.nn.activations import bias_add, elu, leaky_relu, relu, relu6
from tensorkiln.ops.nn.convolutions import Convolution
from tensorkiln.ops.nn.normalization import normalize
from tensorkiln.ops.nn.windows import NHWC, DataFormat, Ints
from tensorkiln.primitives import Tensor, Tensors


def _exact_gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + p.erf(x * math.sqrt(0.5)))


def _approximate_gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + p.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def _finish(
    x: Tensor, layout: DataFormat, arguments: Tensors, fused_ops: Sequence[str], epsilon: float, alpha: float
) -> Tensor:
    """Apply the ops that `fused_ops` names, each of which takes the next few arguments."""
    steps: dict[str, tuple[int, Callable[..., Tensor]]] = {
        "BiasAdd": (1, functools.partial(bias_add, data_format=layout.data_format)),
        "FusedBatchNorm": (4, functools.partial(normalize, epsilon=epsilon, axis=layout.channel_axis)),
        "Add": (1, p.add),
        "Relu": (0, relu),
        "Relu6": (0, relu6),
        "Elu": (0, elu),
        "LeakyRelu": (0, functools.partial(leaky_relu, alpha=alpha)),
        "Tanh": (0, p.tanh),
        "Sigmoid": (0, p.logistic),
        "GeluExact": (0, _exact_gelu),
        "GeluApproximate": (0, _approximate_gelu),
    }
    p.require(bool(fused_ops), "fused_ops must not be empty")
    p.require(set(fused_ops) <= set(steps), "the fusion {} is not supported", fused_ops, error=UnimplementedError)
    wanted = sum(steps[name][0] for name in fused_ops)
    p.require(len(arguments) == wanted, "the fusion {} takes {} arguments, not {}", fused_ops, wanted, len(arguments))
    for name in fused_ops:
        count, step = steps[name]
        x, arguments = step(x, *arguments[:count]), arguments[count:]
    return x


@tf_op("_FusedMatMul")
def fused_mat_mul(
    a: Tensor,
    b: Tensor,
    arguments: Tensors,
    *,
    transpose_a: bool,
    transpose_b: bool,
    fused_ops: Sequence[str],
    epsilon: float,
    leakyrelu_alpha: float,
) -> Tensor:
    product = mat_mul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return _finish(product, DataFormat("CHANNELS_LAST", 2), arguments, fused_ops, epsilon, leakyrelu_alpha)


def _define_convolution(name: str, depthwise: bool) -> None:
    @tf_op(name)
    def fused_conv_2d(
        x: Tensor,
        filter: Tensor,
        arguments: Tensors,
        host_arguments: Tensors = (),
        *,
        strides: Ints,
        padding: str,
        data_format: str,
        dilations: Ints,
        fused_ops: Sequence[str],
        epsilon: float,
        leakyrelu_alpha: float,
        explicit_paddings: Ints = (),
        filter_format: str = "HWIO",
    ) -> Tensor:
        is_plain = filter_format == "HWIO" and not host_arguments
        p.require(is_plain, "only the form with an HWIO filter and no host_args is supported", error=UnimplementedError)
        conv = Convolution(DataFormat(data_format, 4), strides, padding, dilations, explicit_paddings, depthwise)
        return _finish(conv.forward(x, filter), conv.layout, arguments, fused_ops, epsilon, leakyrelu_alpha)


_define_convolution("_FusedConv2D", depthwise=False)
_define_convolution("_FusedDepthwiseConv2dNative", depthwise=True)


@tf_op("FusedPadConv2D")
def pad_and_convolve(x: Tensor, paddings: Tensor, filter: Tensor, *, mode: str, strides: Ints, padding: str) -> Tensor:
    return Convolution(NHWC, strides, padding).forward(mirror_pad(x, paddings, mode=mode), filter)


@tf_op("FusedResizeAndPadConv2D")
def resize_pad_and_convolve(
    x: Tensor,
    size: Tensor,
    paddings: Tensor,
    filter: Tensor,
    *,
    resize_align_corners: bool,
    mode: str,
    strides: Ints,
    padding: str,
) -> Tensor:
    resized = p.convert(resize_bilinear(x, size, align_corners=resize_align_corners, half_pixel_centers=False), x.dtype)
    return pad_and_convolve(resized, paddings, filter, mode=mode, strides=strides, padding=padding)


@tf_op("_UnaryOpsComposition")
def unary_ops_composition(x: Tensor, *, op_names: Sequence[str]) -> Tensor:
    for name in op_names:
        definition = DEFINITIONS.get(name)
        if not definition or definition.host_reason or definition.signature.attrs.keys() != {"T"}:
            raise UnimplementedError(f"{name} cannot be part of a composition")
        p.require(len(definition.signature.inputs) == len(definition.signature.outputs) == 1, "{} is not unary", name)
        (x,) = definition([x], {"T": x.dtype})
    return x
