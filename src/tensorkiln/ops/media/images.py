"""The ops that decode images. Each goes by the content, and takes the other formats that TensorFlow's does."""

from __future__ import annotations

import numpy as np

from tensorkiln.errors import InvalidArgumentError, UnimplementedError
from tensorkiln.ir.dtypes import F32, U8, U16, DType
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.media.bmp import decode_bmp
from tensorkiln.ops.media.gif import decode_gif
from tensorkiln.ops.media.jpeg import JpegOptions, decode_jpeg, decode_jpeg_window
from tensorkiln.ops.media.jpeg_header import read_jpeg
from tensorkiln.ops.media.png import decode_png
from tensorkiln.ops.media.webp import decode_webp
from tensorkiln.ops.strings.arrays import quoted, scalar, vector
from tensorkiln.primitives import require

_REASON = "it decodes an image"
_MAGIC = {"JPEG": b"\xff\xd8\xff", "PNG": b"\x89PNG\r\n\x1a\n", "GIF": b"GIF8", "BMP": b"BM"}
_JPEG_XL_MAGIC = (b"\xff\x0a", b"\0\0\0\x0cJXL ")
_ALL_BUT_BMP = ("JPEG", "PNG", "GIF", "WebP")
_DEFAULT_JPEG = JpegOptions()


def _format_of(data: bytes) -> str:
    for name, magic in _MAGIC.items():
        if data.startswith(magic):
            return name
    if data.startswith(b"RIFF") and data.startswith(b"WEBP", 8):
        return "WebP"
    if data.startswith(_JPEG_XL_MAGIC):
        raise UnimplementedError("JPEG XL images cannot be decoded; convert the image to PNG or JPEG")
    raise InvalidArgumentError(f"{quoted(data[:20])} is not the start of a JPEG, PNG, GIF, BMP or WebP file")


def _checked(contents: np.ndarray, accepted: tuple[str, ...], channels: int) -> tuple[bytes, str]:
    """The file and its format."""
    require(channels in (0, 1, 3, 4), "channels must be 0, 1, 3 or 4, not {}", channels)
    data = scalar(contents, "contents")
    kind = _format_of(data)
    if kind not in accepted:
        raise InvalidArgumentError(f"this op cannot decode a {kind} image; it takes {', '.join(accepted)}")
    return data, kind


def _decode(
    contents: np.ndarray,
    accepted: tuple[str, ...],
    channels: int,
    dtype: DType = U8,
    *,
    all_frames: bool = True,
    jpeg: JpegOptions = _DEFAULT_JPEG,
    animated_gifs: bool = True,
) -> np.ndarray:
    """The image in any of the `accepted` formats. A WebP, and a GIF with `animated_gifs`, has an axis of frames."""
    data, kind = _checked(contents, accepted, channels)
    match kind:
        case "JPEG":
            image = decode_jpeg(data, channels, jpeg)
        case "PNG":
            image = decode_png(data, channels, wide=dtype != U8)
        case "BMP":
            image = decode_bmp(data, channels)
        case "WebP":
            require(dtype == U8, "a WebP image can be decoded to uint8 only")
            image = decode_webp(data, channels, all_frames)
        case _:
            require(channels in (0, 3), "channels must be 0 or 3 for a GIF, not {}", channels)
            image = decode_gif(data, all_frames)
            if not animated_gifs and len(image) > 1:
                raise InvalidArgumentError(f"the GIF has {len(image)} frames, which need DecodeGif or DecodeImage")
            image = image if animated_gifs else image[0]
    if dtype == F32:
        return image * np.float32(1 / np.iinfo(image.dtype).max)
    return image * np.uint16(256) if dtype == U16 and image.dtype == U8 else image


@host_op("DecodeImage", reason=_REASON)
def decode_image(contents: np.ndarray, *, channels: int, dtype: DType, expand_animations: bool) -> np.ndarray:
    image = _decode(contents, (*_ALL_BUT_BMP, "BMP"), channels, dtype, all_frames=expand_animations)
    return image[0] if image.ndim == 4 and not expand_animations else image


@host_op("DecodeJpeg", "DecodeAndCropJpeg", reason=_REASON)
def decode_jpeg_op(
    contents: np.ndarray,
    crop_window: np.ndarray | None = None,
    *,
    channels: int,
    ratio: int,
    fancy_upscaling: bool,
    try_recover_truncated: bool,
    acceptable_fraction: float,
    dct_method: str,
) -> np.ndarray:
    options = JpegOptions(ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method)
    if crop_window is None:
        return _decode(contents, _ALL_BUT_BMP, channels, jpeg=options, animated_gifs=False)
    window = vector(crop_window, "crop_window")
    require(len(window) == 4, "crop_window must be [top, left, height, width], not {}", window)
    return decode_jpeg_window(_checked(contents, ("JPEG",), channels)[0], channels, options, window)


@host_op("ExtractJpegShape", reason=_REASON)
def extract_jpeg_shape(contents: np.ndarray, *, output_type: DType) -> np.ndarray:
    jpeg = read_jpeg(scalar(contents, "contents"))
    return np.array([jpeg.height, jpeg.width, jpeg.components], output_type)


@host_op("DecodePng", reason=_REASON)
def decode_png_op(contents: np.ndarray, *, channels: int, dtype: DType) -> np.ndarray:
    return _decode(contents, _ALL_BUT_BMP, channels, dtype, animated_gifs=False)


@host_op("DecodeGif", reason=_REASON)
def decode_gif_op(contents: np.ndarray) -> np.ndarray:
    image = _decode(contents, _ALL_BUT_BMP, 3)
    return image if image.ndim == 4 else image[None]


@host_op("DecodeBmp", reason=_REASON)
def decode_bmp_op(contents: np.ndarray, *, channels: int) -> np.ndarray:
    return _decode(contents, ("BMP", "WebP"), channels)


@host_op("DecodeWebP", reason=_REASON)
def decode_webp_op(contents: np.ndarray, *, channels: int) -> np.ndarray:
    return _decode(contents, ("WebP", "JPEG", "PNG"), channels)
