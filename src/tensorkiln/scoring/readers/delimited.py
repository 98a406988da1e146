"""CSV as people save it. Every cell is text, and rows are numbered as in a spreadsheet."""

from __future__ import annotations

import contextlib
import csv
import functools
import io
import itertools
import re
from collections.abc import Generator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tensorkiln import errors
from tensorkiln.scoring.arrays import to_numpy
from tensorkiln.scoring.columns import folded
from tensorkiln.scoring.readers.base import CHUNK_BYTES, Chunk, Fault, TableReader
from tensorkiln.scoring.readers.dialect import Dialect
from tensorkiln.scoring.readers.header import HEAD_ROWS, Row, find_header, header_remark, is_name
from tensorkiln.scoring.readers.stray_marks import RowLikeness, shows_quoting

DELIMITERS = ",;\t|"
_BLOCK_LETTERS = 1 << 20
_SURROGATE = re.compile(rb"\xed[\xb2\xb3]")  # in UTF-8; it stands for a byte that could not be decoded
_QUOTING_ADVICE = (
    'If quotation marks are part of the text, give --quoting none; if they are escaped as \\", give --quoting backslash'
)


class CsvReader(TableReader):
    delimiters = DELIMITERS  # the first is that of a file with one column

    def columns(self, wanted: Sequence[str]) -> pa.Schema | None:
        head, reading = self._head(), self._reading
        quoting, count = reading.quoting or "double", HEAD_ROWS + (reading.header_row or 0)
        tables = {delimiter: head_rows(head, delimiter, quoting, count) for delimiter in self.delimiters}
        header = find_header(self.place.name, list(tables.values()), wanted, reading.header_row)
        if header is None:
            if head.strip(f'{DELIMITERS} \r\n\x1a"'):
                raise self._refusal(1, f"a quotation mark is never closed, or a name is very long. {_QUOTING_ADVICE}")
            return None
        if fault := self._undecoded(header.number, header.delimiter.join(header.cells)):
            raise self._refusal(header.number, str(fault.error))
        self.remark = header_remark(header, tables[header.delimiter], wanted)
        if not self.remark and len(header.cells) == 1:
            self.remark = "If it has no header, --format text makes a row of each line, and --format files of the file"
        delimiter = header.delimiter if len(header.cells) > 1 else self.delimiters[0]
        if reading.decimal_comma and len(header.cells) == 1 and delimiter == ",":
            delimiter = ";"
        self.skips_spaces = (
            self._is_spaced(head, header, wanted) if reading.skip_spaces is None else reading.skip_spaces
        )
        self._header, self._dialect = header, Dialect(delimiter, quoting, self.skips_spaces)
        self._likeness = self._row_likeness(head)
        return pa.schema([(name, pa.string()) for name in header.cells])

    def _row_likeness(self, head: str) -> RowLikeness | None:
        """For finding rows between stray quotation marks; None if the user or the file has said that there are none."""
        width, delimiter = len(self._header.cells), self._dialect.delimiter
        if self._reading.quoting or (width == 1 and shows_quoting(head, delimiter)):
            return None
        below = [row for row in head_rows(head, delimiter, "double") if row.number > self._header.number]
        return RowLikeness.of(self._dialect, width, below, self.skips_spaces or self._reading.skip_spaces is not None)

    def _is_spaced(self, head: str, header: Row, wanted: Sequence[str]) -> bool:
        """Whether a space follows each separator: in the header, or else in all the first rows."""
        lines = io.StringIO(head, newline="").readlines()[header.line - 1 :]
        names, *rows = head_rows("".join(lines), header.delimiter, self._reading.quoting or "double", keeps_spaces=True)

        def is_spaced(row: Row) -> bool:
            return row.reach > 1 and all(cell.startswith(" ") for cell in row.cells[1 : row.reach])

        if is_spaced(names) and not lines[0].count(f'{header.delimiter}" '):
            return True
        if not rows or not all(map(is_spaced, rows)) or any(f'{header.delimiter}" ' in line for line in lines):
            return False
        # No writer puts a space before a number or a quotation mark, but text may well start with one.
        if any(cell.lstrip().startswith('"') or not is_name(cell) for row in rows for cell in row.cells[1:]):
            return True
        if set(map(folded, wanted)).isdisjoint(map(folded, header.cells[1:])):
            return False
        raise self._unreadable(
            "has a space after each separator, but not in its header; "
            "give --skip-spaces, or --keep-spaces if the spaces are part of the text"
        )

    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        done, rest, is_last = self._header.number, b"", False
        with self._text(newline="") as file:
            for _ in range(self._header.line):
                file.readline()
            while not is_last:
                text = file.read(_BLOCK_LETTERS)
                is_last = len(text) < _BLOCK_LETTERS
                text += file.readline(CHUNK_BYTES)  # so that no block ends between \r and \n
                block = rest + text.encode(errors="surrogatepass")
                if is_last and block and not block.endswith((b"\n", b"\r")):
                    block += b"\n"
                length = self._dialect.whole_rows(block)
                block, rest = block[:length], block[length:]
                if block:
                    self._check_no_hidden_rows(block, done)
                    chunk = self._parse(block, names, done)
                    done = chunk.end
                    yield chunk
                if rest:
                    self._check_unfinished(rest, done + 1, is_last)

    def _check_unfinished(self, rest: bytes, number: int, is_last: bool) -> None:
        """Stop any job if the text after the last whole row can never become a row: nobody can tell where the next
        starts.
        """
        if not self._dialect.is_unfinished(rest):
            raise self._refusal(number, f"text follows a closing quotation mark. {_QUOTING_ADVICE}")
        if is_last:
            raise self._refusal(number, f"a quotation mark is never closed. {_QUOTING_ADVICE}")
        if len(rest) > CHUNK_BYTES:
            problem = f"it is longer than {CHUNK_BYTES:,} bytes, or a quotation mark is never closed"
            raise self._refusal(number, f"{problem}. {_QUOTING_ADVICE}")

    def _check_no_hidden_rows(self, block: bytes, done: int) -> None:
        if self._likeness and (at := self._likeness.first_swallowing(block)) is not None:
            raise self._refusal(
                done + 1 + at,
                "quotation marks enclose lines that look like rows of their own. If the marks are part of the "
                "text, give --quoting none; if those lines are one cell, give --quoting double",
            )

    def _parse(self, block: bytes, names: Sequence[str], done: int) -> Chunk:
        """The chunk for a block of whole rows, which follow row `done`."""
        faults: list[Fault] = []
        misfits: list[pyarrow.csv.InvalidRow] = []
        if not block.isascii() and _SURROGATE.search(block):
            lines = self._dialect.rows(block)
            for at, line in enumerate(lines):
                if fault := self._undecoded(done + 1 + at, line.decode(errors="surrogatepass")):
                    faults.append(fault)
                    lines[at] = b"\r\n"
            block = b"".join(lines)
        rows = _read_csv(self._dialect.for_arrow(block), self._dialect, len(self._header.cells), misfits)
        end = done + len(rows) + len(misfits)
        numbers = np.delete(np.arange(done, end) + 1, [row.number - 1 for row in misfits])
        blanks = f' \t\x1a"{self._dialect.delimiter}'
        faults += [Fault(done + row.number, self._misfit(row), row.text) for row in misfits if row.text.strip(blanks)]
        if all(column.null_count for column in rows.columns):
            is_filled = functools.reduce(pc.or_, map(pc.is_valid, rows.columns))
            rows, numbers = rows.filter(is_filled), numbers[to_numpy(is_filled)]
        columns = [rows[self._header.cells.index(name)] for name in names]
        columns = [column.fill_null("") if column.null_count else column for column in columns]
        return Chunk(pa.record_batch(columns, names), numbers, faults, end)

    def _misfit(self, row: pyarrow.csv.InvalidRow) -> errors.Error:
        """The error for a row with the wrong number of cells, with the likely cure."""
        cells = "1 cell" if row.expected_columns == 1 else f"{row.expected_columns} cells"
        problem = f"the header has {cells}, and this row has {row.actual_columns}"
        if row.actual_columns > row.expected_columns and self._dialect.delimiter == ",":
            if row.expected_columns > 1:
                problem += " (a cell with a comma needs quotation marks)"
            elif is_name(row.text):
                problem += "; if each line is one cell, commas and all, give --format tsv"
            else:
                problem += "; if the comma is a decimal one, give --decimal-comma"
        return errors.InvalidArgumentError(problem)

    def _refusal(self, number: int, problem: str) -> errors.Error:
        return errors.InvalidArgumentError(f"'{self.place.name}', row {number}: {problem}")


