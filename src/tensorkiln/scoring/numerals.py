"""From a column's values to numbers of a dtype. One that the dtype cannot hold is refused, however it is spelled."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorkiln import errors
from tensorkiln.ir.dtypes import DType
from tensorkiln.model.inputs import Converter, TensorSpec
from tensorkiln.scoring.arrays import is_text, to_arrow, to_numpy
from tensorkiln.scoring.bad_rows import refusal, refuse_where

_EXACT_IN_FLOAT = 2**53
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_DECIMAL_COMMA = re.compile(r"[+-]?[\d.]*,\d+([eE][+-]?\d+)?")


def to_numbers(name: str, values: pa.Array, dtype: DType, decimal_comma: bool) -> np.ndarray:
    type = values.type
    if is_text(type) or pa.types.is_decimal(type) or pa.types.is_null(type):
        numbers = _parse(name, values.cast(pa.large_string()), dtype, decimal_comma and is_text(type))
    elif pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_boolean(type):
        numbers = to_numpy(values)
        if dtype == np.int64 and pa.types.is_float64(type):  # integers just out of range are rounded to its ends
            refuse_where(to_arrow(np.abs(numbers) == 2.0**63), name, values, lambda number: _cannot_hold(dtype, number))
    else:
        raise refusal(name, f"has the type {type}, and the model takes numbers")
    try:
        return Converter(TensorSpec(None, dtype, name))(numbers)
    except errors.InvalidArgumentError:
        with np.errstate(all="ignore"):
            cast = numbers.astype(dtype)
        is_lost = cast != numbers if dtype.kind in "biu" else np.isfinite(numbers) & ~np.isfinite(cast)
        refuse_where(to_arrow(is_lost), name, to_arrow(numbers), lambda number: _cannot_hold(dtype, number))
        raise


def _parse(name: str, given: pa.Array, dtype: DType, decimal_comma: bool) -> np.ndarray:
    given = texts = pc.utf8_trim_whitespace(given)
    if decimal_comma:
        has_point = pc.and_not(pc.match_substring(given, "."), pc.starts_with(given, "["))
        refuse_where(has_point, name, given, "is {!r:.60}, and with --decimal-comma a number has no point".format)
        texts = pc.replace_substring(given, ",", ".")
    exact = {"b": pa.bool_(), "i": pa.int64(), "u": pa.uint64()}.get(dtype.kind)
    if exact and (whole := _cast(texts, exact)) is not None:
        if (whole < 0).any():  # Arrow lets a hexadecimal number wrap around
            is_wrapped = pc.and_not(to_arrow(whole < 0), pc.starts_with(texts, "-"))
            refuse_where(is_wrapped, name, given, lambda text: _cannot_hold(dtype, text))
        return whole
    numbers = _cast(texts, pa.float64())  # an integer may be spelled 3.0 or 1e3
    if numbers is None:
        texts = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
        lowered = pc.ascii_lower(texts)
        for word, digit in (("true", "1"), ("false", "0")):  # as writers spell a column of booleans
            texts = pc.if_else(pc.equal(lowered, word), digit, texts)
        is_number = pc.match_substring_regex(texts, _NUMBER)
        # Lists and hexadecimal integers parse only among their own kind. Halving this batch will get them there.
        may_be_sound = pc.or_(is_number, pc.match_substring_regex(texts, r"^(\[|0[xX])"))
        refuse_where(pc.invert(may_be_sound), name, given, lambda text: _not_a_number(text, decimal_comma))
        if (numbers := _cast(texts, pa.float64())) is None:
            raise refusal(name, _not_a_number(given[0].as_py(), decimal_comma))
    if exact and (is_large := np.abs(numbers) >= _EXACT_IN_FLOAT).any():
        # A float would round it. Written in digits it may still fit, once it is parsed apart from its neighbours.
        raise refusal(name, _cannot_hold(dtype, given[int(is_large.argmax())].as_py()))
    if (is_infinite := np.isinf(numbers)).any():
        has_overflowed = pc.and_(to_arrow(is_infinite), pc.match_substring_regex(texts, r"\d"))
        refuse_where(has_overflowed, name, given, lambda text: _cannot_hold(dtype, text))
    return numbers


def _cast(texts: pa.Array, type: pa.DataType) -> np.ndarray | None:
    try:
        return to_numpy(texts.cast(type))
    except pa.ArrowInvalid:
        return None


def _not_a_number(text: str, decimal_comma: bool) -> str:
    if not text:
        return "is empty"
    may_be_decimal = _DECIMAL_COMMA.fullmatch(text) and not decimal_comma
    advice = "; if the comma is a decimal one, give --decimal-comma" if may_be_decimal else ""
    return f"is {text!r:.60}, which is not a number{advice}"


def _cannot_hold(dtype: DType, value: object) -> str:
    return f"is {dtype}, which cannot hold the value {value!s:.60}"
