"""The ops on quantised tensors, bit for bit."""

import inspect

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow, assert_same, build_graph
from tensorflow.core.util.quantization.uniform_quant_ops_attr_pb2 import UniformQuantizedConvolutionDimensionNumbersAttr

import tensorkiln as tk

raw = tf.raw_ops
RNG = np.random.default_rng(0)
BYTES = RNG.integers(0, 256, (2, 7, 8, 3), np.uint8)
WORDS = RNG.integers(-(2**17), 2**17, (2, 7, 8, 3), np.int32)
FILTER = RNG.integers(0, 256, (3, 2, 3, 4), np.uint8)
# Pairs of ranges: around zero, from zero, and without zero on either side.
ENDS = np.float32([[-1.3, 7.9, -0.41, 0.37], [0, 6, -2, 2], [0.7, 3.1, -9.5, -0.2], [-11, -2.5, 0.1, 0.9]])
DRAWN_ENDS = (RNG.random((40, 4)) * [-1, 1, -1, 1] * 10 ** RNG.uniform(-2, 2, (40, 1))).astype(np.float32)


def q(x):
    return tf.bitcast(x, tf.as_dtype("q" + tf.as_dtype(x.dtype).name))


def plain(results):
    return [tf.bitcast(x, tf.as_dtype(x.dtype.name[1:])) if x.dtype.is_quantized else x for x in results]


def apply(op, *inputs, **attrs):
    names = inspect.signature(getattr(raw, op)).parameters
    return getattr(raw, op)(**dict(zip(names, inputs, strict=False)), **attrs)


def convolution(stride, padding, taps=3):
    attrs = {"strides": [1, stride, stride, 1], "padding": padding}
    return lambda x, w, e: apply("QuantizedConv2D", q(x), q(FILTER[:taps, :taps]), *e, **attrs)


def pool(op, padding):
    return lambda x, w, e: apply(op, q(x), *e[:2], ksize=[1, 3, 2, 1], strides=[1, 2, 3, 1], padding=padding)


def batch_norm(scales):
    def function(x, w, e):
        mean, variance, beta, gamma = (q(x[0, at, 0]) for at in range(4))
        inputs = q(x), *e[:2], mean, *e[2:], variance, 0.0, 4.0, beta, *e[:2], gamma, *e[2:]
        attrs = {"out_type": tf.qint32, "variance_epsilon": 1e-3, "scale_after_normalization": scales}
        return apply("QuantizedBatchNormWithGlobalNormalization", *inputs, **attrs)

    return function


def signed(x):
    return q(tf.bitcast(x, tf.int8))


def wide(e):
    return e[0] * 2**14, -e[0] * 2**14


CASES = {
    "conv": convolution(1, "SAME"),
    "conv with a stride": convolution(2, "VALID"),
    "conv that skips the edges": convolution(4, "SAME", taps=1),
    "valid conv that skips the edges": convolution(7, "VALID"),
    "matmul": lambda x, w, e: apply("QuantizedMatMul", q(x[0, 0]), q(x[1, :, 0]), *e, transpose_b=True),
    "mul": lambda x, w, e: apply("QuantizedMul", q(x), q(x[0, 0, 0]), *e),
    "add": lambda x, w, e: apply("QuantizedAdd", q(x), q(x[::-1]), *e),
    "add a vector": lambda x, w, e: apply("QuantizedAdd", q(x[0, 0, 0]), q(x), *e),
    "add a scalar": lambda x, w, e: apply("QuantizedAdd", q(x), q(x[0, 0, 0, 0]), *e),
    "add two scalars": lambda x, w, e: apply("QuantizedAdd", q(x[1, 0, 0, :1]), q(x[0, 0, 0, 0]), *e),
    "bias": lambda x, w, e: apply("QuantizedBiasAdd", q(x), q(x[0, 0, 0]), *e, out_type=tf.qint32),
    "signed bias": lambda x, w, e: apply("QuantizedBiasAdd", signed(x), signed(x[0, 0, 0]), *e, out_type=tf.qint32),
    "relu": lambda x, w, e: apply("QuantizedRelu", q(x), *e[:2]),
    "relu6": lambda x, w, e: apply("QuantizedRelu6", q(x), *e[:2]),
    "wide relu6": lambda x, w, e: apply("QuantizedRelu6", q(w), -1e5 * abs(e[0]), 1e5 * abs(e[0]), out_type=tf.qint32),
    "max pool": pool("QuantizedMaxPool", "SAME"),
    "average pool": pool("QuantizedAvgPool", "SAME"),
    "valid average pool": pool("QuantizedAvgPool", "VALID"),
    "reshape": lambda x, w, e: apply("QuantizedReshape", q(x), [-1, 6], *e[:2]),
    "concat": lambda x, w, e: apply("QuantizedConcat", 2, [q(x), q(x[:, :, :3])], e[::2], e[1::2]),
    "wide concat": lambda x, w, e: apply("QuantizedConcat", 0, [q(w * 999), q(w)], e[::2], e[1::2]),
    "resize": lambda x, w, e: apply("QuantizedResizeBilinear", q(x), [11, 5], *e[:2], half_pixel_centers=True),
    "wide resize": lambda x, w, e: apply("QuantizedResizeBilinear", q(w), [4, 13], *e[:2], align_corners=True),
    "idle resize": lambda x, w, e: apply("QuantizedResizeBilinear", q(w), [7, 8], *e[:2]),
    "batch norm": batch_norm(True),
    "batch norm without gamma": batch_norm(False),
    "range": lambda x, w, e: apply("RequantizationRange", q(w), *wide(e)),
    "shrink": lambda x, w, e: apply("QuantizeDownAndShrinkRange", q(w), *wide(e), out_type=tf.quint8),
    "shrink zeros": lambda x, w, e: apply("QuantizeDownAndShrinkRange", q(w * 0), *wide(e), out_type=tf.quint8),
    "requantize": lambda x, w, e: apply("Requantize", q(w), *wide(e), -abs(e[2]), abs(e[3]), out_type=tf.quint8),
}


