"""Ops that turn each string into one result: case, length, substrings and base64."""

from __future__ import annotations

import binascii
import re
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import I32
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.strings.arrays import ON_STRINGS, elements, map_elements, quoted, shaped_like
from tensorkiln.primitives import require

_TRAILING_BYTES = bytes(range(0x80, 0xC0))
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)
# TensorFlow's alphabet is the URL-safe one. The standard one's own two letters become an invalid one.
_FROM_URL_SAFE = bytes.maketrans(b"-_+/", b"+/!!")
_TO_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def _change_case(
    strings: np.ndarray, encoding: str, of_ascii: Callable[[bytes], bytes], of_unicode: Callable[[str], str]
) -> np.ndarray:
    if encoding == "":
        return map_elements(of_ascii, strings)
    require(encoding == "utf-8", "the encoding must be 'utf-8', or '' for ASCII, not '{}'", encoding)
    # TensorFlow hands ICU a C string, which ends at the first NUL.
    return map_elements(lambda text: of_unicode(text.partition(b"\0")[0].decode(errors="replace")).encode(), strings)


@host_op("StringLower", reason=ON_STRINGS)
def string_lower(strings: np.ndarray, *, encoding: str) -> np.ndarray:
    return _change_case(strings, encoding, bytes.lower, str.lower)


@host_op("StringUpper", reason=ON_STRINGS)
def string_upper(strings: np.ndarray, *, encoding: str) -> np.ndarray:
    return _change_case(strings, encoding, bytes.upper, str.upper)


@host_op("StringStrip", reason=ON_STRINGS)
def string_strip(strings: np.ndarray) -> np.ndarray:
    return map_elements(bytes.strip, strings)


def _counts_bytes(unit: str) -> bool:
    require(unit in ("BYTE", "UTF8_CHAR"), "the unit must be BYTE or UTF8_CHAR, not '{}'", unit)
    return unit == "BYTE"


@host_op("StringLength", reason=ON_STRINGS)
def string_length(strings: np.ndarray, *, unit: str) -> np.ndarray:
    if _counts_bytes(unit):
        return map_elements(len, strings, I32)
    return map_elements(lambda text: len(text.translate(None, _TRAILING_BYTES)), strings, I32)


def _start(position: int, size: int, text: bytes) -> int:
    if not -size <= position <= size:
        raise InvalidArgumentError(f"the position {position} is out of range for the string {quoted(text)}")
    return position + size if position < 0 else position


def _cut_bytes(text: bytes, position: int, length: int) -> bytes:
    start = _start(position, len(text), text)
    return text[start:] if length < 0 else text[start : start + length]


def _cut_characters(text: bytes, position: int, length: int) -> bytes:
    offsets = list(accumulate(map(len, _CHARACTER.findall(text)), initial=0))
    size = len(offsets) - 1
    start = _start(position, size, text)
    if length < 0 and position < 0:
        raise InvalidArgumentError("a length in characters may be negative only if the position is not")
    return text[offsets[start] : offsets[min(start + max(length, 0), size)]]


@host_op("Substr", reason=ON_STRINGS)
def substr(strings: np.ndarray, positions: np.ndarray, lengths: np.ndarray, *, unit: str) -> np.ndarray:
    require(positions.shape == lengths.shape, "pos has shape {}, but len has {}", positions.shape, lengths.shape)
    try:
        operands = np.broadcast_arrays(strings, positions, lengths)
    except ValueError:
        raise InvalidArgumentError(f"shapes {list(strings.shape)} and {list(positions.shape)} do not agree") from None
    cut = _cut_bytes if _counts_bytes(unit) else _cut_characters
    return shaped_like(operands[0], map(cut, *map(elements, operands)))


@host_op("EncodeBase64", reason=ON_STRINGS)
def encode_base64(strings: np.ndarray, *, pad: bool) -> np.ndarray:
    unwanted = b"\n" if pad else b"\n="
    return map_elements(lambda data: binascii.b2a_base64(data).translate(_TO_URL_SAFE, unwanted), strings)


def _from_base64(text: bytes) -> bytes:
    digits = text.removesuffix(b"=").removesuffix(b"=") if len(text) % 4 == 0 else text
    try:
        if not digits.endswith(b"="):
            return binascii.a2b_base64(digits.translate(_FROM_URL_SAFE) + b"=" * (-len(digits) % 4), strict_mode=True)
    except binascii.Error:
        pass
    raise InvalidArgumentError(f"{quoted(text)} is not web-safe base64, which has - and _ in place of + and /")


@host_op("DecodeBase64", reason=ON_STRINGS)
def decode_base64(strings: np.ndarray) -> np.ndarray:
    return map_elements(_from_base64, strings)
