"""A NaN or an infinity reaches the outputs that it reaches in TensorFlow, and no others."""

import numpy as np
import pytest
from single_ops import call, first_of_each_op, normal, phasors, unit


def spoilt(x, at, value):
    x = x.copy()
    x[at] = value
    return x


def resampling(image):
    for size in ([8, 8], [5, 11]):
        for centred in (False, True):
            yield call("ResizeBicubic", image, size, half_pixel_centers=centred)
            for op in ("ResizeBilinearGrad", "ResizeBicubicGrad"):
                yield call(op, image, unit(1, *size, 1), half_pixel_centers=centred)
        yield call("ResizeArea", image, size)
        yield call("ScaleAndTranslate", image, size, np.float32(size) / 8, [0.0, 0.0], kernel_type="triangle")
    yield call("ScaleAndTranslate", image, [8, 8], [1.0, 1.0], [3.0, -3.0], kernel_type="box")


def calls(bad):
    middle, corner = (spoilt(unit(1, 8, 8, 1), (0, *at, 0), bad) for at in ((3, 4), (0, 7)))
    yield from resampling(middle)
    yield from resampling(corner)
    outside_the_corner = [[-1, 0.5, 0.4, 2], [-3, 2, -2, 3]]
    yield call("CropAndResizeGradBoxes", unit(2, 4, 4, 1), corner, outside_the_corner, [0, 0])
    yield call("FractionalMaxPool", middle, pooling_ratio=[1, 1.5, 1.5, 1], deterministic=True, seed=1, seed2=2)
    for channel in range(3):
        pixels = spoilt(unit(1, 1, 2, 6), (0, 0, 0, channel), bad)
        yield call("MaxPool", pixels, ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID")
    for frequency in (0, 4):
        spectrum = phasors(5).astype(np.complex64)
        spectrum.imag[frequency] = bad
        yield call("IRFFT", spectrum, [8])
    dominant = unit(3, 4) + np.float32([[0], [3], [0]])
    yield call("TridiagonalSolve", dominant, spoilt(unit(4, 2), (3, 0), bad), partial_pivoting=False)


@pytest.mark.parametrize("case", [*calls(np.nan), *calls(np.inf)], ids=str)
def test_evaluated(case):
    case.check_evaluated()


@pytest.mark.parametrize("case", first_of_each_op(list(calls(np.nan))), ids=str)
def test_compiled(case):
    case.check(shapes="fixed", symbolic=False, require_native=True)


@pytest.mark.parametrize("label", range(3))
def test_greedy_decoding_passes_over_nan_unless_it_is_first(label):
    call("CTCGreedyDecoder", spoilt(normal(4, 2, 3), (1, 0, label), np.nan), [4, 3]).check_evaluated()
