"""The Xla ops give what TensorFlow gives when it compiles them for a CPU."""

import numpy as np
import pytest
import tensorflow as tf
from native import normal
from oracle import assert_matches_tensorflow, build_graph, evaluators_only
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as raw
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2 as numbers

import tensorkiln as tk


def matches(function, *arrays, **options):
    """TensorFlow compiles the function in one piece, which is quicker than op by op."""
    assert_matches_tensorflow(tf.function(function, jit_compile=True), *arrays, require_native=True, **options)


def on_scalars(function, *dtypes):
    return tf.function(function).get_concrete_function(*(tf.TensorSpec([], dtype) for dtype in dtypes))


def pair(function, dtype=tf.float32):
    return on_scalars(function, dtype, dtype)


def halve_and_add(total, x):
    """Neither commutative nor associative, so it shows the order in which it is applied."""
    return total * 0.5 + x


@pytest.mark.parametrize("starts", [[1, 2], [-7, 2**31 - 1]])
def test_dynamic_slices_stay_inside(starts):
    def function(x, update, starts):
        wide = tf.cast(starts, tf.int64) * 2**31
        return (
            xla.dynamic_slice(x, starts, [2, 3]),
            xla.dynamic_slice(x, starts, tf.shape(x)),
            xla.dynamic_update_slice(x, update, starts),
            xla.dynamic_update_slice(x, update[:0], wide),
        )

    matches(function, normal(4, 6), normal(2, 3), starts)


def test_padding_crops_where_it_is_negative():
    def function(x):
        return xla.pad(x, 7.0, [1, -2], [-1, 3], [2, 1]), xla.pad(x, 7.0, [-4, 0], [3, 0], [0, 0])

    matches(function, normal(3, 4))


def test_shards_and_hints():
    def function(x, size):
        shards = tf.raw_ops.XlaSplitND(input=x, N=6, num_splits=[2, 3], paddings=[1, 0])
        return (
            shards,
            tf.raw_ops.XlaConcatND(inputs=shards[::-1], num_concats=[3, 2], paddings=[0, 1]),
            tf.reduce_sum(xla.set_dynamic_dimension_size(x, 1, raw.xla_set_bound(size, 6)), 1),
            raw.xla_spmd_shard_to_full_shape(raw.xla_spmd_full_to_shard_shape(xla.sharding(x), ""), "", [3, 6]),
            xla.optimization_barrier(x, size),
            raw.xla_broadcast_helper(x[:, 0], x, [0]),
        )

    matches(function, normal(3, 6), 4)


def test_products():
    axes = numbers.DotDimensionNumbers(
        lhs_contracting_dimensions=[3, 0],
        rhs_contracting_dimensions=[0, 2],
        lhs_batch_dimensions=[1],
        rhs_batch_dimensions=[3],
    )

    def function(a, b):
        bytes_ = [tf.cast(x * 30, tf.int8) for x in (a, b)]
        return (
            xla.dot_general(a, b, axes),
            xla.dot_general(*bytes_, axes, preferred_element_type=tf.int32),
            xla.dot_general(a[0, 0], b[0, 0, 0], numbers.DotDimensionNumbers(), use_v2=True),
            raw.xla_einsum(a, b, "abcd,deab->ec"),
        )

    matches(function, normal(2, 3, 4, 5), normal(5, 6, 2, 3))


def test_convolutions():
    axes = numbers.ConvolutionDimensionNumbers(
        input_batch_dimension=0,
        input_feature_dimension=1,
        input_spatial_dimensions=[3, 2],
        kernel_output_feature_dimension=0,
        kernel_input_feature_dimension=1,
        kernel_spatial_dimensions=[2, 3],
        output_batch_dimension=2,
        output_feature_dimension=0,
        output_spatial_dimensions=[1, 3],
    )
    ones, none = [1, 1], [[0, 0], [0, 0]]

    def function(x, kernel):
        return (
            xla.conv(x, kernel, [2, 1], [[2, -1], [0, 3]], [2, 1], [1, 2], axes, feature_group_count=2),
            xla.conv(x[:, :2], kernel, ones, none, ones, ones, axes, batch_group_count=2, use_v2=True),
            xla.conv(x[:, :2], kernel, ones, none, ones, [9, 1], axes),
        )

    matches(function, normal(4, 4, 5, 6), normal(6, 2, 3, 2))


