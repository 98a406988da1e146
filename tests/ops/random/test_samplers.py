"""The samplers that draw until they accept: TensorFlow's very samples where there are seeds, and the right laws."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow, assert_same, build_graph, evaluators_only

import tensorkiln as tk

raw = tf.raw_ops
INF, NAN = np.inf, np.nan
SEED, SEEDS = np.array([-3, 11], np.int32), {"seed": 5, "seed2": -9}
ALPHAS = np.array([0.02, 0.7, 1, 1.01, 3, 400, 0, -1, NAN, INF])
RATES = np.array([0, 0.1, 3, 9.9, 10, 37.5, 6000, -1])
COUNTS, PROBS = np.array([[0], [1], [19], [20], [300], [5000]], float), np.array([0, 0.001, 0.3, 0.5, 0.8, 1, NAN])
# Means, deviations and bounds that take each of the three methods, mirrored and not.
BOUNDED = np.array(
    [[0, 1, -2, 2], [3, 2, 2, 4], [0, 1, 2, INF], [1, 0.5, -INF, -1], [0, 1, -3.2, -3], [0, 1, -1, INF]]
).T


def drawn(sampler):
    """A stateless sampler's 200 samples for each element of its parameters."""
    return lambda *parameters: sampler(tf.concat([[200], tf.shape(sum(parameters))], 0), SEED, *parameters)


STATELESS = {
    "gamma": (drawn(lambda *inputs: tf.random.stateless_gamma(*inputs, dtype=inputs[-1].dtype)), ALPHAS),
    "poisson": (drawn(lambda *inputs: tf.random.stateless_poisson(*inputs, dtype=tf.int64)), RATES),
    "binomial": (drawn(lambda *inputs: tf.random.stateless_binomial(*inputs, tf.float32)), COUNTS, PROBS),
    "bounded normal": (drawn(tf.random.stateless_parameterized_truncated_normal), *BOUNDED),
}


@pytest.mark.parametrize("name", STATELESS)
def test_stateless_samples_are_tensorflows(name):
    function, *parameters = STATELESS[name]
    assert_matches_tensorflow(function, *(x.astype(np.float32) for x in parameters), symbolic=True, require_native=True)


def assert_evaluates_like_tensorflow(built, calls=1):
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1)
    with evaluators_only(), tf.compat.v1.Session(graph=built.graph, config=config) as session:
        model = built.load()
        session.run(built.initializers)
        for _ in range(calls):
            results = model.run(built.fetches, built.feeds), session.run(built.fetches, built.feeds)
            for name, got, want in zip(built.fetches, *results, strict=True):
                assert_same(got, np.asarray(want), context=name)


@pytest.mark.parametrize("name", STATELESS)
def test_doubles(name):
    assert_evaluates_like_tensorflow(build_graph(*STATELESS[name]))


def test_seeded_ops_go_on_as_tensorflows_do():
    def function():
        bounded = dict(zip(["means", "stdevs", "minvals", "maxvals"], BOUNDED, strict=True))
        return [
            raw.RandomGamma(shape=[3, 2], alpha=ALPHAS.astype(np.float16), **SEEDS),
            raw.StatelessRandomGammaV2(shape=[4, 10], seed=SEED, alpha=ALPHAS),
            raw.RandomPoissonV2(shape=[5], rate=np.int32([4, 50]), dtype=tf.int32, **SEEDS),
            raw.RandomPoissonV2(shape=[0], rate=RATES, **SEEDS),
            raw.ParameterizedTruncatedNormal(shape=[6, 3], **bounded, **SEEDS),
            raw.ParameterizedTruncatedNormal(shape=[7, 19], means=1.0, stdevs=2.0, minvals=0.0, maxvals=9.0, **SEEDS),
        ]

    assert_evaluates_like_tensorflow(build_graph(function), calls=3)


def test_binomial_moves_a_generator_on():
    """Eagerly, since in a session TensorFlow loses the first update of a state that it shares with a constant."""

    def draws(library):
        state = library.Variable(np.array([-20, 4, 77], np.int64))
        state.assign_add(np.zeros(3, np.int64))  # it would also lose that of a state that borrows NumPy's memory
        inputs = {"algorithm": np.int64(1), "shape": [3, 2], "counts": [7.0, 90.0], "probs": 0.4}
        samples = [library.raw_ops.StatefulRandomBinomial(resource=state.handle, **inputs) for _ in range(2)]
        return [each.numpy().tolist() for each in (*samples, state)]

    with evaluators_only():
        assert draws(tk) == draws(tf)


