"""Encoding images. The pixels are TensorFlow's, but the bytes of the file may differ."""

from __future__ import annotations

import io
import struct
import zlib

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.media.jpeg_header import LONGEST_SIDE

_ENCODES = "it encodes an image"
_PNG_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
_JPEG_CHANNELS = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}


def _chunk(kind: bytes, content: bytes) -> bytes:
    return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def _png(image: np.ndarray, compression: int) -> bytes:
    """A PNG file of one image. It is written here because Pillow cannot write 16-bit colour."""
    height, width, channels = image.shape
    header = struct.pack(">IIBBBBB", width, height, 8 * image.itemsize, _PNG_COLOR_TYPES[channels], 0, 0, 0)
    rows = np.ascontiguousarray(image, image.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    unfiltered = np.pad(rows, [(0, 0), (1, 0)])
    chunks = {b"IHDR": header, b"IDAT": zlib.compress(unfiltered.tobytes(), compression), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(_chunk, chunks, chunks.values()))


@host_op("EncodePng", reason=_ENCODES)
def encode_png(image: np.ndarray, *, compression: int) -> np.ndarray:
    is_image = image.ndim >= 3 and image.size and image.shape[-1] in _PNG_COLOR_TYPES
    p.require(bool(is_image), "the image must have pixels of 1 to 4 channels, not the shape {}", image.shape)
    p.require(-1 <= compression <= 9, "compression must be between -1 and 9, not {}", compression)
    files = [_png(each, compression) for each in image.reshape(-1, *image.shape[-3:])]
    return np.array(files, object).reshape(image.shape[:-3])


def _jpeg(image: np.ndarray, format: str, quality: int, **options: object) -> np.ndarray:
    from PIL import Image

    p.require(format in _JPEG_CHANNELS, "the format must be '', 'grayscale' or 'rgb', not '{}'", format)
    channels = _JPEG_CHANNELS[format]
    is_image = image.ndim == 3 and image.size and image.shape[2] in channels
    p.require(bool(is_image), "the image must have pixels of {} channels, not the shape {}", channels, image.shape)
    p.require(max(image.shape) <= LONGEST_SIDE, "an image of shape {} is too large for JPEG", image.shape)
    p.require(0 <= quality <= 100, "the quality must be between 0 and 100, not {}", quality)
    file = io.BytesIO()
    Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).save(file, "JPEG", quality=quality, **options)
    return np.array(file.getvalue(), object)


@host_op("EncodeJpeg", reason=_ENCODES)
def encode_jpeg(
    image: np.ndarray,
    *,
    format: str,
    quality: int,
    progressive: bool,
    optimize_size: bool,
    chroma_downsampling: bool,
    density_unit: str,
    x_density: int,
    y_density: int,
    xmp_metadata: str,
) -> np.ndarray:
    units_an_inch = 2.54 if density_unit == "cm" else 1
    return _jpeg(
        image,
        format,
        quality,
        progressive=progressive,
        optimize=optimize_size,
        subsampling="4:2:0" if chroma_downsampling and image.shape[-1:] == (3,) else "4:4:4",
        dpi=(x_density * units_an_inch, y_density * units_an_inch),
        xmp=xmp_metadata.encode(errors="surrogateescape"),
    )


@host_op("EncodeJpegVariableQuality", reason=_ENCODES)
def encode_jpeg_variable_quality(images: np.ndarray, quality: np.ndarray) -> np.ndarray:
    p.require(quality.ndim == 0, "the quality must be a scalar, not of shape {}", quality.shape)
    return _jpeg(images, "", int(quality))
