"""DecodeCSV. Its dialect is stricter than that of Python's csv module, and works on bytes.

A large batch of regular records is split with NumPy, all at once. Any other goes record by record, which is also where
errors are found and named.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorkiln.errors import InvalidArgumentError
from tensorkiln.ir.dtypes import I64, STRING, U8
from tensorkiln.ops.core.registry import staged_host_op
from tensorkiln.ops.strings.arrays import ON_STRINGS, elements, quoted, raw, string_vector
from tensorkiln.ops.strings.numbers import parse_number_spans, parse_numbers
from tensorkiln.ops.strings.spans import Spans, cut_strings
from tensorkiln.primitives import require

_MANY_RECORDS = 384  # for fewer, NumPy's cost for each call is more than Python's for each field
_QUOTED = re.compile(rb'"((?:[^"]|"")*+)"')
_QUOTE = ord('"')


@functools.lru_cache(maxsize=16)
def _field_pattern(delimiter: bytes, quoting: bool) -> re.Pattern[bytes]:
    """One field, quoted or plain, and the delimiter after it. Line breaks before a field are skipped."""
    end = re.escape(delimiter)
    in_quotes, quote = (_QUOTED.pattern, b'"') if quoting else (rb"(?!)()", b"")
    return re.compile(rb"[\r\n]*+(?:%s|([^\r\n%s%s]*+))(?:%s|\Z)" % (in_quotes, quote, end, end))


def _split_record(record: bytes, delimiter: bytes, quoting: bool, wanted: int) -> list[bytes]:
    """The fields of a record. What follows the first `wanted` is not looked at, unless that is -1."""
    if record.translate(None, b'\r\n"' if quoting else b"\r\n") == record:
        return record.split(delimiter) if record else []
    pattern, end = _field_pattern(delimiter, quoting), len(record.rstrip(b"\r\n"))
    fields: list[bytes] = []
    position = 0
    while position < end and len(fields) != wanted:
        found = pattern.match(record, position)
        if found is None:
            raise InvalidArgumentError(
                f"field {len(fields)} of {quoted(record)} has a stray quote or line break;"
                " such a field must be in quotes, with its own quotes doubled"
            )
        fields.append(found[2] if found[1] is None else found[1].replace(b'""', b'"'))
        position = found.end()
    return [*fields, b""] if record.endswith(delimiter) else fields


def _split_each(
    records: list[bytes], delimiter: bytes, quoting: bool, needed: int, exactly: bool
) -> list[tuple[bytes, ...]]:
    """Split the records one by one, and return their columns. Each needs `needed` fields: `exactly`, or at least."""
    rows = [_split_record(record, delimiter, quoting, -1 if exactly else needed) for record in records]
    for number, row in enumerate(rows):
        if len(row) < needed or (exactly and len(row) > needed):
            raise InvalidArgumentError(f"record {number} has {len(row)} fields, but {needed} are expected")
    return list(zip(*rows, strict=False)) or [()] * needed


class _FieldSpans(NamedTuple):
    """The fields of many records, by column and record, as spans of one text."""

    text: bytes
    fields: Spans


def _split_together(records: list[bytes], delimiter: bytes, quoting: bool) -> _FieldSpans | None:
    """Split all records at once. None unless they are well formed, of one width, and unbroken outside quotes."""
    text = b"\n".join([*records, b""])
    letters, lengths = np.frombuffer(text, U8), np.fromiter(map(len, records), I64, len(records))
    ends = np.flatnonzero((letters == delimiter[0]) | (letters == ord("\n")) | (letters == ord("\r")))
    quotes = np.flatnonzero(letters == _QUOTE) if quoting and b'"' in text else np.empty(0, I64)
    if len(quotes):
        ends = ends[quotes.searchsorted(ends) % 2 == 0]
    if not lengths.all() or not len(ends) or len(ends) % len(records) or delimiter in b'\r\n"':
        return None
    rows = ends.reshape(len(records), -1)
    if (rows[:, -1] != (lengths + 1).cumsum() - 1).any() or (letters[rows[:, :-1]] != delimiter[0]).any():
        return None
    table = _FieldSpans(text, Spans(np.concatenate([[0], ends[:-1] + 1]), ends))
    unquoted = _without_quotes(table, quotes) if len(quotes) else table
    return unquoted and _FieldSpans(unquoted.text, Spans(*(edges.reshape(rows.shape).T for edges in unquoted.fields)))


def _without_quotes(table: _FieldSpans, quotes: np.ndarray) -> _FieldSpans | None:
    """The fields without their quotes, or None if one is astray. Those with doubled quotes are rewritten at the end."""
    text, (starts, ends) = table
    letters = np.frombuffer(text, U8)
    is_quoted = (letters[starts] == _QUOTE) & (letters[ends - 1] == _QUOTE)
    inner, pieces, size = Spans(starts + is_quoted, ends - is_quoted), [text], len(text)
    if len(quotes) != 2 * np.count_nonzero(is_quoted):
        for at in np.flatnonzero(np.diff(quotes.searchsorted(ends), prepend=0) != 2 * is_quoted).tolist():
            found = _QUOTED.fullmatch(text, starts[at], ends[at])
            if found is None:
                return None
            pieces.append(found[1].replace(b'""', b'"'))
            inner.starts[at] = size
            inner.ends[at] = size = size + len(pieces[-1])
    return _FieldSpans(b"".join(pieces), inner)


class _CsvColumn(NamedTuple):
    """One output of the op. A field is missing if it is empty or `na_value`; an empty `default` makes it required."""

    column: int
    default: np.ndarray
    na_value: bytes

    def from_fields(self, fields: Sequence[bytes]) -> np.ndarray:
        given = [field for field in fields if field and field != self.na_value]
        values = string_vector(given) if self.default.dtype == STRING else parse_numbers(given, self.default.dtype)
        if len(given) == len(fields):
            return values
        return self._with_defaults(values, np.array([field not in (b"", self.na_value) for field in fields]))

    def from_table(self, table: _FieldSpans) -> np.ndarray:
        text, fields = table.text, Spans(*(edges[self.column].copy() for edges in table.fields))
        lengths, dtype = fields.ends - fields.starts, self.default.dtype
        is_given = lengths > 0
        if self.na_value:
            alike = np.flatnonzero(lengths == len(self.na_value))
            is_given[alike] = cut_strings(text, fields.at(alike)) != np.array(self.na_value, STRING)
        given = fields.at(is_given)
        values = cut_strings(text, given) if dtype == STRING else parse_number_spans(text, given, dtype)
        return values if len(values) == len(is_given) else self._with_defaults(values, is_given)

    def _with_defaults(self, values: np.ndarray, is_given: np.ndarray) -> np.ndarray:
        if not self.default.size:
            raise InvalidArgumentError(f"field {self.column} is required, but record {is_given.argmin()} lacks it")
        column = self.default.repeat(len(is_given))
        column[is_given] = values
        return column


@staged_host_op("DecodeCSV", reason=ON_STRINGS)
def decode_csv(
    defaults: Sequence[np.ndarray],
    *,
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: tuple[int, ...],
) -> Callable[[np.ndarray], list[np.ndarray]]:
    delimiter = raw(field_delim)
    require(len(delimiter) == 1, "field_delim must be one byte, not '{}'", field_delim)
    selected = list(select_cols or range(len(defaults)))
    if len(selected) != len(defaults) or selected != sorted(set(selected)) or min(selected, default=0) < 0:
        raise InvalidArgumentError("select_cols must be rising column numbers, one for each output")
    outputs = [_CsvColumn(at, default, raw(na_value)) for at, default in zip(selected, defaults, strict=True)]
    for at, default, _ in outputs:
        if default.size > 1 or default.ndim > 1:
            raise InvalidArgumentError(f"field {at} may have one default, not a tensor of shape {list(default.shape)}")
    needed = max(selected, default=-1) + 1

    def decode(records: np.ndarray) -> list[np.ndarray]:
        texts = elements(records)
        table = _split_together(texts, delimiter, use_quote_delim) if len(texts) >= _MANY_RECORDS else None
        if table and (len(table.fields.ends) >= needed if select_cols else len(table.fields.ends) == needed):
            return [output.from_table(table).reshape(records.shape) for output in outputs]
        columns = _split_each(texts, delimiter, use_quote_delim, needed, exactly=not select_cols)
        return [output.from_fields(columns[output.column]).reshape(records.shape) for output in outputs]

    return decode