def every_case(x, w, ends):
    return {name: plain(case(x, w, tf.unstack(ends, 4))) for name, case in CASES.items()}


@pytest.mark.parametrize("way", [{"evaluated": True}, {"symbolic": False}, {"symbolic": True}], ids=str)
def test_every_op_with_many_ranges(way, monkeypatch):
    """One graph holds all the cases, so that it is compiled once."""
    names = []

    def function(*inputs):
        results = every_case(*inputs)
        names.extend(name for name in sorted(results) for _ in results[name])
        return results

    monkeypatch.setenv("TENSORKILN_COMPILE", "0" if "evaluated" in way else "1")
    built = build_graph(function, BYTES, WORDS, ENDS[0], shapes=[[None, None, None, 3]] * 2 + [[4]])
    model = built.load(**({} if "evaluated" in way else {**way, "require_native": True}))
    with tf.compat.v1.Session(graph=built.graph) as session:
        for ends in [*ENDS, *DRAWN_ENDS[: 4 if "evaluated" in way else None]]:
            feeds = built.feeds | {"x2:0": ends}
            pairs = zip(names, model.run(built.fetches, feeds), session.run(built.fetches, feeds), strict=True)
            for name, got, want in pairs:
                assert_same(got, np.asarray(want), 0, 0, f"{name} with {ends}")


def test_a_converted_layer_with_constant_ranges():
    def function(x):
        codes, *ends = tf.quantization.quantize(x, tf.reduce_min(x), tf.reduce_max(x), tf.quint8, "MIN_FIRST")
        y = apply("QuantizedConv2D", codes, q(FILTER), *ends, -0.7, 0.9, strides=[1] * 4, padding="SAME")
        y = apply("Requantize", *y, *apply("RequantizationRange", *y), out_type=tf.quint8)
        y = apply("QuantizedBiasAdd", y[0], q(FILTER[0, 0, 0]), *y[1:], -0.3, 0.2, out_type=tf.qint32)
        y = apply("QuantizedRelu6", *apply("Requantize", *y, -5.1, 7.3, out_type=tf.quint8))
        y = apply("QuantizedAdd", y[0], q(FILTER[1, 1, 1]), *y[1:], -0.9, 0.4)
        return plain(apply("QuantizeDownAndShrinkRange", *y, out_type=tf.quint8))

    assert_matches_tensorflow(function, BYTES / np.float32(99) - 1, require_native=True, rtol=0, atol=0)


@pytest.mark.parametrize("attrs", [{}, {"output_range_given": True, "given_y_min": -1.0, "given_y_max": 1.5}], ids=str)
def test_instance_norm(attrs):
    """Its range comes from sums of floats, whose order is free."""
    assert_matches_tensorflow(lambda x: plain(apply("QuantizedInstanceNorm", q(x), -1.0, 3.0, **attrs)), BYTES)


def test_relu_x_is_relu6_with_another_ceiling():
    """TensorFlow defines the op, but has no kernel for it."""
    expected = build_graph(lambda x: plain(apply("QuantizedRelu6", q(x), -2.0, 9.0)), BYTES).run_in_tensorflow()
    results = build_graph(lambda x: plain(apply("QuantizedReluX", q(x), 3.0, -1.0, 4.5)), BYTES).run_in_tensorkiln()
    assert_same(results[0], expected[0])


def limits(axis, *prefixes, bits=8):
    values = {"axis": axis, "min_val": -(2 ** (bits - 1)), "max_val": 2 ** (bits - 1) - 1}
    return {f"{prefix}quantization_{name}": value for prefix in prefixes for name, value in values.items()}


