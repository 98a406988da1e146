"""The files that a job writes. Each is made of parts, which are encoded apart and can simply be appended."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tensorkiln import errors
from tensorkiln.scoring import text
from tensorkiln.scoring.arrays import JSON, decoded, is_text, to_arrow, typed
from tensorkiln.scoring.formats import Format
from tensorkiln.scoring.places import Place

NamedArrays = Mapping[str, pa.Array]
_DELIMITERS = {"csv": ",", "tsv": "\t"}
TEXT_KINDS = (*_DELIMITERS, "jsonl")
_CODECS = (None, "gzip", "bz2", "zstd")
_GROUP_ROWS, _GROUP_BYTES = 1 << 17, 32 << 20


class ResultFile(NamedTuple):
    place: Place
    format: Format

    @classmethod
    def at(cls, place: Place) -> ResultFile:
        format = Format.of(place.bare_path)
        if not format or not (format == Format("parquet") or (format.kind in TEXT_KINDS and format.codec in _CODECS)):
            raise errors.InvalidArgumentError(
                f"'{place.name}' has no suffix that can be written; give a name that ends in .parquet, .csv or .jsonl"
            )
        return cls(place, format)

    def publish(self, parts: Path, empty: NamedArrays, overwrite: bool, constants: Mapping[str, int]) -> None:
        """Join the parts, and put the file in its place.

        `empty` has the parts' columns, with the types that they have if there is no row. `constants` are further
        columns, which the parts lack, with the value that they have in every row.
        """
        draft, kind = parts.with_suffix(".draft"), self.format.kind
        if kind == "parquet":
            _write_parquet(parts, pa.record_batch(empty).schema, constants, draft)
        else:
            with parts.open("rb") as source, pa.output_stream(draft.open("wb"), self.format.codec) as file:
                if kind in _DELIMITERS:
                    file.write(text.csv_header([*empty, *constants], _DELIMITERS[kind]))
                if constants:
                    file.writelines(_with_constants(source, kind, constants))
                else:
                    shutil.copyfileobj(source, file, 1 << 20)
        self.place.receive(draft, overwrite)


def _with_constants(lines: Iterable[bytes], kind: str, constants: Mapping[str, int]) -> Iterator[bytes]:
    """Lines from `encode`, with further cells at the end of each row."""
    cells = encode(kind, {name: pa.array([value]) for name, value in constants.items()})
    is_in_quotes = False
    for line in lines:
        if kind == "jsonl":
            yield line.removesuffix(b"}\n") + b", " + cells.removeprefix(b"{")
            continue
        if line.count(b'"') % 2:
            is_in_quotes = not is_in_quotes
        yield line if is_in_quotes else line.removesuffix(b"\n") + _DELIMITERS[kind].encode() + cells


def encode(kind: str, columns: NamedArrays) -> bytes:
    """Lines of text; or for Parquet, which cannot be appended to, an Arrow stream."""
    if kind in _DELIMITERS:
        return text.csv_lines(columns, _DELIMITERS[kind])
    if kind == "jsonl":
        return text.json_lines(columns)
    return to_stream(pa.record_batch({name: _storable(name, column) for name, column in columns.items()}))


def to_stream(rows: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_batch(rows)
    return sink.getvalue().to_pybytes()


def _storable(name: str, column: pa.Array) -> pa.Array:
    if column.type == JSON:
        values = decoded(column)
        array = None if bool in map(type, values) else typed(values)
        return text.as_text(name, column) if array is None else array
    # Each part would repeat the whole dictionary.
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _read(parts: Path) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(bytes(parts)) as file:
        size = file.size()
        while file.tell() < size:
            yield from pa.ipc.open_stream(file)


def _write_parquet(parts: Path, empty: pa.Schema, constants: Mapping[str, int], draft: Path) -> None:
    schemas = list(dict.fromkeys(rows.schema for rows in _read(parts))) or [empty]
    fields = [pa.field(name, _common_type(parts, name, schemas)) for name in empty.names]
    schema = pa.schema([*fields, *((name, pa.int64()) for name in constants)])
    # Scores and numeric keys seldom repeat, and trying a dictionary on them is most of the time that writing takes.
    repeating = [field.name for field in schema if is_text(field.type)]
    with pa.OSFile(bytes(draft), "wb") as file, pq.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
        group, count, size = [], 0, 0
        for rows in _read(parts):
            columns = [_as(field, rows[field.name]) for field in fields]
            columns += [to_arrow(np.full(len(rows), value, np.int64)) for value in constants.values()]
            group.append(pa.record_batch(columns, schema))
            count, size = count + len(rows), size + rows.nbytes
            if count >= _GROUP_ROWS or size >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, count, size = [], 0, 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _common_type(parts: Path, name: str, schemas: list[pa.Schema]) -> pa.DataType:
    """Files may disagree about a column. It gets the type that holds every value exactly, or else is text."""
    types = list(dict.fromkeys(schema.field(name).type for schema in schemas))
    if len(types) == 1:
        return types[0]
    try:
        common = pa.unify_schemas([pa.schema({name: type}) for type in types], promote_options="permissive")[0].type
        for rows in _read(parts):
            rows[name].cast(common)
    except pa.ArrowException:
        return pa.binary() if pa.binary() in types else pa.string()
    return common


def _as(field: pa.Field, column: pa.Array) -> pa.Array:
    if column.type != field.type and field.type in (pa.string(), pa.binary()):
        column = text.as_text(field.name, column)
    return column.cast(field.type)
