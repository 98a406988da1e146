"""Plain text. Each line is a row, with the columns `text`, `line` and `path`."""

from __future__ import annotations

import collections
from collections.abc import Generator, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from tensorkiln import errors
from tensorkiln.scoring.columns import folded
from tensorkiln.scoring.readers.base import Chunk, Reader, in_pieces
from tensorkiln.scoring.readers.delimited import DELIMITERS, head_rows
from tensorkiln.scoring.readers.files import path_as_text
from tensorkiln.scoring.readers.header import HEADER_ROWS, is_name

_SCHEMA = pa.schema({"text": pa.string(), "line": pa.int64(), "path": pa.string()})
_LONGEST_NAME = 40


class LinesReader(Reader):
    unit = "line"
    remark = "It is read as plain text, with a row a line; if it has a header, give --format csv"

    def is_table(self, wanted: Sequence[str]) -> bool:
        """Whether a `.txt` file has a header and cells, as spreadsheets save them. Where it may, the user must say."""
        head, names = self._head(), set(map(folded, wanted))
        tables = {delimiter: head_rows(head, delimiter, "none") for delimiter in DELIMITERS}
        for rows in tables.values():
            widths = collections.Counter(len(row.cells) for row in rows)
            for row in rows[:HEADER_ROWS]:
                cells = [folded(cell).strip('"') for cell in row.cells]
                is_header = len(cells) > 1 and all(is_name(cell) and len(cell) <= _LONGEST_NAME for cell in cells)
                if is_header and names.intersection(cells) and 2 * widths[len(cells)] >= len(rows):
                    return True
        tabbed = tables["\t"]
        if tabbed and folded(tabbed[0].cells[0]) in names:
            doubt = f"starts with the line '{tabbed[0].cells[0]}', which may be a header"
        elif len(tabbed) > 1 and len({len(row.cells) for row in tabbed}) == 1 and len(tabbed[0].cells) > 1:
            doubt = "has tabs between cells as a table has, but no header with the job's columns"
        else:
            return self._reading.header_row is not None
        raise errors.InvalidArgumentError(
            f"'{self.place.name}' {doubt}; give --format tsv to read a table, or --format text to score every line"
        )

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
