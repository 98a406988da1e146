"""Excel workbooks. Cells become the text that a CSV file would hold, with numbers in full."""

from __future__ import annotations

import contextlib
import datetime
import itertools
import warnings
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tensorkiln import errors
from tensorkiln.scoring.columns import folded
from tensorkiln.scoring.readers.base import Chunk, Fault, TableReader
from tensorkiln.scoring.readers.header import HEAD_ROWS, Row, find_header, header_remark
from tensorkiln.system import extras

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell.read_only import ReadOnlyCell

# A row's number, its cells, and for the position of each cell that has no value, the reason.
SheetRow = tuple[int, list[str], dict[int, str]]


class XlsxReader(TableReader):
    def columns(self, wanted: Sequence[str]) -> pa.Schema | None:
        """The table is on the sheet whose header has the most of the wanted names."""
        heads = {sheet: self._first_rows(sheet) for sheet in self._sheets()}
        headers = {
            sheet: find_header(self.place.name, [rows], wanted, self._reading.header_row)
            for sheet, rows in heads.items()
        }
        names = set(map(folded, wanted))
        found = {sheet: len(names.intersection(map(folded, row.cells))) for sheet, row in headers.items() if row}
        best = [sheet for sheet, count in found.items() if count == max(found.values())]
        if not best or not (header := headers[best[0]]):
            return None
        if len(best) > 1 and found[best[0]]:
            raise self._unreadable(f"has the job's columns on the sheets {_listed(best)}; choose one with --sheet")
        self._sheet, self._header = best[0], header
        self.remark = header_remark(header, heads[self._sheet], wanted)
        return pa.schema([(name, pa.string()) for name in header.cells])

    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        places = {name: self._header.cells.index(name) for name in names}
        with contextlib.closing(self._rows(self._sheet)) as rows:
            below = (row for row in rows if row[0] > self._header.number)
            while piece := list(itertools.islice(below, size)):
                sound, faults = {}, []
                for number, cells, problems in piece:
                    causes = [f"'{name}' {problems[at]}" for name, at in places.items() if at in problems]
                    if causes:
                        faults.append(Fault(number, errors.InvalidArgumentError(causes[0]), ",".join(cells)))
                    else:
                        sound[number] = cells + [""] * (len(self._header.cells) - len(cells))
                columns = [pa.array([cells[at] for cells in sound.values()], pa.string()) for at in places.values()]
                yield Chunk(pa.record_batch(columns, names), np.array(list(sound), int), faults, piece[-1][0])

    def _sheets(self) -> list[str]:
        with self._book(results=False) as book:
            sheets = {sheet.title: sheet.sheet_state for sheet in book.worksheets}
        chosen = self._reading.sheet
        if chosen is not None and chosen not in sheets:
            raise self._unreadable(f"has no sheet '{chosen}'; it has {_listed([*sheets])}")
        return [name for name, state in sheets.items() if state == "visible"] if chosen is None else [chosen]

    def _first_rows(self, sheet: str) -> list[Row]:
        with contextlib.closing(self._rows(sheet)) as rows:
            head = list(itertools.islice(rows, HEAD_ROWS + (self._reading.header_row or 0)))
        width = max((len(cells) for _, cells, _ in head), default=0)
        return [Row(number, cells + [""] * (width - len(cells)), number) for number, cells, _ in head]

    def _rows(self, sheet: str) -> Generator[SheetRow]:
        """A sheet's rows that are not empty.

        openpyxl gives either formulas or their results, and a result that was never computed looks like an empty cell.
        So the sheet is read for its formulas, and from the first of them on, for its results as well.
        """
        with contextlib.ExitStack() as stack:

            def opened(results: bool) -> Iterator[Sequence[ReadOnlyCell]]:
                cells = stack.enter_context(self._book(results))[sheet]
                cells.reset_dimensions()  # some writers state a size that leaves rows out
                return cells.iter_rows()

            results = None
            for number, row in enumerate(opened(results=False), 1):
                formulas = [at for at, cell in enumerate(row) if cell.data_type == "f"]
                if formulas and results is None:
                    results = itertools.islice(opened(results=True), number - 1, None)
                values = row if results is None else next(results)
                cells = [self._text_of(cell.value) for cell in values]
                problems = {at: f"is {cell.value}" for at, cell in enumerate(values) if cell.data_type == "e"}
                for at in formulas:
                    if values[at].value is None and values[at].data_type == "n":
                        cells[at] = str(row[at].value)
                        problems[at] = "is a formula without a result; open the workbook in a spreadsheet, and save it"
                if any(map(str.strip, cells)):
                    yield number, cells, problems

    @contextlib.contextmanager
    def _book(self, results: bool) -> Iterator[Workbook]:
        extras.require("openpyxl", "batch")
        import openpyxl

        with self.place.opened(self._codec, seeks=True) as file:
            try:
                with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no cells
                    book = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
                with contextlib.closing(book):
                    yield book
            except (SyntaxError, LookupError, TypeError, ValueError) as problem:
                if isinstance(problem, errors.Error):
                    raise
                raise errors.DataLossError(f"'{self.place.name}' is a damaged workbook: {problem}") from None

    def _text_of(self, value: object) -> str:
        if isinstance(value, float):
            text = repr(value).removesuffix(".0")
            return text.replace(".", ",") if self._reading.decimal_comma else text
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            return str(value.date())
        return "" if value is None else str(value)


def _listed(sheets: Sequence[str]) -> str:
    return ", ".join(f"'{sheet}'" for sheet in sheets)
