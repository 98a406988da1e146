"""A reader for each format, and which one reads what."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from tensorkiln import errors
from tensorkiln.scoring.places import Format, Place
from tensorkiln.scoring.readers.base import Reader

FILES = Format("files")
_FILES_A_READER = 4096  # a cluster reads with several readers at once


def find_files(inputs: Sequence[Place], format: Format | None) -> list[tuple[Place, Format]]:
    """Every file that the inputs mean, in order."""
    return [
        pair for given in inputs for files, is_folder in given.matches() for pair in _typed(files, is_folder, format)
    ]


def readers_for(files: Sequence[tuple[Place, Format]], encoding: str) -> Iterator[Reader]:
    for format, pairs in itertools.groupby(files, key=lambda pair: pair[1]):
        places = [place for place, _ in pairs]
        if format == FILES:
            from tensorkiln.scoring.readers.files import FilesReader

            yield from (FilesReader(places[at : at + _FILES_A_READER]) for at in range(0, len(places), _FILES_A_READER))
        else:
            yield from (_reader_class(format.kind)(place, format.codec, encoding) for place in places)


def _typed(files: list[Place], is_folder: bool, format: Format | None) -> list[tuple[Place, Format]]:
    """A folder is one of tables only if it holds nothing else. JSON documents are no tables."""
    if format:
        return [(file, format if format == FILES else format.for_file(file.bare_path)) for file in files]
    formats = [Format.of(file.bare_path) for file in files]
    if is_folder and (None in formats or any(file.path.lower().endswith(".json") for file in files)):
        formats = [None] * len(files)
    return [(file, format or FILES) for file, format in zip(files, formats, strict=True)]


def _reader_class(kind: str) -> type[Reader]:
    match kind:
        case "parquet":
            from tensorkiln.scoring.readers.parquet import ParquetReader

            return ParquetReader
        case "csv" | "tsv":
            from tensorkiln.scoring.readers.delimited import CsvReader, TsvReader

            return CsvReader if kind == "csv" else TsvReader
        case "jsonl":
            from tensorkiln.scoring.readers.json_lines import JsonLinesReader

            return JsonLinesReader
        case "tfrecord":
            from tensorkiln.scoring.readers.tfrecord import TfRecordReader

            return TfRecordReader
    raise errors.InternalError(f"there is no reader for {kind}")
