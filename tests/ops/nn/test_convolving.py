"""What TensorFlow's CPU kernels lack, and so cannot check: dilated and grouped gradients, and channels first."""

import numpy as np
import pytest

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I32
from tensorkiln.ir.graph import TensorType, walk
from tensorkiln.ops.catalog import find_definition
from tensorkiln.ops.nn.convolving import convolve, filter_gradient, input_gradient
from tensorkiln.ops.nn.windows import place_windows
from tensorkiln.primitives.tracing import trace


@pytest.mark.parametrize("seed", range(60))
def test_gradients_are_the_transposes_of_the_convolution(seed):
    rng = np.random.default_rng(seed)
    rank, groups, inputs, outputs = rng.integers(1, 4, 4).tolist()
    taps, strides, dilations = rng.integers(1, 4, (3, rank)).tolist()
    padding = ["SAME", "VALID", rng.integers(0, 6, (rank, 2)).tolist()][seed % 3]
    windows = place_windows(rng.integers(7, 10, rank).tolist(), taps, strides, padding, dilations)
    shapes = (2, *windows.space, groups * inputs), (*taps, inputs, groups * outputs)
    x, kernel = (p.constant(rng.standard_normal(shape)) for shape in shapes)
    y = convolve(x, kernel, windows, groups)
    dy = p.constant(rng.standard_normal(y.shape))

    dx, d_kernel = input_gradient(dy, kernel, windows, groups), filter_gradient(x, dy, windows, groups)

    assert (dx.shape, d_kernel.shape) == shapes
    assert np.vdot(dx.array, x.array) == pytest.approx(np.vdot(dy.array, y.array))
    assert np.vdot(d_kernel.array, kernel.array) == pytest.approx(np.vdot(dy.array, y.array))


@pytest.mark.parametrize(("taps", "convolutions"), [(2, 1), (3, 4), (4, 1)])
def test_a_transposed_convolution_spends_no_work_on_zeros_and_needs_no_guard(taps, convolutions):
    batch, height, width = map(sizes.symbol, "nhw")
    inputs = p.from_sizes([batch, 2 * height, 2 * width, 5], I32), p.constant(np.ones((taps, taps, 5, 8), F32))
    attrs = {"strides": (1, 2, 2, 1), "padding": "SAME"}
    definition = find_definition("Conv2DBackpropInput")

    function = trace(lambda x: definition([*inputs, x], attrs), [TensorType(F32, (batch, height, width, 8))])

    ops = list(walk(function.body))
    kernels = [op.operands[1].op.attrs["value"] for op in ops if op.name == "conv"]
    assert len(kernels) == convolutions
    assert all(kernel.all() for kernel in kernels)
    assert sum(kernel.size for kernel in kernels) == taps * taps * 5 * 8
    assert not [op for op in ops if op.name == "guard" or any(op.attrs.get("interior", ()))]


@pytest.mark.parametrize("op", ["Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "MaxPool", "AvgPoolGrad"])
def test_channels_first_gives_the_transposed_result(op):
    rng = np.random.default_rng(0)
    x, kernel, dy = (rng.standard_normal(shape) for shape in [(2, 7, 6, 4), (3, 2, 4, 4), (2, 4, 2, 4)])

    def run(data_format, perm):
        shape, image, gradients = np.take(x.shape, perm), x.transpose(perm), dy.transpose(perm)
        inputs = {
            "Conv2DBackpropInput": (shape, kernel, gradients),
            "MaxPool": [image],
            "AvgPoolGrad": (shape, gradients),
        }
        attrs = {"strides": np.take([1, 2, 3, 1], perm).tolist(), "ksize": np.take([1, 3, 2, 1], perm).tolist()}
        operands = list(map(p.constant, inputs.get(op, (image, kernel))))
        return find_definition(op)(operands, {**attrs, "padding": "SAME", "data_format": data_format})[0].array

    np.testing.assert_allclose(run("NCHW", (0, 3, 1, 2)).transpose(0, 2, 3, 1), run("NHWC", (0, 1, 2, 3)))


def test_a_nan_gradient_reaches_only_the_inputs_of_its_dilated_window():
    windows = place_windows([11], [3], [2], "VALID", [3])
    dy = np.array([0, np.nan, 0]).reshape(1, 3, 1)
    dx = input_gradient(p.constant(dy), p.constant(np.ones((3, 1, 1))), windows)
    assert np.flatnonzero(np.isnan(dx.array)).tolist() == [2, 5, 8]
