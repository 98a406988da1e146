"""A long sum keeps its digits, along any axes, whether their sizes are fixed or open."""

import numpy as np
import pytest
from native import assert_agrees, check, compile_for, normal

from tensorkiln import primitives as p

LONG = 1_000_003
both_ways = pytest.mark.parametrize("symbolic", [(), True], ids=["fixed", "open"])


def assert_accurate(function, shapes, symbolic, rtol=1e-5):
    """Equal terms are the worst case, since each rounds the same way."""
    arrays = [np.full(shape, 0.1, np.float32) for shape in shapes]
    executable = compile_for(function, arrays, symbolic)
    exact = function(*(p.constant(x.astype(float)) for x in arrays)).array
    np.testing.assert_allclose(executable.call(*arrays)[0], exact, rtol)
    return executable


@both_ways
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((4 * LONG,), [0]),
        ((1, LONG, 1), [1]),
        ((LONG, 9), [0]),
        ((2, LONG), [1]),
        ((1000, 2001), [0, 1]),
        ((LONG // 4, 2, 5), [0, 2]),
        ((30_000, 3), [0]),
    ],
)
def test_sums(shape, axes, symbolic):
    def total(x):
        return p.reduce_sum(x, axes)

    executable = assert_accurate(total, [shape], symbolic)
    for size in (0, 5, 37) if symbolic else ():
        assert_agrees(executable, total, [normal(*[size] * len(shape))], atol=1e-4)


@pytest.mark.parametrize("symbolic", [(), [".k", "k."]], ids=["fixed", "open"])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 9), (7, 20)])
def test_products(rows, columns, symbolic):
    assert_accurate(p.dot, [(rows, LONG // 4), (LONG // 4, columns)], symbolic, rtol=3e-5)


@pytest.mark.parametrize("symbolic", [(), [".hw."]], ids=["fixed", "open"])
def test_a_window_as_large_as_the_image(symbolic):
    assert_accurate(lambda x: p.reduce_window(x, "add", (1, *x.shape[1:3], 1), [1] * 4), [(1, 700, 701, 3)], symbolic)


def test_every_term_counts_once_around_the_ends_of_stretches():
    def sums(x, y):
        return [p.reduce_sum(x, 1), p.reduce_sum(y, 0), p.dot(x, y)]

    def whole_numbers(depth):
        return [np.round(3 * normal(5, depth)), np.round(3 * normal(depth, 11))]

    executable = check(sums, *whole_numbers(3), symbolic=[".k", "k."])
    for depth in (0, 127, 128, 129, 256, 1023, 1024, 1025, 4095, 4096, 4097, 8192, 8231, 32_768, 32_769, 36_901):
        assert_agrees(executable, sums, whole_numbers(depth), rtol=0, atol=0)
    check(sums, *whole_numbers(9003), rtol=0, atol=0)


def test_what_is_not_finite_stays_what_it_is():
    x = np.ones((5000, 4), np.float32)
    x[7], x[4000, 3] = [np.inf, -np.inf, np.nan, np.inf], -np.inf
    executable = compile_for(lambda x: p.reduce_sum(x, 0), [x], True)
    np.testing.assert_array_equal(executable.call(x)[0], [np.inf, -np.inf, np.nan, np.nan])


def test_the_evaluator_keeps_its_digits_too():
    total = p.reduce_sum(p.constant(np.full((LONG, 2), 0.1, np.float32)), 0).array
    assert total.dtype == np.float32
    np.testing.assert_allclose(total, LONG / 10, 1e-6)
