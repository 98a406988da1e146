"""Which row of a CSV file or a sheet is its header.

Rows above a header are titles and notes, which are narrower than the table. So the header is at or above the first row
that is as wide as those below it. A wanted name that stands lower is data, unless the rows around it say otherwise.
"""

from __future__ import annotations

import dataclasses
import functools
import re
import statistics
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tensorkiln import errors
from tensorkiln.scoring.columns import folded

HEADER_ROWS = 50  # among which the header is looked for
HEAD_ROWS = 100  # that are read for it
_MOST_WIDE_NOTES = 8  # rows above a header that are as wide as the table, such as "Exported on,1 May"
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")


@dataclasses.dataclass
class Row:
    """A row that is not empty. `line` is its last line in the file."""

    number: int
    cells: list[str]
    line: int = 0
    delimiter: str = ""

    @functools.cached_property
    def reach(self) -> int:
        """Its width without the empty cells with which a spreadsheet pads a title."""
        return max(at for at, cell in enumerate(self.cells, 1) if cell.strip())


class _Candidate(NamedTuple):
    """A row with those above and below it, and the positions of the wanted names in it."""

    row: Row
    above: Sequence[Row]
    below: Sequence[Row]
    found: Collection[int]

    @property
    def fits_below(self) -> bool:
        """Whether the rows below it have its number of cells."""
        return not self.below or len(self.row.cells) in statistics.multimode(len(row.cells) for row in self.below)

    @property
    def opens_table(self) -> bool:
        """Whether it is as wide as the rows below it, as a title is not."""
        if self.row.reach < 2 or not self.fits_below:
            return False
        return self.row.reach >= min(statistics.multimode(row.reach for row in self.below), default=0)

    @property
    def follows_its_like(self) -> bool:
        """Whether a row above it is as wide, which suggests that this one is data."""
        return any(len(row.cells) == len(self.row.cells) and row.reach >= self.row.reach for row in self.above)

    @property
    def is_names(self) -> bool:
        return all(map(is_name, self.row.cells))

    @property
    def follows_gap(self) -> bool:
        """Whether empty rows part it from those above, and none from those below."""
        number = self.row.number
        return bool(self.above and self.below) and self.above[-1].number + 1 < number == self.below[0].number - 1

    @property
    def stands_out(self) -> bool:
        """Whether it is a header although the rows above it are as wide."""
        if not (self.found and self.below and self.is_names and self.fits_below) or len(self.above) > _MOST_WIDE_NOTES:
            return False
        cells = [row.cells[at] for row in self.below[:3] for at in self.found if at < len(row.cells)]
        return self.follows_gap or len(self.found) > 1 or not any(map(is_name, cells))


def is_name(cell: str) -> bool:
    """Whether a cell could name a column, which a number cannot."""
    return not _NUMBER.fullmatch(cell)


def find_header(file: str, tables: Sequence[Sequence[Row]], wanted: Sequence[str], given: int | None) -> Row | None:
    """The header among a file's first rows, or None if it has no rows.

    `tables` are those rows, split under each possible delimiter. `given` is the user's choice of row.
    """
    candidates = list(_candidates(tables, set(map(folded, wanted)), given))
    if given and not candidates and any(tables):
        raise errors.InvalidArgumentError(f"'{file}' has nothing in row {given}, which --header-row names")
    if not candidates:
        return None
    if given:
        return max(candidates, key=lambda each: (len(each.found), each.row.reach)).row
    opening = next((each for each in sorted(candidates, key=lambda each: each.row.line) if each.opens_table), None)

    def is_in_place(each: _Candidate) -> bool:
        """Whether a header could stand here: no lower than the table's first full row, and not as its title."""
        if (opening and each.row.line > opening.row.line) or each.follows_its_like:
            return False
        if each.above and not each.fits_below and each.above[0].reach > 1:
            return False
        if opening is None or each.row.line == opening.row.line:
            return True
        is_title = opening.is_names and (opening.follows_gap or len(each.row.cells) == len(opening.row.cells))
        return not (is_title and opening.below)

    def merit(each: _Candidate) -> tuple[int, ...]:
        heads_rows = bool(each.below) and each.fits_below
        filled = sum(bool(cell.strip()) for cell in each.row.cells)
        return len(each.found), is_in_place(each), heads_rows and bool(each.found), filled, -each.row.number

    possible = [each for each in candidates if is_in_place(each) or each.stands_out]
    header = max(possible, key=merit, default=candidates[0])
    for each in candidates:
        is_next = bool(each.above) and each.above[-1] is header.row
        if is_next and each.stands_out and len(each.found) == len(header.found) and each.follows_gap:
            raise errors.InvalidArgumentError(
                f"'{file}': row {header.row.number} or row {each.row.number} could be the header; "
                "say which with --header-row"
            )
    return header.row


def header_remark(header: Row, rows: Sequence[Row], wanted: Sequence[str]) -> str:
    """For the error about a missing column, if its name stands in another row."""
    missing = set(map(folded, wanted)) - set(map(folded, header.cells))
    for row in rows:
        if missing.intersection(map(folded, row.cells)):
            return f"Row {header.number} is taken for the header; if that is row {row.number}, give --header-row"
    return ""


def _candidates(tables: Sequence[Sequence[Row]], names: set[str], given: int | None) -> Iterator[_Candidate]:
    for rows in tables:
        for at, row in enumerate(rows):
            if row.number == given or (not given and at < HEADER_ROWS):
                found = {folded(cell): place for place, cell in enumerate(row.cells) if folded(cell) in names}
                yield _Candidate(row, rows[:at], rows[at + 1 :], found.values())
