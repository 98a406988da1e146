"""Columns as lines of CSV and of JSON, a column at a time."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorkiln import errors
from tensorkiln.scoring.arrays import JSON, decoded, is_bytes, is_list, plain, to_arrow, to_numpy

_FORMULA = r"^[\t\r]|^\s*[=+\-@]"
# A spreadsheet takes these for a number, or for a dash, although they start as a formula does.
_HARMLESS = r"^ *[+-](((\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?) *)?$"
_NEEDS_QUOTES = r'[",;\t\r\n]'  # any delimiter that a spreadsheet might split at


def csv_lines(columns: Mapping[str, pa.Array], delimiter: str) -> bytes:
    cells = [_csv_cells(name, column) for name, column in columns.items()]
    lines = pc.binary_join_element_wise(*cells, delimiter)
    return _joined(pc.if_else(pc.equal(lines, ""), '""', lines))  # or readers would skip the row


def csv_header(names: Sequence[str], delimiter: str) -> bytes:
    return csv_lines({name: pa.array([name]) for name in names}, delimiter)


def json_lines(columns: Mapping[str, pa.Array]) -> bytes:
    parts: list[str | pa.Array] = []
    for name, column in columns.items():
        before = ", " if parts else "{"
        parts += [f"{before}{json.dumps(name, ensure_ascii=False)}: ", _as_json(name, column)]
    return _joined(pc.binary_join_element_wise(*parts, "}", ""))


def as_text(name: str, column: pa.Array) -> pa.Array:
    """A column's cells as text. Lists and objects become JSON."""
    if column.type == JSON:
        texts = [each if each is None or isinstance(each, str) else _dumps(each) for each in decoded(column)]
        return pa.array([text and _encodable(text) for text in texts], pa.string())
    if isinstance(column.type, pa.UuidType):
        return pa.array([each and str(each) for each in column.to_pylist()], pa.string())
    column = plain(column)
    if pa.types.is_nested(column.type):
        return pc.if_else(pc.is_valid(column), _as_json(name, column), None)
    try:
        return (column.cast(pa.binary()) if is_bytes(column.type) else column).cast(pa.string())
    except pa.ArrowInvalid:
        raise _not_text(name) from None


def _csv_cells(name: str, column: pa.Array) -> pa.Array:
    """A column's cells as CSV spells them, with a leading ' on any that a spreadsheet would run as a formula."""
    cells = as_text(name, column).fill_null("")
    if _is_number(column.type):
        return cells
    is_formula = pc.match_substring_regex(cells, _FORMULA)
    if pc.any(is_formula).as_py():
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(cells, _HARMLESS))
        cells = pc.if_else(is_formula, _between("'", cells, ""), cells)
    needs_quotes = pc.match_substring_regex(cells, _NEEDS_QUOTES)
    if pc.any(needs_quotes).as_py():
        cells = pc.if_else(needs_quotes, _between('"', pc.replace_substring(cells, '"', '""'), '"'), cells)
    return cells


def _as_json(name: str, column: pa.Array) -> pa.Array:
    """A column's cells as JSON, which has no NaN or infinity, so those are null."""
    if column.type == JSON:
        return pa.array([_encodable(_dumps(each)) for each in decoded(column)], pa.string())
    type = plain(column).type
    if is_list(type):
        lists = plain(column)
        offsets = np.concatenate([[0], np.cumsum(to_numpy(pc.list_value_length(lists).fill_null(0)))])
        items = pa.ListArray.from_arrays(to_arrow(offsets.astype(np.int32)), _as_json(name, lists.flatten()))
        return pc.if_else(pc.is_valid(lists), _between("[", pc.binary_join(items, ", "), "]"), "null")
    if pa.types.is_nested(type):
        values = plain(column).to_pylist(maps_as_pydicts="lossy")
        try:
            return pa.array(map(_dumps, values), pa.string())
        except UnicodeDecodeError:
            raise _not_text(name) from None
    texts = as_text(name, column)
    if pa.types.is_floating(type):
        # A whole number keeps a point, so that readers give the column one type.
        texts = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-")), _between("", texts, ".0"), texts)
        texts = pc.if_else(pc.is_finite(plain(column).cast(pa.float64())), texts, None)
    if _is_number(type):
        return texts.fill_null("null")
    return pa.array(map(json.JSONEncoder(ensure_ascii=False).encode, texts.to_pylist()), pa.string())


def _dumps(value: object) -> str:
    def tidy(item: object) -> object:
        if isinstance(item, dict):
            return {str(tidy(key)): tidy(each) for key, each in item.items()}
        if isinstance(item, list):
            return list(map(tidy, item))
        if isinstance(item, float) and not math.isfinite(item):
            return None
        return item.decode() if isinstance(item, bytes) else item

    return json.dumps(tidy(value), ensure_ascii=False, default=str)


def _encodable(text: str) -> str:
    """The text with an escape for each lone surrogate, which JSON can spell and UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()


def _is_number(type: pa.DataType) -> bool:
    return any(
        test(type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    )


def _between(before: str, texts: pa.Array, after: str) -> pa.Array:
    return pc.binary_join_element_wise(before, texts, after, "")


def _joined(lines: pa.Array) -> bytes:
    whole = pa.ListArray.from_arrays([0, len(lines)], _between("", lines, "\n"))
    return pc.binary_join(whole, "")[0].as_buffer().to_pybytes()


def _not_text(name: str) -> errors.Error:
    return errors.InvalidArgumentError(f"'{name}' holds bytes that are not UTF-8 text; a .parquet output can hold them")
