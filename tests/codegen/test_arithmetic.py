"""Elementwise primitives at the edges of their types, on every row that this CPU can run."""

import numpy as np
import pytest
from native import check, compile_for

from tensorkiln import primitives as p
from tensorkiln.codegen.targets import runnable_targets
from tensorkiln.ir.dtypes import BF16, BOOL, F16, F32, F64, I8, I32, I64, U8, U16, U32, U64

TARGETS = {target.name: target for target in runnable_targets() if not target.byte_dot}
every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, np.inf, -np.inf, np.nan, 88.7, 89.0, -104.0, 1e30, -1e30]


@every_target
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "logistic", "tanh", "erf", "erfc"])
def test_vector_functions_are_accurate(target, name):
    magnitudes = np.concatenate([np.geomspace(1e-30, 1e30, 3000), np.linspace(0, 10, 5000), np.linspace(10, 90, 999)])
    x = np.concatenate([magnitudes, -magnitudes, SPECIAL]).astype(F32)
    (got,) = compile_for(getattr(p, name), [x], target=target).call(x)
    with np.errstate(over="ignore"):
        want = getattr(p, name)(p.constant(x.astype(F64))).array.astype(F32)
    # erfc squares its argument, which costs accuracy in the far tail.
    np.testing.assert_allclose(got, want, rtol=1e-5 if name == "erfc" else 5e-7, atol=4e-38)
    assert np.array_equal(np.signbit(got[x == 0]), np.signbit(want[x == 0]))


@every_target
@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=str)
def test_floats_keep_nan_and_infinity(target, dtype):
    with np.errstate(over="ignore"):
        x = np.array(SPECIAL).astype(dtype)

    def everything(x):
        a, b = x[:, None], x[None, :]
        binary = [f(a, b) for f in (p.add, p.div, p.rem, p.maximum, p.minimum, p.lt, p.ne, p.pow, p.atan2)]
        return [*binary, *(f(x) for f in (p.floor, p.round, p.sqrt, p.abs, p.sin)), p.maximum(x, 0), p.reduce_max(x)]

    check(everything, x, target=target, rtol=1e-2 if dtype.itemsize == 2 else 1e-6, atol=2e-38)


@every_target
@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_every_16_bit_float_converts_exactly(target, dtype):
    halves = np.arange(1 << 16).astype(U16).view(dtype)
    with np.errstate(invalid="ignore"):
        exact = halves.astype(F32)
    between = (exact.view(U32)[:, None] + np.array([0xFFF, 0x1000, 0x1001, 0x7FFF, 0x8000, 0x8001], U32)).view(F32)
    check(lambda h, x: [p.convert(h, F32), p.convert(x, dtype)], halves, between, target=target, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [I8, U8, I32, U32, I64, U64], ids=str)
def test_integers_wrap_and_never_trap(dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.max, 1, 2, 7, limits.max - 6, *([-1, -2, -7] if limits.min else [])], dtype)

    def everything(x):
        a, b = x[:, None], p.select(p.eq(x, 0), 1, x)[None, :]
        functions = (p.add, p.mul, p.div, p.rem, p.floor_div, p.floor_mod, p.shift_left, p.shift_right, p.maximum, p.le)
        return [*(f(a, b) for f in functions), abs(x), ~x, *(p.convert(x, other) for other in (BOOL, I8, U64, F32))]

    check(everything, x)
    assert compile_for(p.div, [x, x]).call(x, np.zeros_like(x)) is not None


def test_denormals_are_flushed_inside_and_not_outside():
    x = np.array([1e-37], F32)
    assert compile_for(lambda x: x * 1e-3, [x]).call(x)[0] == 0
    assert x * np.float32(1e-3) > 0