def test_uniform_ops():
    def function(x, scales):
        one, each, small = (scales[0], 3), (scales, [-7, 0, 9]), (scales * 1e-4, [1, 2, 3])
        codes = apply("UniformQuantize", x, *one, Tout=tf.qint8, **limits(-1, ""))
        weights = apply("UniformQuantize", x[:3], *each, Tout=tf.qint8, **limits(1, ""))
        attrs = limits(-1, "lhs_") | limits(1, "rhs_") | limits(1, "output_", bits=32)
        totals = apply("UniformQuantizedDot", codes, weights, *one, *each, *small, Tout=tf.qint32, **attrs)
        attrs = limits(1, "lhs_", "output_", bits=32) | limits(0, "rhs_", bits=32)
        total = apply("UniformQuantizedAdd", totals, q(np.int32([5, -900, 77])), *small, *each, *small, **attrs)
        bounds = q(np.int32([-9000, 0, 5])), q(np.int32([9000, 99999, 6]))
        clipped = apply("UniformQuantizedClipByValue", total, *bounds, *small, **limits(1, "", bits=32))
        attrs = limits(1, "input_", bits=32) | limits(-1, "output_")
        narrow = apply("UniformRequantize", totals, *small, *one, Tout=tf.qint8, **attrs)
        floats = apply("UniformDequantize", weights, *each, Tout=tf.float32, **limits(1, ""))
        hybrid = apply("UniformQuantizedDotHybrid", x, weights, *each, Tout=tf.float32, **limits(1, "rhs_"))
        return plain([codes, weights, totals, total, clipped, narrow, floats, hybrid])

    x = np.float32(BYTES.reshape(-1, 3) / 70 - 1.5)
    x[5] = 0
    scales = np.float32([0.013, 0.0071, 0.02])
    assert_matches_tensorflow(function, x, scales, require_native=True, rtol=0, atol=0, shapes=[[None, 3], [3]])


CHANNELS_LAST = UniformQuantizedConvolutionDimensionNumbersAttr(
    input_feature_dimension=3,
    input_spatial_dimensions=[1, 2],
    kernel_input_feature_dimension=2,
    kernel_output_feature_dimension=3,
    kernel_spatial_dimensions=[0, 1],
    output_feature_dimension=3,
    output_spatial_dimensions=[1, 2],
).SerializeToString()


@pytest.mark.parametrize("is_last", [True, False], ids=["channels last", "default axes"])
def test_uniform_convolutions(is_last):
    attrs = {"padding": "EXPLICIT", "explicit_padding": [1, 0, 2, 1], "rhs_dilation": [2, 1]}
    if is_last:
        attrs = {
            "padding": "SAME",
            "window_strides": [2, 3],
            "lhs_dilation": [1, 2],
            "dimension_numbers": CHANNELS_LAST,
        }
    attrs |= limits(3 if is_last else 0, "rhs_")
    kernel, each = FILTER if is_last else FILTER.transpose(3, 2, 0, 1), ([0.1, 0.02, 0.3, 0.7], [0, 3, -4, 1])

    def function(x):
        scalings, more = (0.3, -5, *each, 0.011, 2), limits(-1, "lhs_") | limits(-1, "output_", bits=32)
        totals = apply("UniformQuantizedConvolution", signed(x), signed(kernel), *scalings, tf.qint32, **attrs, **more)
        floats = tf.cast(x, tf.float32) - 99
        return plain(
            [totals, apply("UniformQuantizedConvolutionHybrid", floats, signed(kernel), *each, "float32", **attrs)]
        )

    x = BYTES if is_last else BYTES.transpose(0, 3, 1, 2)
    assert_matches_tensorflow(function, x, require_native=True, rtol=0, atol=0, symbolic=True, shapes=[x.shape])


REFUSED = {
    "an empty range": lambda x, e: apply("QuantizedMul", q(x), q(x), e[0], e[0], e[0], e[1]),
    "a range of vectors": lambda x, e: apply("QuantizedRelu", q(x), e, e),
    "a positive minimum": lambda x, e: apply("Requantize", q(WORDS), -1.0, 1.0, e[1], e[1], out_type=tf.quint8),
    "a short bias": lambda x, e: apply("QuantizedBiasAdd", q(x), q(x[:, 0, 0, 0]), *[e[0]] * 4, out_type=tf.qint32),
}


@pytest.mark.parametrize("name", REFUSED)
def test_bad_operands(name):
    assert_fails_like_tensorflow(lambda x, e: plain(REFUSED[name](x, e)), BYTES, ENDS[0], symbolic=False)


def test_types_that_need_onednn_are_refused():
    built = build_graph(
        lambda x: plain(apply("QuantizedMatMul", q(x), signed(x), 0.0, 1.0, -1.0, 1.0)), BYTES[0, 0, :3]
    )
    with pytest.raises(tk.errors.UnimplementedError, match="must be quint8"):
        built.run_in_tensorkiln()
