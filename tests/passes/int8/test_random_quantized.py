"""Random graphs over quantised tensors, against the evaluators. Every number in them is exact in float32."""

import numpy as np
import pytest
from native import assert_agrees, check, normal

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F32
from tensorkiln.ops.quantized.fake import fake_quant_args


def snap(rng, x):
    zero, step, bits = rng.choice([0, 3, 15]), rng.choice([1 / 4, 1 / 8]), int(rng.choice([8, 8, 4]))
    return fake_quant_args(x, min=-zero * step, max=(2**bits - 1 - zero) * step, num_bits=bits, narrow_range=False)


def weights(rng, *shape):
    codes = rng.integers(0, 16, shape).astype(rng.choice([np.int8, np.uint8]))
    scale = 2.0 ** rng.integers(-8, -5, shape[rng.choice([-1, -1, len(shape)]) :])
    return (p.convert(p.constant(codes), F32) - int(rng.choice([7, 8, 0]))) * p.constant(scale, F32)


def convolve(rng, x):
    channels, side, stride = x.shape[-1], int(rng.choice([1, 3])), int(rng.choice([1, 1, 2]))
    groups = int(rng.choice([1, 1, channels, 2 - channels % 2]))
    outputs = (
        groups * -(-1024 // (side * side * channels)) if groups > 1 else max(-(-1024 // (side * side * channels)), 9)
    )
    x = p.pad(x, [0, side // 2, side // 2, 0], [0, side // 2, side // 2, 0])
    return snap(rng, p.conv(x, weights(rng, side, side, channels // groups, outputs), (stride, stride), groups=groups))


def multiply(rng, x):
    columns = max(-(-1024 // x.shape[-1]), 3)
    y = p.dot(x, weights(rng, x.shape[-1], columns)) + p.constant(rng.integers(-8, 8, columns) / 8, F32)
    return snap(rng, p.clip(y, rng.choice([-99, 0]), rng.choice([6, 99])))


def repeat(rng, x):
    seed = rng.integers(1 << 30)
    return p.for_loop(2, lambda _, state: [snap(np.random.default_rng(seed), state[0] * 2 - x)], [x])[0]


def pool(rng, x):
    fill, combine = [(0, "add"), (0, "max"), (np.finfo(F32).min, "max"), (0, "min")][rng.integers(4)]
    return p.reduce_window(p.pad(x, [0, 0, 0, 0], [0, 1, 1, 0], fill), combine, (1, 2, 2, 1), (1, 1, 1, 1))


def narrowed(x):
    return x[..., : min(x.shape[-1], 40)]


STEPS = (
    *[convolve, multiply] * 2,
    snap,
    repeat,
    pool,
    lambda rng, x: p.transpose(x, (0, 2, 1, 3)),
    lambda rng, x: p.reshape(x, (x.shape[0], 1, x.shape[1] * x.shape[2], x.shape[3])),
    lambda rng, x: x[:, ::-1, :, x.shape[-1] // 3 :],
    lambda rng, x: p.concat([x, snap(rng, x) if rng.integers(2) else x], int(rng.choice([1, 3]))),
    lambda rng, x: x * p.constant(2.0 ** rng.integers(-1, 2, x.shape[rng.choice([3, 4]) :]) * rng.choice([-1, 1]), F32),
    lambda rng, x: x + float(rng.choice([0.5, 1 / 32])),
    lambda rng, x: snap(rng, x - p.maximum(snap(rng, x), 1)),
    lambda rng, x: x * p.reduce_max(p.select(x > 3, p.constant(2, F32), 1), [1, 2, 3], keepdims=True),
)


@pytest.mark.parametrize("seed", range(12))
def test_random_graph(seed):
    def function(x):
        rng = np.random.default_rng(seed)
        values = [snap(rng, x)]
        for _ in range(8):
            x = values[-1 if rng.integers(4) else rng.integers(len(values))]
            values.append(STEPS[rng.integers(len(STEPS))](rng, narrowed(x)))
        return [multiply(rng, narrowed(values[-1])), values[rng.integers(len(values))]]

    x = normal(2, 6, 5, 24) * 4
    executable = check(function, x, symbolic=["n..."] * (seed % 2), rtol=0, atol=0)
    x[1, seed % 6, 0, seed % 24] = np.nan
    assert_agrees(executable, function, [x], rtol=0, atol=0)
