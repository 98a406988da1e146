"""The methods that choose a range, against plain computations on all the values."""

import numpy as np
import pytest
from quantizing import FAKE_QUANT, normal, ops_of, quantized, weights

from tensorkiln.quantization.grids import ActivationRange
from tensorkiln.quantization.ranges import BINS, DROPPED_BITS, Observation, choose_range

rng = np.random.default_rng(0)
DISTRIBUTIONS = {
    "normal": rng.standard_normal(200_000),
    "laplace": rng.laplace(size=200_000) * 1e-4,
    "sparse": np.maximum(rng.standard_normal(200_000) - 1, 0) ** 2,
    "saturated": np.clip(5 * rng.standard_normal(200_000), 0, 6),
    "negative": -rng.exponential(1e6, 200_000),
}


def observed(x):
    x = x.astype(np.float32)
    return Observation(x.min(), x.max(), np.bincount(x.view(np.uint32) >> DROPPED_BITS, minlength=BINS))


def squared_error(x, bounds):
    bounds = bounds.nudged()
    return np.mean((np.rint(np.clip(x, *bounds) / bounds.step) * bounds.step - x) ** 2)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_least_squares_is_as_good_as_a_search(name):
    x, shares = DISTRIBUTIONS[name], np.linspace(0.5, 1, 8)
    best = min(
        squared_error(x, ActivationRange(min(x.min(), 0) * a, max(x.max(), 0) * b)) for a in shares for b in shares
    )
    assert squared_error(x, choose_range(observed(x), "mse", 100)) < 1.03 * best


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_percentiles_are_right_to_a_bin(name):
    x = DISTRIBUTIONS[name]
    low, high = np.percentile(x, [0.1, 99.9])
    assert choose_range(observed(x), "percentile", 99.9) == pytest.approx((min(low, 0), max(high, 0)), rel=0.04)
    assert choose_range(observed(x), "percentile", 100) == pytest.approx(choose_range(observed(x), "minmax", 100))


@pytest.mark.parametrize("method", ["minmax", "percentile", "mse"])
@pytest.mark.parametrize("value", [0, 1e-42, -3, 1e38])
def test_a_constant_gets_a_valid_range(value, method):
    bounds = choose_range(observed(np.full(10, value)), method, 99.99).nudged()
    assert bounds.low <= 0 <= bounds.high
    assert np.finfo(np.float32).tiny < bounds.step < np.inf
    assert np.clip(value, *bounds) == pytest.approx(value, rel=1e-5, abs=1e-30)


def test_ranges_cover_all_batches_and_a_percentile_ignores_an_outlier(tmp_path):
    batches = [normal(100, 40, seed=seed) for seed in range(5)]
    batches[2][0, 0] = 1000

    def greatest(**options):
        quantized(tmp_path, lambda x: x @ weights(40, 32), batches[0], calibration=iter(batches), **options)
        return next(op.attrs["max"] for op in ops_of(tmp_path / "int8") if op.name == FAKE_QUANT)

    assert greatest(method="minmax") == pytest.approx(1000, rel=0.005)
    assert greatest(percentile=99.9) == pytest.approx(3.09, rel=0.1)
    assert greatest(method="minmax", config={"overrides": [{"op": "MatMul", "method": "percentile"}]}) < 5
