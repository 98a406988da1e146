"""What all readers share: chunks of rows, numbered as a user would count them."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import io
import re
from collections.abc import Generator, Iterable, Iterator, Sequence, Sized
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from tensorkiln import errors
from tensorkiln.scoring.places import Place

Numbered = TypeVar("Numbered", bound=tuple[int, Sized] | tuple[int, Sized, bool])

CHUNK_BYTES = 16 << 20
HEAD_LETTERS = 1 << 16
SAMPLED_ROWS = 1000  # where each row names its own columns, these give the ones that an error lists
_UNDECODED = re.compile("[\udc80-\udcff]")


class Fault(NamedTuple):
    """A bad row."""

    number: int
    error: errors.Error
    content: str = ""


@dataclasses.dataclass(frozen=True)
class Chunk:
    """The rows up to number `end`: in `rows` those that could be read, and in `faults` the others."""

    rows: pa.RecordBatch
    numbers: np.ndarray
    faults: Sequence[Fault]
    end: int
    files: dict[int, str] = dataclasses.field(default_factory=dict)  # where each row is a file, their names


class Reading(NamedTuple):
    """What the user has said about how the inputs are written; see `tensorkiln.batch`."""

    encoding: str = "utf-8-sig"
    decimal_comma: bool = False
    quoting: str | None = None
    skip_spaces: bool | None = None
    header_row: int | None = None
    sheet: str | None = None


class TableReader(abc.ABC):
    """One table. It holds nothing open, and can be sent to another machine."""

    unit = "row"
    rows: int | None = None  # known after `columns`, if at all
    remark = ""  # for the error about a missing column
    skips_spaces = False

    def __init__(self, place: Place, codec: str | None, reading: Reading) -> None:
        self.place, self._codec, self._reading = place, codec, reading

    @abc.abstractmethod
    def columns(self, wanted: Sequence[str]) -> pa.Schema | None:
        """None for a file so empty that it names no columns. `wanted` are the names that the job looks for."""

    def search(self, missing: Sequence[str]) -> pa.Schema | None:
        """Where each row names its own columns: the schema again, after looking for these through the whole file."""
        return None

    @abc.abstractmethod
    def _pieces(self, names: Sequence[str], size: int, after: int) -> Generator[Chunk]:
        """Chunks of any size. Those that end at row `after` or before may be left out, if that changes no other."""

    def chunks(self, names: Sequence[str], size: int, after: int = 0) -> Generator[Chunk]:
        """The rows after the one with the number `after`. Each chunk has these columns, and at most `size` rows."""
        with contextlib.closing(self._pieces(names, size, after)) as pieces:
            for piece in pieces:
                if piece.end > after:
                    yield from (_after(chunk, after) for chunk in _cut(piece, size) if chunk.end > after)

    def default_column(self, is_string: bool, parses_records: bool) -> str | None:
        """The column that a model's only input, or its only string input, takes if none has its name."""
        return None

    @contextlib.contextmanager
    def _text(self, newline: str | None) -> Iterator[io.TextIOWrapper]:
        """The file as text. A byte that the encoding lacks becomes a surrogate, so that it spoils only its own row."""
        with self.place.opened(self._codec) as file:
            try:
                yield io.TextIOWrapper(file, self._reading.encoding, "surrogateescape", newline)
            except UnicodeError as problem:
                content, at = getattr(problem, "object", b""), getattr(problem, "start", 0)
                cause = _not_text(self._reading.encoding, content[max(at - 12, 0) : at + 12])
                raise errors.InvalidArgumentError(f"'{self.place.name}': {cause}") from None

    def _head(self) -> str:
        """The first lines. A file in UTF-16 is refused here, or each of its rows would be a bad one."""
        with self._text(newline="") as file:
            head = file.read(HEAD_LETTERS) + file.readline(CHUNK_BYTES)
        if head.startswith(("\udcff\udcfe", "\udcfe\udcff")):
            raise self._unreadable("is UTF-16 text; give --encoding utf-16")
        if "\0" in head[:4]:
            raise self._unreadable("has zero bytes; if it is UTF-16, give --encoding utf-16-le or utf-16-be")
        return head

    def _unreadable(self, problem: str) -> errors.Error:
        """The error about the file as a whole. `problem` goes on from its name."""
        return errors.InvalidArgumentError(f"'{self.place.name}' {problem}")

    def _undecoded(self, number: int, row: str) -> Fault | None:
        """The fault of a row from `_text`, if it has bytes that are not of the encoding."""
        if is_all_decoded(row) or not (found := _UNDECODED.search(row)):
            return None
        near = row[max(found.start() - 12, 0) : found.start() + 12].encode(errors="surrogateescape")
        content = row.rstrip("\r\n").encode(errors="surrogateescape").decode(errors="backslashreplace")
        return Fault(number, errors.InvalidArgumentError(_not_text(self._reading.encoding, near)), content)


def is_all_decoded(text: str) -> bool:
    """Whether text from a reader is free of the bytes that its encoding lacks. Much faster than searching for them."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _not_text(encoding: str, near: bytes) -> str:
    return (
        f"it is not {encoding.removesuffix('-sig').upper()} text, near {near!r}; save the file as UTF-8, or give its "
        "encoding, such as --encoding cp1252 (Windows, Latin-1)"
    )


def _after(chunk: Chunk, after: int) -> Chunk:
    """A chunk without its rows up to number `after`.

    The run that is being resumed may have cut its chunks elsewhere.
    """
    start = int(np.searchsorted(chunk.numbers, after, "right"))
    faults = [fault for fault in chunk.faults if fault.number > after]
    return Chunk(chunk.rows.slice(start), chunk.numbers[start:], faults, chunk.end, chunk.files)


def _cut(piece: Chunk, size: int) -> Iterator[Chunk]:
    """A piece as chunks of at most `size` rows, each with the faults that lie among them."""
    previous = 0
    for start in range(0, len(piece.numbers) or 1, size):
        numbers = piece.numbers[start : start + size]
        end = piece.end if start + size >= len(piece.numbers) else int(numbers[-1])
        faults = [fault for fault in piece.faults if previous < fault.number <= end]
        yield Chunk(piece.rows.slice(start, size), numbers, faults, end, piece.files)
        previous = end


def in_pieces(rows: Iterable[Numbered], size: int) -> Iterator[list[Numbered]]:
    """Lists of at most `size` rows, and of little more than `CHUNK_BYTES`. A row is its number and its content."""
    piece, length = [], 0
    for row in rows:
        piece.append(row)
        length += len(row[1])
        if len(piece) == size or length >= CHUNK_BYTES:
            yield piece
            piece, length = [], 0
    if piece:
        yield piece
