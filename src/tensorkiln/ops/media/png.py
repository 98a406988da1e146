"""PNG. Pillow unfilters the samples; the rest follows the conversions that TensorFlow asks of libpng."""

from __future__ import annotations

import struct
import zlib
from typing import NamedTuple

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import U8, U16, U32
from tensorkiln.ops.media.pixels import check_size, with_channels
from tensorkiln.primitives import require

_GRAY, _RGB, _PALETTE, _GRAY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_SAMPLES = {_GRAY: 1, _RGB: 3, _PALETTE: 1, _GRAY_ALPHA: 2, _RGBA: 4}
_DEPTHS = {_GRAY: (1, 2, 4, 8, 16), _RGB: (8, 16), _PALETTE: (1, 2, 4, 8), _GRAY_ALPHA: (8, 16), _RGBA: (8, 16)}
# By bits a pixel: Pillow's mode, and its raw modes that give the pixel's bytes untouched. It keeps only four bytes of a
# pixel, so wider ones take a pass for the high bytes and a pass for the low.
_LAYOUTS = {
    1: ("P", "P;1"),
    2: ("P", "P;2"),
    4: ("P", "P;4"),
    8: ("L", "L"),
    16: ("LA", "LA"),
    24: ("RGB", "RGB"),
    32: ("RGBA", "RGBA"),
    48: ("RGB", "RGB;16B", "RGB;16L"),
    64: ("RGBA", "RGBA;16B", "RGBA;16L"),
}
_CRITICAL_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
# The passes over an image: first row, first column, and the steps down and across.
_INTERLACED = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))
_LUMA = np.array([9797, 19234, 3737], U32)  # 0.299, 0.587 and the rest, of 2**15
_SRGB_GAMMA = 0.45455


class _PngHeader(NamedTuple):
    width: int
    height: int
    depth: int
    color_type: int
    compression: int
    filtering: int
    interlaced: int


def _read_chunks(data: bytes) -> dict[bytes, bytes]:
    """Each kind of chunk, with the IDAT chunks run together. A damaged ancillary chunk is passed over."""
    chunks: dict[bytes, bytes] = {}
    stream: list[bytes] = []
    position, has_stream_ended = 8, False
    while b"IEND" not in chunks:
        start, end = position + 8, position + 8 + int.from_bytes(data[position : position + 4])
        kind, position = data[position + 4 : start], end + 4
        require(position <= len(data), "the PNG data is cut short")
        if not kind.isalpha() or (kind[:1].isupper() and kind not in _CRITICAL_CHUNKS):
            raise InvalidArgumentError(f"the PNG has a chunk of the invalid or unknown kind {kind!r}")
        require((kind == b"IHDR") == (start == 16), "the PNG must have one header, as its first chunk")
        has_stream_ended |= bool(stream) and kind != b"IDAT"
        if zlib.crc32(data[start - 4 : end]) != int.from_bytes(data[end:position]):
            if kind[:1].isupper():
                raise InvalidArgumentError(f"the PNG's chunk {kind!r} is damaged")
        elif kind == b"IDAT" and not has_stream_ended:
            stream.append(data[start:end])
        elif not stream or kind == b"IEND":
            chunks.setdefault(kind, data[start:end])
    return chunks | {b"IDAT": b"".join(stream)}


def _read_header(chunk: bytes) -> _PngHeader:
    if len(chunk) == 13:
        header = _PngHeader(*struct.unpack(">IIBBBBB", chunk))
        known = header.compression == header.filtering == 0 and header.interlaced <= 1
        if known and header.depth in _DEPTHS.get(header.color_type, ()):
            return header
    raise InvalidArgumentError("the PNG header is invalid")