@pytest.mark.parametrize("unique", [False, True])
def test_candidate_samplers(unique):
    def function(classes):
        options = {"true_classes": classes, "num_true": 2, "num_sampled": 20, "unique": unique, **SEEDS}
        return [
            raw.UniformCandidateSampler(range_max=10**12, **options),
            raw.LogUniformCandidateSampler(range_max=21, **options),
            raw.AllCandidateSampler(**options),
        ]

    classes = np.array([[0, 19], [3, 3]])
    assert_evaluates_like_tensorflow(build_graph(function, classes), calls=2)
    if unique:
        assert_matches_tensorflow(lambda x: function(x)[1], classes, symbolic=True, require_native=True)
        assert_fails_like_tensorflow(function, classes + 1, symbolic=False)


def test_random_crops():
    def function(size, boxes):
        plain = {"image_size": size, "bounding_boxes": boxes}
        empty = {"image_size": size, "bounding_boxes": boxes[:, :0], "use_image_if_no_bounding_boxes": True}
        return [
            raw.SampleDistortedBoundingBox(**plain, **SEEDS),
            raw.SampleDistortedBoundingBoxV2(**plain, min_object_covered=0.9, max_attempts=3, **SEEDS),
            raw.SampleDistortedBoundingBoxV2(**empty, min_object_covered=0.0, aspect_ratio_range=[0.1, 9], **SEEDS),
            raw.StatelessSampleDistortedBoundingBox(**plain, min_object_covered=0.5, seed=SEED, area_range=[0.2, 0.3]),
        ]

    boxes = [[[0.1, 0.2, 0.5, 0.9], [0.6, 0.6, 0.6, 1.0]]]
    for size in ([224, 301, 3], [9, 4, 1]):
        assert_evaluates_like_tensorflow(build_graph(function, size, boxes), calls=30)
    assert_fails_like_tensorflow(function, [9, 4, 1], np.float32(boxes) * 2, symbolic=False)


def test_unseeded_samples_have_the_right_mean_and_variance():
    count, alphas, rates = 40_000, np.array([0.3, 1, 7]), np.array([0.5, 9, 80])
    built = build_graph(lambda: [tf.random.gamma([count], alphas, dtype=tf.float64), tf.random.poisson([count], rates)])
    for samples, moments in zip(built.run_in_tensorkiln(evaluated=True, seed=1), (alphas, rates), strict=True):
        np.testing.assert_allclose(samples.mean(0), moments, 0.03)
        np.testing.assert_allclose(samples.var(0), moments, 0.08)


def test_non_deterministic_integers_never_repeat():
    built = build_graph(lambda: raw.NonDeterministicInts(shape=[3]))
    assert len({number for _ in range(2) for number in built.run_in_tensorkiln()[0].tolist()}) == 6


def test_parameters_for_which_tensorflow_never_finishes():
    def function(x):
        return tf.random.poisson([], x), tf.random.stateless_binomial([2], SEED, x, 0.3, tf.float32)

    poisson, binomial = build_graph(function, [NAN, INF]).run_in_tensorkiln(evaluated=True)
    np.testing.assert_array_equal([poisson, binomial], [[NAN, INF], [NAN, NAN]])
    with pytest.raises(tk.errors.InvalidArgumentError, match="too great for int32"):
        build_graph(lambda x: tf.random.poisson([], x, tf.int32), [1e12]).run_in_tensorkiln(evaluated=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: raw.StatelessRandomGammaV2(shape=[3, 4], seed=SEED, alpha=x),
        lambda x: raw.StatelessRandomBinomial(shape=[2], seed=SEED, counts=x, probs=[0.1, 0.2, 0.3]),
        lambda x: raw.ParameterizedTruncatedNormal(shape=[2], means=x, stdevs=-x, minvals=0.0, maxvals=1.0),
        lambda x: raw.ParameterizedTruncatedNormal(shape=[3], means=x, stdevs=x, minvals=0.0, maxvals=1.0),
    ],
)
def test_bad_parameters(function):
    assert_fails_like_tensorflow(function, [1.0, 2.0], symbolic=False)