def test_gathers():
    def gather(x, indices, window, **axes):
        return xla.gather(x, indices, numbers.GatherDimensionNumbers(**axes), window)

    def function(x, at):
        common = {"start_index_map": [0], "index_vector_dim": 2}
        batched = {"operand_batching_dims": [0], "start_indices_batching_dims": [0], "index_vector_dim": 2}
        return (
            gather(x, at, [1, 4, 5], offset_dims=[2, 3], collapsed_slice_dims=[0], **common),
            gather(
                x,
                at,
                [2, 1, 3],
                offset_dims=[0, 2],
                collapsed_slice_dims=[1],
                start_index_map=[2, 0],
                index_vector_dim=1,
            ),
            gather(x, at, [1, 2, 5], offset_dims=[1, 2], start_index_map=[1], **batched),
        )

    matches(function, normal(3, 4, 5), [[0, 1], [9, -3], [2, 2]])


def test_scatters():
    def scatter(x, indices, updates, combine, **axes):
        return xla.scatter(x, indices, updates, pair(combine), numbers.ScatterDimensionNumbers(**axes))

    def function(x, at, updates):
        windows = {"update_window_dims": [0, 2], "scatter_dims_to_operand_dims": [1, 0], "index_vector_dim": 1}
        rows = {"inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0], "index_vector_dim": 1}
        batched = {"input_batching_dims": [0], "scatter_indices_batching_dims": [0], "index_vector_dim": 1}
        combiners = tf.add, tf.maximum, lambda old, new: new, halve_and_add
        return (
            [scatter(x, at, updates, combine, **windows) for combine in combiners],
            scatter(x, at[:, 0], x[::-1], halve_and_add, update_window_dims=[1], **rows),
            scatter(x, at[:, 0], x[:, :2], tf.add, update_window_dims=[1], scatter_dims_to_operand_dims=[1], **batched),
        )

    matches(function, normal(5, 4), [[0, 1], [1, 2], [2, 0], [-1, 0], [0, 1]], normal(2, 5, 3))


def test_reductions():
    def argmax(a, i, b, j):
        return tf.maximum(a, b), tf.where(a >= b, i, j)

    def function(x):
        where = tf.broadcast_to(tf.range(5), tf.shape(x))
        reducer = on_scalars(argmax, *[tf.float32, tf.int32] * 2)
        return (
            xla.reduce(x, 3.0, [2, 0], pair(tf.add)),
            xla.reduce(x > 1, False, [1], pair(tf.logical_or, tf.bool)),
            xla.reduce(x, 1.0, [1], pair(halve_and_add)),
            xla.reduce(x[:, :0], 1.0, [1], pair(halve_and_add)),
            xla.variadic_reduce([x, where], [-np.inf, 0], [2], reducer),
            raw.xla_variadic_reduce(
                [x, x], [0.0, 1.0], [0], on_scalars(lambda a, b, c, d: (a + c, b * d), *[tf.float32] * 4)
            ),
        )

    matches(function, normal(3, 4, 5))


def test_windows():
    def function(x, source):
        geometry = [2, 3], [1, 2], [2, 1], [1, 2], [[1, 2], [-1, 3]]
        larger = pair(lambda a, b: tf.where(tf.abs(a) > tf.abs(b), a, b))
        selecting = [2, 3], [1, 2], [[1, 0], [1, 1]], source, 0.0, pair(tf.greater_equal)
        return (
            xla.reduce_window(x, -np.inf, pair(tf.maximum), *geometry),
            xla.reduce_window(x, 0.0, pair(tf.add), *geometry),
            xla.reduce_window(x, 0.0, larger, *geometry),
            xla.reduce_window(x, 0.0, pair(tf.add), [9, 1]),
            raw.xla_select_and_scatter(tf.round(x), *selecting, pair(tf.add)),
        )

    matches(function, normal(4, 7), normal(4, 4))


def test_sorts():
    def function(x, keys):
        by_key_then_down = on_scalars(
            lambda a, b, c, d: (a < b) | ((a == b) & (c > d)), *[tf.int32] * 2, *[tf.float32] * 2
        )
        by_key = on_scalars(lambda a, b, c, d: a > b, *[tf.int32] * 2, *[tf.float32] * 2)
        special = tf.constant([0.0, np.nan, -0.0, -np.inf, -np.nan, 1]) * tf.abs(x[0, 0])
        return (
            xla.sort(x),
            tf.bitcast(xla.sort(special), tf.int32) < 0,
            xla.sort(special),
            xla.key_value_sort(x, keys),
            xla.variadic_sort([keys, x], 0, by_key_then_down, False),
            xla.variadic_sort([keys, x], 1, by_key, True),
        )

    matches(function, normal(5, 21), (normal(5, 21)[::-1] * 2).astype(np.int32))


@pytest.mark.parametrize(("algorithm", "length"), [(1, 2), (2, 2), (3, 3)])
def test_random_bits(algorithm, length):
    def function(state):
        cases = [([3, 5], tf.uint32), ([3, 2, 3], tf.uint32), ([], tf.uint32), ([3], tf.uint64), ([7], tf.uint8)]
        return [raw.xla_rng_bit_generator(algorithm, state, shape, dtype) for shape, dtype in cases]

    matches(function, np.array([2**63 + 12345, 2**64 - 2, 7][:length], np.uint64), symbolic=False, shapes="fixed")


def test_seeded_classes_are_xlas_inside_a_compiled_function_only():
    def draw(logits, seed):
        dtypes = tf.float32, tf.float64, tf.bfloat16
        return [tf.random.stateless_categorical(tf.cast(logits, dtype), 5, seed) for dtype in dtypes]

    def function(logits, seed):
        compiled = tf.function(draw, jit_compile=True)
        return compiled(logits, seed), compiled(logits, -seed)[0], draw(logits, seed)[0]

    assert_matches_tensorflow(function, normal(3, 9), [3, 4], symbolic=True, require_native=True)


def test_number_formats():
    def function(x, words):
        formats = [(5, 10), (8, 7), (4, 0), (11, 52)]
        rounded = [
            xla.reduce_precision(tf.cast(x, dtype), *bits) for bits in formats for dtype in (tf.float32, tf.float64)
        ]
        return rounded, [raw.xla_dequantize(words, -1.3, 5.0, "MIN_COMBINED", turned) for turned in (False, True)]

    x = [1 + 2.0**-11, 1 + 3 * 2.0**-11, 65519, 65520, -1e-5, 7e-5, np.nan, -np.inf, -0.0, 1.5, 3e38]
    words = np.random.default_rng(0).integers(0, 2**32, (2, 3), np.uint32)
    matches(function, x, words, rtol=0, atol=0, symbolic=True)


def test_control_flow():
    """TensorFlow 2.22 cannot compile its own XlaIf."""

    def function(x, count):
        types = tf.int32, tf.float32
        condition, body = on_scalars(lambda i, x: i > 0, *types), on_scalars(lambda i, x: (i - 1, x * 2), *types)
        _, y = xla.while_loop([count, x], condition, body)
        return raw.xla_if(
            y > 5, [y], on_scalars(tf.negative, tf.float32), on_scalars(tf.square, tf.float32), [tf.float32]
        )

    assert build_graph(function, 1.5, 3).run_in_tensorkiln(require_native=True) == [-12]
    assert build_graph(function, 1.5, 1).run_in_tensorkiln(require_native=True) == [9]


def test_factorisations():
    def function(x):
        values, vectors = xla.self_adjoint_eig(x, False, 100, 1e-7)
        singular, u, v = xla.svd(x[:3], 100, 1e-7)
        return values, tf.abs(vectors), singular, tf.abs(u), tf.abs(v)

    assert_matches_tensorflow(function, normal(4, 4), shapes="fixed", symbolic=False, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: raw.xla_dynamic_slice(x, [0, 0], [4, 1]), r"shape \[4,1\] does not fit in shape \[3,4\]"),
        (lambda x: raw.xla_dynamic_update_slice(x, x, [0]), r"start indices of shape \[2\]"),
        (lambda x: raw.xla_dynamic_update_slice(x[1:], x, [0, 0]), "does not fit"),
        (lambda x: raw.xla_pad(x, 0.0, [-3, 0], [-1, 0], [0, 0]), "must not be negative"),
        (lambda x: raw.xla_dot(x, x, b"\xff", ""), "not a DotDimensionNumbers"),
        (lambda x: raw.xla_reduce(x, 0.0, [2], pair(tf.add)), "not distinct axes"),
        (lambda x: raw.xla_reduce(x, 0.0, [0], pair(tf.less)), "must give"),
    ],
)
def test_bad_operands_are_refused(function, message):
    built = build_graph(function, normal(3, 4), shapes="unknown")
    for way in ({"evaluated": True}, {"symbolic": True}):
        with pytest.raises(tk.errors.InvalidArgumentError, match=message):
            built.run_in_tensorkiln(**way)


