"""Tells a quoted cell with several lines from rows that two stray quotation marks happen to enclose.

In a file that was joined by hand, one text may start with a mark and a later one end with it. That is sound CSV, and
would make one cell of all the rows between them. Only the likeness of those lines to the table's rows gives it away.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from tensorkiln.scoring.readers.dialect import Dialect
from tensorkiln.scoring.readers.header import Row, is_name

_COMMON_IN_PROSE = ",;"
_LEAST_SHARE = 0.75  # of the lines, since swallowed rows may have some bad ones among them


class RowLikeness(NamedTuple):
    """What a row of one table looks like, if quotation marks are taken for mere text."""

    dialect: Dialect
    width: int
    numeric: Sequence[int] = ()  # the columns in which the first rows have only numbers
    is_tight: bool = False  # whether a space after a delimiter shows prose
    vague_endings: tuple[str, ...] = ()  # a line that ends so may be prose, as in "Dear Sir,", or lack its last value

    @classmethod
    def of(cls, dialect: Dialect, width: int, first_rows: Sequence[Row], may_be_spaced: bool) -> RowLikeness:
        if dialect.delimiter not in _COMMON_IN_PROSE:
            return cls(dialect, width)
        columns = zip(*(row.cells for row in first_rows if len(row.cells) == width), strict=True)
        numeric = [at for at, cells in enumerate(columns) if any(cells) and not any(map(_is_text, cells))]
        is_last_filled = all(row.cells[-1] for row in first_rows)
        vague_endings = (dialect.delimiter, f'{dialect.delimiter}"') if is_last_filled else ()
        return cls(dialect, width, numeric, not may_be_spaced, vague_endings)

    def first_swallowing(self, block: bytes) -> int | None:
        """The position, among the block's rows, of the first whose lines look like rows of their own."""
        for start, row in self.dialect.rows_of_several_lines(block):
            lines = [line.decode(errors="replace") for line in row.splitlines() if line]
            lines = [line for line in lines if not line.endswith(self.vague_endings)]
            if len(lines) > 1 and sum(map(self._is_row, lines)) >= _LEAST_SHARE * len(lines):
                return len(self.dialect.rows(block[:start]))
        return None

    def _is_row(self, line: str) -> bool:
        cells = line.split(self.dialect.delimiter)
        if len(cells) != self.width or (self.is_tight and f"{self.dialect.delimiter} " in line):
            return False
        return not any(_is_text(cells[at].strip('"')) for at in self.numeric)


def shows_quoting(head: str, delimiter: str) -> bool:
    """Whether a file of one column was written by something that quotes cells, and so leaves no stray marks.

    In such a file almost any line looks like a row, so this is all that can tell. The signs are a quoted header, and a
    quoted line that needs its marks.
    """
    needs_marks = rf'(?m)^"[^"\r\n]*({re.escape(delimiter)}|"")[^\r\n]*"\r?$'
    return head.startswith('"') or re.search(needs_marks, head) is not None


def _is_text(cell: str) -> bool:
    return bool(cell.strip()) and is_name(cell)
