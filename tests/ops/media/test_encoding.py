"""What we encode decodes to the pixels that TensorFlow's encoding does."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow


def image(channels, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (19, 21, channels)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png(channels, dtype):
    def round_trip(x):
        return tf.io.decode_png(tf.io.encode_png(x), dtype=dtype)

    assert_matches_tensorflow(round_trip, image(channels, dtype), symbolic=False)


@pytest.mark.parametrize(
    ("channels", "options"), [(1, {}), (3, {}), (3, {"quality": 40, "chroma_downsampling": False, "progressive": True})]
)
def test_jpeg(channels, options):
    def round_trip(x):
        return tf.io.decode_jpeg(tf.io.encode_jpeg(x, **options)), tf.image.adjust_jpeg_quality(x, 60)

    assert_matches_tensorflow(round_trip, image(channels), symbolic=False)


@pytest.mark.parametrize("encode", [tf.io.encode_png, tf.io.encode_jpeg])
def test_five_channels_are_refused(encode):
    assert_fails_like_tensorflow(encode, image(5), symbolic=False)
