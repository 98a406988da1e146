"""The ops on regular expressions, which are RE2's.

The Python binding has nothing that replaces as RE2's C++ does, so that loop is here. `simple_patterns` has faster ways
for the commonest patterns.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

import numpy as np

from tensorkiln.ir.dtypes import BOOL
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.strings.arrays import ON_STRINGS, map_elements, raw, scalar
from tensorkiln.ops.strings.simple_patterns import compile_pattern, simple_replacer

_REWRITE_PIECE = re.compile(rb"\\(\d)|\\(\\)|([^\\]+)|\\")
_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|.|",
    re.DOTALL,
)


def _rewrite_pieces(rewrite: bytes) -> tuple[list[bytes | int], bool]:
    """Literal text and group numbers up to the first stray backslash, and whether there was none."""
    pieces: list[bytes | int] = []
    for group, backslash, text in _REWRITE_PIECE.findall(rewrite):
        if not (group or backslash or text):
            return pieces, False
        pieces.append(int(group) if group else backslash or text)
    return pieces, True


@functools.lru_cache(maxsize=256)
def _replacer(pattern: bytes, rewrite: bytes, everywhere: bool) -> Callable[[bytes], bytes]:
    regex = compile_pattern(pattern)
    pieces, well_formed = _rewrite_pieces(rewrite)
    if any(isinstance(piece, int) and piece > regex.groups for piece in pieces) or not (well_formed or everywhere):
        return bytes  # RE2 reports failure and leaves the string alone, and TensorFlow does not look
    simple = simple_replacer(pattern, pieces, everywhere)
    if simple and simple.takes_any_text:
        return simple.replace

    def replace(text: bytes) -> bytes:
        if simple and text.isascii():
            return simple.replace(text)
        parts: list[bytes] = []
        copied, position, last_end = 0, 0, -1
        while position <= len(text) and (found := regex.search(text, position)):
            start, end = found.span()
            if start == end == last_end:  # an empty match may not touch the match before it
                position += len(_CHARACTER.findall(text, position, position + 4)[0]) or 1
                continue
            parts.append(text[copied:start])
            parts += [found[piece] or b"" if isinstance(piece, int) else piece for piece in pieces]
            copied = position = last_end = end
            if not everywhere:
                break
        return b"".join(parts) + text[copied:]

    return replace


@host_op("RegexReplace", reason=ON_STRINGS)
def regex_replace(strings: np.ndarray, pattern: np.ndarray, rewrite: np.ndarray, *, replace_global: bool) -> np.ndarray:
    return map_elements(_replacer(scalar(pattern, "pattern"), scalar(rewrite, "rewrite"), replace_global), strings)


@host_op("StaticRegexReplace", reason=ON_STRINGS)
def static_regex_replace(strings: np.ndarray, *, pattern: str, rewrite: str, replace_global: bool) -> np.ndarray:
    return map_elements(_replacer(raw(pattern), raw(rewrite), replace_global), strings)


def _match_whole(strings: np.ndarray, pattern: bytes) -> np.ndarray:
    matches = compile_pattern(pattern).fullmatch
    return map_elements(lambda text: matches(text) is not None, strings, BOOL)


@host_op("RegexFullMatch", reason=ON_STRINGS)
def regex_full_match(strings: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    return _match_whole(strings, scalar(pattern, "pattern"))


@host_op("StaticRegexFullMatch", reason=ON_STRINGS)
def static_regex_full_match(strings: np.ndarray, *, pattern: str) -> np.ndarray:
    return _match_whole(strings, raw(pattern))
