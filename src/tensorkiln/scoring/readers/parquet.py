"""Parquet, a few pages at a time, however large a row group is."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tensorkiln.scoring.readers.base import CHUNK_BYTES, Chunk, Reader

_BUFFER_BYTES = 1 << 18  # for each column
_VALUE_BYTES = 4
_CHUNKS_A_SPAN = 16


class ParquetReader(Reader):
    def columns(self, wanted: Sequence[str]) -> pa.Schema:
        with self.place.opened(self._codec, seeks=True) as file:
            table = pq.ParquetFile(file)
            self.rows = table.metadata.num_rows
            return table.schema_arrow

    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        with self.place.opened(self._codec, seeks=True) as file:
            table = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True)
            for groups, done, end in _spans(table.metadata, size * _CHUNKS_A_SPAN):
                if end <= after:
                    continue
                fitting = CHUNK_BYTES * (end - done) // _decoded_bytes(table.metadata, groups, names)
                for rows in table.iter_batches(max(1, min(size, fitting)), groups, names, use_threads=False):
                    yield Chunk(rows.select(names), np.arange(done, done + len(rows)) + 1, (), done + len(rows))
                    done += len(rows)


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
    """An estimate: the file knows only what its values take with their dictionary and run-length encodings."""
    paths = (metadata.schema.column(at).path for at in range(metadata.num_columns))
    leaves = [at for at, path in enumerate(paths) if path in names or path.partition(".")[0] in names]
    parts = (metadata.row_group(group).column(at) for group in groups for at in leaves)
    return sum(max(part.total_uncompressed_size, part.num_values * _VALUE_BYTES) for part in parts) or 1
