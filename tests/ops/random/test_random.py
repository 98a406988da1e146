"""Random ops give TensorFlow's values wherever those follow from seeds."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow, build_graph

import tensorkiln as tk

raw = tf.raw_ops
SHAPE, SEED = np.array([7, 43], np.int32), np.array([-3, 11], np.int32)
LOGITS = np.array([[0, 1, -np.inf, 2], [3, 3, 3, -1]], np.float32)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_stateless_floats(dtype):
    def function(shape, seed):
        ops = raw.StatelessRandomUniform, raw.StatelessRandomNormal, raw.StatelessTruncatedNormal
        return [op(shape=shape, seed=seed, dtype=dtype) for op in ops]

    assert_matches_tensorflow(function, SHAPE, SEED, symbolic=True, require_native=True)


def test_other_stateless_ops():
    def function(shape, seed, logits):
        return [
            tf.random.stateless_uniform(shape, seed, -5, 2**31 - 1, tf.int32),
            tf.random.stateless_uniform(shape, seed, -(2**62), 2**62 + 5, tf.int64),
            tf.random.stateless_uniform(shape, seed, None, None, tf.uint64),
            tf.random.stateless_truncated_normal(shape, seed),
            tf.random.stateless_normal(shape * 0, seed),
            tf.random.stateless_categorical(logits, 9, seed),
            tf.random.experimental.stateless_shuffle(tf.range(shape[1]), seed, alg="philox"),
        ]

    assert_matches_tensorflow(function, SHAPE, SEED, LOGITS, require_native=True)


def test_seeded_ops_give_tensorflows_sequence():
    def function(shape, logits):
        seeds = {"seed": 5, "seed2": -9}

        def draw(_):
            floats = raw.RandomUniform, raw.RandomStandardNormal, raw.TruncatedNormal
            samples = [
                *(op(shape=shape, dtype=tf.float32, **seeds) for op in floats),
                raw.RandomUniformInt(shape=shape, minval=3, maxval=50, **seeds),
                raw.RandomShuffle(value=tf.range(shape[1]), **seeds),
                raw.Multinomial(logits=logits, num_samples=5, **seeds),
            ]
            return tf.concat([tf.cast(tf.reshape(sample, [-1]), tf.float32) for sample in samples], 0)

        return tf.map_fn(draw, tf.zeros([3]), parallel_iterations=1)

    assert_matches_tensorflow(function, SHAPE, LOGITS, symbolic=False, require_native=True)


def test_generator_carries_into_the_high_counter():
    def function(shape):
        state = tf.Variable(np.array([-20, 4, 77], np.int64))
        generator = tf.random.Generator(state=state, alg="philox")
        draw = tf.function(lambda: (generator.normal(shape), generator.uniform_full_int(shape), state + 0))
        return draw()

    assert_matches_tensorflow(function, SHAPE, require_native=True)


def test_unseeded_ops_are_neither_folded_nor_merged():
    built = build_graph(lambda: [tf.random.uniform([8]), tf.random.uniform([8])])

    def draws(**options):
        model = built.load(**options)
        return [sample.tobytes() for _ in range(2) for sample in model.run(built.fetches)]

    assert len({*draws(), *draws(), *draws(seed=1), *draws(seed=2)}) == 16
    assert draws(seed=1) == draws(seed=1)


@pytest.mark.parametrize(
    "function",
    [
        lambda shape, seed: raw.StatelessRandomUniform(shape=-shape, seed=seed),
        lambda shape, seed: raw.StatelessRandomUniform(shape=shape, seed=seed[:1]),
        lambda shape, seed: raw.RandomUniformInt(shape=shape, minval=seed[1], maxval=seed[0]),
    ],
)
def test_bad_arguments(function):
    assert_fails_like_tensorflow(function, SHAPE, SEED)


@pytest.mark.parametrize("pseudo_random", [False, True])
@pytest.mark.parametrize("deterministic", [False, True])
def test_unseeded_fractional_pools_draw_their_regions(pseudo_random, deterministic):
    def function(x):
        options = {"pseudo_random": pseudo_random, "deterministic": deterministic}
        return raw.FractionalAvgPool(value=x, pooling_ratio=[1, 1.44, 2.6, 1], **options)

    image = np.random.default_rng(0).random((1, 61, 83, 1), np.float32)
    built = build_graph(function, image)
    regions = []
    for model in [built.load(require_native=True, seed=seed) for seed in (1, 2)]:
        for _ in range(2):
            pooled, rows, columns = model.run(built.fetches, built.feeds)
            sums = np.add.reduceat(np.add.reduceat(image[0, :, :, 0], rows[:-1]), columns[:-1], 1)
            np.testing.assert_allclose(pooled[0, :, :, 0], sums / np.outer(np.diff(rows), np.diff(columns)), 1e-5)
            assert (set(np.diff(rows)), set(np.diff(columns))) == ({1, 2}, {2, 3})
            regions.append((*rows, *columns))
    assert len(set(regions)) == (2 if deterministic else 4)


def test_a_gradient_sees_the_regions_of_an_unseeded_pool():
    def total(x):
        return tk.reduce_sum(tk.raw_ops.FractionalMaxPool(value=x, pooling_ratio=[1, 1.44, 2.6, 1])[0])

    image = np.random.default_rng(0).random((1, 20, 20, 1), np.float32)
    value, gradient = tk.function(tk.value_and_grad(total))(image)
    assert float(value) == pytest.approx((image * gradient.numpy()).sum())


def test_a_seeded_pool_has_no_state_to_keep_its_gradient_from_being_saved(tmp_path):
    def total(x):
        options = {"pooling_ratio": [1, 1.5, 1.5, 1], "deterministic": True, "seed": 1}
        return tk.reduce_sum(tk.raw_ops.FractionalMaxPool(value=x, **options)[0])

    tk.save(tk.function(tk.grad(total), [tk.TensorSpec([1, 9, 9, 1], "float32")]), tmp_path / "model")
    (gradient,) = tf.saved_model.load(tmp_path / "model").signatures["serving_default"](tf.ones([1, 9, 9, 1])).values()
    assert gradient.numpy().sum() == 36
