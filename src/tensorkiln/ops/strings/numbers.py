"""Numbers to text and back."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.strings.arrays import ON_STRINGS, elements, quoted, raw, shaped_like
from tensorkiln.ops.strings.spans import Spans, cut_strings
from tensorkiln.primitives import require

_LONGEST_DECIMAL = 15  # characters; so many digits, and the power of ten under them, are exact as doubles
_POWERS_OF_TEN = np.array([10**power for power in range(_LONGEST_DECIMAL + 1)], dtypes.F64)
_HEXADECIMAL = re.compile(rb"\s*[+-]?0x", re.IGNORECASE)
_NAN_WITH_PAYLOAD = re.compile(rb"\s*[+-]?nan\(\w*\)\s*", re.IGNORECASE)
_NEEDS_ESCAPE = re.compile(rb"""[\x00-\x1f\x7f"'\\]""")
_ESCAPES = {b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t", b'"': rb"\"", b"'": rb"\'", b"\\": rb"\\"}


def parse_numbers(texts: Sequence[bytes], dtype: DType) -> np.ndarray:
    """A vector of the numbers, in the spellings that TensorFlow accepts."""
    try:
        if b"_" not in b"".join(texts) and dtype.kind != "u":
            with np.errstate(over="ignore"):
                return np.fromiter(map(float if dtype.kind == "f" else int, texts), dtype, len(texts))
    except (ValueError, OverflowError):
        pass  # Python's spellings are the common ones; the rest are taken one at a time
    return np.array([_parse_number(text, dtype) for text in texts], dtype)


def parse_number_spans(data: bytes, spans: Spans, dtype: DType) -> np.ndarray:
    """As `parse_numbers`, for many numbers in one buffer.

    Short decimals, such as -1.25, are read side by side, a character at a time; any others go to `parse_numbers`. The
    arrays have a row for each character. Masks multiply here, which NumPy does faster than it selects.
    """
    letters, lengths = np.frombuffer(data, dtypes.U8), spans.ends - spans.starts
    is_short, is_negative = lengths <= _LONGEST_DECIMAL, letters.take(spans.starts) == ord("-")
    places = np.arange(lengths.max(initial=0, where=is_short))[:, None]
    columns = letters.take(np.minimum(spans.starts + places, len(data) - 1)) * (places < lengths)
    digits, is_point = columns - np.uint8(ord("0")), columns == ord(".")
    is_digit = digits < 10
    whole, decimals, point_count = np.zeros(len(lengths)), *np.zeros((2, len(lengths)), dtypes.U8)
    factors, addends = is_digit * np.uint8(9) + 1, digits * is_digit  # what is no digit changes nothing
    for at in range(len(places)):
        whole *= factors[at]
        whole += addends[at]
        point_count += is_point[at]
        decimals += point_count * is_digit[at]
    values = whole / _POWERS_OF_TEN.take(decimals, mode="clip") * np.where(is_negative, -1.0, 1.0)
    digit_count = is_digit.sum(0, dtypes.U8)
    is_read = is_short & (digit_count > 0) & (digit_count + point_count + is_negative == lengths)
    is_read &= point_count <= 1 if dtype.kind == "f" else (point_count == 0) & (whole <= dtypes.extremes(dtype)[1])
    numbers, others = np.where(is_read, values, 0).astype(dtype), np.flatnonzero(~is_read)
    numbers[others] = parse_numbers(cut_strings(data, spans.at(others)).tolist(), dtype)
    return numbers


def _from_hexadecimal(text: bytes) -> float:
    try:
        return float.fromhex(text.decode())
    except OverflowError:
        return -math.inf if text.lstrip().startswith(b"-") else math.inf


def _parse_number(text: bytes, dtype: DType) -> float | np.generic:
    try:
        if dtype.kind == "f" and _NAN_WITH_PAYLOAD.fullmatch(text):
            return math.nan
        if b"_" not in text and not (dtype.kind == "u" and b"-" in text):
            if dtype.kind != "f":
                return dtype.type(int(text))
            with np.errstate(over="ignore"):
                return dtype.type(_from_hexadecimal(text) if _HEXADECIMAL.match(text) else float(text))
    except (ValueError, OverflowError):
        pass
    raise InvalidArgumentError(f"{quoted(text)} is not a valid {dtypes.NAMES[dtype]}")


@host_op("StringToNumber", reason=ON_STRINGS)
def string_to_number(strings: np.ndarray, *, out_type: DType) -> np.ndarray:
    return parse_numbers(elements(strings), out_type).reshape(strings.shape)


@functools.lru_cache(maxsize=256)
def _printf_format(dtype: DType, precision: int, scientific: bool, shortest: bool, width: int, fill: str) -> bytes:
    if dtype == dtypes.STRING:
        precision, scientific, shortest = precision if width > 0 else -1, False, False
    fractional = dtypes.is_float(dtype) or dtypes.is_complex(dtype)
    if not fractional and dtype != dtypes.STRING and (scientific or shortest or precision >= 0):
        raise InvalidArgumentError(f"precision, scientific and shortest do not apply to {dtypes.NAMES[dtype]}")
    require(not (scientific and shortest), "scientific and shortest cannot both be chosen")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise InvalidArgumentError(f"fill must be one of ' ', '+', '-', '0' and '#', not '{fill}'")
    flag = "" if dtype.kind == "u" and fill in "+ " else fill  # C gives an unsigned number no sign
    digits = (str(width) if width > 0 else "") + (f".{precision}" if precision >= 0 else "")
    notation = "g" if shortest else "e" if scientific else "f"
    kind = notation if fractional else "s" if dtype == dtypes.STRING else "d"
    return f"%{flag}{digits}{kind}".encode()


def _print_floats(numbers: np.ndarray, form: bytes) -> list[bytes]:
    values = numbers.ravel().astype(dtypes.F64)
    texts = list(map(form.__mod__, values.tolist()))
    # Unlike Python, C prints the sign of a NaN, and never pads a word with zeros.
    for index in np.flatnonzero(~np.isfinite(values)):
        word = form.replace(b"%0", b"%") % math.copysign(math.inf, values[index])
        texts[index] = word.replace(b"inf", b"nan") if math.isnan(values[index]) else word
    return texts


@host_op("AsString", reason=ON_STRINGS)
def as_string(x: np.ndarray, *, precision: int, scientific: bool, shortest: bool, width: int, fill: str) -> np.ndarray:
    form = _printf_format(x.dtype, precision, scientific, shortest, width, fill)
    if x.dtype == dtypes.BOOL:
        return shaped_like(x, (b"true" if flag else b"false" for flag in elements(x)))
    if dtypes.is_complex(x.dtype):
        pairs = zip(_print_floats(x.real, form), _print_floats(x.imag, form), strict=True)
        return shaped_like(x, map(b"(%s,%s)".__mod__, pairs))
    return shaped_like(x, _print_floats(x, form) if dtypes.is_float(x.dtype) else map(form.__mod__, elements(x)))


def _show_float(value: np.floating) -> bytes:
    """A float with few digits if those read back as the same number, and otherwise with all."""
    if math.isnan(value):
        return b"-nan" if math.copysign(1, value) < 0 else b"nan"
    exact, few, enough = (np.float64, 15, 17) if isinstance(value, np.float64) else (np.float32, 6, 9)
    short = b"%.*g" % (few, float(value))
    return short if exact(float(short)) == exact(value) else b"%.*g" % (enough, float(value))


def _show_string(value: bytes) -> bytes:
    return b'"%s"' % _NEEDS_ESCAPE.sub(lambda found: _ESCAPES.get(found[0]) or b"\\%03o" % found[0][0], value)


def _nest(part: np.ndarray, rank: int, depth: int, at_ends: int, show: Callable[..., bytes]) -> bytes:
    """`part`, which is `depth` axes into a tensor, in nested brackets."""
    if depth == rank:
        return show(part)
    size = len(part)
    shown = range(size) if size <= 2 * at_ends else [*range(at_ends), None, *range(size - at_ends, size)]
    gap = b"\n" * (rank - depth - 1) + b" " * (depth + 1) if depth < rank - 1 else b" "
    items = [b"..." if index is None else _nest(part[index], rank, depth + 1, at_ends, show) for index in shown]
    return b"[%s%s]" % (gap if size and not at_ends else b"", gap.join(items))


def summarize_tensor(tensor: np.ndarray, at_ends: int) -> bytes:
    """A tensor as `tf.print` shows it: `at_ends` items at both ends of each axis, or all if that is negative."""
    at_ends = tensor.size if at_ends < 0 else min(at_ends, tensor.size)
    if dtypes.is_complex(tensor.dtype):
        return b"[%s%s]" % (b" ".join([b"?"] * at_ends), b"..." if at_ends < tensor.size else b"")
    is_float, is_string = dtypes.is_float(tensor.dtype), tensor.dtype == dtypes.STRING
    show: Callable[..., bytes] = _show_float if is_float else _show_string if is_string else b"%d".__mod__
    if tensor.ndim == 0:
        return show(tensor[()]) if at_ends else b"..."
    return _nest(tensor, tensor.ndim, 0, at_ends, show)


@host_op("StringFormat", reason=ON_STRINGS)
def string_format(inputs: list[np.ndarray], *, template: str, placeholder: str, summarize: int) -> np.ndarray:
    first, *rest = raw(template).split(raw(placeholder)) if placeholder else [raw(template)]
    require(len(rest) == len(inputs), "the template has {} placeholders for {} inputs", len(rest), len(inputs))
    filled = [summarize_tensor(tensor, summarize) + text for tensor, text in zip(inputs, rest, strict=True)]
    return np.array(first + b"".join(filled), dtypes.STRING)
