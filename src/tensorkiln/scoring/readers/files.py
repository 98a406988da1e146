"""Files as rows, with the columns `path`, `name` and `bytes`."""

from __future__ import annotations

import os
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from tensorkiln import errors
from tensorkiln.scoring.places import Place
from tensorkiln.scoring.readers.base import Chunk, Fault, Reading, TableReader, in_pieces

_SCHEMA = pa.schema({"path": pa.string(), "name": pa.string(), "bytes": pa.large_binary()})
_LARGEST_FILE = 1 << 30
_READS_AT_ONCE = 8


class FilesReader(TableReader):
    unit = "file"
    remark = "Each file is read whole, as a row of bytes"

    def __init__(self, files: Sequence[Place]) -> None:
        super().__init__(files[0], None, Reading())
        self._files, self.rows = files, len(files)

    def columns(self, wanted: Sequence[str]) -> pa.Schema:
        return _SCHEMA

    def default_column(self, is_string: bool, parses_records: bool) -> str | None:
        return "bytes" if is_string else None

    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        extents = ((number, range(file.size or 0)) for number, file in enumerate(self._files, 1))
        with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
            for piece in in_pieces(extents, size):
                if (end := piece[-1][0]) <= after:
                    continue
                files = {number: self._files[number - 1] for number, _ in piece}
                paths = {number: path_as_text(file.name) for number, file in files.items()}
                read = dict(zip(files, pool.map(_read, files.values()), strict=True))
                faults = [Fault(number, each) for number, each in read.items() if isinstance(each, errors.Error)]
                numbers = [number for number, each in read.items() if isinstance(each, bytes)]
                columns = {
                    "path": [paths[number] for number in numbers],
                    "name": [path_as_text(os.path.basename(files[number].bare_path)) for number in numbers],
                    "bytes": [read[number] for number in numbers],
                }
                yield Chunk(pa.record_batch(columns, _SCHEMA).select(names), np.array(numbers, int), faults, end, paths)


def _read(file: Place) -> bytes | errors.Error:
    if (file.size or 0) > _LARGEST_FILE:
        return errors.ResourceExhaustedError(f"it is larger than {_LARGEST_FILE:,} bytes")
    try:
        with file.opened() as content:
            return b"".join(iter(lambda: content.read(file.size or 1 << 20), b""))
    except (errors.MissingFileError, errors.PermissionDeniedError, errors.DataLossError) as problem:
        return problem


def path_as_text(path: str) -> str:
    """A path need not be UTF-8, and a column of text must."""
    return os.fsencode(path).decode(errors="backslashreplace")
