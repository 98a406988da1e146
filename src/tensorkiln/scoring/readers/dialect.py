"""How a CSV file spells its cells: where its rows end, and what must change for Arrow to read them.

Arrow's parser forgives any quotation mark. One that opens a cell by accident swallows the rows up to the next, in
silence. So a block of text goes to Arrow only as far as it fits the grammar here, which RE2 checks in one pass.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import re2

QUOTINGS = ("double", "backslash", "none")
_ONE_LINE = "double, within a line"
_INSIDE_QUOTES = {
    "double": rb'(?:[^"]|"")*',
    "backslash": rb'(?:[^"\\]|\\[\x00-\xff])*',
    _ONE_LINE: rb'(?:[^"\r\n]|"")*',
}
_LINE_END = rb"(?:\r\n|\r|\n)"


class Dialect(NamedTuple):
    """A file's delimiter and way of quoting. With `skips_spaces`, the spaces around a cell are no part of it."""

    delimiter: str
    quoting: str
    skips_spaces: bool

    def whole_rows(self, text: bytes) -> int:
        """The length of the rows at the start of `text` that are complete and soundly quoted."""
        if not self._has_quotes(text):
            return max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        return _compiled(b"(?:%b)*" % self._row).match(text).end()

    def is_unfinished(self, text: bytes) -> bool:
        """Whether more text could make a sound row of this."""
        opened = rb'%b"%b\\?' % (self._spaces, _INSIDE_QUOTES[self.quoting]) if self._has_quotes(text) else b""
        pattern = b"(?:%b%b)*(?:%b|%b)" % (self._cell, self._delimiter, self._cell, opened)
        return bool(_compiled(pattern).fullmatch(text))

    def rows(self, text: bytes) -> list[bytes]:
        """Whole rows, one by one."""
        if not self._has_quotes(text):
            return text.splitlines(keepends=True)
        return [match[0] for match in _compiled(self._row).finditer(text)]

    def rows_of_several_lines(self, text: bytes) -> Iterator[tuple[int, bytes]]:
        """Those among whole rows that have a line end in a quoted cell, each with its offset."""
        if not self._has_quotes(text):
            return
        short_rows, any_row = _compiled(b"(?:%b)*" % self._replace(quoting=_ONE_LINE)._row), _compiled(self._row)
        end = 0
        while (start := short_rows.match(text, end).end()) < len(text):
            end = any_row.match(text, start).end()
            yield start, text[start:end]

    def for_arrow(self, text: bytes) -> bytes:
        """Whole rows without the spaces to skip, and with doubled marks for escaped ones.

        Arrow's own escapes would also take the backslashes out of cells that are not quoted, where Spark leaves them.
        """
        is_escaped = self.quoting == "backslash" and b"\\" in text
        if not (self.skips_spaces or is_escaped):
            return text
        word = rb"[^%b\r\n ]++" % self._delimiter
        cell = rb"(?:%b(?: ++%b)*+)?" % (word, word) if self.skips_spaces else rb"[^%b\r\n]*+" % self._delimiter
        if self.quoting != "none":
            cell = b'"%b+"|%b' % (_INSIDE_QUOTES[self.quoting], cell)
        cells = re.findall(rb"%b(%b)%b([%b\r\n])" % (self._spaces, cell, self._spaces, self._delimiter), text)
        if is_escaped:
            cells = [(_unescaped(cell), end) for cell, end in cells]
        return b"".join(itertools.chain.from_iterable(cells))

    def _has_quotes(self, text: bytes) -> bool:
        return self.quoting != "none" and b'"' in text

    @property
    def _delimiter(self) -> bytes:
        return rb"\x%02x" % ord(self.delimiter)

    @property
    def _spaces(self) -> bytes:
        return b" *" if self.skips_spaces else b""

    @property
    def _cell(self) -> bytes:
        rest = rb"[^%b\r\n]*" % self._delimiter
        if self.quoting == "none":
            return rest
        first = rb'[^"%b\r\n%b]' % (self._delimiter, b" " if self.skips_spaces else b"")
        return b'%b(?:"%b"%b|%b%b)?' % (self._spaces, _INSIDE_QUOTES[self.quoting], self._spaces, first, rest)

    @property
    def _row(self) -> bytes:
        return b"%b(?:%b%b)*%b" % (self._cell, self._delimiter, self._cell, _LINE_END)


@functools.cache
def _compiled(pattern: bytes) -> Any:
    """RE2 gives the class of its patterns no public name."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # a letter is a byte, of any value
    return re2.compile(pattern, options)


def _unescaped(cell: bytes) -> bytes:
    if not cell.startswith(b'"'):
        return cell
    return b"\\".join(part.replace(b'\\"', b'""') for part in cell.split(b"\\\\"))
