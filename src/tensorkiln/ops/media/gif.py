"""GIF. Pillow undoes the compression. Frames are laid over one another as TensorFlow does, with no disposal."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import U8
from tensorkiln.ops.media.pixels import check_size
from tensorkiln.primitives import require

_EXTENSION, _IMAGE, _TRAILER, _GRAPHIC_CONTROL = b"!", b",", b";", b"\xf9"


class _GifFrame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    interlaced: bool
    palette: bytes
    transparent: int  # a colour's index, or -1
    code_bits: int
    codes: bytes


def _take(stream: io.BytesIO, count: int) -> bytes:
    data = stream.read(count)
    require(len(data) >= count, "the GIF data is cut short")
    return data


def _take_palette(stream: io.BytesIO, flags: int) -> bytes:
    return _take(stream, 6 << (flags & 7)) if flags & 0x80 else b""


def _take_blocks(stream: io.BytesIO) -> bytes:
    """A run of data blocks, with the length byte before each, which is how Pillow's decoder takes them."""
    parts = []
    while (length := _take(stream, 1)) != b"\0":
        parts += [length, _take(stream, length[0])]
    return b"".join(parts)


def _frames_in(data: bytes) -> Iterator[_GifFrame]:
    stream = io.BytesIO(data)
    shared_palette = _take_palette(stream, _take(stream, 13)[10])
    transparent = -1
    while (kind := _take(stream, 1)) != _TRAILER:
        if kind == _EXTENSION:
            label, blocks = _take(stream, 1), _take_blocks(stream)
            if label == _GRAPHIC_CONTROL and len(blocks) == 5 and blocks[1] & 1:
                transparent = blocks[4]
        elif kind == _IMAGE:
            left, top, width, height, flags = struct.unpack("<4HB", _take(stream, 9))
            palette, interlaced = _take_palette(stream, flags) or shared_palette, bool(flags & 0x40)
            code_bits, codes = _take(stream, 1)[0], _take_blocks(stream)
            yield _GifFrame(left, top, width, height, interlaced, palette, transparent, code_bits, codes)
            transparent = -1
        else:
            raise InvalidArgumentError("the GIF has a block of an unknown kind")


def _read_frames(data: bytes) -> list[_GifFrame]:
    """The frames before any damage, which is an error only if there are none."""
    frames: list[_GifFrame] = []
    try:
        frames.extend(_frames_in(data))
    except InvalidArgumentError:
        if not frames:
            raise
    require(bool(frames), "the GIF has no image")
    return frames


def _draw(frame: _GifFrame, canvas: np.ndarray) -> None:
    from PIL import Image

    size = (frame.width, frame.height)
    try:
        image = Image.frombytes("P", size, frame.codes + b"\0", "gif", frame.code_bits, frame.interlaced, -1)
    except ValueError as problem:
        raise InvalidArgumentError(f"the GIF data is invalid: {problem}") from None
    area = canvas[frame.top : frame.top + frame.height, frame.left : frame.left + frame.width]
    indices = np.asarray(image).reshape(frame.height, frame.width)[: area.shape[0], : area.shape[1]]
    palette, visible = np.frombuffer(frame.palette, U8).reshape(-1, 3), indices != frame.transparent
    if not len(palette) or indices.max(initial=0, where=visible) >= len(palette):
        raise InvalidArgumentError("the GIF uses a colour that its palette lacks")
    np.copyto(area, palette.take(indices, axis=0, mode="clip"), where=visible[..., None])


def decode_gif(data: bytes, all_frames: bool) -> np.ndarray:
    """RGB frames. They are as large as the largest, whatever the file says of its screen."""
    frames = _read_frames(data)
    count = len(frames) if all_frames else 1
    shape = (count, max(frame.height for frame in frames), max(frame.width for frame in frames), 3)
    check_size(*shape)
    images = np.zeros(shape, U8)
    for index, frame in enumerate(frames[:count]):
        if index:
            images[index] = images[index - 1]
        _draw(frame, images[index])
    return images
