"""Each kernel family against NumPy, at every remainder of its vectors and tiles."""

import numpy as np
import pytest
from native import TARGETS, assert_agrees, check, compile_for, normal

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import I32

every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


@every_target
def test_elementwise_at_every_length(target):
    arrays = [normal(length) for length in [*range(36), 5000]]
    check(lambda *xs: [x * 2 + 1 for x in xs], *arrays, target=target)
    executable = compile_for(p.exp, arrays[:1], symbolic=True, target=target)
    for array in arrays:
        assert_agrees(executable, p.exp, [array])


@every_target
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_at_every_length(target, axis):
    def reductions(x):
        return [p.reduce_sum(x * x, axis), p.reduce_max(x, axis)]

    arrays = [normal(3 + length % 7, length) for length in [0, 1, 5, 7, 8, 9, 16, 31, 33, 64, 65, 100]]
    check(lambda *xs: [y for x in xs for y in reductions(x)], *arrays, target=target)
    executable = compile_for(reductions, arrays[:1], symbolic=True, target=target)
    for length in range(70):
        assert_agrees(executable, reductions, [normal(length % 11, length)])


@every_target
def test_constant_products_at_every_remainder(target):
    shapes = [(rows, 1 + (rows * 5) % 13, 1 + (rows * 7) % 70) for rows in range(1, 17)]
    weights = [p.constant(normal(depth, columns)) for _, depth, columns in shapes]

    def products(*xs):
        return [p.maximum(p.dot(x, w) + w[0], 0) for x, w in zip(xs, weights, strict=True)]

    check(products, *(normal(rows, depth) for rows, depth, _ in shapes), target=target)


@every_target
def test_one_symbolic_product_serves_every_size(target):
    executable = compile_for(p.dot, [normal(2, 9, 4), normal(2, 4, 5)], symbolic=["bmk", "bkn"], target=target)
    for size in range(70):
        batch, rows, depth = size % 3, size % 17, size % 5
        assert_agrees(executable, p.dot, [normal(batch, rows, depth), normal(batch, depth, size)])


@every_target
def test_a_product_whose_weights_exceed_the_cache(target):
    weights = p.constant(normal(700, 500) / 25)
    check(lambda x: p.dot(x, weights), normal(130, 700), target=target)
    check(lambda x: p.dot(x, weights), normal(130, 700), symbolic=["n."], target=target)


CONVOLUTIONS = {
    "pointwise": ((2, 5, 7, 9), (1, 1, 9, 19), (1, 1), (1, 1), 1),
    "first layer": ((1, 12, 11, 3), (5, 5, 3, 8), (2, 2), (1, 1), 1),
    "dilated": ((1, 9, 13, 6), (3, 2, 6, 33), (1, 2), (2, 3), 1),
    "grouped": ((2, 6, 6, 8), (3, 3, 4, 10), (1, 1), (1, 1), 2),
    "depthwise": ((1, 9, 10, 21), (3, 3, 1, 21), (1, 1), (1, 1), 21),
    "depthwise with multiplier": ((1, 9, 10, 5), (5, 5, 1, 10), (2, 2), (1, 1), 5),
    "one output": ((1, 8, 20, 1), (3, 9, 1, 1), (1, 1), (1, 1), 1),
    "three dimensions": ((1, 4, 5, 6, 2), (2, 2, 3, 2, 5), (1, 1, 2), (1, 1, 1), 1),
}


@every_target
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions(target, name):
    shape, window, strides, dilations, groups = CONVOLUTIONS[name]
    border = [0, *[1] * len(strides), 0]

    def convolve(x, kernel):
        return p.conv(p.pad(p.tanh(x), border, border), kernel, strides, dilations, groups) + 1

    kernel = normal(*window)
    check(lambda x, w: [convolve(x, p.constant(kernel)), convolve(x, w)], normal(*shape), kernel, target=target)
    open_sizes = ["nhwd"[: len(shape) - 1] + "."]
    check(lambda x: convolve(x, p.constant(kernel)), normal(*shape), symbolic=open_sizes, target=target)


@pytest.mark.parametrize("symbolic", [(), True])
class TestEitherKindOfSize:
    def test_pooling(self, symbolic):
        check(lambda x: p.reduce_window(x, "max", (1, 3, 3, 1), (1, 2, 2, 1)), normal(2, 9, 8, 11), symbolic=symbolic)

    def test_views(self, symbolic):
        def views(x):
            flat = p.reshape(p.transpose(x, [2, 0, 1]), [x.shape[2], x.shape[0] * x.shape[1]])
            return [flat, p.reverse(flat, [1])[::2], p.broadcast(x[:, :1], x.shape)]

        check(views, normal(3, 8, 5), symbolic=symbolic)

    def test_parts_are_computed_inside_their_containers(self, symbolic):
        def nested(x):
            part = p.exp(x)
            joined = p.concat([part, x, part * 2, part], 1)
            return [p.pad(joined, [1, 0], [2, 3], 7), p.reduce_sum(part), p.pad(part, [0, 1], [1, 0], 1, [1, 2])]

        check(nested, normal(4, 9), symbolic=symbolic)

    def test_gather_clamps_and_scatter_skips(self, symbolic):
        def indexing(x, indices):
            rows = p.gather(x, indices)
            sums = p.scatter(x, rows, indices, combine="add")
            return [
                rows,
                p.gather(x, indices, axis=1),
                p.gather(x, indices, indices),
                sums,
                p.scatter(x, -rows, indices),
            ]

        check(indexing, normal(6, 19), np.array([[5, -1, 2], [2, 99, 0]], np.int32), symbolic=symbolic)

    def test_scans(self, symbolic):
        check(lambda x: [p.scan(x, "add", 0), p.scan(x * 2, "max", 1)], normal(5, 12), symbolic=symbolic)

    def test_sorting_is_stable(self, symbolic):
        x = np.round(normal(3, 41) * 2)
        x[0, 5], x[1, 7] = np.nan, -np.inf
        check(lambda x: [p.argsort(x), p.argsort(x, 7, descending=True), p.argsort(x, 0)], x, symbolic=symbolic)

    def test_philox(self, symbolic):
        counters = np.arange(11, dtype=np.uint64) * np.uint64(0x123456789ABCDEF)
        check(lambda key, low: p.philox(key, low, low + 3), np.uint64(2**63 + 5), counters, symbolic=symbolic)

    def test_integer_products(self, symbolic):
        check(
            lambda a, b: p.dot(p.convert(a * 9, I32), p.convert(b * 9, I32)),
            normal(5, 7),
            normal(7, 11),
            symbolic=symbolic,
        )


def test_philox_gives_the_published_answer_for_zeros():
    zero = p.constant(np.uint64(0))
    assert p.philox(zero, zero, zero).array.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("rows", [4, 8, 12, 13, 20, 28, 44])
def test_a_transpose_ends_in_a_vector_of_any_width(rows, target):
    check(lambda x: p.transpose(x, [1, 0]) + 1, normal(rows, 8), target=target)


@every_target
@pytest.mark.parametrize("symbolic", [(), ["n."]])
def test_deep_products_of_one_or_two_rows(target, symbolic):
    for rows, depth, columns in [(1, 32, 16), (1, 45, 37), (2, 67, 50)]:
        weights = p.constant(normal(depth, columns))
        check(lambda x, w=weights: p.tanh(p.dot(x, w)), normal(rows, depth), symbolic=symbolic, target=target)