class TsvReader(CsvReader):
    delimiters = "\t,;|"


def head_rows(head: str, delimiter: str, quoting: str, count: int = HEAD_ROWS, keeps_spaces: bool = False) -> list[Row]:
    """The first rows that are not empty."""
    reader = csv.reader(
        io.StringIO(head, newline=""),
        delimiter=delimiter,
        skipinitialspace=not keeps_spaces,
        quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if quoting == "backslash" else None,
    )
    rows: list[Row] = []
    with contextlib.suppress(csv.Error):  # a cell beyond the module's limit, which is no name
        filled = ((number, cells) for number, cells in enumerate(reader, 1) if any(map(str.strip, cells)))
        for number, cells in itertools.islice(filled, count):
            rows.append(Row(number, cells, reader.line_num, delimiter))
    return rows


def _read_csv(block: bytes, dialect: Dialect, width: int, misfits: list[pyarrow.csv.InvalidRow]) -> pa.RecordBatch:
    """Parse whole rows with Arrow. Empty cells are null, and rows of another width go to `misfits`."""

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misfits.append(row)
        return "skip"

    labels = list(map(str, range(width)))  # the header's own names need not be distinct
    reading = pyarrow.csv.ReadOptions(
        use_threads=False,  # or rows would have no numbers
        block_size=len(block) + 1,
        column_names=labels,
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=dialect.delimiter,
        quote_char=dialect.quoting != "none" and '"',
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    converting = pyarrow.csv.ConvertOptions(
        check_utf8=False,  # the decoder has
        column_types=dict.fromkeys(labels, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=width > 1,  # alone in a row, "" is a value and no empty row
    )
    table = pyarrow.csv.read_csv(pa.BufferReader(block), reading, parsing, converting)
    return pa.record_batch([column.combine_chunks() for column in table.columns], labels)
