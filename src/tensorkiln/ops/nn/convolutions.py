"""TensorFlow's convolution ops: plain, grouped and depthwise, in one to three dimensions, with their gradients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_rank, shape_from
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.nn.convolving import convolve, filter_gradient, input_gradient
from tensorkiln.ops.nn.windows import DataFormat, Ints, Windows, place_windows
from tensorkiln.primitives import Dims, Tensor


@dataclass(frozen=True)
class Convolution:
    """A convolution as an op's attributes describe it. Its methods take and return tensors in the op's data format."""

    layout: DataFormat
    strides: Ints
    padding: str
    dilations: Ints | None = None
    explicit_paddings: Ints = ()
    depthwise: bool = False

    def _plan(self, input_shape: Dims, filter_shape: Dims) -> tuple[Windows, int, Dims]:
        """The windows, the number of groups, and the filter's shape as a grouped kernel."""
        layout = self.layout
        p.require(len(filter_shape) == layout.rank, "the filter must have rank {}: {}", layout.rank, filter_shape)
        *taps, inputs, outputs = filter_shape
        windows = place_windows(
            input_shape[1:-1],
            taps,
            layout.spatial(self.strides, "strides"),
            layout.margins(self.padding, self.explicit_paddings),
            layout.spatial(self.dilations, "dilations") if self.dilations else None,
        )
        channels = input_shape[-1]
        mismatch = "an input with {} channels does not match a filter of shape {}"
        p.require(inputs >= 1, mismatch, channels, filter_shape)
        if self.depthwise:
            p.require(sizes.equal(channels, inputs), mismatch, channels, filter_shape)
            return windows, p.static(inputs), (*taps, 1, p.static(inputs) * outputs)
        groups = 1 if p.decide(sizes.equal(channels, inputs)) else p.static(channels // inputs)
        p.require(groups >= 1 and sizes.equal(channels, groups * inputs), mismatch, channels, filter_shape)
        p.require(sizes.equal(outputs % groups, 0), "{} outputs do not divide into {} groups", outputs, groups)
        return windows, groups, filter_shape

    def _gradients(self, gradients: Tensor, windows: Windows, batch: Dim, outputs: Dim) -> Tensor:
        return windows.one_each(self.layout.channels_last(gradients, "out_backprop"), batch, outputs, "out_backprop")

    def forward(self, x: Tensor, filter: Tensor) -> Tensor:
        x = self.layout.channels_last(x)
        windows, groups, kernel_shape = self._plan(x.shape, filter.shape)
        return self.layout.restore(convolve(x, p.reshape(filter, kernel_shape), windows, groups))

    def backprop_input(self, input_shape: Dims, filter: Tensor, gradients: Tensor) -> Tensor:
        shape = self.layout.ordered(input_shape, "input_sizes")
        windows, groups, kernel_shape = self._plan(shape, filter.shape)
        batch = p.common_dims([shape[:1], gradients.shape[:1] or shape[:1]])[0]
        p.require(sizes.equal(batch, shape[0]), "input_sizes {} has another batch than out_backprop", input_shape)
        gradients = self._gradients(gradients, windows, batch, kernel_shape[-1])
        return self.layout.restore(input_gradient(gradients, p.reshape(filter, kernel_shape), windows, groups))

    def backprop_filter(self, x: Tensor, filter_shape: Dims, gradients: Tensor) -> Tensor:
        x = self.layout.channels_last(x)
        windows, groups, kernel_shape = self._plan(x.shape, filter_shape)
        gradients = self._gradients(gradients, windows, x.shape[0], kernel_shape[-1])
        return p.reshape(filter_gradient(x, gradients, windows, groups), filter_shape)


def _backprop_input(conv: Convolution, input_sizes: Tensor, filter: Tensor, gradients: Tensor) -> Tensor:
    shape = shape_from(input_sizes, "input_sizes")
    if len(shape) == 2 and gradients.rank == filter.rank == 4:  # only the height and the width are given
        space, axis = (gradients.shape[0], *shape), conv.layout.channel_axis
        shape = (*space[:axis], filter.shape[-2], *space[axis:])
    return conv.backprop_input(shape, filter, gradients)


def _backprop_filter(conv: Convolution, x: Tensor, filter_sizes: Tensor, gradients: Tensor) -> Tensor:
    return conv.backprop_filter(x, shape_from(filter_sizes, "filter_sizes"), gradients)


def _backprop_input_like(conv: Convolution, x: Tensor, filter: Tensor, gradients: Tensor) -> Tensor:
    return conv.backprop_input(x.shape, filter, gradients)


def _backprop_filter_like(conv: Convolution, x: Tensor, filter: Tensor, gradients: Tensor) -> Tensor:
    return conv.backprop_filter(x, filter.shape, gradients)


def _planar(compute: Callable[..., Tensor], depthwise: bool = False) -> Callable[..., Tensor]:
    """The definition of a two-dimensional op, from a function of a `Convolution` and the op's inputs."""

    def definition(
        *inputs: Tensor, strides: Ints, padding: str, explicit_paddings: Ints, data_format: str, dilations: Ints
    ) -> Tensor:
        conv = Convolution(DataFormat(data_format, 4), strides, padding, dilations, explicit_paddings, depthwise)
        return compute(conv, *inputs)

    return definition


def _volumetric(compute: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def definition(*inputs: Tensor, strides: Ints, padding: str, data_format: str, dilations: Ints) -> Tensor:
        return compute(Convolution(DataFormat(data_format, 5), strides, padding, dilations), *inputs)

    return definition


def _volumetric_channels_last(compute: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def definition(*inputs: Tensor, strides: Ints, padding: str, dilations: Ints) -> Tensor:
        return compute(Convolution(DataFormat("NDHWC", 5), strides, padding, dilations), *inputs)

    return definition


tf_op("Conv2D")(_planar(Convolution.forward))
tf_op("Conv2DBackpropInput")(_planar(_backprop_input))
tf_op("Conv2DBackpropInputV2")(_planar(_backprop_input_like))
tf_op("Conv2DBackpropFilter")(_planar(_backprop_filter))
tf_op("Conv2DBackpropFilterV2")(_planar(_backprop_filter_like))
tf_op("DepthwiseConv2dNative")(_planar(Convolution.forward, depthwise=True))
tf_op("DepthwiseConv2dNativeBackpropInput")(_planar(_backprop_input, depthwise=True))
tf_op("DepthwiseConv2dNativeBackpropFilter")(_planar(_backprop_filter, depthwise=True))
tf_op("Conv3D")(_volumetric(Convolution.forward))
tf_op("Conv3DBackpropInput")(_volumetric_channels_last(_backprop_input_like))
tf_op("Conv3DBackpropInputV2")(_volumetric(_backprop_input))
tf_op("Conv3DBackpropFilter")(_volumetric_channels_last(_backprop_filter_like))
tf_op("Conv3DBackpropFilterV2")(_volumetric(_backprop_filter))


@tf_op("Conv")
def conv(
    x: Tensor,
    filter: Tensor,
    *,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints,
    data_format: str,
    dilations: Ints,
    batch_dims: int,
) -> Tensor:
    """The number of groups follows from the shapes, as for the other convolutions."""
    p.require(batch_dims >= 0 and filter.rank >= 3, "bad batch_dims {} or filter shape {}", batch_dims, filter.shape)
    require_rank(x, batch_dims + filter.rank - 1, "the input")
    batch = x.shape[:batch_dims]
    flat = p.reshape(x, (sizes.product(batch), *x.shape[batch_dims:]))
    convolution = Convolution(DataFormat(data_format, filter.rank), strides, padding, dilations, explicit_paddings)
    y = convolution.forward(flat, filter)
    return p.reshape(y, (*batch, *y.shape[1:]))
