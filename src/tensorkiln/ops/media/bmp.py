"""Uncompressed BMP. As in TensorFlow, one byte a pixel means grey, whatever the palette says."""

from __future__ import annotations

import struct

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import U8
from tensorkiln.ops.media.pixels import check_size, with_channels
from tensorkiln.primitives import require

_HEADER = struct.Struct("<10xi4xii2xh2x")  # where the pixels start, width, height, bits a pixel


def decode_bmp(data: bytes, channels: int) -> np.ndarray:
    require(channels != 1, "channels must be 0, 3 or 4 for a BMP")
    require(len(data) >= _HEADER.size, "the BMP header is cut short")
    start, width, signed_height, bits = _HEADER.unpack_from(data)
    height, stored = abs(signed_height), bits // 8
    require(stored in (1, 3, 4), "a BMP must have 8, 24 or 32 bits a pixel, not {}", bits)
    check_size(height, width, channels or stored)
    row_bytes = (width * stored + 3) // 4 * 4
    if start < 0 or len(data) != start + height * row_bytes:
        raise InvalidArgumentError(f"the BMP has {len(data)} bytes, but its header says {start + height * row_bytes}")
    # Rows are stored from the bottom up, unless the height is negative, and pixels as blue, green, red.
    rows = np.frombuffer(data, U8, offset=start).reshape(height, row_bytes)[:: 1 if signed_height < 0 else -1]
    pixels = rows[:, : width * stored].reshape(height, width, stored)
    alpha = pixels[..., 3] if stored == 4 else 255
    return np.ascontiguousarray(with_channels(pixels[..., 2::-1], alpha, channels or stored))