def test_gradients_follow():
    """Every function here is linear near `x`, so a step along a direction shows the gradient's product with it."""
    windows = numbers.GatherDimensionNumbers(offset_dims=[1, 2], start_index_map=[0], index_vector_dim=1)
    rows = numbers.ScatterDimensionNumbers(
        update_window_dims=[1], inserted_window_dims=[0], scatter_dims_to_operand_dims=[0], index_vector_dim=1
    )

    def function(x):
        parts = [
            xla.dynamic_update_slice(x, xla.dynamic_slice(x, [9, 1], [2, 2]), [0, -1]),
            xla.pad(x, x[0, 0], [1, -1], [0, 1], [1, 0]),
            xla.gather(x, [1, 7], windows, [2, 3]),
            xla.scatter(x, [2, 2, 5], x[:3], pair(halve_and_add), rows),
            xla.reduce(x, 0.0, [1], pair(halve_and_add)),
            xla.reduce_window(x, -np.inf, pair(tf.maximum), [2, 2]),
            raw.xla_select_and_scatter(x, [2, 1], [2, 1], [[0, 0]] * 2, x[:2], 0.0, pair(tf.greater), pair(tf.add)),
            xla.sort(x),
            xla.variadic_sort([x], 0, pair(tf.less), True)[0],
            xla.reduce_precision(x, 11, 40),
        ]
        flat = tf.concat([tf.reshape(part, [-1]) for part in parts], 0)
        return tf.reduce_sum(flat * tf.sin(tf.cast(tf.range(tf.size(flat)), tf.float32)))

    x = np.random.default_rng(0).permutation(12).reshape(4, 3).astype(np.float32)
    built, step = build_graph(function, x), normal(4, 3) / 10
    model = built.load()

    def loss(x):
        return model.run(built.fetches[0], {"x0:0": x})

    with evaluators_only():
        slope = np.sum(np.asarray(tk.grad(loss)(x)) * step)
    (after,), (before,) = (
        build_graph(tf.function(function, jit_compile=True), y).run_in_tensorflow() for y in (x + step, x)
    )
    assert slope == pytest.approx(after - before, abs=1e-3)
