import numpy as np
import pytest

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import C64, C128, F32, I32, is_complex
from tensorkiln.ir.graph import TensorType, walk
from tensorkiln.ir.sizes import symbol
from tensorkiln.passes.primitive.split_complex import split_complex
from tensorkiln.primitives.replay import evaluate
from tensorkiln.primitives.tracing import trace

ROWS = symbol("rows")
INDICES = p.constant([2, 0, 2, 9])


def interleaved(array):
    return np.stack([array.real, array.imag], -1) if is_complex(array.dtype) else array


def check(formula, *arrays, shape=(ROWS, 3)):
    function = trace(lambda *xs: [formula(*xs)], [TensorType(x.dtype, shape) for x in arrays], arrays)
    split = split_complex(function)
    assert not any(is_complex(value.type.dtype) for op in walk(split.body) for value in op.results)
    assert [value.type.dims for value in split.body.arguments] == [(*shape, 2)] * len(arrays)
    (want,), (got,) = evaluate(function, *arrays), evaluate(split, *map(interleaved, arrays))
    np.testing.assert_allclose(got, interleaved(want), rtol=2e-5, atol=1e-6, strict=True)


def growing(a, b):
    return p.for_loop(2, lambda _, state: [p.concat([state[0] * 2j, b])], [a])[0]


def branching(a, b):
    return p.case(p.reduce_sum(p.real(a)) > 0, [lambda: [a * b], lambda: [p.concat([a, b])]])[0]


FORMULAS = {
    "arithmetic": lambda a, b: (a - b * (2 - 1j)) / (-b + 3),
    "functions": lambda a, b: p.sqrt(a) + p.exp(b) * p.log(a),
    "parts": lambda a, b: p.complex(abs(a), p.imag(p.conj(b))[0]),
    "comparisons": lambda a, b: p.select(p.eq(a, a[0]) | ~p.ne(b, b[1]), a, 1j),
    "to real": lambda a, b: p.convert(a * 9, I32),
    "from real": lambda a, b: p.convert(p.convert(a, F32), C128) * p.convert(b, C128),
    "views": lambda a, b: p.pad(p.transpose(p.concat([a, b[::-1]]), [1, 0]), [1, 0], [0, 2], 1 + 2j, [0, 1]),
    "update": lambda a, b: p.update_slice(a, b[:1], [1, 0]),
    "dot": lambda a, b: p.dot(a, p.transpose(b, [1, 0])),
    "conv": lambda a, b: p.conv(a[None], b[:2, :, None], [1]),
    "sums": lambda a, b: p.reduce_sum(a, 0) + p.scan(b, "add", 1),
    "products": lambda a, b: p.reduce(a, "mul", 0) + p.scan(b, "mul", 0),
    "scatter add": lambda a, b: p.scatter(a, p.gather(b, INDICES), INDICES, combine="add"),
    "scatter mul": lambda a, b: p.scatter(a, p.gather(b, INDICES), INDICES, combine="mul"),
    "loop that grows": growing,
    "branches of two sizes": branching,
    "other branch": lambda a, b: branching(-a, b),
    "constant": lambda a, b: p.constant([1j, 2], C64),
}


@pytest.mark.parametrize("dtype", [C64, C128], ids=str)
@pytest.mark.parametrize("name", FORMULAS)
def test_values_are_kept(name, dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 4, 3, 2)).view(C128)[..., 0].astype(dtype)
    check(FORMULAS[name], a, b)


@pytest.mark.parametrize("formula", [p.sqrt, p.log, abs, lambda z: (z + 1) / (z + 2j)])
def test_branch_cuts_and_extreme_magnitudes(formula):
    edges = [complex(x, y) for x in (0.0, -4.0, 4.0, 1e30, -1e-30) for y in (0.0, -0.0, 1e30, -1e-30)]
    check(formula, np.array(edges, C64), shape=(ROWS,))


def test_a_real_function_is_returned_as_it_is():
    function = trace(lambda x: [x * x], [TensorType(F32, (ROWS,))])
    assert split_complex(function) is function
