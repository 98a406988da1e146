"""WebP, through Pillow's libwebp."""

from __future__ import annotations

import io

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import U8
from tensorkiln.ops.media.pixels import check_size

_ANIMATED, _HAS_ALPHA = 0x02, 0x10  # among the flags of the extended header


def decode_webp(data: bytes, channels: int, all_frames: bool) -> np.ndarray:
    """Frames with the file's own channels. An animation always has four."""
    from PIL.WebPImagePlugin import WebPImageFile

    extended = data.startswith(b"VP8X", 12) and len(data) >= 30
    if extended:  # libwebp sets its canvas aside as it opens the file
        check_size(int.from_bytes(data[27:30], "little") + 1, int.from_bytes(data[24:27], "little") + 1, 3)
    try:
        image = WebPImageFile(io.BytesIO(data))
        declared = len(image.mode)
        if extended and data[20] & _ANIMATED:  # where no frame covers the canvas, even an opaque one is transparent
            image = WebPImageFile(io.BytesIO(data[:20] + bytes([data[20] | _HAS_ALPHA]) + data[21:]))
        if channels and not channels == declared == len(image.mode):
            raise InvalidArgumentError(f"the WebP has {declared} channels, and cannot be decoded to {channels}")
        shape = (image.n_frames if all_frames else 1, image.height, image.width, len(image.mode))
        check_size(*shape)
        frames = np.empty(shape, U8)
        for index in range(len(frames)):
            image.seek(index)
            frames[index] = image
    except (OSError, SyntaxError, EOFError) as problem:
        raise InvalidArgumentError(f"the WebP data is invalid: {problem}") from None
    return frames
