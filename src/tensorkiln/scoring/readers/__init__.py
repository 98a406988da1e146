"""A reader for each format of table, and the choice among them.

`base` says what a reader does: it names a file's columns, and gives its rows in numbered chunks. CSV takes several
files: `delimited` reads it, `dialect` has its grammar, `header` finds its header, and `stray_marks` its swallowed rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from tensorkiln.scoring.columns import folded
from tensorkiln.scoring.datasets import DataFile
from tensorkiln.scoring.formats import FILES
from tensorkiln.scoring.readers import columnar, delimited, json_objects, lines, spreadsheet
from tensorkiln.scoring.readers.base import Reading, TableReader
from tensorkiln.scoring.readers.files import FilesReader

_FILES_A_READER = 4096  # a cluster reads with several readers at once
_READERS: dict[str, type[TableReader]] = {
    "parquet": columnar.ParquetReader,
    "arrow": columnar.ArrowReader,
    "orc": columnar.OrcReader,
    "csv": delimited.CsvReader,
    "tsv": delimited.TsvReader,
    "jsonl": json_objects.JsonReader,
    "text": lines.LinesReader,
    "xlsx": spreadsheet.XlsxReader,
}


def readers_for(
    files: Sequence[DataFile], reading: Reading, wanted: Sequence[str]
) -> Iterator[tuple[TableReader, DataFile]]:
    """Each reader with its file. Files that are scored whole share one, if they agree in the wanted partitions."""
    names = set(map(folded, wanted))

    def likeness(file: DataFile) -> tuple[object, ...]:
        return file.format, {key: value for key, value in file.partition.items() if folded(key) in names}

    for _, alike in itertools.groupby(files, likeness):
        group = list(alike)
        if group[0].format == FILES:
            for at in range(0, len(group), _FILES_A_READER):
                yield FilesReader([file.place for file in group[at : at + _FILES_A_READER]]), group[at]
        else:
            yield from ((_reader(file, reading, wanted), file) for file in group)


def _reader(file: DataFile, reading: Reading, wanted: Sequence[str]) -> TableReader:
    kind, arguments = file.format.kind, (file.place, file.format.codec, reading)
    if kind == "tfrecord":
        from tensorkiln.scoring.readers.tfrecord import TfRecordReader  # which loads TensorFlow's messages

        return TfRecordReader(*arguments)
    if kind == "txt":
        kind = "tsv" if lines.LinesReader(*arguments).is_table(wanted) else "text"
    return _READERS[kind](*arguments)
