"""CSV as people save it. Every cell is text, and rows are numbered as in a spreadsheet."""

from __future__ import annotations

import collections
import contextlib
import csv
import functools
import io
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tensorkiln import errors
from tensorkiln.scoring.columns import folded
from tensorkiln.scoring.readers.base import Chunk, Fault, Reader

_HEADER_ROWS = 50  # among which the header is looked for
_HEAD_LETTERS = 1 << 16
_BLOCK_BYTES = 1 << 20
_MOST_MISFIT_LETTERS = 16 << 20  # of rows with the wrong number of cells, one after another


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    row: int
    line: int


class CsvReader(Reader):
    delimiters = ",;\t|"  # the first is that of a file with one column

    def columns(self, wanted: Sequence[str]) -> pa.Schema | None:
        """The header is the first row, under any delimiter, that has the most of the wanted names."""
        with self._text(newline="") as file:
            head = file.read(_HEAD_LETTERS) + file.readline()
            longest_line = max(map(len, [*head.splitlines(), file.readline()]))
        if "\0" in head[:4]:
            raise errors.InvalidArgumentError(
                f"'{self.place.name}' has zero bytes; if it is UTF-16, give --encoding utf-16-le or utf-16-be"
            )
        names = set(map(folded, wanted))

        def merit(header: _Header) -> tuple[int, int, int, int]:
            found = len(names.intersection(map(folded, header.names)))
            return found, -header.row * bool(found), sum(map(bool, header.names)), -header.row

        header = max(_candidates(head, self.delimiters), key=merit, default=None)
        if header is None:
            return None
        self._header, self._block_bytes = header, max(_BLOCK_BYTES, 8 * longest_line)
        self._has_rows = len(head) >= _HEAD_LETTERS or len(io.StringIO(head, newline="").readlines()) > header.line
        return pa.schema([(name, pa.string()) for name in header.names])

    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        if not self._has_rows:
            return
        header, misfits = self._header, _Misfits(self._header, self.place.name)
        places, done, last_cell = [header.names.index(name) for name in names], header.row, ""
        with self.place.opened(self._codec) as file, self._decoding():
            try:
                for rows in self._parse(file, misfits):
                    numbers = misfits.numbers_for(len(rows), done)
                    if len(rows):
                        done, last_cell = int(numbers[-1]), rows[-1][-1].as_py() or ""
                        yield _chunk(rows, numbers, places, names, misfits.take(done))
            except pa.ArrowInvalid as problem:
                raise misfits.refusal or self._refusal(problem, done) from None
        if ("\n" in last_cell or "\r" in last_cell) and not misfits.rows and not self._ends_in_quote():
            raise _unclosed(self.place.name, done)
        if misfits.rows:
            end, nothing = misfits.rows[-1].number, pa.array([], pa.string())
            yield Chunk(pa.record_batch(dict.fromkeys(names, nothing)), np.arange(0), misfits.take(end), end)

    def _parse(self, file: pa.NativeFile, misfits: _Misfits) -> Iterator[pa.RecordBatch]:
        labels = list(map(str, range(len(self._header.names))))  # the header's own names need not be distinct
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,  # or rows would have no numbers
            block_size=self._block_bytes,
            skip_rows=self._header.line,
            column_names=labels,
            encoding=self._encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._header.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=misfits.add,
        )
        converting = pyarrow.csv.ConvertOptions(
            check_utf8=False,  # the decoder has
            column_types=dict.fromkeys(labels, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=len(labels) > 1,  # alone in a row, "" is a value and no empty row
        )
        return pyarrow.csv.open_csv(file, reading, parsing, converting)

    def _refusal(self, problem: pa.ArrowInvalid, done: int) -> Exception:
        if "straddl" not in str(problem):
            return problem
        return errors.InvalidArgumentError(
            f"'{self.place.name}', after row {done}: a quotation mark is never closed, "
            f"or a row is longer than {self._block_bytes:,} bytes"
        )

    def _ends_in_quote(self) -> bool:
        """Arrow takes the rest of the file for the last cell if that is not closed."""
        with self._text(newline=None) as file:
            blocks = collections.deque(iter(lambda: file.read(_BLOCK_BYTES), ""), maxlen=2)
        return "".join(blocks).rstrip().endswith('"')


class TsvReader(CsvReader):
    delimiters = "\t,;|"


class _Misfits:
    """The rows that Arrow leaves out because they have too few or too many cells."""

    def __init__(self, header: _Header, file: str) -> None:
        self.rows: collections.deque[Fault] = collections.deque()
        self.refusal: errors.Error | None = None
        self._header, self._file, self._letters = header, file, 0

    def add(self, row: pyarrow.csv.InvalidRow) -> str:
        number = row.number - self._header.line + self._header.row
        problem = f"the header has {row.expected_columns} cells, and this row has {row.actual_columns}"
        if row.actual_columns > row.expected_columns and self._header.delimiter == ",":
            problem += " (a cell with a comma, such as a decimal one, needs quotation marks)"
        self.rows.append(Fault(number, errors.InvalidArgumentError(problem), row.text))
        self._letters += len(row.text)
        if row.text.count('"') % 2 and len(row.text.splitlines()) > 1:
            self.refusal = _unclosed(self._file, number)
        elif self._letters > _MOST_MISFIT_LETTERS:
            self.refusal = errors.InvalidArgumentError(
                f"'{self._file}', row {self.rows[0].number}: {self.rows[0].error}, and the rows after it fit no better"
            )
        return "error" if self.refusal else "skip"

    def numbers_for(self, count: int, done: int) -> np.ndarray:
        """Those of the next sound rows."""
        numbers = np.arange(count + len(self.rows)) + done + 1
        return numbers[~np.isin(numbers, [row.number for row in self.rows])][:count]

    def take(self, end: int) -> list[Fault]:
        """Those up to a row, but for the empty ones."""
        taken = []
        while self.rows and self.rows[0].number <= end:
            taken.append(self.rows.popleft())
        self._letters -= sum(len(row.content) for row in taken)
        return [row for row in taken if row.content.strip(f' \t\x1a"{self._header.delimiter}')]


def _candidates(head: str, delimiters: str) -> Iterator[_Header]:
    for delimiter in delimiters:
        rows = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
        with contextlib.suppress(csv.Error):  # a cell beyond the module's limit, which is no name
            for row, cells in enumerate(itertools.islice(rows, _HEADER_ROWS), 1):
                if any(map(str.strip, cells)):
                    yield _Header(cells, delimiter, row, rows.line_num)


def _chunk(
    rows: pa.RecordBatch, numbers: np.ndarray, places: list[int], names: Sequence[str], faults: list[Fault]
) -> Chunk:
    end = int(numbers[-1])
    if all(column.null_count for column in rows.columns):
        is_filled = functools.reduce(pc.or_, map(pc.is_valid, rows.columns))
        rows, numbers = rows.filter(is_filled), numbers[is_filled.to_numpy(zero_copy_only=False)]
    columns = [rows[at].fill_null("") if rows[at].null_count else rows[at] for at in places]
    return Chunk(pa.RecordBatch.from_arrays(columns, names), numbers, faults, end)


def _unclosed(file: str, number: int) -> errors.Error:
    return errors.InvalidArgumentError(f"'{file}', row {number}: a quotation mark is never closed")
