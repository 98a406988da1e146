"""Scales and shifts after a product are regrouped only where that changes no more than the order of its sum does."""

import numpy as np
import pytest
from native import check, normal

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F32
from tensorkiln.ir.graph import TensorType
from tensorkiln.ops.nn.normalization import normalize
from tensorkiln.passes.dead_code import remove_dead_code
from tensorkiln.passes.primitive.regrouping import can_move_bias, can_scale
from tensorkiln.passes.primitive.simplify import simplify
from tensorkiln.primitives.tracing import trace

TIMES = (1.7e9 + 128 * np.arange(32).reshape(4, 8)).astype(F32)
IDENTITY = np.eye(8, dtype=F32)


@pytest.mark.parametrize(
    ("weights", "after"),
    [
        (IDENTITY, lambda y: (y - 1.7e9) * (1 / 3600)),
        (IDENTITY, lambda y: y - 1.7e9 + 0.5),
        (IDENTITY - np.roll(IDENTITY, 1, 0), lambda y: y * (1 / 3600)),
        (IDENTITY * F32.type(0.3), lambda y: y * 0.7 - 3.57e8),
        (IDENTITY / 2**30, lambda y: y + 12582912.0 - 12582912.0),  # rounds to whole numbers
    ],
)
def test_an_exact_sum_stays_exact(weights, after):
    check(lambda x: after(p.dot(x, p.constant(weights))), TIMES, rtol=0, atol=0)


def test_an_offset_is_subtracted_before_the_scale_whatever_the_weights():
    check(lambda x: (p.dot(x, p.constant(np.full((1, 1), 0.3, F32))) - 5.1e8) * 0.001, TIMES.reshape(-1, 1), atol=0)


@pytest.mark.parametrize("after", [lambda y: y * 1e-3, lambda y: (y + 0.5) * 0.25 - 1])
def test_a_sum_that_overflows_stays_infinite_under_a_small_scale(after):
    x, weights = np.full((2, 64), 1e38, F32), p.constant(abs(normal(64, 8)))
    check(lambda x: after(p.dot(x, weights)), x)


@pytest.mark.parametrize(("size", "scale"), [(1, 0), (1, np.inf), (1, np.nan), (1e30, 1e11), (1e-30, 1e-11)])
def test_weights_take_no_scale_that_they_cannot_hold(size, scale):
    assert not can_scale(normal(9, 4) * F32.type(size), np.full(4, scale, F32))


def test_an_output_without_weights_does_not_count():
    weights = normal(100, 4) * [1, 1, 0, 1]
    assert can_scale(weights, normal(4)) and can_move_bias(weights, normal(4))


def test_batch_normalization_keeps_the_digits_beside_a_large_mean():
    scale, offset, mean, variance = (p.constant(np.full(8, x, F32)) for x in (1, 0.5, 1.7e9, 3600**2))
    got = normalize(p.constant(TIMES), scale, offset, mean, variance, 0).array
    np.testing.assert_allclose(got, (TIMES.astype(float) - 1.7e9) / 3600 + 0.5, 1e-6)


def test_batch_normalization_is_one_instruction_after_an_ordinary_layer():
    def layer(x):
        y = p.conv(x, p.constant(normal(3, 3, 4, 8)), (1, 1)) + p.constant(normal(8))
        return [normalize(y, *(p.constant(abs(row)) for row in normal(4, 8)), 1e-3)]

    function = remove_dead_code(simplify(trace(layer, [TensorType(F32, (1, 5, 5, 4))])))
    assert [op.name for op in function.body.ops if op.operands] == ["conv", "multiply_add"]