def _inflate(header: _PngHeader, stream: bytes) -> bytes:
    """The filtered rows. Pillow would take a stream that ends early, and leave the other rows black."""
    size, bits = 0, header.depth * _SAMPLES[header.color_type]
    for top, left, down, across in _INTERLACED if header.interlaced else [(0, 0, 1, 1)]:
        if columns := len(range(left, header.width, across)):
            size += len(range(top, header.height, down)) * (1 + (columns * bits + 7) // 8)
    inflater = zlib.decompressobj()
    try:
        rows = inflater.decompress(stream, size)
        has_more = not inflater.eof and inflater.decompress(inflater.unconsumed_tail, 1)  # which libpng ignores
    except zlib.error as problem:
        raise InvalidArgumentError(f"the PNG data is invalid: {problem}") from None
    require(len(rows) >= size and bool(inflater.eof or has_more), "the PNG's pixels are cut short")
    return rows


def _read_samples(header: _PngHeader, stream: bytes) -> np.ndarray:
    from PIL import Image

    size = (header.width, header.height)
    mode, *raw_modes = _LAYOUTS[header.depth * _SAMPLES[header.color_type]]
    stored = zlib.compress(_inflate(header, stream), level=0)  # Pillow unfilters only what it inflates
    try:
        passes = [Image.frombytes(mode, size, stored, "zip", raw, header.interlaced) for raw in raw_modes]
    except ValueError as problem:
        raise InvalidArgumentError(f"the PNG data is invalid: {problem}") from None
    planes = [np.asarray(image) for image in passes]
    pixels = (planes[0] if len(planes) == 1 else np.stack(planes, -1)).reshape(header.height, header.width, -1)
    return pixels.view(">u2").astype(U16) if header.depth == 16 else pixels


def _colors_and_alpha(
    header: _PngHeader, chunks: dict[bytes, bytes], wants_alpha: bool
) -> tuple[np.ndarray, np.ndarray]:
    samples, transparency = _read_samples(header, chunks[b"IDAT"]), chunks.get(b"tRNS", b"")
    if header.color_type in (_GRAY_ALPHA, _RGBA):
        return samples[..., :-1], samples[..., -1]
    greatest = 2**header.depth - 1
    alpha = np.array(greatest, samples.dtype)  # even for depths under 8, where this is not opaque
    if header.color_type == _PALETTE:
        require(bool(chunks.get(b"PLTE")), "the PNG lacks its palette")
        if transparency and wants_alpha:
            alpha = np.frombuffer(transparency.ljust(256, b"\xff"), U8)[samples[..., 0]]
        palette = np.frombuffer(chunks[b"PLTE"].ljust(768, b"\0"), U8, 768).reshape(256, 3)
        return palette.take(samples[..., 0], axis=0), alpha
    opaque = np.iinfo(samples.dtype).max
    if wants_alpha and len(transparency) == 2 * samples.shape[-1]:
        visible = (samples != np.frombuffer(transparency, ">u2") & greatest).any(axis=-1)
        alpha = visible.astype(samples.dtype) * opaque
    return samples * (opaque // greatest) if header.depth < 8 else samples, alpha


def _file_gamma(chunks: dict[bytes, bytes]) -> float:
    """The exponent that the samples are encoded with. libpng takes one near 1 to be 1."""
    gamma = _SRGB_GAMMA if b"sRGB" in chunks else int.from_bytes(chunks.get(b"gAMA", b"")) / 100_000
    return gamma if gamma and abs(gamma - 1) > 0.05 else 1.0


def _to_gray(rgb: np.ndarray, gamma: float, wide: bool) -> np.ndarray:
    """The weighted mean of the linear intensities, in libpng's fixed point."""
    if gamma == 1:
        rounding = 2**14 if rgb.dtype == U16 else 0
        return ((rgb @ _LUMA + rounding) >> 15).astype(rgb.dtype)[..., None]
    greatest = np.iinfo(rgb.dtype).max
    dropped = 5 if rgb.dtype == U16 and not wide else 0  # libpng's tables have 11 bits when the result has 8
    levels = (np.arange(greatest + 1) >> dropped) / (greatest >> dropped)
    to_linear, from_linear = (np.floor(greatest * levels**power + 0.5) for power in (round(1 / gamma, 5), gamma))
    gray = from_linear.astype(rgb.dtype)[(to_linear.astype(U32)[rgb] @ _LUMA + 2**14) >> 15]
    as_is = rgb[..., 0]
    if dropped:  # even a pixel that is grey already passes through a table, which rounds it
        steps = ((np.arange(255) * 257 + 128) * (greatest >> dropped) + 2**15) // greatest
        as_is = (np.searchsorted(steps, as_is >> dropped) * 257).astype(U16)
    return np.where((rgb == rgb[..., :1]).all(axis=-1), as_is, gray)[..., None]


def decode_png(data: bytes, channels: int, wide: bool) -> np.ndarray:
    """An image of uint16 if `wide`, and otherwise of uint8."""
    chunks = _read_chunks(data)
    header = _read_header(chunks.get(b"IHDR", b""))
    if not channels:
        channels = (4 if chunks.get(b"tRNS") else 3) if header.color_type == _PALETTE else _SAMPLES[header.color_type]
    check_size(header.height, header.width, max(channels, _SAMPLES[header.color_type]))
    colors, alpha = _colors_and_alpha(header, chunks, channels % 2 == 0)
    if channels < 3 and colors.shape[-1] == 3:
        colors = _to_gray(colors, _file_gamma(chunks), wide)
    image = with_channels(colors, alpha, channels)
    if wide == (image.dtype == U16):
        return image
    return image * np.uint16(257) if wide else (image >> 8).astype(U8)
