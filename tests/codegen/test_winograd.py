"""Winograd's method against a direct convolution."""

import numpy as np
import pytest
from native import TARGETS, assert_agrees, check, normal

from tensorkiln import primitives as p
from tensorkiln.codegen.kernels.winograd_schemes import choose_scheme
from tensorkiln.ir.dtypes import F32

every_target = pytest.mark.parametrize(
    "target", [TARGETS["haswell"], TARGETS["skylake-avx512"]], ids=["avx2", "avx512"]
)


def layer(window, channels, outputs):
    kernel = p.constant(normal(window, window, channels, outputs) / (window * channels**0.5))
    border = [0, window // 2, window // 2, 0]
    return lambda x: p.tanh(p.conv(p.pad(x, border, border), kernel, (1, 1)) + kernel[0, 0, 0])


@every_target
@pytest.mark.parametrize(
    ("pixels", "window", "channels", "outputs", "side"),
    [
        ((1, 16, 12), 3, 16, 16, 4),
        ((2, 13, 18), 3, 19, 45, 4),
        ((1, 3, 30), 3, 70, 66, 2),
        ((1, 21, 22), 3, 96, 100, 4),
        ((1, 9, 11), 5, 24, 30, 2),
    ],
)
def test_awkward_sizes(target, pixels, window, channels, outputs, side):
    assert choose_scheme(pixels, normal(window, window, channels, outputs), F32).side == side
    check(layer(window, channels, outputs), normal(*pixels, channels), target=target)


@every_target
def test_open_sizes_down_to_images_smaller_than_a_square(target):
    convolve = layer(3, 17, 20)
    executable = check(convolve, normal(1, 8, 8, 17), symbolic=["nhw."], target=target)
    for shape in [(1, 1, 1), (2, 3, 9), (1, 9, 2), (0, 5, 5), (3, 4, 4), (1, 7, 30), (2, 21, 6)]:
        assert_agrees(executable, convolve, [normal(*shape, 17)])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("pixel", [(0, 0), (5, 6), (13, 13)])
def test_what_is_not_finite_reaches_only_its_own_windows(bad, pixel):
    x = normal(1, 14, 14, 16)
    x[(0, *pixel, 3)] = bad
    check(layer(3, 16, 16), x)
