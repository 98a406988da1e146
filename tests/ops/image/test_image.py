"""Resampling, colour and suppression ops against TensorFlow."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from oracle import build_graph
from single_ops import call, first_of_each_op, normal, unit

PICTURE = unit(2, 7, 6, 3)


def resizes():
    alignments = {}, {"align_corners": True}, {"half_pixel_centers": True}
    for op, attrs in itertools.product(("ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic"), alignments):
        yield call(op, PICTURE, [14, 18], **attrs)
        yield call(op, normal(1, 9, 11, 2, dtype=np.uint8), [4, 1], **attrs)
        yield call(op, normal(1, 1, 11, 2), [4, 15], **attrs)
        original = [7, 6] if op == "ResizeNearestNeighbor" else PICTURE
        yield call(op + "Grad", normal(2, 10, 4, 3), original, **attrs)
    for size, align_corners in itertools.product(([3, 4], [17, 1]), (False, True)):
        yield call("ResizeArea", PICTURE, size, align_corners=align_corners)
    yield call("ResizeBilinear", PICTURE[:0], [3, 3])
    for kernel in ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"):
        yield call("ScaleAndTranslate", PICTURE, [4, 13], [0.5, 2.0], [0.7, -1.0], kernel_type=kernel)
    yield call("ScaleAndTranslate", PICTURE, [3, 3], [3 / 7, 0.5], [0.0, 0.0], kernel_type="box", antialias=False)
    yield call("ScaleAndTranslateGrad", normal(2, 4, 13, 3), PICTURE, [0.5, 2.0], [0.7, -1.0])


def warps():
    # Whether a crop's last row is still inside the image depends on the last bit of its coordinate.
    to_the_edge = np.concatenate([unit(200, 2), np.ones((200, 2), np.float32)], 1)
    yield call("CropAndResize", PICTURE, to_the_edge, [0] * 200, [8, 12])
    boxes, owners = [[0, 0, 1, 1], [0.3, 0.1, 1, 1], [0.9, 0.8, 0.1, 0.2], [-0.4, 0.2, 0.7, 1.3]], [0, 1, 1, 0]
    for method, size in itertools.product(("bilinear", "nearest"), ([5, 8], [1, 3])):
        yield call("CropAndResize", PICTURE, boxes, owners, size, method=method, extrapolation_value=-2.0)
        yield call(
            "CropAndResizeGradImage", normal(4, *size, 3), boxes, owners, PICTURE.shape, T=tf.float32, method=method
        )
    yield call("CropAndResize", PICTURE, normal(0, 4), np.zeros(0, np.int32), [2, 2])
    yield call("CropAndResizeGradBoxes", normal(4, 5, 1, 3), PICTURE, boxes, owners)
    for op, centered, normalized in itertools.product(("ExtractGlimpse", "ExtractGlimpseV2"), *[(False, True)] * 2):
        offsets = np.array([[0.3, -0.6], [0.9, 0.1]], np.float32) * (1 if normalized else 4)
        yield call(
            op, PICTURE, [3, 8], offsets, centered=centered, normalized=normalized, uniform_noise=False, noise="zero"
        )
    transforms = [[1.7, 0.9, -11.3, -0.8, 2.1, 3.2, 0.01, 0.02], [1, 0, 1.5, 0, 1, -2, -0.25, 0]]
    for mode, interpolation in itertools.product(("CONSTANT", "REFLECT", "WRAP", "NEAREST"), ("NEAREST", "BILINEAR")):
        yield call(
            "ImageProjectiveTransformV3", PICTURE, transforms, [9, 8], 0.5, interpolation=interpolation, fill_mode=mode
        )
    yield call(
        "ImageProjectiveTransformV2",
        normal(2, 5, 5, 1, dtype=np.uint8),
        transforms[:1],
        [9, 8],
        interpolation="BILINEAR",
    )


def colours():
    for images in (PICTURE, np.round(PICTURE * 2) / 2, PICTURE * 255, PICTURE - 0.5):
        yield call("RGBToHSV", images)
        yield call("HSVToRGB", images)
        yield call("AdjustHue", images, -0.7)
        yield call("AdjustSaturation", images, 1.6)
    yield call("AdjustContrastv2", PICTURE, 2.5)
    boxes = normal(2, 13, 4) * 0.3 + np.array([0.2, 0.2, 0.8, 0.8], np.float32)
    for depth in (1, 3, 4):
        yield call("DrawBoundingBoxes", unit(2, 12, 15, depth), boxes)
        yield call("DrawBoundingBoxesV2", unit(2, 12, 15, depth), boxes, unit(3, 4))
    yield call("DrawBoundingBoxesV2", PICTURE, boxes, unit(0, 4))
    yield call("DrawBoundingBoxes", PICTURE, boxes[:, :0])


def suppressions():
    boxes, scores = unit(60, 4), np.round(unit(60), 1)
    yield call("NonMaxSuppression", boxes, scores, 100, iou_threshold=0.2)
    yield call("NonMaxSuppressionV2", np.round(boxes), scores, 50, 0.0)
    yield call("NonMaxSuppressionV3", boxes, np.where(scores > 0.8, np.float32("nan"), scores), 9, 0.3, 0.2)
    yield call("NonMaxSuppressionV3", boxes[:0], scores[:0], 9, 0.3, 0.2)
    yield call("NonMaxSuppressionV3", boxes, scores, 0, 0.3, 0.2)
    yield call("NonMaxSuppressionV3", boxes.astype(np.float16), scores.astype(np.float16), 30, 0.3, 0.2)
    yield call("NonMaxSuppressionV4", boxes, scores, 70, 0.1, 0.5, pad_to_max_output_size=True)
    for sigma, pad in ((0.0, True), (0.4, False)):
        yield call("NonMaxSuppressionV5", boxes, unit(60), 40, 0.3, 0.2, sigma, pad_to_max_output_size=pad)
    yield call("NonMaxSuppressionWithOverlaps", unit(60, 60), scores, 20, 0.8, 0.1)
    for sets, total, flag in ((1, 7, False), (3, 40, False), (3, 40, True)):
        inputs = unit(2, 20, sets, 4) * 1.2, unit(2, 20, 3), 4, total, 0.2, 0.6
        yield call("CombinedNonMaxSuppression", *inputs, pad_per_class=flag, clip_boxes=not flag)
    yield call("CombinedNonMaxSuppression", unit(2, 0, 1, 4), unit(2, 0, 3), 4, 5, 0.2, 0.6)


def mistakes():
    yield call("ResizeBilinear", PICTURE, [0, 3])
    yield call("ResizeNearestNeighbor", PICTURE[:, :0], [3, 3])
    yield call("ResizeNearestNeighbor", PICTURE[..., :0], [3, 3])
    yield call("ScaleAndTranslate", PICTURE, [3, 3], [0.0, 1.0], [0.0, 0.0])
    yield call("CropAndResize", PICTURE, unit(1, 4), [2], [2, 2])
    yield call("CropAndResize", PICTURE, [[0, 0, np.nan, 1]], [0], [2, 2])
    yield call("NonMaxSuppressionV2", unit(3, 4), unit(3), 2, 1.5)
    yield call("NonMaxSuppressionV2", unit(3, 4), unit(2), 2, 0.5)
    yield call("NonMaxSuppressionV3", unit(3, 4), unit(3), -1, 0.5, 0.0)
    yield call("CombinedNonMaxSuppression", unit(1, 3, 2, 4), unit(1, 3, 3), 4, 5, 0.2, 0.6)


CASES = [*resizes(), *warps(), *colours(), *suppressions()]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_gives_tensorflows_result(case):
    case.check_evaluated()


@pytest.mark.parametrize("case", first_of_each_op(CASES), ids=str)
def test_compiles_with_symbolic_sizes(case):
    case.check_native()


def test_resizing_to_the_same_size_keeps_infinities():
    call("ResizeBilinear", np.full((1, 3, 3, 1), np.inf, np.float32), [3, 3]).check_native()


@pytest.mark.parametrize("case", list(mistakes()), ids=str)
def test_refuses_what_tensorflow_refuses(case):
    case.check_refused()


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_a_glimpse_is_filled_with_noise_in_the_images_range(noise):
    def glimpse(images):
        return tf.image.extract_glimpse(
            images, [7, 40], [[0.0, 0.0]] * 2, centered=False, normalized=False, noise=noise
        )

    (got,) = build_graph(glimpse, PICTURE + 5).run_in_tensorkiln(require_native=True)

    np.testing.assert_array_equal(got[:, :, :6], PICTURE + 5)
    outside = got[:, :, 6:]
    assert outside.min() >= 5 and outside.max() <= 6
    assert (outside.mean(), outside.std()) == pytest.approx((5.5, 0.28), abs=0.05)
