"""From the cells of columns to tensors. What is wrong with any row is raised for all; bisection finds which it is."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorkiln import errors
from tensorkiln.frontend.inputs import Converter, Shape, TensorSpec, show_shape
from tensorkiln.scoring.arrays import JSON, decoded, is_bytes, is_list, is_text, plain, to_arrow, to_numpy, typed

_EXACT_IN_FLOAT = 2**53


class Cells(NamedTuple):
    """Row `i` has the shape `shapes[i]`, and the values from `bounds[i]` to `bounds[i + 1]`."""

    values: np.ndarray
    bounds: np.ndarray
    shapes: np.ndarray

    def stack(self, rows: np.ndarray) -> np.ndarray:
        """The tensors of rows that have one shape."""
        shape = self.shapes[rows[0]].tolist()
        if len(rows) == len(self.shapes):
            return self.values.reshape(len(rows), *shape)
        return self.values[self.bounds[rows, None] + np.arange(math.prod(shape))].reshape(len(rows), *shape)


def read_cells(name: str, column: pa.Array, dtype: np.dtype, takes_lists: bool, decimal_comma: bool) -> Cells:
    """Text that is a JSON list is taken for one: always for numbers, and for strings if the input `takes_lists`."""
    if isinstance(column, pa.FixedShapeTensorArray) and not column.null_count:
        column = to_arrow(column.to_numpy_ndarray())
    if column.type == JSON:
        column, decimal_comma = _from_json(name, column, dtype), False
    column = plain(column)
    if is_text(column.type) and (takes_lists or not dtype.hasobject):
        column = _with_lists(name, column.cast(pa.large_string()), dtype)
    bounds, sizes = np.arange(len(column) + 1), []
    while is_list(column.type) and not column.null_count:
        lengths = to_numpy(pc.list_value_length(column))
        inner = np.concatenate([[0], np.cumsum(lengths)])[bounds]
        sizes.append(np.diff(inner) // np.maximum(np.diff(bounds), 1))
        if len(sizes) > 1 and (lengths != np.repeat(sizes[-1], np.diff(bounds))).any():
            raise _refusal(name, "holds lists of different lengths")
        bounds, column = inner, plain(column.flatten())
    if column.null_count:
        raise _refusal(name, "holds a null" if sizes else "is null or missing")
    shapes = np.array(sizes, int).reshape(len(sizes), len(bounds) - 1).T
    values = _strings(name, column) if dtype.hasobject else _numbers(name, column, dtype, decimal_comma)
    return Cells(values, bounds, shapes)


def alike(cells: Sequence[Cells]) -> list[np.ndarray]:
    """The rows, in groups whose tensors have the same shapes. Padding them instead would change the results."""
    shapes = np.concatenate([each.shapes for each in cells], axis=1)
    if (shapes == shapes[0]).all():
        return [np.arange(len(shapes))]
    _, kinds, counts = np.unique(shapes, axis=0, return_inverse=True, return_counts=True)
    return np.split(np.argsort(kinds.ravel(), kind="stable"), np.cumsum(counts)[:-1])


def fit(key: str, parts: Sequence[np.ndarray], wanted: Shape) -> np.ndarray:
    """The columns' tensors side by side, with the shape `wanted` for each row. A flat list fills it in order."""
    count = len(parts[0])
    rows = parts[0] if len(parts) == 1 else np.concatenate([part.reshape(count, -1) for part in parts], axis=1)
    given = rows.shape[1:]
    if wanted is None or (len(given) == len(wanted) and _agree(given, wanted)):
        return rows
    size, known = math.prod(given), math.prod(each for each in wanted if each is not None)
    open_sizes = iter([each for each in given if each != 1] if wanted.count(None) > 1 else ())
    shape = [next(open_sizes, size // max(known, 1)) if each is None else each for each in wanted]
    is_flat = len(given) <= 1 and wanted.count(None) <= 1
    if math.prod(shape) == size and (is_flat or _without_ones(given) == _without_ones(shape)):
        return rows.reshape(count, *shape)
    has = f"the shape {show_shape(given)}" if len(given) > 1 else f"{size} value{'s' * (size != 1)}"
    takes = f"the shape {show_shape(wanted)}" if wanted else "one"
    raise errors.InvalidArgumentError(f"it has {has} for '{key}', which takes {takes} for each row")


def _agree(given: Sequence[int], wanted: Sequence[int | None]) -> bool:
    return all(want in (None, size) for size, want in zip(given, wanted, strict=True))


def _without_ones(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _from_json(name: str, column: pa.Array, dtype: np.dtype) -> pa.Array:
    """Values of mixed types. Numbers go by their text, which holds any of them exactly."""
    values = decoded(column)
    if any(isinstance(value, list | dict) for value in values) or dtype.hasobject:
        return _typed(name, values)
    return _typed(name, [value if value is None or isinstance(value, str) else json.dumps(value) for value in values])


def _with_lists(name: str, column: pa.Array, dtype: np.dtype) -> pa.Array:
    start = r'^\s*\[\s*["\[\]]' if dtype.hasobject else r"^\s*\["
    if column.null_count or not len(column) or not pc.match_substring_regex(column[:1], start)[0].as_py():
        if dtype.hasobject and pc.any(pc.match_substring_regex(column, start)).as_py():
            raise _refusal(name, "holds both lists and other text")
        return column
    try:
        return _typed(name, list(map(json.loads, column.to_pylist())))
    except (ValueError, RecursionError):
        raise _refusal(name, f"is {column[0].as_py()!r:.60}, which is not a list in JSON") from None


def _typed(name: str, values: list[object]) -> pa.Array:
    if (array := typed(values)) is None:
        raise _refusal(name, f"is {json.dumps(values[0]):.60}, which is no tensor")
    return array


def _strings(name: str, values: pa.Array) -> np.ndarray:
    if pa.types.is_integer(values.type) or pa.types.is_null(values.type):
        values = values.cast(pa.string())
    if not (is_text(values.type) or is_bytes(values.type)):
        raise _refusal(name, f"has the type {values.type}, and the model takes strings")
    return np.array(values.cast(pa.large_binary()).to_pylist(), object)


def _numbers(name: str, values: pa.Array, dtype: np.dtype, decimal_comma: bool) -> np.ndarray:
    type = values.type
    if is_text(type) or pa.types.is_decimal(type) or pa.types.is_null(type):
        numbers = _parse(name, values.cast(pa.large_string()), dtype, decimal_comma and is_text(type))
    elif pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_boolean(type):
        numbers = to_numpy(values)
    else:
        raise _refusal(name, f"has the type {type}, and the model takes numbers")
    return Converter(TensorSpec(None, dtype, name))(numbers)


def _parse(name: str, given: pa.Array, dtype: np.dtype, decimal_comma: bool) -> np.ndarray:
    texts = given
    if decimal_comma:
        if pc.any(pc.match_substring(given, ".")).as_py():
            raise _refusal(name, f"is {given[0].as_py()!r:.60}, and with --decimal-comma a number has no point")
        texts = pc.replace_substring(given, ",", ".")
    exact = {"b": pa.bool_(), "i": pa.int64(), "u": pa.uint64()}.get(dtype.kind)
    texts = pc.utf8_trim_whitespace(texts)
    if exact and (whole := _cast(texts, exact)) is not None:
        return whole
    numbers = _cast(texts, pa.float64())  # an integer may be spelled 3.0 or 1e3
    first = given[0].as_py().strip() if len(given) else ""
    if numbers is None:
        advice = "; if the comma is a decimal one, give --decimal-comma" * ("," in first and not decimal_comma)
        raise _refusal(name, f"is {first!r:.60}, which is not a number{advice}" if first else "is empty")
    if exact:
        is_too_large = (np.abs(numbers) >= _EXACT_IN_FLOAT).any()
    else:
        infinite = np.isinf(numbers)
        is_too_large = infinite.any() and pc.any(pc.match_substring_regex(texts.filter(infinite), r"\d")).as_py()
    if is_too_large:
        raise _refusal(name, f"is {dtype}, which cannot hold the value {first:.60}")
    return numbers


def _cast(texts: pa.Array, type: pa.DataType) -> np.ndarray | None:
    try:
        return to_numpy(texts.cast(type))
    except pa.ArrowInvalid:
        return None


def _refusal(name: str, problem: str) -> errors.Error:
    return errors.InvalidArgumentError(f"'{name}' {problem}")
