"""Plain text. Each line is a row, with the columns `text`, `line` and `path`."""

from __future__ import annotations

import collections
from collections.abc import Generator, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tensorkiln.scoring.columns import folded
from tensorkiln.scoring.readers.base import Chunk, TableReader, in_pieces
from tensorkiln.scoring.readers.delimited import DELIMITERS, head_rows
from tensorkiln.scoring.readers.files import path_as_text
from tensorkiln.scoring.readers.header import HEADER_ROWS, Row, is_name

_SCHEMA = pa.schema({"text": pa.string(), "line": pa.int64(), "path": pa.string()})
_LONGEST_NAME = 40


class LinesReader(TableReader):
    unit = "line"
    remark = "It is read as plain text, with a row a line; if it has a header, give --format csv"

    def is_table(self, wanted: Sequence[str]) -> bool:
        """Whether a `.txt` file has a header and cells, as spreadsheets save them. Where it may, the user must say."""
        head, names = self._head(), set(map(folded, wanted))
        tables = [head_rows(head, delimiter, quoting) for delimiter in DELIMITERS for quoting in ("double", "none")]
        if self._reading.header_row or any(_has_header(rows, names) for rows in tables):
            return True
        if folded(first_line := head.lstrip().partition("\n")[0]) in names:
            doubt = f"starts with the line '{first_line.strip()}', which may be a header"
        elif any(map(_has_cells, tables)):
            doubt = "has cells as a table has, but no header with the job's columns"
        else:
            return False
        raise self._unreadable(f"{doubt}; give --format tsv to read a table, or --format text to score every line")

    def columns(self, wanted: Sequence[str]) -> pa.Schema:
        self._head()
        return _SCHEMA

    def default_column(self, is_string: bool, parses_records: bool) -> str | None:
        return None if parses_records else "text"

    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        path = path_as_text(self.place.name)
        with self._text(newline=None) as file:
            for lines in in_pieces(_lines(file), size):
                if (end := lines[-1][0]) <= after:
                    continue
                faults = {number: fault for number, line in lines if (fault := self._undecoded(number, line))}
                sound = {number: line for number, line in lines if number not in faults}
                columns = {"text": list(sound.values()), "line": list(sound), "path": [path] * len(sound)}
                rows = pa.record_batch(columns, _SCHEMA).select(names)
                yield Chunk(rows, np.array(list(sound), int), list(faults.values()), end)


def _has_header(rows: Sequence[Row], names: set[str]) -> bool:
    """Whether a row of short names, with a wanted one among them, is as wide as most rows."""
    widths = collections.Counter(len(row.cells) for row in rows)
    for row in rows[:HEADER_ROWS]:
        is_names = len(row.cells) > 1 and all(is_name(cell) and len(cell) <= _LONGEST_NAME for cell in row.cells)
        if is_names and names.intersection(map(folded, row.cells)) and 2 * widths[len(row.cells)] >= len(rows):
            return True
    return False


def _has_cells(rows: Sequence[Row]) -> bool:
    """Whether the lines split evenly, and not as prose might: at tabs, or with a name above a column of numbers."""
    if len(rows) < 2 or len(rows[0].cells) < 2 or len({len(row.cells) for row in rows}) > 1:
        return False
    columns = zip(*(row.cells for row in rows), strict=True)
    return rows[0].delimiter == "\t" or any(is_name(top) and not any(map(is_name, rest)) for top, *rest in columns)


def _lines(file: Iterable[str]) -> Iterator[tuple[int, str]]:
    """A blank line is a row, so that the results line up with the file. Those at its end are not."""
    blanks: list[tuple[int, str]] = []
    for number, line in enumerate(file, 1):
        text = line.removesuffix("\n").removeprefix("\ufeff")
        if not text.strip(" \t\x1a"):
            blanks.append((number, text))
            continue
        yield from blanks
        blanks.clear()
        yield number, text
