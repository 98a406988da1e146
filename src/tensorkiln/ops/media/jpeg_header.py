"""What a JPEG says before its first scan.

libjpeg only warns of stray bytes and of odd application segments, and TensorFlow ignores the warnings. So the header is
read here, and the decoders are given a copy that has nothing to warn of.
"""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from tensorkiln.errors import InvalidArgumentError

START_OF_IMAGE, END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
_START_OF_SCAN, _JFIF, _ADOBE, _COMMENT = 0xDA, 0xE0, 0xEE, 0xFE
_APPLICATION_SEGMENTS = range(0xE0, 0xF0)
_FRAMES = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)  # sequential or progressive, with Huffman or arithmetic coding
_TABLES = (0xC4, 0xCC, 0xDB, 0xDD)
_LINE_COUNT = 0xDC  # which libjpeg passes over
_MARKER = re.compile(rb"\xff[^\0\x01\xd0-\xd7\xff]")  # those left out stand alone, and mean nothing in a header
_FRAME = struct.Struct(">4xBHHB")  # precision, height, width, number of components
_BEFORE_TRANSFORM = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0"  # an Adobe segment without its last byte
LONGEST_SIDE = 65_500


class Jpeg(NamedTuple):
    height: int
    width: int
    sampling: tuple[tuple[int, int], ...]  # each component's vertical and horizontal factors
    has_chroma: bool  # whether the first three components are Y, Cb and Cr
    is_adobe: bool
    tables: bytes  # with the frame header
    scans: bytes  # and whatever follows them

    @property
    def components(self) -> int:
        return len(self.sampling)

    def has_end(self) -> bool:
        return self.scans.rfind(END_OF_IMAGE) >= 0

    def file(self) -> bytes:
        """A plain file, in which an Adobe segment states the colour space."""
        transform = (2 if self.components == 4 else 1) if self.has_chroma else 0
        return b"".join([START_OF_IMAGE, _BEFORE_TRANSFORM, bytes([transform]), self.tables, self.scans])


def _invalid(reason: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"the JPEG header is invalid: {reason}")


def _split_header(data: bytes) -> tuple[list[bytes], bytes]:
    """The header's segments, and everything from the first scan on."""
    if not data.startswith(START_OF_IMAGE):
        raise _invalid("it does not start with a JPEG's marker")
    segments: list[bytes] = []
    position = len(START_OF_IMAGE)
    while marker := _MARKER.search(data, position):
        start, content = marker.span()
        position = content + max(int.from_bytes(data[content : content + 2]), 2)
        if data[start + 1] == _START_OF_SCAN and position <= len(data):
            return segments, data[start:]
        segments.append(data[start:position])
    raise _invalid("it is cut short")


def read_jpeg(data: bytes) -> Jpeg:
    segments, scans = _split_header(data)
    kept, is_jfif, transform = [], False, None
    for segment in segments:
        kind = segment[1]
        if kind in _FRAMES or kind in _TABLES:
            kept.append(segment)
        elif kind == _JFIF and segment.startswith(b"JFIF\0", 4) and len(segment) >= 18:
            is_jfif = True
        elif kind == _ADOBE and segment.startswith(b"Adobe", 4) and len(segment) >= 16:
            transform = segment[15]
        elif kind not in (*_APPLICATION_SEGMENTS, _COMMENT, _LINE_COUNT):
            raise _invalid(f"the marker 0x{kind:X} is misplaced, or belongs to a coding that is not supported")
    frames = [segment for segment in kept if segment[1] in _FRAMES]
    if len(frames) != 1 or len(frames[0]) <= _FRAME.size:
        raise _invalid("it must describe one frame")
    precision, height, width, count = _FRAME.unpack_from(frames[0])
    components = frames[0][_FRAME.size :]  # for each: its name, its sampling factors and its table
    sampling = tuple(divmod(factors, 16)[::-1] for factors in components[1::3])
    if precision != 8:
        raise _invalid(f"its samples have {precision} bits, not 8")
    if not (0 < height <= LONGEST_SIDE and 0 < width <= LONGEST_SIDE):
        raise _invalid(f"it is {width} by {height} pixels")
    if len(components) != 3 * count or not all(1 <= factor <= 4 for pair in sampling for factor in pair):
        raise _invalid("its components are not described correctly")
    if count == 3:
        has_chroma = is_jfif or (components[::3] != b"RGB" if transform is None else transform != 0)
    else:
        has_chroma = count == 4 and bool(transform)
    return Jpeg(height, width, sampling, has_chroma, transform is not None, b"".join(kept), scans)
