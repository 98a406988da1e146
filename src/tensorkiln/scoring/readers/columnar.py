"""Parquet, Arrow and ORC files, which have schemas. A field of a struct is a column too, such as `image.bytes`."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tensorkiln.scoring.readers.base import CHUNK_BYTES, Chunk, TableReader

_BUFFER_BYTES = 1 << 18  # for each column
_VALUE_BYTES = 4
_CHUNKS_A_SPAN = 16


class _ColumnarReader(TableReader):
    def _with_fields(self, schema: pa.Schema) -> pa.Schema:
        """The schema with a column for each nested field. A column that has the same name goes first."""
        self._paths: dict[str, tuple[str, ...]] = {name: (name,) for name in schema.names}
        nested = []
        for path, type in (pair for column in schema for pair in _nested_fields((column.name,), column.type)):
            if self._paths.setdefault(".".join(path), path) == path:
                nested.append(pa.field(".".join(path), type))
        return pa.schema([*schema, *nested])

    def _chunk(self, rows: pa.RecordBatch, names: Sequence[str], done: int) -> Chunk:
        paths = [self._paths[name] for name in names]
        columns = [pc.struct_field(rows[top], inner) if inner else rows[top] for top, *inner in paths]
        return Chunk(pa.record_batch(columns, names), np.arange(done, done + len(rows)) + 1, (), done + len(rows))

    def _numbered(self, batches: Iterable[pa.RecordBatch], names: Sequence[str]) -> Generator[Chunk]:
        done = 0
        for rows in batches:
            yield self._chunk(rows, names, done)
            done += len(rows)


class ParquetReader(_ColumnarReader):
    """Reads a few pages at a time, however large a row group is."""

    def columns(self, wanted: Sequence[str]) -> pa.Schema:
        with self.place.opened(self._codec, seeks=True) as file:
            table = pq.ParquetFile(file)
            self.rows = table.metadata.num_rows
            return self._with_fields(table.schema_arrow)

    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        with self.place.opened(self._codec, seeks=True) as file:
            table = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True)
            for groups, done, end in _spans(table.metadata, size * _CHUNKS_A_SPAN):
                if end <= after:
                    continue
                fitting = CHUNK_BYTES * (end - done) // _decoded_bytes(table.metadata, groups, names)
                for rows in table.iter_batches(max(1, min(size, fitting)), groups, names, use_threads=False):
                    yield self._chunk(rows, names, done)
                    done += len(rows)


class ArrowReader(_ColumnarReader):
    """Arrow's file format, which is Feather's too, and its stream format."""

    def columns(self, wanted: Sequence[str]) -> pa.Schema:
        with self.place.opened(self._codec, seeks=True) as file:
            return self._with_fields(_open_arrow(file)[0])

    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        with self.place.opened(self._codec, seeks=True) as file:
            yield from self._numbered(_open_arrow(file)[1], names)


class OrcReader(_ColumnarReader):
    def columns(self, wanted: Sequence[str]) -> pa.Schema:
        from pyarrow.orc import ORCFile

        with self.place.opened(self._codec, seeks=True) as file:
            table = ORCFile(file)
            self.rows = table.nrows
            return self._with_fields(table.schema)

    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        from pyarrow.orc import ORCFile

        with self.place.opened(self._codec, seeks=True) as file:
            table, columns = ORCFile(file), list({self._paths[name][0] for name in names})
            yield from self._numbered((table.read_stripe(at, columns) for at in range(table.nstripes)), names)


def _nested_fields(path: tuple[str, ...], type: pa.DataType) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    for field in type if pa.types.is_struct(type) else ():
        yield (*path, field.name), field.type
        yield from _nested_fields((*path, field.name), field.type)


def _open_arrow(file: pa.NativeFile) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    if file.read_at(6, 0) == b"ARROW1":
        table = pa.ipc.open_file(file)
        return table.schema, map(table.get_batch, range(table.num_record_batches))
    file.seek(0)
    stream = pa.ipc.open_stream(file)
    return stream.schema, stream


def _spans(metadata: pq.FileMetaData, least_rows: int) -> Iterator[tuple[list[int], int, int]]:
    """Runs of row groups, with the rows before and through them. A resumed job starts reading at one of these."""
    groups: list[int] = []
    start = end = 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        end += metadata.row_group(group).num_rows
        if end - start >= least_rows or group == metadata.num_row_groups - 1:
            yield groups, start, end
            groups, start = [], end


def _decoded_bytes(metadata: pq.FileMetaData, groups: list[int], names: Sequence[str]) -> int:
    """About how much memory some columns take once decoded. The file records only their encoded size."""
    prefixes = tuple(f"{name}." for name in names)
    paths = (metadata.schema.column(at).path for at in range(metadata.num_columns))
    leaves = [at for at, path in enumerate(paths) if f"{path}.".startswith(prefixes)]
    parts = (metadata.row_group(group).column(at) for group in groups for at in leaves)
    return sum(max(part.total_uncompressed_size, part.num_values * _VALUE_BYTES) for part in parts) or 1
